//! What is collected from a trace-cmd file or from text: the events, the names of threads and
//! fences, and what the trace says was lost.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::buffers::{BufferId, Buffers};
use super::event::{Action, Fields, Interner, TraceEvent, Tracepoint};
use super::threads::Threads;
use crate::sample::{FenceId, FenceName, LATEST_TIME_NS};

/// All the events are held in memory, so a trace with more than this is refused.
const MOST_EVENTS: usize = 20_000_000;

/// The kernel's stub fences are signalled from the start, and stand for "nothing to wait for".
const STUB_DRIVER: &str = "stub";
const STUB_CONTEXT: u64 = 0;
/// These say nothing of who signals a fence. Newer kernels print the first for every fence that has
/// been signalled, and the other two are containers of fences.
const ANONYMOUS_DRIVERS: [&str; 3] = ["detached-driver", "dma_fence_array", "dma_fence_chain"];

#[derive(Default)]
pub struct ParsedTrace {
    pub events: Vec<TraceEvent>,
    pub threads: Threads,
    pub buffers: Buffers,
    /// The names of fences, by their context.
    pub fence_names: HashMap<u64, FenceName>,
    /// How many events were of no use to otop.
    pub skipped: u64,
    /// How many GPU events could not be read.
    pub unreadable: u64,
    /// Whether a part of the file is missing or damaged.
    pub is_cut: bool,
    /// Whether the trace says that no buffer was overwritten. A CPU that begins late was then
    /// quiet.
    pub begins_whole: bool,
    tracepoints_seen: Vec<Tracepoint>,
    stub_contexts: HashSet<u64>,
    interner: Interner,
}

/// When and where an event happened.
#[derive(Clone, Copy)]
pub struct Origin {
    pub buffer: BufferId,
    pub time_ns: u64,
    pub tid: u32,
}

impl ParsedTrace {
    /// Counts an event that is no GPU's. It still shows which time its buffer covers.
    pub fn skip(&mut self, buffer: BufferId, time_ns: u64) {
        self.buffers.see(buffer, time_ns);
        self.skipped += 1;
    }

    /// Adds an event, or counts it as unreadable. It fails only if there are too many.
    pub fn add(
        &mut self,
        origin: Origin,
        tracepoint: Tracepoint,
        fields: &impl Fields,
    ) -> Result<(), String> {
        if self.events.len() == MOST_EVENTS {
            return Err(format!(
                "a trace may have {MOST_EVENTS} GPU events: cut it with `trace-cmd split`"
            ));
        }
        let Origin { buffer, time_ns, tid } = origin;
        let cpu_start_ns = self.buffers.see(buffer, time_ns);
        self.buffers.note_gpu_event(buffer.instance);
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
        self.events.push(TraceEvent { time_ns, tid, cpu_start_ns, buffer, action });
        Ok(())
    }

    fn learn_fence_name(&mut self, context: u64, fields: &impl Fields) {
        if self.fence_names.contains_key(&context) {
            return;
        }
        let Some(driver) = fields.text("driver") else { return };
        if driver == STUB_DRIVER || context == STUB_CONTEXT {
            self.stub_contexts.insert(context);
        } else if !ANONYMOUS_DRIVERS.contains(&driver)
            && let Some(timeline) = fields.text("timeline")
        {
            let driver = self.interner.intern(driver);
            let timeline = self.interner.intern(timeline);
            self.fence_names.insert(context, FenceName { context, driver, timeline });
        }
    }

    /// Whether a fence is a placeholder, which never holds anything up.
    pub fn is_stub(&self, fence: FenceId) -> bool {
        fence.context == STUB_CONTEXT || self.stub_contexts.contains(&fence.context)
    }

    /// Whether the trace has any readable event of this kind.
    pub fn has(&self, tracepoint: Tracepoint) -> bool {
        self.tracepoints_seen.contains(&tracepoint)
    }

    /// The time from the first GPU event to the last. The events must be sorted by time.
    pub fn span(&self) -> Range<u64> {
        match (self.events.first(), self.events.last()) {
            (Some(first), Some(last)) => first.time_ns..last.time_ns + 1,
            _ => 0..1,
        }
    }

    /// A lower bound on the number of events that were lost while tracing.
    pub fn lost_events(&self) -> u64 {
        self.buffers.losses().map(|loss| loss.events).fold(0, u64::saturating_add)
    }

    /// Whether the trace itself says or shows that GPU events may be missing.
    pub fn has_losses(&self) -> bool {
        self.unreadable > 0 || self.is_cut || self.buffers.losses().next().is_some()
    }
}
