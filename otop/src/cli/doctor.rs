//! `otop doctor`: what works on this machine.

use std::io::{Write, stdout};
use std::time::Duration;

use crate::export::write_json;
use crate::model::{Comparison, SCHEMA, compare};
use crate::source::{Check, Machine, Status};
use crate::text::grid::grid;
use crate::text::{self, or_unknown};
use anyhow::{Result, ensure};

use crate::cli::args::{Report, Shared, interval};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Report,
    /// Watch for this long, and set eBPF's engine times beside fdinfo's
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    compare: Option<Duration>,
}

pub fn run(shared: &Shared, args: &Args) -> Result<()> {
    let mut machine = Machine::open(&shared.options());
    let before = machine.sample();
    let comparable = before.coverage.scheduler;
    let comparisons = args.compare.filter(|_| comparable).map(|duration| {
        std::thread::sleep(duration);
        compare(before, machine.sample(), &shared.filter())
    });
    let (checks, version) = (machine.checks(), version());
    if let Report::Json = args.format {
        let report = serde_json::json!({ "schema": SCHEMA, "version": version, "checks": checks, "comparisons": comparisons });
        write_json(&mut stdout(), &report)?;
    } else {
        let lines = [version].into_iter().chain(check_lines(&checks));
        let mut lines = lines.chain(comparisons.iter().flat_map(|found| comparison_lines(found)));
        lines.try_for_each(|line| writeln!(stdout(), "{line}"))?;
    }
    ensure!(
        comparable || args.compare.is_none(),
        "--compare needs the job probes: see the checks for why they are not working"
    );
    Ok(())
}

fn version() -> String {
    let system = rustix::system::uname();
    let (release, machine) =
        (system.release().to_string_lossy(), system.machine().to_string_lossy());
    format!("otop {} on Linux {release}, {machine}", env!("CARGO_PKG_VERSION"))
}

fn check_lines(checks: &[Check]) -> Vec<String> {
    let cells = |check: &Check| {
        let status = match check.status {
            Status::Working => "working",
            Status::Off => "off",
            Status::Failed => "FAILED",
        };
        [&*check.name, status, &check.detail].map(|cell| text::printable(cell).into_owned()).into()
    };
    grid(&[("CHECK", true), ("STATUS", true), ("DETAIL", true)], checks.iter().map(cells))
}

fn comparison_lines(comparisons: &[Comparison]) -> Vec<String> {
    if comparisons.is_empty() {
        return vec![
            String::new(),
            "Nothing used the GPU's scheduler: start some work, and try again.".into(),
        ];
    }
    let cells = |row: &Comparison| {
        vec![
            row.pid.to_string(),
            text::name(row.name.as_deref()),
            text::name(Some(&row.device)),
            text::name(Some(&row.engine)),
            or_unknown(row.ebpf_ns, text::duration),
            or_unknown(row.fdinfo_ns, text::duration),
            or_unknown(row.difference_percent, |percent| format!("{percent:+.1}%")),
        ]
    };
    let columns = [
        ("PID", false),
        ("NAME", true),
        ("DEVICE", true),
        ("ENGINE", true),
        ("EBPF", false),
        ("FDINFO", false),
        ("DIFFERENCE", false),
    ];
    let mut expected: Vec<&str> = comparisons.iter().map(|row| row.expected).collect();
    expected.sort_unstable();
    expected.dedup();
    let mut lines = vec![String::new()];
    lines.extend(grid(&columns, comparisons.iter().map(cells)));
    lines.extend(
        [
            "",
            "To expect:",
            "- fdinfo has nothing on the kernel's jobs, or on a process that has ended.",
        ]
        .map(String::from),
    );
    lines.extend(expected.iter().map(|line| format!("- {line}")));
    lines
}
