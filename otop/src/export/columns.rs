//! The process table's columns, for the plain table and the TUI alike.

use std::cmp::Ordering;

use super::text::{self, or_unknown};
use crate::model::{Device, Process, Snapshot, Source};
use crate::sample::Text;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    Pid,
    User,
    Gpu,
    Busy,
    Engine,
    Memory,
    Jobs,
    Wait,
    Latency,
    Time,
    Cpu,
    HostMemory,
    Workload,
    Name,
}

/// A line of the table.
#[derive(Clone, Copy)]
pub enum Row<'a> {
    Process(&'a Process),
    /// The load of a device that no process explains.
    Unattributed(&'a Device),
}

/// What a column is sorted by. Unknown comes below every value.
#[derive(PartialEq, PartialOrd)]
enum Key<'a> {
    Number(Option<f64>),
    Text(Option<&'a str>),
    Made(Option<String>),
}

impl Column {
    pub const ALL: [Self; 14] = [
        Self::Pid,
        Self::User,
        Self::Gpu,
        Self::Busy,
        Self::Engine,
        Self::Memory,
        Self::Jobs,
        Self::Wait,
        Self::Latency,
        Self::Time,
        Self::Cpu,
        Self::HostMemory,
        Self::Workload,
        Self::Name,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Pid => "PID",
            Self::User => "USER",
            Self::Gpu => "GPU",
            Self::Busy => "BUSY%",
            Self::Engine => "ENGINE",
            Self::Memory => "MEMORY",
            Self::Jobs => "JOBS/S",
            Self::Wait => "WAIT",
            Self::Latency => "LAT P99",
            Self::Time => "TIME",
            Self::Cpu => "CPU%",
            Self::HostMemory => "HOST MEM",
            Self::Workload => "RUNS IN",
            Self::Name => "NAME",
        }
    }

    /// Some columns are all dashes on some machines, and not worth their room there.
    pub fn has_content(self, snapshot: &Snapshot) -> bool {
        let is_known = |process| {
            !matches!(self.key(process), Key::Number(None) | Key::Text(None) | Key::Made(None))
        };
        let is_optional = matches!(
            self,
            Self::Jobs | Self::Wait | Self::Latency | Self::Cpu | Self::HostMemory | Self::Workload
        );
        !is_optional || snapshot.processes.iter().any(is_known)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::User | Self::Engine | Self::Workload | Self::Name)
    }

    /// Measurements are sorted largest first, and labels in their order.
    pub fn starts_descending(self) -> bool {
        !self.is_text() && !matches!(self, Self::Pid | Self::Gpu)
    }

    pub fn cell(self, row: Row, snapshot: &Snapshot) -> String {
        let process = match (self, row) {
            (Self::Gpu, _) => {
                let index = snapshot.devices.iter().position(|device| device.id == *row.device());
                return or_unknown(index, |index| index.to_string());
            }
            (_, Row::Process(process)) => process,
            (Self::Busy, Row::Unattributed(device)) => {
                return text::sourced(
                    device.unattributed_percent,
                    Some(Source::Estimate),
                    text::percent,
                );
            }
            (Self::Name, Row::Unattributed(_)) => return "[unattributed]".to_owned(),
            (_, Row::Unattributed(_)) => return text::UNKNOWN.to_owned(),
        };
        match self {
            Self::Pid => {
                or_unknown(Some(process.pid).filter(|&pid| pid != 0), |pid| pid.to_string())
            }
            Self::User if process.user.is_none() => or_unknown(process.uid, |uid| uid.to_string()),
            Self::User => text::name(process.user.as_deref()),
            Self::Busy => text::marked(process.busy_percent, process.is_estimate(), text::percent),
            Self::Engine => text::name(busiest_engine(process)),
            Self::Memory => or_unknown(process.memory_bytes, text::bytes),
            Self::Jobs => text::sourced(
                snapshot.per_second(process.jobs.jobs),
                process.jobs_source,
                text::rate,
            ),
            Self::Wait => or_unknown(process.jobs.mean_wait_ns(), text::duration),
            Self::Latency => {
                or_unknown(process.jobs.latency_p99_ns, |ns| format!("~{}", text::duration(ns)))
            }
            Self::Time => {
                text::marked(process.total_busy_ns, process.total_is_estimate, text::duration)
            }
            Self::Cpu => or_unknown(process.cpu_percent, text::percent),
            Self::HostMemory => or_unknown(process.vitals.host_memory_bytes, text::bytes),
            Self::Workload => text::name(workload(process).as_deref()),
            Self::Name | Self::Gpu => {
                let host = if process.host_pid { " (host pid)" } else { "" };
                let exited = if process.exited { " (exited)" } else { "" };
                let rocm = if process.queues > Some(0) { " (ROCm)" } else { "" };
                format!("{}{rocm}{host}{exited}", text::name(process.name.as_deref()))
            }
        }
    }

    fn key(self, process: &Process) -> Key<'_> {
        let number = |value: Option<u64>| Key::Number(value.map(|value| value as f64));
        match self {
            Self::Pid => number(Some(process.pid.into())),
            Self::User => Key::Text(process.user.as_deref()),
            Self::Gpu => Key::Text(Some(&process.device)),
            Self::Busy => Key::Number(process.busy_percent),
            Self::Engine => Key::Text(busiest_engine(process)),
            Self::Memory => number(process.memory_bytes),
            Self::Jobs => number(process.jobs.jobs),
            Self::Wait => number(process.jobs.mean_wait_ns()),
            Self::Latency => number(process.jobs.latency_p99_ns),
            Self::Time => number(process.total_busy_ns),
            Self::Cpu => Key::Number(process.cpu_percent),
            Self::HostMemory => number(process.vitals.host_memory_bytes),
            Self::Workload => Key::Made(workload(process)),
            Self::Name => Key::Text(process.name.as_deref()),
        }
    }

    fn compare(self, a: &Process, b: &Process) -> Ordering {
        self.key(a).partial_cmp(&self.key(b)).unwrap_or(Ordering::Equal)
    }
}

impl<'a> Row<'a> {
    pub fn device(self) -> &'a Text {
        match self {
            Self::Process(process) => &process.device,
            Self::Unattributed(device) => &device.id,
        }
    }
}

/// The processes in order, and below them what they leave unexplained.
pub fn rows(snapshot: &Snapshot, by: Column, descending: bool) -> Vec<Row<'_>> {
    let mut processes: Vec<&Process> = snapshot.processes.iter().collect();
    processes.sort_by(|a, b| {
        let order = if descending { by.compare(b, a) } else { by.compare(a, b) };
        order.then_with(|| Column::Memory.compare(b, a))
    });
    let is_partly_unexplained = |device: &&Device| device.unattributed_percent > Some(0.0);
    let unattributed = snapshot.devices.iter().filter(is_partly_unexplained).map(Row::Unattributed);
    processes.into_iter().map(Row::Process).chain(unattributed).collect()
}

fn busiest_engine(process: &Process) -> Option<&str> {
    let percent = process.busy_percent.filter(|&percent| percent > 0.0)?;
    let mut engines = process.engines.iter();
    engines.find(|(_, engine)| engine.load.busy_percent == Some(percent)).map(|(name, _)| &**name)
}

/// The most telling of its pod, container, Slurm job and systemd service.
fn workload(process: &Process) -> Option<String> {
    let identity = &process.identity;
    let short_id = || identity.container_id.as_ref().map(|id| id.chars().take(12).collect());
    let job = || identity.slurm_job.map(|job| format!("job {job}"));
    let service = || identity.unit.clone().filter(|unit| unit.ends_with(".service"));
    let named = identity.pod_name.as_ref().or(identity.container_name.as_ref()).cloned();
    named.or_else(job).or_else(short_id).or_else(service)
}
