//! The plain records that sources give to the model. Recordings store them under
//! these names, so a field is never renamed, and a new one has a default.

mod api;
mod client;
mod device;
mod jobs;
mod process;
mod ready;
#[allow(dead_code, reason = "its users are still being moved over")]
pub(crate) mod recent;
pub(crate) mod release;
mod timeline;

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

pub use api::*;
pub use client::*;
pub use device::*;
pub use jobs::*;
pub use process::*;
pub use ready::*;
use serde::{Deserialize, Serialize};
pub use timeline::*;

/// A time from a file must be earlier than this, so that sums of times cannot overflow.
pub(crate) const LATEST_TIME_NS: u64 = 1 << 62;

/// A name that is repeated at every tick, and so is cheap to copy.
pub type Text = Arc<str>;

/// Everything that was read at one tick.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// An imported trace has none.
    pub time: Option<SystemTime>,
    pub monotonic_ns: u64,
    /// How long the machine has been suspended since it booted.
    pub boottime_offset_ns: u64,
    /// The part of the interval that a recording lacks.
    #[serde(skip)]
    pub missing_ns: u64,
    pub devices: Vec<DeviceReading>,
    /// Every process that the other records mention.
    pub processes: Vec<ProcessReading>,
    /// Every process or thread of the machine, where that was asked for.
    #[serde(skip)]
    pub tasks: Vec<ProcessReading>,
    pub clients: Vec<ClientReading>,
    pub contexts: Vec<ContextReading>,
    pub events: Vec<Event>,
    #[serde(skip)]
    pub rings: Vec<RingUsage>,
    #[serde(skip)]
    pub ring_doubts: Vec<RingDoubt>,
    /// Has jobs only while otop traces them.
    pub timeline: Timeline,
    pub calls: Vec<Calls>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub visits: Vec<Visit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api: Vec<ApiReading>,
    #[serde(skip)]
    pub rails: Vec<RailReading>,
    #[serde(skip)]
    pub footprint: Option<Footprint>,
    pub coverage: Coverage,
    pub lost_events: u64,
    /// What the user should know about missing figures, a line each.
    pub notes: Vec<Text>,
}

impl Sample {
    /// The interval that it describes, on the monotonic clock.
    pub(crate) fn span(&self) -> Range<u64> {
        self.timeline.start_ns..self.monotonic_ns
    }

    /// Moves it on the monotonic clock.
    pub fn shift(&mut self, ns: i64) {
        self.timeline.shift(ns);
        let clients =
            self.clients.iter_mut().map(|client| &mut Arc::make_mut(&mut client.info).read_ns);
        let devices = self.devices.iter_mut().map(|device| &mut device.read_ns);
        let events = self.events.iter_mut().filter_map(|event| match &mut event.kind {
            EventKind::Timeout { monotonic_ns, .. } | EventKind::Log { monotonic_ns, .. } => {
                Some(monotonic_ns)
            }
            EventKind::Xid { .. } => None,
        });
        for time in clients.chain(devices).chain(events).chain([&mut self.monotonic_ns]) {
            *time = time.saturating_add_signed(ns);
        }
    }
}

/// What was watched ever since the previous sample. Only there does no record
/// mean that nothing happened.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub scheduler: bool,
    /// AMD's own driver has a second scheduler, and the probes reach only one of the two.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_amdgpu: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_amdgpu: bool,
    /// The marks by which a driver tells a process's jobs from its own.
    pub marks: bool,
    pub calls: bool,
    /// No process's descriptors were hidden.
    pub all_processes: bool,
    /// A trace shows jobs, and not their ends.
    pub untimed: bool,
    /// i915's requests and waits.
    pub requests: bool,
    /// Every call into CUDA and HIP.
    pub api: bool,
    #[serde(skip)]
    pub nvidia_calls: bool,
    #[serde(skip)]
    pub xids: bool,
    #[serde(skip)]
    pub kernel_log: bool,
    /// Of a live sample: its timeline has every job.
    #[serde(skip)]
    pub jobs: bool,
}

impl Coverage {
    /// For two intervals taken as one.
    pub fn and(self, other: Self) -> Self {
        Self {
            scheduler: self.scheduler && other.scheduler,
            only_amdgpu: self.only_amdgpu || other.only_amdgpu,
            without_amdgpu: self.without_amdgpu || other.without_amdgpu,
            marks: self.marks && other.marks,
            calls: self.calls && other.calls,
            all_processes: self.all_processes && other.all_processes,
            untimed: self.untimed || other.untimed,
            requests: self.requests && other.requests,
            api: self.api && other.api,
            nvidia_calls: self.nvidia_calls && other.nvidia_calls,
            xids: self.xids && other.xids,
            kernel_log: self.kernel_log && other.kernel_log,
            jobs: self.jobs && other.jobs,
        }
    }
}
