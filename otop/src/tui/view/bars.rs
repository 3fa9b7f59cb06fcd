//! The lines around a view: the tabs, the warning banners, and the keys or the prompt.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::theme::{ACCENT, ALERT, WARNING};
use super::widgets::{draw_right_aligned, put_left, take_top, wrap};
use crate::text::printable;
use crate::tui::app::alerts::clock;
use crate::tui::app::prompt::{OpenPrompt, Prompt};
use crate::tui::app::{Action, App, View};

/// On a narrower screen, only the open tab has its name.
const WIDTH_FOR_TAB_NAMES: u16 = 72;
/// A narrower banner needs all of its room for the trouble itself.
const WIDTH_FOR_HINT: u16 = 72;
const HEIGHT_FOR_TWO_BANNERS: u16 = 12;

pub fn draw_tabs(buffer: &mut Buffer, mut area: Rect, app: &mut App, has_status_line: bool) {
    let has_names = area.width >= WIDTH_FOR_TAB_NAMES;
    put_left(buffer, &mut area, " otop ".bold().into());
    for (number, view) in (1..).zip(View::ALL) {
        let name = view.name();
        let tab = if view == app.view {
            Line::from(format!(" {number} {name} ").fg(ACCENT).reversed().bold())
        } else if has_names {
            Line::from(vec![format!(" {number} ").dim(), format!("{name} ").into()])
        } else {
            Line::from(format!(" {number}").dim())
        };
        app.click_targets.add(put_left(buffer, &mut area, tab), Action::Show(view));
    }
    if let Some(text) = corner(app, area.width, has_status_line) {
        draw_right_aligned(buffer, area, text);
    }
}

/// The text for the top right corner. It is usually the clock. A pause or lost events replace the
/// clock if the status line does not show them.
fn corner(app: &App, width: u16, has_status_line: bool) -> Option<Span<'static>> {
    let status_line_shows_pause = has_status_line && !app.is_live();
    if app.is_paused() && !status_line_shows_pause {
        return Some("PAUSED ".fg(WARNING).bold());
    }
    let snapshot = app.data.snapshot.as_ref()?;
    if snapshot.lost_events > 0 && !has_status_line {
        return Some(format!("{} lost ", snapshot.lost_events).fg(WARNING).bold());
    }
    let time = format!(" {} ", clock(snapshot));
    (time.len() <= width.into()).then(|| time.dim())
}

/// Draws the banners, and takes their lines off the top of the area.
pub fn draw_banners(buffer: &mut Buffer, area: &mut Rect, app: &mut App) {
    let mut banners = Vec::new();
    let alerts = &app.data.alerts;
    // A view that tells of episodes itself needs no banner for them.
    let tells_of_episodes = app.view == View::Stalls || app.selected_episode().is_some();
    let episode = if tells_of_episodes { None } else { alerts.episode() };
    if let Some(trouble) = alerts.stall().or(episode) {
        let hint = if app.view == View::Stalls { "" } else { " 3 shows why." };
        banners.push(banner_with_hint(trouble, hint, area.width));
    }
    if let Some(event) = app.data.alerts.event() {
        banners.push(format!(" ! {event}"));
    }
    if area.height < HEIGHT_FOR_TWO_BANNERS {
        banners.truncate(1);
    }
    for banner in banners {
        let row = take_top(area, 1);
        Line::styled(banner, ALERT).render(row, buffer);
        app.click_targets.add(row, Action::Show(View::Stalls));
    }
}

/// A sentence that is too long loses its last words, so that the hint stays on screen.
fn banner_with_hint(sentence: &str, hint: &str, width: u16) -> String {
    let whole = format!(" ! {sentence}{hint}");
    if whole.width() <= width.into() {
        return whole;
    }
    if width < WIDTH_FOR_HINT {
        return format!(" ! {sentence}");
    }
    let room = width - format!(" !...{hint}").len() as u16;
    let lines = wrap(sentence, room);
    let start = lines.first().map_or("", |line| line.trim_end_matches([',', '.', ':']));
    format!(" !{start}...{hint}")
}

/// Draws the open prompt, or else the latest message, or else the key bar.
pub fn draw_bottom_line(buffer: &mut Buffer, area: Rect, app: &mut App) {
    let message = app.message.as_deref();
    let message = message.map(|text| format!(" {}", printable(text)).fg(WARNING).bold());
    if let Some(open) = &app.prompt {
        prompt_line(open, message).render(area, buffer);
    } else if let Some(message) = message {
        message.render(area, buffer);
    } else {
        draw_key_bar(buffer, area, app);
    }
}

fn prompt_line(open: &OpenPrompt, message: Option<Span<'static>>) -> Line<'static> {
    let (label, hint) = match open.prompt {
        Prompt::Search => (" Search ", "  F3 finds the next; Esc cancels"),
        Prompt::Filter => (" Filter ", "  Enter keeps it; Esc clears it"),
        Prompt::GoTo => (" Go to ", "  such as 90, 1m30s, 14:04+02:00 or 12:04 (UTC); Esc cancels"),
    };
    let typed = format!(" {}_", printable(&open.typed));
    Line::from(vec![label.reversed(), typed.into(), message.unwrap_or(hint.dim())])
}

fn draw_key_bar(buffer: &mut Buffer, mut area: Rect, app: &mut App) {
    let mut entries: Vec<(Line, Action)> = Vec::new();
    for hint in app.key_bar() {
        let key = format!(" {}", hint.key).fg(ACCENT).bold();
        let label = format!(" {} ", hint.label).into();
        entries.push((Line::from(vec![key, label]), hint.action));
    }
    // Entries are dropped until the rest fit. Help at the start and Quit at the end always stay,
    // and the entry just before Quit is the least useful one.
    let mut width: usize = entries.iter().map(|(line, _)| line.width()).sum();
    while width > area.width.into() && entries.len() > 2 {
        let (dropped, _) = entries.remove(entries.len() - 2);
        width -= dropped.width();
    }
    for (line, action) in entries {
        app.click_targets.add(put_left(buffer, &mut area, line), action);
    }
}
