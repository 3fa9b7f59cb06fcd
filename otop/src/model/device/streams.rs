//! A process's time on an NVIDIA GPU by its own kernels. This replaces NVML's samples of it.

use super::activity::Activity;
use crate::drivers::streams::{COPY_ENGINE, KERNEL_ENGINE};
use crate::model::numbers::percent_in_thousandths;
use crate::model::rings::Work;
use crate::model::{Engine, Jobs, Load, Process, Source};
use crate::sample::ProcessId;

/// Does nothing unless the process's kernels were traced.
pub fn add_streams(row: &mut Process, activity: &Activity) {
    let Some(length_ns) = activity.interval.length_ns else { return };
    let has_kernels = activity.rings.streams.keys().any(|(process, _)| *process == row.id);
    let is_idle_here = activity.reading.from_nvml && activity.interval.traced.contains(&row.id);
    if !has_kernels && !is_idle_here {
        return;
    }

    let no_work = Work::default();
    let mut all_jobs = Jobs::default();
    for name in [KERNEL_ENGINE, COPY_ENGINE] {
        let work = activity.rings.streams.get(&(row.id, name)).unwrap_or(&no_work);
        let is_estimate = work.busy_ns > 0 && is_shared(row.id, name, activity);
        let load = Load {
            busy_ns: Some(work.busy_ns),
            busy_percent: Some(percent_in_thousandths(
                (work.busy_ns as f64 / length_ns as f64).min(1.0),
            )),
            source: Some(if is_estimate { Source::Estimate } else { Source::Cupti }),
            sampled: false,
        };
        // Not every job's wait is known, so no figure on waits is given.
        let jobs = Jobs {
            jobs: Some(work.jobs.submitted),
            finished_jobs: Some(work.jobs.finished),
            ..Jobs::default()
        };
        *all_jobs.jobs.get_or_insert(0) += work.jobs.submitted;
        *all_jobs.finished_jobs.get_or_insert(0) += work.jobs.finished;
        row.engines.insert(name.into(), Engine { load, jobs });
    }
    row.jobs = all_jobs;
    row.jobs_source = Some(Source::Cupti);
    row.show_busiest_engine();
}

/// Whether another process used an engine too. A kernel's time then includes the other's turns.
fn is_shared(own: ProcessId, engine: &str, activity: &Activity) -> bool {
    let mut streams = activity.rings.streams.iter();
    if streams.any(|(&(process, name), work)| process != own && name == engine && work.busy_ns > 0)
    {
        return true;
    }
    let mut busy_strangers = 0;
    for (process, context) in &activity.contexts {
        let load = context.sampled_percent.as_ref().and_then(|loads| loads.get(engine));
        if !activity.interval.traced.contains(process) && load.is_some_and(|&load| load > 0.0) {
            busy_strangers += 1;
        }
    }
    // In a container NVML may know the process by its pid on the host, and so as a stranger.
    let own_as_stranger = usize::from(!activity.contexts.contains_key(&own));
    busy_strangers > own_as_stranger
}
