//! The timeline's axis: the line with the times and the marks, and the line for an open episode.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::model::Snapshot;
use crate::model::why::{BlamedEpisode, Moment};
use crate::text::time::time_of_day;
use crate::text::{UNKNOWN, duration, printable};
use crate::tui::app::episodes::hitch;
use crate::tui::feed::TimelinePiece;
use crate::tui::view::scale::{TimeScale, instant};
use crate::tui::view::theme::WARNING;
use crate::tui::view::widgets::set_cell;

/// The axis has a label with the time at every so many columns.
const COLUMNS_PER_LABEL: u16 = 20;
/// A time of day is shown only to the millisecond. If the labels are closer than this, all but the
/// first show their offset from the first instead.
const LEAST_CLOCK_STEP_NS: u64 = 2_000_000;

/// The time of day at a moment, going by the clock of the piece that is nearest to it.
pub fn clock(pieces: &[Arc<TimelinePiece>], time_ns: u64) -> String {
    let index = pieces.partition_point(|piece| piece.span().end < time_ns);
    let Some(piece) = pieces.get(index).or(pieces.last()) else { return UNKNOWN.to_owned() };
    let mut moment = Moment::new(&piece.block, time_ns);
    // The view can reach beyond the newest piece, and a `Moment` only counts back.
    let after_end = Duration::from_nanos(time_ns.saturating_sub(piece.span().end));
    moment.time = moment.time.and_then(|time| time.checked_add(after_end));
    time_of_day(moment)
}

/// Draws a line over the time of an episode's worst hitch, with its length in the middle.
pub fn draw_hitch(buffer: &mut Buffer, row: Rect, scale: &TimeScale, episode: &BlamedEpisode) {
    if row.height == 0 {
        return;
    }
    let style = Style::new().fg(WARNING).bold();
    let xs = scale.xs_touching(&hitch(episode));
    for x in xs.clone() {
        set_cell(buffer, x, row.y, "━", style);
    }
    let label = format!(" {} ", duration(episode.worst_ns));
    if label.len() < xs.len() {
        let margin = (xs.len() - label.len()) / 2;
        buffer.set_string(xs.start + margin as u16, row.y, label, style);
    }
}

/// Draws the labels with the times, and the user's marks in place of some of them.
pub fn draw(
    buffer: &mut Buffer,
    row: Rect,
    scale: &TimeScale,
    pieces: &[Arc<TimelinePiece>],
    snapshot: &Snapshot,
) {
    if row.height == 0 {
        return;
    }

    let marks = draw_marks(buffer, row, scale, pieces, snapshot);
    let shows_offsets = scale.offset_ns(COLUMNS_PER_LABEL) < LEAST_CLOCK_STEP_NS;
    for column in (0..row.width).step_by(COLUMNS_PER_LABEL.into()) {
        let label = if shows_offsets && column > 0 {
            format!("▏+{}", duration(scale.offset_ns(column)))
        } else {
            format!("▏{}", clock(pieces, scale.column_span(column).start))
        };
        // A part of a time would look like a different time.
        let start = row.x + column;
        let end = start.saturating_add(label.width() as u16);
        let is_under_mark = marks.iter().any(|mark| mark.start < end && start < mark.end);
        if end <= row.right() && !is_under_mark {
            buffer.set_string(start, row.y, label, Style::new().dim());
        }
    }
}

/// Returns the columns of the screen that each mark takes.
fn draw_marks(
    buffer: &mut Buffer,
    row: Rect,
    scale: &TimeScale,
    pieces: &[Arc<TimelinePiece>],
    snapshot: &Snapshot,
) -> Vec<Range<u16>> {
    let mut taken = Vec::new();
    for mark in pieces.iter().flat_map(|piece| piece.marks()) {
        // In a replay, the newest piece may reach beyond the current position.
        if mark.monotonic_ns > snapshot.monotonic_ns {
            continue;
        }
        for x in scale.xs_touching(&instant(mark.monotonic_ns)) {
            let label = format!("▼{} ", printable(&mark.text));
            let style = Style::new().fg(WARNING).bold();
            let (end, _) = buffer.set_stringn(x, row.y, label, (row.right() - x).into(), style);
            taken.push(x..end);
        }
    }
    taken
}
