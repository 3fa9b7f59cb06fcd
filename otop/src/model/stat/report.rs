//! The answer of `otop stat`: a JSON contract, and the same as a flat list of figures.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::model::energy::Method;
use crate::model::{Api, Source};
use crate::sample::{Indexer, Text};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub schema: u32,
    pub command: Vec<String>,
    #[serde(flatten)]
    pub last: Run,
    /// These two are empty unless it ran more than once.
    pub runs: Vec<Run>,
    pub summary: Vec<Spread>,
    pub lost_events: u64,
    pub notes: Vec<Text>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    pub exit_code: i32,
    #[serde(flatten)]
    pub window: Window,
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Phase {
    pub name: String,
    #[serde(flatten)]
    pub window: Window,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Window {
    pub duration_ns: u64,
    /// Otherwise some of the command's work may be missing, and its figures are lower bounds.
    pub complete: bool,
    /// How many of the command's processes used a GPU.
    pub processes: u64,
    pub jobs: Option<u64>,
    pub wait_ns: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub units: Option<f64>,
    /// With `--cuda`.
    pub api: Option<Api>,
    /// The command's, over all devices.
    pub engines: BTreeMap<Text, EngineFigures>,
    pub devices: Vec<DeviceFigures>,
    pub others: Vec<Other>,
    /// Rails can include each other, so there is no sum.
    pub energy: Vec<Energy>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct EngineFigures {
    pub busy_ns: Option<u64>,
    pub busy_percent: Option<f64>,
    pub source: Option<Source>,
    pub sampled: bool,
    pub jobs: Option<u64>,
    pub wait_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DeviceFigures {
    pub id: Text,
    pub name: Option<Text>,
    /// These five are of the whole device.
    pub least_memory_bytes: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub least_load_percent: Option<f64>,
    pub mean_load_percent: Option<f64>,
    pub peak_load_percent: Option<f64>,
    pub own_peak_memory_bytes: Option<u64>,
    pub others_busy_ns: Option<u64>,
    /// The command's.
    pub engines: BTreeMap<Text, EngineFigures>,
}

/// The other processes of one name.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Other {
    /// `None` if there were several.
    pub pid: Option<u32>,
    pub name: Option<Text>,
    pub device: Text,
    pub busy_ns: Option<u64>,
    pub sampled: bool,
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Energy {
    /// A device's id, or a zone of the CPU.
    pub rail: Text,
    pub covers: &'static str,
    pub method: Option<Method>,
    pub not_measured: Option<&'static str>,
    /// The window is shorter than the time between the sensor's updates.
    pub shorter_than_update: bool,
    pub joules: Option<f64>,
    pub mean_watts: Option<f64>,
    pub joules_per_unit: Option<f64>,
    /// `joules` by the command's share of the device's engine time.
    pub estimated_own_joules: Option<f64>,
    pub idle_before_watts: Option<f64>,
    pub idle_after_watts: Option<f64>,
    pub net_joules: Option<f64>,
    pub net_mean_watts: Option<f64>,
    pub net_joules_per_unit: Option<f64>,
    pub net_unreliable: Option<&'static str>,
}

/// Names a figure in every run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Label {
    /// `None` for the whole command.
    pub phase: Option<String>,
    /// `command`, `engine gfx`, `device 0000:03:00.0`, `other firefox` or `rail package-0`
    pub subject: String,
    /// Its name in JSON.
    pub figure: String,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Figure {
    pub label: Label,
    pub value: Option<f64>,
    pub is_estimate: bool,
    pub remark: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Spread {
    #[serde(flatten)]
    pub label: Label,
    /// How many values there were: one a run, unless a phase's name repeats.
    pub count: u64,
    pub mean: f64,
    pub standard_deviation: Option<f64>,
    pub least: f64,
    pub most: f64,
    pub estimate: bool,
}

impl EngineFigures {
    pub(super) const IDLE: Self = Self {
        busy_ns: Some(0),
        busy_percent: None,
        source: Some(Source::Ebpf),
        sampled: false,
        jobs: Some(0),
        wait_ns: Some(0),
    };

    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }
}

impl Energy {
    /// The gravest doubt about its figures.
    pub fn remark(&self) -> Option<&'static str> {
        self.not_measured
            .or(self.shorter_than_update.then_some("shorter than the sensor's update period"))
    }
}

impl Run {
    /// Every number with a unit in its name, and the counts.
    pub fn figures(&self) -> Vec<Figure> {
        const ENDINGS: [&str; 13] = [
            "_ns",
            "_bytes",
            "_percent",
            "joules",
            "_watts",
            "_unit",
            "jobs",
            "units",
            "processes",
            "launches",
            "allocations",
            "frees",
            "syncs",
        ];
        let mut figures = Vec::new();
        let phases = self.phases.iter().map(|phase| (Some(&phase.name), &phase.window));
        for (phase, window) in std::iter::once((None, &self.window)).chain(phases) {
            let mut add = |subject: String,
                           fields: serde_json::Result<serde_json::Value>,
                           is_estimate: bool,
                           energy: Option<&Energy>| {
                let fields = fields.unwrap_or_default();
                let is_figure = |(name, _): &(&String, _)| {
                    name.starts_with("bytes_")
                        || ENDINGS.iter().any(|ending| name.ends_with(ending))
                };
                for (name, value) in fields.as_object().into_iter().flatten().filter(is_figure) {
                    let remark = energy.and_then(|energy| {
                        energy
                            .remark()
                            .or(energy.net_unreliable.filter(|_| name.starts_with("net_")))
                    });
                    let label = Label {
                        phase: phase.cloned(),
                        subject: subject.clone(),
                        figure: name.clone(),
                    };
                    let is_estimate = (is_estimate
                        && !["duration_ns", "units"].contains(&name.as_str()))
                        || name.starts_with("estimated");
                    figures.push(Figure { label, value: value.as_f64(), is_estimate, remark });
                }
            };
            use serde_json::to_value;
            add("command".into(), to_value(window), !window.complete, None);
            window
                .api
                .iter()
                .for_each(|api| add("api".into(), to_value(api), !window.complete, None));
            for (name, engine) in &window.engines {
                add(
                    format!("engine {name}"),
                    to_value(engine),
                    engine.is_estimate() || !window.complete,
                    None,
                );
            }
            window.devices.iter().for_each(|device| {
                add(format!("device {}", device.id), to_value(device), false, None)
            });
            for other in &window.others {
                add(
                    format!("other {}", other.name.as_deref().unwrap_or_default()),
                    to_value(other),
                    other.sampled,
                    None,
                );
            }
            window.energy.iter().for_each(|energy| {
                add(format!("rail {}", energy.rail), to_value(energy), false, Some(energy))
            });
        }
        figures
    }
}

pub fn summarise(runs: &[Run]) -> Vec<Spread> {
    let (mut labels, mut values) = (Indexer::default(), HashMap::<u32, (Vec<f64>, bool)>::new());
    for Figure { label, value, is_estimate, remark } in runs.iter().flat_map(Run::figures) {
        let Some(value) = value else { continue };
        let (all, estimate) = values.entry(labels.place(label)).or_default();
        all.push(value);
        *estimate |= is_estimate || remark.is_some();
    }
    let spread = |(place, label)| {
        let (all, estimate) = values.remove(&place)?;
        let (count, mean) = (all.len() as f64, all.iter().sum::<f64>() / all.len() as f64);
        let squares: f64 = all.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Spread {
            label,
            count: count as u64,
            mean,
            standard_deviation: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()),
            least: all.iter().copied().reduce(f64::min)?,
            most: all.iter().copied().reduce(f64::max)?,
            estimate,
        })
    };
    (0..).zip(labels.list).filter_map(spread).collect()
}
