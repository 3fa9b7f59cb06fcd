//! Small pieces of layout and drawing that several views use.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::theme::{ACCENT, styled_figure};
use crate::text::{self, marked};

/// A label and its value.
pub type Figure = (&'static str, String);

/// Cuts `height` lines off the top of an area, and returns them. It cuts fewer if the area runs
/// out.
pub fn take_top(area: &mut Rect, height: u16) -> Rect {
    let top = Rect { height: height.min(area.height), ..*area };
    area.y = top.bottom();
    area.height -= top.height;
    top
}

/// Does the same as [`take_top`] at the bottom of an area.
pub fn take_bottom(area: &mut Rect, height: u16) -> Rect {
    let height = height.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

/// Cuts `width` columns off the left of an area, and returns them. It cuts fewer if the area runs
/// out.
pub fn take_left(area: &mut Rect, width: u16) -> Rect {
    let left = Rect { width: width.min(area.width), ..*area };
    area.x = left.right();
    area.width -= left.width;
    left
}

/// Does the same as [`take_left`] at the right of an area.
pub fn take_right(area: &mut Rect, width: u16) -> Rect {
    let width = width.min(area.width);
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}

/// Draws text at the left of an area. The columns that it used are cut off the area and returned.
pub fn put_left(buffer: &mut Buffer, area: &mut Rect, line: Line) -> Rect {
    let used = take_left(area, line.width() as u16);
    line.render(used, buffer);
    used
}

pub fn draw_right_aligned(buffer: &mut Buffer, area: Rect, text: Span) {
    Line::from(text).right_aligned().render(area, buffer);
}

/// Draws as many of the lines as fit.
pub fn draw_lines<'a>(buffer: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        line.render(row, buffer);
    }
}

/// Draws the lines from `scroll` on. If that is too far down, `scroll` is corrected.
pub fn draw_scrolled(buffer: &mut Buffer, area: Rect, lines: Vec<Line>, scroll: &mut usize) {
    *scroll = lines.len().saturating_sub(area.height.into()).min(*scroll);
    draw_start(buffer, area, &lines[*scroll..], "more");
}

/// Draws the lines. If they do not all fit, the last line of the area has an arrow and `hint`.
pub fn draw_start(buffer: &mut Buffer, mut area: Rect, lines: &[Line], hint: &str) {
    if lines.len() > area.height.into() && area.height > 1 {
        format!(" ▼ {hint}").fg(ACCENT).render(take_bottom(&mut area, 1), buffer);
    }
    draw_lines(buffer, area, lines.iter().cloned());
}

/// Draws a faint, centred text that says why an area has nothing to show.
pub fn draw_placeholder(buffer: &mut Buffer, mut area: Rect, text: &str) {
    take_top(&mut area, 1);
    Paragraph::new(text).dim().centered().wrap(Wrap { trim: true }).render(area, buffer);
}

/// Draws a border with a title, and returns the area inside.
pub fn draw_panel<'a>(buffer: &mut Buffer, area: Rect, title: impl Into<Line<'a>>) -> Rect {
    let block = rounded(Style::new().dim()).title_style(Style::new().not_dim()).title(title);
    let inside = block.inner(area);
    block.render(area, buffer);
    inside
}

/// Draws a border in a style, and returns the area inside.
pub fn draw_bordered(buffer: &mut Buffer, area: Rect, style: Style) -> Rect {
    let block = rounded(style);
    let inside = block.inner(area);
    block.render(area, buffer);
    inside
}

fn rounded<'a>(style: Style) -> Block<'a> {
    Block::bordered().border_type(BorderType::Rounded).border_style(style)
}

/// Writes on a border, without taking the border's style on.
pub fn draw_on_border(buffer: &mut Buffer, row: Rect, line: Line) {
    let area = Rect { width: row.width.min(line.width() as u16), ..row };
    Clear.render(area, buffer);
    line.render(area, buffer);
}

/// Sets one cell. A cell that is off the screen is ignored.
pub fn set_cell(buffer: &mut Buffer, x: u16, y: u16, symbol: &str, style: impl Into<Style>) {
    if let Some(cell) = buffer.cell_mut((x, y)) {
        cell.set_symbol(symbol).set_style(style);
    }
}

/// Breaks a text at its spaces. Each line begins with a space.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() < width.into() => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(format!(" {word}")),
        }
    }
    lines
}

pub fn width_of(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Lays figures out side by side, on as many lines as they need.
pub fn figure_lines(figures: Vec<Figure>, width: u16) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = Vec::new();
    for (label, value) in figures {
        let spans = [format!(" {label} ").dim(), styled_figure(value), " ".into()];
        match lines.last_mut() {
            Some(line) if line.width() + width_of(&spans) <= width.into() => line.extend(spans),
            _ => lines.push(spans.into_iter().collect()),
        }
    }
    lines
}

/// Makes one line of as many figures as fit. Returns `None` if there are no figures.
pub fn figure_line(figures: Vec<Figure>, width: u16) -> Option<Line<'static>> {
    figure_lines(figures, width).into_iter().next()
}

pub fn percent_text(percent: Option<f64>, is_estimate: bool) -> String {
    marked(percent, is_estimate, |percent| format!("{}%", text::percent(percent)))
}
