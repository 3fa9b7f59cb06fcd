//! From a client's fdinfo counters to its engine time in one interval.

use std::collections::BTreeMap;

use crate::sample::{ClientReading, EngineCounters, Freshness, Text};

/// Drivers round and sample, so a new client may seem a little too busy.
const NEW_CLIENT_SLACK: u64 = 2;

/// Engine time by engine name. `None`: the client has the engine, but this
/// interval's share of its counter is not known.
pub type Busy = BTreeMap<Text, Option<u64>>;

#[derive(Default)]
pub struct Counters {
    /// The highest values seen: the specification lets a counter dip for a while.
    peaks: BTreeMap<Text, EngineCounters>,
    /// `None` until the first reading.
    read_ns: Option<u64>,
    was_stale: bool,
}

impl Counters {
    pub fn advance(&mut self, client: &ClientReading, interval_ns: Option<u64>) -> Busy {
        let info = &client.info;
        if client.freshness == Freshness::Stale {
            self.was_stale = true;
            return info.engines.keys().map(|name| (name.clone(), None)).collect();
        }
        let elapsed_ns =
            self.read_ns.replace(info.read_ns).map(|ns| info.read_ns.saturating_sub(ns));
        // What a resting client's next reading shows is the work of several intervals.
        let was_stale = std::mem::replace(&mut self.was_stale, client.resting);

        let advance = |(name, now): (&Text, &EngineCounters)| {
            // An engine that fdinfo did not list before had done nothing.
            let peak = self.peaks.entry(name.clone()).or_default();
            let busy_ns = busy_since(peak, now, elapsed_ns);
            *peak = EngineCounters {
                busy_ns: peak.busy_ns.max(now.busy_ns),
                cycles: peak.cycles.max(now.cycles),
                ..*now
            };
            let belongs_to_interval = |&busy_ns: &u64| match (interval_ns, elapsed_ns) {
                (None, _) => false,
                _ if busy_ns == 0 => true,
                (Some(_), Some(_)) => !was_stale,
                (Some(interval_ns), None) => {
                    let possible_ns = interval_ns.saturating_mul(now.capacity.unwrap_or(1));
                    // The probes saw a closed client open, and its totals can come late.
                    let is_plausible = client.closed || busy_ns / NEW_CLIENT_SLACK <= possible_ns;
                    client.freshness == Freshness::New && is_plausible
                }
            };
            (name.clone(), busy_ns.filter(belongs_to_interval))
        };
        info.engines.iter().map(advance).collect()
    }
}

/// Time where the driver gives it, else cycles against the GPU's clock or, failing
/// that, against their rate.
fn busy_since(peak: &EngineCounters, now: &EngineCounters, elapsed_ns: Option<u64>) -> Option<u64> {
    if let Some(busy_ns) = now.busy_ns {
        return Some(busy_ns.saturating_sub(peak.busy_ns.unwrap_or(0)));
    }
    let cycles = now.cycles?.saturating_sub(peak.cycles.unwrap_or(0));
    let (ns, cycles_in_ns) = match (now.total_cycles, elapsed_ns.zip(peak.total_cycles)) {
        (Some(_), _) if cycles == 0 => return Some(0),
        (Some(total), Some((elapsed_ns, before))) => (elapsed_ns, total.checked_sub(before)?),
        _ => (1_000_000_000, now.max_hertz?),
    };
    (u128::from(cycles) * u128::from(ns)).checked_div(cycles_in_ns.into())?.try_into().ok()
}
