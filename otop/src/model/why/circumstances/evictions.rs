//! Waits that coincide with memory being moved out of a card.

use std::collections::HashMap;
use std::ops::Range;

use super::charge_whole_wait;
use crate::model::timeline::ResolvedEviction;
use crate::model::why::Cause;
use crate::model::why::accounts::{AccountKey, Accounts, JobWait};
use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::schedule::Schedule;
use crate::model::why::spans::{add_time, length};
use crate::sample::{ProcessId, Text};

/// The driver moves buffers during the submit call, before it queues the job. So an eviction counts
/// for a wait even if it came up to this long before the wait began.
const EVICTION_LEAD_NS: u64 = 1_000_000;
/// At most this many evictions are looked at for one wait, so that a flood of them on
/// another device does not make the analysis slow.
const MOST_CANDIDATES: usize = 16;
/// The engine under which the stops of ROCm's queues are reported.
const ROCM_ENGINE: &str = "compute";

/// Charges each wait that coincides with an eviction. The culprit is the process that needed room.
pub fn charge_evictions(
    schedule: &Schedule,
    waits: &[JobWait],
    accounts: &mut Accounts,
    parties: &mut Parties,
) {
    let mut evictions: Vec<ResolvedEviction> = schedule.timeline.evictions().collect();
    if evictions.is_empty() {
        return;
    }
    evictions.sort_by_key(|eviction| eviction.time_ns);
    for wait in waits {
        let entry = &schedule.entries[wait.job];
        let device = &schedule.ring(entry.ring).key.device;
        let span = schedule.clip(&entry.wait);
        let Some(eviction) = first_during(&evictions, &span, device) else { continue };
        let mover = parties.of_process(eviction.mover.process);
        // A process that needs room for its own buffers is not named as its own culprit.
        let culprit = if mover == entry.party { PartyId::UNKNOWN } else { mover };
        charge_whole_wait(schedule, wait, Cause::Eviction, culprit, accounts);
    }
}

/// Finds the first eviction on `device` during a wait or just before it. An eviction that names no
/// device matches every device. The evictions must be sorted by time.
fn first_during<'a>(
    evictions: &'a [ResolvedEviction<'a>],
    wait: &Range<u64>,
    device: &Text,
) -> Option<&'a ResolvedEviction<'a>> {
    if wait.is_empty() {
        return None;
    }
    let earliest_ns = wait.start.saturating_sub(EVICTION_LEAD_NS);
    let first = evictions.partition_point(|eviction| eviction.time_ns < earliest_ns);
    evictions[first..]
        .iter()
        .take(MOST_CANDIDATES)
        .take_while(|eviction| eviction.time_ns < wait.end)
        .find(|eviction| eviction.device.is_none_or(|id| id == device))
}

/// ROCm stops a process's queues while its memory is evicted, and keeps a counter of that time.
/// This charges the growth of the counter as an eviction without a culprit.
#[derive(Default)]
pub struct StoppedQueues {
    /// ROCm's counter in the previous sample, by process and device.
    counters_ns: HashMap<(ProcessId, Text), u64>,
    /// When the previous sample ended.
    read_ns: u64,
}

impl StoppedQueues {
    pub fn add(&mut self, schedule: &Schedule, accounts: &mut Accounts, parties: &mut Parties) {
        let timeline = &schedule.timeline;
        let sample = timeline.sample();
        // What a counter gained in a gap is not from the time that was looked at.
        if self.read_ns != sample.span().start {
            self.counters_ns.clear();
        }
        self.read_ns = sample.span().end;

        let previous_counters_ns = std::mem::take(&mut self.counters_ns);
        for context in &sample.contexts {
            let Some(counter_ns) = context.evicted_ns else { continue };
            if !timeline.wanted_devices().any(|device| device.id == context.device) {
                continue;
            }
            let key = (context.process, context.device.clone());
            // The first reading of a counter is only the baseline.
            let previous_ns = previous_counters_ns.get(&key).copied().unwrap_or(counter_ns);
            self.counters_ns.insert(key, counter_ns);

            // ROCm counts a stop when it ends, so the gain can exceed the sample's length. Only a
            // sample that is asked about in part limits it.
            let mut stopped_ns = counter_ns.saturating_sub(previous_ns);
            if schedule.span != sample.span() {
                stopped_ns = stopped_ns.min(length(&schedule.span));
            }
            let party = parties.of_process(Some(context.process));
            if stopped_ns > 0 && parties.is_wanted(party) {
                let device = context.device.clone();
                let account =
                    accounts.open(AccountKey { party, device, engine: ROCM_ENGINE.into() });
                let debt = accounts.debt(account, Cause::Eviction, PartyId::UNKNOWN);
                add_time(&mut debt.wait_ns, stopped_ns);
            }
        }
    }
}
