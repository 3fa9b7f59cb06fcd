//! What all cards have in common: a border with the GPU's name and troubles, and its load.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::notices::Notices;
use crate::model::{Device, Snapshot, Source};
use crate::text::{figures, printable};
use crate::tui::App;
use crate::tui::app::history::Series;
use crate::tui::view::plot::{self, SPAN_LABEL_WIDTH, Scale};
use crate::tui::view::theme::{ACCENT, Palette, WARNING, styled_figure};
use crate::tui::view::widgets::{draw_bordered, draw_on_border, percent_text};

/// These words begin many products' names, and tell no two GPUs of a machine apart.
const BRANDS: [&str; 3] = ["NVIDIA ", "GeForce ", "AMD "];

/// Draws the border, and returns the area inside. The troubles are on the bottom border.
pub fn draw_frame(
    buffer: &mut Buffer,
    place: Rect,
    device: &Device,
    snapshot: &Snapshot,
    app: &App,
) -> Rect {
    let notices = Notices::of(device, snapshot, app);
    let border = if is_selected(device, app) {
        Style::new().fg(ACCENT).bold()
    } else {
        notices.border_style().unwrap_or(Style::new().dim())
    };
    let inside = draw_bordered(buffer, place, border);
    if inside.is_empty() {
        return inside;
    }
    let top_border = Rect { y: place.y, height: 1, ..inside };
    let title = title(device, inside.width.saturating_sub(SPAN_LABEL_WIDTH), app);
    draw_on_border(buffer, top_border, title);
    draw_on_border(buffer, Rect { y: inside.bottom(), ..top_border }, notices.line(inside.width));
    inside
}

pub fn is_selected(device: &Device, app: &App) -> bool {
    app.selected_gpu.as_ref() == Some(&device.id)
}

/// A device's load, or the reason why it has none.
pub fn load_or_state(device: &Device) -> Span<'static> {
    if let Some(state) = figures::state(device) {
        return state.fg(WARNING).bold();
    }
    let is_estimate = device.source == Some(Source::Estimate);
    styled_figure(percent_text(device.busy_percent, is_estimate)).bold()
}

/// The product's name without its brand, or else the device's id.
pub fn short_name(device: &Device) -> String {
    let mut name: &str = device.name.as_deref().unwrap_or(&device.id);
    for brand in BRANDS {
        name = name.trim_start_matches(brand);
    }
    printable(name).into()
}

/// The number and the load, and then as many whole words of the name, driver and id as fit.
fn title(device: &Device, width: u16, app: &App) -> Line<'static> {
    let mut number = format!(" GPU {} ", device.index).fg(ACCENT).bold();
    if is_selected(device, app) {
        number = number.reversed();
    }
    let mut line = Line::from(vec![number, " ".into(), load_or_state(device), " ".into()]);

    let name = short_name(device);
    let mut words: Vec<Span> = name.split(' ').map(|word| format!(" {word}").into()).collect();
    words.extend(device.driver.iter().map(|driver| format!("  {}", printable(driver)).dim()));
    if device.name.is_some() {
        words.push(format!("  {}", printable(&device.id)).dim());
    }
    for word in words {
        if line.width() + word.width() >= width.into() {
            break;
        }
        line.push_span(word);
    }
    line.push_span(" ");
    line
}

/// Plots the load at the top of a card's inside, and writes its span on the border above.
pub fn draw_load(buffer: &mut Buffer, area: Rect, load: &Series, app: &App) {
    if area.is_empty() {
        return;
    }
    plot::draw(buffer, area, load, Scale::LOAD, Palette::new(&app.settings));
    plot::draw_span(buffer, Rect { y: area.y - 1, height: 1, ..area }, load.span_ns);
}

/// The load, as far as a plot in this area shows it.
pub fn load_series(device: &Device, area: Rect, app: &App) -> Series {
    app.data.history.load_series(device, Scale::LOAD.viewport(area, app))
}
