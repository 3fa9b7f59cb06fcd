//! The real binary, on trees of plain files.

mod busy;
mod children;
mod devices;
mod evidence;
mod export;
mod gpus;
mod import;
mod kernel_log;
mod layers;
mod list;
mod nvidia;
mod record;
mod recordings;
mod rights;
mod samples;
mod sensors;
mod serve;
mod sharing;
#[allow(dead_code)]
mod staged;
mod stat;
mod terminal;
mod traces;
mod tree;
mod usage;
mod why;
mod workloads;
