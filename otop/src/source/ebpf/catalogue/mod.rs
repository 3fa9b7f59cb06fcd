//! The list of all probes: where each one is attached, and what it is for.

mod part;
mod permanent;
mod tracing;

use otop_common::maps::Relayed;

pub use part::{ATTACH_ORDER, Incarnation, Part};
use permanent::PERMANENT_PROBES;
pub use tracing::TRACING_PROBES;

/// The tracepoint for a job that enters the scheduler, by its newer name and its older one.
pub const JOB_QUEUED: &[&str] = &["drm_sched_job_queue", "drm_sched_job"];
const FENCE_SIGNALLED: &[&str] = &["dma_fence_signaled"];

/// The program that learns the driver and timeline of each fence.
pub const FENCE_NAME_PROGRAM: &str = "fence_name";
/// The program that marks an amdgpu job as a process's own, and not the driver's.
pub const MARK_PROGRAM: &str = "job_mark";
/// The program that sees a job time out in the scheduler.
pub const TIMEOUT_PROGRAM: &str = "job_timeout";

/// One program of `otop-ebpf`, and the place in the kernel where it is attached.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The name of its check, as the user sees it. No two probes share one.
    pub name: &'static str,
    /// What the user gains by it. This is quoted in its check.
    pub gives: &'static str,
    pub part: Part,
    /// The name of its function in `otop-ebpf`. Several probes may share a program.
    pub program: &'static str,
    pub targets: Targets,
    /// Set if the program has two spares, which handle this event when the kernel skips the
    /// program itself. See `relay.rs` in `otop-ebpf`.
    pub relayed: Option<Relayed>,
    /// Whether each run that the kernel skips counts as a lost event.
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
    /// Only the probes on a fence's signal do, since a fence is signalled with its lock held.
    pub fn runs_under_a_spinlock(&self) -> bool {
        matches!(self.targets, Targets::FirstOf(names) if names == FENCE_SIGNALLED)
    }
}

pub fn all_probes() -> impl Iterator<Item = &'static Probe> {
    PERMANENT_PROBES.iter().chain(TRACING_PROBES)
}

pub fn permanent_probes(part: Part) -> impl Iterator<Item = &'static Probe> {
    PERMANENT_PROBES.iter().filter(move |probe| probe.part == part)
}

pub fn tracing_probes(part: Part) -> impl Iterator<Item = &'static Probe> {
    TRACING_PROBES.iter().filter(move |probe| probe.part == part)
}
