//! Metrics for Prometheus. Counters add up what each interval brings, so they never fall.

mod catalogue;
mod format;
mod workloads;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use catalogue::*;
pub use format::{Dialect, Page};
use format::{Metric, join, labels};
pub use workloads::Label;
use workloads::Workloads;

use crate::drivers::{Driver, Scheduling};
use crate::model::energy::Rails;
use crate::model::why::{Analysis, Question};
use crate::model::{Device, Filter, Load, Model, Process, Snapshot};
use crate::sample::{EventKind, Footprint, Sample, State, Text, Throttle, Topic};

const WAIT_BOUNDS_SECONDS: [f64; 12] =
    [0.0001, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.1, 0.5, 2.0, 10.0];
const THROTTLES: [Throttle; 5] =
    [Throttle::Power, Throttle::Current, Throttle::Thermal, Throttle::Hardware, Throttle::Setting];

pub struct Metrics {
    filter: Filter,
    model: Model,
    rails: Rails,
    joules: HashMap<Text, f64>,
    workloads: Workloads,
    /// Of devices and of otop itself, so there are few.
    totals: BTreeMap<(Metric, String), f64>,
    /// By device and engine: a count for each bound and one for the rest, and the sum.
    waits: BTreeMap<(Text, Text), ([u64; WAIT_BOUNDS_SECONDS.len() + 1], f64)>,
}

fn seconds(ns: Option<u64>) -> Option<f64> {
    ns.map(|ns| ns as f64 / 1e9)
}

/// As in JSON.
fn word(value: impl serde::Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(String::from))
        .unwrap_or_default()
}

fn engine_labels(device: &str, engine: &str, load: &Load) -> String {
    labels([("device", device), ("engine", engine), ("source", &word(load.source))])
}

impl Metrics {
    pub fn new(filter: Filter, by: Vec<Label>, most_series: usize) -> Self {
        let (model, rails, joules, totals, waits) = Default::default();
        Self {
            filter,
            model,
            rails,
            joules,
            workloads: Workloads::new(by, most_series),
            totals,
            waits,
        }
    }

    /// Returns what to serve until the next sample.
    pub fn update(&mut self, sample: Sample) -> Page {
        self.rails.add(&sample);
        let traced = sample.coverage.jobs.then(|| Arc::new(sample.clone()));
        let footprint = sample.footprint;
        let mut snapshot = self.model.update(sample);
        self.filter.apply(&mut snapshot);

        let mut page = Page::default();
        self.workloads.begin(snapshot.monotonic_ns);
        snapshot.processes.iter().for_each(|process| self.add_process(process, &snapshot));
        snapshot.devices.iter().for_each(|device| self.add_device(device, &snapshot, &mut page));
        if let Some(sample) = traced {
            self.add_waits(&sample, &snapshot);
            self.add_stalls(sample, &snapshot);
        }
        self.count(LOST_EVENTS, "", Some(snapshot.lost_events as f64));
        self.totals.iter().for_each(|((metric, labels), value)| page.add(*metric, labels, *value));
        self.workloads.write(&mut page);
        self.write_waits(&mut page);
        write_health(&snapshot, footprint, &mut page);
        page
    }

    fn count(&mut self, metric: Metric, labels: &str, amount: Option<f64>) {
        amount
            .into_iter()
            .for_each(|amount| *self.totals.entry((metric, labels.into())).or_default() += amount);
    }

    fn add_process(&mut self, process: &Process, snapshot: &Snapshot) {
        let device = labels([("device", &*process.device)]);
        for (name, engine) in
            process.engines.iter().filter(|(_, engine)| engine.load.busy_ns > Some(0))
        {
            self.workloads.add(
                ENGINE,
                &engine_labels(&process.device, name, &engine.load),
                process,
                seconds(engine.load.busy_ns),
            );
        }
        let counted = join(&device, &labels([("source", &*word(process.jobs_source))]));
        self.workloads.add(JOBS, &counted, process, process.jobs.jobs.map(|jobs| jobs as f64));
        self.workloads.add(
            MEMORY,
            &device,
            process,
            process.memory_bytes.map(|bytes| bytes as f64),
        );
        let joules = process.estimated_watts.map(|watts| watts * snapshot.interval_ns as f64 / 1e9);
        self.workloads.add(ESTIMATED_ENERGY, &device, process, joules);
    }

    fn add_device(&mut self, device: &Device, snapshot: &Snapshot, page: &mut Page) {
        let own = labels([("device", &*device.id)]);
        let facts =
            [("driver", &device.driver), ("model", &device.name), ("uuid", &device.sensors.uuid)];
        page.add(
            DEVICE_INFO,
            &join(
                &own,
                &labels(facts.map(|(name, value)| (name, value.as_deref().unwrap_or_default()))),
            ),
            1.0,
        );
        page.add(DEVICE_UP, &own, f64::from(!matches!(device.state, State::Stale | State::Lost)));
        DEVICE_READINGS.iter().for_each(|(metric, read)| page.add(*metric, &own, read(device)));
        for (reasons, reason) in device
            .sensors
            .throttle_reasons
            .iter()
            .flat_map(|reasons| THROTTLES.map(|reason| (reasons, reason)))
        {
            page.add(
                THROTTLED,
                &join(&own, &labels([("reason", &*word(reason))])),
                f64::from(reasons.contains(&reason)),
            );
        }
        for (name, engine) in &device.engines {
            self.count(
                DEVICE_ENGINE,
                &engine_labels(&device.id, name, &engine.load),
                seconds(engine.load.busy_ns),
            );
        }
        // The total may step back once, when a counter takes over from power.
        if let Some(total) = self.rails.all.get(&device.id).and_then(|rail| rail.total_joules()) {
            let joules = self.joules.entry(device.id.clone()).or_default();
            *joules = joules.max(total);
            page.add(ENERGY, &own, *joules);
        }

        let events = || {
            snapshot
                .events
                .iter()
                .filter(|event| event.device == device.id)
                .map(|event| &event.kind)
        };
        let mut count = |metric, is_watched: bool, is_it: fn(&&EventKind) -> bool| {
            self.count(metric, &own, is_watched.then(|| events().filter(is_it).count() as f64));
        };
        let is_nvidia = device.driver.as_deref() == Some("nvidia");
        count(RESETS, snapshot.coverage.kernel_log && !is_nvidia, |kind| {
            matches!(kind, EventKind::Log { topic: Topic::Reset, .. })
        });
        count(TIMEOUTS, snapshot.coverage.jobs && device.oldest_job_ns.is_some(), |kind| {
            matches!(kind, EventKind::Timeout { .. })
        });
        count(XIDS, is_nvidia, |kind| matches!(kind, EventKind::Xid { .. }));
        if let Some(&EventKind::Xid { code: Some(code), .. }) =
            events().rfind(|kind| matches!(kind, EventKind::Xid { .. }))
        {
            self.totals.insert((LAST_XID, own), code as f64);
        }
    }

    fn add_waits(&mut self, sample: &Sample, snapshot: &Snapshot) {
        let mut waits = vec![Vec::new(); sample.timeline.rings.len()];
        for job in sample.timeline.jobs.iter().filter(|job| job.done_ns.is_some()) {
            waits[job.ring as usize].extend(seconds(
                job.started_ns
                    .zip(job.queued_ns)
                    .map(|(started, queued)| started.saturating_sub(queued)),
            ));
        }
        for (ring, waits) in sample.timeline.rings.iter().zip(waits) {
            let Some(device) = snapshot.devices.iter().find(|device| device.id == ring.device)
            else {
                continue;
            };
            let driver = Driver::named(device.driver.as_deref());
            // Firmware's queues are no engines, and come and go.
            let engine = match driver.scheduling_of(&ring.name) {
                Scheduling::InOrder => {
                    driver.engine_of(&ring.name).map_or_else(|| ring.name.clone(), Text::from)
                }
                _ => continue,
            };
            let (counts, sum) = self.waits.entry((ring.device.clone(), engine)).or_default();
            for wait in waits {
                counts[WAIT_BOUNDS_SECONDS.partition_point(|&bound| bound < wait)] += 1;
                *sum += wait;
            }
        }
    }

    fn add_stalls(&mut self, sample: Arc<Sample>, snapshot: &Snapshot) {
        let by_pid: HashMap<_, _> = snapshot
            .processes
            .iter()
            .map(|process| ((process.pid, &process.device), process))
            .collect();
        let mut question = Question::default();
        // Processes that are asked for by pid are never taken as a family.
        question.filter.pids = snapshot.processes.iter().map(|process| process.pid).collect();
        let mut analysis = Analysis::new(question);
        analysis.add(sample);
        for stall in analysis.finish().stalls.iter().filter(|stall| !stall.circumstantial) {
            if let Some(victim) = stall.victim.pid.and_then(|pid| by_pid.get(&(pid, &stall.device)))
            {
                let place = labels([("device", &*stall.device), ("cause", stall.cause.name())]);
                self.workloads.add(STALLS, &place, victim, seconds(Some(stall.wait_ns)));
            }
        }
    }

    fn write_waits(&self, page: &mut Page) {
        for ((device, engine), (counts, sum)) in &self.waits {
            let (own, mut below) = (labels([("device", &**device), ("engine", engine)]), 0);
            let bounds =
                WAIT_BOUNDS_SECONDS.iter().map(|bound| format!("{bound:?}")).chain(["+Inf".into()]);
            for (bound, count) in bounds.zip(counts) {
                below += count;
                page.add_part(
                    WAITS,
                    "_bucket",
                    &join(&own, &labels([("le", &*bound)])),
                    below as f64,
                );
            }
            page.add_part(WAITS, "_count", &own, below as f64);
            page.add_part(WAITS, "_sum", &own, *sum);
        }
    }
}

fn write_health(snapshot: &Snapshot, footprint: Option<Footprint>, page: &mut Page) {
    page.add(BUILD_INFO, &labels([("version", env!("CARGO_PKG_VERSION"))]), 1.0);
    let coverage = snapshot.coverage;
    let sources = [
        ("scheduler", coverage.scheduler),
        ("calls", coverage.calls),
        ("kernel_log", coverage.kernel_log),
        ("all_processes", coverage.all_processes),
    ];
    sources.into_iter().for_each(|(source, works)| {
        page.add(SOURCE_UP, &labels([("source", source)]), f64::from(works))
    });
    let since_1970 = snapshot.time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    page.add(SAMPLE_TIME, "", since_1970.map(|time| time.as_millis() as f64 / 1e3));
    page.add(CPU, "", seconds(footprint.map(|own| own.cpu_ns)));
    page.add(RESIDENT, "", footprint.and_then(|own| own.resident_bytes).map(|bytes| bytes as f64));
}
