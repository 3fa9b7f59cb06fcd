//! The panel below the lanes, with the selected job's times, dependencies and wait.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::model::timeline::Period;
use crate::model::why::Moment;
use crate::text::time::time_of_day;
use crate::text::{duration, or_unknown, printable, why};
use crate::tui::App;
use crate::tui::app::timeline::{Dependency, SelectedJob};
use crate::tui::feed::{OwnerLabel, label_of};
use crate::tui::view::stalls::colour_wait_line;
use crate::tui::view::theme::ACCENT;
use crate::tui::view::widgets::{Figure, draw_lines, draw_panel, figure_lines};

const BORDER_LINES: u16 = 2;
/// In a narrower panel, the figures take two lines.
const WIDTH_FOR_ONE_LINE: u16 = 70;
/// The panel always has at least this many lines for dependencies and the parts of a wait. The
/// lanes would otherwise change their height with every job that is selected.
const LEAST_DETAIL_LINES: usize = 3;
const MOST_WAIT_PARTS: usize = 4;

pub fn wanted_height(selected: &SelectedJob, width: u16) -> u16 {
    let figure_lines = if width >= WIDTH_FOR_ONE_LINE { 1 } else { 2 };
    let wait_parts = selected.explanation.as_ref().map_or(0, |wait| wait.parts.len());
    let detail_lines = selected.dependencies.len() + wait_parts.min(MOST_WAIT_PARTS);
    BORDER_LINES + figure_lines + detail_lines.max(LEAST_DETAIL_LINES) as u16
}

pub fn draw(buffer: &mut Buffer, area: Rect, selected: &SelectedJob, app: &App) {
    let job = selected.job();
    let owner = owner_text(&label_of(job.owner()));
    let title = format!(" Job of {owner} on {} ", printable(&job.ring.key.name));
    let inside = draw_panel(buffer, area, title.fg(ACCENT).bold());

    let mut lines = figure_lines(figures(selected), inside.width);
    lines.extend(job.name().map(|name| Line::from(format!(" {}", printable(name)))));
    lines.extend(selected.dependencies.iter().map(dependency_line));
    if let Some(wait) = &selected.explanation {
        // The first line is a title that would repeat the figures.
        for line in why::timeline(wait).iter().skip(1) {
            let less_indented = line.strip_prefix(' ').unwrap_or(line);
            lines.push(colour_wait_line(less_indented, app));
        }
    }
    draw_lines(buffer, inside, lines);
}

fn figures(selected: &SelectedJob) -> Vec<Figure> {
    let job = selected.job();
    let sample = selected.sample();
    let length = |period: Option<Period>| {
        let span = period.map(|period| period.until(sample.monotonic_ns));
        or_unknown(span, |span| duration(span.end.saturating_sub(span.start)))
    };
    // If firmware schedules the ring, the job's real run time is unknown. Only its time in flight
    // can be shown.
    let after_wait = if !job.ring.is_in_order() {
        ("in flight", length(job.in_flight()))
    } else if job.done_ns().is_some() {
        ("ran", length(job.execution()))
    } else {
        ("has run", length(job.execution()))
    };
    vec![
        ("queued", or_unknown(job.queued_ns(), |ns| time_of_day(Moment::new(sample, ns)))),
        ("waited", length(job.wait())),
        after_wait,
        ("fence", job.id().to_string()),
    ]
}

fn dependency_line(dependency: &Dependency) -> Line<'static> {
    let fence = dependency.fence;
    let description = match &dependency.job {
        Some(job) => {
            let owner = owner_text(&job.owner);
            format!("a job of {owner} on {}, fence {fence}", printable(&job.ring))
        }
        None => format!("fence {fence}"),
    };
    Line::from(vec![" depends on ".dim(), description.into()])
}

pub fn owner_text((pid, name): &OwnerLabel) -> String {
    match pid {
        Some(pid) => format!("{} ({pid})", printable(name)),
        None => printable(name).into(),
    }
}
