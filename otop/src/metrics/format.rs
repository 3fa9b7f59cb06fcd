//! OpenMetrics, and Prometheus's older text format, which differs in how counters are declared.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::text::is_unprintable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    OpenMetrics,
    Prometheus,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
}

/// A family's name without `otop_` and `_total`, its kind and its help.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric(pub &'static str, pub Kind, pub &'static str);

/// The samples of one scrape, by family.
#[derive(Default)]
pub struct Page(BTreeMap<Metric, String>);

impl Dialect {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// `a="1",b="2"`
pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut text = String::new();
    for (name, value) in pairs {
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        for character in value.chars() {
            match character {
                '\n' => text += "\\n",
                '"' | '\\' => text.extend(['\\', character]),
                // The formats have no escape for these, so the value spells one out.
                _ if is_unprintable(character) => {
                    _ = write!(text, "\\{}", character.escape_default())
                }
                _ => text.push(character),
            }
        }
        text.push('"');
    }
    text
}

pub fn join(first: &str, second: &str) -> String {
    [first, if first.is_empty() || second.is_empty() { "" } else { "," }, second].concat()
}

impl Page {
    /// Unknown has no sample.
    pub fn add(&mut self, metric: Metric, labels: &str, value: impl Into<Option<f64>>) {
        let suffix = if metric.1 == Kind::Counter { "_total" } else { "" };
        value.into().into_iter().for_each(|value| self.add_part(metric, suffix, labels, value));
    }

    pub fn add_part(&mut self, metric: Metric, suffix: &str, labels: &str, value: f64) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        let _ = writeln!(
            self.0.entry(metric).or_default(),
            "otop_{}{suffix}{open}{labels}{close} {value}",
            metric.0
        );
    }

    pub fn text(&self, dialect: Dialect) -> String {
        let mut text = String::new();
        for (&Metric(name, kind, help), samples) in &self.0 {
            let (kind, suffix) = match (kind, dialect) {
                (Kind::Gauge, _) => ("gauge", ""),
                (Kind::Histogram, _) => ("histogram", ""),
                (Kind::Counter, Dialect::OpenMetrics) => ("counter", ""),
                (Kind::Counter, Dialect::Prometheus) => ("counter", "_total"),
            };
            let _ = write!(
                text,
                "# HELP otop_{name}{suffix} {help}\n# TYPE otop_{name}{suffix} {kind}\n{samples}"
            );
        }
        text + "# EOF\n"
    }
}
