//! A recording as a Perfetto trace.

mod proto;
mod tracks;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use prost::Message;
use proto::{Annotation, TrackEvent};
use tracks::Tracks;

use super::jobs::{Names, Who};
use crate::drivers::{Driver, Scheduling};
use crate::model::Filter;
use crate::sample::{FenceId, Job, Outcome, Sample};
use crate::text::figures;
use crate::text::printable;

/// Every block goes through [`survey`](Self::survey) first, since an arrow is
/// written at its start as well as at its end.
#[derive(Default)]
pub struct PerfettoWriter {
    tracks: Tracks,
    /// The jobs that depend on each fence.
    dependents: HashMap<FenceId, Vec<FenceId>>,
    has_clocks: bool,
}

fn arrow(from: FenceId, to: FenceId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((from, to))
}

fn label(who: &Who) -> String {
    let name = printable(who.name.unwrap_or("[unattributed]"));
    who.pid
        .filter(|&pid| pid != 0)
        .map_or_else(|| name.to_string(), |pid| format!("{name} ({pid})"))
}

fn named(name: String, annotations: &[(&str, String)]) -> TrackEvent {
    let annotation = |(name, value): &(&str, String)| Annotation {
        name: (*name).into(),
        string_value: value.clone(),
    };
    TrackEvent {
        name: Some(name),
        debug_annotations: annotations.iter().map(annotation).collect(),
        ..TrackEvent::default()
    }
}

impl PerfettoWriter {
    pub fn survey(&mut self, block: &Sample, with_in_flight: bool) {
        for job in block.timeline.jobs.iter().filter(|job| with_in_flight || job.done_ns.is_some())
        {
            job.dependencies
                .iter()
                .for_each(|&fence| self.dependents.entry(fence).or_default().push(job.id));
        }
    }

    /// `with_in_flight`: no later block will have these jobs.
    pub fn write(
        &mut self,
        out: &mut impl Write,
        block: &Sample,
        filter: &Filter,
        with_in_flight: bool,
    ) -> io::Result<()> {
        self.tracks.boottime_offset_ns = block.boottime_offset_ns;
        let since_epoch =
            block.time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        if let Some(since_epoch) =
            since_epoch.filter(|_| !std::mem::replace(&mut self.has_clocks, true))
        {
            self.tracks.clocks(block.monotonic_ns, since_epoch.as_nanos() as u64);
        }
        let names = Names::new(block, filter);
        for job in block.timeline.jobs.iter().filter(|job| with_in_flight || job.done_ns.is_some())
        {
            names.of_job(job).inspect(|who| self.add_job(job, who, &names, block.monotonic_ns));
        }
        let open_waits = block.timeline.open_waits.iter().filter(|_| with_in_flight);
        for wait in block.timeline.waits.iter().chain(open_waits) {
            let Some(who) = names.of_owner(wait.owner, Driver::named(None)) else { continue };
            let parent = Some(self.tracks.track(None, "Threads blocked on fences"));
            let event = named("blocked".into(), &[("fence", wait.fence.to_string())]);
            self.tracks.slice(parent, &label(&who), wait.start_ns..wait.end_ns, event);
        }
        self.add_instants(block);
        self.add_counters(block, filter);
        out.write_all(&std::mem::take(&mut self.tracks.trace).encode_to_vec())
    }

    fn device(&mut self, id: &str) -> u64 {
        self.tracks.track(None, &format!("GPU {}", printable(id)))
    }

    fn add_job(&mut self, job: &Job, who: &Who, names: &Names, now_ns: u64) {
        let (ring, driver) = names.ring(job);
        let (device, ring) = (Some(self.device(&ring.device)), printable(&ring.name));
        let end_ns = job.done_ns.unwrap_or(now_ns);
        let (track, started_ns) = match driver.scheduling {
            Scheduling::InOrder => (ring.to_string(), job.started_ns),
            _ => (format!("{ring} (in flight)"), job.run_ns),
        };
        if let Some(queued_ns) = job.queued_ns {
            let (waits, until_ns) = (format!("{ring} waits"), started_ns.unwrap_or(end_ns));
            let ready_ns = job
                .ready_ns
                .filter(|_| !job.dependencies.is_empty())
                .unwrap_or(queued_ns)
                .min(until_ns);
            for (span, cause) in
                [(queued_ns..ready_ns, "a dependency"), (ready_ns..until_ns, "the ring")]
            {
                if !span.is_empty() {
                    let cause = if job.ready_ns.is_some() {
                        format!(" for {cause}")
                    } else {
                        String::new()
                    };
                    self.tracks.slice(
                        device,
                        &waits,
                        span,
                        named(format!("{} waits{cause}", label(who)), &[]),
                    );
                }
            }
        }
        let Some(started_ns) = started_ns else { return };
        let mut annotations = vec![("job", job.id.to_string())];
        annotations.extend(
            (job.outcome != Outcome::Done).then(|| ("outcome", format!("{:?}", job.outcome))),
        );
        annotations
            .extend(who.owner.thread.as_deref().map(|thread| ("thread", printable(thread).into())));
        let mut event = named(label(who), &annotations);
        // A job can also be named by its fence for "run", whose context is one less.
        for fence in [job.id, FenceId { context: job.id.context.wrapping_sub(1), ..job.id }] {
            event.flow_ids.extend(
                self.dependents.remove(&fence).into_iter().flatten().map(|to| arrow(fence, to)),
            );
        }
        let has_start = |fence: &&FenceId| !self.dependents.contains_key(fence);
        event.terminating_flow_ids =
            job.dependencies.iter().filter(has_start).map(|&from| arrow(from, job.id)).collect();
        self.tracks.slice(device, &track, started_ns..end_ns, event);
    }

    fn add_instants(&mut self, block: &Sample) {
        for mark in &block.timeline.marks {
            self.tracks.instant(None, "Marks", mark.monotonic_ns, printable(&mark.text).into());
        }
        for vblank in &block.timeline.vblanks {
            self.tracks.instant(
                None,
                &format!("Vblanks of CRTC {}", vblank.crtc),
                vblank.time_ns,
                "vblank".into(),
            );
        }
        for eviction in &block.timeline.evictions {
            self.tracks.instant(None, "Evictions", eviction.time_ns, "eviction".into());
        }
        for event in &block.events {
            let time_ns = event.monotonic_ns().unwrap_or(block.monotonic_ns);
            self.tracks.instant(None, "Problems", time_ns, figures::event(event));
        }
        if block.lost_events > 0 {
            self.tracks.instant(
                None,
                "Problems",
                block.monotonic_ns,
                format!("{} events lost", block.lost_events),
            );
        }
    }

    /// Says that a part of the recording is missing from here on.
    pub fn add_gap(&mut self, time_ns: u64) {
        self.tracks.instant(None, "Problems", time_ns, "a gap in the recording".into());
    }

    fn add_counters(&mut self, block: &Sample, filter: &Filter) {
        for device in &block.devices {
            let sensors = &device.sensors;
            if !filter.wants_device(&device.id, device.driver.as_deref(), sensors.uuid.as_deref()) {
                continue;
            }
            let whole = |value: Option<u64>| value.map(|value| value as f64);
            for (counter, value) in [
                (("load", "%"), device.load_percent),
                (("core clock", "MHz"), whole(sensors.core_clock_mhz)),
                (("memory clock", "MHz"), whole(sensors.memory_clock_mhz)),
                (("power", "W"), sensors.power_watts),
                (("socket power", "W"), sensors.socket_power_watts),
                (("energy", "J"), sensors.energy_joules),
                (("temperature", "C"), sensors.temperature_celsius),
                (("memory used", "B"), whole(sensors.memory_used_bytes)),
            ] {
                let Some(value) = value else { continue };
                let parent = self.device(&device.id);
                self.tracks.counter(parent, counter, block.monotonic_ns, value);
            }
        }
    }
}
