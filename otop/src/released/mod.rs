//! Paths that a release made public, and that have moved or been renamed since.
//!
//! Programs may use them, so they stay. Each module here is re-exported by the module of
//! the same name. The unit tests are built without this file, so otop itself cannot come to
//! depend on it.

pub mod export;
pub mod model;
pub mod record;
pub mod sample;
pub mod source;
pub mod tui;
