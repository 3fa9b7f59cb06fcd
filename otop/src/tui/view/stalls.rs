//! The stalls view, which shows what `otop why` would say of the last few seconds.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::theme::{ACCENT, Palette, WARNING};
use super::widgets::{draw_placeholder, draw_scrolled};
use crate::model::why::Findings;
use crate::text::why::{Section, Severity, evidence, verdict};
use crate::text::{duration, printable};
use crate::tui::App;

/// A view with fewer lines than this has no blank line at its top.
const HEIGHT_FOR_MARGIN: u16 = 17;
/// What a section's lines begin with.
const INDENT: &str = "  ";
/// The lines of these sections are sentences, which can be wrapped.
const PROSE_SECTIONS: [&str; 2] = ["Hangs", "Events"];

pub fn draw(buffer: &mut Buffer, area: Rect, app: &mut App) {
    let Some(findings) = ready_findings(app) else {
        draw_placeholder(buffer, area, "Watching the jobs...");
        return;
    };
    let mut lines = Vec::new();
    if area.height >= HEIGHT_FOR_MARGIN {
        lines.push(Line::default());
    }
    lines.extend(verdict_lines(findings, area.width));
    for section in evidence(findings) {
        lines.push(Line::default());
        lines.push(format!(" {}", section.title).fg(ACCENT).bold().into());
        lines.extend(section_lines(&section, area.width, app));
    }
    lines.push(Line::default());
    lines.push(format!(" Of the last {}.", duration(findings.duration_ns)).dim().into());
    for note in &findings.notes {
        for line in wrap(&printable(note), area.width) {
            lines.push(line.dim().into());
        }
    }
    app.page_size = area.height.into();
    draw_scrolled(buffer, area, lines, &mut app.scroll);
}

/// Returns the findings once they are worth showing. On the live machine, tracing starts only when
/// a view needs it. Until it has started, the findings would wrongly say that jobs cannot be seen.
fn ready_findings(app: &App) -> Option<&Findings> {
    let coverage = app.data.snapshot.as_ref()?.coverage;
    let is_starting_to_trace = app.is_live() && coverage.scheduler && !coverage.jobs;
    if is_starting_to_trace {
        return None;
    }
    app.data.findings.as_deref().filter(|findings| findings.duration_ns > 0)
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

/// Breaks a text at its spaces. Each line begins with a space.
fn wrap(text: &str, width: u16) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() < width.into() => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(format!(" {word}")),
        }
    }
    lines
}
