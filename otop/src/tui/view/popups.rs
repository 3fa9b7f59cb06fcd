//! Boxes that lie over a view, and the menus that are drawn in them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect, Size};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::widgets::draw_panel;
use crate::tui::app::{Action, App, ClickTargets};

/// What a popup's border adds to its width and to its height.
pub const BORDERS: u16 = 2;
/// A menu's items have a space on either side.
const MENU_PADDING: u16 = 2;
// A menu can list names of any length and any number of users, so its size is limited.
const MOST_MENU_WIDTH: usize = 200;
const MOST_MENU_HEIGHT: usize = 1_000;

/// Draws an empty box in the middle of an area, and returns the area inside the box. `wanted` is
/// the size of that inside, which is reduced if the box would not fit.
pub fn draw_popup(
    buffer: &mut Buffer,
    area: Rect,
    title: &str,
    wanted: Size,
    click_targets: &mut ClickTargets,
) -> Rect {
    let popup = area.centered(
        Constraint::Length(wanted.width + BORDERS),
        Constraint::Length(wanted.height + BORDERS),
    );
    // A click beside the box closes it, and no click gets through to the view below.
    click_targets.add(area, Action::Back);
    click_targets.add(popup, Action::Nothing);
    Clear.render(popup, buffer);
    clear_wide_characters_before(buffer, popup);
    draw_panel(buffer, popup, format!(" {title} ").bold())
}

/// Blanks each double-width character just left of the popup. Its second half would reach into the
/// popup and push the border aside.
fn clear_wide_characters_before(buffer: &mut Buffer, popup: Rect) {
    let Some(x) = popup.x.checked_sub(1) else { return };
    for y in popup.top()..popup.bottom() {
        if let Some(cell) = buffer.cell_mut((x, y))
            && cell.symbol().width() > 1
        {
            cell.set_symbol(" ");
        }
    }
}

/// Draws the open menu, if there is one.
pub fn draw_menu(buffer: &mut Buffer, area: Rect, app: &mut App) {
    let Some(open) = &app.menu else { return };
    let items = app.menu_items(&open.menu);
    let title = open.menu.title();
    let widest_item = items.iter().map(|item| item.label.width()).max().unwrap_or(0);
    let size = Size {
        width: widest_item.max(title.width()).min(MOST_MENU_WIDTH) as u16 + MENU_PADDING,
        height: items.len().min(MOST_MENU_HEIGHT) as u16,
    };
    let inside = draw_popup(buffer, area, &title, size, &mut app.click_targets);

    let first_shown = (open.selected + 1).saturating_sub(inside.height.into());
    let shown = items.into_iter().enumerate().skip(first_shown);
    for ((index, item), row) in shown.zip(inside.rows()) {
        let style = if index == open.selected { Style::new().reversed() } else { Style::new() };
        Line::styled(format!(" {}", item.label), style).render(row, buffer);
        app.click_targets.add(row, item.action);
    }
}
