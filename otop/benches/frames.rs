//! The time from a key to its frame at 250 by 70: with 16 GPUs, 5,000 processes and
//! ten minutes of history, and on a timeline of a million jobs.

use std::sync::Arc;
use std::time::Instant;

use crossterm::event::{Event, KeyCode};
use otop::model::Model;
use otop::sample::*;
use otop::tui::feed::Piece;
use otop::tui::{App, Update, draw};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;

const SECOND: u64 = 1_000_000_000;
const JOBS_A_SECOND: u64 = 1_000_000 / 30 + 1;

fn submitter(pid: u64) -> Submitter {
    Submitter::Process {
        id: ProcessId { pid: pid as u32 + 1, ..ProcessId::default() },
        marked: true,
    }
}

fn device(index: u64) -> Text {
    format!("0000:{:02x}:00.0", index % 16).into()
}

fn sample(second: u64, processes: u64) -> Sample {
    let process = |pid: u64| ProcessReading {
        id: submitter(pid).account(false).unwrap_or_default(),
        name: Some(format!("worker-{}", pid % 97).into()),
        ..Default::default()
    };
    let usage = |pid: u64| RingUsage {
        submitter: submitter(pid),
        device: device(pid),
        ring_id: pid % 16,
        ring: "gfx".into(),
        busy_ns: (pid * 7_919 + second * 104_729) % 1_000 * SECOND / 60 / processes,
        jobs: JobTotals { submitted: pid, ..JobTotals::default() },
        ages: Ages::default(),
    };
    Sample {
        monotonic_ns: second * SECOND,
        processes: (0..processes).map(process).collect(),
        rings: (0..processes).map(usage).collect(),
        coverage: Coverage { scheduler: true, ..Coverage::default() },
        ..Sample::default()
    }
}

fn piece(second: u64) -> Arc<Piece> {
    let job = |index: u64| {
        let at = |step: u64| Some((second - 1) * SECOND + step * SECOND / (JOBS_A_SECOND + 4));
        let id = FenceId { context: 2 + 2 * (index % 12), seqno: second * JOBS_A_SECOND + index };
        Job {
            ring: (index % 4) as u32,
            owner: (index % 12) as u32,
            id,
            queued_ns: at(index),
            started_ns: at(index + 1),
            done_ns: at(index + 4),
            ..Job::default()
        }
    };
    let timeline = Timeline {
        start_ns: (second - 1) * SECOND,
        rings: (0..4).map(|id| Ring { device: device(id), name: "gfx".into(), id }).collect(),
        owners: (0..12)
            .map(|pid| Owner { submitter: submitter(pid), tid: None, thread: None })
            .collect(),
        jobs: (0..JOBS_A_SECOND).map(job).collect(),
        ..Timeline::default()
    };
    Arc::new(Piece::new(Arc::new(Sample { timeline, ..sample(second, 12) }), &Default::default()))
}

fn main() -> anyhow::Result<()> {
    let (mut app, mut model) = (App::default(), Model::default());
    (0..600).for_each(|second| app.update(model.update(sample(second, 64)).into()));
    let snapshot = model.update(sample(600, 5_000));
    let update = Update { pieces: Some((571..=600).map(piece).collect()), ..snapshot.into() };
    let started = Instant::now();
    app.update(update);
    println!("{:>9.2?}  taking in a snapshot", started.elapsed());

    let options =
        ratatui::TerminalOptions { viewport: ratatui::Viewport::Fixed(Rect::new(0, 0, 250, 70)) };
    let mut terminal = Terminal::with_options(CrosstermBackend::new(std::io::sink()), options)?;
    for (what, first, repeated) in [
        ("moving", "", 'j'),
        ("sorting", "", 'I'),
        ("sorting groups", "G", 'I'),
        ("a timeline of a million jobs", "4------", '-'),
        ("selecting a job", "", '>'),
    ] {
        let mut press = |key: char| {
            let started = Instant::now();
            app.action(&Event::Key(KeyCode::Char(key).into()))
                .into_iter()
                .for_each(|action| app.apply(action));
            terminal.draw(|frame| draw(frame, &mut app)).map(|_| started.elapsed())
        };
        first.chars().try_for_each(|key| press(key).map(drop))?;
        let mut times = (0..51).map(|_| press(repeated)).collect::<Result<Vec<_>, _>>()?;
        times.sort();
        println!("{:>9.2?}  {what}", times[times.len() / 2]);
    }
    Ok(())
}
