//! Collecting each process's jobs on graphics engines, with the signs that they are frames.

use foldhash::{HashMap, HashSet};

use super::rhythm::Submission;
use crate::drivers;
use crate::model::slice::overlap::yields;
use crate::model::timeline::{Period, ResolvedTimeline};
use crate::sample::ProcessId;

/// A job is prompted by another process's job if it is queued this soon after it.
const PROMPTED_WITHIN_NS: u64 = 1_000_000;
/// A process whose jobs are closer together than this, on average, would seem to prompt everyone.
const SHORTEST_GAP_OF_PROMPTS_NS: u64 = 2 * PROMPTED_WITHIN_NS;

pub type SubmissionsByProcess = HashMap<ProcessId, Vec<Submission>>;

/// Who has asked for the result of a job.
#[derive(Clone, Copy, Default)]
struct Interest {
    is_consumed: bool,
    is_awaited: bool,
}

/// The jobs that ended in the timeline, in the order in which they were queued. The processes in
/// `without_frames` are no compositors, and so prompt nobody.
pub fn by_process(
    timeline: &ResolvedTimeline,
    without_frames: &HashSet<ProcessId>,
) -> SubmissionsByProcess {
    let mut by_process = SubmissionsByProcess::default();
    let can_draw: Vec<bool> =
        timeline.rings().iter().map(|ring| drivers::can_draw(&ring.engine)).collect();
    if !can_draw.contains(&true) {
        return by_process;
    }
    let interests = interest_in_each_job(timeline);
    let mut preempted_ns = vec![0; interests.len()];
    for (index, yielded_ns) in yields(timeline.sample(), &timeline.span()) {
        preempted_ns[index] = yielded_ns;
    }
    for (job, interest) in timeline.jobs().zip(interests) {
        if can_draw[job.ring.index]
            && let Some(process) = job.owner().process
            && process != ProcessId::KERNEL
            && let Some(queued_ns) = job.queued_ns()
            && let Some(done_ns) = job.done_ns()
        {
            let on_ring_ns = job.execution().and_then(Period::length_ns);
            by_process.entry(process).or_default().push(Submission {
                queued_ns,
                done_ns,
                run_ns: on_ring_ns.map(|ns| ns.saturating_sub(preempted_ns[job.index])),
                is_consumed: interest.is_consumed,
                is_awaited: interest.is_awaited,
                is_prompted: false,
            });
        }
    }
    for jobs in by_process.values_mut() {
        jobs.sort_by_key(|job| job.queued_ns);
    }
    let span = timeline.span();
    find_prompted(&mut by_process, without_frames, span.end.saturating_sub(span.start));
    by_process
}

fn interest_in_each_job(timeline: &ResolvedTimeline) -> Vec<Interest> {
    let mut interests = vec![Interest::default(); timeline.jobs().len()];
    for consumer in timeline.jobs() {
        // The kernel's page-table jobs wait for a process's work, and do not show it to anyone.
        if consumer.owner().process == Some(ProcessId::KERNEL) {
            continue;
        }
        for &fence in consumer.dependencies() {
            if let Some(job) = timeline.job_of(fence)
                && job.owner().process != consumer.owner().process
            {
                interests[job.index].is_consumed = true;
            }
        }
    }
    for wait in timeline.waits().chain(timeline.open_waits()) {
        let Some(job) = timeline.job_of(wait.fence) else { continue };
        if job.owner().process == wait.thread.process {
            interests[job.index].is_awaited = true;
        } else {
            interests[job.index].is_consumed = true;
        }
    }
    for resolved in timeline.flips() {
        for job in resolved.flip.fences.iter().filter_map(|&fence| timeline.job_of(fence)) {
            interests[job.index].is_consumed = true;
        }
    }
    interests
}

fn find_prompted(
    all: &mut SubmissionsByProcess,
    without_frames: &HashSet<ProcessId>,
    length_ns: u64,
) {
    let mut prompts: Vec<(u64, ProcessId)> = Vec::new();
    for (process, jobs) in all.iter() {
        if !without_frames.contains(process)
            && jobs.len() as u64 <= length_ns / SHORTEST_GAP_OF_PROMPTS_NS
        {
            prompts.extend(jobs.iter().map(|job| (job.queued_ns, *process)));
        }
    }
    prompts.sort_unstable();
    for (process, jobs) in all {
        for job in jobs {
            let earlier = &prompts[..prompts.partition_point(|&(ns, _)| ns < job.queued_ns)];
            if let Some((prompt_ns, prompter)) = earlier.last() {
                job.is_prompted =
                    prompter != process && job.queued_ns - prompt_ns <= PROMPTED_WITHIN_NS;
            }
        }
    }
}
