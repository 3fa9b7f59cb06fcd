//! Flattens a run into a list of figures, and works out how each figure varies over several runs.
//!
//! The figures are found by serialising the parts of a run to JSON and picking fields by name. A
//! figure therefore always has the same name as in the JSON report.

use serde::Serialize;
use serde_json::Value;

use super::{Energy, Run, Window};
use crate::sample::Indexer;

/// A field is a figure if its name ends in a unit of measure or in the name of something counted.
const FIGURE_ENDINGS: [&str; 15] = [
    "_ns",
    "_bytes",
    "_percent",
    "joules",
    "_watts",
    "_unit",
    "_per_second",
    "gpus",
    "jobs",
    "units",
    "processes",
    "launches",
    "allocations",
    "frees",
    "syncs",
];
/// A field is also a figure if its name begins like this, as `bytes_to_device` does.
const FIGURE_PREFIX: &str = "bytes_";
/// These figures are exact even if some of the command's work was missed.
const ALWAYS_EXACT: [&str; 3] = ["duration_ns", "units", "units_per_second"];

/// Identifies a figure, so that its values in different runs can be matched.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Label {
    /// `None` for the whole command.
    pub phase: Option<String>,
    /// What the figure is of, such as `command`, `engine gfx`, `device 0000:03:00.0`,
    /// `other firefox`, `rail package-0` or `total`.
    pub subject: String,
    /// Its name in JSON.
    pub figure: String,
}

/// One number of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Figure {
    pub label: Label,
    pub value: Option<f64>,
    pub is_estimate: bool,
    /// Why it is missing or in doubt.
    pub remark: Option<&'static str>,
}

/// How one figure varied over several runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Spread {
    #[serde(flatten)]
    pub label: Label,
    /// How many values there were. That is one for each run, unless a phase's name repeats.
    pub count: u64,
    pub mean: f64,
    /// `None` for a single value.
    pub standard_deviation: Option<f64>,
    pub least: f64,
    pub most: f64,
    /// Whether any of the values is an estimate or in doubt.
    pub estimate: bool,
}

impl Run {
    /// The figures of the whole run, and then those of each phase.
    pub fn figures(&self) -> Vec<Figure> {
        let mut figures = Vec::new();
        for subject in subjects_of(&self.window) {
            subject.add_figures(None, &mut figures);
        }
        for phase in &self.phases {
            for subject in subjects_of(&phase.window) {
                subject.add_figures(Some(&phase.name), &mut figures);
            }
        }
        figures
    }
}

/// Something in a window that has figures.
struct Subject<'a> {
    name: String,
    fields: Value,
    is_estimate: bool,
    /// Set only where there are figures of energy, which can have remarks.
    energy: Option<&'a Energy>,
}

fn subjects_of(window: &Window) -> Vec<Subject<'_>> {
    let is_incomplete = !window.complete;
    let mut subjects =
        vec![Subject { is_estimate: is_incomplete, ..Subject::new("command".into(), window) }];
    if let Some(api) = &window.api {
        subjects.push(Subject { is_estimate: is_incomplete, ..Subject::new("api".into(), api) });
    }
    if let Some(summary) = &window.kernel_summary {
        let is_estimate = !summary.complete;
        subjects.push(Subject { is_estimate, ..Subject::new("kernels".into(), summary) });
    }
    for (name, engine) in &window.engines {
        let is_estimate = is_incomplete || engine.is_estimate();
        subjects.push(Subject { is_estimate, ..Subject::new(format!("engine {name}"), engine) });
    }
    for device in &window.devices {
        subjects.push(Subject::new(format!("device {}", device.id), device));
    }
    for other in &window.others {
        let name = format!("other {}", other.name.as_deref().unwrap_or_default());
        subjects.push(Subject { is_estimate: other.sampled, ..Subject::new(name, other) });
    }
    for energy in &window.energy {
        let name = format!("rail {}", energy.rail);
        subjects.push(Subject { energy: Some(energy), ..Subject::new(name, energy) });
    }
    if let Some(total) = &window.total {
        let subject = Subject::new("total".into(), total);
        subjects.push(Subject { energy: Some(&total.energy), ..subject });
    }
    subjects
}

impl Subject<'_> {
    fn new(name: String, fields: &impl Serialize) -> Self {
        let fields = serde_json::to_value(fields).unwrap_or_default();
        Self { name, fields, is_estimate: false, energy: None }
    }

    fn add_figures(&self, phase: Option<&str>, figures: &mut Vec<Figure>) {
        let Some(fields) = self.fields.as_object() else { return };
        for (field, value) in fields {
            if !is_figure(field) {
                continue;
            }
            let label = Label {
                phase: phase.map(String::from),
                subject: self.name.clone(),
                figure: field.clone(),
            };
            figures.push(Figure {
                label,
                value: value.as_f64(),
                is_estimate: self.is_estimated(field),
                remark: self.remark_on(field),
            });
        }
    }

    fn is_estimated(&self, field: &str) -> bool {
        field.starts_with("estimated") || (self.is_estimate && !ALWAYS_EXACT.contains(&field))
    }

    fn remark_on(&self, field: &str) -> Option<&'static str> {
        let energy = self.energy?;
        if field.starts_with("net_") {
            energy.remark().or(energy.net_unreliable)
        } else if field.contains("joules") || field.ends_with("_watts") {
            energy.remark()
        } else {
            None
        }
    }
}

fn is_figure(field: &str) -> bool {
    field.starts_with(FIGURE_PREFIX) || FIGURE_ENDINGS.iter().any(|ending| field.ends_with(ending))
}

/// The values that one figure had. There is at least one.
#[derive(Default)]
struct FigureValues {
    values: Vec<f64>,
    is_estimate: bool,
}

/// Returns the spread of each figure that is known in any run, in the order of first appearance.
pub fn summarise(runs: &[Run]) -> Vec<Spread> {
    let mut labels = Indexer::default();
    let mut all_series: Vec<FigureValues> = Vec::new();
    for figure in runs.iter().flat_map(Run::figures) {
        let Some(value) = figure.value else { continue };
        let index = labels.place(figure.label) as usize;
        // A label that is new gets the next index.
        if index == all_series.len() {
            all_series.push(FigureValues::default());
        }
        let series = &mut all_series[index];
        series.values.push(value);
        series.is_estimate |= figure.is_estimate || figure.remark.is_some();
    }
    labels.list.into_iter().zip(all_series).map(|(label, series)| series.spread(label)).collect()
}

impl FigureValues {
    fn spread(self, label: Label) -> Spread {
        let values = self.values;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Spread {
            label,
            count: values.len() as u64,
            mean,
            standard_deviation: (values.len() > 1).then(|| (squares / (count - 1.0)).sqrt()),
            least: values.iter().copied().fold(f64::INFINITY, f64::min),
            most: values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            estimate: self.is_estimate,
        }
    }
}
