//! Frames as CSV, with a row for each frame that a screen showed.

use std::io::{self, Write};

use serde::Serialize;

use super::csv::{safe_cell, write_header, write_rows};
use crate::model::frames::{Actor, Frame, frame_time_without_rest_ns};
use crate::model::index_in;
use crate::model::why::{Cause, Moment};
use crate::sample::{Pacing, Sample};

/// The fields are the columns. Scripts may pick columns by position, so new ones go at the end.
#[derive(Default, Serialize)]
struct FrameRow {
    time: Option<String>,
    device: String,
    screen: String,
    committed_ns: u64,
    ready_ns: Option<u64>,
    shown_ns: u64,
    frame_time_ns: Option<u64>,
    latency_ns: u64,
    pacing: &'static str,
    after_rest: bool,
    pid: Option<u32>,
    name: Option<String>,
    drawer_pid: Option<u32>,
    drawer_name: Option<String>,
    dropped_frames: Option<u64>,
    cause: Option<Cause>,
    culprit_pid: Option<u32>,
    culprit_name: Option<String>,
    device_index: Option<u32>,
}

pub fn write_frames_header(out: &mut impl Write) -> io::Result<()> {
    write_header::<FrameRow>(out)
}

/// `sample` is the one in which the frames were shown. It has the wall clock.
pub fn write_frames(out: &mut impl Write, frames: &[Frame], sample: &Sample) -> io::Result<()> {
    write_rows(out, frames.iter().map(|frame| row(frame, sample)))
}

fn row(frame: &Frame, sample: &Sample) -> FrameRow {
    let culprit = frame.delay.as_ref().and_then(|delay| delay.culprit.as_ref());
    FrameRow {
        time: Moment::new(sample, frame.shown_ns).rfc3339(),
        device: safe_cell(&frame.screen.device),
        device_index: index_in(sample, &frame.screen.device),
        screen: safe_cell(&frame.screen.label()),
        committed_ns: frame.committed_ns,
        ready_ns: frame.ready_ns,
        shown_ns: frame.shown_ns,
        frame_time_ns: frame.frame_time_ns,
        latency_ns: frame.shown_ns.saturating_sub(frame.committed_ns),
        pacing: match frame.pacing {
            Pacing::Fixed => "fixed",
            Pacing::Variable => "variable",
            Pacing::Tearing => "tearing",
            Pacing::Modeset => "modeset",
        },
        after_rest: frame_time_without_rest_ns(frame) != frame.frame_time_ns,
        pid: pid_of(frame.committer.as_ref()),
        name: name_of(frame.committer.as_ref()),
        drawer_pid: pid_of(frame.drawer.as_ref()),
        drawer_name: name_of(frame.drawer.as_ref()),
        dropped_frames: frame.dropped,
        cause: frame.delay.as_ref().map(|delay| delay.cause),
        culprit_pid: pid_of(culprit),
        culprit_name: name_of(culprit),
    }
}

fn pid_of(actor: Option<&Actor>) -> Option<u32> {
    Some(actor?.process.pid)
}

fn name_of(actor: Option<&Actor>) -> Option<String> {
    actor?.name.as_deref().map(safe_cell)
}
