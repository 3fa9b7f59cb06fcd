//! The timeline's axis: which time each column stands for, and the line that shows it.

use std::ops::Range;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::model::Snapshot;
use crate::model::why::Moment;
use crate::text::{duration, printable};
use crate::tui::feed::TimelinePiece;
use crate::tui::view::theme::WARNING;

/// The axis has a label with the time at every so many columns.
const COLUMNS_PER_LABEL: u16 = 16;
/// The last label is left out if fewer columns than this remain for it.
const LEAST_LABEL_WIDTH: u16 = 15;
/// A time of day is shown only to the millisecond. If the labels are closer than this, all but the
/// first show their offset from the first instead.
const LEAST_CLOCK_STEP_NS: u64 = 2_000_000;

/// Spreads a span of time over the columns of a lane.
pub struct TimeScale {
    span: Range<u64>,
    /// The screen's x coordinate of the first column.
    left: u16,
    columns: u16,
}

impl TimeScale {
    pub fn new(span: Range<u64>, area: Rect) -> Self {
        Self { span, left: area.x, columns: area.width }
    }

    pub fn length_ns(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// The time from the start of the span to the start of a column.
    fn offset_ns(&self, column: u16) -> u64 {
        self.length_ns() * u64::from(column) / u64::from(self.columns.max(1))
    }

    /// The time that one column stands for. It is never zero.
    pub fn column_ns(&self) -> u64 {
        self.offset_ns(1).max(1)
    }

    fn start_ns(&self, column: u16) -> u64 {
        self.span.start + self.offset_ns(column)
    }

    /// The time that each column stands for, from left to right.
    pub fn column_spans(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.columns).map(|column| self.start_ns(column)..self.start_ns(column + 1))
    }

    /// The screen's x coordinates of the columns that overlap a span of time.
    pub fn xs_touching(&self, span: &Range<u64>) -> impl Iterator<Item = u16> {
        (self.left..)
            .zip(self.column_spans())
            .filter(|(_, column)| column.start < span.end && span.start < column.end)
            .map(|(x, _)| x)
    }
}

/// Draws the labels with the times, and the user's marks on top of them.
pub fn draw(
    buffer: &mut Buffer,
    row: Rect,
    scale: &TimeScale,
    pieces: &[Arc<TimelinePiece>],
    snapshot: &Snapshot,
) {
    let Some(newest) = pieces.last() else { return };
    if row.height == 0 {
        return;
    }

    let shows_offsets = scale.offset_ns(COLUMNS_PER_LABEL) < LEAST_CLOCK_STEP_NS;
    let labelled_columns = (0..row.width).step_by(COLUMNS_PER_LABEL.into());
    for column in labelled_columns.take_while(|column| row.width - column >= LEAST_LABEL_WIDTH) {
        let label = if shows_offsets && column > 0 {
            format!("▏+{}", duration(scale.offset_ns(column)))
        } else {
            format!("▏{}", Moment::new(&newest.block, scale.start_ns(column)).clock())
        };
        let style = Style::new().dim();
        buffer.set_stringn(row.x + column, row.y, label, COLUMNS_PER_LABEL.into(), style);
    }

    for mark in pieces.iter().flat_map(|piece| piece.marks()) {
        // In a replay, the newest piece may reach beyond the current position.
        if mark.monotonic_ns > snapshot.monotonic_ns {
            continue;
        }
        for x in scale.xs_touching(&(mark.monotonic_ns..mark.monotonic_ns + 1)) {
            let label = format!("▼{} ", printable(&mark.text));
            let style = Style::new().fg(WARNING).bold().not_dim();
            buffer.set_stringn(x, row.y, label, (row.right() - x).into(), style);
        }
    }
}
