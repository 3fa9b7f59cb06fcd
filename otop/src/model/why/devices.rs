//! What can be said of a device without its jobs: who used it, what throttled
//! it, what befell it, and whose memory is left on it.

use std::collections::{BTreeMap, HashSet};

use super::parties::{Parties, PartyId};
use super::schedule::length;
use super::{DeviceUse, Incident, Leftover, Moment, Question, Throttled, User};
use crate::drivers::{Driver, Scheduling};
use crate::model::{Device, Snapshot};
use crate::sample::{Job, Outcome, Sample, Text, Throttle, UNKNOWN_DEVICE};

const MOST_EVENTS: usize = 200;

#[derive(Default)]
pub struct Devices {
    devices: BTreeMap<Text, Totals>,
    /// As of the latest sample: the device, the bytes, the dead owner and the holders.
    leftovers: Vec<(Text, u64, PartyId, Vec<PartyId>)>,
    events: Vec<Incident>,
}

#[derive(Default)]
struct Totals {
    driver: Option<Text>,
    name: Option<Text>,
    blind_spot: Option<&'static str>,
    has_jobs: bool,
    /// Whether jobs were queued in the time asked about, and whether the end of any was seen.
    queued: Option<bool>,
    watched_ns: f64,
    /// Percent times nanoseconds, and the nanoseconds for which that is known.
    load: (f64, f64),
    users: BTreeMap<PartyId, (Option<f64>, Option<u64>)>,
    throttled_ns: BTreeMap<Throttle, f64>,
}

fn blind_spot(device: &Device, block: &Sample, has_jobs: bool) -> Option<&'static str> {
    let has_rocm = || {
        block.contexts.iter().any(|context| context.device == device.id && context.queues > Some(0))
    };
    let resembles = block
        .devices
        .iter()
        .find(|reading| reading.id == device.id)
        .and_then(|reading| reading.resembles.as_deref());
    let driver = Driver::named(device.driver.as_deref().or(resembles));
    Some(match driver.scheduling {
        Scheduling::Bypassed => "its driver does not use the kernel's GPU scheduler",
        _ if has_rocm() => "ROCm's queues bypass the kernel's GPU scheduler",
        _ if block.timeline.rings.iter().any(|ring| {
            ring.device == device.id && driver.scheduling_of(&ring.name) == Scheduling::Bypassed
        }) =>
        {
            "user queues bypass the kernel's GPU scheduler"
        }
        _ if block.coverage.untimed => "the trace has no events for the ends of jobs",
        _ if !driver.is_watched(block.coverage) => {
            "otop could not watch the kernel's GPU scheduler"
        }
        Scheduling::Firmware => "firmware decides which job runs",
        _ if !has_jobs && device.busy_percent > Some(50.0) => "otop saw no job for its load",
        Scheduling::InOrder => return None,
    })
}

impl Devices {
    pub fn add(
        &mut self,
        block: &Sample,
        snapshot: &Snapshot,
        parties: &mut Parties,
        question: &Question,
    ) {
        let is_wanted = |device: &&Device| {
            question.filter.wants_device(
                &device.id,
                device.driver.as_deref(),
                device.sensors.uuid.as_deref(),
            )
        };
        let wanted: HashSet<&Text> =
            snapshot.devices.iter().filter(is_wanted).map(|device| &device.id).collect();
        for event in block
            .events
            .iter()
            .filter(|event| wanted.contains(&event.device) || &*event.device == UNKNOWN_DEVICE)
        {
            let moment = Moment::new(block, event.monotonic_ns().unwrap_or(block.monotonic_ns));
            if question.span.contains(&moment.monotonic_ns) && self.events.len() < MOST_EVENTS {
                let earlier = block.timeline.start_ns == block.monotonic_ns;
                self.events.push(Incident {
                    time: moment.time,
                    event: event.clone(),
                    earlier,
                    moment,
                });
            }
        }
        let length_ns = length(&question.part(block)) as f64;
        if length_ns == 0.0 {
            return;
        }
        for device in snapshot.devices.iter().filter(is_wanted) {
            let totals = self.devices.entry(device.id.clone()).or_default();
            (totals.driver, totals.name) = (device.driver.clone(), device.name.clone());
            totals.has_jobs |= block.timeline.rings.iter().any(|ring| ring.device == device.id);
            totals.blind_spot = blind_spot(device, block, totals.has_jobs)
                .or(totals.blind_spot.filter(|_| !totals.has_jobs));
            let is_here = |job: &&Job| {
                job.queued_ns.is_some_and(|ns| question.span.contains(&ns))
                    && block.timeline.rings[job.ring as usize].device == device.id
            };
            totals.queued = totals.queued.max(
                block
                    .timeline
                    .jobs
                    .iter()
                    .filter(is_here)
                    .map(|job| job.outcome != Outcome::Vanished)
                    .max(),
            );
            totals.watched_ns += length_ns;
            if let Some(percent) = device.busy_percent {
                totals.load = (totals.load.0 + percent * length_ns, totals.load.1 + length_ns);
            }
            for &reason in device.sensors.throttle_reasons.iter().flatten() {
                *totals.throttled_ns.entry(reason).or_default() += length_ns;
            }
        }

        self.leftovers.clear();
        for process in &snapshot.processes {
            let Some(totals) = self.devices.get_mut(&process.device) else { continue };
            let party = parties.process(Some(process.id));
            let (load, memory_bytes) = totals.users.entry(party).or_default();
            process
                .busy_percent
                .iter()
                .for_each(|percent| *load.get_or_insert(0.0) += percent * length_ns);
            *memory_bytes = process.memory_bytes.max(*memory_bytes);
            let is_idle_orphan =
                process.vitals.orphaned == Some(true) && !process.exited && *load <= Some(0.0);
            if let Some(bytes @ 1..) = process.memory_bytes.filter(|_| is_idle_orphan) {
                self.leftovers.push((process.device.clone(), bytes, PartyId::UNKNOWN, vec![party]));
            }
        }
        for context in block.contexts.iter().filter(|context| wanted.contains(&context.device)) {
            if let (Some(heirs), Some(bytes @ 1..)) = (&context.heirs, context.memory_bytes) {
                let heirs = heirs.iter().map(|&heir| parties.process(Some(heir))).collect();
                self.leftovers.push((
                    context.device.clone(),
                    bytes,
                    parties.process(Some(context.process)),
                    heirs,
                ));
            }
        }
    }

    pub fn finish(self, parties: &Parties) -> (Vec<DeviceUse>, Vec<Leftover>, Vec<Incident>) {
        let tenths = |percent: f64| (percent.min(100.0) * 10.0).round() / 10.0;
        let device = |(id, totals): (Text, Totals)| {
            let mut merged: BTreeMap<PartyId, (Option<f64>, Option<u64>)> = BTreeMap::new();
            for (party, (load, bytes)) in totals.users {
                let sum = merged.entry(parties.current(party)).or_default();
                *sum = (load.map(|load| load + sum.0.unwrap_or(0.0)).or(sum.0), sum.1.max(bytes));
            }
            let user = |(party, (load, memory_bytes)): (PartyId, (Option<f64>, _))| {
                let busy_percent = load.map(|load| tenths(load / totals.watched_ns));
                Some(User {
                    party: parties.party(party)?,
                    busy_percent,
                    memory_bytes,
                    wanted: parties.is_wanted(party),
                })
            };
            let mut users: Vec<User> = merged.into_iter().filter_map(user).collect();
            users.sort_by(|a, b| {
                b.busy_percent.unwrap_or(0.01).total_cmp(&a.busy_percent.unwrap_or(0.01))
            });
            let throttled = |(reason, ns): (_, f64)| Throttled {
                reason,
                percent: tenths(100.0 * ns / totals.watched_ns),
            };
            DeviceUse {
                id,
                driver: totals.driver,
                name: totals.name,
                busy_percent: (totals.load.1 > 0.0).then(|| tenths(totals.load.0 / totals.load.1)),
                blind_spot: totals
                    .blind_spot
                    .or((totals.queued == Some(false))
                        .then_some("the ends of its jobs were not seen")),
                users,
                throttled: totals.throttled_ns.into_iter().map(throttled).collect(),
            }
        };
        let leftover = |(device, memory_bytes, owner, holders): (_, _, _, Vec<PartyId>)| Leftover {
            device,
            memory_bytes,
            owner: parties.party(owner),
            holders: holders.into_iter().filter_map(|party| parties.party(party)).collect(),
        };
        (
            self.devices.into_iter().map(device).collect(),
            self.leftovers.into_iter().map(leftover).collect(),
            self.events,
        )
    }
}
