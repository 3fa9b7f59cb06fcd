//! A graph of one screen's frame times, for the overview's strips and the timeline's lanes.
//!
//! A column is as tall as the longest frame that was awaited in its time, so that one late frame
//! among hundreds still shows. A screen at rest is a dotted line, and unknown time is a gap.

use std::ops::Range;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::scale::{TimeScale, instant};
use super::theme::{NEUTRAL, STEPS_PER_CELL, WARNING, level};
use super::widgets::set_cell;
use crate::model::frames::{Frame, frame_time_without_rest_ns};
use crate::sample::Pacing;
use crate::tui::app::timeline::frame_span;
use crate::tui::feed::{FramePiece, ScreenId};

/// A frame of this length or more fills the graph. It is three frames at 60 Hz.
pub const TOP_NS: u64 = 50_000_000;

pub const DROPPED: &str = "x";
/// This marks a frame that was late and dropped nothing, as happens with variable refresh.
pub const LATE: &str = "!";
/// The marks are reversed, so that they stand out without colours too.
pub const MARK_STYLE: Style =
    Style::new().fg(WARNING).add_modifier(Modifier::REVERSED.union(Modifier::BOLD));

/// What a screen did during the time that one column stands for.
#[derive(Clone, Default)]
pub struct FrameColumn<'a> {
    /// Whether the screen was on and was watched, and no frame is still awaited from that time.
    pub is_known: bool,
    pub longest: Option<&'a Frame>,
    pub has_flip: bool,
    /// Whether a vblank passed without a flip.
    pub has_vblank: bool,
    /// [`DROPPED`] or [`LATE`].
    pub trouble: Option<&'static str>,
}

/// Sorts the frames that were shown by `now_ns` into the columns of a scale.
pub fn columns<'a>(
    screen: &ScreenId,
    pieces: &'a [Arc<FramePiece>],
    scale: &TimeScale,
    now_ns: u64,
) -> Vec<FrameColumn<'a>> {
    let mut columns: Vec<_> = scale.column_spans().map(|_| FrameColumn::default()).collect();
    for piece in pieces.iter().filter(|piece| piece.has(screen)) {
        let settled = piece.settled_span(screen);
        for index in scale.columns_touching(&(settled.start..settled.end.min(now_ns))) {
            columns[usize::from(index)].is_known = true;
        }
    }
    for frame in screen.frames_in(pieces).filter(|frame| frame.shown_ns <= now_ns) {
        add_frame(&mut columns, frame, scale);
        add_vblanks(&mut columns, frame, scale);
    }
    columns
}

fn add_frame<'a>(columns: &mut [FrameColumn<'a>], frame: &'a Frame, scale: &TimeScale) {
    for index in scale.columns_touching(&frame_span(frame)) {
        let column = &mut columns[usize::from(index)];
        if column.longest.is_none_or(|longest| length_ns(longest) < length_ns(frame)) {
            column.longest = Some(frame);
        }
    }
    for index in scale.columns_touching(&instant(frame.shown_ns)) {
        let column = &mut columns[usize::from(index)];
        column.has_flip = true;
        if frame.delay.is_some() && frame.dropped.unwrap_or(0) == 0 {
            column.trouble = column.trouble.or(Some(LATE));
        }
    }
}

/// Marks the vblanks that passed since the previous flip. The kernel does not report those
/// reliably, but at a fixed rate they lie whole periods before the flip.
fn add_vblanks(columns: &mut [FrameColumn], frame: &Frame, scale: &TimeScale) {
    let Some(period_ns) = frame.screen.period_ns.filter(|&period_ns| period_ns > 0) else { return };
    let dropped = frame.dropped.unwrap_or(0);
    let mut passed = dropped;
    if frame.pacing == Pacing::Fixed
        && let Some(frame_time_ns) = frame.frame_time_ns
    {
        let periods = frame_time_ns.saturating_add(period_ns / 2) / period_ns;
        passed = passed.max(periods.saturating_sub(1));
    }
    let earliest_ns = frame.shown_ns.saturating_sub(passed.saturating_mul(period_ns));
    for index in scale.columns_touching(&(earliest_ns..frame.shown_ns)) {
        let span = scale.column_span(index);
        let Some(periods) = periods_back_into(&span, frame.shown_ns, period_ns) else { continue };
        let column = &mut columns[usize::from(index)];
        column.has_vblank = true;
        // The frame was wanted for the last vblanks before its flip.
        if periods <= dropped {
            column.trouble = Some(DROPPED);
        }
    }
}

/// The fewest periods, and at least one, that lead from a flip back into a span. Returns `None` if
/// no whole number of them does.
fn periods_back_into(span: &Range<u64>, shown_ns: u64, period_ns: u64) -> Option<u64> {
    let periods = shown_ns.saturating_sub(span.end) / period_ns + 1;
    let time_ns = shown_ns.checked_sub(periods.checked_mul(period_ns)?)?;
    span.contains(&time_ns).then_some(periods)
}

fn length_ns(frame: &Frame) -> u64 {
    frame_time_without_rest_ns(frame).unwrap_or(0)
}

/// Draws a bar for each column. Even the shortest frame is visible.
pub fn draw_bars(buffer: &mut Buffer, area: Rect, columns: &[FrameColumn]) {
    if area.height == 0 {
        return;
    }
    let full_steps = u64::from(area.height) * u64::from(STEPS_PER_CELL);
    for (x, column) in (area.left()..area.right()).zip(columns) {
        let Some(frame) = column.longest else {
            if column.is_known {
                set_cell(buffer, x, area.bottom() - 1, ".", Style::new().dim());
            }
            continue;
        };
        let colour = if frame.delay.is_some() { WARNING } else { NEUTRAL };
        let steps = (length_ns(frame).min(TOP_NS) * full_steps + TOP_NS / 2) / TOP_NS;
        let steps = u16::try_from(steps.max(1)).unwrap_or(u16::MAX);
        let cell_bottoms = (0..steps).step_by(STEPS_PER_CELL.into());
        for (y, cell_bottom) in (area.top()..area.bottom()).rev().zip(cell_bottoms) {
            set_cell(buffer, x, y, level(steps - cell_bottom), colour);
        }
    }
}

/// Draws the marks of dropped and late frames on one line.
pub fn draw_trouble(buffer: &mut Buffer, row: Rect, columns: &[FrameColumn]) {
    for (x, column) in (row.left()..row.right()).zip(columns) {
        if let Some(mark) = column.trouble {
            set_cell(buffer, x, row.y, mark, MARK_STYLE.not_dim());
        }
    }
}
