//! Each process's calls into CUDA or HIP, added up over the time asked about.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::parties::{Parties, PartyId};
use super::spans::add_time;
use super::{Caller, Party, Question};
use crate::model::{Api, Device, Process, Snapshot};
use crate::sample::ApiUse;

#[derive(Default)]
pub struct Callers {
    totals: BTreeMap<PartyId, CallTotals>,
}

struct CallTotals {
    usage: ApiUse,
    watched_ns: u64,
    /// The sum of its GPU's load in percent times each interval's nanoseconds, for a weighted mean.
    /// It is `None` if the load was unknown in any interval.
    device_load_sum: Option<f64>,
    /// The GPU memory that it had in the latest sample, or `None` if the process has ended.
    memory_bytes: Option<u64>,
}

impl Callers {
    pub fn add(&mut self, snapshot: &Snapshot, parties: &mut Parties, question: &Question) {
        // Calls are only counted, and have no times. So an interval's calls are included if its
        // last instant is in the time asked about.
        let last_ns = snapshot.monotonic_ns.saturating_sub(1);
        if !snapshot.coverage.api || !question.span.contains(&last_ns) {
            return;
        }
        for process in &snapshot.processes {
            let Some(api) = &process.api else { continue };
            let party = parties.of_process(Some(process.id));
            let device = snapshot.devices.iter().find(|device| device.id == process.device);
            let is_on_wanted_device = match device {
                Some(device) => question.filter.shows(device),
                None => question.filter.wants_device(&process.device, None, None),
            };
            if !is_on_wanted_device || !parties.is_wanted(party) {
                continue;
            }
            self.totals
                .entry(party)
                .and_modify(|totals| totals.usage.add_later(&api.usage))
                .or_insert_with(|| CallTotals::new(api.usage.clone()))
                .add_interval(snapshot.interval_ns, process, device);
        }
    }

    /// Callers that are stuck in a call come first, and then those with the most launches.
    pub fn finish(self, parties: &Parties, question: &Question) -> Vec<Caller> {
        let mut callers = Vec::new();
        for (party, totals) in self.totals {
            if let Some(party) = parties.describe(party) {
                callers.push(totals.into_caller(party, question));
            }
        }
        callers.sort_by_key(|caller| {
            let usage = &caller.api.usage;
            let stuck_ns = usage.in_call_ns.filter(|&ns| ns >= question.hang_after_ns);
            Reverse((stuck_ns, usage.all_launches()))
        });
        callers
    }
}

impl CallTotals {
    fn new(usage: ApiUse) -> Self {
        Self { usage, watched_ns: 0, device_load_sum: Some(0.0), memory_bytes: None }
    }

    fn add_interval(&mut self, length_ns: u64, process: &Process, device: Option<&Device>) {
        add_time(&mut self.watched_ns, length_ns);
        let load_percent = device.and_then(|device| device.busy_percent);
        self.device_load_sum = match (self.device_load_sum, load_percent) {
            (Some(sum), Some(percent)) => Some(sum + percent * length_ns as f64),
            _ => None,
        };
        self.memory_bytes = if process.exited { None } else { process.memory_bytes };
    }

    fn into_caller(self, party: Party, question: &Question) -> Caller {
        let Self { usage, watched_ns, device_load_sum, memory_bytes } = self;
        let load_percent = device_load_sum.map(|sum| sum / watched_ns.max(1) as f64);
        let api = Api::judge(usage, watched_ns, load_percent, memory_bytes, question.hang_after_ns);
        Caller { party, duration_ns: watched_ns, memory_bytes, api }
    }
}
