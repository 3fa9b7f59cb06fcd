//! Draws the plots of a GPU's sensors. Each has a caption with its present value.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::grid::Grid;
use super::sensors::{self, Sensor};
use crate::model::Device;
use crate::text::or_unknown;
use crate::tui::App;
use crate::tui::app::history::Tick;
use crate::tui::view::plot;
use crate::tui::view::theme::{Palette, styled_figure};
use crate::tui::view::widgets::{put_left, take_bottom, take_left, take_top};

/// A sensor keeps its plot while it has a value in this many of the newest ticks, so that one
/// failed reading does not change the layout.
const RECENT_TICKS: usize = 120;
/// These heights include the caption.
pub const LEAST_HEIGHT: u16 = 3;
const HEIGHT_IN_CARD: u16 = 5;
const LEAST_WIDTH_IN_CARD: u16 = 34;
/// A plot of this height ends with a blank line, which keeps it apart from the next caption.
const HEIGHT_FOR_GAP: u16 = 7;
/// A card's load keeps at least this many lines, and two fifths of all there are.
const LEAST_LOAD_HEIGHT: u16 = 8;
/// If there is room to spare, the load is as tall as this many rows of plots.
const LOAD_WEIGHT: f64 = 1.5;
/// There are more columns of plots than this only if each is comfortably wide.
const USUAL_COLUMNS: u16 = 3;
const COMFORTABLE_WIDTH: u16 = 52;

/// How many plots go side by side.
pub fn columns(width: u16, least_plot_width: u16) -> u16 {
    (width / least_plot_width).min(USUAL_COLUMNS).max(width / COMFORTABLE_WIDTH).max(1)
}

/// The part of some lines that a grid of plots gets, if a load gets the rest.
pub fn comfortable_height(lines: u16, grid: Grid) -> u16 {
    let rows = f64::from(grid.rows());
    (f64::from(lines) * rows / (rows + LOAD_WEIGHT)) as u16
}

/// The sensors that the device reports.
pub fn available(device: &Device, app: &App) -> Vec<Sensor> {
    let mut sensors = sensors::all(device);
    sensors.retain(|sensor| {
        app.data.history.ticks(device).take(RECENT_TICKS).any(|tick| sensor.stack(tick).is_some())
    });
    sensors
}

/// Draws as many plots as a card's load can spare the lines for, and takes those lines off the
/// bottom of the area. Returns the sensors that it drew.
pub fn draw_where_spare(
    buffer: &mut Buffer,
    area: &mut Rect,
    device: &Device,
    app: &App,
) -> Vec<Sensor> {
    let spare_lines = area.height.saturating_sub(LEAST_LOAD_HEIGHT).min(area.height / 5 * 3);
    let columns = columns(area.width, LEAST_WIDTH_IN_CARD);
    let mut sensors = available(device, app);
    sensors.truncate(usize::from(columns) * usize::from(spare_lines / HEIGHT_IN_CARD));
    let grid = Grid::new(sensors.len() as u16, columns);
    let height =
        comfortable_height(area.height, grid).max(grid.rows() * HEIGHT_IN_CARD).min(spare_lines);
    draw(buffer, take_bottom(area, height), grid, &sensors, device, app);
    sensors
}

pub fn draw(
    buffer: &mut Buffer,
    area: Rect,
    grid: Grid,
    sensors: &[Sensor],
    device: &Device,
    app: &App,
) {
    let history = &app.data.history;
    let palette = Palette::new(&app.settings).neutral();
    let newest = history.ticks(device).next().copied().unwrap_or_default();
    for (sensor, mut place) in sensors.iter().zip(grid.places(area)) {
        if place.x > area.x {
            take_left(&mut place, 1);
        }
        if place.height >= HEIGHT_FOR_GAP && place.bottom() < area.bottom() {
            take_bottom(&mut place, 1);
        }
        let mut top_row = take_top(&mut place, 1);
        let values = history.ticks(device).map(|tick| sensor.stack(tick));
        let series = history.series(values, sensor.scale.viewport(place, app));
        plot::draw(buffer, place, &series, sensor.scale, palette);

        let caption = caption(sensor, &newest, top_row.width, palette);
        put_left(buffer, &mut top_row, caption);
        plot::draw_span(buffer, top_row, series.span_ns);
    }
}

/// The title, and then each part with its value. If that is too long, the swatches are left out,
/// or else the values.
fn caption(sensor: &Sensor, newest: &Tick, width: u16, palette: Palette) -> Line<'static> {
    let title = Line::from(format!(" {}", sensor.title).bold());
    let mut whole = title.clone();
    let mut without_swatches = title.clone();
    let mut without_values = title;
    for (slot, part) in sensor.parts.iter().enumerate() {
        if !part.label.is_empty() {
            let label = format!(" {}", part.label).dim();
            whole.extend([" ".into(), palette.swatch(slot), label.clone()]);
            without_values.extend([" ".into(), palette.swatch(slot), label.clone()]);
            without_swatches.push_span(label);
        }
        let tilde = if sensor.is_estimate { "~" } else { "" };
        let show = |value: f32| format!("{tilde}{}", sensor.scale.unit.text(value.into()));
        let value = [" ".into(), styled_figure(or_unknown((part.read)(newest), show))];
        whole.extend(value.clone());
        without_swatches.extend(value);
    }
    let mut captions = [whole, without_swatches].into_iter();
    captions.find(|caption| caption.width() <= width.into()).unwrap_or(without_values)
}
