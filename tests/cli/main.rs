//! The real binary, on trees of plain files.

mod list;
mod terminal;
mod tree;
mod usage;
