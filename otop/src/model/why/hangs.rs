//! Jobs that run far too long, or time out.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::parties::{Parties, PartyId};
use super::schedule::{Lane, length};
use super::{Episode, Hang, HangState, Moment, Question};
use crate::drivers::{Driver, Scheduling};
use crate::model::{Snapshot, Source};
use crate::sample::{EventKind, ProcessId, Ring, Sample, Text};

/// By fdinfo, a process whose one job hangs is at least this busy.
const STUCK_PERCENT: f64 = 95.0;

#[derive(Default)]
pub struct Hangs {
    found: Vec<Found>,
    /// In the order of time.
    by_ring: HashMap<Ring, Vec<usize>>,
    /// Since when a process has filled an engine without a job or a call that otop saw.
    stuck: HashMap<(ProcessId, Text, Text), (Moment, Option<usize>)>,
}

struct Found {
    hang: Hang,
    owner: PartyId,
    wanted: bool,
    waiters: BTreeSet<PartyId>,
}

impl Found {
    fn new(device: &Text, engine: &Text, start: Moment, owner: PartyId, wanted: bool) -> Self {
        let hang = Hang {
            owner: None,
            device: device.clone(),
            engine: engine.clone(),
            run: Episode { start, length_ns: 0 },
            began_earlier: true,
            estimate: true,
            state: HangState::Running,
            waiters: Vec::new(),
        };
        Self { hang, owner, wanted, waiters: BTreeSet::new() }
    }

    fn span(&self) -> Range<u64> {
        let Episode { start, length_ns } = self.hang.run;
        start.monotonic_ns..start.monotonic_ns.saturating_add(length_ns)
    }

    fn runs_until(&mut self, ns: u64) {
        self.hang.run.length_ns = ns.saturating_sub(self.hang.run.start.monotonic_ns);
    }
}

impl Hangs {
    pub fn look(
        &mut self,
        block: &Sample,
        snapshot: &Snapshot,
        parties: &mut Parties,
        question: &Question,
    ) {
        if block.coverage.untimed || block.timeline.start_ns >= block.monotonic_ns {
            return;
        }
        let running = self.found.iter_mut().rev().map(|found| &mut found.hang.state);
        running
            .filter(|state| **state == HangState::Running)
            .for_each(|state| *state = HangState::Ended);
        self.look_at_jobs(block, parties, question);
        self.look_at_fdinfo(block, snapshot, parties, question);
    }

    fn look_at_jobs(&mut self, block: &Sample, parties: &mut Parties, question: &Question) {
        let (timeline, lanes) = (&block.timeline, Lane::all(block, question));
        for job in &timeline.jobs {
            let Some(started_ns) = job.started_ns else { continue };
            let run = started_ns..job.done_ns.unwrap_or(block.monotonic_ns);
            let (ring, lane) = (&timeline.rings[job.ring as usize], &lanes[job.ring as usize]);
            let timed_out = block.events.iter().any(|event| match &event.kind {
                EventKind::Timeout { ring: name, monotonic_ns } => {
                    (&event.device, name) == (&ring.device, &ring.name)
                        && run.contains(monotonic_ns)
                        && lane.in_order
                }
                _ => false,
            });
            let known = self.at(ring, started_ns);
            if known.is_none() && !timed_out && length(&run) < question.hang_after_ns {
                continue;
            }
            let index = known.unwrap_or_else(|| {
                let owner = lane.party(timeline.owners[job.owner as usize].submitter, parties);
                let mut found = Found::new(
                    &lane.device,
                    &lane.engine,
                    Moment::new(block, started_ns),
                    owner,
                    lane.wanted,
                );
                (found.hang.began_earlier, found.hang.estimate) =
                    (job.run_ns.is_none(), !lane.in_order);
                self.by_ring.entry(ring.clone()).or_default().push(self.found.len());
                self.found.push(found);
                self.found.len() - 1
            });
            let found = &mut self.found[index];
            found.runs_until(run.end);
            if timed_out {
                found.hang.state = HangState::TimedOut;
            } else if job.done_ns.is_none() && found.hang.state == HangState::Ended {
                found.hang.state = HangState::Running;
            } else if job.done_ns.is_some() && found.hang.state == HangState::Running {
                found.hang.state = HangState::Ended;
            }
        }
    }

    /// A job that began before otop did has no events, but its owner's counter runs.
    fn look_at_fdinfo(
        &mut self,
        block: &Sample,
        snapshot: &Snapshot,
        parties: &mut Parties,
        question: &Question,
    ) {
        let mut before = std::mem::take(&mut self.stuck);
        let has_scheduler = |id: &Text| {
            let device = snapshot.devices.iter().find(|device| device.id == *id)?;
            let (driver, uuid) = (device.driver.as_deref(), device.sensors.uuid.as_deref());
            (Driver::named(driver).scheduling != Scheduling::Bypassed)
                .then(|| question.filter.wants_device(id, driver, uuid))
        };
        for process in
            snapshot.processes.iter().filter(|process| process.busy_percent >= Some(STUCK_PERCENT))
        {
            let is_silent = block.coverage.calls
                && process.jobs.finished_jobs <= Some(0)
                && !block.calls.iter().any(|calls| calls.process == process.id);
            let Some(wanted) = has_scheduler(&process.device).filter(|_| is_silent) else {
                continue;
            };
            for (engine, figures) in &process.engines {
                if figures.load.source != Some(Source::Fdinfo)
                    || figures.load.busy_percent < Some(STUCK_PERCENT)
                {
                    continue;
                }
                let (key, owner) = (
                    (process.id, process.device.clone(), engine.clone()),
                    parties.process(Some(process.id)),
                );
                let (since, mut own) = before
                    .remove(&key)
                    .unwrap_or((Moment::new(block, block.timeline.start_ns), None));
                let is_seen = |found: &&mut Found| {
                    (&found.hang.device, found.hang.state) == (&process.device, HangState::Running)
                        && (found.owner == owner
                            || (found.owner == PartyId::UNKNOWN && found.hang.engine == *engine))
                };
                if let Some(seen) = self.found.iter_mut().find(is_seen) {
                    seen.owner = owner;
                    // The ring has shown it by now, and this is the better record.
                    own.take().iter().for_each(|&own| self.found[own].wanted = false);
                } else if block.monotonic_ns.saturating_sub(since.monotonic_ns)
                    >= question.hang_after_ns
                {
                    let index = *own.get_or_insert(self.found.len());
                    if index == self.found.len() {
                        self.found.push(Found::new(&process.device, engine, since, owner, wanted));
                    }
                    self.found[index].runs_until(block.monotonic_ns);
                    self.found[index].hang.state = HangState::Running;
                }
                self.stuck.insert(key, (since, own));
            }
        }
    }

    /// The hang that a ring is in at a time.
    pub fn at(&self, ring: &Ring, ns: u64) -> Option<usize> {
        let hangs = self.by_ring.get(ring)?;
        let first = hangs.partition_point(|&hang| self.found[hang].span().end <= ns);
        hangs.get(first).copied().filter(|&hang| self.found[hang].span().contains(&ns))
    }

    pub fn owner(&self, hang: usize) -> PartyId {
        self.found[hang].owner
    }

    pub fn add_waiter(&mut self, hang: usize, waiter: PartyId) {
        self.found[hang].waiters.insert(waiter);
    }

    /// Those that held others up come first, and then the longest.
    pub fn finish(self, parties: &Parties, question: &Question) -> Vec<Hang> {
        let is_asked_about = |found: &Found| {
            let concerns = found.owner == PartyId::UNKNOWN
                || parties.is_wanted(found.owner)
                || !found.waiters.is_empty();
            found.wanted
                && concerns
                && found.span().start < question.span.end
                && found.span().end > question.span.start
        };
        let hang = |found: Found| {
            let waiters: BTreeSet<_> =
                found.waiters.iter().map(|&party| parties.current(party)).collect();
            let waiters = waiters.into_iter().filter_map(|party| parties.party(party)).collect();
            Hang { owner: parties.party(found.owner), waiters, ..found.hang }
        };
        let mut hangs: Vec<Hang> =
            self.found.into_iter().filter(is_asked_about).map(hang).collect();
        hangs.sort_by_key(|hang| std::cmp::Reverse((hang.waiters.len(), hang.run.length_ns)));
        hangs
    }
}
