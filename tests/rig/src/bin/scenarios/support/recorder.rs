//! A running `otop record`, and its jobs held against the ledger one by one.

use std::collections::{BTreeSet, HashMap};
use std::process::{Child, Command, Output};

use anyhow::{Context, Result, ensure};
use otop_rig::gpu::INTERNAL;
use otop_rig::ledger::Entry;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::report::{Report, number};

pub const FILE: &str = "/tmp/recording";

pub struct Recorder(Child);

impl Recorder {
    /// Returns once it records.
    pub fn start(arguments: &str) -> Result<Self> {
        super::otop::start(&format!("record --force -o {FILE} {arguments}")).map(Self)
    }

    /// Returns the recording, in ticks of a second.
    pub fn stop(mut self) -> Result<Report> {
        kill_process(Pid::from_child(&self.0), Signal::INT)?;
        ensure!(self.0.wait()?.success(), "otop record failed");
        read_back("--interval 1s")
    }
}

pub fn json_lines(arguments: &str) -> Result<Vec<Value>> {
    let Output { status, stdout, stderr } =
        Command::new("otop").args(arguments.split_whitespace()).output()?;
    ensure!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    Ok(serde_json::Deserializer::from_slice(&stdout).into_iter().collect::<Result<_, _>>()?)
}

pub fn read_back(arguments: &str) -> Result<Report> {
    Ok(Report { ticks: json_lines(&format!("list --from {FILE} --format json {arguments}"))? })
}

pub fn jobs() -> Result<Vec<Value>> {
    json_lines(&format!("export {FILE} -o - --format json"))
}

/// Every job that was queued during the recording is in it once, with its owner, its time of
/// queueing and its dependencies. Returns how many dependencies there were.
pub fn expect_jobs(recorded: &Report, ledger: &[Entry]) -> Result<usize> {
    let span = recorded.span()?;
    let jobs = jobs()?;
    let mut by_id = HashMap::new();
    for job in &jobs {
        ensure!(by_id.insert(job["id"].as_str(), job).is_none(), "twice: {job}");
    }
    let by_fence: HashMap<&str, &Entry> = ledger.iter().map(|job| (&*job.fence, job)).collect();
    let mut dependencies = 0;
    for truth in ledger.iter().filter(|job| span.contains(&job.queued_ns)) {
        let job = by_id.get(&Some(&truth.fence)).with_context(|| format!("missing: {truth:?}"))?;
        let owner = if truth.flags & INTERNAL == 0 { truth.pid } else { 0 };
        ensure!(job["pid"] == owner, "{job} is not {truth:?}");
        if truth.accepted_ns != 0 {
            let queueing = truth.queued_ns..=truth.accepted_ns;
            ensure!(queueing.contains(&number(&job["queued_ns"])), "{job} is not {truth:?}");
        }

        let listed = job["dependencies"].as_str().context("no dependencies")?;
        let found: BTreeSet<&str> = listed.split_whitespace().collect();
        let needed: BTreeSet<&str> = truth.needs.iter().map(String::as_str).collect();
        ensure!(found.is_subset(&needed), "{job} has more than {truth:?}");
        // The ledger looks a moment before the job is queued, and a fence may signal in between.
        for fence in needed.difference(&found) {
            let ended_ns = by_fence.get(fence).context("a fence of no job")?.ended_ns;
            ensure!(ended_ns < number(&job["queued_ns"]), "{job} lacks {fence} of {truth:?}");
        }
        dependencies += found.len();
    }
    Ok(dependencies)
}
