//! The panels of a process's details that come from its totals: engines, memory and load.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::Widget;

use crate::model::Process;
use crate::text::figures::engine_rank;
use crate::text::{bytes, printable};
use crate::tui::App;
use crate::tui::app::history::has_load;
use crate::tui::view::graphs::{draw_stacks, mean, one_colour};
use crate::tui::view::meters::{LABEL_WIDTH, Meter};
use crate::tui::view::theme::Palette;
use crate::tui::view::widgets::{
    Figure, draw_right_aligned, figure_line, percent_text, take_left, take_top,
};

const AXIS_WIDTH: u16 = 6;
/// The top of the load's graph is the first of these percentages that the peak does not exceed, or
/// else 100 %. A light load is then still readable.
const SMALL_SCALES: [f32; 4] = [5.0, 10.0, 25.0, 50.0];

/// What a process has in one region of memory.
struct MemoryRow {
    region: String,
    sizes: Vec<Figure>,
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

pub fn draw_load(buffer: &mut Buffer, mut area: Rect, process: &Process, app: &App) {
    let axis = take_left(&mut area, AXIS_WIDTH);
    let history = &app.data.history;
    let ticks_shown = usize::from(area.width) * app.ticks_per_column();
    let ticks: Vec<Option<f32>> = history.loads(process).take(ticks_shown).collect();
    let columns: Vec<Option<f32>> =
        ticks.chunks(app.ticks_per_column()).map(|ticks| mean(ticks.iter().copied())).collect();

    let peak = columns.iter().flatten().copied().fold(0.0, f32::max);
    let top = SMALL_SCALES.into_iter().find(|&top| peak <= top).unwrap_or(100.0);
    draw_right_aligned(buffer, axis, format!("{top}% ").dim());

    let slot = history.colours.slot_of_process(process);
    let stacks = columns.into_iter().map(|percent| Some(one_colour(slot, percent? * 100.0 / top)));
    draw_stacks(buffer, area, stacks, Palette::new(&app.settings));
}
