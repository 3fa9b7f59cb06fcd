//! Where the parts of a GPU's row go, and their headings. A narrow row has fewer parts.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;

use crate::tui::view::plot::span_text;
use crate::tui::view::widgets::{draw_right_aligned, take_left};

// Each optional part is drawn only in a row that is at least this wide.
const WIDTH_FOR_MEMORY: u16 = 36;
const WIDTH_FOR_SENSORS: u16 = 72;
const WIDTH_FOR_MEMORY_BAR: u16 = 100;
const WIDTH_FOR_NAME: u16 = 116;
const WIDTH_FOR_GRAPH: u16 = 116;
/// The GPUs of a server mostly have one name, so their history comes first.
const WIDTH_FOR_GRAPH_AND_NAME: u16 = 144;

// The widths of the parts themselves.
const NUMBER_WIDTH: u16 = 4;
/// There is room for ` GPU 15 `.
pub const LABELLED_NUMBER_WIDTH: u16 = 8;
const MOST_NAME_WIDTH: u16 = 22;
const LEAST_LOAD_WIDTH: u16 = 13;
const MOST_LOAD_WIDTH: u16 = 24;
const MEMORY_BAR_WIDTH: u16 = 12;
const MEMORY_WIDTH: u16 = 15;
const POWER_WIDTH: u16 = 7;
const TEMPERATURE_WIDTH: u16 = 6;
const GAP: u16 = 1;

/// What all rows of a list have to make room for.
#[derive(Clone, Copy)]
pub struct Content {
    pub widest_name: u16,
    pub has_sparklines: bool,
}

/// A part that the row has no room for is empty.
pub struct RowParts {
    pub number: Rect,
    pub name: Rect,
    pub load: Rect,
    pub memory: Rect,
    pub power: Rect,
    pub temperature: Rect,
    pub graph: Rect,
    /// The occupants, and the troubles.
    pub rest: Rect,
}

impl RowParts {
    pub fn new(mut row: Rect, content: Content) -> Self {
        let width = row.width;
        let from = |least_width: u16, part: u16| if width >= least_width { part } else { 0 };
        let mut take = |part: u16, gap: u16| {
            take_left(&mut row, gap.min(part));
            take_left(&mut row, part)
        };
        let has_label = width >= WIDTH_FOR_MEMORY_BAR;
        let number = take(if has_label { LABELLED_NUMBER_WIDTH } else { NUMBER_WIDTH }, 0);
        let width_for_name =
            if content.has_sparklines { WIDTH_FOR_GRAPH_AND_NAME } else { WIDTH_FOR_NAME };
        let name = take(from(width_for_name, content.widest_name.min(MOST_NAME_WIDTH)), GAP);
        let load =
            take((width / 7).clamp(LEAST_LOAD_WIDTH, MOST_LOAD_WIDTH), GAP + name.width.min(GAP));
        let memory_bar = from(WIDTH_FOR_MEMORY_BAR, MEMORY_BAR_WIDTH);
        let memory = take(from(WIDTH_FOR_MEMORY, memory_bar + MEMORY_WIDTH), memory_bar.min(2));
        let power = take(from(WIDTH_FOR_SENSORS, POWER_WIDTH), 0);
        let temperature = take(from(WIDTH_FOR_SENSORS, TEMPERATURE_WIDTH), 0);
        let graph_width = if content.has_sparklines { width / 8 } else { 0 };
        let graph = take(from(WIDTH_FOR_GRAPH, graph_width), 2 * GAP);
        let rest = take(u16::MAX, GAP);
        Self { number, name, load, memory, power, temperature, graph, rest }
    }

    /// `span_ns` is how far back the rows' graphs reach.
    pub fn draw_headings(&self, buffer: &mut Buffer, span_ns: u64) {
        if self.number.width < LABELLED_NUMBER_WIDTH {
            "GPU".render(self.number, buffer);
        }
        "NAME".render(self.name, buffer);
        let span = span_text(span_ns).unwrap_or_default();
        for (area, heading) in [
            (self.load, "LOAD"),
            (self.memory, "MEMORY"),
            (self.power, "POWER"),
            (self.temperature, "TEMP"),
            (self.graph, &span),
        ] {
            draw_right_aligned(buffer, area, heading.into());
        }
        let users = " USERS";
        if usize::from(self.rest.width) >= users.len() {
            users.render(self.rest, buffer);
        }
        buffer.set_style(self.number.union(self.rest), Style::new().dim());
    }
}
