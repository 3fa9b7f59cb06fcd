//! The inside of a wide card: meters, occupants and other figures on the left, the load on the
//! right, and the sensors' plots below both.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::sensors::Sensor;
use super::{card, occupants, sensor_plots};
use crate::model::{Device, Snapshot};
use crate::sample::Throttle;
use crate::text::figures;
use crate::tui::App;
use crate::tui::app::history::{GraphHistory, has_load};
use crate::tui::view::meters::Meter;
use crate::tui::view::theme::Palette;
use crate::tui::view::widgets::{
    draw_lines, figure_lines, percent_text, take_bottom, take_left, take_top,
};

pub const LEAST_WIDTH: u16 = 72;
/// Cards that are side by side are compared by their graphs, which the meters must not crowd out.
pub const LEAST_WIDTH_SIDE_BY_SIDE: u16 = 100;
const LEAST_METERS_WIDTH: u16 = 34;
const MOST_METERS_WIDTH: u16 = 48;
const GUTTER: u16 = 2;
/// If the load has more lines than this, it gives one up to stay apart from the plots below.
const HEIGHT_FOR_GAP: u16 = 10;

pub fn draw(buffer: &mut Buffer, inside: Rect, device: &Device, snapshot: &Snapshot, app: &App) {
    let mut area = Rect { width: inside.width.saturating_sub(1), ..inside };
    let plotted = sensor_plots::draw_where_spare(buffer, &mut area, device, app);
    if area.height > HEIGHT_FOR_GAP && !plotted.is_empty() {
        take_bottom(&mut area, 1);
    }
    let mut rest = draw_load_and_meters(buffer, area, device, snapshot, app);
    let figures = other_figures(device, &plotted, rest.width);
    if usize::from(rest.height) > figures.len() {
        take_top(&mut rest, 1);
    }
    draw_lines(buffer, rest, figures);
}

/// `area` is at the top of a card's inside. Returns what is left of it below the occupants.
pub fn draw_load_and_meters(
    buffer: &mut Buffer,
    area: Rect,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) -> Rect {
    let mut right = area;
    let mut left =
        take_left(&mut right, (area.width / 3).clamp(LEAST_METERS_WIDTH, MOST_METERS_WIDTH));
    take_left(&mut right, GUTTER);
    let palette = Palette::new(&app.settings);
    let load = card::load_series(device, right, app);
    card::draw_load(buffer, right, &load, app);

    let occupants = occupants::of(device, &load, snapshot, app);
    let room = usize::from(left.height);
    let kept_for_occupants = occupants.len().min(room / 3);
    for meter in meters(device, snapshot, &app.data.history, room - kept_for_occupants) {
        meter.draw(buffer, take_top(&mut left, 1), palette);
    }
    if !occupants.is_empty() && usize::from(left.height) > occupants.len() {
        take_top(&mut left, 1);
    }
    // A desktop has many idle programs, which must not push all other figures out.
    let in_graph = occupants.iter().filter(|occupant| occupant.is_in_graph()).count();
    let lines = occupants.len().min(room.div_ceil(3).max(in_graph + 1));
    occupants::draw(buffer, take_top(&mut left, lines as u16), &occupants, palette);
    left
}

/// A line for each instance, and then the figures that have no meter, notice or plot.
pub fn other_figures(device: &Device, plotted: &[Sensor], width: u16) -> Vec<Line<'static>> {
    let is_set_slower = device.sensors.throttle_reasons.as_deref() == Some(&[Throttle::Setting]);
    let mut others = Vec::new();
    for (label, value) in figures::main(device).into_iter().chain(figures::others(device)) {
        let is_plotted = plotted.iter().any(|sensor| sensor.shows(label));
        match label {
            "throttled by" if is_set_slower => others.push((label, value)),
            "throttled by" | "uncorrected ECC errors" => {}
            "memory" | "power" | "socket" | "temp" => {}
            // The link's generation and width come before its traffic.
            "PCIe" if is_plotted || format!(" {label} {value}").len() > width.into() => {
                others.push((label, value.split(" tx ").next().unwrap_or_default().to_owned()));
            }
            _ if is_plotted => {}
            "SM" => others.push(("SM active", value)),
            "tensor" => others.push(("tensor active", value)),
            _ => others.push((label, value)),
        }
    }

    let mut lines = Vec::new();
    for instance in &device.sensors.instances {
        lines.extend(figure_lines(figures::instance(instance), width).into_iter().take(1));
    }
    lines.extend(figure_lines(others, width));
    // Cut short, a figure would look like a different number.
    lines.retain(|line| line.width() <= usize::from(width) + 1);
    lines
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
        // NVML's `sm` is the time in which any kernel ran. Under that name it would seem to
        // contradict the SMs' activity, which is how much of the GPU those kernels filled.
        let label = if &**name == "sm" { "load" } else { name };
        meters.push(Meter::load(label, bar, percent_text(percent, engine.load.is_estimate())));
    }
    meters.extend(sensors);
    meters
}
