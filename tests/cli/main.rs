//! The real binary, on trees of plain files.

mod busy;
mod devices;
mod export;
mod import;
mod layers;
mod list;
mod nvidia;
mod record;
mod samples;
mod serve;
mod sharing;
mod stat;
mod terminal;
mod tree;
mod usage;
mod why;
