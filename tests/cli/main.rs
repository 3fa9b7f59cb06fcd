//! The real binary, on trees of plain files.

mod devices;
mod list;
mod nvidia;
mod samples;
mod terminal;
mod tree;
mod usage;
