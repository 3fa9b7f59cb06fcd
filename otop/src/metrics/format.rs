//! The text of the metrics page, in OpenMetrics and in Prometheus's older format.
//!
//! otop does not use the prometheus-client crate, because of how that crate spells a histogram's
//! bounds. It writes `le="2"` in the older format, while otop has `le="2.0"` in both formats.
//! Prometheus 2 treats those two spellings as different series.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

use serde::Serialize;
use serde_json::Value;

use crate::text::is_unprintable;

/// The two formats differ only in the name under which a counter is declared.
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

/// A family of series, which differ in their labels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    /// The name without the prefix `otop_`, and for a counter without the suffix `_total`.
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
}

/// The labels of a series, kept as the text between its braces: `a="1",b="2"`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels {
    text: String,
}

/// All the series that Prometheus gets from one request.
#[derive(Default)]
pub struct Page {
    /// The text of each metric's series. Both formats demand that a metric's lines stand together.
    lines: BTreeMap<Metric, String>,
}

impl Dialect {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Gauge => "gauge",
            Self::Counter => "counter",
            Self::Histogram => "histogram",
        }
    }

    /// What a series has after its metric's name.
    fn suffix(self) -> &'static str {
        match self {
            Self::Counter => "_total",
            Self::Gauge | Self::Histogram => "",
        }
    }
}

impl Labels {
    pub const NONE: Self = Self { text: String::new() };

    pub fn of_device(id: &str) -> Self {
        Self::NONE.with("device", id)
    }

    /// Returns these labels and one more.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut labels = self.clone();
        labels.push(name, value);
        labels
    }

    /// Returns these labels and one whose value is an enum's variant, as JSON spells it.
    /// `None` gives an empty value.
    pub fn with_variant(&self, name: &str, variant: impl Serialize) -> Self {
        match serde_json::to_value(variant) {
            Ok(Value::String(value)) => self.with(name, &value),
            _ => self.with(name, ""),
        }
    }

    pub fn push(&mut self, name: &str, value: &str) {
        if !self.text.is_empty() {
            self.text.push(',');
        }
        self.text.push_str(name);
        self.text.push_str("=\"");
        for character in value.chars() {
            push_escaped(&mut self.text, character);
        }
        self.text.push('"');
    }

    /// Whether some text occurs anywhere in the labels, in a name or in a value.
    pub fn contains(&self, text: &str) -> bool {
        self.text.contains(text)
    }
}

fn push_escaped(text: &mut String, character: char) {
    match character {
        '\n' => text.push_str(r"\n"),
        '"' => text.push_str(r#"\""#),
        '\\' => text.push_str(r"\\"),
        // The formats have no escape for these characters. So the value gets Rust's escape, such as
        // `\u{1b}`, as ordinary text. The extra backslash escapes the backslash in that text.
        _ if is_unprintable(character) => {
            text.push('\\');
            text.extend(character.escape_default());
        }
        _ => text.push(character),
    }
}

impl Display for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.text.is_empty() { Ok(()) } else { write!(formatter, "{{{}}}", self.text) }
    }
}

impl Page {
    /// Adds a gauge or a counter. An unknown value is left out.
    pub(super) fn add(&mut self, metric: Metric, labels: &Labels, value: impl Into<Option<f64>>) {
        if let Some(value) = value.into() {
            self.add_with_suffix(metric, metric.kind.suffix(), labels, value);
        }
    }

    /// Adds a gauge that is 1 or 0.
    pub(super) fn add_flag(&mut self, metric: Metric, labels: &Labels, is_set: bool) {
        self.add(metric, labels, if is_set { 1.0 } else { 0.0 });
    }

    /// Adds a series such as a histogram's `_sum`.
    pub(super) fn add_with_suffix(
        &mut self,
        metric: Metric,
        suffix: &str,
        labels: &Labels,
        value: f64,
    ) {
        let lines = self.lines.entry(metric).or_default();
        // Writing to a string cannot fail.
        let _ = writeln!(lines, "otop_{}{suffix}{labels} {value}", metric.name);
    }

    pub fn text(&self, dialect: Dialect) -> String {
        let mut text = String::new();
        for (metric, lines) in &self.lines {
            let declared_name = match dialect {
                Dialect::OpenMetrics => format!("otop_{}", metric.name),
                Dialect::Prometheus => format!("otop_{}{}", metric.name, metric.kind.suffix()),
            };
            text += &format!("# HELP {declared_name} {}\n", metric.help);
            text += &format!("# TYPE {declared_name} {}\n", metric.kind.name());
            text += lines;
        }
        // OpenMetrics demands this line, and the older format takes it for a comment.
        text + "# EOF\n"
    }
}
