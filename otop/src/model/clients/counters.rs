//! From a client's fdinfo counters to its engine time in one interval.

use std::collections::BTreeMap;

use crate::sample::{ClientReading, EngineCounters, Freshness, Text};

/// Drivers round and sample, so a new client may seem too busy by up to this factor.
const NEW_CLIENT_SLACK: u64 = 2;
const SECOND_NS: u64 = 1_000_000_000;

/// Engine time in nanoseconds by the engine's name. `None` means that the client has the
/// engine, but that this interval's part of its counter is not known.
pub type EngineTimes = BTreeMap<Text, Option<u64>>;

#[derive(Default)]
pub struct Counters {
    /// The highest values seen. The specification lets a counter dip for a while.
    peaks: BTreeMap<Text, EngineCounters>,
    /// When the counters were last read. `None` until the first reading.
    read_ns: Option<u64>,
    /// The client was left unread at the previous tick, so its next reading may show the
    /// work of several intervals.
    missed_reading: bool,
}

impl Counters {
    /// Returns the client's time on each engine in the interval that ends with this reading.
    pub fn advance(&mut self, client: &ClientReading, interval_ns: Option<u64>) -> EngineTimes {
        let info = &client.info;
        if client.freshness == Freshness::Stale {
            self.missed_reading = true;
            return info.engines.keys().map(|name| (name.clone(), None)).collect();
        }

        let elapsed_ns = self.read_ns.map(|before_ns| info.read_ns.saturating_sub(before_ns));
        let mut times = EngineTimes::new();
        for (name, now) in &info.engines {
            // An engine that fdinfo did not list before had done nothing.
            let peak = self.peaks.entry(name.clone()).or_default();
            let busy_ns = busy_since(peak, now, elapsed_ns);
            *peak = EngineCounters {
                busy_ns: peak.busy_ns.max(now.busy_ns),
                cycles: peak.cycles.max(now.cycles),
                ..*now
            };
            let in_interval =
                busy_ns.filter(|&busy_ns| self.is_in_interval(busy_ns, now, client, interval_ns));
            times.insert(name.clone(), in_interval);
        }
        self.read_ns = Some(info.read_ns);
        self.missed_reading = client.resting;
        times
    }

    /// Whether all of a counter's rise is work of the latest interval.
    fn is_in_interval(
        &self,
        busy_ns: u64,
        engine: &EngineCounters,
        client: &ClientReading,
        interval_ns: Option<u64>,
    ) -> bool {
        let Some(interval_ns) = interval_ns else { return false };
        if busy_ns == 0 {
            return true;
        }
        if self.read_ns.is_some() {
            return !self.missed_reading;
        }

        // A first reading has the client's whole past, so the client must be new.
        if client.freshness != Freshness::New {
            return false;
        }
        // The probes saw a closed client being opened. Its totals can come late, so they may
        // be more than one interval holds.
        let possible_ns = interval_ns.saturating_mul(engine.capacity.unwrap_or(1));
        client.closed || busy_ns / NEW_CLIENT_SLACK <= possible_ns
    }
}

/// The engine time since the peak. A driver that gives no time gives cycles, and those are
/// set against the GPU's clock or, failing that, against its highest rate.
fn busy_since(peak: &EngineCounters, now: &EngineCounters, elapsed_ns: Option<u64>) -> Option<u64> {
    if let Some(busy_ns) = now.busy_ns {
        return Some(busy_ns.saturating_sub(peak.busy_ns.unwrap_or(0)));
    }
    let busy_cycles = now.cycles?.saturating_sub(peak.cycles.unwrap_or(0));
    if let Some(clock_now) = now.total_cycles {
        if busy_cycles == 0 {
            return Some(0);
        }
        if let Some(clock_before) = peak.total_cycles
            && let Some(elapsed_ns) = elapsed_ns
        {
            return cycles_to_ns(busy_cycles, clock_now.checked_sub(clock_before)?, elapsed_ns);
        }
    }
    cycles_to_ns(busy_cycles, now.max_hertz?, SECOND_NS)
}

/// How long `cycles` take on a clock that makes `span_cycles` in `span_ns`.
fn cycles_to_ns(cycles: u64, span_cycles: u64, span_ns: u64) -> Option<u64> {
    let ns = (u128::from(cycles) * u128::from(span_ns)).checked_div(u128::from(span_cycles))?;
    u64::try_from(ns).ok()
}
