//! Writes ten million jobs, and measures their size, the time to sum them, and the time to seek.
//!
//! Four processes compete for two rings. Every time has random nanoseconds, as real ones do,
//! so that the jobs do not compress too well.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use otop::model::Filter;
use otop::playback::{Reader, Recording};
use otop::record::{Destination, Recorder};
use otop::sample::{
    Coverage, FenceId, Job, Outcome, Owner, ProcessId, ProcessReading, Ring, Sample, Submitter,
    Timeline,
};
use otop::tui::Control;
use otop::tui::feed::{Update, play};

const JOBS: u64 = 10_000_000;
const BLOCK_NS: u64 = 1_000_000_000;
const PROCESSES: usize = 4;
const RINGS: usize = 2;

/// How long a process pauses between the end of one job and the queueing of the next.
const PAUSE_NS: Range<u64> = 0..1_000_000;
const HAND_OVER_NS: Range<u64> = 5_000..35_000;
const EXECUTION_NS: Range<u64> = 50_000..1_050_000;

/// Makes up jobs, the same ones in every run.
struct Load {
    random_state: u64,
    submitted: u64,
    /// When each ring's latest job ends.
    ring_free_ns: [u64; RINGS],
    /// When each process's latest job ends.
    process_free_ns: [u64; PROCESSES],
}

impl Load {
    fn new() -> Self {
        Self {
            random_state: 1,
            submitted: 0,
            ring_free_ns: [0; RINGS],
            process_free_ns: [0; PROCESSES],
        }
    }

    /// This is a linear congruential generator.
    fn random(&mut self, range: Range<u64>) -> u64 {
        self.random_state =
            self.random_state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        range.start + (self.random_state >> 33) % (range.end - range.start)
    }

    /// The next job comes from the process that has been idle for longest.
    fn next_job(&mut self) -> Job {
        let owner = (0..PROCESSES).min_by_key(|&owner| self.process_free_ns[owner]).unwrap_or(0);
        let ring = owner % RINGS;
        let queued_ns = self.process_free_ns[owner] + self.random(PAUSE_NS);
        let run_ns = queued_ns + self.random(HAND_OVER_NS);
        let started_ns = run_ns.max(self.ring_free_ns[ring]);
        let done_ns = started_ns + self.random(EXECUTION_NS);
        self.ring_free_ns[ring] = done_ns;
        self.process_free_ns[owner] = done_ns;
        self.submitted += 1;
        Job {
            ring: ring as u32,
            owner: owner as u32,
            id: FenceId { context: 2 * owner as u64 + 2, seqno: self.submitted },
            outcome: Outcome::Done,
            queued_ns: Some(queued_ns),
            ready_ns: Some(queued_ns),
            run_ns: Some(run_ns),
            started_ns: Some(started_ns),
            done_ns: Some(done_ns),
            ..Job::default()
        }
    }

    fn next_block(&mut self, start_ns: u64) -> Sample {
        let mut jobs = Vec::new();
        while self.submitted < JOBS && self.ring_free_ns[0] < start_ns + BLOCK_NS {
            jobs.push(self.next_job());
        }
        let end_ns = self.ring_free_ns.into_iter().max().unwrap_or(0) + 1;
        block(start_ns..end_ns, jobs)
    }
}

fn block(span: Range<u64>, jobs: Vec<Job>) -> Sample {
    let mut sample = Sample {
        time: Some(SystemTime::now()),
        monotonic_ns: span.end,
        timeline: Timeline { start_ns: span.start, jobs, ..Timeline::default() },
        coverage: Coverage { scheduler: true, ..Coverage::default() },
        ..Sample::default()
    };
    for id in 0..RINGS as u64 {
        let name = format!("ring{id}").into();
        sample.timeline.rings.push(Ring { device: "0000:03:00.0".into(), name, id });
    }
    for pid in 1..=PROCESSES as u32 {
        let id = ProcessId { pid, ..ProcessId::default() };
        let submitter = Submitter::Process { id, marked: true };
        sample.timeline.owners.push(Owner { submitter, tid: None, thread: None });
        let name = Some("load".into());
        sample.processes.push(ProcessReading { id, name, ..ProcessReading::default() });
    }
    sample
}

fn measure_size(path: &Path) -> Result<()> {
    let destination =
        Destination { path: path.into(), owner: None, replace: false, max_bytes: None, keep: None };
    let mut recorder = Recorder::create(destination)?;
    let save = false;
    recorder.add(block(0..0, Vec::new()), save)?;

    let mut load = Load::new();
    let mut now_ns = 0;
    while load.submitted < JOBS {
        let block = load.next_block(now_ns);
        now_ns = block.monotonic_ns;
        recorder.add(block, save)?;
    }
    recorder.close()?;
    println!("{:.1} bytes a job", fs::metadata(path)?.len() as f64 / JOBS as f64);
    Ok(())
}

fn measure_summing(path: &Path) -> Result<()> {
    let started = Instant::now();
    let whole = Reader::new(Recording::open(path)?).next(None).context("nothing was read")?;
    let summed: u64 = whole.processes.iter().filter_map(|process| process.jobs.jobs).sum();
    ensure!(summed == JOBS, "{summed} jobs were summed");
    let jobs_a_second = JOBS as f64 / started.elapsed().as_secs_f64();
    println!("{:.1} million jobs summed a second", jobs_a_second / 1e6);
    Ok(())
}

/// Pauses a replay on its first second, and jumps over nine tenths of the recording.
fn measure_seeking(path: &Path) -> Result<()> {
    let opened = Instant::now();
    let reader = Reader::new(Recording::open(path)?);
    let (keys, controls) = channel();
    keys.send(Control::StepForward)?;

    let mut key_pressed = opened;
    let mut place_shown = None;
    let mut totals_shown = None;
    let show = |update: Update| {
        if !update.jumped {
            println!("{:.1?} to open a replay and read its first second", opened.elapsed());
            key_pressed = Instant::now();
            return keys.send(Control::SeekTenths(9)).is_ok();
        }
        place_shown.get_or_insert(key_pressed.elapsed());
        if has_totals(&update) {
            totals_shown = Some(key_pressed.elapsed());
        }
        totals_shown.is_none()
    };
    play(reader, Duration::from_nanos(BLOCK_NS), String::new(), Filter::default(), &controls, show);

    let place_shown = place_shown.context("the replay did not jump")?;
    let totals_shown = totals_shown.context("the totals never came")?;
    println!("{place_shown:.1?} to seek and show the place, with the past for the graphs");
    println!("{totals_shown:.1?} until the totals are there too");
    Ok(())
}

fn has_totals(update: &Update) -> bool {
    let Some(shown) = update.snapshots.last() else { return false };
    shown.processes.iter().any(|process| process.total_busy_ns.is_some())
}

fn print_peak_memory() -> Result<()> {
    let status = fs::read_to_string("/proc/self/status")?;
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap_or_default());
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("bench.otop");
    measure_size(&path)?;
    measure_summing(&path)?;
    measure_seeking(&path)?;
    print_peak_memory()
}
