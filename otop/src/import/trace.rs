//! What is collected from a trace-cmd file or from ftrace text: the events, the names of threads
//! and fences, and counts of what was lost.

use std::collections::HashMap;

use super::event::{Action, Fields, Interner, TraceEvent, Tracepoint};
use crate::sample::{FenceName, LATEST_TIME_NS, Text};

/// All the events are held in memory, so a trace with more than this is refused.
const MOST_EVENTS: usize = 20_000_000;

#[derive(Default)]
pub struct ParsedTrace {
    pub events: Vec<TraceEvent>,
    /// The name of each thread, by its id.
    pub thread_names: HashMap<u32, Text>,
    /// The pid of each thread's process, by the thread's id. Not every trace has these.
    pub pids: HashMap<u32, u32>,
    /// The names of fences, by their context.
    pub fence_names: HashMap<u64, FenceName>,
    /// How many events were of no use to otop.
    pub skipped: u64,
    /// How many GPU events could not be read.
    pub unreadable: u64,
    /// A lower bound on the number of events that the kernel lost while tracing.
    pub lost: u64,
    /// Whether a part of the file is missing or damaged.
    pub is_cut: bool,
    tracepoints_seen: Vec<Tracepoint>,
    interner: Interner,
    /// The earliest time that the trace covers on each CPU.
    cpu_starts_ns: HashMap<u32, u64>,
    /// The entry of `cpu_starts_ns` for the CPU whose events are being added.
    current_cpu_start_ns: u64,
}

impl ParsedTrace {
    /// Says that the next events come from `cpu`, and that the trace covers that CPU at `time_ns`.
    ///
    /// Call it for skipped events too, because they also show how far back the CPU's trace goes.
    pub fn switch_to_cpu(&mut self, cpu: u32, time_ns: u64) {
        self.current_cpu_start_ns = *self.cpu_starts_ns.entry(cpu).or_insert(time_ns);
    }

    /// Adds an event, or counts it as unreadable. It fails only if there are too many.
    pub fn add(
        &mut self,
        time_ns: u64,
        tid: u32,
        tracepoint: Tracepoint,
        fields: &impl Fields,
    ) -> Result<(), String> {
        if self.events.len() == MOST_EVENTS {
            return Err(format!(
                "a trace may have {MOST_EVENTS} GPU events: cut it with `trace-cmd split`"
            ));
        }
        let action = match Action::read(tracepoint, fields, &mut self.interner) {
            Some(action) if time_ns < LATEST_TIME_NS => action,
            _ => {
                self.unreadable += 1;
                return Ok(());
            }
        };
        if let Action::Signalled { fence } | Action::WaitBegan { fence } = action {
            self.learn_fence_name(fence.context, fields);
        }
        if !self.has(tracepoint) {
            self.tracepoints_seen.push(tracepoint);
        }
        let cpu_start_ns = self.current_cpu_start_ns;
        self.events.push(TraceEvent { time_ns, tid, cpu_start_ns, action });
        Ok(())
    }

    fn learn_fence_name(&mut self, context: u64, fields: &impl Fields) {
        if !self.fence_names.contains_key(&context)
            && let Some(driver) = fields.text("driver")
            && let Some(timeline) = fields.text("timeline")
        {
            let driver = self.interner.intern(driver);
            let timeline = self.interner.intern(timeline);
            self.fence_names.insert(context, FenceName { context, driver, timeline });
        }
    }

    /// Adds a report of lost events from the kernel. A report without a count adds 1.
    pub fn add_lost(&mut self, count: Option<u64>) {
        self.lost = self.lost.saturating_add(count.unwrap_or(1));
    }

    /// Whether the trace has any readable event of this kind.
    pub fn has(&self, tracepoint: Tracepoint) -> bool {
        self.tracepoints_seen.contains(&tracepoint)
    }

    /// Whether any GPU events may be missing.
    pub fn has_losses(&self) -> bool {
        self.unreadable > 0 || self.lost > 0 || self.is_cut
    }
}
