//! The plain records that sources give to the model.

mod client;
mod device;
mod jobs;
mod process;

use std::sync::Arc;
use std::time::SystemTime;

pub use client::*;
pub use device::*;
pub use jobs::*;
pub use process::*;

/// A name that is repeated at every tick, and so is cheap to copy.
pub type Text = Arc<str>;

/// Everything that was read at one tick.
#[derive(Clone, Debug)]
pub struct Sample {
    pub time: SystemTime,
    pub monotonic_ns: u64,
    pub devices: Vec<DeviceReading>,
    /// Every process that the other records mention.
    pub processes: Vec<ProcessReading>,
    pub clients: Vec<ClientReading>,
    pub contexts: Vec<ContextReading>,
    pub events: Vec<Event>,
    pub rings: Vec<RingUsage>,
    pub calls: Vec<Calls>,
    pub coverage: Coverage,
    pub lost_events: u64,
    /// What the user should know about missing figures, a line each.
    pub notes: Vec<Text>,
}

impl Sample {
    pub fn empty(time: SystemTime, monotonic_ns: u64) -> Self {
        Self {
            time,
            monotonic_ns,
            devices: Vec::new(),
            processes: Vec::new(),
            clients: Vec::new(),
            contexts: Vec::new(),
            events: Vec::new(),
            rings: Vec::new(),
            calls: Vec::new(),
            coverage: Coverage::default(),
            lost_events: 0,
            notes: Vec::new(),
        }
    }
}

/// What was watched ever since the previous sample. Only there does no record
/// mean that nothing happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub scheduler: bool,
    /// The marks by which a driver tells a process's jobs from its own.
    pub marks: bool,
    pub calls: bool,
    /// No process's descriptors were hidden.
    pub all_processes: bool,
}
