//! The spans of time that `otop stat` measures: each run of the command, the phases of a run, and
//! the baselines, in which the idle machine is measured for comparison.

use std::ops::Range;

use super::Plan;
use super::kernels::KernelInterval;
use super::totals::LapTotals;
use crate::model::Snapshot;

/// The prelude is the time before a run's first phase. A report lists it under this name.
const PRELUDE_NAME: &str = "(start)";
/// A prelude without GPU work is reported only if it lasted at least this long.
const LONG_PRELUDE_NS: u64 = 1_000_000_000;

/// A run, a phase or a baseline.
pub struct Lap {
    /// From the lap's start to its end. The range is empty until the lap has ended.
    pub span: Range<u64>,
    is_open: bool,
    /// How many items of work, such as tokens or frames, the command reported for `--units`.
    pub units: Option<f64>,
    pub totals: LapTotals,
}

impl Lap {
    pub fn begin(ns: u64) -> Self {
        Self { span: ns..ns, is_open: true, units: None, totals: LapTotals::default() }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn duration_ns(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// Adds an interval, unless the lap has ended.
    pub fn add(&mut self, snapshot: &Snapshot, plan: &Plan) {
        if self.is_open {
            self.totals.add(snapshot, plan);
        }
    }

    fn add_kernels(&mut self, kernels: &KernelInterval) {
        if self.is_open {
            self.totals.kernels.add(kernels, self.span.start);
        }
    }

    fn add_units(&mut self, units: f64) {
        *self.units.get_or_insert(0.0) += units;
    }

    pub fn end(&mut self, ns: u64) {
        if self.is_open {
            self.is_open = false;
            self.span.end = ns.max(self.span.start);
        }
    }
}

/// One run of the command, as a whole and phase by phase.
pub struct RunLaps {
    pub whole: Lap,
    /// The time before the first phase.
    prelude: Lap,
    phases: Vec<NamedLap>,
    pub exit_code: i32,
}

struct NamedLap {
    name: String,
    lap: Lap,
}

impl RunLaps {
    pub fn begin(ns: u64) -> Self {
        Self { whole: Lap::begin(ns), prelude: Lap::begin(ns), phases: Vec::new(), exit_code: 0 }
    }

    /// How many phases have begun. The prelude does not count.
    pub fn phase_count(&self) -> usize {
        self.phases.len()
    }

    fn current_phase(&mut self) -> &mut Lap {
        match self.phases.last_mut() {
            Some(phase) => &mut phase.lap,
            None => &mut self.prelude,
        }
    }

    pub fn add(&mut self, snapshot: &Snapshot, plan: &Plan) {
        self.whole.add(snapshot, plan);
        self.current_phase().add(snapshot, plan);
    }

    pub fn add_kernels(&mut self, kernels: &KernelInterval) {
        self.whole.add_kernels(kernels);
        self.current_phase().add_kernels(kernels);
    }

    pub fn add_units(&mut self, units: f64) {
        self.whole.add_units(units);
        self.current_phase().add_units(units);
    }

    pub fn begin_phase(&mut self, ns: u64, name: String) {
        self.current_phase().end(ns);
        self.phases.push(NamedLap { name, lap: Lap::begin(ns) });
    }

    pub fn end(&mut self, ns: u64, exit_code: i32) {
        self.whole.end(ns);
        self.current_phase().end(ns);
        self.exit_code = exit_code;
    }

    /// The phases with their names. A run without phases has no prelude either, since that
    /// would only repeat the whole.
    pub fn phases_to_report(&self) -> Vec<(&str, &Lap)> {
        let mut phases = Vec::new();
        let prelude_matters =
            self.prelude.totals.did_work() || self.prelude.duration_ns() >= LONG_PRELUDE_NS;
        if prelude_matters && !self.phases.is_empty() {
            phases.push((PRELUDE_NAME, &self.prelude));
        }
        for phase in &self.phases {
            phases.push((&phase.name, &phase.lap));
        }
        phases
    }
}
