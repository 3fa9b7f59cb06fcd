//! A GPU monitor and tracer for Linux. Data flows one way:
//!
//! ```text
//! source, record, import --Sample--> model --Snapshot--> export, tui
//! ```
//!
//! ```no_run
//! use otop::{model::Model, source::{Machine, Options}};
//!
//! let mut machine = Machine::open(&Options::default());
//! let mut model = Model::default();
//! model.update(machine.sample());
//! std::thread::sleep(std::time::Duration::from_secs(1));
//! for process in model.update(machine.sample()).processes {
//!     println!("{}: {:?} %", process.pid, process.busy_percent);
//! }
//! ```

mod busy;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod drivers;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod import;
mod metrics;
pub mod model;
pub mod playback;
#[doc(hidden)]
pub mod record;
#[cfg(not(test))]
mod released;
pub mod sample;
pub mod source;
mod text;
#[doc(hidden)]
pub mod tui;

pub use busy::busy;
pub use model::busy::{Mine, Share};
