//! Holding samples back until the kernels that ran in them have arrived.
//!
//! CUPTI reports a kernel some time after it has ended, and a sample must have all that ran in it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::inbox::{Inbox, Operation, Tracee};
use super::protocol::text_in;
use super::streams::{Origin, Streams};
use crate::drivers::streams::{KERNEL_ENGINE, of_ring};
use crate::sample::{
    DeviceReading, Lineage, ProcessReading, Sample, Text, TracedProcess, UNKNOWN_DEVICE,
};
use crate::source::monotonic_ns;

/// A sample is held for at least this long, since CUPTI may not yet have asked for a buffer.
const SHORTEST_HOLD_NS: u64 = 1_000_000_000;
const LONGEST_HOLD_NS: u64 = 60_000_000_000;
/// With more kernels than this in the held samples, the oldest sample is let go.
const MOST_HELD: usize = 2_000_000;
/// A recording's block has no room for more jobs, since it may have the kernel's too.
const MOST_IN_A_SAMPLE: usize = 400_000;
/// A process is not really traced if NVML shows this much load for this long, and no kernel comes.
const LEAST_UNEXPLAINED_PERCENT: f64 = 10.0;
const LONGEST_UNEXPLAINED_NS: u64 = 3_000_000_000;
const DRIVER: &str = "nvidia";

#[derive(Default)]
pub struct Backlog {
    /// otop's own pid, as /proc shows it.
    own_pid: Option<u32>,
    held: VecDeque<Held>,
    /// The operations that start after the newest sample.
    early: Vec<Operation>,
    tracees: BTreeMap<u64, Watched>,
    streams: Streams,
    /// The next sample to be let go gets these.
    lost: u64,
    notes: Vec<Text>,
    /// A sample that begins before this time may lack kernels.
    doubt_until_ns: u64,
}

struct Held {
    sample: Sample,
    operations: Vec<Operation>,
}

#[derive(Default)]
struct Watched {
    tracee: Tracee,
    /// For how long NVML has shown a load for it, without a kernel.
    unexplained_ns: u64,
    /// When the latest of its kernels so far ends.
    busy_until_ns: u64,
}

impl Backlog {
    pub fn new(own_pid: Option<u32>) -> Self {
        Self { own_pid, ..Self::default() }
    }

    /// Forgets the failures of an earlier run of the command.
    pub fn begin_run(&mut self) {
        self.doubt_until_ns = 0;
    }

    pub fn hold(&mut self, sample: Sample) {
        self.held.push_back(Held { sample, operations: Vec::new() });
        self.sort_in_early();
    }

    /// Gives each operation that has arrived to the sample in which it began, if that is held.
    pub fn sort_in_early(&mut self) {
        for operation in std::mem::take(&mut self.early) {
            self.sort_in(operation);
        }
    }

    /// Empties the inbox.
    pub fn take_from(&mut self, inbox: &mut Inbox) {
        for (&key, tracee) in &inbox.tracees {
            self.tracees.entry(key).or_default().tracee = tracee.clone();
            // Nothing says for how long such a process runs on.
            if tracee.has_failed {
                self.doubt_until_ns = u64::MAX;
            }
        }
        inbox.tracees.retain(|_, tracee| tracee.ended_ns.is_none());
        self.lost = self.lost.saturating_add(std::mem::take(&mut inbox.lost));
        for note in inbox.notes.drain(..) {
            self.note(note);
        }
        self.early.append(&mut inbox.operations);
    }

    /// Says that kernels are missing. They may belong to any of the samples that are held.
    fn note(&mut self, note: Text) {
        self.doubt_until_ns = self.doubt_until_ns.max(monotonic_ns());
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn sort_in(&mut self, mut operation: Operation) {
        let index =
            self.held.partition_point(|held| held.sample.monotonic_ns <= operation.start_ns);
        let Some(held) = self.held.get_mut(index) else {
            self.early.push(operation);
            return;
        };
        let start_ns = held.sample.timeline.start_ns;
        if operation.start_ns < start_ns {
            self.lost = self.lost.saturating_add(1);
            self.note(
                "some kernels were reported over a minute late, and are cut or left out".into(),
            );
            if operation.end_ns <= start_ns {
                return;
            }
            operation.start_ns = start_ns;
        }
        let operations = &mut self.held[index].operations;
        if operations.len() < MOST_IN_A_SAMPLE {
            operations.push(operation);
        } else {
            self.lost = self.lost.saturating_add(1);
            self.note("some kernels were dropped, since there were too many at once".into());
        }
    }

    /// Returns the oldest sample, if it has all its kernels or can wait no longer.
    pub fn next_ready(&mut self) -> Option<Sample> {
        let end_ns = self.held.front()?.sample.monotonic_ns;
        let age_ns = self.held.back()?.sample.monotonic_ns - end_ns;
        let has_all = self.tracees.values().all(|Watched { tracee, .. }| {
            tracee.ended_ns.is_some() || tracee.sent_until_ns >= end_ns
        });
        let held_count: usize = self.held.iter().map(|held| held.operations.len()).sum();
        let is_ready = (age_ns >= SHORTEST_HOLD_NS && has_all)
            || age_ns >= LONGEST_HOLD_NS
            || held_count > MOST_HELD;
        if is_ready { self.next() } else { None }
    }

    /// Returns the oldest sample, with the kernels that have arrived.
    pub fn next(&mut self) -> Option<Sample> {
        let Held { mut sample, operations } = self.held.pop_front()?;
        self.note_work(&operations);
        self.add_tracees(&mut sample);

        let devices = sample.devices.clone();
        let tracees = &self.tracees;
        self.streams.add_to(&mut sample, operations, |operation| {
            let watched = tracees.get(&operation.tracee);
            let tracee = watched.map(|watched| watched.tracee.clone()).unwrap_or_default();
            Origin {
                process: tracee.process,
                device: device_id(&tracee, operation.device, &devices),
            }
        });
        add_missing_devices(&mut sample);

        sample.lost_events = sample.lost_events.saturating_add(std::mem::take(&mut self.lost));
        sample.coverage.kernels = sample.span().start >= self.doubt_until_ns;
        sample.notes.append(&mut self.notes);
        let end_ns = sample.monotonic_ns;
        // NVML reports a process's last load after its end. That must not count as more work.
        self.tracees.retain(|_, watched| {
            let process = watched.tracee.process;
            let has_context = sample.contexts.iter().any(|context| context.process == process);
            watched.last_ns() >= end_ns || has_context
        });
        Some(sample)
    }

    fn note_work(&mut self, operations: &[Operation]) {
        for of_one in operations.chunk_by(|one, next| one.tracee == next.tracee) {
            if let Some(watched) = self.tracees.get_mut(&of_one[0].tracee) {
                let ends_ns = of_one.iter().map(|operation| operation.end_ns);
                watched.busy_until_ns = ends_ns.fold(watched.busy_until_ns, u64::max);
            }
        }
    }

    /// Says in a sample whose kernels it has.
    fn add_tracees(&mut self, sample: &mut Sample) {
        let mut silent_names = Vec::new();
        for watched in self.tracees.values_mut() {
            let span = sample.span();
            let has_work = watched.busy_until_ns > span.start;
            if watched.tracee.connected_ns >= span.end && !has_work {
                continue;
            }
            watched.compare_with_nvml(sample);
            let tracee = &watched.tracee;
            // A failure is noticed late, so only the time before the last progress is certain.
            let is_traced = !tracee.has_failed || tracee.sent_until_ns >= span.end || has_work;
            if watched.unexplained_ns >= LONGEST_UNEXPLAINED_NS {
                silent_names.extend(tracee.name.clone());
            } else if is_traced {
                let traced = TracedProcess { process: tracee.process, rank: tracee.rank };
                sample.traced_processes.push(traced);
            }
            if sample.processes.iter().all(|known| known.id != tracee.process) {
                sample.processes.push(watched.reading(self.own_pid, span.end));
            }
        }
        for name in silent_names {
            let note = format!(
                "NVML shows a load of {name} for which CUPTI gave no kernels: another profiler, \
                 such as torch.profiler, may have taken CUPTI over"
            );
            self.note(note.into());
        }
    }
}

impl Watched {
    /// The last time at which it can have had work.
    fn last_ns(&self) -> u64 {
        self.tracee.ended_ns.unwrap_or(u64::MAX).max(self.busy_until_ns)
    }

    fn compare_with_nvml(&mut self, sample: &Sample) {
        let own = sample.contexts.iter().filter(|context| context.process == self.tracee.process);
        let mut loads =
            own.filter_map(|context| context.sampled_percent.as_ref()?.get(KERNEL_ENGINE));
        let span = sample.span();
        if self.busy_until_ns > span.start {
            self.unexplained_ns = 0;
        } else if loads.any(|&percent| percent >= LEAST_UNEXPLAINED_PERCENT) {
            self.unexplained_ns += span.end - span.start;
        }
    }

    /// What is known of a process that no other source has seen. Only otop's descendants are given
    /// the library.
    fn reading(&self, own_pid: Option<u32>, end_ns: u64) -> ProcessReading {
        let lineage = Lineage { ancestors: own_pid.into_iter().collect(), parent_name: None };
        ProcessReading {
            id: self.tracee.process,
            name: self.tracee.name.clone(),
            uid: Some(self.tracee.uid),
            exited: !self.tracee.has_failed && self.last_ns() < end_ns,
            lineage: Arc::new(lineage),
            ..ProcessReading::default()
        }
    }
}

/// Finds the GPU that a process knows by a number. A virtual machine's driver may give an address
/// that is not the GPU's, so the UUID is tried first.
fn device_id(tracee: &Tracee, number: u32, devices: &[DeviceReading]) -> Text {
    let Some(device) = tracee.devices.get(&number) else { return UNKNOWN_DEVICE.into() };
    let digits: String = device.uuid.iter().map(|byte| format!("{byte:02x}")).collect();
    let has_uuid = |reading: &&DeviceReading| {
        let uuid = reading.sensors.uuid.as_deref().unwrap_or_default();
        uuid.replace('-', "").to_ascii_lowercase().ends_with(&digits)
    };
    if let Some(reading) = devices.iter().find(has_uuid) {
        return reading.id.clone();
    }
    match text_in(&device.address).to_ascii_lowercase() {
        address if address.is_empty() => UNKNOWN_DEVICE.into(),
        address => address.into(),
    }
}

/// Without NVML, a GPU may be known only from its kernels.
fn add_missing_devices(sample: &mut Sample) {
    for ring in &sample.timeline.rings {
        let is_stream = of_ring(&ring.name).is_some();
        if is_stream && sample.devices.iter().all(|device| device.id != ring.device) {
            let id = ring.device.clone();
            let driver = Some(DRIVER.into());
            sample.devices.push(DeviceReading { id, driver, ..DeviceReading::default() });
        }
    }
}
