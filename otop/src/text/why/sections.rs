//! The evidence below the verdict, as sections with titles.

use super::names::{cell, event};
use super::tables::{self, MOST_ROWS, and_more};
use super::{devices, stalls, timeline};
use crate::model::why::{Caller, Findings, Hang, Incident, Pause};
use crate::text::{api, duration, printable, time_of_day};

/// Only this many of the worst waits are drawn.
const MOST_TIMELINES: usize = 3;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    pub title: &'static str,
    /// Whether the lines are a table. The first line then has the titles of the columns.
    pub is_table: bool,
    pub lines: Vec<String>,
}

/// Returns the sections that have anything in them.
pub fn evidence(findings: &Findings) -> Vec<Section> {
    let worst_waits = findings.worst.iter().take(MOST_TIMELINES);
    let mut sections = vec![
        Section::table("Episodes", tables::episodes(findings)),
        Section::list("Pauses", findings.pauses.iter().map(pause_line)),
        Section::list("Hangs", findings.hangs.iter().map(|hang| hang_line(findings, hang))),
        Section::list(
            "Events",
            findings.events.iter().map(|incident| incident_line(findings, incident)),
        ),
        Section::table("Who waited for whom", tables::stalls(findings)),
        Section::list("Chains", chain_lines(findings).into_iter()),
        Section::table("Waits", tables::waits(findings)),
        Section::plain("Worst stalls", worst_waits.flat_map(timeline).collect()),
        Section::table("Blocked threads", tables::blocked_threads(findings)),
        Section::list("Calls into CUDA or HIP", findings.callers.iter().map(caller_line)),
        Section::list(
            "Memory of dead jobs",
            findings.leftovers.iter().map(|leftover| devices::leftover(findings, leftover)),
        ),
    ];
    sections.retain(|section| !section.lines.is_empty());
    sections
}

impl Section {
    fn plain(title: &'static str, lines: Vec<String>) -> Self {
        Self { title, is_table: false, lines }
    }

    fn table(title: &'static str, lines: Vec<String>) -> Self {
        Self { title, is_table: true, lines }
    }

    /// Shows the first few items, and counts the rest.
    fn list(title: &'static str, items: impl ExactSizeIterator<Item = String>) -> Self {
        let count = items.len();
        let mut lines: Vec<String> = items.take(MOST_ROWS).collect();
        lines.extend(and_more(count));
        Self::plain(title, lines)
    }
}

fn pause_line(pause: &Pause) -> String {
    let place = pause.screen.as_ref().map(|screen| format!(" on {}", printable(screen)));
    let length = duration(pause.length_ns);
    format!(
        "{}  {length}  {}{}",
        time_of_day(pause.start),
        cell(&pause.process),
        place.unwrap_or_default()
    )
}

fn hang_line(findings: &Findings, hang: &Hang) -> String {
    format!("{}  {}", time_of_day(hang.run.start), devices::hang(findings, hang))
}

fn incident_line(findings: &Findings, incident: &Incident) -> String {
    let time = if incident.earlier { "earlier".into() } else { time_of_day(incident.moment) };
    format!("{time}  {}", event(findings, incident))
}

fn caller_line(caller: &Caller) -> String {
    format!("{}: {}", cell(&caller.party), api::line(&caller.api.usage))
}

fn chain_lines(findings: &Findings) -> Vec<String> {
    let mut lines = Vec::new();
    for stall in &findings.stalls {
        // A chain of one link says no more than the stall's row in the table.
        for chain in stall.chains.iter().filter(|chain| chain.links.len() > 1) {
            let time = duration(chain.wait_ns);
            lines.push(format!("{time:>8}  {}", stalls::chain(&stall.victim, chain)));
        }
    }
    lines
}
