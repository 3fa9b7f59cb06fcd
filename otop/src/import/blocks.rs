//! Cutting a trace's history into samples, so that a slice need not look at all of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::event::{Kind, Trace};
use super::jobs::History;
use crate::drivers;
use crate::sample::*;

const JOBS_A_BLOCK: usize = 4096;

pub fn split(trace: &Trace, history: History) -> Vec<Sample> {
    let whole = &history.timeline;
    let times = trace
        .events
        .first()
        .zip(trace.events.last())
        .map(|(first, last)| first.time_ns..last.time_ns + 1);
    let span = times.unwrap_or(0..1);
    let coverage = Coverage {
        scheduler: true,
        marks: history.has_marks,
        untimed: !history.has_ends,
        ..Coverage::default()
    };
    let base = Sample { devices: devices(trace, whole), coverage, ..Sample::default() };

    // Jobs are in the order of their ends; these are they in the order of their beginnings.
    let mut beginnings: Vec<usize> = (0..whole.jobs.len()).collect();
    beginnings.sort_by_key(|&job| whole.jobs[job].first_ns());
    let mut beginnings = beginnings.into_iter().peekable();
    let (mut samples, mut in_flight, mut start_ns) = (Vec::new(), BTreeSet::new(), span.start);
    let ended_before =
        |ns: u64| whole.jobs.partition_point(|job| job.done_ns.is_some_and(|done_ns| done_ns < ns));
    while start_ns < span.end {
        // Each block repeats the jobs in flight, so it must hold at least as many that end.
        let last = ended_before(start_ns) + JOBS_A_BLOCK.max(in_flight.len());
        let end_ns = whole.jobs.get(last).and_then(|job| job.done_ns).map_or(span.end, |ns| ns + 1);
        in_flight.extend(std::iter::from_fn(|| {
            beginnings.next_if(|&job| whole.jobs[job].first_ns() < Some(end_ns))
        }));
        samples.push(block(trace, &history, &in_flight, start_ns..end_ns, &base));
        in_flight = in_flight.split_off(&ended_before(end_ns));
        start_ns = end_ns;
    }
    samples
}

fn block(
    trace: &Trace,
    history: &History,
    jobs: &BTreeSet<usize>,
    span: std::ops::Range<u64>,
    base: &Sample,
) -> Sample {
    let whole = &history.timeline;
    let (mut rings, mut owners) = (Indexer::default(), Indexer::default());
    let before_end = |time: Option<u64>| time.filter(|&ns| ns < span.end);
    let mut clip = |job: &Job| Job {
        ring: rings.place(job.ring),
        owner: owners.place(job.owner),
        outcome: if before_end(job.done_ns).is_some() { job.outcome } else { Outcome::InFlight },
        carried: job.first_ns() < Some(span.start),
        ready_ns: before_end(job.ready_ns),
        run_ns: before_end(job.run_ns),
        started_ns: before_end(job.started_ns),
        done_ns: before_end(job.done_ns),
        ..job.clone()
    };
    let jobs = jobs.iter().map(|&job| clip(&whole.jobs[job])).collect();
    let waits = within(&whole.waits, &span, |wait| wait.end_ns).iter();
    let waits =
        waits.map(|wait| Wait { owner: owners.place(wait.owner), ..wait.clone() }).collect();
    let evictions = within(&whole.evictions, &span, |eviction| eviction.time_ns).iter();
    let evictions =
        evictions.map(|one| Eviction { owner: owners.place(one.owner), ..one.clone() }).collect();
    let mut timeline = Timeline {
        start_ns: span.start,
        rings: rings.list.iter().map(|&ring| whole.rings[ring as usize].clone()).collect(),
        owners: owners.list.iter().map(|&owner| whole.owners[owner as usize].clone()).collect(),
        jobs,
        waits,
        vblanks: within(&whole.vblanks, &span, |vblank| vblank.time_ns).to_vec(),
        evictions,
        ..Timeline::default()
    };
    let signal = |fence| {
        let time_ns = history.signals.get(&fence).copied().filter(|&ns| ns >= span.start.max(1))?;
        Some(Signal { fence, time_ns: before_end(Some(time_ns)) })
    };
    timeline.signals = timeline.outside_dependencies().into_iter().filter_map(signal).collect();
    timeline.name_fences(|context| trace.fence_names.get(&context).cloned());
    Sample {
        monotonic_ns: span.end,
        processes: processes(trace, &timeline),
        timeline,
        ..base.clone()
    }
}

fn within<'a, T>(sorted: &'a [T], span: &std::ops::Range<u64>, time: fn(&T) -> u64) -> &'a [T] {
    let before = |ns: u64| sorted.partition_point(|item| time(item) < ns);
    &sorted[before(span.start)..before(span.end)]
}

/// Under its main thread's name, where the trace has that.
fn processes(trace: &Trace, timeline: &Timeline) -> Vec<ProcessReading> {
    let named = timeline.owners.iter().filter_map(|owner| match owner.submitter {
        Submitter::Process { id, .. } => {
            Some((id, trace.names.get(&id.pid).or(owner.thread.as_ref()).cloned()))
        }
        _ => None,
    });
    let named: BTreeMap<_, _> = named.collect();
    named
        .into_iter()
        .map(|(id, name)| ProcessReading { id, name, ..ProcessReading::default() })
        .collect()
}

fn devices(trace: &Trace, timeline: &Timeline) -> Vec<DeviceReading> {
    let is_amdgpu = trace.has(Kind::AmdgpuSubmit) || trace.has(Kind::AmdgpuRun);
    let mut devices: HashMap<&Text, DeviceReading> = HashMap::new();
    for ring in &timeline.rings {
        let device = devices.entry(&ring.device).or_insert_with(|| DeviceReading {
            id: ring.device.clone(),
            ..DeviceReading::default()
        });
        device.resembles = device.resembles.take().or(drivers::by_ring(&ring.name).map(Text::from));
        if is_amdgpu && device.resembles.as_deref().is_none_or(|name| name == "amdgpu") {
            device.driver = Some("amdgpu".into());
        }
    }
    devices.into_values().collect()
}
