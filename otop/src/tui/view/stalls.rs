//! The stalls view, which shows what `otop why` would say of the last few seconds.
//!
//! The verdict comes first, then the episodes with a cursor, and then as much of the evidence as
//! fits. The evidence can also be shown alone.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::folding::{cells_after, cut, fold, width_of_whole_columns};
use super::gpus;
use super::theme::{ACCENT, Palette, WARNING};
use super::widgets::{draw_lines, draw_placeholder, draw_scrolled, draw_start, take_top, wrap};
use crate::model::Snapshot;
use crate::model::why::{BlamedEpisode, Findings};
use crate::text::grid::{Heading, align};
use crate::text::time::time_of_day;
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
/// On a narrow screen, the last columns are shown only for the selected episode.
const EPISODE_HEADINGS: [Heading; 7] = [
    Heading::left("AT"),
    Heading::right("WORST"),
    Heading::right("DROPS"),
    Heading::left("CULPRIT"),
    Heading::left("CAUSE"),
    Heading::left("VICTIM"),
    Heading::right("LASTED"),
];

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let Some(findings) = app.ready_findings() else {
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
        let lines = [verdict, evidence].concat();
        let height = u16::try_from(lines.len() + 1).unwrap_or(u16::MAX);
        draw_scrolled(buffer, take_top(&mut area, height), lines, &mut app.scroll);
        // Where no jobs are seen, the GPUs' loads are all the evidence that there is.
        let has_room = area.height >= gpus::rows::wanted_height(snapshot.devices.len());
        if has_room && findings.devices.iter().all(|device| device.blind_spot.is_some()) {
            gpus::rows::draw(buffer, area, &snapshot.devices_by_index(), snapshot, app);
        }
        return;
    }

    let verdict_height = verdict.len().min(usize::from(area.height / VERDICT_DIVISOR)) as u16;
    draw_lines(buffer, take_top(&mut area, verdict_height), verdict);
    if has_margins {
        take_top(&mut area, 1);
    }
    draw_episodes(buffer, &mut area, &findings.episodes, app);
    draw_start(buffer, area, &evidence, "e shows all the evidence");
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
    let sentence = wrap(&episode(selected), area.width.saturating_sub(1));
    // This line keeps the sentence apart from the list. It is blank unless the list lacks columns.
    let mut lacking = String::new();
    for (title, cell) in cells_after(&table[0], width).zip(cells_after(&table[cursor + 1], width)) {
        lacking += &format!("{INDENT}{} {cell}", title.to_lowercase());
    }
    lacking.dim().render(take_top(area, 1), buffer);
    let place = take_top(area, sentence.len() as u16);
    draw_lines(buffer, place, sentence.into_iter().map(|line| format!(" {line}").into()));
}

fn episode_cells(episode: &BlamedEpisode) -> Vec<String> {
    let victim = match &episode.screen {
        Some(screen) => printable(screen).into_owned(),
        None => party(&episode.victim),
    };
    vec![
        time_of_day(episode.worst_start),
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

/// A table has faint titles, and is folded to the width of the screen. Prose is wrapped.
fn section_lines(section: &Section, width: u16, app: &App) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if section.is_table {
        for part in fold(&section.lines, usize::from(width).saturating_sub(INDENT.len())) {
            for (index, text) in part.iter().enumerate() {
                let line = Line::from(format!("{INDENT}{text}"));
                lines.push(if index == 0 { line.dim() } else { line });
            }
        }
        return lines;
    }
    for text in &section.lines {
        if PROSE_SECTIONS.contains(&section.title) {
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
    let (pid, name) = parts.culprit().unwrap_or_default();
    let slot = app.data.history.colours.slot_of_owner(pid, name);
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

    /// The culprit's pid and name.
    fn culprit(&self) -> Option<(Option<u32>, &'a str)> {
        let (_cause, party) = self.caption.split_once(": ")?;
        let (name, pid) = party.rsplit_once(" (")?;
        Some((pid.trim_end_matches(')').parse().ok(), name))
    }
}
