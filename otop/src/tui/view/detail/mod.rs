//! The details of one process: a few lines about it, and a grid of panels below them.

mod jobs;
mod usage;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::theme::{ACCENT, Palette, WARNING};
use super::widgets::{Figure, draw_more_below, draw_panel, figure_lines, take_top};
use crate::model::{Process, Snapshot};
use crate::text::columns::Column;
use crate::text::{self, UNKNOWN, api, duration, printable};
use crate::tui::App;

const LEAST_PANEL_HEIGHT: u16 = 6;
const WIDTH_FOR_TWO_PANELS: u16 = 76;

struct Panel {
    title: &'static str,
    draw: fn(&mut Buffer, Rect, &Process, &App),
}

const PANELS: [Panel; 6] = [
    Panel { title: "Engines and memory", draw: usage::draw_engines_and_memory },
    Panel { title: "Load", draw: usage::draw_load },
    Panel { title: "Run time", draw: jobs::draw_run_times },
    Panel { title: "Wait", draw: jobs::draw_waits },
    Panel { title: "It waits for", draw: jobs::draw_culprits },
    Panel { title: "Waiting for it", draw: jobs::draw_victims },
];

/// The table's columns that are repeated here, each with its label.
const COLUMN_FACTS: [(&str, Column); 10] = [
    ("user", Column::User),
    ("GPU", Column::Gpu),
    ("kind", Column::Kind),
    ("jobs/s", Column::Jobs),
    ("GPU time", Column::Time),
    ("power", Column::Power),
    ("energy", Column::Energy),
    ("CPU%", Column::Cpu),
    ("host memory", Column::HostMemory),
    ("runs in", Column::Workload),
];

pub fn draw(
    buffer: &mut Buffer,
    mut area: Rect,
    process: &Process,
    snapshot: &Snapshot,
    app: &mut App,
) {
    heading(process, snapshot, app).render(take_top(&mut area, 1), buffer);
    if let Some(calls) = &process.api
        && let Some(verdict) = api::sentence(&text::label(process), calls, process.memory_bytes)
    {
        format!(" {verdict}").fg(WARNING).render(take_top(&mut area, 1), buffer);
    }
    // The facts get at most a sixth of the screen.
    let most_lines = usize::from(area.height / 6);
    for line in figure_lines(facts(process, snapshot), area.width).into_iter().take(most_lines) {
        line.render(take_top(&mut area, 1), buffer);
    }
    draw_panels(buffer, area, process, app);
}

fn heading(process: &Process, snapshot: &Snapshot, app: &App) -> Line<'static> {
    let slot = app.data.history.colours.slot_of_process(process);
    let name = Column::Name.cell(process, snapshot);
    let command = printable(process.identity.command.as_deref().unwrap_or_default());
    Line::from(vec![
        " ".into(),
        Palette::new(&app.settings).swatch(slot),
        format!(" {name} ({})", process.pid).bold(),
        format!("  {command}").dim(),
    ])
}

/// The labelled figures below the heading. Unknown figures are left out.
fn facts(process: &Process, snapshot: &Snapshot) -> Vec<Figure> {
    let mut facts = Vec::new();
    for (label, column) in COLUMN_FACTS {
        facts.push((label, column.cell(process, snapshot)));
    }
    facts.extend(amd_facts(process));
    if let Some(calls) = &process.api {
        facts.extend(api::figures(&calls.usage));
    }
    if let Some(pid) = process.lineage.ancestors.first() {
        let name = text::name(process.lineage.parent_name.as_deref());
        facts.push(("parent", format!("{name} ({pid})")));
    }
    if let Some(age_ns) = process.vitals.age_ns {
        facts.push(("age", duration(age_ns)));
    }
    if let Some(threads) = process.vitals.threads {
        facts.push(("threads", threads.to_string()));
    }
    facts.retain(|(_, value)| value != UNKNOWN);
    facts
}

/// What only amdgpu and ROCm tell. Evictions are shown only if there have been any.
fn amd_facts(process: &Process) -> Vec<Figure> {
    let mut facts = Vec::new();
    if !process.partitions.is_empty() {
        let numbers: Vec<String> = process.partitions.iter().map(u32::to_string).collect();
        facts.push(("partition", numbers.join(",")));
    }
    if let Some(units) = process.occupied_compute_units {
        let share = process.occupancy_percent.map(|percent| format!(" ({percent:.0}%)"));
        facts.push(("compute units", format!("{units}{}", share.unwrap_or_default())));
    }
    if let Some(size @ 1..) = process.evicted_vram_bytes {
        facts.push(("evicted VRAM", text::bytes(size)));
    }
    if let Some(stopped_ns @ 1..) = process.total_evicted_ns {
        facts.push(("queues stopped", duration(stopped_ns)));
    }
    facts
}

/// Draws the grid of panels. If they do not all fit, each step of scrolling moves by a row of
/// panels.
fn draw_panels(buffer: &mut Buffer, area: Rect, process: &Process, app: &mut App) {
    let columns = if area.width >= WIDTH_FOR_TWO_PANELS { 2 } else { 1 };
    let all_rows = PANELS.len() / columns;
    let shown_rows = usize::from(area.height / LEAST_PANEL_HEIGHT).clamp(1, all_rows);
    let furthest_scroll = all_rows - shown_rows;
    app.scroll = app.scroll.min(furthest_scroll);
    app.page_size = shown_rows;

    let rows = Layout::vertical(vec![Constraint::Fill(1); shown_rows]).split(area);
    let side_by_side = Layout::horizontal(vec![Constraint::Fill(1); columns]);
    for (&row, panels) in rows.iter().zip(PANELS.chunks(columns).skip(app.scroll)) {
        for (&place, panel) in side_by_side.split(row).iter().zip(panels) {
            let inside = draw_panel(buffer, place, format!(" {} ", panel.title).fg(ACCENT).bold());
            (panel.draw)(buffer, without_last_column(inside), process, app);
        }
    }
    if app.scroll < furthest_scroll {
        draw_more_below(buffer, without_last_column(area));
    }
}

fn without_last_column(area: Rect) -> Rect {
    Rect { width: area.width.saturating_sub(1), ..area }
}
