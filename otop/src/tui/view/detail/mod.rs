//! The details of one process: a few lines about it, and a grid of panels below them.

mod jobs;
mod usage;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::advice::how_to_see_jobs;
use super::popups::BORDERS;
use super::theme::{ACCENT, Palette, WARNING};
use super::widgets::{
    Figure, draw_lines, draw_on_border, draw_panel, figure_lines, take_bottom, take_left, take_top,
    wrap,
};
use crate::model::{Bound, Process, Snapshot};
use crate::text::columns::Column;
use crate::text::{self, UNKNOWN, api, duration, printable};
use crate::tui::App;

const LEAST_PANEL_HEIGHT: u16 = 6;
const WIDTH_FOR_TWO_PANELS: u16 = 76;

struct Panel {
    title: &'static str,
    draw: fn(&mut Buffer, Rect, &Process, &App),
    /// A panel that could only be empty is left out.
    is_shown: fn(&Process, &App) -> bool,
}

/// The panels of a pair go side by side on a wide screen.
const PANELS: [[Panel; 2]; 3] = [
    [
        Panel { title: "Load", draw: usage::draw_load, is_shown: usage::has_load_history },
        Panel { title: "Memory", draw: usage::draw_memory, is_shown: usage::has_memory_history },
    ],
    [
        Panel { title: "Run time", draw: jobs::draw_run_times, is_shown: jobs::can_be_timed },
        Panel { title: "Wait", draw: jobs::draw_waits, is_shown: jobs::can_be_timed },
    ],
    [
        Panel {
            title: "It waits for",
            draw: jobs::draw_culprits,
            is_shown: jobs::may_have_culprits,
        },
        Panel {
            title: "Waiting for it",
            draw: jobs::draw_victims,
            is_shown: jobs::may_have_victims,
        },
    ],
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
        // A process that waits for the GPU keeps it fed, which is as it should be.
        let is_healthy = calls.verdict == Some(Bound::Gpu);
        let style = if is_healthy { Style::new() } else { Style::new().fg(WARNING) };
        Line::styled(format!(" {verdict}"), style).render(take_top(&mut area, 1), buffer);
    }
    // The facts get at most a sixth of the screen.
    let most_lines = usize::from(area.height / 6);
    for line in figure_lines(facts(process, snapshot), area.width).into_iter().take(most_lines) {
        line.render(take_top(&mut area, 1), buffer);
    }
    if !jobs::can_be_timed(process, app) {
        let device = snapshot.devices.iter().find(|device| device.id == process.device);
        let lines = wrap(how_to_see_jobs(device, snapshot), area.width);
        let height = lines.len().min(most_lines) as u16;
        let lines = lines.into_iter().map(|line| line.dim().into());
        draw_lines(buffer, take_bottom(&mut area, height), lines);
    }
    draw_engines(buffer, &mut area, process, app);
    draw_panels(buffer, area, process, app);
}

/// Takes its lines off the top of the area. It gets at most a third of them.
fn draw_engines(buffer: &mut Buffer, area: &mut Rect, process: &Process, app: &App) {
    let most_lines = (area.height / 3).saturating_sub(BORDERS);
    let lines = usage::line_count(process).min(most_lines.into()) as u16;
    if lines > 0 {
        let inside = draw_titled(buffer, take_top(area, lines + BORDERS), "Engines and memory");
        usage::draw_engines_and_memory(buffer, inside, process, app);
    }
}

/// Draws a panel's border, and returns the area for its content.
fn draw_titled(buffer: &mut Buffer, place: Rect, title: &str) -> Rect {
    let inside = draw_panel(buffer, place, format!(" {title} ").fg(ACCENT).bold());
    Rect { width: inside.width.saturating_sub(1), ..inside }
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

fn rows_of_panels(width: u16, process: &Process, app: &App) -> Vec<Vec<&'static Panel>> {
    let mut rows: Vec<Vec<&Panel>> = Vec::new();
    for pair in &PANELS {
        rows.push(pair.iter().filter(|panel| (panel.is_shown)(process, app)).collect());
    }
    rows.retain(|row| !row.is_empty());
    // Two graphs alone are better one above the other, where they show more time.
    if width < WIDTH_FOR_TWO_PANELS || rows.len() == 1 {
        return rows.into_iter().flatten().map(|panel| vec![panel]).collect();
    }
    rows
}

/// Draws the grid of panels. If they do not all fit, each step of scrolling moves by a row of
/// panels.
fn draw_panels(buffer: &mut Buffer, area: Rect, process: &Process, app: &mut App) {
    let grid = rows_of_panels(area.width, process, app);
    let all_rows = grid.len();
    if all_rows == 0 {
        return;
    }
    let shown_rows = usize::from(area.height / LEAST_PANEL_HEIGHT).clamp(1, all_rows);
    let furthest_scroll = all_rows - shown_rows;
    app.scroll = app.scroll.min(furthest_scroll);
    app.page_size = shown_rows;

    let rows = Layout::vertical(vec![Constraint::Fill(1); shown_rows]).split(area);
    for (&row, panels) in rows.iter().zip(grid.iter().skip(app.scroll)) {
        let places = Layout::horizontal(vec![Constraint::Fill(1); panels.len()]).split(row);
        for (&place, panel) in places.iter().zip(panels) {
            let inside = draw_titled(buffer, place, panel.title);
            (panel.draw)(buffer, inside, process, app);
        }
    }
    if app.scroll < furthest_scroll
        && let Some(mut bottom_border) = area.rows().next_back()
    {
        take_left(&mut bottom_border, 1);
        draw_on_border(buffer, bottom_border, " ▼ more ".fg(ACCENT).into());
    }
}
