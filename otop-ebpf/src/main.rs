//! otop's kernel program. It keeps totals in maps, wakes nobody, and knows no
//! driver: what the figures mean on each is decided in user space.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "BPF has no stable atomic add")]

mod api;
mod closing;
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
mod waits;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses any program that can reach this loop.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
