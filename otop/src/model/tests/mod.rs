//! Made-up samples, and what the model must say of them.

mod closed;
mod fdinfo;
mod rings;
mod sharing;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::*;
use crate::sample::*;
use crate::source::parse_fdinfo;

pub const MS: u64 = 1_000_000;
pub const CARD: &str = "0000:03:00.0";

/// A made-up machine with one card, whose ticks are a second apart. A test fills in the next
/// sample, and then calls [`tick`](Self::tick).
pub struct Bench {
    model: Model,
    pub sample: Sample,
}

/// The id of a made-up process. A lower pid means an older process.
pub fn id(pid: u32) -> ProcessId {
    ProcessId { pid, start: pid.into(), outside: false }
}

impl Bench {
    pub fn new(driver: &str) -> Self {
        let mut sample = Sample { time: Some(SystemTime::UNIX_EPOCH), ..Sample::default() };
        sample.devices.push(DeviceReading {
            id: CARD.into(),
            driver: Some(driver.into()),
            ..Default::default()
        });
        sample.coverage = Coverage {
            scheduler: true,
            marks: true,
            calls: true,
            all_processes: true,
            ..Coverage::default()
        };
        Self { model: Model::default(), sample }
    }

    /// A bench whose first sample has been taken, so that the next snapshot has loads.
    pub fn running(driver: &str) -> Self {
        let mut bench = Self::new(driver);
        bench.tick();
        bench
    }

    /// Adds a process, or replaces the one of this pid. It stays for the later ticks.
    pub fn process(&mut self, pid: u32, name: &str) -> &mut ProcessReading {
        let processes = &mut self.sample.processes;
        processes.retain(|process| process.id != id(pid));
        processes.push_mut(ProcessReading {
            id: id(pid),
            name: Some(name.into()),
            ..Default::default()
        })
    }

    /// Adds a client for one tick. `keys` are fdinfo lines without their `drm-`, with
    /// commas between them.
    pub fn client(&mut self, pid: u32, keys: &str) -> &mut ClientReading {
        let text: String = keys.split(", ").map(|line| format!("drm-{line}\n")).collect();
        let info = Arc::new(parse_fdinfo(&text, self.sample.monotonic_ns));
        let descriptor = self.sample.clients.len() as u32;
        let client = ClientReading {
            process: id(pid),
            descriptor,
            device: CARD.into(),
            info,
            ..Default::default()
        };
        self.sample.clients.push_mut(client)
    }

    /// Adds a process's jobs on a ring for one tick: their total time, and how many there were.
    pub fn ring(&mut self, pid: u32, ring: &str, busy_ms: u64, jobs: u64) -> &mut RingUsage {
        self.sample.rings.push_mut(RingUsage {
            submitter: Submitter::Process { id: id(pid), marked: true },
            device: CARD.into(),
            // The id only has to be the same whenever the name is.
            ring_id: ring.bytes().map(u64::from).sum(),
            ring: ring.into(),
            busy_ns: busy_ms * MS,
            ages: Ages::default(),
            jobs: JobTotals { submitted: jobs, finished: jobs, ..Default::default() },
        })
    }

    /// Makes a process call into one of its files for one tick.
    pub fn calls(&mut self, pid: u32) {
        let driver = self.sample.devices[0].driver.clone().unwrap();
        self.sample.calls.push(Calls {
            process: id(pid),
            device: CARD.into(),
            driver,
            counts: Vec::new(),
        });
    }

    /// Gives the sample to the model, and moves on by a second.
    pub fn tick(&mut self) -> Snapshot {
        let snapshot = self.model.update(self.sample.clone());
        self.sample.time = self.sample.time.map(|time| time + Duration::from_secs(1));
        self.sample.monotonic_ns += 1_000 * MS;
        self.sample.clients.clear();
        self.sample.rings.clear();
        self.sample.ring_doubts.clear();
        self.sample.calls.clear();
        snapshot
    }
}

fn row(snapshot: &Snapshot, pid: u32) -> &Process {
    snapshot.processes.iter().find(|process| process.pid == pid).expect("no such row")
}

fn load(snapshot: &Snapshot, pid: u32, engine: &str) -> (Option<f64>, Option<Source>) {
    let load = row(snapshot, pid).engines[engine].load;
    (load.busy_percent, load.source)
}

fn percent(snapshot: &Snapshot, pid: u32, engine: &str) -> Option<f64> {
    row(snapshot, pid).engines[engine].load.busy_percent
}

fn pids(snapshot: &Snapshot) -> Vec<u32> {
    snapshot.processes.iter().map(|process| process.pid).collect()
}

#[test]
fn an_energy_counter_gives_power_unless_it_falls_or_jumps() {
    let mut bench = Bench::new("xe");
    bench.sample.devices[0].power_ceiling_watts = Some(328.0);
    let watts = [22_543_283.0, 22_543_333.0, 200.0, 230.0, 4_098.0].map(|joules| {
        bench.sample.devices[0].sensors.energy_joules = Some(joules);
        bench.sample.devices[0].read_ns = bench.sample.monotonic_ns;
        bench.tick().devices[0].sensors.power_watts
    });
    assert_eq!(watts, [None, Some(50.0), None, Some(30.0), None]);
}
