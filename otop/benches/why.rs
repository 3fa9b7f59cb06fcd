//! Measures the time that `otop why` needs for a job, by how many jobs there are in all and
//! how many wait in the queue. Neither should make a difference.
//!
//! Four processes take turns on one ring, and every fourth job depends on another process's.

use std::sync::Arc;
use std::time::Instant;

use otop::model::why::Analysis;
use otop::sample::{
    Coverage, FenceId, Job, Outcome, Owner, ProcessId, Ring, Sample, Submitter, Timeline,
};

const JOB_NS: u64 = 100_000;
const JOBS_A_BLOCK: u64 = 10_000;
const PROCESSES: u64 = 4;

/// Jobs are numbered from 0. They are queued and executed at the same steady rate.
struct Load {
    jobs: u64,
    /// How many jobs are ahead of each one when it is queued.
    queued: u64,
}

impl Load {
    fn start_ns(&self, number: u64) -> u64 {
        (number + self.queued) * JOB_NS
    }

    /// A job as it is at the end of a block.
    fn job(&self, number: u64, block_end_ns: u64) -> Job {
        let if_passed = |time_ns: u64| (time_ns < block_end_ns).then_some(time_ns);
        let started_ns = if_passed(self.start_ns(number));
        let done_ns = if_passed(self.start_ns(number + 1));
        Job {
            owner: (number % PROCESSES) as u32,
            id: fence(number),
            outcome: if done_ns.is_some() { Outcome::Done } else { Outcome::InFlight },
            queued_ns: Some(number * JOB_NS),
            run_ns: started_ns,
            started_ns,
            done_ns,
            dependencies: if number % 4 == 1 { vec![fence(number - 1)] } else { Vec::new() },
            ..Job::default()
        }
    }

    fn block(&self, first_job: u64) -> Sample {
        let end_ns = self.start_ns(first_job + JOBS_A_BLOCK) + 1;
        let numbers = first_job..first_job + JOBS_A_BLOCK + self.queued;
        let timeline = Timeline {
            start_ns: self.start_ns(first_job) + 1,
            rings: vec![Ring { device: "0000:03:00.0".into(), name: "gfx".into(), id: 0 }],
            owners: (1..=PROCESSES as u32).map(owner).collect(),
            jobs: numbers.map(|number| self.job(number, end_ns)).collect(),
            ..Timeline::default()
        };
        let coverage = Coverage { scheduler: true, ..Coverage::default() };
        Sample { monotonic_ns: end_ns, timeline, coverage, ..Sample::default() }
    }

    fn measure(&self) {
        let Self { jobs, queued } = *self;
        let first_jobs = (0..jobs).step_by(JOBS_A_BLOCK as usize);
        let blocks: Vec<_> = first_jobs.map(|first| Arc::new(self.block(first))).collect();

        let started = Instant::now();
        let mut analysis = Analysis::default();
        for block in &blocks {
            analysis.add(block.clone());
        }
        let stalls = analysis.finish().stalls.len();
        let each_ns = started.elapsed().as_nanos() as u64 / jobs;
        println!("{jobs:>9} jobs, {queued:>5} queued: {each_ns} ns a job, {stalls} stalls");
    }
}

/// Each process has one queue, and the scheduler gives each queue two contexts.
fn fence(number: u64) -> FenceId {
    FenceId { context: 2 + 2 * (number % PROCESSES), seqno: number + 1 }
}

fn owner(pid: u32) -> Owner {
    let id = ProcessId { pid, ..ProcessId::default() };
    Owner { submitter: Submitter::Process { id, marked: true }, tid: None, thread: None }
}

fn main() {
    for queued in [4, 1_000] {
        for jobs in [100_000, 1_000_000] {
            Load { jobs, queued }.measure();
        }
    }
}
