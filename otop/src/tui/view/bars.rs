//! The tabs, the status line, the banners and the key bar.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::theme::{ACCENT, ALERT, WARNING, flow};
use super::{take, take_left};
use crate::model::Snapshot;
use crate::text::{self, printable};
use crate::tui::Playback;
use crate::tui::app::{Action, App, Prompt, VIEWS, View};

fn put(buffer: &mut Buffer, area: &mut Rect, line: Line) -> Rect {
    let own = take_left(area, line.width() as u16);
    line.render(own, buffer);
    own
}

/// `alone`: there is no status line.
pub fn draw_tabs(buffer: &mut Buffer, mut area: Rect, app: &mut App, alone: bool) {
    let is_narrow = area.width < 72;
    put(buffer, &mut area, " otop ".bold().into());
    for (number, (view, name)) in (1..).zip(VIEWS) {
        let tab = match view == app.view {
            true => format!(" {number} {name} ").fg(ACCENT).reversed().bold().into(),
            false if is_narrow => format!(" {number}").dim().into(),
            false => Line::from_iter([format!(" {number} ").dim(), format!("{name} ").into()]),
        };
        app.targets.push((put(buffer, &mut area, tab), Action::Show(view)));
    }
    let lost = app.data.snapshot.as_ref().map_or(0, |snapshot| snapshot.lost_events);
    let moment = app.data.snapshot.as_ref().map(|snapshot| snapshot.moment());
    let corner = match moment {
        _ if is_paused(app) && (alone || app.playback.is_none()) => "PAUSED ".fg(WARNING).bold(),
        _ if alone && lost > 0 => format!("{lost} lost ").fg(WARNING).bold(),
        Some(moment) if area.width >= 14 => format!(
            "{} ",
            moment
                .get(11..19)
                .filter(|_| moment.ends_with('Z'))
                .map_or(moment.clone(), |time| format!("{time} UTC"))
        )
        .dim(),
        _ => Span::default(),
    };
    Line::from(corner).right_aligned().render(area, buffer);
}

fn is_paused(app: &App) -> bool {
    app.behind_pause.is_some() || app.playback.as_ref().is_some_and(|playback| playback.paused)
}

pub fn draw_status(buffer: &mut Buffer, mut area: Rect, app: &App) {
    let snapshot = app.data.snapshot.as_deref();
    if let Some(lost @ 1..) = snapshot.map(|snapshot| snapshot.lost_events) {
        put(buffer, &mut area, format!(" {lost} events lost ").fg(WARNING).bold().into());
    }
    if let Some(Playback { title, position_ns, length_ns, speed, message, paused }) = &app.playback
    {
        let speed =
            if *speed < 1.0 { format!("1/{:.0}", speed.recip()) } else { format!("{speed:.0}") };
        let mut line =
            Line::from(if *paused { " PAUSED".fg(WARNING).bold() } else { " ▶".fg(ACCENT) });
        line +=
            format!(" {} of {} x{speed}", text::duration(*position_ns), text::duration(*length_ns))
                .into();
        line.extend(message.map(|message| format!(" ({message})").fg(WARNING)));
        line += format!(" {}", printable(title)).bold();
        line.extend(
            snapshot
                .and_then(Snapshot::rfc3339_time)
                .map(|time| format!(" {} ", &time[..10]).dim()),
        );
        put(buffer, &mut area, line);
    }
    let line = snapshot.and_then(|snapshot| flow(status(snapshot), area.width).into_iter().next());
    line.filter(|line| line.width() <= area.width.into())
        .into_iter()
        .for_each(|line| line.render(area, buffer));
}

fn status(snapshot: &Snapshot) -> Vec<(&'static str, String)> {
    let host = snapshot.host.unwrap_or_default();
    let engines = snapshot.devices.iter().flat_map(|device| device.engines.values());
    let sources = engines
        .map(|engine| engine.load.source)
        .chain(snapshot.devices.iter().map(|device| device.source));
    let sources: BTreeSet<_> = sources.flatten().collect();
    let own = host.own_cpu_percent.zip(host.own_memory_bytes);
    let figures = [
        ("CPU", host.cpu_percent.map(|percent| format!("{percent:.0}%"))),
        (
            "RAM",
            host.memory_bytes
                .map(|(used, all)| format!("{:.0}%", 100.0 * used as f64 / all.max(1) as f64)),
        ),
        (
            "from",
            (!sources.is_empty())
                .then(|| Vec::from_iter(sources.iter().map(|source| source.name())).join("+")),
        ),
        ("lost", (snapshot.coverage.scheduler && snapshot.lost_events == 0).then(|| "0".into())),
        (
            "otop",
            own.map(|(percent, bytes)| {
                format!("{}% {}", text::percent(percent), text::bytes(bytes))
            }),
        ),
        ("over", (snapshot.interval_ns > 0).then(|| text::duration(snapshot.interval_ns))),
    ];
    figures.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

/// Takes their lines off the top of the area.
pub fn draw_banners(buffer: &mut Buffer, area: &mut Rect, app: &mut App) {
    let alerts = &app.data.alerts;
    let hint = if app.view == View::Stalls { "" } else { " 3 shows why." };
    let stall = alerts.stall.as_ref().map(|(text, _)| format!(" ! {text}{hint}"));
    let event = alerts.event.as_ref().map(|text| format!(" ! {text}"));
    for text in stall.into_iter().chain(event).take(if area.height < 12 { 1 } else { 2 }) {
        let row = take(area, 1);
        Line::styled(text, ALERT).render(row, buffer);
        app.targets.push((row, Action::Show(View::Stalls)));
    }
}

pub fn draw_keys(buffer: &mut Buffer, mut area: Rect, app: &mut App) {
    let message =
        app.message.as_deref().map(|message| format!(" {}", printable(message)).fg(WARNING).bold());
    if let Some((prompt, typed)) = &app.prompt {
        let (label, hint) = match prompt {
            Prompt::Search => (" Search ", "  F3 finds the next; Esc cancels"),
            Prompt::Filter => (" Filter ", "  Enter keeps it; Esc clears it"),
            Prompt::GoTo => (" Go to ", "  such as 90, 1m30s or 12:04:31 (UTC); Esc cancels"),
        };
        return Line::from_iter([
            label.reversed(),
            format!(" {}_", printable(typed)).into(),
            message.unwrap_or(hint.dim()),
        ])
        .render(area, buffer);
    }
    if let Some(message) = message {
        return message.render(area, buffer);
    }
    let entry = |key: &str, label: &str| {
        Line::from_iter([format!(" {key}").fg(ACCENT).bold(), format!(" {label} ").into()])
    };
    let mut entries: Vec<_> =
        app.bar().into_iter().map(|(key, label, action)| (entry(key, label), action)).collect();
    while entries.len() > 2
        && entries.iter().map(|(line, _)| line.width()).sum::<usize>() > area.width.into()
    {
        entries.remove(entries.len() - 2);
    }
    entries
        .into_iter()
        .for_each(|(line, action)| app.targets.push((put(buffer, &mut area, line), action)));
}
