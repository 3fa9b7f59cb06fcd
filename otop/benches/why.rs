//! The time that `otop why` needs for a job, by the number of jobs and of jobs in the queue.
//! Four processes take turns on a ring, and every fourth job depends on another's.

use std::sync::Arc;
use std::time::Instant;

use otop::model::why::Analysis;
use otop::sample::*;

const JOB_NS: u64 = 100_000;
const JOBS_A_BLOCK: u64 = 10_000;
const PROCESSES: u64 = 4;

fn fence(job: u64) -> FenceId {
    FenceId { context: 2 + 2 * (job % PROCESSES), seqno: job + 1 }
}

fn block(first: u64, queued: u64) -> Sample {
    let time_ns = |job: u64| (job + queued) * JOB_NS;
    let end_ns = time_ns(first + JOBS_A_BLOCK) + 1;
    let job = |job: u64| {
        let [run_ns, done_ns] =
            [job, job + 1].map(|job| Some(time_ns(job)).filter(|&ns| ns < end_ns));
        Job {
            owner: (job % PROCESSES) as u32,
            id: fence(job),
            outcome: if done_ns.is_some() { Outcome::Done } else { Outcome::InFlight },
            queued_ns: Some(job * JOB_NS),
            run_ns,
            started_ns: run_ns,
            done_ns,
            dependencies: Vec::from_iter((job % 4 == 1).then(|| fence(job - 1))),
            ..Job::default()
        }
    };
    let owner = |pid| Owner {
        submitter: Submitter::Process {
            id: ProcessId { pid, ..ProcessId::default() },
            marked: true,
        },
        tid: None,
        thread: None,
    };
    let timeline = Timeline {
        start_ns: time_ns(first) + 1,
        rings: vec![Ring { device: "0000:03:00.0".into(), name: "gfx".into(), id: 0 }],
        owners: (1..=PROCESSES as u32).map(owner).collect(),
        jobs: (first..first + JOBS_A_BLOCK + queued).map(job).collect(),
        ..Timeline::default()
    };
    let coverage = Coverage { scheduler: true, ..Coverage::default() };
    Sample { monotonic_ns: end_ns, timeline, coverage, ..Sample::default() }
}

fn main() {
    for (jobs, queued) in [(100_000, 4), (1_000_000, 4), (100_000, 1_000), (1_000_000, 1_000)] {
        let blocks: Vec<_> = (0..jobs)
            .step_by(JOBS_A_BLOCK as usize)
            .map(|first| Arc::new(block(first, queued)))
            .collect();
        let (started, mut analysis) = (Instant::now(), Analysis::default());
        blocks.iter().for_each(|block| analysis.add(block.clone()));
        let stalls = analysis.finish().stalls.len();
        let each_ns = started.elapsed().as_nanos() as u64 / jobs;
        println!("{jobs:>9} jobs, {queued:>5} queued: {each_ns} ns a job, {stalls} stalls");
    }
}
