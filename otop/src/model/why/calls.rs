//! The processes' calls into CUDA and HIP, over the whole time.

use std::collections::BTreeMap;

use super::parties::{Parties, PartyId};
use super::{Caller, Question};
use crate::model::{Api, Snapshot};
use crate::sample::ApiUse;

#[derive(Default)]
pub struct Calls(BTreeMap<PartyId, Totals>);

struct Totals {
    usage: ApiUse,
    length_ns: u64,
    /// Of its GPU: percent times nanoseconds, while that is known all along.
    load: Option<f64>,
    memory_bytes: Option<u64>,
    exited: bool,
}

impl Calls {
    pub fn add(&mut self, snapshot: &Snapshot, parties: &mut Parties, question: &Question) {
        if !(snapshot.coverage.api
            && question.span.contains(&snapshot.monotonic_ns.saturating_sub(1)))
        {
            return;
        }
        for (process, api) in
            snapshot.processes.iter().filter_map(|process| Some((process, process.api.as_ref()?)))
        {
            let device = snapshot.devices.iter().find(|device| device.id == process.device);
            let (driver, uuid) = (
                device.and_then(|device| device.driver.as_deref()),
                device.and_then(|device| device.sensors.uuid.as_deref()),
            );
            let party = parties.process(Some(process.id));
            if !(parties.is_wanted(party)
                && question.filter.wants_device(&process.device, driver, uuid))
            {
                continue;
            }
            let first = || Totals {
                usage: api.usage.clone(),
                length_ns: 0,
                load: Some(0.0),
                memory_bytes: None,
                exited: false,
            };
            let totals = self
                .0
                .entry(party)
                .and_modify(|totals| totals.usage.add_later(&api.usage))
                .or_insert_with(first);
            totals.load = totals
                .load
                .zip(device.and_then(|device| device.busy_percent))
                .map(|(sum, load)| sum + load * snapshot.interval_ns as f64);
            totals.length_ns = totals.length_ns.saturating_add(snapshot.interval_ns);
            (totals.memory_bytes, totals.exited) = (process.memory_bytes, process.exited);
        }
    }

    pub fn finish(self, parties: &Parties, question: &Question) -> Vec<Caller> {
        let caller = |(party, Totals { usage, length_ns, load, memory_bytes, exited })| {
            let (load, memory_bytes) =
                (load.map(|sum| sum / length_ns.max(1) as f64), memory_bytes.filter(|_| !exited));
            let api = Api::judge(usage, length_ns, load, memory_bytes, question.hang_after_ns);
            Some(Caller { party: parties.party(party)?, duration_ns: length_ns, memory_bytes, api })
        };
        let mut callers: Vec<Caller> = self.0.into_iter().filter_map(caller).collect();
        callers.sort_by_key(|caller| {
            std::cmp::Reverse((
                caller.api.usage.in_call_ns.filter(|&ns| ns >= question.hang_after_ns),
                caller.api.usage.all_launches(),
            ))
        });
        callers
    }
}
