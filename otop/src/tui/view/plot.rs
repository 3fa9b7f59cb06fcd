//! Draws a plot, which is a graph with a scale on its left.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};

use super::graphs::draw_stacks;
use super::theme::Palette;
use super::widgets::{draw_on_border, draw_right_aligned, set_cell, take_left, take_right};
use crate::text;
use crate::tui::App;
use crate::tui::app::history::{Series, Viewport};

/// There is room for ` last 59m59s `.
pub const SPAN_LABEL_WIDTH: u16 = 13;
/// There is room for `512 MiB/s` and a space.
const AXIS_WIDTH: u16 = 10;
const LOAD_AXIS_WIDTH: u16 = 5;
const LEAST_HEIGHT_FOR_MIDDLE_LABEL: u16 = 6;
/// The marks of the line at the top are this far apart, so that they do not look like the dotted line of
/// idle time.
const GRID_MARK_SPACING: usize = 4;
/// Except for bytes, the top of a scale is one of these times a power of ten.
const ROUND_NUMBERS: [f64; 4] = [1.0, 2.0, 5.0, 10.0];
const LEAST_TOP_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Percent,
    Bytes,
    BytesPerSecond,
    Watts,
    Celsius,
    Megahertz,
}

#[derive(Clone, Copy)]
pub struct Scale {
    pub unit: Unit,
    /// The value at the top, unless a reading exceeds it. Without a limit, the top is a round
    /// number that the peak does not exceed.
    pub limit: Option<f64>,
    axis_width: u16,
}

impl Unit {
    pub fn text(self, value: f64) -> String {
        match self {
            Self::Percent => format!("{}%", without_zero_decimal(&text::rate(value))),
            Self::Bytes => text::bytes(value as u64),
            Self::BytesPerSecond => format!("{}/s", text::bytes(value as u64)),
            Self::Watts => text::watts(value),
            Self::Celsius => text::celsius(value),
            Self::Megahertz => format!("{value:.0} MHz"),
        }
    }

    fn round_up(self, value: f64) -> f64 {
        if matches!(self, Self::Bytes | Self::BytesPerSecond) {
            let power_of_two = value.max(LEAST_TOP_BYTES as f64).log2().ceil().exp2();
            let three_quarters = power_of_two * 0.75;
            return if value <= three_quarters { three_quarters } else { power_of_two };
        }
        let power_of_ten = 10_f64.powf(value.max(1.0).log10().floor());
        let mut tops = ROUND_NUMBERS.into_iter().map(|number| number * power_of_ten);
        tops.find(|&top| top >= value).unwrap_or(value)
    }
}

impl Scale {
    pub const LOAD: Self =
        Self { unit: Unit::Percent, limit: Some(100.0), axis_width: LOAD_AXIS_WIDTH };

    /// All such scales are equally wide, so that plots of one width show the same time.
    pub fn new(unit: Unit, limit: Option<f64>) -> Self {
        Self { unit, limit, axis_width: AXIS_WIDTH }
    }

    /// How much history a plot in this area shows.
    pub fn viewport(self, area: Rect, app: &App) -> Viewport {
        app.viewport(area.width.saturating_sub(self.axis_width))
    }

    fn top(self, series: &Series) -> f64 {
        let peak = f64::from(series.peak());
        match self.limit {
            Some(limit) if limit > 0.0 => limit.max(peak),
            _ => self.unit.round_up(peak),
        }
    }
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, series: &Series, scale: Scale, palette: Palette) {
    let top = scale.top(series);
    let axis = take_left(&mut area, scale.axis_width);
    let Some(bottom_row) = axis.rows().next_back() else { return };

    draw_label(buffer, Rect { y: axis.y, ..bottom_row }, scale.unit, top);
    for x in (area.left()..area.right()).step_by(GRID_MARK_SPACING) {
        set_cell(buffer, x, area.y, "'", Style::new().dim());
    }
    if axis.height >= LEAST_HEIGHT_FOR_MIDDLE_LABEL {
        let middle_row = Rect { y: axis.y + axis.height / 2, ..bottom_row };
        draw_label(buffer, middle_row, scale.unit, top / 2.0);
    }
    if axis.height > 1 {
        draw_right_aligned(buffer, bottom_row, "0 ".dim());
    }

    let to_percent = |value: f32| (100.0 * f64::from(value) / top) as f32;
    let columns = series.columns.iter().map(|stack| Some((*stack)?.map(to_percent)));
    draw_stacks(buffer, area, columns, palette);
}

fn draw_label(buffer: &mut Buffer, row: Rect, unit: Unit, value: f64) {
    let label = format!("{} ", without_zero_decimal(&unit.text(value)));
    // Cut short, it would look like a different number.
    if label.len() <= row.width.into() {
        draw_right_aligned(buffer, row, label.dim());
    }
}

/// Says how far back a graph reaches, as in `last 38 s`. `None` if it shows no time yet.
pub fn span_text(span_ns: u64) -> Option<String> {
    (span_ns > 0).then(|| format!("last {}", without_zero_decimal(&text::duration(span_ns))))
}

/// Writes [`span_text`] at the right end of a border or a caption.
pub fn draw_span(buffer: &mut Buffer, mut row: Rect, span_ns: u64) {
    if let Some(text) = span_text(span_ns)
        && row.width >= SPAN_LABEL_WIDTH
    {
        let label = format!(" {text} ");
        draw_on_border(buffer, take_right(&mut row, label.len() as u16), label.dim().into());
    }
}

fn without_zero_decimal(figure: &str) -> String {
    figure.strip_suffix(".0").unwrap_or(figure).replace(".0 ", " ")
}
