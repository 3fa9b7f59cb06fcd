//! What one command did on the GPU: samples and instants in, a [`Report`] out.

mod report;
mod tally;

use std::collections::VecDeque;
use std::ops::Range;

pub use report::*;
use tally::Tally;

use super::busy::Mine;
use super::energy::{Rail, Rails};
use super::{Filter, Model, SCHEMA};
use crate::sample::{Sample, Text};

pub const MOST_PHASES: usize = 10_000;
/// What comes before the first phase is one, unless it is shorter and leaves the GPU alone.
const LONGEST_PRELUDE_NS: u64 = 1_000_000_000;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Instant {
    BaselineBegins,
    RunBegins,
    Phase(String),
    /// The command says that it has made so many more.
    Units(f64),
    /// Ends a run or a baseline.
    End {
        exit_code: i32,
    },
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The command's processes.
    pub mine: Mine,
    pub filter: Filter,
    /// How many tokens, frames or the like a run makes.
    pub units: Option<f64>,
    pub baseline_limit_watts: f64,
    pub interval_ns: u64,
}

#[derive(Default)]
pub struct Stopwatch {
    plan: Plan,
    model: Model,
    rails: Rails,
    /// Each takes effect after the first sample that is no older.
    pending: VecDeque<(u64, Instant)>,
    sampled_ns: u64,
    baselines: Vec<Stretch>,
    runs: Vec<(Stretch, Vec<Stretch>, i32)>,
    notes: Vec<Text>,
    lost_events: u64,
}

#[derive(Default)]
struct Stretch {
    name: Option<String>,
    span: Range<u64>,
    is_open: bool,
    units: Option<f64>,
    tally: Tally,
}

impl Stopwatch {
    pub fn new(plan: Plan) -> Self {
        Self { plan, ..Self::default() }
    }

    pub fn at(&mut self, ns: u64, instant: Instant) {
        match (&instant, self.pending.back_mut()) {
            // They need no sample of their own, only their place among the phases.
            (Instant::Units(more), Some((_, Instant::Units(units)))) => *units += more,
            (Instant::Units(_), _) => self.pending.push_back((0, instant)),
            _ => {
                self.rails.remember(ns);
                self.pending.push_back((ns, instant));
            }
        }
        self.catch_up();
    }

    /// As [`at`](Self::at), for an instant just after the latest sample.
    pub fn begin(&mut self, ns: u64, instant: Instant) {
        self.sampled_ns = self.sampled_ns.max(ns);
        self.at(ns, instant);
    }

    pub fn has_units(&self) -> bool {
        self.runs.iter().any(|(whole, ..)| whole.units.or(self.plan.units).is_some())
    }

    pub fn sampled_ns(&self) -> u64 {
        self.sampled_ns
    }

    pub fn add(&mut self, sample: Sample) {
        self.rails.add(&sample);
        let mut snapshot = self.model.update(sample);
        self.plan.filter.apply(&mut snapshot);
        self.rails.all.retain(|id, rail| {
            !rail.is_device
                || self.plan.filter.devices.is_empty()
                || snapshot.devices.iter().any(|device| device.id == *id)
        });
        let Self { plan, baselines, runs, .. } = self;
        let of_run = runs
            .last_mut()
            .into_iter()
            .flat_map(|(whole, phases, _)| phases.last_mut().into_iter().chain([whole]));
        for stretch in
            baselines.last_mut().into_iter().chain(of_run).filter(|stretch| stretch.is_open)
        {
            stretch.tally.add(&snapshot, plan);
        }
        self.lost_events += snapshot.lost_events;
        snapshot.notes.iter().for_each(|note| self.note(note.clone()));
        self.sampled_ns = snapshot.monotonic_ns;
        self.catch_up();
    }

    pub fn note(&mut self, note: Text) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether samples and sensors have all got past a time.
    pub fn reaches(&self, ns: u64) -> bool {
        self.sampled_ns >= ns && self.rails.reach(ns)
    }

    fn catch_up(&mut self) {
        while let Some((ns, instant)) = self.pending.pop_front_if(|(ns, _)| *ns <= self.sampled_ns)
        {
            let begun = |name| Stretch { name, span: ns..ns, is_open: true, ..Stretch::default() };
            let end = |stretch: &mut Stretch| {
                if std::mem::take(&mut stretch.is_open) {
                    stretch.span.end = ns.max(stretch.span.start);
                }
            };
            match (instant, self.runs.last_mut().filter(|(whole, ..)| whole.is_open)) {
                (Instant::BaselineBegins, _) => self.baselines.push(begun(None)),
                (Instant::RunBegins, _) => self.runs.push((begun(None), vec![begun(None)], 0)),
                (Instant::Phase(_), Some((_, phases, _))) if phases.len() > MOST_PHASES => {
                    self.note(
                        format!("the last of {MOST_PHASES} phases includes all later ones").into(),
                    );
                }
                (Instant::Phase(name), Some((_, phases, _))) => {
                    phases.last_mut().into_iter().for_each(end);
                    phases.push(begun(Some(name)));
                }
                (Instant::Units(units), Some((whole, phases, _))) => {
                    phases
                        .last_mut()
                        .into_iter()
                        .chain([whole])
                        .for_each(|stretch| *stretch.units.get_or_insert(0.0) += units);
                }
                (Instant::End { exit_code }, Some((whole, phases, code))) => {
                    phases.last_mut().into_iter().chain([whole]).for_each(end);
                    *code = exit_code;
                }
                (Instant::End { .. }, None) => self.baselines.last_mut().into_iter().for_each(end),
                _ => {}
            }
        }
    }

    /// `None` if nothing ran.
    pub fn finish(mut self, command: Vec<String>) -> Option<Report> {
        if self.rails.all.values().all(|rail| rail.is_device) {
            self.note("the CPU's energy is missing: this machine shows no RAPL counters".into());
        }
        let run = |(whole, phases, exit_code): &(Stretch, Vec<Stretch>, i32)| {
            let is_phase = |phase: &&Stretch| {
                phase.name.is_some()
                    || (phases.len() > 1
                        && (phase.tally.did_work()
                            || phase.span.end - phase.span.start >= LONGEST_PRELUDE_NS))
            };
            let phase = |phase: &Stretch| Phase {
                name: phase.name.clone().unwrap_or("(start)".into()),
                window: self.window(phase, phase.units),
            };
            Run {
                exit_code: *exit_code,
                window: self.window(whole, whole.units.or(self.plan.units)),
                phases: phases.iter().filter(is_phase).map(phase).collect(),
            }
        };
        let runs: Vec<Run> = self.runs.iter().map(run).collect();
        let last = runs.last()?.clone();
        let whole = runs.len() - usize::from(last.exit_code != 0);
        if runs.len() > 1 && whole < runs.len() {
            self.note(
                format!(
                    "run {} ended with {}, and is left out of the summary",
                    runs.len(),
                    last.exit_code
                )
                .into(),
            );
        }
        let (summary, runs) =
            if runs.len() > 1 { (summarise(&runs[..whole]), runs) } else { Default::default() };
        Some(Report {
            schema: SCHEMA,
            command,
            last,
            runs,
            summary,
            lost_events: self.lost_events,
            notes: self.notes,
        })
    }

    fn window(&self, stretch: &Stretch, units: Option<f64>) -> Window {
        let mut window = stretch.tally.window(stretch.span.end - stretch.span.start);
        window.units = units;
        window.energy = self
            .rails
            .all
            .iter()
            .map(|(name, rail)| self.energy(name, rail, stretch, units))
            .collect();
        window.energy.sort_by_key(|energy| !self.rails.all[&energy.rail].is_device);
        window
    }

    fn energy(&self, name: &Text, rail: &Rail, stretch: &Stretch, units: Option<f64>) -> Energy {
        let seconds = |span: &Range<u64>| (span.end - span.start) as f64 / 1e9;
        let mut energy = Energy { rail: name.clone(), covers: rail.covers, ..Energy::default() };
        let measured = match rail.between(&stretch.span) {
            Ok(measured) => measured,
            Err(reason) => return Energy { not_measured: Some(reason), ..energy },
        };
        let per = |joules: f64, count: f64| (count > 0.0).then(|| joules / count);
        (energy.joules, energy.method) = (Some(measured.joules), Some(measured.method));
        energy.mean_watts = per(measured.joules, seconds(&stretch.span));
        energy.joules_per_unit = units.and_then(|units| per(measured.joules, units));
        energy.shorter_than_update = stretch.span.end - stretch.span.start < measured.period_ns;
        energy.estimated_own_joules =
            stretch.tally.own_share(name).map(|share| share * measured.joules);

        let idle_watts =
            |idle: &Stretch| per(rail.between(&idle.span).ok()?.joules, seconds(&idle.span));
        if let [before, after] = &self.baselines[..] {
            (energy.idle_before_watts, energy.idle_after_watts) =
                (idle_watts(before), idle_watts(after));
            let Some((first, second)) = energy.idle_before_watts.zip(energy.idle_after_watts)
            else {
                return Energy { net_unreliable: Some("a baseline was not measured"), ..energy };
            };
            let net_joules = measured.joules - first.midpoint(second) * seconds(&stretch.span);
            energy.net_joules = Some(net_joules);
            energy.net_mean_watts = per(net_joules, seconds(&stretch.span));
            energy.net_joules_per_unit = units.and_then(|units| per(net_joules, units));
            let device = Some(name).filter(|_| rail.is_device);
            energy.net_unreliable =
                if [before, stretch, after].iter().any(|stretch| stretch.tally.had_company(device))
                {
                    Some("others used the GPU")
                } else {
                    ((first - second).abs() > self.plan.baseline_limit_watts)
                        .then_some("the two baselines differ")
                };
        }
        energy
    }
}
