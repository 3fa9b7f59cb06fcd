//! A card for each device: its figures now, and their past.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::graphs::{draw_meter, draw_series, draw_stacks, mean, mean_load, only};
use super::theme::{self, NEUTRAL, WARNING, figure, flow, panel};
use super::{take, take_left};
use crate::model::{Device, Snapshot, Source};
use crate::text::figures;
use crate::text::{self, marked, printable};
use crate::tui::App;
use crate::tui::app::history::{Stack, Tick, memory_used};

const CARD_HEIGHTS: std::ops::RangeInclusive<u16> = 5..=24;
const LEAST_CARD_WIDTH: u16 = 58;
/// From this many on, each device is a row.
const CROWD: usize = 8;

pub struct Grid {
    columns: u16,
    rows: u16,
    card_height: u16,
}

/// A label, a bar and a figure.
pub struct Meter {
    label: String,
    /// `None` where there is nothing to measure it against.
    stack: Option<Stack>,
    is_neutral: bool,
    text: String,
}

impl Grid {
    /// `None` if cards do not fit.
    pub fn new(devices: usize, width: u16, room: u16) -> Option<Self> {
        let count = (1..CROWD).contains(&devices).then_some(devices as u16)?;
        let grid = |columns: u16| Self {
            columns,
            rows: count.div_ceil(columns),
            card_height: (room / count.div_ceil(columns)).min(*CARD_HEIGHTS.end()),
        };
        let mut grids = (1..=(width / LEAST_CARD_WIDTH).clamp(1, count)).map(grid);
        // Wide cards show more of the past, so they stay as long as they are tall enough.
        let roomy = grids.clone().find(|grid| grid.card_height >= 9);
        roomy
            .or(grids.next_back())
            .filter(|grid| CARD_HEIGHTS.contains(&grid.card_height) && width >= LEAST_CARD_WIDTH)
    }

    pub fn height(&self) -> u16 {
        self.rows * self.card_height
    }
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, grid: &Grid, snapshot: &Snapshot, app: &App) {
    let widths = Layout::horizontal(vec![Constraint::Fill(1); grid.columns.into()]);
    let cards =
        (0..grid.rows).flat_map(|_| widths.split(take(&mut area, grid.card_height)).to_vec());
    for ((index, device), card) in snapshot.devices.iter().enumerate().zip(cards) {
        draw_card(buffer, card, index, device, snapshot, app);
    }
}

pub fn percent(value: Option<f64>, is_estimate: bool) -> String {
    marked(value, is_estimate, |percent| format!("{}%", text::percent(percent)))
}

pub fn load(device: &Device) -> Span<'static> {
    match figures::state(device) {
        Some(state) => state.fg(WARNING).bold(),
        None => {
            figure(percent(device.busy_percent, device.source == Some(Source::Estimate))).bold()
        }
    }
}

fn draw_card(
    buffer: &mut Buffer,
    area: Rect,
    index: usize,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) {
    let mut title =
        Line::from_iter([format!(" GPU {index} ").fg(theme::ACCENT).bold(), load(device)]);
    title.extend(device.name.iter().map(|name| format!("  {}", printable(name)).bold()));
    title.extend(
        [device.driver.as_ref(), Some(&device.id)]
            .into_iter()
            .flatten()
            .map(|id| format!("  {}", printable(id)).dim()),
    );
    let mut inside = panel(buffer, area, title + Span::from(" "));

    // The bottom border has the first line of the other figures, and tall cards the rest.
    let mut rest = figures::main(device);
    rest.retain(|(label, _)| !["memory", "power", "socket", "temp"].contains(label));
    rest.extend(figures::others(device));
    let mut lines = flow(rest, inside.width);
    lines.extend(
        device
            .sensors
            .instances
            .iter()
            .flat_map(|instance| flow(figures::instance(instance), inside.width)),
    );
    lines.truncate(1 + usize::from(inside.height.saturating_sub(5)));
    inside.height -= lines.len().saturating_sub(1) as u16;
    let below = Rect { y: inside.bottom(), height: lines.len() as u16, ..inside };
    lines.into_iter().zip(below.rows()).for_each(|(line, row)| line.not_dim().render(row, buffer));

    let width = (inside.width * 2 / 5).clamp(30, 46);
    let meters = meters(device, snapshot, app, inside.height.into());
    let mut left = take_left(&mut inside, width);
    meters.iter().for_each(|meter| meter.draw(buffer, take(&mut left, 1), 9, 15, app));
    draw_users(buffer, left, device, snapshot, app);
    draw_history(buffer, inside, device, snapshot, app);
}

/// Idle engines make way first.
fn meters(device: &Device, snapshot: &Snapshot, app: &App, room: usize) -> Vec<Meter> {
    let others: Vec<Meter> =
        [memory(device, snapshot), power(device), heat(device)].into_iter().flatten().collect();
    let mut engines = Vec::from_iter(&device.engines);
    engines.sort_by_key(|(name, engine)| {
        (figures::engine_rank(name).0, engine.load.busy_percent <= Some(0.0))
    });
    engines.truncate(room.saturating_sub(others.len()).max(1));
    engines.sort_by_key(|(name, _)| figures::engine_rank(name));
    let mut meters: Vec<Meter> = Vec::new();
    for (name, engine) in engines {
        let stack = engine
            .load
            .busy_percent
            .map(|percent| app.data.history.stack(snapshot, device, Some(name), percent));
        meters.push(Meter {
            label: printable(name).into(),
            stack,
            is_neutral: false,
            text: percent(engine.load.busy_percent, engine.load.is_estimate()),
        });
    }
    meters.into_iter().chain(others).collect()
}

impl Meter {
    pub fn neutral(label: &str, share: Option<f64>, text: String) -> Self {
        Self {
            label: label.into(),
            stack: share.map(|share| only(0, 100.0 * share as f32)),
            is_neutral: true,
            text,
        }
    }

    pub fn of_load(label: &str, stack: Option<Stack>, text: String) -> Self {
        Self { label: printable(label).into(), stack, is_neutral: false, text }
    }

    pub fn draw(
        &self,
        buffer: &mut Buffer,
        mut row: Rect,
        label_width: u16,
        text_width: u16,
        app: &App,
    ) {
        format!(" {}", self.label).dim().render(take_left(&mut row, label_width), buffer);
        take_left(&mut row, (label_width > 0).into());
        let text_width = if self.is_neutral { text_width } else { text_width.min(8) }
            .max(self.text.len() as u16 + 1);
        let bar_width = row.width.saturating_sub(text_width);
        let bar = take_left(&mut row, bar_width);
        if let Some(stack) = &self.stack {
            draw_meter(buffer, bar, stack, app.settings.color, self.is_neutral.then_some(NEUTRAL));
        }
        Line::from(figure(self.text.clone())).right_aligned().render(row, buffer);
    }
}

/// `3.2/24.0 GiB`
pub fn memory(device: &Device, snapshot: &Snapshot) -> Option<Meter> {
    let (used, total) = (
        memory_used(device, snapshot)?,
        device.sensors.memory_total_bytes.filter(|&bytes| bytes > 0),
    );
    let mut text = marked(Some(used), device.sensors.memory_used_bytes.is_none(), text::bytes);
    if let Some(total) = total.map(text::bytes) {
        let unit = total.find(' ').map_or("", |at| &total[at..]);
        text = format!("{}/{total}", text.trim_end_matches(unit));
    }
    Some(Meter::neutral("memory", total.map(|total| used as f64 / total as f64), text))
}

fn power(device: &Device) -> Option<Meter> {
    let sensors = &device.sensors;
    let (label, watts) = sensors
        .power_watts
        .map(|watts| ("power", watts))
        .or(sensors.socket_power_watts.map(|watts| ("socket", watts)))?;
    let limit = sensors.power_limit_watts.filter(|_| device.integrated == (label == "socket"));
    let text = limit.map_or(text::watts(watts), |limit| {
        format!("{}/{}", text::rate(watts), text::watts(limit))
    });
    Some(Meter::neutral(label, limit.map(|limit| watts / limit), text))
}

fn heat(device: &Device) -> Option<Meter> {
    device
        .sensors
        .temperature_celsius
        .map(|celsius| Meter::neutral("temp", Some(celsius / 100.0), text::celsius(celsius)))
}

/// The key to the graph's colours.
fn draw_users(
    buffer: &mut Buffer,
    mut area: Rect,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) {
    take(&mut area, 1);
    let mut names = app.data.history.legend();
    names.retain(|(_, name)| {
        snapshot
            .processes
            .iter()
            .any(|process| process.name.as_ref() == Some(name) && process.device == device.id)
    });
    let load = app.data.history.columns(&device.id, 1).next().and_then(mean_load);
    let is_listed = names.len() <= area.height.into();
    let mut line = Line::default();
    for (slot, name) in names {
        let entry = [
            " ".into(),
            theme::swatch(slot, app.settings.color),
            format!(" {} ", printable(name)).into(),
        ];
        if is_listed {
            let row = take(&mut area, 1);
            Line::from_iter(entry).render(row, buffer);
            let share = load
                .filter(|load| load[slot] > 0.0 && device.source == Some(Source::Ebpf))
                .map(|load| percent(Some(load[slot].into()), false).dim());
            share
                .into_iter()
                .for_each(|share| Line::from(share).right_aligned().render(row, buffer));
            continue;
        }
        if line.width() + entry.iter().map(Span::width).sum::<usize>() > area.width.into() {
            std::mem::take(&mut line).render(take(&mut area, 1), buffer);
        }
        line.extend(entry);
    }
    line.render(take(&mut area, 1), buffer);
}

fn draw_history(
    buffer: &mut Buffer,
    mut area: Rect,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) {
    type Series = (&'static str, fn(&Tick) -> Option<f32>, Option<f64>);
    let columns = || app.data.history.columns(&device.id, app.ticks_a_column());
    let sensors = &device.sensors;
    let series: [Series; 3] = [
        ("mem", |tick| tick.memory_bytes, sensors.memory_total_bytes.map(|bytes| bytes as f64)),
        ("power", |tick| tick.watts, sensors.power_limit_watts),
        ("temp", |tick| tick.celsius, Some(100.0)),
    ];
    let has_values =
        |(_, read, _): &Series| columns().take(2).flatten().any(|tick| read(tick).is_some());
    let series: Vec<_> = series
        .into_iter()
        .filter(has_values)
        .take(usize::from(area.height.saturating_sub(5)))
        .collect();
    let each = if area.height >= 18 { 2 } else { 1 };
    let height = area.height - each * series.len() as u16;

    let mut main = take(&mut area, height);
    let axis = take_left(&mut main, 8);
    let half = axis.rows().nth(usize::from(axis.height / 2)).filter(|_| axis.height >= 6);
    for (row, label) in
        [(axis.rows().next_back(), "0 "), (half, "50% "), (axis.rows().next(), "100% ")]
    {
        let Some(row) = row else { continue };
        Line::from(label.dim()).right_aligned().render(row, buffer);
        // Apart, so that they cannot be taken for idle time.
        (main.left()..main.right())
            .step_by(4)
            .filter(|_| label != "0 ")
            .for_each(|x| theme::set(buffer, x, row.y, "'", ratatui::style::Style::new().dim()));
    }
    draw_stacks(buffer, main, columns().map(mean_load), app.settings.color);
    // On the top border.
    let span_ns =
        snapshot.interval_ns.saturating_mul(u64::from(main.width) * app.ticks_a_column() as u64);
    let span = (span_ns > 0).then(|| format!(" last {} ", text::duration(span_ns)).dim());
    span.into_iter().for_each(|span| {
        Line::from(span).right_aligned().render(Rect { y: main.y - 1, height: 1, ..main }, buffer)
    });

    for (label, read, top) in series {
        let mut strip = take(&mut area, each);
        let label_area = take_left(&mut strip, 8).rows().next_back().unwrap_or_default();
        Line::from(format!("{label} ").dim()).right_aligned().render(label_area, buffer);
        let values: Vec<_> =
            columns().take(strip.width.into()).map(|ticks| mean(ticks.map(read))).collect();
        let top = values
            .iter()
            .flatten()
            .map(|value| value * if top.is_some() { 1.0 } else { 1.3 })
            .fold(top.unwrap_or(0.0) as f32, f32::max);
        draw_series(buffer, strip, values.into_iter(), top, NEUTRAL);
    }
}
