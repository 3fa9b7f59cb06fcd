//! Decides which of the chosen columns are worth their room in the process table.
//!
//! A column that has once had something to show stays, so that the table keeps still.

use super::history::has_load;
use crate::model::Snapshot;
use crate::sample::Text;
use crate::text::columns::Column;
use crate::text::figures::engine_rank;
use crate::tui::Settings;

const MOST_ENGINES: usize = 8;

#[derive(Default)]
pub struct TableColumns {
    /// The columns to show if the screen is wide enough.
    pub available: Vec<Column>,
    /// Those that fitted into the latest frame.
    pub on_screen: Vec<Column>,
    ever_filled: Vec<Column>,
    /// The engines that have ever been busy, the main one first.
    engines: Vec<Text>,
}

impl TableColumns {
    pub fn update(&mut self, snapshot: &Snapshot, settings: &Settings) {
        self.note_busy_engines(snapshot);
        self.available.clear();
        for column in &settings.columns {
            if !self.ever_filled.contains(column) && column.has_content(snapshot) {
                self.ever_filled.push(column.clone());
            }
            if !self.is_worth_showing(column, snapshot, settings) {
                continue;
            }
            if *column == Column::Engines {
                self.available.extend(self.engines.iter().cloned().map(Column::Load));
            } else {
                self.available.push(column.clone());
            }
        }
        // The sort column is always shown. It goes before the last one, usually the name.
        if !self.available.contains(&settings.sort) {
            self.available.insert(self.available.len().saturating_sub(1), settings.sort.clone());
        }
    }

    fn is_worth_showing(&self, column: &Column, snapshot: &Snapshot, settings: &Settings) -> bool {
        match column {
            // A single engine's column would only repeat the column of the busiest engine.
            Column::Engines => self.engines.len() > 1 || !settings.columns.contains(&Column::Busy),
            _ if *column == settings.sort => true,
            Column::Gpu => snapshot.devices.len() > 1,
            _ => self.ever_filled.contains(column),
        }
    }

    fn note_busy_engines(&mut self, snapshot: &Snapshot) {
        for (name, engine) in snapshot.devices.iter().flat_map(|device| &device.engines) {
            let is_new = has_load(engine.load.busy_percent) && !self.engines.contains(name);
            if is_new && self.engines.len() < MOST_ENGINES {
                self.engines.push(name.clone());
                self.engines.sort_by_key(engine_rank);
            }
        }
    }
}
