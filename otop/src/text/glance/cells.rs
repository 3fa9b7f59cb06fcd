//! The columns of figures in `otop gpus`.

use anstyle::Style;

use crate::model::trouble::Trouble;
use crate::model::{Device, Source};
use crate::text::paint::{ALERT, FAINT, LOAD, Look, MEMORY, PLAIN, Painted, STRONG, WARNING};
use crate::text::{self, UNKNOWN};

const GIB: f64 = (1 << 30) as f64;
/// These words are in the name of nearly every GPU of their maker, and tell none apart.
const BRANDS: [&str; 6] = ["NVIDIA ", "GeForce ", "AMD ", "Radeon ", "Instinct ", "Intel "];

/// How much the figures show.
#[derive(Clone, Copy)]
pub struct Detail {
    pub bar_width: usize,
    pub name_width: usize,
    pub has_power_limit: bool,
    /// A narrower output does without this much detail, so that its users get the room.
    pub least_width: usize,
}

/// A title, and then a cell for each GPU. All are equally wide.
type Column = Vec<Painted>;

/// A column of figures that no GPU reports is left out.
pub fn columns(devices: &[&Device], detail: Detail, has_names: bool, look: Look) -> Vec<Column> {
    let column = |title, cell: &dyn Fn(&Device) -> Option<Painted>| {
        flush_right(title, devices.iter().map(|device| cell(device)).collect())
    };
    let with_bars = |figures: Column, style, fraction: fn(&Device) -> Option<f64>| {
        let bars = devices.iter().map(|device| bar(fraction(device), style, detail, look));
        beside(bars, figures, detail)
    };

    let mut columns = Vec::new();
    columns.extend(column("GPU", &|device| Some(Painted::new(STRONG, device.index.to_string()))));
    if has_names {
        columns.push(names(devices, detail, look));
    }
    if let Some(loads) = column("LOAD", &load) {
        columns.push(with_bars(loads, LOAD, |device| Some(device.busy_percent? / 100.0)));
    }
    if let Some(sizes) = column("MEM GiB", &memory) {
        columns.push(with_bars(sizes, MEMORY, memory_fraction));
    }
    columns.extend(column("POWER", &|device| power(device, detail)));
    columns.extend(column("TEMP", &temperature));
    columns
}

pub fn short_name(device: &Device) -> String {
    let name = text::name(device.name.as_deref().or(device.driver.as_deref()));
    let mut short = name.as_str();
    for brand in BRANDS {
        // "Radeon Graphics" and "Intel Graphics" have nothing else to go by.
        short = short.strip_prefix(brand).filter(|rest| *rest != "Graphics").unwrap_or(short);
    }
    short.to_owned()
}

fn names(devices: &[&Device], detail: Detail, look: Look) -> Column {
    let mut cells = vec![Painted::new(FAINT, "NAME")];
    for device in devices {
        cells.push(Painted::new(PLAIN, short_name(device)).cut(detail.name_width, look));
    }
    let width = cells.iter().map(Painted::width).max().unwrap_or(0);
    cells.into_iter().map(|cell| cell.flush_left(width)).collect()
}

/// Returns `None` if no cell is known.
fn flush_right(title: &str, cells: Vec<Option<Painted>>) -> Option<Column> {
    if cells.iter().all(Option::is_none) {
        return None;
    }
    let mut column = vec![Painted::new(FAINT, title)];
    for cell in cells {
        column.push(cell.unwrap_or_else(|| Painted::new(FAINT, UNKNOWN)));
    }
    let width = column.iter().map(Painted::width).max().unwrap_or(0);
    Some(column.into_iter().map(|cell| cell.flush_right(width)).collect())
}

/// Puts each GPU's bar after its figure.
fn beside(bars: impl Iterator<Item = Painted>, mut figures: Column, detail: Detail) -> Column {
    if detail.bar_width == 0 {
        return figures;
    }
    let under_title = std::iter::once(Painted::default());
    for (figure, bar) in figures.iter_mut().zip(under_title.chain(bars)) {
        figure.append(Painted::new(PLAIN, " "));
        figure.append(bar.flush_left(detail.bar_width));
    }
    figures
}

/// A bar is filled to the nearest cell, so that a few MiB light none.
fn bar(fraction: Option<f64>, style: Style, detail: Detail, look: Look) -> Painted {
    let Some(fraction) = fraction else { return Painted::default() };
    let filled = (fraction.clamp(0.0, 1.0) * detail.bar_width as f64).round() as usize;
    let (full, empty) = if look.has_unicode { ("■", "·") } else { ("#", ".") };
    Painted::new(style, full.repeat(filled)).and(FAINT, empty.repeat(detail.bar_width - filled))
}

fn load(device: &Device) -> Option<Painted> {
    let percent = device.busy_percent?;
    let doubt = if device.source == Some(Source::Estimate) { "~" } else { "" };
    let style = if percent.round() == 0.0 { FAINT } else { STRONG };
    Some(Painted::new(style, format!("{doubt}{percent:.0}%")))
}

fn memory_fraction(device: &Device) -> Option<f64> {
    Some(device.sensors.memory_used_bytes? as f64 / device.sensors.memory_total_bytes? as f64)
}

fn memory(device: &Device) -> Option<Painted> {
    let is_full = has(device, |trouble| matches!(trouble, Trouble::MemoryNearlyFull { .. }));
    let used = format!("{:.1}", device.sensors.memory_used_bytes? as f64 / GIB);
    let cell = Painted::new(if is_full { WARNING } else { PLAIN }, used);
    match device.sensors.memory_total_bytes {
        Some(total) => Some(cell.and(FAINT, format!("/{}", text::rate(total as f64 / GIB)))),
        None => Some(cell),
    }
}

fn power(device: &Device, detail: Detail) -> Option<Painted> {
    let mut cell = Painted::new(PLAIN, format!("{:.0}", device.sensors.power_watts?));
    // An integrated GPU's limit is that of its whole chip.
    if let Some(limit) = device.sensors.power_limit_watts
        && detail.has_power_limit
        && !device.integrated
    {
        cell = cell.and(FAINT, format!("/{limit:.0}"));
    }
    Some(cell.and(FAINT, " W"))
}

fn temperature(device: &Device) -> Option<Painted> {
    let is_hot = has(device, |trouble| matches!(trouble, Trouble::Hot { .. }));
    let degrees = format!("{:.0}", device.sensors.temperature_celsius?);
    Some(Painted::new(if is_hot { ALERT } else { PLAIN }, degrees).and(FAINT, " C"))
}

fn has(device: &Device, is_meant: fn(&Trouble) -> bool) -> bool {
    device.troubles().iter().any(is_meant)
}
