//! Writes ten million jobs, and measures their size, summing them, and seeking.
//! Four processes compete for two rings, and every time has random nanoseconds.

use std::time::{Instant, SystemTime};

use otop::playback::{Reader, Recording};
use otop::record::{Destination, Recorder};
use otop::sample::*;

const JOBS: u64 = 10_000_000;
const BLOCK_NS: u64 = 1_000_000_000;
const PROCESSES: u32 = 4;

struct Load {
    random: u64,
    submitted: u64,
    ring_free_ns: [u64; 2],
    last_done_ns: [u64; PROCESSES as usize],
}

impl Load {
    fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) % limit
    }

    /// From the process that has been idle for longest.
    fn job(&mut self) -> Job {
        let owner =
            (0..PROCESSES).min_by_key(|&owner| self.last_done_ns[owner as usize]).unwrap_or(0);
        let ring = owner % 2;
        let queued_ns = self.last_done_ns[owner as usize] + self.below(1_000_000);
        let run_ns = queued_ns + 5_000 + self.below(30_000);
        let started_ns = run_ns.max(self.ring_free_ns[ring as usize]);
        let done_ns = started_ns + 50_000 + self.below(1_000_000);
        (self.ring_free_ns[ring as usize], self.last_done_ns[owner as usize]) = (done_ns, done_ns);
        self.submitted += 1;
        let [queued_ns, ready_ns, run_ns, started_ns, done_ns] =
            [queued_ns, queued_ns, run_ns, started_ns, done_ns].map(Some);
        let id = FenceId { context: (2 * owner + 2).into(), seqno: self.submitted };
        Job {
            ring,
            owner,
            id,
            outcome: Outcome::Done,
            queued_ns,
            ready_ns,
            run_ns,
            started_ns,
            done_ns,
            ..Job::default()
        }
    }
}

fn block(start_ns: u64, end_ns: u64, jobs: Vec<Job>) -> Sample {
    let ids = (1..=PROCESSES).map(|pid| ProcessId { pid, ..ProcessId::default() });
    let owner =
        |id| Owner { submitter: Submitter::Process { id, marked: true }, tid: None, thread: None };
    let ring = |id| Ring { device: "0000:03:00.0".into(), name: format!("ring{id}").into(), id };
    let timeline = Timeline {
        start_ns,
        rings: vec![ring(0), ring(1)],
        owners: ids.clone().map(owner).collect(),
        jobs,
        ..Timeline::default()
    };
    let processes = ids
        .map(|id| ProcessReading { id, name: Some("load".into()), ..ProcessReading::default() })
        .collect();
    let coverage = Coverage { scheduler: true, ..Coverage::default() };
    Sample {
        time: Some(SystemTime::now()),
        monotonic_ns: end_ns,
        timeline,
        processes,
        coverage,
        ..Sample::default()
    }
}

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("bench.otop");
    let mut recorder = Recorder::create(Destination {
        path: path.clone(),
        owner: None,
        replace: false,
        max_bytes: None,
        keep: None,
    })?;
    let mut load = Load {
        random: 1,
        submitted: 0,
        ring_free_ns: [0; 2],
        last_done_ns: [0; PROCESSES as usize],
    };
    let mut now_ns = 0;
    recorder.add(block(0, 0, Vec::new()), false)?;
    while load.submitted < JOBS {
        let mut jobs = Vec::new();
        while load.submitted < JOBS && load.ring_free_ns[0] < now_ns + BLOCK_NS {
            jobs.push(load.job());
        }
        let end_ns = load.ring_free_ns[0].max(load.ring_free_ns[1]) + 1;
        recorder.add(block(std::mem::replace(&mut now_ns, end_ns), end_ns, jobs), false)?;
    }
    recorder.close()?;
    println!("{:.1} bytes a job", std::fs::metadata(&path)?.len() as f64 / JOBS as f64);

    let started = Instant::now();
    let whole = Reader::new(Recording::open(&path)?).next(None);
    let summed: u64 = whole
        .iter()
        .flat_map(|whole| &whole.processes)
        .filter_map(|process| process.jobs.jobs)
        .sum();
    anyhow::ensure!(summed == JOBS, "{summed} jobs were summed");
    println!(
        "{:.1} million jobs summed a second",
        JOBS as f64 / started.elapsed().as_secs_f64() / 1e6
    );

    let started = Instant::now();
    let mut reader = Reader::new(Recording::open(&path)?);
    reader.seek(now_ns / 10 * 9);
    anyhow::ensure!(reader.next(Some(BLOCK_NS)).is_some(), "nothing was found");
    println!("{:.1?} to open, seek and read a second", started.elapsed());
    let status = std::fs::read_to_string("/proc/self/status")?;
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap_or_default());
    Ok(())
}
