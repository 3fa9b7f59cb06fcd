//! The timeline view: a lane for each screen, ring and process. Jobs have their owners' colours.
//!
//! `axis` draws the times, and `screen_lane` a screen's frames. `column` works out what one column
//! of a lane of jobs shows, and `lane` draws those columns. `job_panel` and `frame_panel` describe
//! the selection.

mod axis;
mod column;
mod frame_panel;
mod job_panel;
mod lane;
mod screen_lane;

use std::collections::BTreeSet;

use column::LaneColumn;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::scale::TimeScale;
use super::theme::{ACCENT, Palette, WARNING};
use super::widgets::{draw_lines, take_bottom, take_left, take_top, wrap};
use super::{advice, gpus};
use crate::model::Snapshot;
use crate::model::why::BlamedEpisode;
use crate::text::{duration, or_unknown, printable, why};
use crate::tui::app::timeline::{Lane, Motion, Selection};
use crate::tui::app::{Action, App};
use crate::tui::feed::OwnerLabel;

/// A lane's name has a space on either side, and may have a `~` before it.
const LABEL_PADDING: usize = 3;
/// An episode's sentence takes at most the view's height divided by this.
const SENTENCE_DIVISOR: u16 = 6;
/// A lower panel would be only a border.
const LEAST_PANEL_HEIGHT: u16 = 3;

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let lanes = app.timeline.lanes(&app.data);
    if lanes.is_empty() {
        draw_without_jobs(buffer, area, snapshot, app);
        return;
    }
    if let Some(episode) = &app.timeline.episode {
        draw_sentence(buffer, &mut area, episode);
    }

    let widest_name = lanes.iter().map(|lane| name(lane, snapshot).width()).max().unwrap_or(0);
    let label_width = (widest_name + LABEL_PADDING).min(usize::from(area.width / 4)) as u16;
    let mut axis_row = take_top(&mut area, 1);
    take_left(&mut axis_row, label_width);
    axis_row.width = axis_row.width.saturating_sub(1);
    let scale = TimeScale::new(app.timeline.span(&app.data), axis_row);
    app.timeline.lane_width = axis_row.width;
    axis::draw(buffer, axis_row, &scale, &app.data.timeline.pieces, snapshot);
    if let Some(episode) = &app.timeline.episode {
        axis::draw_hitch(buffer, take_top(&mut area, 1), &scale, episode);
    }

    draw_selection(buffer, &mut area, app);
    let legend_row = take_bottom(&mut area, 1);
    let current = app.timeline.current_among(&lanes);
    let first_shown = (current + 1).saturating_sub(usize::from(area.height).max(1));
    let heights = heights(&lanes[first_shown..], area.height);

    let mut owners_shown = BTreeSet::new();
    for (index, &height) in (first_shown..).zip(&heights) {
        let lane = &lanes[index];
        let mut lane_area = take_top(&mut area, height);
        let mut label_area = take_left(&mut lane_area, label_width);
        label_area.width = label_area.width.saturating_sub(1);
        label(lane, index == current, snapshot, app).render(label_area, buffer);
        owners_shown.extend(draw_lane(buffer, lane_area, lane, &scale, app));
        // The column is a placeholder. `ClickTargets` fills it in from the click.
        let pick = Motion::Pick { lane: index, column: 0 };
        app.click_targets.add(lane_area, Action::Timeline(pick));
    }
    legend(&scale, &lanes, lanes.len() - heights.len(), &owners_shown, app)
        .render(legend_row, buffer);
}

/// Says why there are no lanes, and shows the load of each GPU in their place.
fn draw_without_jobs(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let lines = wrap(why_empty(snapshot), area.width);
    let text_area = take_top(&mut area, lines.len() as u16 + 1);
    draw_lines(buffer, text_area, lines.into_iter().map(Line::from));
    gpus::rows::draw(buffer, area, &snapshot.devices_by_index(), snapshot, app);
}

fn why_empty(snapshot: &Snapshot) -> &'static str {
    // The scheduler is watched if any driver has loaded it, even one of no GPU that is listed.
    let may_get_jobs = snapshot.devices.iter().any(|device| !advice::is_nvidia(device));
    if snapshot.coverage.kernels {
        "The command has run no CUDA kernel yet."
    } else if snapshot.coverage.scheduler && (may_get_jobs || snapshot.devices.is_empty()) {
        "No job has passed through the kernel's GPU scheduler yet."
    } else {
        advice::how_to_see_jobs(None, snapshot)
    }
}

/// Says what the open episode is, and takes those lines off the top of the area.
fn draw_sentence(buffer: &mut Buffer, area: &mut Rect, episode: &BlamedEpisode) {
    let lines = wrap(&why::episode(episode), area.width);
    let height = lines.len().min(usize::from(area.height / SENTENCE_DIVISOR)) as u16;
    let lines = lines.into_iter().map(|line| line.fg(WARNING).bold().into());
    draw_lines(buffer, take_top(area, height), lines);
}

/// Draws the panel of the selected job or frame, and takes its lines off the bottom of the area.
fn draw_selection(buffer: &mut Buffer, area: &mut Rect, app: &App) {
    let most_height = area.height / 2;
    if most_height < LEAST_PANEL_HEIGHT {
        return;
    }
    match &app.timeline.selected {
        Some(Selection::Job(job)) => {
            let height = job_panel::wanted_height(job, area.width).min(most_height);
            job_panel::draw(buffer, take_bottom(area, height), job, app);
        }
        Some(Selection::Frame(frame)) => {
            let height = frame_panel::wanted_height(area.width).min(most_height);
            frame_panel::draw(buffer, take_bottom(area, height), frame, &app.data.timeline.pieces);
        }
        None => {}
    }
}

/// Shares all of the room among as many lanes as fit. The first lanes get the lines that are left
/// over. A lane of vblanks has no use for more than one line.
fn heights(lanes: &[Lane], room: u16) -> Vec<u16> {
    let shown = &lanes[..lanes.len().min(room.into())];
    let can_grow = |lane: &Lane| !matches!(lane, Lane::Vblanks { .. });
    let mut growing = shown.iter().filter(|lane| can_grow(lane)).count() as u16;
    let mut spare = room - shown.len() as u16;
    let mut heights = Vec::new();
    for lane in shown {
        let mut extra = 0;
        if can_grow(lane) {
            extra = spare.div_ceil(growing);
            spare -= extra;
            growing -= 1;
        }
        heights.push(1 + extra);
    }
    heights
}

/// Returns the owners whose jobs it drew.
fn draw_lane(
    buffer: &mut Buffer,
    area: Rect,
    lane: &Lane,
    scale: &TimeScale,
    app: &App,
) -> BTreeSet<OwnerLabel> {
    let pieces = &app.data.timeline.pieces;
    match lane {
        Lane::Screen(screen) => screen_lane::draw(buffer, area, screen, scale, app),
        Lane::Vblanks { crtc } => screen_lane::draw_vblanks(buffer, area, *crtc, scale, pieces),
        Lane::Ring(_) | Lane::Process(_) => {
            let columns: Vec<LaneColumn> =
                scale.column_spans().map(|span| LaneColumn::new(pieces, lane, &span)).collect();
            lane::draw(buffer, area, lane, &columns, scale, app);
            return columns.iter().filter_map(LaneColumn::running_owner).cloned().collect();
        }
    }
    BTreeSet::new()
}

/// A ring's name comes after its GPU's number, and a process's before its pid.
fn name(lane: &Lane, snapshot: &Snapshot) -> String {
    match lane {
        Lane::Screen(screen) => printable(&screen.label).into_owned(),
        Lane::Vblanks { crtc } => format!("crtc-{crtc} vblanks"),
        Lane::Ring(ring) => {
            let number = snapshot.index_of(&ring.device);
            format!("{} {}", or_unknown(number, |number| number.to_string()), printable(&ring.name))
        }
        Lane::Process(owner) => job_panel::owner_text(owner),
    }
}

/// The text to the left of a lane. A `~` warns that the lane's bars are not engine time.
fn label(lane: &Lane, is_current: bool, snapshot: &Snapshot, app: &App) -> Span<'static> {
    let doubt = if lane.is_in_order(&app.data.timeline.pieces) { "" } else { "~" };
    let text = format!(" {doubt}{}", name(lane, snapshot));
    match lane {
        _ if is_current => text.fg(ACCENT).bold().underlined(),
        Lane::Process(_) => text.into(),
        _ => text.bold(),
    }
}

/// The most important entries come first, because a narrow screen cuts the line short.
fn legend(
    scale: &TimeScale,
    lanes: &[Lane],
    hidden_lanes: usize,
    owners: &BTreeSet<OwnerLabel>,
    app: &App,
) -> Line<'static> {
    let palette = Palette::new(&app.settings);
    let mut line = Line::from(format!(" {} shown ", duration(scale.length_ns())).dim());
    if hidden_lanes > 0 {
        line.push_span(format!(" {hidden_lanes} more lanes ").fg(ACCENT));
    }
    if matches!(lanes.first(), Some(Lane::Screen(_))) {
        line.extend(screen_lane::legend());
    }
    line.push_span(" ╌ waiting ".dim());
    let colours = &app.data.history.colours;
    let mut entries = BTreeSet::new();
    for (pid, name) in owners {
        let slot = colours.slot_of_owner(*pid, name);
        let holder = colours.held().find(|&(held, _)| held == slot);
        entries.insert((holder.map_or(&**name, |(_, holder)| holder.program.label()), slot));
    }
    for (label, slot) in entries {
        line.extend(palette.legend_entry(slot, label));
    }
    line
}
