//! Series by container, unit, user or process, under a cap.

use std::collections::BTreeMap;

use super::catalogue::{MEMORY, OVERFLOWS, SERIES};
use super::format::{Metric, Page, join, labels};
use crate::model::Process;

const OVERFLOW: &str = "[other]";
/// When room is short, series make way that have been without a process for this long.
const STALE_AFTER_NS: u64 = 15 * 60 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[non_exhaustive]
pub enum Label {
    Container,
    Pod,
    Unit,
    SlurmJob,
    User,
    Name,
    Pid,
}

pub struct Workloads {
    by: Vec<Label>,
    most_series: usize,
    /// Each with its value, and when it was last given one.
    series: BTreeMap<(Metric, String), (f64, u64)>,
    overflows: u64,
    now_ns: u64,
}

impl Label {
    fn of(self, process: Option<&Process>) -> (&'static str, String) {
        let (name, value): (_, fn(&Process) -> Option<String>) = match self {
            Self::Container => ("container", |process| process.container()),
            Self::Pod => ("pod", |process| {
                process.identity.pod_name.clone().or(process.identity.pod_uid.clone())
            }),
            Self::Unit => ("unit", |process| process.identity.unit.clone()),
            Self::SlurmJob => {
                ("slurm_job", |process| Some(process.identity.slurm_job?.to_string()))
            }
            Self::User => ("user", Process::user_or_uid),
            Self::Name => ("name", |process| Some(process.name.as_ref()?.to_string())),
            Self::Pid => ("pid", |process| Some(process.pid.to_string())),
        };
        (name, process.map_or(OVERFLOW.into(), |process| value(process).unwrap_or_default()))
    }
}

impl Workloads {
    pub fn new(mut by: Vec<Label>, most_series: usize) -> Self {
        // A pid alone says nothing once its process is gone.
        by.extend(by.contains(&Label::Pid).then_some(Label::Name));
        by.sort();
        by.dedup();
        Self { by, most_series, series: BTreeMap::new(), overflows: 0, now_ns: 0 }
    }

    pub fn begin(&mut self, now_ns: u64) {
        self.now_ns = now_ns;
        let is_full = self.series.len() >= self.most_series;
        self.series.retain(|(metric, labels), (_, used_ns)| {
            *metric != MEMORY
                && (!is_full
                    || now_ns.saturating_sub(*used_ns) < STALE_AFTER_NS
                    || labels.contains(OVERFLOW))
        });
    }

    /// `place`: the device and the like.
    pub fn add(&mut self, metric: Metric, place: &str, process: &Process, amount: Option<f64>) {
        let Some(amount) = amount else { return };
        let key = |process| {
            let pairs: Vec<_> = self.by.iter().map(|label| label.of(process)).collect();
            (
                metric,
                join(place, &labels(pairs.iter().map(|(name, value)| (*name, value.as_str())))),
            )
        };
        let mut own = key(Some(process));
        if self.series.len() >= self.most_series && !self.series.contains_key(&own) {
            own = key(None);
            self.overflows += 1;
        }
        let (value, used_ns) = self.series.entry(own).or_default();
        (*value, *used_ns) = (*value + amount, self.now_ns);
    }

    pub fn write(&self, page: &mut Page) {
        self.series
            .iter()
            .for_each(|((metric, labels), (value, _))| page.add(*metric, labels, *value));
        page.add(SERIES, "", self.series.len() as f64);
        page.add(OVERFLOWS, "", self.overflows as f64);
    }
}
