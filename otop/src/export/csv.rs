//! CSV: a row for each process, device and engine. Unknown is an empty cell.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::{Engine, Jobs, Process, Snapshot, Source};
use crate::text::printable;

/// The fields are the columns. New ones go at the end.
#[derive(Default, Serialize)]
struct Row<'a> {
    time: &'a str,
    interval_ns: u64,
    device: String,
    pid: u32,
    name: Option<String>,
    user: Option<String>,
    exited: bool,
    memory_bytes: Option<u64>,
    engine: Option<String>,
    busy_ns: Option<u64>,
    busy_percent: Option<f64>,
    source: Option<Source>,
    jobs: Option<u64>,
    finished_jobs: Option<u64>,
    wait_ns: Option<u64>,
    latency_p50_ns: Option<u64>,
    latency_p99_ns: Option<u64>,
    jobs_source: Option<Source>,
    lost_events: u64,
    sampled: bool,
    host_pid: bool,
    total_busy_ns: Option<u64>,
    cpu_percent: Option<f64>,
    host_memory_bytes: Option<u64>,
    container_id: Option<String>,
    pod_uid: Option<String>,
    slurm_job: Option<u64>,
    unit: Option<String>,
    command: Option<String>,
    monotonic_ns: u64,
    estimated_watts: Option<f64>,
    estimated_joules: Option<f64>,
    wait_p99_ns: Option<u64>,
    memory_is_estimate: bool,
}

pub fn write(out: &mut impl Write, snapshot: &Snapshot, first: bool) -> io::Result<()> {
    if first {
        write_header::<Row>(out)?;
    }
    let time = snapshot.rfc3339_time().unwrap_or_default();
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    for process in &snapshot.processes {
        let row = |name, engine| row(snapshot, &time, process, name, engine);
        for (name, engine) in &process.engines {
            writer.serialize(row(Some(name), engine.clone()))?;
        }
        // Jobs that belong to no engine get a row without one.
        let per_engine = process.engines.values().any(|engine| engine.jobs.jobs.is_some());
        if process.engines.is_empty() || (process.jobs.jobs > Some(0) && !per_engine) {
            writer.serialize(row(None, Engine { jobs: process.jobs, ..Engine::default() }))?;
        }
    }
    writer.flush()
}

/// The csv crate names columns only above a row, and a snapshot may have none.
pub fn write_header<T: Default + Serialize>(out: &mut impl Write) -> io::Result<()> {
    let mut example = csv::Writer::from_writer(Vec::new());
    example.serialize(T::default())?;
    let text = example.into_inner().map_err(|error| error.into_error())?;
    out.write_all(text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default())
}

fn row<'a>(
    snapshot: &Snapshot,
    time: &'a str,
    process: &Process,
    name: Option<&str>,
    engine: Engine,
) -> Row<'a> {
    let Jobs { jobs, finished_jobs, wait_ns, wait_p99_ns, latency_p50_ns, latency_p99_ns } =
        engine.jobs;
    Row {
        time,
        interval_ns: snapshot.interval_ns,
        device: inert(&process.device),
        pid: process.pid,
        name: process.name.as_deref().map(inert),
        user: process.user.as_deref().map(inert),
        exited: process.exited,
        memory_bytes: process.memory_bytes,
        memory_is_estimate: process.memory_is_estimate,
        engine: name.map(inert),
        busy_ns: engine.load.busy_ns,
        busy_percent: engine.load.busy_percent,
        source: engine.load.source,
        jobs,
        finished_jobs,
        wait_ns,
        latency_p50_ns,
        latency_p99_ns,
        jobs_source: jobs.and(process.jobs_source),
        lost_events: snapshot.lost_events,
        sampled: engine.load.sampled,
        host_pid: process.host_pid,
        total_busy_ns: process.total_busy_ns,
        cpu_percent: process.cpu_percent,
        host_memory_bytes: process.vitals.host_memory_bytes,
        container_id: process.identity.container_id.as_deref().map(inert),
        pod_uid: process.identity.pod_uid.as_deref().map(inert),
        slurm_job: process.identity.slurm_job,
        unit: process.identity.unit.as_deref().map(inert),
        command: process.identity.command.as_deref().map(inert),
        monotonic_ns: snapshot.monotonic_ns,
        estimated_watts: process.estimated_watts,
        estimated_joules: process.estimated_joules,
        wait_p99_ns,
    }
}

/// Text that neither a terminal nor a spreadsheet will run.
pub fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
}
