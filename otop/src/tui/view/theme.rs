//! Colours and glyphs, and their substitutes for terminals that lack them.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::Span;

use crate::text::{UNKNOWN, printable};
use crate::tui::Settings;
use crate::tui::app::colours::SLOTS;

/// A colour for each slot. They are medium tones based on Okabe and Ito's palette. Colour-blind
/// people can tell them apart, and they are legible on black and on white.
const PROCESS_COLOURS: [Color; SLOTS] = [
    Color::Indexed(32),  // blue
    Color::Indexed(36),  // green
    Color::Indexed(169), // pink
    Color::Indexed(142), // olive
    Color::Indexed(99),  // violet
    Color::Indexed(74),  // sky blue
    Color::Indexed(172), // orange, which comes late because warnings look like it
    Color::Indexed(244), // grey, for the shared slot
];
/// Without colours, these patterns tell the slots apart.
const PATTERNS: [&str; SLOTS] = ["█", "▒", "#", "▓", "%", "=", "+", "░"];

pub const ACCENT: Color = Color::Indexed(32);
pub const WARNING: Color = Color::Indexed(166);
pub const FAILURE: Color = Color::Indexed(160);
/// This is for figures that belong to no process.
pub const NEUTRAL: Color = Color::Indexed(67);
/// A plot of a sensor has at most two parts. The upper one has a lighter colour.
const NEUTRAL_COLOURS: [Color; SLOTS] = {
    let mut colours = [Color::Indexed(110); SLOTS];
    colours[0] = NEUTRAL;
    colours
};
/// Terminal themes redefine the first 16 colours, so this uses the black that comes after them.
const BLACK: Color = Color::Indexed(16);
/// White on red. It is defined as red on white and reversed, so that it also stands out without
/// colours.
pub const ALERT: Style = Style::new()
    .fg(Color::Indexed(124))
    .bg(Color::Indexed(231))
    .add_modifier(Modifier::REVERSED.union(Modifier::BOLD));

/// Black on amber, for trouble that is no failure. It is reversed for the same reason.
pub const CAUTION: Style = Style::new()
    .fg(Color::Indexed(214))
    .bg(BLACK)
    .add_modifier(Modifier::REVERSED.union(Modifier::BOLD));

/// A cell can be filled from below in this many steps.
pub const STEPS_PER_CELL: u16 = 8;
const LEVELS: [&str; STEPS_PER_CELL as usize + 1] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// Says how each colour slot looks.
#[derive(Clone, Copy)]
pub struct Palette {
    colours: &'static [Color; SLOTS],
    pub has_colour: bool,
}

impl Palette {
    pub fn new(settings: &Settings) -> Self {
        Self { colours: &PROCESS_COLOURS, has_colour: settings.color }
    }

    /// A palette for figures that belong to no process, such as the temperature.
    pub fn neutral(self) -> Self {
        Self { colours: &NEUTRAL_COLOURS, ..self }
    }

    /// A palette for a sensor whose reading is trouble.
    pub fn troubled(self) -> Self {
        Self { colours: &[WARNING; SLOTS], ..self }
    }

    pub fn colour(self, slot: usize) -> Color {
        self.colours[slot]
    }

    /// The glyph for a cell of a graph that is filled from below by `steps`. Without colours, a
    /// full cell has the slot's pattern.
    pub fn fill(self, slot: usize, steps: u16) -> &'static str {
        if steps >= STEPS_PER_CELL && !self.has_colour { PATTERNS[slot] } else { level(steps) }
    }

    /// The glyph for a cell of a meter.
    pub fn square(self, slot: usize) -> &'static str {
        if self.has_colour { "■" } else { PATTERNS[slot] }
    }

    /// One cell in a slot's colour, to put in front of a name.
    pub fn swatch(self, slot: usize) -> Span<'static> {
        self.square(slot).fg(self.colour(slot))
    }

    pub fn legend_entry(self, slot: usize, name: &str) -> [Span<'static>; 3] {
        [" ".into(), self.swatch(slot), format!(" {} ", printable(name)).into()]
    }

    /// The style of text that is written on a bar.
    pub fn text_on(self, slot: usize) -> Style {
        if self.has_colour {
            Style::new().fg(BLACK).bg(self.colour(slot))
        } else {
            Style::new().reversed()
        }
    }
}

/// The glyph for a cell that is filled from below by `steps`.
pub fn level(steps: u16) -> &'static str {
    LEVELS[usize::from(steps.min(STEPS_PER_CELL))]
}

/// Makes an estimate italic, and makes a zero or an unknown figure faint.
pub fn styled_figure(text: String) -> Span<'static> {
    match text.as_str() {
        UNKNOWN | "0.0" | "0" => text.dim(),
        "~0.0" | "~0.0%" => text.italic().dim(),
        _ if text.starts_with('~') => text.italic(),
        _ => text.into(),
    }
}

/// Removes colours and Unicode from a finished frame if the settings say so. The views can
/// therefore use both freely.
pub fn adapt(buffer: &mut Buffer, settings: &Settings) {
    if !settings.color {
        for cell in &mut buffer.content {
            cell.fg = Color::Reset;
            cell.bg = Color::Reset;
        }
    }
    if settings.ascii {
        for cell in &mut buffer.content {
            if !cell.symbol().is_ascii() {
                cell.set_symbol(ascii_substitute(cell.symbol()));
            }
        }
    }
}

fn ascii_substitute(symbol: &str) -> &'static str {
    match symbol {
        "─" | "━" | "╌" => "-",
        "│" | "▏" => "|",
        "╭" | "╮" | "╰" | "╯" | "├" | "┤" | "┬" => "+",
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
    }
}
