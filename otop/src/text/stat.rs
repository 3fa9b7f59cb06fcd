//! The report of `otop stat`, as tables.

use super::api;
use super::grid::grid;
use crate::model::energy::Method;
use crate::model::stat::{Energy, Report, Spread, Window};
use crate::text::{self, UNKNOWN, bytes, duration, joules, marked, or_unknown, percent, printable};

pub fn table(report: &Report) -> Vec<String> {
    let (command, run) = (printable(&report.command.join(" ")).into_owned(), &report.last);
    let mut lines = vec![String::new()];
    if report.summary.is_empty() {
        lines.extend(window(&format!("{command} (exit code {})", run.exit_code), &run.window));
        lines.extend(
            run.phases.iter().flat_map(|phase| {
                window(&format!("Phase {}", printable(&phase.name)), &phase.window)
            }),
        );
    } else {
        lines.push(format!("{command}, {} runs", report.runs.len()));
        lines.extend(summary(&report.summary));
    }
    let rail = |energy: &Energy| {
        let how = match (energy.method, energy.not_measured) {
            (Some(Method::Integrated), _) => "integrated from its power".into(),
            (_, Some(reason)) => format!("not measured: {reason}"),
            _ => "from its counter".to_owned(),
        };
        format!("{} is {}; {how}.", printable(&energy.rail), energy.covers)
    };
    lines.extend(run.window.energy.iter().map(rail));
    if !run.window.complete {
        lines.push(
            "Some of the command's work may be missing, so its figures are lower bounds (~)."
                .into(),
        );
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {}", printable(note))));
    lines
}

/// Leaves out the columns that are unknown in every row.
fn section(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<Vec<String>> = rows.collect();
    let kept: Vec<usize> = (0..titles.len())
        .filter(|&at| rows.iter().any(|row| row[at] != UNKNOWN && !row[at].is_empty()))
        .collect();
    if kept.len() < 2 {
        return Vec::new();
    }
    let columns: Vec<_> = kept
        .iter()
        .map(|&at| (titles[at], at == 0 || ["", "SUBJECT", "FIGURE"].contains(&titles[at])))
        .collect();
    let lines =
        grid(&columns, rows.iter().map(|row| kept.iter().map(|&at| row[at].clone()).collect()));
    lines.into_iter().map(|line| format!("  {line}")).chain([String::new()]).collect()
}

fn window(title: &str, window: &Window) -> Vec<String> {
    let count = |count: u64| count.to_string();
    let memory = window
        .peak_memory_bytes
        .map(|peak| format!(", peak memory {}", bytes(peak)))
        .unwrap_or_default();
    let units = window.units.map(|units| format!(", {units} units")).unwrap_or_default();
    let processes = marked(Some(window.processes), !window.complete, count);
    let mut lines = vec![
        format!(
            "{title}: {}, GPU processes: {processes}{memory}{units}",
            duration(window.duration_ns)
        ),
        String::new(),
    ];

    if let Some(own) = &window.api {
        lines.extend([format!("  {}", api::line(&own.usage))].into_iter().chain(
            api::sentence("the command", own, None).map(|sentence| format!("  {sentence}")),
        ));
        lines.push(String::new());
    }
    let used = window
        .engines
        .iter()
        .filter(|(_, engine)| engine.busy_ns != Some(0) || engine.jobs > Some(0));
    lines.extend(section(
        &["ENGINE", "TIME", "BUSY%", "JOBS", "WAIT"],
        used.map(|(name, engine)| {
            let is_estimate = engine.is_estimate() || !window.complete;
            vec![
                printable(name).into(),
                marked(engine.busy_ns, is_estimate, duration),
                marked(engine.busy_percent, is_estimate, percent),
                or_unknown(engine.jobs, count),
                or_unknown(engine.wait_ns, duration),
            ]
        }),
    ));
    let titles =
        ["DEVICE", "LEAST%", "MEAN%", "PEAK%", "LEAST MEMORY", "PEAK MEMORY", "OTHERS' TIME"];
    lines.extend(section(
        &titles,
        window.devices.iter().map(|device| {
            let mut cells = vec![printable(&device.id).into()];
            cells.extend(
                [device.least_load_percent, device.mean_load_percent, device.peak_load_percent]
                    .map(|load| or_unknown(load, percent)),
            );
            cells.extend(
                [device.least_memory_bytes, device.peak_memory_bytes]
                    .map(|memory| or_unknown(memory, bytes)),
            );
            cells.push(or_unknown(device.others_busy_ns, duration));
            cells
        }),
    ));
    lines.extend(section(
        &["MEANWHILE", "PID", "TIME", "PEAK MEMORY"],
        window.others.iter().map(|other| {
            vec![
                text::name(other.name.as_deref()),
                other.pid.map_or("several".into(), |pid| pid.to_string()),
                marked(other.busy_ns, other.sampled, duration),
                or_unknown(other.peak_memory_bytes, bytes),
            ]
        }),
    ));
    let titles = [
        "ENERGY",
        "GROSS",
        "MEAN",
        "PER UNIT",
        "OWN SHARE",
        "IDLE BEFORE",
        "IDLE AFTER",
        "NET",
        "NET MEAN",
        "NET PER UNIT",
        "",
    ];
    let watts = |watts: Option<f64>| {
        or_unknown(watts, |watts| format!("{:.2} W", (watts * 100.0).round() / 100.0 + 0.0))
    };
    let has_figures = window.energy.iter().any(|energy| energy.joules.is_some());
    lines.extend(section(
        &titles,
        window.energy.iter().filter(|_| has_figures).map(|energy| {
            let net_remark =
                energy.net_unreliable.map(|reason| format!("net is unreliable: {reason}"));
            let [gross, per_unit] = [energy.joules, energy.joules_per_unit]
                .map(|value| marked(value, energy.shorter_than_update, joules));
            let [net, net_per_unit] = [energy.net_joules, energy.net_joules_per_unit]
                .map(|value| marked(value, net_remark.is_some(), joules));
            vec![
                printable(&energy.rail).into(),
                gross,
                watts(energy.mean_watts),
                per_unit,
                marked(energy.estimated_own_joules, true, joules),
                watts(energy.idle_before_watts),
                watts(energy.idle_after_watts),
                net,
                watts(energy.net_mean_watts),
                net_per_unit,
                energy.remark().map(String::from).or(net_remark).unwrap_or_default(),
            ]
        }),
    ));
    lines
}

fn summary(spreads: &[Spread]) -> Vec<String> {
    let row = |spread: &Spread| {
        let name = &spread.label.figure;
        let show = |value: f64| match name {
            _ if name.ends_with("_ns") => duration(value as u64),
            _ if name.ends_with("_bytes") => bytes(value as u64),
            _ if name.contains("joules") => joules(value),
            _ if name.ends_with("_watts") => format!("{value:.2} W"),
            _ => format!("{value:.1}"),
        };
        vec![
            spread.label.phase.as_deref().map_or("(all)".into(), |phase| printable(phase).into()),
            printable(&spread.label.subject).into(),
            name.trim_end_matches("_ns").trim_end_matches("_bytes").replace('_', " "),
            format!("{}{}", if spread.estimate { "~" } else { "" }, show(spread.mean)),
            or_unknown(spread.standard_deviation, show),
            show(spread.least),
            show(spread.most),
        ]
    };
    let titles = ["PHASE", "SUBJECT", "FIGURE", "MEAN", "STD DEV", "LEAST", "MOST"];
    section(
        &titles,
        spreads.iter().filter(|spread| spread.most != 0.0 || spread.least != 0.0).map(row),
    )
}
