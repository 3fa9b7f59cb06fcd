//! Recordings: their format, writing them safely, and reading them back. The
//! format is described in `docs/format.md`.

mod columns;
mod files;
mod flight;
mod frame;
#[cfg(test)]
mod fuzz;
mod index;
mod inquiry;
mod position;
mod reader;
mod sink;
#[cfg(test)]
mod tests;

pub use files::{Owner, create};
pub use flight::Triggers;
pub use frame::{Encoded, file_header};
pub use index::Recording;
pub use inquiry::When;
pub use position::Position;
pub(crate) use position::around;
pub use reader::Reader;
pub use sink::{Destination, Recorder, Written};

/// A few seconds of the test GPU.
pub static DEMO: &[u8] = include_bytes!("demo.otop");
