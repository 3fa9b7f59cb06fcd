//! The panel below the lanes, with the selected frame's times and the reason why it was late.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;

use super::axis::clock;
use crate::model::frames::{Delay, Frame};
use crate::text::frames::actor_label;
use crate::text::{duration, or_unknown, printable};
use crate::tui::feed::TimelinePiece;
use crate::tui::view::theme::ACCENT;
use crate::tui::view::widgets::{Figure, draw_lines, draw_panel, figure_lines};

/// A narrower panel needs more lines. The height does not depend on the frame, so that the lanes do
/// not move with every frame that is selected.
const WIDTH_FOR_TWO_LINES: u16 = 110;

pub fn wanted_height(width: u16) -> u16 {
    if width >= WIDTH_FOR_TWO_LINES { 4 } else { 5 }
}

pub fn draw(buffer: &mut Buffer, area: Rect, frame: &Frame, pieces: &[Arc<TimelinePiece>]) {
    let shown = clock(pieces, frame.shown_ns);
    let title = format!(" Frame on {} at {shown} ", printable(&frame.screen.label()));
    let inside = draw_panel(buffer, area, title.fg(ACCENT).bold());

    let mut lines = figure_lines(times(frame), inside.width);
    let others = match &frame.delay {
        Some(delay) => reason(delay),
        None => makers(frame),
    };
    lines.extend(figure_lines(others, inside.width));
    draw_lines(buffer, inside, lines);
}

fn times(frame: &Frame) -> Vec<Figure> {
    let since_commit = |time_ns: u64| duration(time_ns.saturating_sub(frame.committed_ns));
    vec![
        ("frame time", or_unknown(frame.frame_time_ns, duration)),
        ("dropped", or_unknown(frame.dropped, |count| count.to_string())),
        ("commit to ready", or_unknown(frame.ready_ns, since_commit)),
        ("to screen", since_commit(frame.shown_ns)),
    ]
}

fn makers(frame: &Frame) -> Vec<Figure> {
    vec![
        ("drawn by", or_unknown(frame.drawer.as_ref(), actor_label)),
        ("committed by", or_unknown(frame.committer.as_ref(), actor_label)),
    ]
}

fn reason(delay: &Delay) -> Vec<Figure> {
    let mut figures = vec![
        ("cause", delay.cause.name().to_owned()),
        ("culprit", or_unknown(delay.culprit.as_ref(), actor_label)),
        ("cost", duration(delay.length_ns)),
    ];
    if let Some(held_up) = &delay.held_up {
        figures.push(("held up", actor_label(held_up)));
    }
    if let Some(engine) = &delay.engine {
        figures.push(("on", printable(engine).into_owned()));
    }
    if let Some(evicted) = &delay.evicted {
        figures.push(("buffer of", actor_label(evicted)));
    }
    figures
}
