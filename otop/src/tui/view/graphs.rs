//! Draws loads as stacked graphs and as horizontal bars.
//!
//! Sizes are counted in steps. A step is an eighth of a cell's height in a graph, and a whole cell
//! in a bar. Each colour slot has a layer, and slot 0 is at the bottom or on the left.
//!
//! Even the smallest load is visible. Idle time is a dotted line, and unknown time is a gap.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::theme::{Palette, STEPS_PER_CELL};
use super::widgets::set_cell;
use crate::tui::app::colours::{SHARED_SLOT, SLOTS};
use crate::tui::app::history::Stack;

/// A stack whose whole load is in one slot.
pub fn one_colour(slot: usize, percent: f32) -> Stack {
    let mut stack = Stack::default();
    stack[slot] = percent;
    stack
}

/// A stack that has been rounded to whole steps of a graph or a bar.
struct Layers {
    /// The step at which each slot's layer ends.
    tops: [u16; SLOTS],
}

impl Layers {
    /// `full_steps` is the number of steps that stand for 100 %.
    fn new(stack: &Stack, full_steps: u16) -> Self {
        let mut tops = [0; SLOTS];
        let mut percent = 0.0;
        for (top, part) in tops.iter_mut().zip(stack) {
            percent += part;
            if percent > 0.0 {
                let steps = (percent / 100.0 * f32::from(full_steps)).round() as u16;
                // Any load at all gets at least one step.
                *top = steps.min(full_steps).max(1);
            }
        }
        Self { tops }
    }

    fn total_steps(&self) -> u16 {
        self.tops[SLOTS - 1]
    }

    /// The slot whose layer has a step, or `None` above the last layer.
    fn slot_at(&self, step: u16) -> Option<usize> {
        self.tops.iter().position(|&top| step < top)
    }

    /// How many steps of a range belong to a slot's layer.
    fn thickness(&self, slot: usize, steps: &Range<u16>) -> u16 {
        let bottom = if slot == 0 { 0 } else { self.tops[slot - 1] };
        self.tops[slot].min(steps.end).saturating_sub(bottom.max(steps.start))
    }

    /// The slot that has the most steps of a range, leaving out the slot `except`.
    fn thickest(&self, steps: &Range<u16>, except: Option<usize>) -> Option<usize> {
        (0..SLOTS)
            .filter(|&slot| Some(slot) != except && self.thickness(slot, steps) > 0)
            .max_by_key(|&slot| self.thickness(slot, steps))
    }

    /// The glyph and the style of the cell whose lowest step is `cell_bottom`.
    fn cell(&self, cell_bottom: u16, palette: Palette) -> (&'static str, Style) {
        let filled = (self.total_steps() - cell_bottom).min(STEPS_PER_CELL);
        let steps = cell_bottom..cell_bottom + filled;
        let main = self.thickest(&steps, None).unwrap_or(SHARED_SLOT);
        // A full cell can show a second colour, as the background of a partly filled glyph.
        if filled == STEPS_PER_CELL
            && palette.has_colour
            && let Some(second) = self.thickest(&steps, Some(main))
        {
            let lower = main.min(second);
            let upper = main.max(second);
            let style = Style::new().fg(palette.colour(lower)).bg(palette.colour(upper));
            return (palette.fill(lower, self.tops[lower] - cell_bottom), style);
        }
        (palette.fill(main, filled), palette.colour(main).into())
    }
}

/// Draws a graph from 0 to 100 %. `columns` gives the newest column first, which is drawn on the
/// right.
pub fn draw_stacks(
    buffer: &mut Buffer,
    area: Rect,
    columns: impl Iterator<Item = Option<Stack>>,
    palette: Palette,
) {
    if area.height == 0 {
        return;
    }
    for (x, stack) in (area.left()..area.right()).rev().zip(columns) {
        let Some(stack) = stack else { continue };
        let layers = Layers::new(&stack, area.height.saturating_mul(STEPS_PER_CELL));
        if layers.total_steps() == 0 {
            set_cell(buffer, x, area.bottom() - 1, ".", Style::new().dim());
        }
        let cell_bottoms = (0..layers.total_steps()).step_by(STEPS_PER_CELL.into());
        for (y, cell_bottom) in (area.top()..area.bottom()).rev().zip(cell_bottoms) {
            let (symbol, style) = layers.cell(cell_bottom, palette);
            set_cell(buffer, x, y, symbol, style.not_dim());
        }
    }
}

/// Draws a bar of a sensor's share of its limit, from 0 to 1. Unlike a load, a tiny share fills no
/// cell: some memory is in use even on a GPU that nobody uses.
pub fn draw_gauge(buffer: &mut Buffer, area: Rect, share: f64, palette: Palette) {
    let cells = (share * f64::from(area.width)).round();
    let percent = 100.0 * cells / f64::from(area.width.max(1));
    draw_bar(buffer, area, &one_colour(0, percent as f32), palette);
}

/// Draws a bar on one line, filled from the left.
pub fn draw_bar(buffer: &mut Buffer, area: Rect, stack: &Stack, palette: Palette) {
    if area.height == 0 {
        return;
    }
    let layers = Layers::new(stack, area.width);
    for step in 0..area.width {
        let x = area.x + step;
        match layers.slot_at(step) {
            Some(slot) => set_cell(buffer, x, area.y, palette.square(slot), palette.colour(slot)),
            None => set_cell(buffer, x, area.y, "·", Style::new().dim()),
        }
    }
}
