//! Paths that a release made public, and that have moved or been renamed since.
//!
//! Other programs may use these paths, so they stay. For example, `otop::export` re-exports
//! everything in `released::export`. The unit tests are built without this module, so otop itself
//! cannot come to depend on it.

pub mod export;
pub mod record;
pub mod tui;
