//! The probes on tracepoints and functions that belong to one particular driver.

pub mod amdgpu;
mod closing;
pub mod i915;
mod nvidia;
mod xe;

use otop_common::maps::Name;

/// A ring's name that is short enough to be copied as one word. It is padded with zeros.
type ShortName = [u8; 8];

const fn short_name(name: &str) -> ShortName {
    let mut padded = [0; 8];
    let (start, _) = padded.split_at_mut(name.len());
    start.copy_from_slice(name.as_bytes());
    padded
}

#[inline(always)]
fn write_short_name(to: &mut Name, name: &ShortName) {
    to[..name.len()].copy_from_slice(name);
}
