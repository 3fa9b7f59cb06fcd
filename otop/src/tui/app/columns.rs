//! Decides which of the user's chosen columns the process table shows.
//!
//! A column is hidden until it has something to show. From then on it stays, so that the table's
//! layout does not keep changing.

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
    /// The available columns that fitted into the latest frame.
    pub on_screen: Vec<Column>,
    /// The columns that have had something to show at any time.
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
            // `Engines` stands for a column for each engine.
            if *column == Column::Engines {
                self.available.extend(self.engines.iter().cloned().map(Column::Load));
            } else {
                self.available.push(column.clone());
            }
        }
        // The sort column is always shown. If it is missing, it is inserted before the last column,
        // which is usually the name.
        if !self.available.contains(&settings.sort) {
            self.available.insert(self.available.len().saturating_sub(1), settings.sort.clone());
        }
    }

    fn is_worth_showing(&self, column: &Column, snapshot: &Snapshot, settings: &Settings) -> bool {
        match column {
            // With only one engine, that engine's column would repeat the `Busy` column.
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
