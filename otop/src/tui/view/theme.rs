//! Colours and glyphs, and doing without them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use crate::text::UNKNOWN;
use crate::tui::Settings;
use crate::tui::app::history::COLOURS;

/// Middle tones after Okabe and Ito: apart for the colour-blind, and legible on
/// black and on white. The last is for everybody else.
pub const PALETTE: [Color; COLOURS + 1] = {
    use Color::Indexed;
    [
        Indexed(32),
        Indexed(172),
        Indexed(36),
        Indexed(169),
        Indexed(142),
        Indexed(99),
        Indexed(74),
        Indexed(244),
    ]
};
/// What stands for each colour where there are none.
const FILLS: [&str; COLOURS + 1] = ["█", "▒", "#", "▓", "%", "=", "+", "░"];
pub const ACCENT: Color = Color::Indexed(32);
pub const WARNING: Color = Color::Indexed(166);
/// For figures that belong to no process.
pub const NEUTRAL: Color = Color::Indexed(67);
pub const ALERT: Style = Style::new()
    .fg(Color::Indexed(124))
    .bg(Color::Indexed(231))
    .add_modifier(Modifier::REVERSED.union(Modifier::BOLD));
pub const LEVELS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub fn fill(slot: usize, color: bool) -> &'static str {
    if color { "█" } else { FILLS[slot] }
}

pub fn swatch(slot: usize, color: bool) -> Span<'static> {
    if color { "■" } else { FILLS[slot] }.fg(PALETTE[slot])
}

/// An estimate is in italics, and unknown is faint.
pub fn figure(text: String) -> Span<'static> {
    match text.as_str() {
        UNKNOWN | "0.0" | "0" => text.dim(),
        _ if text.starts_with('~') => text.italic(),
        _ => text.into(),
    }
}

/// Labelled figures, on as many lines as they need.
pub fn flow(figures: Vec<(&str, String)>, width: u16) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = Vec::new();
    for (label, value) in figures {
        let is_trouble = ["throttled by", "uncorrected ECC errors"].contains(&label);
        let value = if is_trouble { value.fg(WARNING).bold() } else { figure(value) };
        let spans = [format!(" {label} ").dim(), value, " ".into()];
        match lines.last_mut().filter(|line| {
            line.width() + spans.iter().map(Span::width).sum::<usize>() <= width.into()
        }) {
            Some(line) => line.extend(spans),
            None => lines.push(Line::from_iter(spans)),
        }
    }
    lines
}

/// Returns the area inside.
pub fn panel<'a>(buffer: &mut Buffer, area: Rect, title: impl Into<Line<'a>>) -> Rect {
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
        .title_style(Style::new().not_dim())
        .title(title);
    let inside = block.inner(area);
    block.render(area, buffer);
    inside
}

pub fn set(buffer: &mut Buffer, x: u16, y: u16, symbol: &str, style: impl Into<Style>) {
    if let Some(cell) = buffer.cell_mut((x, y)) {
        cell.set_symbol(symbol).set_style(style);
    }
}

/// The last step of a frame, so that no view needs to care.
pub fn adapt(buffer: &mut Buffer, settings: &Settings) {
    for cell in buffer.content.iter_mut().filter(|_| settings.ascii || !settings.color) {
        if !settings.color {
            (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
        }
        if settings.ascii && !cell.symbol().is_ascii() {
            cell.set_symbol(match cell.symbol() {
                "─" | "━" | "╌" => "-",
                "│" | "▏" => "|",
                "╭" | "╮" | "╰" | "╯" | "├" | "┬" => "+",
                "└" => "`",
                "▁" | "▂" => "_",
                "▃" | "▄" | "▅" => "o",
                "▆" | "▇" | "█" | "■" => "@",
                "▒" => "*",
                "▓" => "&",
                "░" => ":",
                "·" => ".",
                "▼" => "v",
                "▲" | "▔" => "^",
                "▶" => ">",
                _ => "?",
            });
        }
    }
}
