//! The status line, the key bar and the help.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Paragraph};

use crate::export::text;
use crate::model::Snapshot;
use crate::tui::{Playback, keys};

pub fn draw_status(
    frame: &mut Frame,
    area: Rect,
    snapshot: Option<&Snapshot>,
    paused: bool,
    playback: Option<&Playback>,
) {
    let mut line = Line::from(" otop ".bold().reversed());
    if paused || playback.is_some_and(|playback| playback.paused) {
        line += " PAUSED".yellow().bold();
    }
    if let Some(Playback { title, position_ns, length_ns, speed, message, .. }) = playback {
        let speed =
            if *speed < 1.0 { format!("1/{:.0}", speed.recip()) } else { format!("{speed:.0}") };
        line +=
            format!(" {} of {} x{speed}", text::duration(*position_ns), text::duration(*length_ns))
                .into();
        line.extend(message.map(|message| format!(" ({message})").yellow()));
        line += format!(" {}", text::printable(title)).bold();
        line.extend(snapshot.map(|snapshot| format!(" {}", snapshot.moment()).dim()));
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

pub fn draw_keys(frame: &mut Frame, area: Rect, replaying: bool, prompt: Option<&str>) {
    if let Some(typed) = prompt {
        let hint = "  such as 90, 1m30s or 12:04:31 (UTC); Esc cancels";
        let line =
            [" Go to ".reversed(), format!(" {}_", text::printable(typed)).into(), hint.dim()];
        return frame.render_widget(Line::from_iter(line), area);
    }
    let bar = if replaying { &keys::REPLAY_BAR[..] } else { &keys::BAR };
    let entry =
        |(key, label): (&str, &str)| [format!(" {key} ").reversed(), format!(" {label}  ").into()];
    frame.render_widget(Line::from_iter(bar.iter().copied().flat_map(entry)), area);
}

pub fn draw_help(frame: &mut Frame, area: Rect, replaying: bool) {
    let entry =
        |(key, label)| Line::from_iter([format!(" {key:<12}").cyan().bold(), Span::raw(label)]);
    let lines: Vec<Line> =
        keys::REPLAY_HELP.into_iter().filter(|_| replaying).chain(keys::HELP).map(entry).collect();
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16 + 3;
    let area = area.centered(Constraint::Length(width), Constraint::Length(lines.len() as u16 + 2));
    let block = Block::bordered().title(" Help: Esc closes ");
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(block), area);
}
