//! The status line: lost events, the state of a replay, the host's load, and otop's own cost.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::theme::{ACCENT, WARNING};
use super::widgets::{Figure, figure_line, put_left};
use crate::model::{Snapshot, Source};
use crate::text::time::LocalTime;
use crate::text::{self, duration, printable};
use crate::tui::{App, Playback};

pub fn draw(buffer: &mut Buffer, mut area: Rect, app: &App) {
    let snapshot = app.data.snapshot.as_deref();
    let lost_events = snapshot.map_or(0, |snapshot| snapshot.lost_events);
    if lost_events > 0 {
        let warning = format!(" {lost_events} events lost ").fg(WARNING).bold();
        put_left(buffer, &mut area, warning.into());
    }
    if let Some(playback) = &app.playback {
        put_left(buffer, &mut area, playback_line(playback, snapshot));
    }
    // The figures are left out if even the first does not fit. Cut short, it would look like a
    // different number.
    if let Some(snapshot) = snapshot
        && let Some(line) = figure_line(figures(snapshot), area.width)
        && line.width() <= area.width.into()
    {
        line.render(area, buffer);
    }
}

fn playback_line(playback: &Playback, snapshot: Option<&Snapshot>) -> Line<'static> {
    let state = if playback.paused { " PAUSED".fg(WARNING).bold() } else { " ▶".fg(ACCENT) };
    let position = duration(playback.position_ns);
    let length = duration(playback.length_ns);
    let speed = if playback.speed < 1.0 {
        format!("1/{:.0}", playback.speed.recip())
    } else {
        format!("{:.0}", playback.speed)
    };

    let mut spans = vec![state, format!(" {position} of {length} x{speed}").into()];
    if let Some(message) = playback.message {
        spans.push(format!(" ({message})").fg(WARNING));
    }
    spans.push(format!(" {}", printable(&playback.title)).bold());
    if let Some(local) = snapshot.and_then(|snapshot| LocalTime::new(snapshot.time?)) {
        spans.push(format!(" {} ", local.date).dim());
    }
    Line::from(spans)
}

fn figures(snapshot: &Snapshot) -> Vec<Figure> {
    let host = snapshot.host.unwrap_or_default();
    let mut figures = Vec::new();
    if let Some(percent) = host.cpu_percent {
        figures.push(("CPU", format!("{percent:.0}%")));
    }
    if let Some((used, total)) = host.memory_bytes {
        let percent = 100.0 * used as f64 / total.max(1) as f64;
        figures.push(("RAM", format!("{percent:.0}%")));
    }
    let sources = source_names(snapshot);
    if !sources.is_empty() {
        figures.push(("load from", sources.join(", ")));
    }
    // Only a zero is shown here. If events were lost, the line starts with a warning instead.
    if snapshot.coverage.scheduler && snapshot.lost_events == 0 {
        figures.push(("events lost", "0".into()));
    }
    if snapshot.interval_ns > 0 {
        figures.push(("averaged over", duration(snapshot.interval_ns)));
    }
    if let Some(percent) = host.own_cpu_percent
        && let Some(bytes) = host.own_memory_bytes
    {
        let cost = format!("{}% CPU, {}", text::percent(percent), text::bytes(bytes));
        figures.push(("otop itself", cost));
    }
    figures
}

/// Where the loads of the devices and their engines come from.
fn source_names(snapshot: &Snapshot) -> Vec<&'static str> {
    let mut sources = BTreeSet::new();
    for device in &snapshot.devices {
        sources.extend(device.source);
        sources.extend(device.engines.values().filter_map(|engine| engine.load.source));
    }
    // Only an imported trace has no wall clock. Its events did not come through otop's probes.
    let is_trace = snapshot.time.is_none();
    let name = |source: Source| {
        if is_trace && source == Source::Ebpf { "the trace" } else { source.name() }
    };
    sources.into_iter().map(name).collect()
}
