//! `otop doctor`: what works on this machine.

use std::collections::BTreeSet;
use std::io::{self, Write, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::args::{SharedArgs, TableOrJson, interval};
use crate::export::write_json;
use crate::model::{Comparison, SCHEMA, compare};
use crate::source::{Check, Machine, Status};
use crate::text::grid::{Heading, align};
use crate::text::{self, or_unknown};

#[derive(clap::Args)]
pub struct Args {
    /// JSON is one object
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: TableOrJson,
    /// Watch for this long, and compare the engine times from eBPF with those from fdinfo
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    compare: Option<Duration>,
}

pub fn run(shared: &SharedArgs, args: &Args) -> Result<()> {
    let mut options = shared.options();
    options.frames = true;
    let mut machine = Machine::open(&options);
    let before = machine.sample();
    let has_job_probes = before.coverage.scheduler;
    let mut comparisons = None;
    if has_job_probes && let Some(duration) = args.compare {
        std::thread::sleep(duration);
        comparisons = Some(compare(before, machine.sample(), &shared.filter()));
    }

    let checks = machine.checks();
    let mut out = stdout();
    match args.format {
        TableOrJson::Json => {
            let report = json!({
                "schema": SCHEMA,
                "version": version(),
                "checks": checks,
                "comparisons": comparisons,
            });
            write_json(&mut out, &report)?;
        }
        TableOrJson::Table => {
            writeln!(out, "{}", version())?;
            write_checks(&mut out, &checks)?;
            if let Some(comparisons) = &comparisons {
                write_comparisons(&mut out, comparisons)?;
            }
        }
    }
    ensure!(
        has_job_probes || args.compare.is_none(),
        "--compare needs the job probes: see the checks for why they are not working"
    );
    Ok(())
}

fn version() -> String {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let architecture = system.machine().to_string_lossy();
    format!("otop {} on Linux {release}, {architecture}", env!("CARGO_PKG_VERSION"))
}

fn write_checks(out: &mut impl Write, checks: &[Check]) -> io::Result<()> {
    let columns = [Heading::left("CHECK"), Heading::left("STATUS"), Heading::left("DETAIL")];
    for line in align(&columns, checks.iter().map(check_cells)) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn check_cells(check: &Check) -> Vec<String> {
    let status = match check.status {
        Status::Working => "working",
        Status::Off => "off",
        Status::Failed => "FAILED",
    };
    vec![text::printable(&check.name).into(), status.into(), text::printable(&check.detail).into()]
}

fn write_comparisons(out: &mut impl Write, comparisons: &[Comparison]) -> io::Result<()> {
    writeln!(out)?;
    if comparisons.is_empty() {
        return writeln!(out, "Nothing used the GPU's scheduler: start some work, and try again.");
    }
    let columns = [
        Heading::right("PID"),
        Heading::left("NAME"),
        Heading::left("DEVICE"),
        Heading::left("ENGINE"),
        Heading::right("EBPF"),
        Heading::right("FDINFO"),
        Heading::right("DIFFERENCE"),
    ];
    for line in align(&columns, comparisons.iter().map(comparison_cells)) {
        writeln!(out, "{line}")?;
    }

    writeln!(out, "\nTo expect:")?;
    writeln!(out, "- fdinfo has nothing on the kernel's jobs, or on a process that has ended.")?;
    let expectations: BTreeSet<&str> = comparisons.iter().map(|row| row.expected).collect();
    for expectation in expectations {
        writeln!(out, "- {expectation}")?;
    }
    Ok(())
}

fn comparison_cells(row: &Comparison) -> Vec<String> {
    vec![
        row.pid.to_string(),
        text::name(row.name.as_deref()),
        text::name(Some(&row.device)),
        text::name(Some(&row.engine)),
        or_unknown(row.ebpf_ns, text::duration),
        or_unknown(row.fdinfo_ns, text::duration),
        or_unknown(row.difference_percent, |percent| format!("{percent:+.1}%")),
    ]
}
