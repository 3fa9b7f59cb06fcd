//! Measures the time from a key to its frame on a large screen.
//!
//! The machine has 16 GPUs, 5,000 processes, ten minutes of history, and a million jobs on
//! its timeline.

use std::io::{self, Sink};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{Event, KeyCode};
use otop::model::{Filter, Model};
use otop::sample::{
    Ages, Coverage, FenceId, Job, JobTotals, Owner, ProcessId, ProcessReading, Ring, RingUsage,
    Sample, Submitter, Text, Timeline,
};
use otop::tui::feed::TimelinePiece;
use otop::tui::{App, Update, draw};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};

const SCREEN: Rect = Rect::new(0, 0, 250, 70);
const SECOND_NS: u64 = 1_000_000_000;
const DEVICES: u64 = 16;
const PROCESS_NAMES: u64 = 97;
const HISTORY_SECONDS: u64 = 600;
const PROCESSES_IN_HISTORY: u64 = 64;
const PROCESSES_NOW: u64 = 5_000;
const TIMELINE_SECONDS: u64 = 30;
const TIMELINE_RINGS: u64 = 4;
const TIMELINE_OWNERS: u64 = 12;
const JOBS_PER_SECOND: u64 = 1_000_000 / TIMELINE_SECONDS + 1;
const REPETITIONS: usize = 51;

/// Each case starts in the state that the previous one left.
struct Case {
    name: &'static str,
    setup_keys: &'static str,
    timed_key: char,
}

const CASES: [Case; 5] = [
    Case { name: "moving", setup_keys: "", timed_key: 'j' },
    Case { name: "sorting", setup_keys: "", timed_key: 'I' },
    Case { name: "sorting groups", setup_keys: "G", timed_key: 'I' },
    Case { name: "a timeline of a million jobs", setup_keys: "4------", timed_key: '-' },
    Case { name: "selecting a job", setup_keys: "", timed_key: '>' },
];

fn main() -> Result<()> {
    let mut app = App::default();
    let mut model = Model::default();
    for second in 0..HISTORY_SECONDS {
        app.update(model.update(sample(second, PROCESSES_IN_HISTORY)).into());
    }
    let timeline_seconds = HISTORY_SECONDS - TIMELINE_SECONDS + 1..=HISTORY_SECONDS;
    let update = Update {
        snapshots: vec![model.update(sample(HISTORY_SECONDS, PROCESSES_NOW))],
        pieces: Some(timeline_seconds.map(piece).collect()),
        ..Update::default()
    };
    let started = Instant::now();
    app.update(update);
    println!("{:>9.2?}  taking in a snapshot", started.elapsed());

    let options = TerminalOptions { viewport: Viewport::Fixed(SCREEN) };
    let mut terminal = Terminal::with_options(CrosstermBackend::new(io::sink()), options)?;
    for case in CASES {
        for key in case.setup_keys.chars() {
            press(key, &mut app, &mut terminal)?;
        }
        let mut times = Vec::new();
        for _ in 0..REPETITIONS {
            times.push(press(case.timed_key, &mut app, &mut terminal)?);
        }
        times.sort();
        let median = times[REPETITIONS / 2];
        println!("{median:>9.2?}  {}", case.name);
    }
    Ok(())
}

/// Returns how long it took until the frame was drawn.
fn press(
    key: char,
    app: &mut App,
    terminal: &mut Terminal<CrosstermBackend<Sink>>,
) -> Result<Duration> {
    let started = Instant::now();
    if let Some(action) = app.action(&Event::Key(KeyCode::Char(key).into())) {
        app.apply(action);
    }
    terminal.draw(|frame| draw(frame, app))?;
    Ok(started.elapsed())
}

/// Pid 0 would be the kernel.
fn process_id(index: u64) -> ProcessId {
    ProcessId { pid: index as u32 + 1, ..ProcessId::default() }
}

fn submitter(index: u64) -> Submitter {
    Submitter::Process { id: process_id(index), marked: true }
}

fn device(index: u64) -> Text {
    format!("0000:{:02x}:00.0", index % DEVICES).into()
}

/// The totals of one second.
fn sample(second: u64, processes: u64) -> Sample {
    let process = |index: u64| ProcessReading {
        id: process_id(index),
        name: Some(format!("worker-{}", index % PROCESS_NAMES).into()),
        ..ProcessReading::default()
    };
    let usage = |index: u64| {
        // Two primes scatter the loads. The divisor makes each device about half busy.
        let scattered = (index * 7_919 + second * 104_729) % 1_000;
        RingUsage {
            submitter: submitter(index),
            device: device(index),
            ring_id: index % DEVICES,
            ring: "gfx".into(),
            busy_ns: scattered * SECOND_NS / 60 / processes,
            jobs: JobTotals { submitted: index, ..JobTotals::default() },
            ages: Ages::default(),
        }
    };
    Sample {
        monotonic_ns: second * SECOND_NS,
        processes: (0..processes).map(process).collect(),
        rings: (0..processes).map(usage).collect(),
        coverage: Coverage { scheduler: true, ..Coverage::default() },
        ..Sample::default()
    }
}

/// The jobs of one second.
fn piece(second: u64) -> Arc<TimelinePiece> {
    let start_ns = (second - 1) * SECOND_NS;
    // The jobs go to the rings in turn. Each waits for one step, and then runs until the next
    // job on its ring is queued.
    let step_ns = |step: u64| start_ns + step * SECOND_NS / (JOBS_PER_SECOND + TIMELINE_RINGS);
    let job = |index: u64| {
        let owner = index % TIMELINE_OWNERS;
        Job {
            ring: (index % TIMELINE_RINGS) as u32,
            owner: owner as u32,
            id: FenceId { context: 2 + 2 * owner, seqno: second * JOBS_PER_SECOND + index },
            queued_ns: Some(step_ns(index)),
            started_ns: Some(step_ns(index + 1)),
            done_ns: Some(step_ns(index + TIMELINE_RINGS)),
            ..Job::default()
        }
    };
    let ring = |id: u64| Ring { device: device(id), name: "gfx".into(), id };
    let owner = |index: u64| Owner { submitter: submitter(index), tid: None, thread: None };
    let timeline = Timeline {
        start_ns,
        rings: (0..TIMELINE_RINGS).map(ring).collect(),
        owners: (0..TIMELINE_OWNERS).map(owner).collect(),
        jobs: (0..JOBS_PER_SECOND).map(job).collect(),
        ..Timeline::default()
    };
    let block = Sample { timeline, ..sample(second, TIMELINE_OWNERS) };
    Arc::new(TimelinePiece::new(Arc::new(block), &Filter::default()))
}
