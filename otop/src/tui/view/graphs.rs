//! Graphs and meters. Any load shows, idle is a dotted line, and unknown is a gap.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use super::theme::{LEVELS, PALETTE, fill, set};
use crate::tui::app::history::{COLOURS, Stack, Tick};

pub fn mean(values: impl Iterator<Item = Option<f32>>) -> Option<f32> {
    let (sum, count) =
        values.flatten().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

pub fn mean_load<'a>(ticks: impl Iterator<Item = &'a Tick>) -> Option<Stack> {
    let (mut sum, mut count) = (Stack::default(), 0.0);
    for stack in ticks.filter_map(|tick| tick.load) {
        sum.iter_mut().zip(stack).for_each(|(sum, part)| *sum += part);
        count += 1.0;
    }
    (count > 0.0).then(|| sum.map(|sum| sum / count))
}

pub fn only(slot: usize, percent: f32) -> Stack {
    std::array::from_fn(|own| if own == slot { percent } else { 0.0 })
}

/// Where each colour ends, out of so many steps.
fn tops(stack: &Stack, steps: u16) -> [u16; COLOURS + 1] {
    let mut sum = 0.0;
    stack.map(|part| {
        sum += part;
        ((sum / 100.0 * f32::from(steps)).round() as u16).clamp((sum > 0.0).into(), steps.max(1))
    })
}

fn colour_at(tops: &[u16], step: u16) -> usize {
    tops.partition_point(|&top| top <= step).min(COLOURS)
}

/// Percentages, newest first and on the right.
pub fn draw_stacks(
    buffer: &mut Buffer,
    area: Rect,
    columns: impl Iterator<Item = Option<Stack>>,
    color: bool,
) {
    draw(buffer, area, columns, color, PALETTE);
}

/// Values from 0 to `top`, newest first.
pub fn draw_series(
    buffer: &mut Buffer,
    area: Rect,
    values: impl Iterator<Item = Option<f32>>,
    top: f32,
    colour: Color,
) {
    let columns =
        values.map(|value| value.map(|value| only(0, 100.0 * value / top.max(f32::MIN_POSITIVE))));
    draw(buffer, area, columns, true, [colour; COLOURS + 1]);
}

fn draw(
    buffer: &mut Buffer,
    area: Rect,
    columns: impl Iterator<Item = Option<Stack>>,
    color: bool,
    palette: [Color; COLOURS + 1],
) {
    for (x, stack) in (area.left()..area.right()).rev().zip(columns).filter(|_| area.height > 0) {
        let Some(tops) = stack.map(|stack| tops(&stack, area.height.saturating_mul(8))) else {
            continue;
        };
        let total = tops[COLOURS];
        if total == 0 {
            set(buffer, x, area.bottom() - 1, ".", Style::new().dim());
        }
        for (y, floor) in (area.top()..area.bottom()).rev().zip((0..total).step_by(8)) {
            let height = (total - floor).min(8);
            let share = |slot: usize| {
                tops[slot]
                    .min(floor + height)
                    .saturating_sub(slot.checked_sub(1).map_or(0, |below| tops[below]).max(floor))
            };
            let largest = |other: Option<usize>| {
                (0..=COLOURS)
                    .filter(|&slot| Some(slot) != other && share(slot) > 0)
                    .max_by_key(|&slot| share(slot))
            };
            let first = largest(None).unwrap_or(COLOURS);
            let (symbol, style) =
                match largest(Some(first)).map(|second| (first.min(second), first.max(second))) {
                    // A cell has room for two colours.
                    Some((lower, upper)) if color && height == 8 => (
                        LEVELS[usize::from(tops[lower] - floor)],
                        Style::new().fg(palette[lower]).bg(palette[upper]),
                    ),
                    _ if height == 8 => (fill(first, color), palette[first].into()),
                    _ => (LEVELS[usize::from(height)], palette[first].into()),
                };
            set(buffer, x, y, symbol, style.not_dim());
        }
    }
}

/// One line, filled from the left.
pub fn draw_meter(
    buffer: &mut Buffer,
    area: Rect,
    stack: &Stack,
    color: bool,
    colour: Option<Color>,
) {
    let tops = tops(stack, area.width);
    for (step, x) in (0..).zip(area.left()..area.right()).filter(|_| area.height > 0) {
        let slot = colour_at(&tops, step);
        match step < tops[COLOURS] {
            true => set(
                buffer,
                x,
                area.y,
                if color { "■" } else { fill(slot, false) },
                colour.unwrap_or(PALETTE[slot]),
            ),
            false => set(buffer, x, area.y, "·", Style::new().dim()),
        }
    }
}
