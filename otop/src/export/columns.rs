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
}

impl Column {
    pub const ALL: [Self; 10] = [
        Self::Pid,
        Self::User,
        Self::Gpu,
        Self::Busy,
        Self::Engine,
        Self::Memory,
        Self::Jobs,
        Self::Wait,
        Self::Latency,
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
            Self::Name => "NAME",
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::User | Self::Engine | Self::Name)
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
            Self::Busy => text::sourced(process.busy_percent, process.source, text::percent),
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
            Self::Name | Self::Gpu => {
                let host = if process.host_pid { " (host pid)" } else { "" };
                let exited = if process.exited { " (exited)" } else { "" };
                format!("{}{host}{exited}", text::name(process.name.as_deref()))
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
