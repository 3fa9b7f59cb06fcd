//! Findings in words: a verdict, and then the evidence.

mod compare;
mod evidence;
mod names;
pub mod verdict;

use std::io::{self, Write};

pub use compare::Comparison;
pub use evidence::{Section, evidence, timeline};
pub use names::{holder, party};
pub use verdict::{Severity, verdict};

use crate::model::why::Findings;
use crate::text::{duration, printable};

pub fn write_report(out: &mut impl Write, findings: &Findings) -> io::Result<()> {
    verdict(findings).sentences.iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
    for Section { title, lines, .. } in evidence(findings) {
        writeln!(out, "\n{title}")?;
        lines.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    let start = findings.start.rfc3339().unwrap_or_else(|| findings.start.clock());
    let zone = if findings.start.time.is_some() { "; times are UTC" } else { "" };
    writeln!(out, "\nLooked at {} from {start}{zone}.", duration(findings.duration_ns))?;
    if findings.lost_events > 0 {
        writeln!(out, "{} events were lost, so waits are missing.", findings.lost_events)?;
    }
    findings.notes.iter().try_for_each(|note| writeln!(out, "Note: {}", printable(note)))
}
