//! Which time each column of the screen stands for.

use std::ops::Range;

use ratatui::layout::Rect;

/// Spreads a span of time over the columns of a lane or a strip.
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
    pub fn offset_ns(&self, column: u16) -> u64 {
        self.length_ns() * u64::from(column) / u64::from(self.columns.max(1))
    }

    /// The time that one column stands for. It is never zero.
    pub fn column_ns(&self) -> u64 {
        self.offset_ns(1).max(1)
    }

    pub fn column_span(&self, column: u16) -> Range<u64> {
        self.span.start + self.offset_ns(column)..self.span.start + self.offset_ns(column + 1)
    }

    /// The time that each column stands for, from left to right.
    pub fn column_spans(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.columns).map(|column| self.column_span(column))
    }

    /// The columns that overlap a span of time, counted from the first.
    pub fn columns_touching(&self, span: &Range<u64>) -> Range<u16> {
        let start_ns = span.start.max(self.span.start);
        let end_ns = span.end.min(self.span.end);
        if start_ns >= end_ns || self.columns == 0 {
            return 0..0;
        }
        self.column_of(start_ns)..self.column_of(end_ns - 1) + 1
    }

    /// The screen's x coordinates of the columns that overlap a span of time.
    pub fn xs_touching(&self, span: &Range<u64>) -> Range<u16> {
        let columns = self.columns_touching(span);
        self.left + columns.start..self.left + columns.end
    }

    /// The last column that starts at or before a time, which must be within the span.
    fn column_of(&self, time_ns: u64) -> u16 {
        let offset_ns = time_ns - self.span.start;
        (((offset_ns + 1) * u64::from(self.columns) - 1) / self.length_ns()) as u16
    }
}

/// The span that has only one moment in it.
pub fn instant(time_ns: u64) -> Range<u64> {
    time_ns..time_ns.saturating_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_moment_is_in_the_column_whose_span_has_it() {
        for width in [1, 7, 80, 250] {
            let scale = TimeScale::new(1_000..1_997, Rect::new(0, 0, width, 1));
            for (column, span) in (0..).zip(scale.column_spans()) {
                for time_ns in span {
                    assert_eq!(scale.columns_touching(&instant(time_ns)), column..column + 1);
                }
            }
            assert!(scale.columns_touching(&instant(999)).is_empty());
            assert!(scale.columns_touching(&instant(1_997)).is_empty());
        }
    }
}
