//! A GPU monitor and tracer for Linux.
//!
//! This is the library behind the `otop` program. A source reads the machine or a file into
//! samples, and a model turns those into figures. A figure that is not known is `None`, never 0.
//!
//! # What is supported
//!
//! | to | use |
//! | --- | --- |
//! | ask whether others are using a GPU | [`busy()`], [`Mine`], [`Share`] |
//! | read this machine | [`source`]: `Machine`, `Options`, `Check`, `Status` |
//! | get the figures of devices and processes | [`model`]: `Model`, `Filter`, `Snapshot` and all that it contains |
//! | find out who held up whom | [`model::why`]: `Question`, `Analysis`, `Findings` and all that they contain |
//! | read recordings and traces | [`playback`]: `Recording`, `Reader`, `When`, `DEMO` |
//! | carry readings from a source to a model | [`sample::Sample`], as an opaque value |
//!
//! These pages show exactly that. Everything else that is public is hidden from them. It keeps
//! working for the programs that already use it, but is not supported for new ones.
//!
//! A struct with public fields and a `Default` may gain fields, so build it with
//! `..Default::default()`. Rust does not allow that for a `#[non_exhaustive]` struct such as
//! [`Options`](source::Options). There, take the default and assign to its fields.
//!
//! # Watching the machine
//!
//! A load is the difference between two samples. Without root, other users' processes are hidden.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use otop::model::Model;
//! use otop::source::{Machine, Options};
//!
//! let mut machine = Machine::open(&Options::default());
//! let mut model = Model::default();
//! model.update(machine.sample());
//!
//! std::thread::sleep(Duration::from_secs(1));
//! for process in model.update(machine.sample()).processes {
//!     if let Some(percent) = process.busy_percent {
//!         println!("pid {} keeps {} {percent} % busy", process.pid, process.device);
//!     }
//! }
//! ```
//!
//! # Asking a recording why jobs waited
//!
//! `DEMO` is the recording that `otop replay --demo` plays. For a file, use
//! [`Recording::open`](playback::Recording::open).
//!
//! ```
//! use otop::model::why::{Cause, Question};
//! use otop::playback::{DEMO, Recording};
//!
//! let mut question = Question::default();
//! question.names.push("browser".to_owned());
//! let findings = Recording::from_bytes(DEMO)?.why(question);
//!
//! let longest = &findings.stalls[0];
//! let culprit = longest.holder.culprit.as_ref().expect("a process was in the way");
//! assert_eq!(longest.cause, Cause::Contention);
//! assert_eq!(culprit.name.as_deref(), Some("game"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # Asking whether the GPUs are free
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use otop::Mine;
//!
//! let shares = otop::busy(&Mine::this_process(), Duration::from_secs(1));
//! if shares.iter().all(|share| share.is_below(10.0)) {
//!     println!("nobody else needs a GPU");
//! }
//! ```

#![deny(missing_docs)]

// A private module is marked as hidden if a hidden module re-exports some of its items.
// Otherwise `missing_docs` would count those as supported.

mod busy;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod drivers;
#[doc(hidden)]
pub mod export;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
mod metrics;
pub mod model;
pub mod playback;
#[doc(hidden)]
pub mod record;
#[cfg(not(test))]
#[doc(hidden)]
mod released;
mod rights;
pub mod sample;
pub mod source;
#[doc(hidden)]
mod text;
#[doc(hidden)]
pub mod tui;

pub use busy::busy;
pub use model::busy::{Mine, Share};
