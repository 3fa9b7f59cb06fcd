//! The status line, the key bar and the help.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Paragraph};

use crate::export::text;
use crate::model::Snapshot;
use crate::tui::keys;

pub fn draw_status(frame: &mut Frame, area: Rect, snapshot: Option<&Snapshot>, paused: bool) {
    let mut line = Line::from(" otop ".bold().reversed());
    if paused {
        line += " PAUSED".yellow().bold();
    }
    match snapshot {
        None => line += " starting".dim(),
        Some(snapshot) => line.extend(status(snapshot)),
    }
    frame.render_widget(line, area);
}

fn status(snapshot: &Snapshot) -> Vec<Span<'static>> {
    let mut spans = Vec::new();
    if snapshot.lost_events > 0 {
        spans.push(format!(" {} events lost", snapshot.lost_events).red().bold());
    }
    let engines = snapshot.devices.iter().flat_map(|device| device.engines.values());
    let sources =
        engines.map(|engine| engine.load.source).chain(snapshot.devices.iter().map(|d| d.source));
    let sources: BTreeSet<_> = sources.flatten().collect();
    if !sources.is_empty() {
        let names: Vec<_> = sources.iter().map(|source| source.name()).collect();
        spans.extend([" load from ".dim(), names.join(", ").into()]);
    }
    if snapshot.interval_ns > 0 {
        spans.extend([" over ".dim(), text::duration(snapshot.interval_ns).into()]);
    }
    spans
}

pub fn draw_keys(frame: &mut Frame, area: Rect) {
    let entry =
        |(key, label): (&str, &str)| [format!(" {key} ").reversed(), format!(" {label}  ").into()];
    frame.render_widget(Line::from_iter(keys::BAR.into_iter().flat_map(entry)), area);
}

pub fn draw_help(frame: &mut Frame, area: Rect) {
    let entry =
        |(key, label)| Line::from_iter([format!(" {key:<12}").cyan().bold(), Span::raw(label)]);
    let lines = keys::HELP.map(entry);
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16 + 3;
    let area = area.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16 + 2));
    let block = Block::bordered().title(" Help: Esc closes ");
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(Vec::from(lines)).block(block), area);
}
