//! What otop's eBPF programs and its user space must agree on.
//!
//! - [`maps`], [`api`] and [`histogram`] have the totals that the probes keep in the kernel.
//! - [`events`] has the single events that they send, and [`message`] how those are framed.
//!   [`frames`] has those about screens, and [`polls`] those about compositors' waits.
//! - [`layout`] has the offsets of kernel fields, which user space looks up for the probes.
//!   [`signature`] does the same for the arguments of CUDA's and HIP's functions.
//! - [`ring`] and [`sharing`] have the arithmetic that charges a GPU's time to jobs. The probes
//!   and the importer of trace files both use it, so that they arrive at the same figures.
//!
//! The structures that cross into the kernel are plain data without padding. That is why
//! they hold flags as integers, and use 0 for a value that is absent.
#![cfg_attr(not(test), no_std)]

pub mod api;
pub mod events;
pub mod frames;
pub mod histogram;
pub mod layout;
pub mod maps;
pub mod message;
pub mod polls;
#[cfg(not(test))]
mod released;
pub mod ring;
pub mod sharing;
pub mod signature;
