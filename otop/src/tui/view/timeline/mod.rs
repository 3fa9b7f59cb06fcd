//! The timeline view: a lane for each ring, with its jobs in their owners' colours.
//!
//! `axis` maps columns to times, `column` works out what one column of a lane shows, `lane`
//! draws those columns, and `job_panel` describes the selected job.

mod axis;
mod column;
mod job_panel;
mod lane;

use std::collections::BTreeSet;

use axis::TimeScale;
use column::LaneColumn;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::theme::{ACCENT, Palette};
use super::widgets::{draw_placeholder, take_left, take_top};
use crate::model::Snapshot;
use crate::sample::Text;
use crate::text::{duration, or_unknown, printable};
use crate::tui::app::timeline::{Lane, Motion, lanes};
use crate::tui::app::{Action, App};

const MOST_LANE_HEIGHT: u16 = 6;
const LEGEND_HEIGHT: u16 = 1;
/// A ring's name has a space on either side, and may have a `~` before it.
const LABEL_PADDING: usize = 3;

pub fn draw(buffer: &mut Buffer, mut area: Rect, snapshot: &Snapshot, app: &mut App) {
    let pieces = &app.data.pieces;
    let lanes = lanes(pieces);
    if lanes.is_empty() {
        draw_placeholder(buffer, area, why_empty(snapshot));
        return;
    }

    let widest_name = lanes.iter().map(|lane| ring_name(lane, snapshot).width()).max().unwrap_or(0);
    let label_width = ((widest_name + LABEL_PADDING) as u16).min(area.width / 4);
    let mut axis_row = take_top(&mut area, 1);
    take_left(&mut axis_row, label_width);
    axis_row.width = axis_row.width.saturating_sub(1);
    let scale = TimeScale::new(app.timeline.span(&app.data), axis_row);
    app.timeline.lane_width = axis_row.width;
    axis::draw(buffer, axis_row, &scale, pieces, snapshot);

    let panel_height = match &app.timeline.selected {
        Some(selected) => job_panel::wanted_height(selected, area.width).min(area.height / 2),
        None => 0,
    };
    let room = area.height.saturating_sub(panel_height + LEGEND_HEIGHT);
    let lane_count = u16::try_from(lanes.len()).unwrap_or(u16::MAX);
    let lane_height = (room / lane_count).clamp(1, MOST_LANE_HEIGHT);
    let lanes_shown = usize::from(room / lane_height).max(1);
    let first_shown = (app.timeline.lane + 1).saturating_sub(lanes_shown);

    let mut owners_shown = BTreeSet::new();
    for (index, lane) in lanes.iter().enumerate().skip(first_shown).take(lanes_shown) {
        let mut lane_area = take_top(&mut area, lane_height);
        let mut label_area = take_left(&mut lane_area, label_width);
        label_area.width = label_area.width.saturating_sub(1);
        label(lane, index == app.timeline.lane, snapshot).render(label_area, buffer);

        let columns: Vec<LaneColumn> =
            scale.column_spans().map(|span| LaneColumn::new(pieces, lane.ring, &span)).collect();
        owners_shown.extend(columns.iter().filter_map(LaneColumn::running_owner));
        lane::draw(buffer, lane_area, lane.ring, &columns, &scale, app);
        // The column is a placeholder. `ClickTargets` fills it in from the click.
        let pick = Motion::Pick { lane: index, column: 0 };
        app.click_targets.add(lane_area, Action::Timeline(pick));
    }

    let legend = legend(&scale, &owners_shown, lane_height, app);
    legend.render(take_top(&mut area, LEGEND_HEIGHT), buffer);
    if let Some(selected) = &app.timeline.selected {
        job_panel::draw(buffer, take_top(&mut area, panel_height), selected, app);
    }
}

fn why_empty(snapshot: &Snapshot) -> &'static str {
    if snapshot.coverage.scheduler {
        "No job has passed through the kernel's GPU scheduler yet."
    } else {
        "The timeline needs eBPF and a driver that uses the kernel's GPU scheduler: \
         see `otop doctor`."
    }
}

/// The GPU's number and the ring's name.
fn ring_name(lane: &Lane, snapshot: &Snapshot) -> String {
    let number = snapshot.devices.iter().position(|device| device.id == lane.ring.device);
    format!("{} {}", or_unknown(number, |number| number.to_string()), printable(&lane.ring.name))
}

/// The text to the left of a lane. A `~` warns that the lane's bars are not engine time.
fn label(lane: &Lane, is_current: bool, snapshot: &Snapshot) -> Span<'static> {
    let doubt = if lane.in_order { "" } else { "~" };
    let text = format!(" {doubt}{}", ring_name(lane, snapshot));
    if is_current { text.fg(ACCENT).bold().underlined() } else { text.into() }
}

fn legend(
    scale: &TimeScale,
    owners: &BTreeSet<&Text>,
    lane_height: u16,
    app: &App,
) -> Line<'static> {
    let palette = Palette::new(&app.settings);
    let mut line = Line::from(format!(" {} shown ", duration(scale.length_ns())).dim());
    for name in owners {
        line.extend(palette.legend_entry(app.data.history.colours.slot_of_name(name), name));
    }
    // A lane of one line has no room to show who waits.
    if lane_height > 1 {
        line.push_span(" ╌ waiting".dim());
    }
    line
}
