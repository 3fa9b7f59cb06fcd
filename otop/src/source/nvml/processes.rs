//! Lists the processes that have a context on a GPU, with their memory. NVML has three such lists:
//! for compute, for graphics, and for the users of NVIDIA's Multi-Process Service (MPS).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;

use super::supported_calls::{NoAnswer, SupportedCalls, is_missing_function};
use crate::sample::{ContextReading, Kind, plausible};

/// How many times [`retry_if_outgrown`] makes a call at most.
const LIST_ATTEMPTS: usize = 3;

/// Drivers 535.43 to 535.86 write longer entries than version 3 of the list calls promises, and so
/// overrun the buffer.
const OVERRUNNING_MAJOR: u32 = 535;
const OVERRUNNING_MINORS: RangeInclusive<u32> = 43..=86;

/// The contexts on one GPU, by the pid that NVML gives.
pub type Contexts = BTreeMap<u32, ContextReading>;
type ListResult = Result<Vec<ProcessInfo>, NvmlError>;

/// What NVML's three lists say together.
#[derive(Default)]
pub struct Listing {
    pub contexts: Contexts,
    pub mps_users: BTreeSet<u32>,
    /// One of the lists failed for a reason that may pass, so its processes are missing.
    pub is_partial: bool,
}

/// The newest version of NVML's list calls that is safe to use.
#[derive(Clone, Copy, PartialEq)]
pub enum ListVersion {
    V2,
    V3,
}

impl ListVersion {
    /// A driver whose version cannot be read may be one of those that overrun.
    pub fn for_driver(driver_version: Option<&str>) -> Self {
        let mut numbers = driver_version.unwrap_or_default().split('.').map(str::parse::<u32>);
        let Some(Ok(major)) = numbers.next() else { return Self::V2 };
        let may_overrun = major == OVERRUNNING_MAJOR
            && match numbers.next() {
                Some(Ok(minor)) => OVERRUNNING_MINORS.contains(&minor),
                _ => true,
            };
        if may_overrun { Self::V2 } else { Self::V3 }
    }

    /// Calls `v3` or `v2`, whichever this version is. If the driver is too old to have `v3`, this
    /// falls back to `v2`.
    fn call(self, v3: impl Fn() -> ListResult, v2: impl Fn() -> ListResult) -> ListResult {
        if self == Self::V2 {
            return retry_if_outgrown(v2);
        }
        match retry_if_outgrown(v3) {
            Err(error) if is_missing_function(&error) => retry_if_outgrown(v2),
            result => result,
        }
    }
}

/// Merges NVML's lists of compute, graphics and MPS processes. Returns `None` if NVML turns down
/// both the compute list and the graphics list.
pub fn list(device: &Device, calls: &mut SupportedCalls, version: ListVersion) -> Option<Listing> {
    let compute = calls.attempt_or_explain(|| {
        version
            .call(|| device.running_compute_processes(), || device.running_compute_processes_v2())
    });
    let graphics = calls.attempt_or_explain(|| {
        version
            .call(|| device.running_graphics_processes(), || device.running_graphics_processes_v2())
    });
    // The list of MPS users can only be called in version 3.
    let mps = match version {
        ListVersion::V2 => Err(NoAnswer::TurnedDown),
        ListVersion::V3 => calls
            .attempt_or_explain(|| retry_if_outgrown(|| device.mps_running_compute_processes())),
    };
    if compute == Err(NoAnswer::TurnedDown) && graphics == Err(NoAnswer::TurnedDown) {
        return None;
    }

    let mut listing = Listing::default();
    for (kind, list) in [(Kind::Compute, compute), (Kind::Mps, mps), (Kind::Graphics, graphics)] {
        listing.is_partial |= list == Err(NoAnswer::Failed);
        for process in list.unwrap_or_default() {
            if !plausible::is_pid(process.pid) {
                continue;
            }
            add_process(&mut listing.contexts, &process, kind);
            if kind == Kind::Mps {
                listing.mps_users.insert(process.pid);
            }
        }
    }
    Some(listing)
}

/// Adds one entry of a list, where `kind` says which list. The graphics list must be added last, or
/// a process that both computes and draws would not be recognised.
fn add_process(contexts: &mut Contexts, process: &ProcessInfo, kind: Kind) {
    let context = contexts
        .entry(process.pid)
        .or_insert_with(|| ContextReading { kind, ..ContextReading::default() });
    let is_in_both = kind == Kind::Graphics && context.kind != Kind::Graphics;
    context.kind = if is_in_both { Kind::Both } else { kind };
    context.gpu_instance = process.gpu_instance_id;
    // Each list gives the process's whole memory, so the figures are not added up.
    if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory
        && let Some(bytes) = plausible::bytes(bytes)
    {
        context.memory_bytes = Some(bytes.max(context.memory_bytes.unwrap_or(0)));
    }
}

/// Repeats a call that failed because its buffer was too small. That happens when a list grows
/// after NVML has given its size, and before NVML fills the buffer.
pub fn retry_if_outgrown<T>(call: impl Fn() -> Result<T, NvmlError>) -> Result<T, NvmlError> {
    // The last attempt comes after the loop, and its result stands.
    for _ in 1..LIST_ATTEMPTS {
        match call() {
            Err(NvmlError::InsufficientSize(_)) => {}
            result => return result,
        }
    }
    call()
}
