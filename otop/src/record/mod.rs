//! The bytes of a recording: writing them safely, and finding them again.
//! `docs/format.md` describes the format, and `playback` makes sense of what is read.

pub(crate) mod archive;
pub(crate) mod columns;
pub(crate) mod content;
pub(crate) mod files;
mod folder;
pub(crate) mod frame;
mod recorder;

pub use files::create;
pub use frame::{Encoded, file_header};
pub use recorder::{Destination, Recorder, Written};

#[cfg(not(test))]
pub use crate::released::record::*;
