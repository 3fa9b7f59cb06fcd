//! Exporting a recording's jobs as JSON Lines or CSV, with one row for each job.

use std::io::{self, Write};

use serde::Serialize;

use super::csv::{safe_cell, write_header, write_rows};
use super::write_json;
use crate::model::timeline::{Period, ResolvedJob, ResolvedTimeline};
use crate::sample::Outcome;

/// The fields are the columns. Scripts may pick columns by position, so new ones go at the end.
#[derive(Default, Serialize)]
struct JobRow {
    device: String,
    ring: String,
    engine: Option<String>,
    pid: Option<u32>,
    name: Option<String>,
    tid: Option<u32>,
    thread: Option<String>,
    id: String,
    outcome: Outcome,
    queued_ns: Option<u64>,
    ready_ns: Option<u64>,
    run_ns: Option<u64>,
    started_ns: Option<u64>,
    done_ns: Option<u64>,
    busy_ns: Option<u64>,
    /// The ids of fences, with spaces between them.
    dependencies: String,
    /// The part of `busy_ns` that is an estimate.
    guessed_ns: Option<u64>,
    /// The name of a CUDA kernel or copy.
    kernel: Option<String>,
    device_index: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobWriter {
    Json,
    Csv,
}

impl JobWriter {
    /// Writes the first line of the CSV.
    pub fn header(out: &mut impl Write) -> io::Result<()> {
        write_header::<JobRow>(out)
    }

    /// Writes the jobs of one block.
    ///
    /// `is_last` says that a gap or the end of the recording follows the block. Only then are the
    /// jobs in flight written, because otherwise the next block repeats them.
    pub(crate) fn write_block(
        self,
        out: &mut impl Write,
        timeline: &ResolvedTimeline,
        is_last: bool,
    ) -> io::Result<()> {
        let jobs = timeline.final_jobs(is_last).filter(|job| job.is_wanted());
        let rows = jobs.map(|job| self.row(job));
        match self {
            Self::Csv => write_rows(out, rows),
            Self::Json => {
                for row in rows {
                    write_json(out, &row)?;
                }
                Ok(())
            }
        }
    }

    fn row(self, job: ResolvedJob) -> JobRow {
        let ring = job.ring;
        let owner = job.owner();
        let execution = job.execution();
        let executed_ns = execution.and_then(Period::length_ns);
        let was_cancelled = job.outcome() == Outcome::Cancelled;
        let dependencies: Vec<String> =
            job.dependencies().iter().map(ToString::to_string).collect();
        JobRow {
            device: self.cell(&ring.key.device),
            ring: self.cell(&ring.key.name),
            engine: if ring.has_timed_engine { Some(self.cell(&ring.engine)) } else { None },
            pid: owner.pid(),
            name: owner.name.as_deref().map(|name| self.cell(name)),
            tid: owner.tid,
            thread: owner.thread.as_deref().map(|thread| self.cell(thread)),
            id: job.id().to_string(),
            outcome: job.outcome(),
            queued_ns: job.queued_ns(),
            ready_ns: job.ready_ns(),
            run_ns: job.handed_over_ns(),
            started_ns: execution.map(|execution| execution.start_ns),
            done_ns: job.done_ns(),
            busy_ns: if was_cancelled && executed_ns.is_none() { Some(0) } else { executed_ns },
            dependencies: dependencies.join(" "),
            guessed_ns: if executed_ns.is_some() { Some(job.guessed_ns()) } else { None },
            kernel: job.name().map(|name| self.cell(name)),
            device_index: ring.device_index,
        }
    }

    /// Makes untrusted text safe for a row in this format.
    fn cell(self, text: &str) -> String {
        match self {
            Self::Csv => safe_cell(text),
            // `write_json` does the escaping.
            Self::Json => text.to_owned(),
        }
    }
}
