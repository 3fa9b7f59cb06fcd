//! Before and after a fix. Pids change between runs, so processes go by name.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::verdict;
use crate::model::why::Findings;
use crate::sample::Text;
use crate::text::grid::grid;
use crate::text::{duration, marked, name, or_unknown, percent, printable};

const ROWS: usize = 12;
/// Runs differ by less than this factor, or this many points, by chance.
const SAME_FACTOR: f64 = 1.2;
const SAME_PERCENT: f64 = 0.5;

/// In JSON it is the findings of the later run, with two more fields.
#[derive(Serialize)]
pub struct Comparison<'a> {
    #[serde(flatten)]
    after: &'a Findings,
    verdict: String,
    before: &'a Findings,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    name: Option<Text>,
    engine: Text,
    before: Option<Side>,
    after: Option<Side>,
}

/// Of the hardest hit process of a name.
#[derive(Clone, Serialize)]
struct Side {
    lost_percent: f64,
    wait_p99_ns: Option<u64>,
    worst_stall_ns: u64,
    #[serde(skip)]
    harm: f64,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Findings, after: &'a Findings) -> Self {
        let mut sides: BTreeMap<_, [Option<Side>; 2]> = BTreeMap::new();
        for (side, findings) in [before, after].into_iter().enumerate() {
            let whole_ns = findings.duration_ns.max(1) as f64;
            for waits in &findings.processes {
                sides.entry((waits.party.name.clone(), waits.engine.clone())).or_default()[side]
                    .get_or_insert(Side {
                        lost_percent: (waits.lost_ns as f64 / whole_ns * 1e5).round() / 1e3,
                        wait_p99_ns: waits.wait_p99_ns,
                        worst_stall_ns: waits.worst_stall.map_or(0, |stall| stall.length_ns),
                        harm: waits.harm() / whole_ns,
                    });
            }
        }
        let change =
            |((name, engine), [before, after]): (_, [_; 2])| Change { name, engine, before, after };
        let mut changes: Vec<Change> = sides.into_iter().map(change).collect();
        let weight = |change: &Change| {
            change.before.iter().chain(&change.after).map(|side| side.harm).fold(0.0, f64::max)
        };
        changes.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let verdict = changes
            .iter()
            .find_map(Change::sentence)
            .unwrap_or("No process has jobs in both, so there is nothing to compare.".into());
        Self { after, verdict, before, changes }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}\n", self.verdict)?;
        for (label, findings) in [("Before:", self.before), ("After: ", self.after)] {
            writeln!(out, "{label} {}", verdict(findings).sentences[0])?;
            if findings.lost_events > 0 {
                writeln!(
                    out,
                    "        {} events were lost, so waits are missing.",
                    findings.lost_events
                )?;
            }
        }
        let columns = [
            ("PROCESS", true),
            ("ENGINE", true),
            ("TIME LOST %", false),
            ("WAIT P99", false),
            ("WORST STALL", false),
        ];
        let cells = |change: &Change| {
            let both = |show: fn(&Side) -> String| {
                format!(
                    "{} -> {}",
                    or_unknown(change.before.as_ref(), show),
                    or_unknown(change.after.as_ref(), show)
                )
            };
            vec![
                name(change.name.as_deref()),
                printable(&change.engine).into(),
                both(|side| percent(side.lost_percent)),
                both(|side| marked(side.wait_p99_ns, true, duration)),
                both(|side| duration(side.worst_stall_ns)),
            ]
        };
        writeln!(out)?;
        grid(&columns, self.changes.iter().take(ROWS).map(cells))
            .iter()
            .try_for_each(|line| writeln!(out, "{line}"))
    }
}

impl Change {
    fn sentence(&self) -> Option<String> {
        let (before, after) = (self.before.as_ref()?, self.after.as_ref()?);
        let exceeds = |a: &Side, b: &Side| {
            a.lost_percent > (b.lost_percent * SAME_FACTOR).max(b.lost_percent + SAME_PERCENT)
        };
        let trend = match (exceeds(before, after), exceeds(after, before)) {
            (true, _) => "Better",
            (_, true) => "Worse",
            _ => "About the same",
        };
        Some(format!(
            "{trend}: {} lost {} % of its time on {} before and {} % after; its worst stall went from {} to {}.",
            name(self.name.as_deref()),
            percent(before.lost_percent),
            printable(&self.engine),
            percent(after.lost_percent),
            duration(before.worst_stall_ns),
            duration(after.worst_stall_ns),
        ))
    }
}
