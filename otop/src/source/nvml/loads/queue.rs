//! Hands the driver's samples out to otop's ticks.
//!
//! The two keep different beats, so a tick may see no new sample, or several. The samples therefore
//! wait in a queue, and each tick takes as much time from it as the tick lasted. A sample's turn
//! begins when the driver has taken it, so the figures are one sample behind. If the queue runs dry
//! because an answer is late, the latest load fills in.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Engine, LoadNews, Percents, Stretch};
use crate::sample::{ContextReading, Text};
use crate::source::nvml::report::GpuReport;

/// The queue keeps at most this many periods for later ticks. More builds up only when an answer is
/// late, and the ticks that missed it have been filled in already.
const MOST_PERIODS_QUEUED: u64 = 2;
/// A process's last work has left the queue this many periods after the process has left the GPU.
const PERIODS_TO_LINGER: u64 = MOST_PERIODS_QUEUED + 1;

pub struct LoadQueue {
    stretches: VecDeque<Stretch>,
    /// The stretch that the latest tick ended in.
    latest: Stretch,
    previous_tick_ns: Option<u64>,
    /// Nothing is taken from the queue before this time, at which its first sample is due.
    opens_ns: u64,
    /// The processes that NVML lists, and those that may still have work in the queue.
    recent: BTreeMap<u32, RecentProcess>,
    /// Whether otop is in a container. There, the samples may have the host's pids while NVML's
    /// lists of processes have the container's.
    pids_may_differ: bool,
}

struct RecentProcess {
    context: ContextReading,
    /// The time of the first tick at which NVML no longer listed it.
    left_ns: Option<u64>,
}

/// The mean loads in one tick.
#[derive(Default)]
struct TickLoads {
    device: Percents,
    by_pid: BTreeMap<u32, Percents>,
    garbled: BTreeSet<u32>,
    /// For a part of the tick, nothing is known of the processes.
    lacks_processes: bool,
}

impl LoadQueue {
    pub fn new(in_host_namespace: bool) -> Self {
        Self {
            stretches: VecDeque::new(),
            latest: Stretch::default(),
            previous_tick_ns: None,
            opens_ns: 0,
            recent: BTreeMap::new(),
            pids_may_differ: !in_host_namespace,
        }
    }

    /// Takes the news out of a report, and puts in the loads of the tick that ends at `now_ns`.
    pub fn add_loads(&mut self, report: &mut GpuReport, now_ns: u64) {
        let Some(news) = report.load_news.take() else {
            *self = Self::new(!self.pids_may_differ);
            return;
        };
        let linger_ns = PERIODS_TO_LINGER * news.period_ns;
        let loads = self.take_tick(news, now_ns);
        self.note_processes(report, now_ns);

        report.device.load_percent = loads.device.get(&Engine::Sm).copied().map(rounded);
        report.device.sampled_percent = by_name(&loads.device);

        // A process without a sample had no load, unless its samples may be under another pid.
        let has_unlisted_pids = loads.by_pid.keys().any(|pid| !self.recent.contains_key(pid));
        let may_lack_samples = loads.lacks_processes || (self.pids_may_differ && has_unlisted_pids);
        let idle: Percents = Engine::ALL.into_iter().map(|engine| (engine, 0.0)).collect();
        let loads_of = |pid: u32| {
            // Under NVIDIA's Multi-Process Service (MPS), a server submits the work of other
            // processes and is charged their load. They have no samples even when they are busy.
            let is_unknown =
                may_lack_samples || loads.garbled.contains(&pid) || report.mps_users.contains(&pid);
            match loads.by_pid.get(&pid) {
                Some(percents) => Some(by_name(percents)),
                None if is_unknown => None,
                None => Some(by_name(&idle)),
            }
        };

        for (&pid, context) in &mut report.contexts {
            context.sampled_percent = loads_of(pid);
        }
        self.recent.retain(|&pid, process| {
            let Some(left_ns) = process.left_ns else { return true };
            let may_have_more = now_ns.saturating_sub(left_ns) < linger_ns;
            let has_worked = loads.by_pid.get(&pid).is_some_and(|percents| *percents != idle);
            if may_have_more || has_worked {
                let mut context = process.context.clone();
                context.memory_bytes = None;
                context.sampled_percent = loads_of(pid);
                report.former_contexts.insert(pid, context);
            }
            may_have_more
        });
    }

    fn note_processes(&mut self, report: &GpuReport, now_ns: u64) {
        for process in self.recent.values_mut() {
            process.left_ns.get_or_insert(now_ns);
        }
        for (&pid, context) in &report.contexts {
            self.recent.insert(pid, RecentProcess { context: context.clone(), left_ns: None });
        }
    }

    fn take_tick(&mut self, news: LoadNews, now_ns: u64) -> TickLoads {
        // A tick counts as at least 1 ns, so that even the first one has a load.
        let tick_ns = now_ns.saturating_sub(self.previous_tick_ns.unwrap_or(now_ns)).max(1);
        self.previous_tick_ns = Some(now_ns);
        self.stretches.extend(news.stretches);
        if let Some(due_ns) = news.next_due_ns {
            self.opens_ns = due_ns;
            self.latest = self.stretches.pop_back().unwrap_or_default();
            self.stretches.clear();
        }

        let mut loads = TickLoads::default();
        let mut missing_ns = tick_ns.min(now_ns.saturating_sub(self.opens_ns));
        if missing_ns < tick_ns {
            loads.add(&self.latest, (tick_ns - missing_ns) as f64 / tick_ns as f64);
        }

        let lengths_ns = self.stretches.iter().map(|stretch| stretch.length_ns);
        let queued_ns = lengths_ns.fold(0, u64::saturating_add);
        let mut excess_ns =
            queued_ns.saturating_sub(tick_ns + MOST_PERIODS_QUEUED * news.period_ns);
        while excess_ns > 0 {
            excess_ns -= self.advance(excess_ns);
        }

        while missing_ns > 0 {
            let taken_ns = self.advance(missing_ns);
            if taken_ns > 0 {
                loads.add(&self.latest, taken_ns as f64 / tick_ns as f64);
            }
            missing_ns -= taken_ns;
        }
        loads
    }

    /// Takes up to `most_ns` of one stretch, which becomes `latest`. Returns the time taken.
    fn advance(&mut self, most_ns: u64) -> u64 {
        let Some(next) = self.stretches.front_mut() else { return most_ns };
        let taken_ns = next.length_ns.min(most_ns);
        next.length_ns -= taken_ns;
        self.latest = next.clone();
        if next.length_ns == 0 {
            self.stretches.pop_front();
        }
        taken_ns
    }
}

impl TickLoads {
    /// Adds a stretch that makes up this fraction of the tick.
    fn add(&mut self, stretch: &Stretch, fraction: f64) {
        add_part(&mut self.device, &stretch.device, fraction);
        let Some(processes) = &stretch.processes else {
            self.lacks_processes = true;
            return;
        };
        for (&pid, percents) in &processes.by_pid {
            add_part(self.by_pid.entry(pid).or_default(), percents, fraction);
        }
        self.garbled.extend(&processes.garbled);
    }
}

fn add_part(sums: &mut Percents, percents: &Percents, fraction: f64) {
    for (&engine, percent) in percents {
        *sums.entry(engine).or_default() += percent * fraction;
    }
}

fn by_name(percents: &Percents) -> BTreeMap<Text, f64> {
    percents.iter().map(|(engine, &percent)| (engine.name().into(), rounded(percent))).collect()
}

/// Rounds down to thousandths, so that the processes cannot come to more than their device. The
/// small addition keeps a sum such as 89.99999999 at 90.
fn rounded(percent: f64) -> f64 {
    (percent * 1e3 + 1e-6).floor() / 1e3
}

#[cfg(test)]
mod tests {
    use super::super::ProcessLoads;
    use super::*;

    const MS: u64 = 1_000_000;
    const PERIOD_MS: u64 = 167;
    const PID: u32 = 7;

    fn sample(percent: f64) -> Stretch {
        let device = Percents::from([(Engine::Sm, percent)]);
        let by_pid = BTreeMap::from([(PID, device.clone())]);
        let processes = Some(ProcessLoads { by_pid, garbled: BTreeSet::new() });
        Stretch { length_ns: PERIOD_MS * MS, device, processes }
    }

    /// The busy milliseconds of a process that fills every sixth sample from the 30th to the 330th,
    /// and then leaves the GPU. The reports of the ticks in `late` come one tick later.
    fn busy_ms(interval_ms: u64, late: impl Fn(u64) -> bool) -> f64 {
        let mut queue = LoadQueue::new(true);
        let mut fetched = 0;
        let mut sum = 0.0;
        for tick in 0..70_000 / interval_ms {
            let now_ms = tick * interval_ms;
            let mut news =
                LoadNews { stretches: Vec::new(), period_ns: PERIOD_MS * MS, next_due_ns: None };
            if tick == 0 {
                news.next_due_ns = Some(PERIOD_MS * MS);
                news.stretches.push(Stretch { length_ns: 0, ..sample(0.0) });
            }
            while !late(tick) && (fetched + 1) * PERIOD_MS <= now_ms {
                fetched += 1;
                let is_busy = (30..=330).contains(&fetched) && fetched % 6 == 0;
                news.stretches.push(sample(if is_busy { 100.0 } else { 0.0 }));
            }
            let mut report = GpuReport { load_news: Some(news), ..GpuReport::default() };
            if now_ms < 330 * PERIOD_MS {
                report.contexts.insert(PID, ContextReading::default());
            }
            queue.add_loads(&mut report, now_ms * MS);
            let context = report.contexts.get(&PID).or(report.former_contexts.get(&PID));
            if let Some(percents) = context.and_then(|context| context.sampled_percent.as_ref()) {
                sum += percents["sm"] / 100.0 * interval_ms as f64;
            }
        }
        sum
    }

    #[test]
    fn every_sample_counts_for_its_length_at_any_interval() {
        let true_ms = (51 * PERIOD_MS) as f64;
        for interval_ms in [10, 50, 100, 167, 250, 334, 1_000, 1_002, 2_000, 5_000] {
            let found_ms = busy_ms(interval_ms, |_| false);
            let error_ms = (found_ms - true_ms).abs();
            assert!(error_ms < 1.0, "{found_ms} ms at {interval_ms} ms");
        }
    }

    #[test]
    fn late_answers_do_not_leave_the_figures_behind_for_good() {
        // The process's last samples would come out of the queue after it has been forgotten.
        let found_ms = busy_ms(100, |tick| (10..35).contains(&tick));
        assert!((found_ms - (51 * PERIOD_MS) as f64).abs() < 1.0, "{found_ms} ms");
    }
}
