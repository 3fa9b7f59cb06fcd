//! Works out the time that ROCm's processes spent on the copy engines, from KFD's counters.

use std::collections::BTreeMap;

use crate::model::numbers::percent_in_thousandths;
use crate::model::{Load, Source};
use crate::sample::{ContextReading, ProcessId};

/// The engine under which the copies are shown. They bypass the kernel's rings, so they are kept
/// apart from the engine `dma`.
pub const COPY_ENGINE: &str = "sdma";
/// A copy counts only when it ends, so an interval may get this much time from before it.
const LONGEST_COPY_NS: u64 = 1_000_000_000;

/// The highest value that each process's counter has had, if it was read at the previous tick.
#[derive(Clone, Default)]
pub struct CopyCounters {
    peaks_ns: BTreeMap<ProcessId, u64>,
}

impl CopyCounters {
    /// Returns the load of each process whose copies are counted.
    pub fn advance(
        &mut self,
        contexts: &[&ContextReading],
        interval_ns: Option<u64>,
    ) -> BTreeMap<ProcessId, Load> {
        let before = std::mem::take(&mut self.peaks_ns);
        let mut loads = BTreeMap::new();
        for context in contexts {
            let Some(rocm) = &context.rocm else { continue };
            let Some(counter_ns) = rocm.copy_ns else { continue };
            // The counter dips when a queue is destroyed while KFD reads it.
            let before_ns = before.get(&context.process).copied();
            let mut peak_ns = counter_ns.max(before_ns.unwrap_or(0));

            let mut load = Load::default();
            if let Some(before_ns) = before_ns
                && let Some(interval_ns) = interval_ns
            {
                let engines = rocm.copy_engines.unwrap_or(1).max(1);
                // Each queue has a counter of its own, and KFD adds them up.
                let counters = engines.max(context.queues.map_or(0, u64::from));
                let most_ns = interval_ns.saturating_add(LONGEST_COPY_NS).saturating_mul(counters);
                if counter_ns.abs_diff(before_ns) <= most_ns {
                    load = load_of(peak_ns - before_ns, interval_ns, engines);
                } else {
                    // The counters lie in the process's own memory, so they can hold anything.
                    peak_ns = counter_ns;
                }
            }
            self.peaks_ns.insert(context.process, peak_ns);
            // Not every chip's firmware counts, so a counter that has never moved proves nothing.
            if peak_ns > 0 {
                loads.insert(context.process, load);
            }
        }
        loads
    }
}

pub fn load_of(busy_ns: u64, interval_ns: u64, engines: u64) -> Load {
    let fraction = busy_ns as f64 / interval_ns as f64 / engines as f64;
    Load {
        busy_ns: Some(busy_ns),
        busy_percent: Some(percent_in_thousandths(fraction.min(1.0))),
        source: Some(Source::Kfd),
        sampled: false,
    }
}

#[cfg(test)]
mod tests {
    use crate::model::Snapshot;
    use crate::model::tests::{Bench, CARD, id};
    use crate::sample::{ContextReading, RocmReading};

    const MS: u64 = 1_000_000;

    /// One second passes on a GPU with two copy engines.
    fn tick(bench: &mut Bench, counter_ms: u64) -> Snapshot {
        let rocm = RocmReading {
            copy_ns: Some(counter_ms * MS),
            copy_engines: Some(2),
            ..RocmReading::default()
        };
        bench.sample.contexts = vec![ContextReading {
            process: id(5),
            device: CARD.into(),
            queues: Some(1),
            rocm: Some(rocm),
            ..ContextReading::default()
        }];
        bench.tick()
    }

    fn copy_percent(snapshot: &Snapshot) -> Option<f64> {
        snapshot.processes[0].engines.get("sdma")?.load.busy_percent
    }

    #[test]
    fn copy_time_is_the_rise_of_the_counter_over_all_engines() {
        let mut bench = Bench::running("amdgpu");
        assert_eq!(copy_percent(&tick(&mut bench, 700)), None, "the first reading covers a life");
        let snapshot = tick(&mut bench, 1300);
        assert_eq!(copy_percent(&snapshot), Some(30.0));
        assert_eq!(snapshot.devices[0].engines["sdma"].load.busy_ns, Some(600 * MS));
        assert_eq!(copy_percent(&tick(&mut bench, 1200)), Some(0.0), "a dip");
        assert_eq!(copy_percent(&tick(&mut bench, 1500)), Some(10.0));
    }

    #[test]
    fn a_counter_that_stands_at_zero_or_jumps_is_unknown() {
        let mut bench = Bench::running("amdgpu");
        tick(&mut bench, 0);
        assert_eq!(copy_percent(&tick(&mut bench, 0)), None);
        assert_eq!(copy_percent(&tick(&mut bench, 200)), Some(10.0));
        assert_eq!(copy_percent(&tick(&mut bench, 9_000_000)), None);
        assert_eq!(copy_percent(&tick(&mut bench, 400)), None);
        assert_eq!(copy_percent(&tick(&mut bench, 800)), Some(20.0));
    }
}
