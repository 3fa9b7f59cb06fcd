//! A snapshot as CSV, with a row for each process, device and engine.

use std::io::{self, Write};

use serde::Serialize;

use super::csv::{safe_cell, write_header, write_rows};
use crate::model::{Engine, Process, Snapshot, Source};

/// The fields are the columns. Scripts may pick columns by position, so new ones go at the end.
#[derive(Default, Serialize)]
struct ProcessRow<'a> {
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
    fps: Option<f64>,
    fps_is_estimate: bool,
    busy_per_frame_ns: Option<u64>,
    device_index: Option<u32>,
}

pub fn write_csv(out: &mut impl Write, snapshot: &Snapshot, with_header: bool) -> io::Result<()> {
    if with_header {
        write_header::<ProcessRow>(out)?;
    }
    let time = snapshot.rfc3339_time().unwrap_or_default();
    let mut rows = Vec::new();
    for process in &snapshot.processes {
        for (name, engine) in &process.engines {
            rows.push(row(snapshot, &time, process, Some(name), engine));
        }
        if process.engines.is_empty() || has_jobs_without_engine(process) {
            let only_jobs = Engine { jobs: process.jobs, ..Engine::default() };
            rows.push(row(snapshot, &time, process, None, &only_jobs));
        }
    }
    write_rows(out, rows)
}

/// Whether a process has jobs although none of its engines has a count of jobs. That happens when
/// jobs are counted from submit calls, which name no engine.
fn has_jobs_without_engine(process: &Process) -> bool {
    let has_jobs = process.jobs.jobs.is_some_and(|count| count > 0);
    has_jobs && process.engines.values().all(|engine| engine.jobs.jobs.is_none())
}

fn row<'a>(
    snapshot: &Snapshot,
    time: &'a str,
    process: &Process,
    engine_name: Option<&str>,
    engine: &Engine,
) -> ProcessRow<'a> {
    ProcessRow {
        time,
        interval_ns: snapshot.interval_ns,
        device: safe_cell(&process.device),
        pid: process.pid,
        name: process.name.as_deref().map(safe_cell),
        user: process.user.as_deref().map(safe_cell),
        exited: process.exited,
        memory_bytes: process.memory_bytes,
        memory_is_estimate: process.memory_is_estimate,
        engine: engine_name.map(safe_cell),
        busy_ns: engine.load.busy_ns,
        busy_percent: engine.load.busy_percent,
        source: engine.load.source,
        jobs: engine.jobs.jobs,
        finished_jobs: engine.jobs.finished_jobs,
        wait_ns: engine.jobs.wait_ns,
        latency_p50_ns: engine.jobs.latency_p50_ns,
        latency_p99_ns: engine.jobs.latency_p99_ns,
        jobs_source: if engine.jobs.jobs.is_some() { process.jobs_source } else { None },
        lost_events: snapshot.lost_events,
        sampled: engine.load.sampled,
        host_pid: process.host_pid,
        total_busy_ns: process.total_busy_ns,
        cpu_percent: process.cpu_percent,
        host_memory_bytes: process.vitals.host_memory_bytes,
        container_id: process.identity.container_id.as_deref().map(safe_cell),
        pod_uid: process.identity.pod_uid.as_deref().map(safe_cell),
        slurm_job: process.identity.slurm_job,
        unit: process.identity.unit.as_deref().map(safe_cell),
        command: process.identity.command.as_deref().map(safe_cell),
        monotonic_ns: snapshot.monotonic_ns,
        estimated_watts: process.estimated_watts,
        estimated_joules: process.estimated_joules,
        wait_p99_ns: engine.jobs.wait_p99_ns,
        fps: process.fps,
        fps_is_estimate: process.fps_is_estimate,
        busy_per_frame_ns: process.busy_per_frame_ns,
        device_index: snapshot.index_of(&process.device),
    }
}
