//! The process table's columns, for the plain table and the TUI alike.
//!
//! This file says which columns there are. `values` reads a column's value from a process
//! and sorts by it, and `cells` turns it into text.

mod cells;
mod values;

pub(super) use cells::remarks;
use values::Value;
pub use values::workload;

use crate::model::Snapshot;
use crate::sample::Text;
use crate::text::printable;

/// An engine's name is cut to this many characters in a title.
const LONGEST_ENGINE_TITLE: usize = 10;
/// The least width of an engine's load column. It has room for `~100.0`.
const NARROWEST_LOAD: u16 = 6;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    Pid,
    User,
    /// The number of the device that the process uses.
    Gpu,
    /// Whether the process computes, draws or does both.
    Kind,
    Busy,
    /// The name of the process's busiest engine.
    Engine,
    /// A placeholder in a list of columns. It stands for one `Load` for each engine in use.
    Engines,
    /// The load of the engine with this name.
    Load(Text),
    Memory,
    Jobs,
    /// The mean wait of its jobs.
    Wait,
    WaitP99,
    /// The 99th percentile of the time from a job's queueing to its end.
    Latency,
    Launches,
    Copies,
    /// The share of the time for which it was blocked in CUDA or HIP, or else in i915.
    Blocked,
    /// What limits a process that uses CUDA or HIP.
    Bound,
    /// All its engine time so far.
    Time,
    Power,
    Energy,
    Cpu,
    HostMemory,
    /// The container, job or service that it runs in.
    Workload,
    Name,
    /// Its frames a second.
    Fps,
    /// Its GPU time for one frame.
    BusyPerFrame,
}

/// Each row has a column, its name in the settings, its title and its width on a screen.
#[rustfmt::skip]
pub const COLUMNS: [(Column, &str, &str, u16); 25] = [
    (Column::Pid, "pid", "PID", 7),
    (Column::User, "user", "USER", 8),
    (Column::Gpu, "gpu", "GPU", 4),
    (Column::Kind, "kind", "KIND", 5),
    (Column::Busy, "busy", "BUSY%", 6),
    (Column::Engine, "engine", "ENGINE", 8),
    (Column::Engines, "engines", "ENGINES", 7),
    (Column::Memory, "memory", "MEMORY", 9),
    (Column::Fps, "fps", "FPS", 6),
    (Column::BusyPerFrame, "gpu_per_frame", "GPU/FRAME", 10),
    (Column::Jobs, "jobs", "JOBS/S", 7),
    (Column::Wait, "wait", "WAIT", 7),
    (Column::WaitP99, "wait_p99", "WAIT P99", 9),
    (Column::Latency, "latency_p99", "LAT P99", 8),
    (Column::Launches, "launches", "LAUNCH/S", 9),
    (Column::Copies, "copies", "COPIED/S", 9),
    (Column::Blocked, "blocked", "BLOCKED%", 9),
    (Column::Bound, "bound", "BOUND", 6),
    (Column::Time, "time", "TIME", 8),
    (Column::Power, "power", "POWER", 6),
    (Column::Energy, "energy", "ENERGY", 8),
    (Column::Cpu, "cpu", "CPU%", 6),
    (Column::HostMemory, "host_memory", "HOST MEM", 9),
    (Column::Workload, "runs_in", "RUNS IN", 15),
    (Column::Name, "name", "NAME", 15),
];

/// A row of [`COLUMNS`].
#[derive(Default)]
struct Description {
    name: &'static str,
    title: &'static str,
    width: u16,
}

impl Column {
    /// The columns of the plain table.
    pub const PLAIN: [Self; 17] = [
        Self::Pid,
        Self::User,
        Self::Gpu,
        Self::Busy,
        Self::Engine,
        Self::Memory,
        Self::Fps,
        Self::Jobs,
        Self::Wait,
        Self::Latency,
        Self::Time,
        Self::Launches,
        Self::Blocked,
        Self::Cpu,
        Self::HostMemory,
        Self::Workload,
        Self::Name,
    ];

    /// Its name in the settings.
    pub fn name(&self) -> &'static str {
        self.description().name
    }

    pub fn title(&self) -> String {
        match self {
            Self::Load(engine) => {
                let name: String = printable(engine).chars().take(LONGEST_ENGINE_TITLE).collect();
                format!("{name}%")
            }
            _ => self.description().title.to_owned(),
        }
    }

    pub fn width(&self) -> u16 {
        match self {
            // The extra character is for the sign that shows which column the table is sorted by.
            Self::Load(_) => (self.title().len() as u16 + 1).max(NARROWEST_LOAD),
            _ => self.description().width,
        }
    }

    /// Whether the column is worth showing. A few always are, and the others only if some process
    /// has a known value in them.
    pub fn has_content(&self, snapshot: &Snapshot) -> bool {
        self.is_always_shown()
            || snapshot.processes.iter().any(|process| self.value(process) != Value::Unknown)
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self,
            Self::User | Self::Kind | Self::Bound | Self::Engine | Self::Workload | Self::Name
        )
    }

    /// Whether the column sorts with the largest first until the user reverses it. Measurements do,
    /// and names and ids do not.
    pub fn starts_descending(&self) -> bool {
        !self.is_text() && !matches!(self, Self::Pid | Self::Gpu)
    }

    fn is_always_shown(&self) -> bool {
        matches!(
            self,
            Self::Pid
                | Self::User
                | Self::Gpu
                | Self::Busy
                | Self::Engine
                | Self::Engines
                | Self::Memory
                | Self::Time
                | Self::Name
        )
    }

    fn description(&self) -> Description {
        let listed_as = match self {
            Self::Load(_) => &Self::Engines,
            _ => self,
        };
        match COLUMNS.iter().find(|(column, ..)| column == listed_as) {
            Some(&(_, name, title, width)) => Description { name, title, width },
            None => Description::default(),
        }
    }
}
