//! Loading the eBPF object into the kernel, and the reasons why that may not be possible.

use std::path::Path;

use aya::{Ebpf, EbpfLoader};
use otop_common::api::{MAX_FUNCTIONS, MAX_THREADS};
use rustix::thread::CapabilitySet;

use super::offsets::Preemption;
use super::programs::root_cause;
use crate::source::Options;
use crate::source::files::read_text;

/// `cargo xtask build-ebpf` makes this file.
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("otop.bpf.o");

/// The number of entries in each of the three maps that only tracing uses. They hold the fences
/// that jobs wait for, the names of fences, and the threads that are waiting.
const TRACING_ENTRIES: u32 = 4_096;
/// Every map is created, even one that will not be used, and none can have a size of zero.
const UNUSED_MAP_SIZE: u32 = 1;
/// Makes the loader fail if the object lacks a global that is set here.
const MUST_EXIST: bool = true;

/// Says why the probes cannot work for this process, if they cannot.
pub fn check_environment() -> Result<(), String> {
    if !is_privileged() {
        return Err("eBPF needs root, so run otop with sudo".into());
    }
    if is_locked_down() {
        return Err("kernel lockdown forbids eBPF to read the kernel, so boot with \
                    lockdown=integrity"
            .into());
    }
    if in_shifted_time_namespace() {
        return Err("eBPF's clock is not this time namespace's, so run otop outside it".into());
    }
    Ok(())
}

/// Creates the maps, in the sizes that `options` needs. Each program is loaded later, when it is
/// first used.
pub fn load(options: &Options, preemption: Preemption) -> Result<Ebpf, String> {
    let log_level = log::max_level() as u8;
    let can_trace = options.event_buffer_bytes.is_some();
    let is_preemptible = preemption != Preemption::Never;
    let tracing_entries = if can_trace { TRACING_ENTRIES } else { UNUSED_MAP_SIZE };
    let thread_entries = if options.cuda { MAX_THREADS } else { UNUSED_MAP_SIZE };
    let function_entries = if options.cuda { MAX_FUNCTIONS } else { UNUSED_MAP_SIZE };
    EbpfLoader::new()
        // The object has no relocations that need the kernel's BTF. It uses the layout instead.
        .btf(None)
        .override_global(aya_log::LEVEL, &log_level, MUST_EXIST)
        .override_global("CAN_TRACE", &u8::from(can_trace), MUST_EXIST)
        .override_global("PREEMPTIBLE", &u8::from(is_preemptible), MUST_EXIST)
        .map_max_entries("EVENTS", options.event_buffer_bytes.unwrap_or(UNUSED_MAP_SIZE))
        .map_max_entries("AWAITED", tracing_entries)
        .map_max_entries("FENCE_NAMES", tracing_entries)
        .map_max_entries("WAITS", tracing_entries)
        .map_max_entries("THREADS", thread_entries)
        .map_max_entries("SIGNATURES", function_entries)
        .load(OBJECT)
        .map_err(|error| format!("the kernel refused eBPF: {}", root_cause(&error)))
}

fn is_privileged() -> bool {
    let Ok(capabilities) = rustix::thread::capabilities(None) else { return false };
    capabilities.effective.contains(CapabilitySet::SYS_ADMIN)
        || capabilities.effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
}

fn is_locked_down() -> bool {
    // The file lists all modes, with the one in force in brackets.
    let modes = read_text(Path::new("/sys/kernel/security/lockdown"));
    modes.is_ok_and(|modes| modes.contains("[confidentiality]"))
}

/// Whether otop's clocks differ from the host's, which are the ones that the probes read.
fn in_shifted_time_namespace() -> bool {
    // Each line has the name of a clock, and its offset in seconds and nanoseconds.
    let offsets = read_text(Path::new("/proc/self/timens_offsets")).unwrap_or_default();
    offsets.split_whitespace().any(|word| word.parse::<i64>().is_ok_and(|offset| offset != 0))
}
