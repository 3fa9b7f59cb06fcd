//! The report of `otop stat`, as tables.

use super::grid::{Heading, align};
use super::{api, devices, kernels};
use crate::model::energy::Method;
use crate::model::stat::{
    AttachedProcess, DeviceFigures, Energy, GpuTotal, Report, Spread, Window,
};
use crate::text::{
    self, UNKNOWN, bytes, count, duration, estimated, joules, marked, or_unknown, percent,
    printable, rate,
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
const OTHER_PROCESS_HEADINGS: [Heading; 5] = [
    Heading::left("MEANWHILE"),
    Heading::right("PID"),
    Heading::left("DEVICE"),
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
        let title = match run.known_exit_code {
            Some(code) => format!("{command} (exit code {code})"),
            None => report.attached.iter().map(attached_label).collect::<Vec<_>>().join(", "),
        };
        lines.extend(window_lines(&title, &run.window));
        for phase in &run.phases {
            let title = format!("Phase {}", printable(&phase.name));
            lines.extend(window_lines(&title, &phase.window));
        }
    } else {
        lines.push(format!("{command}, {} runs", report.runs.len()));
        lines.extend(section(&SUMMARY_HEADINGS, &summary_rows(&report.summary)));
    }

    lines.extend(describe_rails(&run.window));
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

fn attached_label(process: &AttachedProcess) -> String {
    let state = if process.exited { "ended" } else { "still running" };
    format!("{} ({}, {state})", text::name(process.name.as_deref()), process.pid)
}

/// Says what each rail covers, and how its energy was measured. A rail is one thing whose power is
/// metered: a GPU, or a zone of the CPU. Rails of one kind share a line.
fn describe_rails(window: &Window) -> Vec<String> {
    let mut lines = Vec::new();
    for alike in window.energy.chunk_by(|a, b| a.covers == b.covers && method(a) == method(b)) {
        let names: Vec<String> = alike.iter().map(|energy| name_of(&energy.rail, window)).collect();
        lines.push(format!("{}: {}; {}.", names.join(", "), alike[0].covers, method(&alike[0])));
    }
    lines
}

fn method(energy: &Energy) -> String {
    if energy.method == Some(Method::Integrated) {
        "integrated from its power".to_owned()
    } else if let Some(reason) = energy.not_measured {
        format!("not measured: {reason}")
    } else {
        "from its counter".to_owned()
    }
}

/// Calls a device by its index. Anything else, such as a zone of the CPU, keeps its id.
fn name_of(id: &str, window: &Window) -> String {
    let device = window.devices.iter().find(|device| *device.id == *id);
    devices::label(id, device.and_then(|device| device.index))
}

fn devices_by_index(window: &Window) -> Vec<&DeviceFigures> {
    let mut devices: Vec<&DeviceFigures> = window.devices.iter().collect();
    devices.sort_by_key(|device| device.index);
    devices
}

/// The total, unless it would only repeat the row of one GPU.
fn total_of_several(window: &Window) -> Option<&GpuTotal> {
    window.total.as_ref().filter(|total| total.gpus > 1)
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
        lines.extend(section(&ENERGY_HEADINGS, &energy_rows(window)));
    }
    lines
}

fn headline(title: &str, window: &Window) -> String {
    let processes = marked(Some(window.processes), !window.complete, count);
    let mut line = format!("{title}: {}, GPU processes: {processes}", duration(window.duration_ns));
    if let Some(total) = total_of_several(window) {
        line += &format!(" on {} GPUs", total.gpus);
    }
    if let Some(peak_bytes) = window.peak_memory_bytes {
        line += &format!(", peak memory {}", bytes(peak_bytes));
    }
    if let Some(units) = window.units {
        line += &format!(", {units} units");
    }
    match window.units_per_second {
        Some(speed) if speed >= 1.0 => line += &format!(" ({}/s)", rate(speed)),
        Some(speed) if speed > 0.0 => {
            line += &format!(" ({} each)", duration((1e9 / speed) as u64));
        }
        _ => {}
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
    for device in devices_by_index(window) {
        rows.push(vec![
            name_of(&device.id, window),
            or_unknown(device.least_load_percent, percent),
            or_unknown(device.mean_load_percent, percent),
            or_unknown(device.peak_load_percent, percent),
            or_unknown(device.least_memory_bytes, bytes),
            or_unknown(device.peak_memory_bytes, bytes),
            or_unknown(device.others_busy_ns, duration),
        ]);
    }
    if let Some(total) = total_of_several(window) {
        // The GPUs reach their extremes at different times, so only the mean has a total.
        let mean = or_unknown(total.mean_load_percent, percent);
        let mut row = vec![format!("{} used", total.gpus), String::new(), mean];
        row.resize(DEVICE_HEADINGS.len(), String::new());
        rows.push(row);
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
            name_of(&other.device, window),
            marked(other.busy_ns, other.sampled, duration),
            or_unknown(other.peak_memory_bytes, bytes),
        ]);
    }
    rows
}

/// The GPUs come first, then their total, and then the zones of the CPU, which are not part of it.
fn energy_rows(window: &Window) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut zones: Vec<&Energy> = window.energy.iter().collect();
    for device in devices_by_index(window) {
        for energy in zones.extract_if(.., |energy| energy.rail == device.id) {
            rows.push(energy_row(name_of(&device.id, window), energy));
        }
    }
    if let Some(total) = total_of_several(window) {
        rows.push(energy_row(format!("{} used", total.gpus), &total.energy));
    }
    for energy in zones {
        rows.push(energy_row(printable(&energy.rail).into_owned(), energy));
    }
    rows
}

fn energy_row(name: String, energy: &Energy) -> Vec<String> {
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
        name,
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
