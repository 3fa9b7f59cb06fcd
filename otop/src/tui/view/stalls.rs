//! The stalls view, which shows what `otop why` would say of the last few seconds.
//!
//! The verdict comes first, then the episodes with a cursor, and then as much of the evidence as
//! fits. The evidence can also be shown alone.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthChar;

use super::theme::{ACCENT, Palette, WARNING};
use super::widgets::{
    draw_lines, draw_more_below, draw_placeholder, draw_scrolled, take_top, wrap,
};
use crate::model::why::{BlamedEpisode, Findings};
use crate::text::grid::{Heading, align};
use crate::text::why::{Section, Severity, episode, evidence, party, verdict};
use crate::text::{duration, or_unknown, printable};
use crate::tui::app::{Action, App};

/// A view with fewer lines than this has no blank line at its top.
const HEIGHT_FOR_MARGIN: u16 = 17;
/// What a section's lines begin with.
const INDENT: &str = "  ";
/// The lines of these sections are sentences, which can be wrapped.
const PROSE_SECTIONS: [&str; 2] = ["Hangs", "Events"];
/// The verdict takes at most the view's height divided by this, if there are episodes to list.
const VERDICT_DIVISOR: u16 = 3;
/// This many lines below the list are kept for the sentence on the selected episode.
const SENTENCE_HEIGHT: u16 = 3;
/// The last columns are the first to go on a narrow screen.
const EPISODE_HEADINGS: [Heading; 7] = [
    Heading::left("AT"),
    Heading::right("WORST"),
    Heading::right("DROPS"),
    Heading::left("CULPRIT"),
    Heading::left("CAUSE"),
    Heading::left("VICTIM"),
    Heading::right("LASTED"),
];

pub fn draw(buffer: &mut Buffer, mut area: Rect, app: &mut App) {
    let Some(findings) = ready_findings(app) else {
        draw_placeholder(buffer, area, "Watching the jobs...");
        return;
    };
    let has_margins = area.height >= HEIGHT_FOR_MARGIN;
    let mut verdict = verdict_lines(&findings, area.width);
    if has_margins {
        verdict.insert(0, Line::default());
    }
    let evidence = evidence_lines(&findings, area.width, app);
    if !app.lists_episodes() {
        app.page_size = area.height.into();
        draw_scrolled(buffer, area, [verdict, evidence].concat(), &mut app.scroll);
        return;
    }

    let verdict_height = verdict.len().min(usize::from(area.height / VERDICT_DIVISOR)) as u16;
    draw_lines(buffer, take_top(&mut area, verdict_height), verdict);
    if has_margins {
        take_top(&mut area, 1);
    }
    draw_episodes(buffer, &mut area, &findings.episodes, app);
    let has_more = evidence.len() > area.height.into();
    draw_lines(buffer, area, evidence);
    if has_more {
        draw_more_below(buffer, area);
    }
}

/// Draws the list and the sentence on the selected episode, and takes their lines off the area.
fn draw_episodes(buffer: &mut Buffer, area: &mut Rect, episodes: &[BlamedEpisode], app: &mut App) {
    let table = align(&EPISODE_HEADINGS, episodes.iter().map(episode_cells));
    let width =
        width_of_whole_columns(&table, usize::from(area.width).saturating_sub(INDENT.len()));
    let cursor = app.episode_cursor.index;
    let title = format!(" Episode {} of {}", cursor + 1, episodes.len());
    title.fg(ACCENT).bold().render(take_top(area, 1), buffer);
    format!("{INDENT}{}", cut(&table[0], width)).dim().render(take_top(area, 1), buffer);

    let rows_shown = usize::from(area.height.saturating_sub(SENTENCE_HEIGHT)).max(1);
    app.page_size = rows_shown;
    let first_shown = (cursor + 1).saturating_sub(rows_shown);
    for (index, text) in table[1..].iter().enumerate().skip(first_shown).take(rows_shown) {
        let row = take_top(area, 1);
        let text = cut(text, width);
        if index == cursor {
            Line::from(format!("▶ {text}")).reversed().render(row, buffer);
        } else {
            Line::from(format!("{INDENT}{text}")).render(row, buffer);
        }
        app.click_targets.add(row, Action::SelectEpisode(index));
    }

    let Some(selected) = episodes.get(cursor) else { return };
    let mut sentence = wrap(&episode(selected), area.width.saturating_sub(1));
    // The blank line keeps the sentence apart from the list.
    sentence.insert(0, String::new());
    let place = take_top(area, sentence.len() as u16);
    draw_lines(buffer, place, sentence.into_iter().map(|line| format!(" {line}").into()));
}

fn episode_cells(episode: &BlamedEpisode) -> Vec<String> {
    let victim = match &episode.screen {
        Some(screen) => printable(screen).into_owned(),
        None => party(&episode.victim),
    };
    vec![
        episode.worst_start.clock(),
        duration(episode.worst_ns),
        or_unknown(episode.dropped_frames, |count| count.to_string()),
        or_unknown(episode.culprit.as_ref(), party),
        episode.cause.name().to_owned(),
        victim,
        duration(episode.length_ns),
    ]
}

fn evidence_lines(findings: &Findings, width: u16, app: &App) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for section in evidence(findings) {
        // The list with the cursor takes this table's place.
        if section.title == "Episodes" {
            continue;
        }
        lines.push(Line::default());
        lines.push(format!(" {}", section.title).fg(ACCENT).bold().into());
        lines.extend(section_lines(&section, width, app));
    }
    lines.push(Line::default());
    lines.push(format!(" Of the last {}.", duration(findings.duration_ns)).dim().into());
    for note in &findings.notes {
        for line in wrap(&printable(note), width) {
            lines.push(line.dim().into());
        }
    }
    lines
}

/// Returns the findings once they are worth showing. On the live machine, tracing starts only when
/// a view needs it. Until it has started, the findings would wrongly say that jobs cannot be seen.
fn ready_findings(app: &App) -> Option<Arc<Findings>> {
    let coverage = app.data.snapshot.as_ref()?.coverage;
    let is_starting_to_trace = app.is_live() && coverage.scheduler && !coverage.jobs;
    if is_starting_to_trace {
        return None;
    }
    app.data.findings.clone().filter(|findings| findings.duration_ns > 0)
}

fn verdict_lines(findings: &Findings, width: u16) -> Vec<Line<'static>> {
    let verdict = verdict(findings);
    let mut headline = Style::new().bold();
    if verdict.severity != Severity::Fine {
        headline = headline.fg(WARNING);
    }
    let mut lines = Vec::new();
    for (index, sentence) in verdict.sentences.iter().enumerate() {
        let style = if index == 0 { headline } else { Style::new() };
        for line in wrap(sentence, width) {
            lines.push(Line::styled(line, style));
        }
    }
    lines
}

/// A table is cut to the width of the screen and has faint titles. Prose is wrapped.
fn section_lines(section: &Section, width: u16, app: &App) -> Vec<Line<'static>> {
    let kept_width = if section.is_table {
        width_of_whole_columns(&section.lines, usize::from(width).saturating_sub(INDENT.len()))
    } else {
        usize::MAX
    };
    let mut lines = Vec::new();
    for (index, text) in section.lines.iter().enumerate() {
        let text = cut(text, kept_width);
        if section.is_table && index == 0 {
            lines.push(format!("{INDENT}{text}").dim().into());
        } else if PROSE_SECTIONS.contains(&section.title) {
            for line in wrap(text, width.saturating_sub(1)) {
                lines.push(format!(" {line}").into());
            }
        } else {
            lines.push(colour_wait_line(&format!("{INDENT}{text}"), app));
        }
    }
    lines
}

/// Draws the bar in a line such as `|..##..| 3 ms  contention: blender (7)` in the colour of
/// its culprit. Any other line stays as it is.
pub fn colour_wait_line(line: &str, app: &App) -> Line<'static> {
    let Some(parts) = WaitLine::parse(line) else { return line.to_owned().into() };
    let slot = app.data.history.colours.slot_of_name(parts.culprit().unwrap_or_default());
    let palette = Palette::new(&app.settings);
    let mut spans = vec![Span::from(parts.indent.to_owned())];
    for cell in parts.bar.chars() {
        spans.push(if cell == '#' { palette.swatch(slot) } else { "·".dim() });
    }
    spans.push(parts.caption.to_owned().into());
    Line::from(spans)
}

/// The parts of a line such as `  |..##..| 3 ms  contention: blender (7)`. The bar is between the
/// two `|`, and the caption follows it.
struct WaitLine<'a> {
    indent: &'a str,
    bar: &'a str,
    caption: &'a str,
}

impl<'a> WaitLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (indent, rest) = line.split_once('|')?;
        let (bar, caption) = rest.split_once('|')?;
        indent.trim().is_empty().then_some(Self { indent, bar, caption })
    }

    fn culprit(&self) -> Option<&'a str> {
        let (_cause, party) = self.caption.split_once(": ")?;
        let (name, _pid) = party.rsplit_once(" (")?;
        Some(name)
    }
}

/// The longest start of a line that fits into `width` cells.
fn cut(line: &str, width: usize) -> &str {
    let mut used = 0;
    for (offset, character) in line.char_indices() {
        used += character.width().unwrap_or(0);
        if used > width {
            return &line[..offset];
        }
    }
    line
}

/// The greatest width up to `room` at which a table can be cut between two of its columns. A cut
/// within a column could make a figure look like a different number.
fn width_of_whole_columns(lines: &[String], room: usize) -> usize {
    let can_cut = |width: &usize| lines.iter().all(|line| has_gap_at(line, *width));
    (0..=room).rev().find(can_cut).unwrap_or(room)
}

/// Whether a cut after `width` cells falls between two columns, or after the end of the line.
/// Columns are separated by two spaces.
fn has_gap_at(line: &str, width: usize) -> bool {
    // A last line such as "and 3 more" has no columns.
    if line.starts_with("and ") {
        return true;
    }
    let rest = &line[cut(line, width).len()..];
    rest.chars().take(2).all(|character| character == ' ')
}
