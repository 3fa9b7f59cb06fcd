//! What a process did on the CPU between two of its submissions.
//!
//! otop does not trace the CPU's scheduler. It knows only each thread's totals at its submissions.
//! So the lengths of computing, waiting for a CPU and sleeping are known, but not their order. A
//! path takes the sleep to come first.

use std::ops::Range;

use super::history::ProcessLog;
use super::{Activity, Walk};
use crate::sample::{CpuReading, ProcessId};

/// A CPU reading belongs to a submission if it was taken within this time of it.
const READING_SLACK_NS: u64 = 1_500_000;

/// How a thread spent a span of time.
#[derive(Clone, Copy, Default)]
struct CpuUse {
    ran_ns: u64,
    waited_ns: u64,
}

impl Walk<'_> {
    /// Adds a span that a process spent on the CPU's side, and returns for how long it slept.
    /// `blocked_ns` is how long it is known to have waited for a fence just before the span.
    pub fn through_cpu(&mut self, process: ProcessId, span: Range<u64>, blocked_ns: u64) -> u64 {
        let log = self.history.processes.get(&process);
        let used = log.map(|log| log.busiest_thread(&span, blocked_ns)).unwrap_or_default();
        let computed_ns = span.end.saturating_sub(used.ran_ns).max(span.start);
        let woke_ns = computed_ns.saturating_sub(used.waited_ns).max(span.start);
        self.add(computed_ns..span.end, Activity::Computing(process));
        self.add(woke_ns..computed_ns, Activity::Starved(process));
        self.add(span.start..woke_ns, Activity::Idle(process));
        woke_ns - span.start
    }
}

impl ProcessLog {
    fn busiest_thread(&self, span: &Range<u64>, blocked_ns: u64) -> CpuUse {
        let uses = self.threads.values().filter_map(|list| CpuUse::within(list, span, blocked_ns));
        let busiest = uses.max_by_key(|used| (used.ran_ns + used.waited_ns, used.ran_ns));
        busiest.unwrap_or_default()
    }
}

impl CpuUse {
    /// Works it out from the thread's readings around a span. If those are further apart than the
    /// span is long, the span gets its share.
    fn within(readings: &[CpuReading], span: &Range<u64>, blocked_ns: u64) -> Option<Self> {
        let last_until = |time_ns: u64| {
            readings[..readings.partition_point(|reading| reading.time_ns <= time_ns)].last()
        };
        let length_ns = span.end.checked_sub(span.start)?;
        let slack_ns = READING_SLACK_NS.min(length_ns / 4);
        let before = last_until(span.start.saturating_add(slack_ns))?;
        let after = last_until(span.end.saturating_add(slack_ns))?;
        if after.time_ns.saturating_add(READING_SLACK_NS) < span.end {
            return None;
        }

        let apart_ns = after.time_ns.saturating_sub(before.time_ns);
        let share = length_ns as f64 / apart_ns.saturating_sub(blocked_ns).max(length_ns) as f64;
        let share_of = |total_ns: u64| ((total_ns as f64 * share) as u64).min(length_ns);
        // A thread's id can be given to a new thread, whose totals start again.
        let ran_ns = after.ran_ns.checked_sub(before.ran_ns)?;
        let waited_ns = after.waited_ns.unwrap_or(0).checked_sub(before.waited_ns.unwrap_or(0))?;
        Some(Self { ran_ns: share_of(ran_ns), waited_ns: share_of(waited_ns) })
    }
}
