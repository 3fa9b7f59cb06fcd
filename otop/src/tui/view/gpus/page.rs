//! One GPU on the whole screen: its card, its other figures, a plot for each of its sensors, and
//! the table of its processes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::grid::Grid;
use super::{card, occupants, sensor_plots, small_card, wide_card};
use crate::model::{Device, Snapshot};
use crate::tui::App;
use crate::tui::view::table;
use crate::tui::view::widgets::{draw_lines, take_bottom, take_top};

const LEAST_CARD_HEIGHT: u16 = 7;
const LEAST_PLOT_WIDTH: u16 = 26;

pub fn draw(
    buffer: &mut Buffer,
    mut area: Rect,
    device: &Device,
    snapshot: &Snapshot,
    app: &mut App,
) {
    let table_height = table::wanted_height(app).min(area.height / 5).max(table::LEAST_HEIGHT - 1);
    table::draw(buffer, take_bottom(&mut area, table_height), snapshot, app);

    let columns = sensor_plots::columns(area.width, LEAST_PLOT_WIDTH);
    let most_rows = area.height.saturating_sub(LEAST_CARD_HEIGHT) / sensor_plots::LEAST_HEIGHT;
    let mut sensors = sensor_plots::available(device, app);
    sensors.truncate(usize::from(columns) * usize::from(most_rows));
    let grid = Grid::new(sensors.len() as u16, columns);

    let least_plots_height = grid.rows() * sensor_plots::LEAST_HEIGHT;
    let spare_lines = area.height.saturating_sub(LEAST_CARD_HEIGHT + least_plots_height);
    let mut figures = wide_card::other_figures(device, &sensors, area.width);
    figures.truncate(spare_lines.into());
    let figures_height = figures.len() as u16;

    let room = area.height - figures_height;
    let plots_height = sensor_plots::comfortable_height(room, grid).max(least_plots_height);
    let card_height = (room - plots_height).max(LEAST_CARD_HEIGHT);
    draw_card(buffer, take_top(&mut area, card_height), device, snapshot, app);
    draw_lines(buffer, take_top(&mut area, figures_height), figures);
    area.width = area.width.saturating_sub(1);
    sensor_plots::draw(buffer, area, grid, &sensors, device, app);
}

fn draw_card(buffer: &mut Buffer, place: Rect, device: &Device, snapshot: &Snapshot, app: &App) {
    let inside = card::draw_frame(buffer, place, device, snapshot, app);
    if place.width >= wide_card::LEAST_WIDTH {
        let area = Rect { width: inside.width - 1, ..inside };
        wide_card::draw_load_and_meters(buffer, area, device, snapshot, app);
    } else {
        let most_occupants = occupants::most_on_one(&[device], snapshot);
        small_card::draw(buffer, inside, most_occupants, device, snapshot, app);
    }
}
