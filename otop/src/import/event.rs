//! The events that matter, the same from either kind of trace.

use std::collections::{HashMap, HashSet};

use crate::sample::{FenceId, FenceName, LATEST_TIME_NS, Text};

const MOST_EVENTS: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Queue,
    Run,
    Done,
    Dependency,
    AmdgpuSubmit,
    AmdgpuRun,
    Signalled,
    WaitStart,
    WaitEnd,
    Vblank,
    Move,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "drm_sched_job" | "drm_sched_job_queue" => Self::Queue,
            "drm_run_job" | "drm_sched_job_run" => Self::Run,
            "drm_sched_process_job" | "drm_sched_job_done" => Self::Done,
            "drm_sched_job_wait_dep" | "drm_sched_job_unschedulable" | "drm_sched_job_add_dep" => {
                Self::Dependency
            }
            "amdgpu_cs_ioctl" => Self::AmdgpuSubmit,
            "amdgpu_sched_run_job" => Self::AmdgpuRun,
            "dma_fence_signaled" | "fence_signaled" => Self::Signalled,
            "dma_fence_wait_start" | "fence_wait_start" => Self::WaitStart,
            "dma_fence_wait_end" | "fence_wait_end" => Self::WaitEnd,
            "drm_vblank_event" => Self::Vblank,
            "amdgpu_bo_move" | "amdgpu_ttm_bo_move" => Self::Move,
            _ => return None,
        })
    }
}

/// An event's fields, by the names that they have in the kernel's format files.
pub trait Fields {
    fn number(&self, name: &str) -> Option<u64>;
    fn text(&self, name: &str) -> Option<&str>;
}

pub struct Event {
    pub time_ns: u64,
    pub tid: u32,
    /// When the trace of its CPU begins. Each CPU has a buffer of its own.
    pub cpu_start_ns: u64,
    pub kind: Kind,
    /// The fence that it is about. The older scheduler events give only its
    /// address, and then this is made of the job's entity and its number.
    pub fence: Option<FenceId>,
    pub address: Option<u64>,
    /// What a job depends on; for a vblank, its CRTC and count; for a move, from and to.
    pub other: Option<FenceId>,
    pub ring: Option<Text>,
    pub device: Option<Text>,
}

#[derive(Default)]
pub struct Trace {
    pub events: Vec<Event>,
    /// By thread.
    pub names: HashMap<u32, Text>,
    pub processes: HashMap<u32, u32>,
    /// By context.
    pub fence_names: HashMap<u64, FenceName>,
    pub skipped: u64,
    pub unreadable: u64,
    pub lost: u64,
    pub is_cut: bool,
    texts: HashSet<Text>,
    cpu_starts: HashMap<u32, u64>,
    cpu_start_ns: u64,
}

impl Trace {
    /// Comes before every event, of whatever kind.
    pub fn on_cpu(&mut self, cpu: u32, time_ns: u64) {
        self.cpu_start_ns = *self.cpu_starts.entry(cpu).or_insert(time_ns);
    }

    pub fn add(
        &mut self,
        time_ns: u64,
        tid: u32,
        kind: Kind,
        fields: &impl Fields,
    ) -> Result<(), String> {
        if self.events.len() == MOST_EVENTS {
            return Err(format!(
                "a trace may have {MOST_EVENTS} GPU events: cut it with `trace-cmd split`"
            ));
        }
        let pair = |first, second| {
            Some(FenceId { context: fields.number(first)?, seqno: fields.number(second)? })
        };
        let own = || pair("fence_context", "fence_seqno");
        let (fence, other) = match kind {
            Kind::Queue | Kind::Run => (own().or_else(|| pair("entity", "id")), None),
            Kind::Done => (own(), None),
            // The older event knows its job by ring and number.
            Kind::Dependency => (
                own().or_else(|| Some(FenceId { context: 0, seqno: fields.number("id")? })),
                pair("ctx", "seqno"),
            ),
            Kind::Vblank => (None, pair("crtc", "seq")),
            Kind::Move => (None, pair("old_placement", "new_placement")),
            _ => (pair("context", "seqno").or_else(own), None),
        };
        let has_ring =
            matches!(kind, Kind::Queue | Kind::Run | Kind::AmdgpuSubmit | Kind::AmdgpuRun);
        let ring = fields.text("name").or_else(|| fields.text("timeline").filter(|_| has_ring));
        let address = fields.number("fence").filter(|&address| address != 0 && own().is_none());
        let is_whole = match kind {
            Kind::Queue | Kind::Run => {
                fence.is_some() && ring.is_some() && (own().is_some() || address.is_some())
            }
            Kind::Done => fence.is_some() || address.is_some(),
            Kind::Dependency => fence.is_some() && other.is_some(),
            Kind::Vblank | Kind::Move => other.is_some(),
            _ => fence.is_some() && (ring.is_some() || !has_ring),
        };
        if !is_whole || time_ns >= LATEST_TIME_NS {
            self.unreadable += 1;
            return Ok(());
        }
        if let Some(FenceId { context, .. }) = fence
            && matches!(kind, Kind::Signalled | Kind::WaitStart)
            && !self.fence_names.contains_key(&context)
            && let Some((driver, timeline)) = fields.text("driver").zip(fields.text("timeline"))
        {
            let name =
                FenceName { context, driver: self.intern(driver), timeline: self.intern(timeline) };
            self.fence_names.insert(context, name);
        }
        let (ring, device) = (
            ring.map(|ring| self.intern(ring)),
            fields.text("dev").map(|device| self.intern(device)),
        );
        self.events.push(Event {
            time_ns,
            tid,
            cpu_start_ns: self.cpu_start_ns,
            kind,
            fence,
            address,
            other,
            ring,
            device,
        });
        Ok(())
    }

    pub fn intern(&mut self, text: &str) -> Text {
        let known = self.texts.get(text).cloned();
        known.unwrap_or_else(|| {
            let text = Text::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.events.iter().any(|event| event.kind == kind)
    }
}
