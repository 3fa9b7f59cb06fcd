//! The inside of a small card: from the top, its load, memory, sensors and occupants.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::{card, occupants, sensor_plots};
use crate::model::{Device, Snapshot};
use crate::text;
use crate::tui::App;
use crate::tui::view::meters::{Meter, power_text};
use crate::tui::view::theme::Palette;
use crate::tui::view::widgets::{Figure, figure_line, take_bottom};

const LABEL_WIDTH: u16 = 5;
/// The occupants get at most the card's height divided by this.
const OCCUPANTS_DIVISOR: u16 = 4;

/// `most_occupants` is the same for all cards, so that their graphs have the same height.
pub fn draw(
    buffer: &mut Buffer,
    inside: Rect,
    most_occupants: usize,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) {
    let palette = Palette::new(&app.settings);
    let mut area = Rect { width: inside.width.saturating_sub(1), ..inside };
    let load = card::load_series(device, area, app);

    let lines = most_occupants.min(usize::from(area.height / OCCUPANTS_DIVISOR)).max(1);
    let occupants = occupants::of(device, &load, snapshot, app);
    occupants::draw(buffer, take_bottom(&mut area, lines as u16), &occupants, palette);
    if let Some(line) = figure_line(figures(device), inside.width) {
        line.render(take_bottom(&mut area, 1), buffer);
    }
    if let Some(meter) = Meter::memory(device, snapshot) {
        meter.with_label("mem", LABEL_WIDTH).draw(buffer, take_bottom(&mut area, 1), palette);
    }
    sensor_plots::draw_where_spare(buffer, &mut area, device, app);
    card::draw_load(buffer, area, &load, app);
}

fn figures(device: &Device) -> Vec<Figure> {
    let sensors = &device.sensors;
    let mut figures = Vec::new();
    figures.extend(power_text(device));
    figures.extend(sensors.temperature_celsius.map(|celsius| ("temp", text::celsius(celsius))));
    figures.extend(sensors.core_clock_mhz.map(|mhz| ("clock", format!("{mhz} MHz"))));
    figures
}
