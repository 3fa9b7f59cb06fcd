//! The list of all probes: where each one is attached, and what it is for.
//!
//! The `permanent` probes keep the totals, and stay attached. The `tracing` probes are attached
//! only while single events are wanted, and those on `frames` only if a screen is on too. Every
//! probe belongs to a [`ProbeGroup`].

mod frames;
mod group;
mod permanent;
mod tracing;

use otop_common::maps::Relayed;

pub use frames::{EVENTFD_PROGRAMS, FRAME_PROBES, VITAL_FOR_FRAMES};
pub use group::{ATTACH_ORDER, Incarnation, ProbeGroup};
use permanent::PERMANENT_PROBES;
pub use tracing::TRACING_PROBES;

/// The tracepoint for a job that enters the scheduler, by its newer name and its older one.
pub const JOB_QUEUED: &[&str] = &["drm_sched_job_queue", "drm_sched_job"];
/// The function through which every driver puts a commit into effect.
pub const COMMIT_FUNCTION: &[&str] = &["drm_atomic_helper_swap_state"];
const FENCE_SIGNALLED: &[&str] = &["dma_fence_signaled"];

/// The program that learns the driver and timeline of each fence.
pub const FENCE_NAME_PROGRAM: &str = "fence_name";
/// The program that marks an amdgpu job as a process's own, and not the driver's.
pub const MARK_PROGRAM: &str = "job_mark";
/// The program that sees a frame being committed.
pub const COMMIT_PROGRAM: &str = "frame_commit";
/// The program that sees a job time out in the scheduler.
pub const TIMEOUT_PROGRAM: &str = "job_timeout";

/// One program of `otop-ebpf`, and the place in the kernel where it is attached.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The name of its check, as the user sees it. No two probes share one.
    pub name: &'static str,
    /// What the user gains from the probe. Its check quotes these words.
    pub gives: &'static str,
    pub group: ProbeGroup,
    /// The name of its function in `otop-ebpf`. Several probes may share a program.
    pub program: &'static str,
    pub targets: Targets,
    /// The probe's kind of event, if the program has spares. Spares are two more programs on the
    /// same target, which handle an event if the kernel skips the first. See `relay.rs` in
    /// `otop-ebpf`.
    pub relayed: Option<Relayed>,
    /// Whether a run that the kernel skips counts as a lost event, unless it is rescued. See
    /// `losses.rs`.
    pub skips_are_losses: bool,
}

/// The tracepoints or kernel functions that a probe is attached to.
#[derive(Clone, Copy)]
pub enum Targets {
    /// These are one target's names in different kernels. The first that exists is used.
    FirstOf(&'static [&'static str]),
    /// The probe works only if it is attached to each of these.
    AllOf(&'static [&'static str]),
}

impl Probe {
    /// This is true only of the probes on a fence's signal. The kernel holds the fence's lock while
    /// it signals the fence.
    pub fn runs_under_a_spinlock(&self) -> bool {
        matches!(self.targets, Targets::FirstOf(names) if names == FENCE_SIGNALLED)
    }
}

pub fn all_probes() -> impl Iterator<Item = &'static Probe> {
    PERMANENT_PROBES.iter().chain(TRACING_PROBES).chain(FRAME_PROBES)
}

pub fn permanent_probes(group: ProbeGroup) -> impl Iterator<Item = &'static Probe> {
    PERMANENT_PROBES.iter().filter(move |probe| probe.group == group)
}

pub fn tracing_probes(group: ProbeGroup) -> impl Iterator<Item = &'static Probe> {
    TRACING_PROBES.iter().filter(move |probe| probe.group == group)
}

pub fn frame_probes(group: ProbeGroup) -> impl Iterator<Item = &'static Probe> {
    FRAME_PROBES.iter().filter(move |probe| probe.group == group)
}
