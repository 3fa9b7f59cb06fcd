//! Drawing. Colours are the terminal's own, so light and dark themes both work.

mod bars;
mod devices;
mod processes;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};

use super::app::App;
use crate::export::text::printable;

/// The header of the process table, and a few of its rows.
const LEAST_TABLE_HEIGHT: u16 = 5;

pub fn draw(frame: &mut Frame, app: &mut App) {
    let (paused, help, playback) = (app.is_paused(), app.help, app.playback.clone());
    let prompt = app.prompt.clone();
    let (data, table) = app.shown();
    let [top, body, bottom] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    bars::draw_status(frame, top, data.snapshot.as_ref(), paused, playback.as_ref());
    bars::draw_keys(frame, bottom, playback.is_some(), prompt.as_deref());

    if let Some(snapshot) = &data.snapshot {
        let event = data.history.last_event.iter().map(|event| event.as_str().red().bold());
        let marks = snapshot
            .marks
            .iter()
            .map(|mark| format!("mark: {}", printable(&mark.text)).cyan().bold());
        let notes = snapshot.notes.iter().map(|note| printable(note).yellow());
        let notes: Vec<Line> = event.chain(marks).chain(notes).map(Line::from).collect();
        let lines = |note: &Line| note.width().div_ceil(usize::from(body.width.max(1))) as u16;
        let notes_height = notes.iter().map(lines).sum::<u16>().min(body.height / 4);
        let rest = body.height - notes_height;
        let room = (rest * 3 / 5).min(rest.saturating_sub(LEAST_TABLE_HEIGHT));
        let plan = devices::Plan::new(&snapshot.devices, room);
        let heights = [
            Constraint::Length(notes_height),
            Constraint::Length(plan.height),
            Constraint::Fill(1),
        ];
        let [notes_area, devices_area, table_area] = Layout::vertical(heights).areas(body);

        let notes = Paragraph::new(notes).wrap(Wrap { trim: true });
        if snapshot.devices.is_empty() {
            frame.render_widget(notes, body);
        } else {
            frame.render_widget(notes, notes_area);
            devices::draw(frame, devices_area, &plan, &snapshot.devices, &data.history);
            processes::draw(frame, table_area, snapshot, table);
        }
    }
    if help {
        bars::draw_help(frame, body, playback.is_some());
    }
}
