//! Uprobes on CUDA's and HIP's libraries. Each thread counts in an entry of its own.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::{map, raw_tracepoint, uprobe, uretprobe};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext, RetProbeContext};
use otop_common::api::effect::*;
use otop_common::api::{Cookie, Thread};

use crate::files::argument;
use crate::kernel::now_ns;
use crate::maps::{create, find, layout, zeros};
use crate::processes;

/// The loader sets its size.
#[map]
static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[uprobe]
pub fn api_call(context: ProbeContext) -> u32 {
    count(&context);
    0
}

#[inline(always)]
fn count(context: &ProbeContext) -> Option<()> {
    let (layout, id) = (layout()?, bpf_get_current_pid_tgid());
    // SAFETY: the context is the program's own.
    let cookie: Cookie = bytemuck::cast(unsafe { bpf_get_attach_cookie(context.as_ptr()) });
    let thread = find(&THREADS, &id).or_else(|| {
        let process = processes::current(layout);
        processes::introduce_current(layout, &process);
        let thread = create(&THREADS, &id, zeros()?)?;
        thread.process = process;
        Some(thread)
    })?;
    // Two overlay mounts can lead to one file, which then has two probes on each function.
    if thread.last.library != 0
        && thread.last.library != cookie.library
        && thread.last.symbol == cookie.symbol
    {
        return None;
    }
    thread.last = cookie;
    let [second, third, fourth] = [
        argument::<1>(context, layout),
        argument::<2>(context, layout),
        argument::<3>(context, layout),
    ];
    match (cookie.effect, fourth as u32) {
        (LAUNCH, _) => thread.launches += 1,
        (GRAPH_LAUNCH, _) => thread.graph_launches += 1,
        (SYNC, _) => thread.syncs += 1,
        (FREE, _) => thread.frees += 1,
        (ALLOCATE, _) => {
            thread.allocations += 1;
            thread.allocated_bytes = thread.allocated_bytes.wrapping_add(second);
        }
        // From host to host.
        (COPY_BY_KIND, 0) => {}
        (effect, kind) => {
            let way = if effect == COPY_BY_KIND {
                (kind - 1).min(COPY_ANY_WAY.into())
            } else {
                effect.into()
            };
            let bytes = thread.bytes.get_mut(core::hint::black_box(way as usize))?;
            *bytes = bytes.wrapping_add(third);
        }
    }
    // A call that starts shows that the one before has ended, also if its return was missed.
    thread.since_ns = if cookie.is_timed != 0 { now_ns() } else { 0 };
    Some(())
}

#[uretprobe]
pub fn api_return(_: RetProbeContext) -> u32 {
    if let Some(thread) = find(&THREADS, &bpf_get_current_pid_tgid()) {
        stop_clock(thread);
    }
    0
}

#[inline(always)]
fn stop_clock(thread: &mut Thread) {
    let since_ns = core::mem::take(&mut thread.since_ns);
    if since_ns != 0 {
        *if thread.last.effect == SYNC { &mut thread.sync_ns } else { &mut thread.copy_ns } +=
            now_ns() - since_ns;
    }
}

#[raw_tracepoint]
pub fn api_exit(_: RawTracePointContext) -> u32 {
    if let Some(thread) = find(&THREADS, &bpf_get_current_pid_tgid()) {
        stop_clock(thread);
        thread.exited = 1;
    }
    0
}
