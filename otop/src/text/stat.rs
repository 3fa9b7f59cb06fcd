//! The report of `otop stat`, as tables.

use super::grid::{Heading, align};
use super::{api, kernels};
use crate::model::energy::Method;
use crate::model::stat::{Energy, Report, Spread, Window};
use crate::text::{
    self, UNKNOWN, bytes, count, duration, estimated, joules, marked, or_unknown, percent,
    printable,
};

const ENGINE_HEADINGS: [Heading; 5] = [
    Heading::left("ENGINE"),
    Heading::right("TIME"),
    Heading::right("BUSY%"),
    Heading::right("JOBS"),
    Heading::right("WAIT"),
];
const KERNEL_HEADINGS: [Heading; 5] = [
    Heading::right("TIME"),
    Heading::right("SHARE%"),
    Heading::right("COUNT"),
    Heading::right("MEAN"),
    Heading::left("KERNEL"),
];
const DEVICE_HEADINGS: [Heading; 7] = [
    Heading::left("DEVICE"),
    Heading::right("LEAST%"),
    Heading::right("MEAN%"),
    Heading::right("PEAK%"),
    Heading::right("LEAST MEMORY"),
    Heading::right("PEAK MEMORY"),
    Heading::right("OTHERS' TIME"),
];
const OTHER_PROCESS_HEADINGS: [Heading; 4] = [
    Heading::left("MEANWHILE"),
    Heading::right("PID"),
    Heading::right("TIME"),
    Heading::right("PEAK MEMORY"),
];
const ENERGY_HEADINGS: [Heading; 11] = [
    Heading::left("ENERGY"),
    Heading::right("GROSS"),
    Heading::right("MEAN"),
    Heading::right("PER UNIT"),
    Heading::right("OWN SHARE"),
    Heading::right("IDLE BEFORE"),
    Heading::right("IDLE AFTER"),
    Heading::right("NET"),
    Heading::right("NET MEAN"),
    Heading::right("NET PER UNIT"),
    // The last column holds remarks, and has no title.
    Heading::left(""),
];
const SUMMARY_HEADINGS: [Heading; 7] = [
    Heading::left("PHASE"),
    Heading::left("SUBJECT"),
    Heading::left("FIGURE"),
    Heading::right("MEAN"),
    Heading::right("STD DEV"),
    Heading::right("LEAST"),
    Heading::right("MOST"),
];

/// Returns the lines of the report. One run is shown in full, and several as a summary.
pub fn table(report: &Report) -> Vec<String> {
    let command = printable(&report.command.join(" ")).into_owned();
    let run = &report.last;
    let mut lines = vec![String::new()];
    if report.summary.is_empty() {
        let title = format!("{command} (exit code {})", run.exit_code);
        lines.extend(window_lines(&title, &run.window));
        for phase in &run.phases {
            let title = format!("Phase {}", printable(&phase.name));
            lines.extend(window_lines(&title, &phase.window));
        }
    } else {
        lines.push(format!("{command}, {} runs", report.runs.len()));
        lines.extend(section(&SUMMARY_HEADINGS, &summary_rows(&report.summary)));
    }

    lines.extend(run.window.energy.iter().map(describe_rail));
    if !run.window.complete {
        lines.push(
            "Some of the command's work may be missing, so its figures are lower bounds (~)."
                .into(),
        );
    }
    for note in &report.notes {
        lines.push(format!("Note: {}", printable(note)));
    }
    lines
}

/// Says what a rail covers, and how its energy was measured. A rail is one thing whose power is
/// metered: a GPU, or a zone of the CPU.
fn describe_rail(energy: &Energy) -> String {
    let method = if energy.method == Some(Method::Integrated) {
        "integrated from its power".to_owned()
    } else if let Some(reason) = energy.not_measured {
        format!("not measured: {reason}")
    } else {
        "from its counter".to_owned()
    };
    format!("{} is {}; {method}.", printable(&energy.rail), energy.covers)
}

/// Returns an indented table and an empty line. Columns without any known value are left out. If
/// only the first column would remain, which names the rows, it returns nothing.
fn section(headings: &[Heading], rows: &[Vec<String>]) -> Vec<String> {
    let is_known = |cell: &str| cell != UNKNOWN && !cell.is_empty();
    let kept_columns: Vec<usize> = (0..headings.len())
        .filter(|&column| rows.iter().any(|row| is_known(&row[column])))
        .collect();
    if kept_columns.len() < 2 {
        return Vec::new();
    }
    let kept_headings = pick(headings, &kept_columns);
    let kept_rows = rows.iter().map(|row| pick(row, &kept_columns));

    let mut lines = Vec::new();
    for line in align(&kept_headings, kept_rows) {
        lines.push(format!("  {line}"));
    }
    lines.push(String::new());
    lines
}

fn pick<T: Clone>(items: &[T], indexes: &[usize]) -> Vec<T> {
    indexes.iter().map(|&index| items[index].clone()).collect()
}

/// Gives all that is known of a whole run, or of one of its phases.
fn window_lines(title: &str, window: &Window) -> Vec<String> {
    let mut lines = vec![headline(title, window), String::new()];
    if let Some(calls) = &window.api {
        lines.push(format!("  {}", api::line(&calls.usage)));
        if let Some(verdict) = api::sentence("the command", calls, None) {
            lines.push(format!("  {verdict}"));
        }
        lines.push(String::new());
    }
    lines.extend(section(&ENGINE_HEADINGS, &engine_rows(window)));
    if let Some(summary) = &window.kernel_summary {
        lines.extend(kernels::summary(summary).iter().map(|line| format!("  {line}")));
        lines.push(String::new());
    }
    let top_kernels = kernels::rows(window.kernels.as_deref().unwrap_or_default());
    lines.extend(section(&KERNEL_HEADINGS, &top_kernels));
    lines.extend(section(&DEVICE_HEADINGS, &device_rows(window)));
    lines.extend(section(&OTHER_PROCESS_HEADINGS, &other_process_rows(window)));
    if window.energy.iter().any(|energy| energy.joules.is_some()) {
        let rows: Vec<Vec<String>> = window.energy.iter().map(energy_row).collect();
        lines.extend(section(&ENERGY_HEADINGS, &rows));
    }
    lines
}

fn headline(title: &str, window: &Window) -> String {
    let processes = marked(Some(window.processes), !window.complete, count);
    let mut line = format!("{title}: {}, GPU processes: {processes}", duration(window.duration_ns));
    if let Some(peak_bytes) = window.peak_memory_bytes {
        line += &format!(", peak memory {}", bytes(peak_bytes));
    }
    if let Some(units) = window.units {
        line += &format!(", {units} units");
    }
    line
}

fn engine_rows(window: &Window) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (name, engine) in &window.engines {
        let was_unused = engine.busy_ns == Some(0) && engine.jobs.unwrap_or(0) == 0;
        if was_unused {
            continue;
        }
        let is_estimate = engine.is_estimate() || !window.complete;
        rows.push(vec![
            printable(name).into_owned(),
            marked(engine.busy_ns, is_estimate, duration),
            marked(engine.busy_percent, is_estimate, percent),
            or_unknown(engine.jobs, count),
            or_unknown(engine.wait_ns, duration),
        ]);
    }
    rows
}

fn device_rows(window: &Window) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for device in &window.devices {
        rows.push(vec![
            printable(&device.id).into_owned(),
            or_unknown(device.least_load_percent, percent),
            or_unknown(device.mean_load_percent, percent),
            or_unknown(device.peak_load_percent, percent),
            or_unknown(device.least_memory_bytes, bytes),
            or_unknown(device.peak_memory_bytes, bytes),
            or_unknown(device.others_busy_ns, duration),
        ]);
    }
    rows
}

fn other_process_rows(window: &Window) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for other in &window.others {
        let pid = match other.pid {
            Some(pid) => pid.to_string(),
            None => "several".to_owned(),
        };
        rows.push(vec![
            text::name(other.name.as_deref()),
            pid,
            marked(other.busy_ns, other.sampled, duration),
            or_unknown(other.peak_memory_bytes, bytes),
        ]);
    }
    rows
}

fn energy_row(energy: &Energy) -> Vec<String> {
    let gross_is_estimate = energy.shorter_than_update;
    let net_is_estimate = energy.net_unreliable.is_some();
    let remark = if let Some(remark) = energy.remark() {
        remark.to_owned()
    } else if let Some(reason) = energy.net_unreliable {
        format!("net is unreliable: {reason}")
    } else {
        String::new()
    };
    vec![
        printable(&energy.rail).into_owned(),
        marked(energy.joules, gross_is_estimate, joules),
        or_unknown(energy.mean_watts, precise_watts),
        marked(energy.joules_per_unit, gross_is_estimate, joules),
        estimated(energy.estimated_own_joules, joules),
        or_unknown(energy.idle_before_watts, precise_watts),
        or_unknown(energy.idle_after_watts, precise_watts),
        marked(energy.net_joules, net_is_estimate, joules),
        or_unknown(energy.net_mean_watts, precise_watts),
        marked(energy.net_joules_per_unit, net_is_estimate, joules),
        remark,
    ]
}

fn precise_watts(watts: f64) -> String {
    let rounded = (watts * 100.0).round() / 100.0;
    // Net power that is just below zero would otherwise be written as "-0.00 W".
    if rounded == 0.0 { "0.00 W".to_owned() } else { format!("{rounded:.2} W") }
}

/// Makes a row for each figure's spread over several runs, except for figures that were always 0.
fn summary_rows(spreads: &[Spread]) -> Vec<Vec<String>> {
    let is_always_zero = |spread: &Spread| spread.least == 0.0 && spread.most == 0.0;
    spreads.iter().filter(|spread| !is_always_zero(spread)).map(summary_row).collect()
}

fn summary_row(spread: &Spread) -> Vec<String> {
    let label = &spread.label;
    let phase = label.phase.as_deref().unwrap_or("(all)");
    let figure = label.figure.trim_end_matches("_ns").trim_end_matches("_bytes").replace('_', " ");
    let show = |value| with_unit(&label.figure, value);
    let mean = if spread.estimate { estimated(Some(spread.mean), show) } else { show(spread.mean) };
    vec![
        printable(phase).into_owned(),
        printable(&label.subject).into_owned(),
        figure,
        mean,
        or_unknown(spread.standard_deviation, show),
        show(spread.least),
        show(spread.most),
    ]
}

/// Formats a value in the unit that the figure's JSON name implies.
fn with_unit(json_name: &str, value: f64) -> String {
    if json_name.ends_with("_ns") {
        duration(value as u64)
    } else if json_name.ends_with("_bytes") {
        bytes(value as u64)
    } else if json_name.contains("joules") {
        joules(value)
    } else if json_name.ends_with("_watts") {
        format!("{value:.2} W")
    } else {
        format!("{value:.1}")
    }
}
