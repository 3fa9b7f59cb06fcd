//! What the user wants to know.

use std::collections::BTreeSet;
use std::ops::Range;

use super::parties::BRIEF_NS;
use crate::model::Filter;
use crate::model::cause::HANG_AFTER_NS;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;

/// Whose waits to explain, and in which span of time.
///
/// The default asks about every process, on every device, at any time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// The devices and processes whose waits to report. Any process can be a culprit.
    pub filter: Filter,
    /// The names of the processes whose waits to report, or none for all. Case is ignored.
    pub names: Vec<String>,
    /// The time to look at, in nanoseconds on the monotonic clock.
    pub span: Range<u64>,
    /// A job that executes for this long counts as hung. The default is 2 s.
    pub hang_after_ns: u64,
    /// If this is set, every wait behind others that is longer is an episode, even one that its
    /// victim can afford.
    pub long_wait_ns: Option<u64>,
}

impl Default for Question {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            names: Vec::new(),
            span: 0..u64::MAX,
            hang_after_ns: HANG_AFTER_NS,
            long_wait_ns: None,
        }
    }
}

impl Question {
    /// An analysis should be given samples from this long before the start of `span`. Those show
    /// what is usual on each screen.
    pub const LEAD_IN_NS: u64 = 1_000_000_000;

    /// An analysis should be given samples for this long after the end of `span`. Those samples
    /// show which jobs in the span hung, and which processes were brief.
    pub fn look_ahead_ns(&self) -> u64 {
        self.hang_after_ns.max(BRIEF_NS)
    }

    /// The part of a span that is asked about, which may be empty.
    pub(super) fn part_of(&self, span: &Range<u64>) -> Range<u64> {
        let start_ns = span.start.max(self.span.start);
        let end_ns = span.end.min(self.span.end);
        start_ns..end_ns.max(start_ns)
    }

    pub(crate) fn wants_every_process(&self) -> bool {
        self.names.is_empty() && self.filter.pids.is_empty() && self.filter.uids.is_empty()
    }

    pub(super) fn wants_name(&self, name: Option<&str>) -> bool {
        if self.names.is_empty() {
            return true;
        }
        let Some(name) = name else { return false };
        self.names.iter().any(|wanted| is_named(name, wanted))
    }

    /// The names that were asked for and that match none of `seen`.
    pub(crate) fn names_missing_from(&self, seen: &BTreeSet<&str>) -> Vec<&str> {
        let wanted = self.names.iter().map(String::as_str);
        wanted.filter(|wanted| !seen.iter().any(|name| is_named(name, wanted))).collect()
    }
}

/// The kernel shortens long names, so the start of a long name in the question matches too.
fn is_named(name: &str, wanted: &str) -> bool {
    let shortened = &wanted[..wanted.floor_char_boundary(NAME_BYTES)];
    name.eq_ignore_ascii_case(wanted) || name.eq_ignore_ascii_case(shortened)
}
