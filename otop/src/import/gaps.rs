//! The times that a trace does not cover, because events from them are missing.

use std::ops::Range;

/// Spans of time that are in order, and neither overlap nor touch. A span from 0 is the trace's
/// lost head, and a span to `u64::MAX` its lost tail.
#[derive(Default)]
pub struct Gaps {
    spans: Vec<Range<u64>>,
}

impl Gaps {
    /// The spans may overlap, be empty, and come in any order.
    pub fn new(mut unsorted: Vec<Range<u64>>) -> Self {
        unsorted.retain(|span| !span.is_empty());
        unsorted.sort_by_key(|span| span.start);
        let mut spans: Vec<Range<u64>> = Vec::new();
        for span in unsorted {
            match spans.last_mut() {
                Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
                _ => spans.push(span),
            }
        }
        Self { spans }
    }

    pub fn spans(&self) -> &[Range<u64>] {
        &self.spans
    }

    /// The gap that a time is in, or else the first gap after it.
    pub fn first_from(&self, time_ns: u64) -> Option<&Range<u64>> {
        self.spans.get(self.spans.partition_point(|gap| gap.end <= time_ns))
    }

    pub fn first_within(&self, span: &Range<u64>) -> Option<&Range<u64>> {
        self.first_from(span.start).filter(|gap| gap.start < span.end)
    }

    /// The last gap that begins before a time.
    pub fn last_before(&self, time_ns: u64) -> Option<&Range<u64>> {
        self.spans[..self.spans.partition_point(|gap| gap.start < time_ns)].last()
    }

    /// The parts of `whole` that are in no gap.
    pub fn covered_parts(&self, whole: &Range<u64>) -> Vec<Range<u64>> {
        let mut parts = Vec::new();
        let mut start_ns = whole.start;
        for gap in &self.spans {
            parts.push(start_ns..gap.start.min(whole.end));
            start_ns = start_ns.max(gap.end);
        }
        parts.push(start_ns..whole.end);
        parts.retain(|part| !part.is_empty());
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_gaps_are_joined_and_the_rest_is_covered() {
        let gaps = Gaps::new(vec![40..50, 0..12, 45..47, 30..30, 50..60, 90..u64::MAX]);
        assert_eq!(gaps.spans(), [0..12, 40..60, 90..u64::MAX]);
        assert_eq!(gaps.covered_parts(&(10..100)), [12..40, 60..90]);
        assert_eq!(gaps.first_within(&(12..40)), None);
        assert_eq!(gaps.first_within(&(12..41)), Some(&(40..60)));
    }
}
