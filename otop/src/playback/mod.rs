//! Reading recordings and traces back.
//!
//! A [`Recording`] is an open file. A [`Reader`] plays it as snapshots, and
//! [`Recording::why`] says who held up whom in it.
//!
//! ```
//! use otop::playback::{DEMO, Reader, Recording};
//!
//! let mut reader = Reader::new(Recording::from_bytes(DEMO)?);
//! let one_second_ns = Some(1_000_000_000);
//! while let Some(snapshot) = reader.next(one_second_ns) {
//!     println!("{:?} % busy", snapshot.devices[0].busy_percent);
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

#[cfg(test)]
mod fuzz;
pub(crate) mod position;
mod reader;
mod recording;
#[cfg(test)]
mod tests;
pub(crate) mod triggers;
mod when;

pub use reader::Reader;
pub use recording::Recording;
pub use when::When;

/// A recording of a few seconds on the test GPU.
pub static DEMO: &[u8] = include_bytes!("demo.otop");
