//! otop's eBPF programs.
//!
//! They keep totals in maps, which user space reads once a tick, and send single events only
//! while it asks for them. They never wake it. What the figures mean on each driver is decided
//! in user space, whose `source/ebpf/catalogue` also says where each program is attached.
//!
//! Start with [`jobs`], which follows a job through the DRM scheduler.
//!
//! The kernel's verifier shapes the code in a few ways:
//! - Every lookup in a map must be checked, even one that cannot fail.
//! - A function takes at most five registers as arguments, and all the frames of a call share
//!   512 bytes of stack. So most functions are `#[inline(always)]`. Those that are large, and
//!   rare or used in many places, are `#[inline(never)]`.
//! - The verifier must see the bounds check on the very register that is used as an index.
//!   `black_box` keeps the optimiser from moving or dropping that check.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "BPF has no stable atomic add")]

mod api;
mod atomic;
mod dependencies;
mod drivers;
mod events;
mod fences;
mod files;
mod in_flight;
mod jobs;
mod kernel;
mod maps;
mod processes;
mod relay;
mod requests;
mod rings;
mod usages;
mod vblanks;
mod waits;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses any program that can reach this loop.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
