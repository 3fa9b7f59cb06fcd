//! What the eBPF program and user space must agree on.
#![cfg_attr(not(test), no_std)]

pub mod api;
pub mod events;
pub mod histogram;
pub mod layout;
pub mod maps;
pub mod ring;
pub mod sharing;
