//! The help and the menus, which lie over a view.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::theme::{ACCENT, panel};
use super::{draw_scrolled, take_left};
use crate::tui::app::keys::HELP;
use crate::tui::app::{Action, App};

const HELP_WIDTH: u16 = 54;

fn popup(
    buffer: &mut Buffer,
    area: Rect,
    title: &str,
    (width, height): (u16, usize),
    app: &mut App,
) -> Rect {
    let own = area
        .centered(Constraint::Length(width + 2), Constraint::Length(height.min(1_000) as u16 + 2));
    app.targets.extend([(area, Action::Back), (own, Action::Nothing)]);
    Clear.render(own, buffer);
    // Half of a wide character would push the border aside.
    for y in own.top()..own.bottom() {
        if let Some(cell) =
            buffer.cell_mut((own.x.wrapping_sub(1), y)).filter(|cell| cell.symbol().width() > 1)
        {
            cell.set_symbol(" ");
        }
    }
    panel(buffer, own, format!(" {title} ").bold())
}

pub fn draw(buffer: &mut Buffer, area: Rect, app: &mut App) {
    if app.help {
        draw_help(buffer, area, app);
    }
    let Some((menu, selected)) = app.menu.clone() else { return };
    let (items, title) = (app.items(&menu), menu.title());
    let width = items
        .iter()
        .map(|(label, _)| label.width())
        .chain([title.width()])
        .max()
        .unwrap_or(0)
        .min(200) as u16;
    let inside = popup(buffer, area, &title, (width + 2, items.len()), app);
    let first = (selected + 1).saturating_sub(inside.height.into());
    for ((index, (label, action)), row) in
        items.into_iter().enumerate().skip(first).zip(inside.rows())
    {
        Line::styled(
            format!(" {label}"),
            if index == selected { Style::new().reversed() } else { Style::new() },
        )
        .render(row, buffer);
        app.targets.push((row, action));
    }
}

fn draw_help(buffer: &mut Buffer, area: Rect, app: &mut App) {
    let sections = HELP.chunk_by(|_, (key, _)| !key.is_empty());
    let sections = sections.filter(|section| section[0].1 != "Replay" || app.playback.is_some());
    let entry = |&(key, label): &(&'static str, &'static str)| match key {
        "" => Line::from(format!(" {label}").bold()),
        _ => Line::from_iter([format!("  {key:<12}").fg(ACCENT).bold(), label.into()]),
    };
    let mut lines: Vec<Line> =
        sections.flatten().filter(|(key, _)| *key != "F9" || app.can_signal()).map(entry).collect();
    let second = match HELP.iter().position(|(_, label)| *label == "Timeline") {
        Some(at) if area.width >= 2 * HELP_WIDTH + 2 => {
            lines.split_off(at - usize::from(!app.can_signal()))
        }
        _ => Vec::new(),
    };
    let width = if second.is_empty() { HELP_WIDTH } else { 2 * HELP_WIDTH };
    let mut inside = popup(buffer, area, "Help: Esc closes", (width, lines.len()), app);
    app.page = inside.height.into();
    draw_scrolled(buffer, take_left(&mut inside, HELP_WIDTH), lines, &mut app.scroll);
    draw_scrolled(buffer, inside, second, &mut app.scroll.clone());
}
