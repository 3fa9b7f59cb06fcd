//! The real binary, on trees of plain files.

mod devices;
mod export;
mod import;
mod list;
mod nvidia;
mod record;
mod samples;
mod terminal;
mod tree;
mod usage;
mod why;
