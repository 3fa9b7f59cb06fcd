//! The tables and timelines below the verdict.

use std::ops::Range;

use super::names::{cell, holder, party};
use super::verdict;
use crate::model::why::*;
use crate::text::grid::grid;
use crate::text::{UNKNOWN, duration, marked, or_unknown, printable};
use crate::text::{api, figures};

/// JSON has all rows.
const ROWS: usize = 12;
const TIMELINES: usize = 3;
const LANES: usize = 4;
const TIMELINE_WIDTH: u64 = 32;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    pub title: &'static str,
    /// The first line has the titles of columns.
    pub is_table: bool,
    pub lines: Vec<String>,
}

pub fn evidence(findings: &Findings) -> Vec<Section> {
    let chains = findings.stalls.iter().flat_map(|stall| {
        let deep = stall.chains.iter().filter(|chain| chain.links.len() > 1);
        deep.map(|chain| {
            format!("{:>8}  {}", duration(chain.wait_ns), verdict::chain(&stall.victim, chain))
        })
    });
    let event = |incident: &Incident| {
        let time = if incident.earlier { "earlier".into() } else { incident.moment.clock() };
        format!("{time}  {}", figures::event(&incident.event))
    };
    let hang = |hang: &Hang| format!("{}  {}", hang.run.start.clock(), verdict::hang(hang));
    let sections = [
        ("Hangs", false, some(findings.hangs.iter().map(hang))),
        ("Events", false, some(findings.events.iter().map(event))),
        ("Who waited for whom", true, stalls(findings)),
        ("Chains", false, some(chains)),
        ("Waits", true, waits(findings)),
        ("Worst stalls", false, findings.worst.iter().take(TIMELINES).flat_map(timeline).collect()),
        ("Blocked threads", true, blocked(findings)),
        (
            "Calls into CUDA or HIP",
            false,
            some(findings.callers.iter().map(|caller| {
                format!("{}: {}", cell(&caller.party), api::line(&caller.api.usage))
            })),
        ),
        ("Memory of dead jobs", false, some(findings.leftovers.iter().map(verdict::leftover))),
    ];
    let filled = sections.into_iter().filter(|(.., lines)| !lines.is_empty());
    filled.map(|(title, is_table, lines)| Section { title, is_table, lines }).collect()
}

fn more(count: usize) -> Option<String> {
    (count > 0).then(|| format!("and {count} more"))
}

fn some(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<String> = lines.by_ref().take(ROWS).collect();
    shown.extend(more(lines.count()));
    shown
}

fn table<T>(
    columns: &[(&str, bool)],
    rows: &[T],
    cells: impl Fn(&T) -> Vec<String>,
) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let mut lines = grid(columns, rows.iter().take(ROWS).map(cells));
    lines.extend(more(rows.len().saturating_sub(ROWS)));
    lines
}

/// With its device, where there is more than one.
fn engine(findings: &Findings, device: &str, engine: &str) -> String {
    match findings.processes.iter().all(|waits| *waits.device == *device) {
        true => printable(engine).into(),
        false => format!("{} {}", printable(device.trim_start_matches("0000:")), printable(engine)),
    }
}

fn stalls(findings: &Findings) -> Vec<String> {
    let columns = [
        ("VICTIM", true),
        ("WAIT", false),
        ("CULPRIT", true),
        ("CAUSE", true),
        ("ENGINE", true),
        ("JOBS", false),
    ];
    table(&columns, &findings.stalls, |stall| {
        let is_nobody = stall.circumstantial && stall.holder == Holder::default();
        vec![
            cell(&stall.victim),
            marked(Some(stall.wait_ns), stall.circumstantial, duration),
            if is_nobody {
                UNKNOWN.into()
            } else {
                stall.holder.culprit.as_ref().map_or_else(|| holder(&stall.holder), cell)
            },
            format!(
                "{}{}",
                stall.cause.name(),
                if stall.circumstantial { " (circumstantial)" } else { "" }
            ),
            engine(findings, &stall.device, &stall.engine),
            or_unknown(stall.jobs, |jobs| jobs.to_string()),
        ]
    })
}

fn waits(findings: &Findings) -> Vec<String> {
    let figures = ["JOBS", "P50", "P99", "MAX", "OTHERS", "OWN", "UNKNOWN", "MISSED VBLANKS"];
    let figures = figures.into_iter().take(figures.len() - usize::from(!findings.has_vblanks));
    let columns: Vec<_> = [("PROCESS", true), ("ENGINE", true)]
        .into_iter()
        .chain(figures.map(|title| (title, false)))
        .collect();
    table(&columns, &findings.processes, |waits| {
        let mut cells = vec![
            cell(&waits.party),
            engine(findings, &waits.device, &waits.engine),
            waits.jobs.to_string(),
        ];
        cells.extend([waits.wait_p50_ns, waits.wait_p99_ns].map(|ns| marked(ns, true, duration)));
        cells.push(or_unknown(waits.wait_max_ns, duration));
        cells.extend([waits.stalled_ns, waits.own_ns, waits.unknown_ns].map(duration));
        cells.extend(waits.missed_vblanks.map(|count| count.to_string()));
        cells
    })
}

pub fn timeline(single: &SingleWait) -> Vec<String> {
    let Episode { start, length_ns, .. } = single.wait;
    let cell = |ns: u64| {
        (u128::from(ns.saturating_sub(start.monotonic_ns)) * u128::from(TIMELINE_WIDTH)
            / u128::from(length_ns.max(1))) as usize
    };
    let lane = |part: &Part| {
        let mut cells = [b'.'; TIMELINE_WIDTH as usize];
        for Range { start, end } in &part.spans {
            cells
                .iter_mut()
                .take(cell(end - 1) + 1)
                .skip(cell(*start))
                .for_each(|cell| *cell = b'#');
        }
        let who = if part.cause.is_stall() {
            format!(": {}", holder(&part.holder))
        } else {
            String::new()
        };
        format!(
            "  |{}| {:>8}  {}{who}",
            String::from_utf8_lossy(&cells),
            duration(part.wait_ns),
            part.cause.name()
        )
    };
    let title = format!(
        "{}  {} waited {} on {}",
        start.clock(),
        party(&single.victim),
        duration(length_ns),
        printable(&single.engine)
    );
    std::iter::once(title).chain(single.parts.iter().take(LANES).map(lane)).collect()
}

fn blocked(findings: &Findings) -> Vec<String> {
    let columns = [
        ("PROCESS", true),
        ("THREAD", false),
        ("WAITS FOR", true),
        ("TIME", false),
        ("WAITS", false),
        ("LONGEST", false),
        ("", true),
    ];
    table(&columns, &findings.blocked, |blocked| {
        let is_own = blocked.holder.culprit.as_ref() == Some(&blocked.process);
        vec![
            cell(&blocked.process),
            or_unknown(blocked.tid, |tid| tid.to_string()),
            if is_own { "its own jobs".into() } else { holder(&blocked.holder) },
            duration(blocked.wait_ns),
            blocked.waits.to_string(),
            duration(blocked.longest_ns),
            if blocked.still_blocked { "still blocked" } else { "" }.into(),
        ]
    })
}
