//! The panels of a process's details that come from its totals: engines, memory and load.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::Widget;

use crate::model::Process;
use crate::text::figures::engine_rank;
use crate::text::{bytes, printable};
use crate::tui::App;
use crate::tui::app::history::{ProcessTick, has_load};
use crate::tui::view::graphs::one_colour;
use crate::tui::view::meters::{LABEL_WIDTH, Meter};
use crate::tui::view::plot::{self, Scale, Unit};
use crate::tui::view::theme::Palette;
use crate::tui::view::widgets::{Figure, figure_line, percent_text, take_left, take_top};

/// What a process has in one region of memory.
struct MemoryRow {
    region: String,
    sizes: Vec<Figure>,
}

/// The lines that [`draw_engines_and_memory`] can fill.
pub fn line_count(process: &Process) -> usize {
    process.engines.len() + memory_rows(process).len()
}

pub fn draw_engines_and_memory(buffer: &mut Buffer, mut area: Rect, process: &Process, app: &App) {
    let memory_rows = memory_rows(process);
    let mut engines: Vec<_> = process.engines.iter().collect();
    engines.sort_by_key(|(name, engine)| {
        let is_idle = !has_load(engine.load.busy_percent);
        (is_idle, engine_rank(name))
    });
    engines.truncate(usize::from(area.height).saturating_sub(memory_rows.len()).max(1));

    let slot = app.data.history.colours.slot_of_process(process);
    for (name, engine) in engines {
        let percent = engine.load.busy_percent;
        let bar = percent.map(|percent| one_colour(slot, percent as f32));
        let meter = Meter::load(name, bar, percent_text(percent, engine.load.is_estimate()));
        meter.draw(buffer, take_top(&mut area, 1), Palette::new(&app.settings));
    }
    for MemoryRow { region, sizes } in memory_rows {
        let mut row = take_top(&mut area, 1);
        format!(" {region}").dim().render(take_left(&mut row, LABEL_WIDTH), buffer);
        if let Some(line) = figure_line(sizes, row.width) {
            line.render(row, buffer);
        }
    }
}

/// A row for each region that the process uses, or else one for its total.
fn memory_rows(process: &Process) -> Vec<MemoryRow> {
    let mut rows = Vec::new();
    for (name, region) in &process.memory_regions {
        if region.resident_bytes.unwrap_or(0) == 0 && region.total_bytes.unwrap_or(0) == 0 {
            continue;
        }
        let mut sizes = Vec::new();
        for (label, size) in [
            ("resident", region.resident_bytes),
            ("total", region.total_bytes),
            ("shared", region.shared_bytes),
        ] {
            if let Some(size) = size {
                sizes.push((label, bytes(size)));
            }
        }
        rows.push(MemoryRow { region: printable(name).into(), sizes });
    }
    if rows.is_empty()
        && let Some(size) = process.memory_bytes
    {
        rows.push(MemoryRow { region: "memory".into(), sizes: vec![("resident", bytes(size))] });
    }
    rows
}

pub fn draw_load(buffer: &mut Buffer, area: Rect, process: &Process, app: &App) {
    draw_history(buffer, area, Unit::Percent, |tick| tick.percent, process, app);
}

pub fn draw_memory(buffer: &mut Buffer, area: Rect, process: &Process, app: &App) {
    draw_history(buffer, area, Unit::Bytes, |tick| tick.memory_bytes, process, app);
}

pub fn has_load_history(process: &Process, app: &App) -> bool {
    app.data.history.process_ticks(process).any(|tick| tick.percent.is_some())
}

pub fn has_memory_history(process: &Process, app: &App) -> bool {
    app.data.history.process_ticks(process).any(|tick| tick.memory_bytes.is_some())
}

/// The scale fits the peak, so that a light load or a slow leak is still readable.
fn draw_history(
    buffer: &mut Buffer,
    area: Rect,
    unit: Unit,
    read: fn(ProcessTick) -> Option<f32>,
    process: &Process,
    app: &App,
) {
    if area.is_empty() {
        return;
    }
    let history = &app.data.history;
    let scale = Scale::new(unit, None);
    let slot = history.colours.slot_of_process(process);
    let values = history.process_ticks(process).map(|tick| Some(one_colour(slot, read(tick)?)));
    let series = history.series(values, scale.viewport(area, app));
    plot::draw(buffer, area, &series, scale, Palette::new(&app.settings));
    plot::draw_span(buffer, Rect { y: area.y - 1, height: 1, ..area }, series.span_ns);
}
