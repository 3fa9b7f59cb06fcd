//! `otop why`, of the last few seconds.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::theme::{self, ACCENT, PALETTE, WARNING};
use super::{draw_scrolled, say};
use crate::text::why::{Section, Severity, evidence, verdict};
use crate::text::{duration, printable};
use crate::tui::App;

pub fn draw(buffer: &mut Buffer, area: Rect, app: &mut App) {
    let is_starting = app.playback.is_none()
        && app
            .data
            .snapshot
            .as_ref()
            .is_some_and(|now| now.coverage.scheduler && !now.coverage.jobs);
    let Some(findings) =
        app.data.findings.as_ref().filter(|findings| findings.duration_ns > 0 && !is_starting)
    else {
        return say(buffer, area, "Watching the jobs...");
    };
    let verdict = verdict(findings);
    let first = if verdict.severity == Severity::Fine {
        Style::new().bold()
    } else {
        Style::new().bold().fg(WARNING)
    };
    let mut lines = Vec::from_iter((area.height > 16).then(Line::default));
    for (sentence, style) in
        verdict.sentences.iter().zip(std::iter::once(first).chain(std::iter::repeat(Style::new())))
    {
        lines.extend(wrap(sentence, area.width).into_iter().map(|line| Line::styled(line, style)));
    }
    for Section { title, is_table, lines: own, .. } in evidence(findings) {
        lines.extend([Line::default(), format!(" {title}").fg(ACCENT).bold().into()]);
        let room = if is_table {
            whole_columns(&own, area.width.saturating_sub(2).into())
        } else {
            usize::MAX
        };
        for (index, line) in own.iter().map(|line| cut(line, room)).enumerate() {
            match title {
                _ if is_table && index == 0 => lines.push(format!("  {line}").dim().into()),
                "Hangs" | "Events" => lines.extend(
                    wrap(line, area.width.saturating_sub(1))
                        .into_iter()
                        .map(|line| format!(" {line}").into()),
                ),
                _ => lines.push(coloured(&format!("  {line}"), app)),
            }
        }
    }
    lines.extend([
        Line::default(),
        format!(" Of the last {}.", duration(findings.duration_ns)).dim().into(),
    ]);
    lines.extend(
        findings
            .notes
            .iter()
            .flat_map(|note| wrap(&printable(note), area.width))
            .map(|line| line.dim().into()),
    );
    app.page = area.height.into();
    draw_scrolled(buffer, area, lines, &mut app.scroll);
}

/// A line of a wait's timeline, `|..##..| 3 ms  contention: blender (7)`, gets its culprit's colour.
pub fn coloured(line: &str, app: &App) -> Line<'static> {
    let parts = line.split_once('|').filter(|(indent, _)| indent.trim().is_empty());
    let Some((indent, (cells, rest))) =
        parts.and_then(|(indent, rest)| Some((indent, rest.split_once('|')?)))
    else {
        return line.to_owned().into();
    };
    let culprit = rest
        .split_once(": ")
        .and_then(|(_, who)| who.rsplit_once(" ("))
        .map_or("", |(name, _)| name);
    let slot = app.data.history.colour(culprit);
    let cell = |cell| {
        if cell == '#' {
            theme::swatch(slot, app.settings.color).fg(PALETTE[slot])
        } else {
            "·".dim()
        }
    };
    Line::from_iter(
        [Span::from(indent.to_owned())]
            .into_iter()
            .chain(cells.chars().map(cell))
            .chain([rest.to_owned().into()]),
    )
}

fn cut(line: &str, width: usize) -> &str {
    let mut used = 0;
    let end = line.find(|character: char| {
        used += character.width().unwrap_or(0);
        used > width
    });
    &line[..end.unwrap_or(line.len())]
}

/// Where to cut a table so that no figure becomes another.
fn whole_columns(lines: &[String], room: usize) -> usize {
    let is_gap = |line: &String, at| {
        line.starts_with("and ")
            || line[cut(line, at).len()..].chars().take(2).all(|character| character == ' ')
    };
    (0..=room).rev().find(|&at| lines.iter().all(|line| is_gap(line, at))).unwrap_or(room)
}

/// Each line has a space before it.
fn wrap(text: &str, width: u16) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.width() + word.width() + 1 < width.into()) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!(" {word}")),
        }
    }
    lines
}
