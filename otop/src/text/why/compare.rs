//! Comparing the findings from before and after a fix.
//!
//! Pids change between runs, so processes are matched by their names.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::tables::{MOST_ROWS, estimated_duration};
use super::trend::trend;
use super::verdict::{reasons_to_doubt, verdict};
use crate::model::why::{Findings, Status, Waits};
use crate::sample::Text;
use crate::text::grid::{Heading, align};
use crate::text::{duration, name, or_unknown, percent, printable};

/// Two runs side by side. In JSON, it is the findings of the later run with some more fields.
#[derive(Serialize)]
pub struct Comparison<'a> {
    #[serde(flatten)]
    after: &'a Findings,
    verdict: String,
    status: Status,
    before: &'a Findings,
    /// The process that was hit hardest in either run comes first.
    changes: Vec<Change>,
}

/// How the processes of one name fared on one engine, in both runs. `before` or `after` is `None`
/// if they had no jobs in that run.
#[derive(Serialize)]
struct Change {
    name: Option<Text>,
    engine: Text,
    before: Option<Side>,
    after: Option<Side>,
}

/// The figures from one of the two runs. Of several processes with one name, the hardest hit
/// counts.
#[derive(Serialize)]
struct Side {
    lost_percent: f64,
    wait_p99_ns: Option<u64>,
    worst_stall_ns: u64,
    /// `Waits::harm` divided by the length of the run, since the two runs may differ in length.
    #[serde(skip)]
    harm: f64,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Findings, after: &'a Findings) -> Self {
        // The findings list the hardest hit first, so the first of each name is the one to keep.
        let mut by_name = ChangesByName::new();
        let before_ns = before.traced_ns();
        let after_ns = after.traced_ns();
        for waits in &before.processes {
            change_of(&mut by_name, waits).before.get_or_insert(Side::new(waits, before_ns));
        }
        for waits in &after.processes {
            change_of(&mut by_name, waits).after.get_or_insert(Side::new(waits, after_ns));
        }
        let mut changes: Vec<Change> = by_name.into_values().collect();
        changes.sort_by(|a, b| b.greatest_harm().total_cmp(&a.greatest_harm()));

        let status = verdict(after).status;
        let is_comparable = changes.iter().any(|one| one.before.is_some() && one.after.is_some())
            || !(before.screens.is_empty() || after.screens.is_empty());
        let verdict = if is_comparable {
            with_doubts(trend(before, after), before, after)
        } else {
            "No process has jobs in both, so there is nothing to compare.".into()
        };
        Self { after, verdict, status, before, changes }
    }

    /// Writes the comparison's verdict, the first sentence of each run's own verdict, and a table
    /// of the changes.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}\n", self.verdict)?;
        write_summary(out, "Before:", self.before)?;
        write_summary(out, "After: ", self.after)?;
        writeln!(out)?;

        let columns = [
            Heading::left("PROCESS"),
            Heading::left("ENGINE"),
            Heading::right("TIME LOST %"),
            Heading::right("WAIT P99"),
            Heading::right("WORST STALL"),
        ];
        for line in align(&columns, self.changes.iter().take(MOST_ROWS).map(Change::row)) {
            writeln!(out, "{line}")?;
        }
        Ok(())
    }
}

/// The key is a process's name and an engine.
type ChangesByName = BTreeMap<(Option<Text>, Text), Change>;

/// Finds the change for a process's name and engine, or adds an empty one.
fn change_of<'a>(changes: &'a mut ChangesByName, waits: &Waits) -> &'a mut Change {
    let name = waits.party.name.clone();
    let engine = waits.engine.clone();
    let key = (name.clone(), engine.clone());
    changes.entry(key).or_insert(Change { name, engine, before: None, after: None })
}

/// Adds what is missing from either run, since that alone can make one of them look better.
fn with_doubts(mut sentence: String, before: &Findings, after: &Findings) -> String {
    for (run, findings) in [("earlier", before), ("later", after)] {
        if let Some(reasons) = reasons_to_doubt(findings) {
            sentence += &format!(" The {run} run may have been worse, since {reasons}.");
        }
    }
    sentence
}

fn write_summary(out: &mut impl Write, label: &str, findings: &Findings) -> io::Result<()> {
    writeln!(out, "{label} {}", verdict(findings).sentences[0])
}

impl Change {
    fn greatest_harm(&self) -> f64 {
        let harm = |side: &Option<Side>| side.as_ref().map_or(0.0, |side| side.harm);
        harm(&self.before).max(harm(&self.after))
    }

    fn row(&self) -> Vec<String> {
        vec![
            name(self.name.as_deref()),
            printable(&self.engine).into(),
            self.both_sides(|side| percent(side.lost_percent)),
            self.both_sides(|side| estimated_duration(side.wait_p99_ns)),
            self.both_sides(|side| duration(side.worst_stall_ns)),
        ]
    }

    fn both_sides(&self, show: fn(&Side) -> String) -> String {
        let before = or_unknown(self.before.as_ref(), show);
        let after = or_unknown(self.after.as_ref(), show);
        format!("{before} -> {after}")
    }
}

impl Side {
    /// `whole_ns` is the time for which the jobs of the run were traced.
    fn new(waits: &Waits, whole_ns: u64) -> Self {
        let whole_ns = whole_ns.max(1) as f64;
        let lost_share = waits.lost_ns as f64 / whole_ns;
        Self {
            // It is rounded to thousandths of a percent.
            lost_percent: (lost_share * 1e5).round() / 1e3,
            wait_p99_ns: waits.wait_p99_ns,
            worst_stall_ns: waits.worst_stall_ns(),
            harm: waits.harm() / whole_ns,
        }
    }
}
