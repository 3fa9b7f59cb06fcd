//! The tables of `otop frames`, and the words for a late frame.

use std::io::{self, Write};

use super::grid::{Heading, align};
use super::{count, devices, duration, marked, name, or_unknown, printable};
use crate::model::ScreenFrames;
use crate::model::frames::{Absence, Actor, Delay, FrameReport, ProcessFrames};
use crate::model::why::Cause;
use crate::sample::ProcessId;

pub(super) const SCREEN_HEADINGS: [Heading; 12] = [
    Heading::left("SCREEN"),
    Heading::left("DEVICE"),
    Heading::right("HZ"),
    Heading::right("FRAMES"),
    Heading::right("DROPPED"),
    Heading::right("FPS"),
    Heading::right("1% LOW"),
    Heading::right("MEDIAN"),
    Heading::right("P99"),
    Heading::right("WORST"),
    Heading::right("LATENCY"),
    Heading::right("LAT P99"),
];
const PROCESS_HEADINGS: [Heading; 4] = [
    Heading::right("PID"),
    Heading::right("FPS"),
    Heading::right("GPU/FRAME"),
    Heading::left("NAME"),
];

pub fn write_report(out: &mut impl Write, report: &FrameReport) -> io::Result<()> {
    let start = super::date_and_time(report.start);
    writeln!(out, "From {start}, over {}", duration(report.duration_ns))?;
    if report.screens.is_empty() {
        writeln!(out, "No screen to show.")?;
    } else {
        write_screens(out, &report.screens)?;
    }
    writeln!(out)?;
    if report.processes.is_empty() {
        writeln!(out, "No process to show.")?;
    } else {
        for line in align(&PROCESS_HEADINGS, report.processes.iter().map(process_cells)) {
            writeln!(out, "{line}")?;
        }
    }
    if report.screens.iter().any(|screen| screen.dropped_frames.is_some_and(|count| count > 0)) {
        writeln!(out, "\n`otop why` says who made the frames drop.")?;
    }
    Ok(())
}

pub fn write_screens(out: &mut impl Write, screens: &[ScreenFrames]) -> io::Result<()> {
    for line in align(&SCREEN_HEADINGS, screens.iter().map(screen_cells)) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

pub(super) fn screen_cells(screen: &ScreenFrames) -> Vec<String> {
    let limit = if screen.variable_refresh { "up to " } else { "" };
    vec![
        printable(&screen.label()).into_owned(),
        devices::label(&screen.device, screen.device_index),
        or_unknown(screen.refresh_hz, |hz| format!("{limit}{hz:.0}")),
        count(screen.flips),
        or_unknown(screen.dropped_frames, count),
        or_unknown(screen.fps, tenths),
        or_unknown(screen.low_1_percent_fps, tenths),
        or_unknown(screen.frame_time_p50_ns, duration),
        or_unknown(screen.frame_time_p99_ns, duration),
        or_unknown(screen.frame_time_max_ns, duration),
        or_unknown(screen.latency_p50_ns, duration),
        or_unknown(screen.latency_p99_ns, duration),
    ]
}

fn process_cells(process: &ProcessFrames) -> Vec<String> {
    vec![
        process.pid.to_string(),
        marked(process.fps, process.fps_is_estimate, tenths),
        marked(process.busy_per_frame_ns, process.fps_is_estimate, duration),
        name(process.name.as_deref()),
    ]
}

fn tenths(value: f64) -> String {
    format!("{value:.1}")
}

/// Says why no screen has frames, and what the user can do about it.
pub fn absence(absence: Absence, is_live: bool) -> &'static str {
    match absence {
        Absence::NotFollowed if is_live => {
            "no screen's frames can be followed here: `otop doctor` says why"
        }
        Absence::NotFollowed => {
            "this file has no flips, so nothing is known of screens: to get them, run \
             `sudo otop record` on a machine with a screen"
        }
        Absence::NoScreen => "no screen showed a frame: there is none, or it is off or at rest",
        Absence::FilteredOut => "no screen is on a device that matches --device",
        Absence::AtRest => "no screen showed a new frame in this time",
    }
}

/// Gives `blender (4410)` or `[kernel]`.
pub fn actor_label(actor: &Actor) -> String {
    let name = name(actor.name.as_deref());
    if actor.process == ProcessId::KERNEL {
        name
    } else {
        format!("{name} ({})", actor.process.pid)
    }
}

/// Says in a few words why a frame was late, as in `behind blender (4410)`.
pub fn delay(delay: &Delay) -> String {
    let cause = delay.cause.name();
    let Some(culprit) = delay.culprit.as_ref().map(actor_label) else {
        return format!("cause: {cause}");
    };
    match delay.cause {
        Cause::GpuBound | Cause::CpuBound | Cause::CpuStarved => format!("{culprit} was {cause}"),
        _ => format!("behind {culprit} ({cause})"),
    }
}
