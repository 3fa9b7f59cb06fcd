//! All about one process.

use otop_common::histogram::Histogram;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::cards::{Meter, percent};
use super::graphs::{draw_stacks, mean, only};
use super::theme::{self, ACCENT, flow, panel};
use super::{take, take_left};
use crate::model::why::{Findings, Party, Stall, Waits};
use crate::model::{Process, Snapshot};
use crate::text::columns::Column;
use crate::text::grid::grid;
use crate::text::why::{holder, party};
use crate::text::{self, UNKNOWN, bytes, duration, or_unknown, printable};
use crate::text::{api, figures};
use crate::tui::App;

const PANELS: usize = 6;
const LEAST_PANEL_HEIGHT: u16 = 6;

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let Some(process) = &app.detail.clone() else { return };
    let slot = app.data.history.colour(process.name.as_deref().unwrap_or_default());
    let command = process.identity.command.as_deref().map(printable).unwrap_or_default();
    let name = format!(" {} ({})", Column::Name.cell(process, snapshot), process.pid).bold();
    Line::from_iter([
        " ".into(),
        theme::swatch(slot, app.settings.color),
        name,
        format!("  {command}").dim(),
    ])
    .render(take(&mut area, 1), buffer);
    let verdict = process
        .api
        .as_ref()
        .and_then(|api| api::sentence(&text::label(process), api, process.memory_bytes));
    verdict.into_iter().for_each(|sentence| {
        format!(" {sentence}").fg(theme::WARNING).render(take(&mut area, 1), buffer)
    });
    let most_lines = usize::from(area.height / 6);
    flow(facts(process, snapshot), area.width)
        .into_iter()
        .take(most_lines)
        .for_each(|line| line.render(take(&mut area, 1), buffer));

    // Panels that do not fit are scrolled to.
    let columns = if area.width >= 76 { 2 } else { 1 };
    let rows = usize::from(area.height / LEAST_PANEL_HEIGHT).clamp(1, PANELS / columns);
    (app.scroll, app.page) = (app.scroll.min(PANELS / columns - rows), rows);
    let strips = Layout::vertical(vec![Constraint::Fill(1); rows]).split(area);
    let places = strips.iter().flat_map(|&strip| {
        Layout::horizontal(vec![Constraint::Fill(1); columns]).split(strip).to_vec()
    });
    let findings = app.data.findings.as_deref();
    for (index, place) in (app.scroll * columns..).zip(places) {
        let title =
            ["Engines and memory", "Load", "Run time", "Wait", "It waits for", "Waiting for it"]
                [index];
        let inside = panel(buffer, place, format!(" {title} ").fg(ACCENT).bold());
        let inside = Rect { width: inside.width.saturating_sub(1), ..inside };
        match index {
            0 => draw_engines(buffer, inside, process, slot, app),
            1 => draw_load(buffer, inside, process, slot, app),
            2 => draw_histogram(
                buffer,
                inside,
                histogram(findings, process, |waits| &waits.runs),
                slot,
                app,
            ),
            3 => draw_histogram(
                buffer,
                inside,
                histogram(findings, process, |waits| &waits.waits),
                slot,
                app,
            ),
            _ => draw_stalls(buffer, inside, findings, process, index == 4),
        }
    }
    if let Some(last) = area.rows().next_back().filter(|_| app.scroll + rows < PANELS / columns) {
        Line::from(" ▼ ".fg(ACCENT).not_dim())
            .right_aligned()
            .render(Rect { width: last.width.saturating_sub(1), ..last }, buffer);
    }
}

fn facts(process: &Process, snapshot: &Snapshot) -> Vec<(&'static str, String)> {
    use Column::*;
    let columns = [
        ("user", User),
        ("GPU", Gpu),
        ("kind", Kind),
        ("jobs/s", Jobs),
        ("GPU time", Time),
        ("power", Power),
        ("energy", Energy),
        ("CPU%", Cpu),
        ("host memory", HostMemory),
        ("runs in", Workload),
    ];
    let mut facts =
        Vec::from_iter(columns.map(|(label, column)| (label, column.cell(process, snapshot))));
    facts.extend(process.api.iter().flat_map(|api| api::figures(&api.usage)));
    let parent = process
        .lineage
        .ancestors
        .first()
        .map(|pid| format!("{} ({pid})", text::name(process.lineage.parent_name.as_deref())));
    facts.extend([
        ("parent", or_unknown(parent, String::from)),
        ("age", or_unknown(process.vitals.age_ns, duration)),
        ("threads", or_unknown(process.vitals.threads, |count| count.to_string())),
    ]);
    facts.retain(|(_, value)| value != UNKNOWN);
    facts
}

fn draw_engines(buffer: &mut Buffer, mut area: Rect, process: &Process, slot: usize, app: &App) {
    let regions = process
        .memory_regions
        .iter()
        .filter(|(_, region)| region.resident_bytes.max(region.total_bytes) > Some(0));
    let mut regions: Vec<_> = regions
        .map(|(name, region)| {
            let figures = [
                ("resident", region.resident_bytes),
                ("total", region.total_bytes),
                ("shared", region.shared_bytes),
            ];
            (
                printable(name),
                Vec::from_iter(
                    figures.into_iter().filter_map(|(label, size)| Some((label, bytes(size?)))),
                ),
            )
        })
        .collect();
    regions.extend(
        process
            .memory_bytes
            .filter(|_| regions.is_empty())
            .map(|size| ("memory".into(), vec![("resident", bytes(size))])),
    );
    let mut engines = Vec::from_iter(&process.engines);
    engines.sort_by_key(|(name, engine)| {
        (engine.load.busy_percent <= Some(0.0), figures::engine_rank(name))
    });
    for (name, engine) in
        engines.into_iter().take(usize::from(area.height).saturating_sub(regions.len()).max(1))
    {
        let stack = engine.load.busy_percent.map(|percent| only(slot, percent as f32));
        Meter::of_load(name, stack, percent(engine.load.busy_percent, engine.load.is_estimate()))
            .draw(buffer, take(&mut area, 1), 9, 8, app);
    }
    for (name, figures) in regions {
        let mut row = take(&mut area, 1);
        format!(" {name}").dim().render(take_left(&mut row, 9), buffer);
        flow(figures, row.width).into_iter().take(1).for_each(|line| line.render(row, buffer));
    }
}

fn draw_load(buffer: &mut Buffer, mut area: Rect, process: &Process, slot: usize, app: &App) {
    let axis = take_left(&mut area, 6);
    let loads: Vec<_> = app
        .data
        .history
        .loads(process)
        .take(usize::from(area.width) * app.ticks_a_column())
        .collect();
    let loads: Vec<_> =
        loads.chunks(app.ticks_a_column()).map(|ticks| mean(ticks.iter().copied())).collect();
    let peak = loads.iter().flatten().copied().fold(0.0, f32::max);
    let top = [5.0, 10.0, 25.0, 50.0].into_iter().find(|&top| peak <= top).unwrap_or(100.0);
    Line::from(format!("{top}% ").dim()).right_aligned().render(axis, buffer);
    draw_stacks(
        buffer,
        area,
        loads.into_iter().map(|load| Some(only(slot, load? * 100.0 / top))),
        app.settings.color,
    );
}

fn is(party: &Party, process: &Process) -> bool {
    party.pid == Some(process.pid)
        || (party.family.is_some() && process.exited && party.name == process.name)
}

/// `None` where its jobs have no times.
fn histogram(
    findings: Option<&Findings>,
    process: &Process,
    of: fn(&Waits) -> &Histogram,
) -> Option<Histogram> {
    let own = findings?
        .processes
        .iter()
        .filter(|waits| is(&waits.party, process) && waits.device == process.device);
    let mut sum = Histogram::default();
    own.for_each(|waits| sum.add(of(waits)));
    sum.percentile_ns(50).map(|_| sum)
}

fn draw_histogram(
    buffer: &mut Buffer,
    mut area: Rect,
    histogram: Option<Histogram>,
    slot: usize,
    app: &App,
) {
    let Some(histogram) = histogram else {
        return " No job of it has been timed.".dim().render(area, buffer);
    };
    let percentiles = [("p50", 50), ("p99", 99)].map(|(label, percent)| {
        (label, text::marked(histogram.percentile_ns(percent), true, duration))
    });
    let border = Rect { y: area.y.saturating_sub(1), height: 1, ..area };
    flow(percentiles.into(), area.width).into_iter().take(usize::from(area.width >= 36)).for_each(
        |line| {
            let width = (line.width() as u16).min(border.width);
            line.not_dim().render(Rect { x: border.right() - width, width, ..border }, buffer)
        },
    );

    let mut bins: Vec<(u64, u64)> =
        histogram.buckets().skip_while(|&(_, count)| count == 0).collect();
    bins.truncate(bins.iter().rposition(|&(_, count)| count > 0).map_or(0, |last| last + 1));
    let merged = bins.chunks(bins.len().div_ceil(area.height.max(1).into()).max(1));
    let bins: Vec<(u64, u64)> =
        merged.map(|bins| (bins[0].0, bins.iter().map(|(_, count)| count).sum())).collect();
    let most = bins.iter().map(|&(_, count)| count).max().unwrap_or(1);
    for (least_ns, count) in bins {
        let bar = Some(only(slot, 100.0 * count as f32 / most as f32));
        Meter::of_load(&format!("{:>7}+", duration(least_ns)), bar, count.to_string()).draw(
            buffer,
            take(&mut area, 1),
            9,
            8,
            app,
        );
    }
}

fn draw_stalls(
    buffer: &mut Buffer,
    area: Rect,
    findings: Option<&Findings>,
    process: &Process,
    as_victim: bool,
) {
    let other = |stall: &Stall| match as_victim {
        true => is(&stall.victim, process).then(|| holder(&stall.holder)),
        false => stall
            .holder
            .culprit
            .as_ref()
            .filter(|culprit| is(culprit, process))
            .map(|_| party(&stall.victim)),
    };
    let stalls = findings.into_iter().flat_map(|findings| &findings.stalls);
    let row = |stall: &Stall| {
        Some(vec![
            text::marked(Some(stall.wait_ns), stall.circumstantial, duration),
            stall.cause.name().into(),
            other(stall)?,
        ])
    };
    let lines = grid(
        &[("", false), ("", true), ("", true)],
        stalls.filter_map(row).take(area.height.into()),
    );
    let is_seen = findings
        .and_then(|findings| findings.devices.iter().find(|device| device.id == process.device))
        .is_some_and(|device| device.blind_spot.is_none());
    match &lines[1..] {
        [] => if is_seen { " Nobody." } else { " Not known." }.dim().render(area, buffer),
        lines => lines
            .iter()
            .zip(area.rows())
            .for_each(|(line, row)| format!(" {line}").render(row, buffer)),
    }
}
