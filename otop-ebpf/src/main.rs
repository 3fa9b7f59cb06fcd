//! otop's eBPF programs.
//!
//! The programs keep totals in maps, which user space reads once a tick. They send single events
//! only while user space asks for them, and they never wake it. User space decides what the figures
//! mean on each driver. Its `source/ebpf/catalogue` says where each program is attached.
//!
//! The comment on a program begins with the kernel's tracepoint or function that it is attached to,
//! and lists the arguments that are passed there.
//!
//! Start with [`jobs`], which follows a job through the DRM scheduler.
//!
//! The kernel's verifier shapes the code in a few ways:
//! - Every lookup in a map must be checked, even one that cannot fail.
//! - A function takes at most five registers as arguments, and all the frames of a call share
//!   512 bytes of stack. So most functions are `#[inline(always)]`. A large function is
//!   `#[inline(never)]` if it seldom runs, or if it is called from many places.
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
mod frames;
mod in_flight;
mod jobs;
mod kernel;
mod maps;
mod polls;
mod processes;
mod relay;
mod requests;
mod rings;
mod unwrapping;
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
