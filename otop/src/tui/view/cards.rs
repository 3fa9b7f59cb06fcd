//! Draws a card for each device. A card is a box with meters and a legend on the left, and graphs
//! on the right.

use std::mem;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::card_graphs;
use super::graphs::mean_load;
use super::meters::Meter;
use super::theme::{ACCENT, Palette, WARNING, styled_figure};
use super::widgets::{
    draw_lines, draw_panel, draw_right_aligned, figure_lines, percent_text, take_left, take_top,
    width_of,
};
use crate::model::{Device, Snapshot, Source};
use crate::sample::Text;
use crate::text::{figures, printable};
use crate::tui::App;
use crate::tui::app::history::{GraphHistory, has_load};

/// With more devices than this, `fleet` draws a row for each instead.
const MOST_CARDS: usize = 7;
const LEAST_CARD_WIDTH: u16 = 58;
const LEAST_CARD_HEIGHT: u16 = 5;
const COMFORTABLE_CARD_HEIGHT: u16 = 9;
const MOST_CARD_HEIGHT: u16 = 24;
const LEAST_METERS_WIDTH: u16 = 30;
const MOST_METERS_WIDTH: u16 = 46;
/// The meters and the graphs keep at least this many lines. Figures below them that would take
/// those lines are left out.
const LEAST_METERS_HEIGHT: u16 = 5;
/// The figures with these labels have meters, and are not repeated as text.
const METERED_FIGURES: [&str; 4] = ["memory", "power", "socket", "temp"];

/// How the cards are laid out in rows and columns.
#[derive(Clone, Copy)]
pub struct CardGrid {
    columns: u16,
    rows: u16,
    card_height: u16,
}

impl CardGrid {
    /// Returns `None` if the devices do not fit as cards.
    pub fn fit(devices: usize, width: u16, height: u16) -> Option<Self> {
        if devices == 0 || devices > MOST_CARDS || width < LEAST_CARD_WIDTH {
            return None;
        }
        let cards = devices as u16;
        let most_columns = (width / LEAST_CARD_WIDTH).min(cards);
        // Wide cards show more history, so a column is added only if the cards would be too short.
        let mut grid = Self::with_columns(1, cards, height);
        while grid.card_height < COMFORTABLE_CARD_HEIGHT && grid.columns < most_columns {
            grid = Self::with_columns(grid.columns + 1, cards, height);
        }
        (grid.card_height >= LEAST_CARD_HEIGHT).then_some(grid)
    }

    fn with_columns(columns: u16, cards: u16, height: u16) -> Self {
        let rows = cards.div_ceil(columns);
        Self { columns, rows, card_height: (height / rows).min(MOST_CARD_HEIGHT) }
    }

    pub fn height(self) -> u16 {
        self.rows * self.card_height
    }
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, grid: CardGrid, snapshot: &Snapshot, app: &App) {
    let side_by_side = Layout::horizontal(vec![Constraint::Fill(1); grid.columns.into()]);
    let mut places = Vec::new();
    for _ in 0..grid.rows {
        places.extend_from_slice(&side_by_side.split(take_top(&mut area, grid.card_height)));
    }
    for (index, (device, place)) in snapshot.devices.iter().zip(places).enumerate() {
        let mut inside = draw_panel(buffer, place, title(index, device));
        draw_unmetered_figures(buffer, &mut inside, device);

        let width = (inside.width * 2 / 5).clamp(LEAST_METERS_WIDTH, MOST_METERS_WIDTH);
        let mut left = take_left(&mut inside, width);
        for meter in meters(device, snapshot, &app.data.history, left.height.into()) {
            meter.draw(buffer, take_top(&mut left, 1), Palette::new(&app.settings));
        }
        take_top(&mut left, 1);
        draw_legend(buffer, left, device, snapshot, app);
        card_graphs::draw(buffer, inside, device, snapshot, app);
    }
}

/// A device's load, or the reason why it has none.
pub fn load_or_state(device: &Device) -> Span<'static> {
    if let Some(state) = figures::state(device) {
        return state.fg(WARNING).bold();
    }
    let is_estimate = device.source == Some(Source::Estimate);
    styled_figure(percent_text(device.busy_percent, is_estimate)).bold()
}

fn title(index: usize, device: &Device) -> Line<'static> {
    let mut spans = vec![format!(" GPU {index} ").fg(ACCENT).bold(), load_or_state(device)];
    if let Some(name) = &device.name {
        spans.push(format!("  {}", printable(name)).bold());
    }
    if let Some(driver) = &device.driver {
        spans.push(format!("  {}", printable(driver)).dim());
    }
    spans.push(format!("  {}", printable(&device.id)).dim());
    spans.push(" ".into());
    Line::from(spans)
}

/// Draws the figures that have no meter. Their last line is drawn on the card's bottom border. If
/// the card is tall enough, more lines go above the border, and `inside` shrinks by those lines.
fn draw_unmetered_figures(buffer: &mut Buffer, inside: &mut Rect, device: &Device) {
    let mut unmetered = figures::main(device);
    unmetered.retain(|(label, _)| !METERED_FIGURES.contains(label));
    unmetered.extend(figures::others(device));
    let mut lines = figure_lines(unmetered, inside.width);
    for instance in &device.sensors.instances {
        lines.extend(figure_lines(figures::instance(instance), inside.width));
    }

    let spare_lines = inside.height.saturating_sub(LEAST_METERS_HEIGHT);
    lines.truncate(usize::from(spare_lines) + 1);
    let height = lines.len() as u16;
    inside.height -= height.saturating_sub(1);
    let area = Rect { y: inside.bottom(), height, ..*inside };
    draw_lines(buffer, area, lines.into_iter().map(Line::not_dim));
}

/// Makes a meter for each engine that there is room for, and then one for each sensor. `room` is
/// the number of lines.
fn meters(device: &Device, snapshot: &Snapshot, history: &GraphHistory, room: usize) -> Vec<Meter> {
    let sensors =
        [Meter::memory(device, snapshot), Meter::power(device), Meter::temperature(device)];
    let sensors: Vec<Meter> = sensors.into_iter().flatten().collect();

    // If not all engines fit, the idle ones are dropped first. The main engine always stays.
    let mut engines: Vec<_> = device.engines.iter().collect();
    engines.sort_by_key(|(name, engine)| {
        let (is_minor, _) = figures::engine_rank(name);
        let is_idle = !has_load(engine.load.busy_percent);
        (is_minor, is_idle)
    });
    engines.truncate(room.saturating_sub(sensors.len()).max(1));
    engines.sort_by_key(|(name, _)| figures::engine_rank(name));

    let mut meters = Vec::new();
    for (name, engine) in engines {
        let percent = engine.load.busy_percent;
        let bar = percent.map(|percent| history.split_load(snapshot, device, Some(name), percent));
        meters.push(Meter::load(name, bar, percent_text(percent, engine.load.is_estimate())));
    }
    meters.extend(sensors);
    meters
}

/// Says which process each colour of the graph stands for. Each name gets a line of its own if
/// there is room for that.
fn draw_legend(buffer: &mut Buffer, area: Rect, device: &Device, snapshot: &Snapshot, app: &App) {
    let uses_device = |name: &Text| {
        let mut processes = snapshot.processes.iter();
        processes.any(|process| process.name.as_ref() == Some(name) && process.device == device.id)
    };
    let history = &app.data.history;
    let names: Vec<_> = history.colours.legend().filter(|(_, name)| uses_device(name)).collect();
    let palette = Palette::new(&app.settings);
    if names.len() > area.height.into() {
        draw_packed_legend(buffer, area, &names, palette);
        return;
    }

    let newest_load = history.columns(&device.id, 1).next().and_then(mean_load);
    for ((slot, name), row) in names.into_iter().zip(area.rows()) {
        Line::from(palette.legend_entry(slot, name).to_vec()).render(row, buffer);
        // A share is shown as a figure only where eBPF measured it.
        if device.source == Some(Source::Ebpf)
            && let Some(load) = newest_load
            && load[slot] > 0.0
        {
            let is_estimate = false;
            draw_right_aligned(
                buffer,
                row,
                percent_text(Some(load[slot].into()), is_estimate).dim(),
            );
        }
    }
}

/// Puts as many names on a line as fit.
fn draw_packed_legend(buffer: &mut Buffer, area: Rect, names: &[(usize, &Text)], palette: Palette) {
    let mut lines = Vec::new();
    let mut line = Line::default();
    for &(slot, name) in names {
        let entry = palette.legend_entry(slot, name);
        if line.width() + width_of(&entry) > area.width.into() {
            lines.push(mem::take(&mut line));
        }
        line.extend(entry);
    }
    lines.push(line);
    draw_lines(buffer, area, lines);
}
