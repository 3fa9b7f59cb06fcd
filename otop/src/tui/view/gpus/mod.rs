//! Draws the GPUs: all of them in the overview, or one on a page of its own.
//!
//! In the overview each working GPU has a `card` in a `grid`, and the idle ones have `rows` below
//! that. If the cards do not fit, all GPUs have rows. `occupants` says who uses a GPU, and
//! `notices` what is wrong with it.

mod card;
mod grid;
mod notices;
mod occupants;
pub mod page;
mod row_parts;
pub mod rows;
mod sensor_plots;
mod sensors;
mod small_card;
mod wide_card;

use grid::Grid;
pub use notices::idle_text;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::table;
use super::widgets::take_top;
use crate::model::{Device, Snapshot};
use crate::tui::app::{Action, App};

/// Draws the overview's GPUs, and takes their lines off the top of the area. They get all that the
/// table does not need. A long table gets half of the area, or a third if that makes cards fit.
pub fn draw(buffer: &mut Buffer, area: &mut Rect, snapshot: &Snapshot, app: &mut App) {
    let devices = snapshot.devices_by_index();
    let (mut idle, mut working): (Vec<&Device>, Vec<&Device>) =
        devices.iter().partition(|device| app.data.history.is_idle(device));
    // Nothing else would use the room.
    if working.is_empty() {
        working.append(&mut idle);
    }

    let wanted_by_table = table::wanted_height(app);
    let room_beside = |table_height: u16| {
        area.height.saturating_sub(wanted_by_table.min(table_height).max(table::LEAST_HEIGHT))
    };
    let idle_height = rows::wanted_height(idle.len());
    for room in [room_beside(area.height / 2), room_beside(area.height / 3)] {
        let cards_height = room.saturating_sub(idle_height);
        if let Some(grid) = Grid::of_cards(working.len(), area.width, cards_height) {
            draw_cards(buffer, take_top(area, cards_height), grid, &working, snapshot, app);
            rows::draw(buffer, take_top(area, idle_height), &idle, snapshot, app);
            return;
        }
    }

    let wanted = rows::wanted_height(devices.len()).max(room_beside(area.height / 2));
    let room = wanted.min(room_beside(0)).max(1);
    let rows_area = Rect { height: room.min(area.height), ..*area };
    let used = rows::draw(buffer, rows_area, &devices, snapshot, app);
    // A line that the rows have left over keeps them apart from the table.
    take_top(area, if used < room { used + 1 } else { used });
}

fn draw_cards(
    buffer: &mut Buffer,
    area: Rect,
    grid: Grid,
    devices: &[&Device],
    snapshot: &Snapshot,
    app: &mut App,
) {
    let places = grid.places(area);
    let are_wide = places.iter().all(|place| {
        let is_alone = place.width == area.width;
        place.width
            >= if is_alone { wide_card::LEAST_WIDTH } else { wide_card::LEAST_WIDTH_SIDE_BY_SIDE }
    });
    let most_occupants = occupants::most_on_one(devices, snapshot);
    for (device, place) in devices.iter().zip(places) {
        let inside = card::draw_frame(buffer, place, device, snapshot, app);
        if are_wide {
            wide_card::draw(buffer, inside, device, snapshot, app);
        } else {
            small_card::draw(buffer, inside, most_occupants, device, snapshot, app);
        }
        app.click_targets.add(place, Action::OpenGpu(device.id.clone()));
    }
}
