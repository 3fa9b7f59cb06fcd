//! The text of each cell in the process table.

use super::Column;
use super::values::{Value, blocked_ns, copied_bytes, launches};
use crate::model::{Process, Snapshot};
use crate::sample::ProcessId;
use crate::text::{
    self, UNKNOWN, bytes, duration, estimated, joules, marked, or_unknown, percent, printable,
    rate, sourced, watts,
};

/// The nanoseconds in one percent of a second.
const NS_PER_PERCENT: f64 = 1e7;

impl Column {
    pub fn cell(&self, process: &Process, snapshot: &Snapshot) -> String {
        let jobs = &process.jobs;
        match self {
            Self::Pid if process.pid == ProcessId::KERNEL.pid => UNKNOWN.to_owned(),
            Self::Pid => process.pid.to_string(),
            Self::Gpu => or_unknown(snapshot.index_of(&process.device), |index| index.to_string()),
            Self::Busy | Self::Engines => {
                marked(process.busy_percent, process.is_estimate(), percent)
            }
            Self::Load(name) => or_unknown(process.engines.get(name), |engine| {
                marked(engine.load.busy_percent, engine.load.is_estimate(), percent)
            }),
            Self::Memory => marked(process.memory_bytes, process.memory_is_estimate, bytes),
            Self::Fps => marked(process.fps, process.fps_is_estimate, rate),
            Self::BusyPerFrame => {
                marked(process.busy_per_frame_ns, process.fps_is_estimate, duration)
            }
            Self::Jobs => sourced(snapshot.per_second(jobs.jobs), process.jobs_source, rate),
            Self::Wait => or_unknown(jobs.mean_wait_ns(), duration),
            Self::WaitP99 => estimated(jobs.wait_p99_ns, duration),
            Self::Latency => estimated(jobs.latency_p99_ns, duration),
            Self::Time => marked(process.total_busy_ns, process.total_is_estimate, duration),
            Self::Power => estimated(process.estimated_watts, watts),
            Self::Energy => estimated(process.estimated_joules, joules),
            Self::Cpu => or_unknown(process.cpu_percent, percent),
            Self::HostMemory => or_unknown(process.vitals.host_memory_bytes, bytes),
            Self::Launches => or_unknown(snapshot.per_second(launches(process)), rate),
            Self::Copies => {
                let bytes_per_second = snapshot.per_second(copied_bytes(process));
                or_unknown(bytes_per_second, |value| bytes(value as u64))
            }
            Self::Blocked => {
                let ns_per_second = snapshot.per_second(blocked_ns(process));
                or_unknown(ns_per_second, |ns| percent((ns / NS_PER_PERCENT).min(100.0)))
            }
            Self::User | Self::Kind | Self::Bound | Self::Engine | Self::Workload => {
                match self.value(process) {
                    Value::Text(text) => printable(&text).into_owned(),
                    Value::Number(_) | Value::Unknown => UNKNOWN.to_owned(),
                }
            }
            Self::Name => text::name(process.name.as_deref()) + &remarks(process),
        }
    }
}

/// What follows a process's name. Each remark starts with a space.
pub fn remarks(process: &Process) -> String {
    let mut remarks = String::new();
    if process.queues.is_some_and(|queues| queues > 0) {
        remarks += " (ROCm)";
    }
    if process.host_pid {
        remarks += " (host pid)";
    }
    if process.exited {
        remarks += " (exited)";
    }
    remarks
}
