//! Reading a process's value for each column, and sorting processes by those values.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Column;
use crate::model::Process;
use crate::sample::{ApiUse, Kind};
use crate::text::api;

#[derive(PartialEq)]
pub enum Value<'a> {
    Unknown,
    Number(f64),
    Text(Cow<'a, str>),
}

impl<'a> Value<'a> {
    fn real(value: Option<f64>) -> Self {
        value.map_or(Self::Unknown, Self::Number)
    }

    fn whole(value: Option<u64>) -> Self {
        Self::real(value.map(|value| value as f64))
    }

    fn text(value: Option<impl Into<Cow<'a, str>>>) -> Self {
        match value {
            Some(text) => Self::Text(text.into()),
            None => Self::Unknown,
        }
    }

    /// An unknown value is less than any other.
    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Unknown, Self::Unknown) => Ordering::Equal,
            (Self::Unknown, _) => Ordering::Less,
            (_, Self::Unknown) => Ordering::Greater,
            // No column has both numbers and text.
            _ => Ordering::Equal,
        }
    }
}

impl Column {
    /// Returns the indexes of the processes, sorted by this column. Among equals, the one
    /// with more memory comes first, and then the one that uses more CPU.
    pub fn order(&self, processes: &[Process], descending: bool) -> Vec<usize> {
        let values: Vec<Value> = processes.iter().map(|process| self.value(process)).collect();
        let mut order: Vec<usize> = (0..processes.len()).collect();
        order.sort_by(|&a, &b| {
            let ascending = values[a].compare(&values[b]);
            let by_value = if descending { ascending.reverse() } else { ascending };
            by_value.then_with(|| by_memory_then_cpu(&processes[a], &processes[b]))
        });
        order
    }

    pub(super) fn value<'a>(&self, process: &'a Process) -> Value<'a> {
        match self {
            Self::Pid => Value::Number(process.pid.into()),
            Self::User => Value::text(process.user_or_uid()),
            Self::Gpu => Value::Text(Cow::Borrowed(&process.device)),
            Self::Kind => Value::text(process.kind.map(abbreviation)),
            Self::Busy | Self::Engines => Value::real(process.busy_percent),
            Self::Engine => Value::text(busiest_engine(process)),
            Self::Load(name) => {
                Value::real(process.engines.get(name).and_then(|engine| engine.load.busy_percent))
            }
            Self::Memory => Value::whole(process.memory_bytes),
            Self::Fps => Value::real(process.fps),
            Self::BusyPerFrame => Value::whole(process.busy_per_frame_ns),
            Self::Jobs => Value::whole(process.jobs.jobs),
            Self::Wait => Value::whole(process.jobs.mean_wait_ns()),
            Self::WaitP99 => Value::whole(process.jobs.wait_p99_ns),
            Self::Latency => Value::whole(process.jobs.latency_p99_ns),
            Self::Launches => Value::whole(launches(process)),
            Self::Copies => Value::whole(copied_bytes(process)),
            Self::Blocked => Value::whole(blocked_ns(process)),
            Self::Bound => {
                let verdict = process.api.as_ref().and_then(|api| api.verdict);
                Value::text(verdict.map(api::word))
            }
            Self::Time => Value::whole(process.total_busy_ns),
            Self::Power => Value::real(process.estimated_watts),
            Self::Energy => Value::real(process.estimated_joules),
            Self::Cpu => Value::real(process.cpu_percent),
            Self::HostMemory => Value::whole(process.vitals.host_memory_bytes),
            Self::Workload => Value::text(workload(process)),
            Self::Name => Value::text(process.name.as_deref()),
        }
    }
}

fn by_memory_then_cpu(a: &Process, b: &Process) -> Ordering {
    let by_memory = b.memory_bytes.cmp(&a.memory_bytes);
    let by_cpu = b.cpu_percent.partial_cmp(&a.cpu_percent).unwrap_or(Ordering::Equal);
    by_memory.then(by_cpu)
}

fn api_use(process: &Process) -> Option<&ApiUse> {
    process.api.as_ref().map(|api| &api.usage)
}

pub fn launches(process: &Process) -> Option<u64> {
    api_use(process).map(ApiUse::all_launches)
}

pub fn copied_bytes(process: &Process) -> Option<u64> {
    api_use(process).map(ApiUse::transferred_bytes)
}

/// How long the process was blocked in CUDA or HIP. For one that uses neither, this is how long its
/// threads waited for the GPU, which only i915 reports.
pub fn blocked_ns(process: &Process) -> Option<u64> {
    match api_use(process) {
        Some(usage) => usage.blocked_ns,
        None => process.cpu_wait_ns,
    }
}

fn abbreviation(kind: Kind) -> &'static str {
    match kind {
        Kind::Compute => "C",
        Kind::Graphics => "G",
        Kind::Both => "C+G",
        Kind::Mps => "MPS",
    }
}

/// Returns `None` for an idle process. A process's load is the load of its busiest engine, so this
/// looks for the engine with exactly that load.
fn busiest_engine(process: &Process) -> Option<&str> {
    let highest_percent = process.busy_percent.filter(|&percent| percent > 0.0)?;
    for (name, engine) in &process.engines {
        if engine.load.busy_percent == Some(highest_percent) {
            return Some(name);
        }
    }
    None
}

/// Says what a process runs in: its pod, container, Slurm job, virtual machine or systemd service.
/// A name that a person chose is preferred to an id.
pub fn workload(process: &Process) -> Option<String> {
    let identity = &process.identity;
    if let Some(name) = identity.pod_name.as_ref().or(identity.container_name.as_ref()) {
        return Some(name.clone());
    }
    if let Some(job) = identity.slurm_job_or_sluid() {
        return Some(format!("job {job}"));
    }
    if let Some(container_id) = process.container() {
        return Some(container_id);
    }
    if let Some(machine) = &identity.virtual_machine {
        return Some(format!("vm {machine}"));
    }
    identity.unit.clone().filter(|unit| unit.ends_with(".service"))
}
