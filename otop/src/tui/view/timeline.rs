//! A lane for each ring, with its jobs in their owners' colours.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::theme::{self, ACCENT, LEVELS, PALETTE, WARNING, flow, panel, set};
use super::{say, stalls, take, take_left};
use crate::model::Snapshot;
use crate::model::why::Moment;
use crate::sample::{Job, Ring, Text};
use crate::text::why;
use crate::text::{duration, or_unknown, printable};
use crate::tui::app::timeline::{Motion, Selected, lanes};
use crate::tui::app::{Action, App};
use crate::tui::feed::{Owner, Piece};

/// A column's owner is the commonest among this many of its jobs,
const JOBS_LOOKED_AT: usize = 5;
/// and who waits is looked for among this many that follow.
const QUEUE_LOOKED_AT: usize = 4;
const TICK_COLUMNS: u16 = 16;

/// What one column of a lane shows.
#[derive(Default)]
struct Column<'a> {
    is_known: bool,
    covered_ns: u64,
    running: Option<(&'a Job, &'a Text)>,
    is_one_job: bool,
    waiting: Option<&'a Text>,
}

struct Scale {
    span: Range<u64>,
    area: Rect,
}

impl Scale {
    fn time_ns(&self, column: u16) -> u64 {
        self.span.start
            + (self.span.end - self.span.start) * u64::from(column)
                / u64::from(self.area.width.max(1))
    }

    /// The columns that a span touches.
    fn columns(&self, span: &Range<u64>) -> impl Iterator<Item = u16> {
        (0..self.area.width)
            .filter(move |&column| {
                self.time_ns(column) < span.end && self.time_ns(column + 1) > span.start
            })
            .map(|column| self.area.x + column)
    }
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let pieces = app.data.pieces.clone();
    let lanes = lanes(&pieces);
    if lanes.is_empty() {
        let why = match snapshot.coverage.scheduler {
            true => "No job has passed through the kernel's GPU scheduler yet.",
            false => {
                "The timeline needs eBPF and a driver that uses the kernel's GPU scheduler: see `otop doctor`."
            }
        };
        return say(buffer, area, why);
    }
    let label = |ring: &Ring| {
        let device = snapshot.devices.iter().position(|device| device.id == ring.device);
        format!("{} {}", or_unknown(device, |index| index.to_string()), printable(&ring.name))
    };
    let label_width = (lanes.iter().map(|(ring, _)| label(ring).width() + 3).max().unwrap_or(0)
        as u16)
        .min(area.width / 4);
    let mut axis = take(&mut area, 1);
    take_left(&mut axis, label_width);
    let scale = Scale {
        span: app.timeline.span(&app.data),
        area: Rect { width: axis.width.saturating_sub(1), ..axis },
    };
    app.timeline.width = scale.area.width;
    draw_axis(buffer, &scale, &pieces, snapshot);

    let about_lines = |job: &Selected| {
        3 + u16::from(area.width < 70)
            + (job.dependencies.len() + job.wait.as_ref().map_or(0, |wait| wait.parts.len().min(4)))
                .max(3) as u16
    };
    let about_height = app.timeline.selected.as_ref().map_or(0, about_lines).min(area.height / 2);
    let room = area.height.saturating_sub(about_height + 1);
    let lane_height = (room / lanes.len().min(1_000) as u16).clamp(1, 6);
    let shown = usize::from(room / lane_height).max(1);
    let mut names = BTreeMap::new();
    for (index, &(ring, in_order)) in
        lanes.iter().enumerate().skip((app.timeline.lane + 1).saturating_sub(shown)).take(shown)
    {
        let mut lane = take(&mut area, lane_height);
        let text = format!(" {}{}", if in_order { "" } else { "~" }, label(ring));
        if index == app.timeline.lane { text.fg(ACCENT).bold().underlined() } else { text.into() }
            .render(take_left(&mut lane, label_width.saturating_sub(1)), buffer);
        take_left(&mut lane, label_width.min(1));
        let columns: Vec<_> = (0..scale.area.width)
            .map(|column| look(&pieces, ring, scale.time_ns(column)..scale.time_ns(column + 1)))
            .collect();
        names.extend(
            columns
                .iter()
                .filter_map(|column| column.running)
                .map(|(_, name)| (name, app.data.history.colour(name))),
        );
        draw_lane(
            buffer,
            lane,
            &scale,
            &columns,
            app.timeline.selected.as_ref().filter(|selected| selected.ring == *ring),
            app,
        );
        app.targets.push((lane, Action::Timeline(Motion::Pick(index, 0))));
    }

    let mut key =
        Line::from(format!(" {} shown ", duration(scale.span.end - scale.span.start)).dim());
    key.extend(names.into_iter().flat_map(|(name, slot)| {
        [
            " ".into(),
            theme::swatch(slot, app.settings.color),
            format!(" {} ", printable(name)).into(),
        ]
    }));
    key.extend((lane_height > 1).then(|| " ╌ waiting".dim()));
    key.render(take(&mut area, 1), buffer);
    if let Some(selected) = &app.timeline.selected {
        draw_job(buffer, take(&mut area, about_height), selected, app);
    }
}

fn draw_axis(buffer: &mut Buffer, scale: &Scale, pieces: &[Arc<Piece>], snapshot: &Snapshot) {
    let Rect { x, y, width, .. } = scale.area;
    let Some(last) = pieces.last().filter(|_| scale.area.height > 0) else { return };
    let is_fine = scale.time_ns(TICK_COLUMNS) - scale.span.start < 2_000_000;
    for column in (0..width.saturating_sub(TICK_COLUMNS - 2)).step_by(TICK_COLUMNS.into()) {
        let ns = scale.time_ns(column);
        let label = if is_fine && column > 0 {
            format!("+{}", duration(ns - scale.span.start))
        } else {
            Moment::new(&last.block, ns).clock()
        };
        buffer.set_stringn(
            x + column,
            y,
            format!("▏{label}"),
            TICK_COLUMNS.into(),
            Style::new().dim(),
        );
    }
    for mark in pieces
        .iter()
        .flat_map(|piece| &piece.block.timeline.marks)
        .filter(|mark| mark.monotonic_ns <= snapshot.monotonic_ns)
    {
        for at in scale.columns(&(mark.monotonic_ns..mark.monotonic_ns + 1)) {
            buffer.set_stringn(
                at,
                y,
                format!("▼{} ", printable(&mark.text)),
                (x + width - at).into(),
                Style::new().fg(WARNING).bold().not_dim(),
            );
        }
    }
}

fn look<'a>(pieces: &'a [Arc<Piece>], ring: &Ring, span: Range<u64>) -> Column<'a> {
    let (mut column, mut jobs) = (Column::default(), 0);
    let later = &pieces[pieces.partition_point(|piece| piece.span().end <= span.start)..];
    let mut seen: Vec<(&Job, &Text, u64)> = Vec::new();
    for piece in later.iter().take_while(|piece| piece.span().start < span.end) {
        column.is_known = true;
        let Some(track) = piece.track(ring) else { continue };
        let (bars, covered_ns) = track.within(&span);
        (column.covered_ns, jobs) = (column.covered_ns + covered_ns, jobs + bars.len());
        for bar in bars.iter().step_by(bars.len().div_ceil(JOBS_LOOKED_AT).max(1)) {
            let (job, ns) =
                (piece.job(bar), bar.span.end.min(span.end) - bar.span.start.max(span.start));
            seen.push((job, &track.owner(bar).1, ns));
        }
    }
    let weight = |name: &Text| {
        seen.iter().filter(|(_, other, _)| *other == name).map(|(.., ns)| ns).sum::<u64>()
    };
    column.running = seen
        .iter()
        .max_by_key(|(_, name, ns)| (weight(name), *ns))
        .map(|&(job, name, _)| (job, name));
    column.is_one_job = jobs <= 2;

    let middle_ns = span.start.midpoint(span.end);
    let tracks =
        later.iter().take(QUEUE_LOOKED_AT).filter_map(|piece| Some((piece, piece.track(ring)?)));
    let next = tracks.flat_map(|(piece, track)| {
        track.from(middle_ns).iter().map(move |bar| (piece.job(bar), &track.owner(bar).1))
    });
    let waiting = next.take(QUEUE_LOOKED_AT).filter(|(job, _)| {
        job.queued_ns.is_some_and(|ns| ns <= middle_ns) && job.started_ns > Some(middle_ns)
    });
    column.waiting = waiting
        .map(|(_, name)| name)
        .min_by_key(|&name| column.running.is_some_and(|(_, running)| running == name));
    column
}

fn draw_lane(
    buffer: &mut Buffer,
    area: Rect,
    scale: &Scale,
    columns: &[Column],
    selected: Option<&Selected>,
    app: &App,
) {
    let (color, colour) = (app.settings.color, |name: &Text| app.data.history.colour(name));
    // Below the jobs is a line for who waits, and then a gap.
    let height = area.height.saturating_sub(1 + u16::from(area.height > 3)).max(1).min(area.height);
    let (base, below) = (
        (area.y + height).saturating_sub(1),
        Some(area.y + height).filter(|_| area.height > height),
    );
    let column_ns = (scale.time_ns(1) - scale.span.start).max(1);
    for (x, column) in (area.x..).zip(columns).filter(|(_, column)| column.is_known && height > 0) {
        below
            .zip(column.waiting)
            .into_iter()
            .for_each(|(y, name)| set(buffer, x, y, "╌", PALETTE[colour(name)]));
        let Some((_, name)) = column.running else {
            set(buffer, x, base, ".", Style::new().dim());
            continue;
        };
        // A crowded column is as high as it is busy.
        let steps = if column.is_one_job {
            8 * height
        } else {
            (u64::from(8 * height) * column.covered_ns)
                .div_ceil(column_ns)
                .min(u64::from(8 * height)) as u16
        };
        for (y, floor) in (area.y..=base).rev().zip((0..steps).step_by(8)) {
            let symbol = if steps - floor >= 8 {
                theme::fill(colour(name), color)
            } else {
                LEVELS[usize::from(steps - floor)]
            };
            set(buffer, x, y, symbol, PALETTE[colour(name)]);
        }
    }

    // A job that is wide enough has an edge and its owner's name.
    let mut x = area.x;
    for run in columns
        .chunk_by(|a, b| a.running.map(|(job, _)| job.id) == b.running.map(|(job, _)| job.id))
    {
        if let Some((_, name)) = run[0].running.filter(|_| run.len() >= 3 && height > 0) {
            let style = if color {
                Style::new().fg(Color::Indexed(16)).bg(PALETTE[colour(name)])
            } else {
                Style::new().reversed()
            };
            (area.y..=base).for_each(|y| set(buffer, x, y, "▏", style));
            buffer.set_stringn(
                x + 1,
                area.y + (height - 1) / 2,
                printable(name),
                if run.len() > 4 { run.len() - 1 } else { 0 },
                style,
            );
        }
        x += run.len() as u16;
    }
    if let Some(Selected { job, run, .. }) = selected {
        let wait = job.queued_ns.unwrap_or(run.start)..run.start;
        below.into_iter().for_each(|y| {
            scale
                .columns(&wait)
                .for_each(|x| set(buffer, x, y, "━", Style::new().fg(Color::Reset).bold()))
        });
        scale.columns(run).for_each(|x| {
            set(buffer, x, below.unwrap_or(base), "▲", Style::new().fg(Color::Reset).bold())
        });
    }
}

fn owner((pid, name): &Owner) -> String {
    format!("{}{}", printable(name), pid.map(|pid| format!(" ({pid})")).unwrap_or_default())
}

fn draw_job(buffer: &mut Buffer, area: Rect, selected: &Selected, app: &App) {
    let Selected { job, block, ring, run, .. } = selected;
    let inside = panel(
        buffer,
        area,
        format!(" Job of {} on {} ", owner(&selected.owner), printable(&ring.name))
            .fg(ACCENT)
            .bold(),
    );
    let between = |from: Option<u64>, to: Option<u64>| {
        or_unknown(from.zip(to).map(|(from, to)| to.saturating_sub(from)), duration)
    };
    let figures = vec![
        ("queued", or_unknown(job.queued_ns, |ns| Moment::new(block, ns).clock())),
        ("waited", between(job.queued_ns, job.started_ns)),
        (
            if job.done_ns.is_some() { "ran" } else { "has run" },
            between(Some(run.start), Some(run.end)),
        ),
        ("fence", job.id.to_string()),
    ];
    let mut lines = flow(figures, inside.width);
    for (fence, other) in &selected.dependencies {
        let whose = other
            .as_ref()
            .map(|(ring, who)| format!("a job of {} on {}, ", owner(who), printable(ring)))
            .unwrap_or_default();
        lines.push(Line::from_iter([" depends on ".dim(), format!("{whose}fence {fence}").into()]));
    }
    let parts = selected.wait.iter().flat_map(|wait| why::timeline(wait).into_iter().skip(1));
    lines.extend(parts.map(|line| stalls::coloured(&line[1..], app)));
    lines.into_iter().zip(inside.rows()).for_each(|(line, row)| line.render(row, buffer));
}
