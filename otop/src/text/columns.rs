//! The process table's columns, for the plain table and the TUI alike.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::model::{Process, Snapshot};
use crate::sample::{ApiUse, Kind, Text};
use crate::text::{self, marked, or_unknown, printable};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    Pid,
    User,
    Gpu,
    Kind,
    Busy,
    /// The name of the busiest.
    Engine,
    /// Stands for a `Load` of each engine in use.
    Engines,
    Load(Text),
    Memory,
    Jobs,
    Wait,
    WaitP99,
    Latency,
    Launches,
    Copies,
    Blocked,
    Bound,
    Time,
    Power,
    Energy,
    Cpu,
    HostMemory,
    Workload,
    Name,
}

/// What a column is sorted by. Unknown comes below every value.
#[derive(PartialEq, PartialOrd)]
enum Key<'a> {
    Unknown,
    Number(f64),
    Text(Cow<'a, str>),
}

/// Each with its name in the settings, its title and its width on a screen.
#[rustfmt::skip]
pub const COLUMNS: [(Column, &str, &str, u16); 23] = [
    (Column::Pid, "pid", "PID", 7),
    (Column::User, "user", "USER", 8),
    (Column::Gpu, "gpu", "GPU", 4),
    (Column::Kind, "kind", "KIND", 5),
    (Column::Busy, "busy", "BUSY%", 6),
    (Column::Engine, "engine", "ENGINE", 8),
    (Column::Engines, "engines", "ENGINES", 7),
    (Column::Memory, "memory", "MEMORY", 9),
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

impl Column {
    pub const PLAIN: [Self; 16] = {
        use Column::*;
        [
            Pid, User, Gpu, Busy, Engine, Memory, Jobs, Wait, Latency, Time, Launches, Blocked,
            Cpu, HostMemory, Workload, Name,
        ]
    };

    fn entry(&self) -> (&'static str, &'static str, u16) {
        let own = if let Self::Load(_) = self { &Self::Engines } else { self };
        COLUMNS
            .iter()
            .find(|entry| entry.0 == *own)
            .map(|&(_, name, title, width)| (name, title, width))
            .unwrap_or_default()
    }

    pub fn name(&self) -> &'static str {
        self.entry().0
    }

    pub fn title(&self) -> String {
        match self {
            Self::Load(engine) => {
                format!("{}%", printable(engine).chars().take(10).collect::<String>())
            }
            _ => self.entry().1.into(),
        }
    }

    pub fn width(&self) -> u16 {
        if let Self::Load(_) = self {
            (self.title().len() as u16 + 1).max(6)
        } else {
            self.entry().2
        }
    }

    /// Some columns are all dashes on some machines, and not worth their room there.
    pub fn has_content(&self, snapshot: &Snapshot) -> bool {
        use Column::*;
        matches!(self, Pid | User | Gpu | Busy | Engine | Engines | Memory | Time | Name)
            || snapshot.processes.iter().any(|process| self.key(process) != Key::Unknown)
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self,
            Self::User | Self::Kind | Self::Bound | Self::Engine | Self::Workload | Self::Name
        )
    }

    /// Measurements are sorted largest first, and labels in their order.
    pub fn starts_descending(&self) -> bool {
        !self.is_text() && !matches!(self, Self::Pid | Self::Gpu)
    }

    pub fn cell(&self, process: &Process, snapshot: &Snapshot) -> String {
        match self {
            Self::Pid => {
                or_unknown(Some(process.pid).filter(|&pid| pid != 0), |pid| pid.to_string())
            }
            Self::Gpu => or_unknown(
                snapshot.devices.iter().position(|device| device.id == process.device),
                |index| index.to_string(),
            ),
            Self::Busy | Self::Engines => {
                marked(process.busy_percent, process.is_estimate(), text::percent)
            }
            Self::Load(engine) => or_unknown(process.engines.get(engine), |engine| {
                marked(engine.load.busy_percent, engine.load.is_estimate(), text::percent)
            }),
            Self::Memory => marked(process.memory_bytes, process.memory_is_estimate, text::bytes),
            Self::Jobs => text::sourced(
                snapshot.per_second(process.jobs.jobs),
                process.jobs_source,
                text::rate,
            ),
            Self::Wait => or_unknown(process.jobs.mean_wait_ns(), text::duration),
            Self::WaitP99 => marked(process.jobs.wait_p99_ns, true, text::duration),
            Self::Latency => marked(process.jobs.latency_p99_ns, true, text::duration),
            Self::Time => marked(process.total_busy_ns, process.total_is_estimate, text::duration),
            Self::Power => marked(process.estimated_watts, true, text::watts),
            Self::Energy => marked(process.estimated_joules, true, text::joules),
            Self::Cpu => or_unknown(process.cpu_percent, text::percent),
            Self::HostMemory => or_unknown(process.vitals.host_memory_bytes, text::bytes),
            Self::Launches => or_unknown(
                snapshot.per_second(usage(process).map(ApiUse::all_launches)),
                text::rate,
            ),
            Self::Copies => or_unknown(
                snapshot.per_second(usage(process).map(ApiUse::transferred_bytes)),
                |rate| text::bytes(rate as u64),
            ),
            Self::Blocked => or_unknown(snapshot.per_second(blocked_ns(process)), |ns| {
                text::percent((ns / 1e7).min(100.0))
            }),
            Self::User | Self::Kind | Self::Bound | Self::Engine | Self::Workload => {
                match self.key(process) {
                    Key::Text(text) => printable(&text).into(),
                    _ => text::UNKNOWN.into(),
                }
            }
            Self::Name => {
                let host = if process.host_pid { " (host pid)" } else { "" };
                let exited = if process.exited { " (exited)" } else { "" };
                let rocm = if process.queues > Some(0) { " (ROCm)" } else { "" };
                format!("{}{rocm}{host}{exited}", text::name(process.name.as_deref()))
            }
        }
    }

    fn key<'a>(&self, process: &'a Process) -> Key<'a> {
        let real = |value: Option<f64>| value.map_or(Key::Unknown, Key::Number);
        let number = |value: Option<u64>| real(value.map(|value| value as f64));
        let borrowed =
            |text: Option<&'a str>| text.map_or(Key::Unknown, |text| Key::Text(text.into()));
        let made = |text: Option<String>| text.map_or(Key::Unknown, |text| Key::Text(text.into()));
        match self {
            Self::Pid => number(Some(process.pid.into())),
            Self::User => made(process.user_or_uid()),
            Self::Gpu => borrowed(Some(&process.device)),
            Self::Kind => borrowed(process.kind.map(kind)),
            Self::Busy | Self::Engines => real(process.busy_percent),
            Self::Engine => borrowed(busiest_engine(process)),
            Self::Load(engine) => {
                real(process.engines.get(engine).and_then(|engine| engine.load.busy_percent))
            }
            Self::Memory => number(process.memory_bytes),
            Self::Jobs => number(process.jobs.jobs),
            Self::Wait => number(process.jobs.mean_wait_ns()),
            Self::WaitP99 => number(process.jobs.wait_p99_ns),
            Self::Latency => number(process.jobs.latency_p99_ns),
            Self::Launches => number(usage(process).map(ApiUse::all_launches)),
            Self::Copies => number(usage(process).map(ApiUse::transferred_bytes)),
            Self::Blocked => number(blocked_ns(process)),
            Self::Bound => {
                borrowed(process.api.as_ref().and_then(|api| api.verdict).map(super::api::word))
            }
            Self::Time => number(process.total_busy_ns),
            Self::Power => real(process.estimated_watts),
            Self::Energy => real(process.estimated_joules),
            Self::Cpu => real(process.cpu_percent),
            Self::HostMemory => number(process.vitals.host_memory_bytes),
            Self::Workload => made(workload(process)),
            Self::Name => borrowed(process.name.as_deref()),
        }
    }

    /// The indexes of some processes, in this column's order. Ties go by memory, and then CPU.
    pub fn order(&self, processes: &[Process], descending: bool) -> Vec<usize> {
        let keys: Vec<_> = processes
            .iter()
            .map(|process| (self.key(process), (process.memory_bytes, process.cpu_percent)))
            .collect();
        let mut order: Vec<usize> = (0..processes.len()).collect();
        order.sort_by(|&a, &b| {
            let first = keys[a].0.partial_cmp(&keys[b].0).unwrap_or(Ordering::Equal);
            (if descending { first.reverse() } else { first })
                .then(keys[b].1.partial_cmp(&keys[a].1).unwrap_or(Ordering::Equal))
        });
        order
    }
}

fn usage(process: &Process) -> Option<&ApiUse> {
    process.api.as_ref().map(|api| &api.usage)
}

fn blocked_ns(process: &Process) -> Option<u64> {
    usage(process).map_or(process.cpu_wait_ns, |usage| usage.blocked_ns)
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Compute => "C",
        Kind::Graphics => "G",
        Kind::Both => "C+G",
        Kind::Mps => "MPS",
    }
}

fn busiest_engine(process: &Process) -> Option<&str> {
    let percent = process.busy_percent.filter(|&percent| percent > 0.0)?;
    let mut engines = process.engines.iter();
    engines.find(|(_, engine)| engine.load.busy_percent == Some(percent)).map(|(name, _)| &**name)
}

/// The most telling of its pod, container, Slurm job and systemd service.
pub fn workload(process: &Process) -> Option<String> {
    let identity = &process.identity;
    let job = || identity.slurm_job.map(|job| format!("job {job}"));
    let service = || identity.unit.clone().filter(|unit| unit.ends_with(".service"));
    let named = identity.pod_name.as_ref().or(identity.container_name.as_ref()).cloned();
    named.or_else(job).or_else(|| process.container()).or_else(service)
}
