//! Who makes whom wait.
//!
//! An [`Analysis`] takes a [`Question`] and samples with jobs, and answers with [`Findings`].
//! For a file, [`Recording::why`](crate::playback::Recording::why) does all of that.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use otop::model::why::{Analysis, Question};
//!
//! # let samples: Vec<otop::sample::Sample> = Vec::new();
//! let mut question = Question::default();
//! question.names.push("kwin_wayland".to_owned());
//! let mut analysis = Analysis::new(question);
//! for sample in samples {
//!     analysis.add(Arc::new(sample));
//! }
//! for stall in analysis.finish().stalls {
//!     println!("{} ns of {} on {}", stall.wait_ns, stall.cause.name(), stall.engine);
//! }
//! ```

// A sample takes these steps. `schedule` lays out its jobs by ring and by queue. `causes` says
// why a job waits at one instant, and `sweep` asks that for whole queues. `accounts` adds up
// the answers. Each of the other modules looks for one more kind of finding.
mod accounts;
mod analysis;
mod breakdown;
mod callers;
mod causes;
mod circumstances;
mod devices;
mod findings;
mod hangs;
mod incidents;
mod parties;
mod question;
mod schedule;
mod spans;
mod sweep;
#[cfg(test)]
pub(crate) mod tests;
mod threads;
mod worst;

pub use analysis::Analysis;
#[doc(hidden)]
pub use breakdown::explain;
pub use findings::*;
#[doc(hidden)]
pub use question::HANG_AFTER_NS;
pub use question::Question;

pub use super::timeline::{Evidence, Quality, Stretch};
