//! Selecting a GPU in the overview, and opening it.
//!
//! One cursor runs through the GPUs, in the order of their numbers, and then through the table.

use super::{App, View};
use crate::model::{Device, Snapshot};
use crate::sample::Text;

impl App {
    /// The GPU whose page is shown in place of the overview.
    pub(crate) fn open_gpu<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Device> {
        let id = self.rows.device.as_ref()?;
        snapshot.devices.iter().find(|device| device.id == *id)
    }

    pub(super) fn has_open_gpu(&self) -> bool {
        self.rows.device.is_some()
    }

    /// Whether Left and Right go from one GPU to another.
    pub(super) fn is_at_a_gpu(&self) -> bool {
        self.detail.is_none() && (self.has_open_gpu() || self.selected_gpu.is_some())
    }

    /// The GPU that Enter would open. That is the first one if nothing is selected.
    pub(super) fn gpu_for_enter(&self) -> Option<Text> {
        if !self.shows_all_gpus() || self.rows.selected.is_some() {
            return None;
        }
        self.selected_gpu.clone().or_else(|| self.gpu_ids().into_iter().next())
    }

    pub(super) fn show_gpu(&mut self, id: Text) {
        self.show(View::Overview);
        self.rows.selected = None;
        self.rows.device = Some(id);
    }

    /// Returns to the overview, with the cursor on the GPU that was open.
    pub(super) fn close_gpu(&mut self) {
        self.rows.selected = None;
        self.selected_gpu = self.rows.device.take();
    }

    /// Opens or selects a neighbouring GPU. It wraps around at either end.
    pub(super) fn step_through_gpus(&mut self, steps: isize) {
        let ids = self.gpu_ids();
        let current = self.rows.device.as_ref().or(self.selected_gpu.as_ref());
        let Some(place) = ids.iter().position(|id| Some(id) == current) else { return };
        let next = ids[(place as isize + steps).rem_euclid(ids.len() as isize) as usize].clone();
        if self.has_open_gpu() {
            self.show_gpu(next);
        } else {
            self.selected_gpu = Some(next);
        }
    }

    /// Moves the cursor down, or up if `steps` is negative.
    pub(super) fn move_cursor(&mut self, steps: isize) {
        let ids = if self.shows_all_gpus() { self.gpu_ids() } else { Vec::new() };
        if let Some(place) = ids.iter().position(|id| Some(id) == self.selected_gpu.as_ref()) {
            let place = place.saturating_add_signed(steps);
            self.selected_gpu = ids.get(place).cloned();
            if place >= ids.len() {
                self.rows.select(place - ids.len());
            }
            return;
        }
        // Only a single step leaves the table, so that Home and the wheel stop at its first row.
        match self.rows.selected {
            None if steps == -1 && !ids.is_empty() => self.selected_gpu = ids.first().cloned(),
            Some(0) if steps == -1 && !ids.is_empty() => {
                self.rows.selected = None;
                self.selected_gpu = ids.last().cloned();
            }
            _ => self.rows.move_selection(steps),
        }
    }

    /// Lets go of a GPU that is no longer there, and of one that the cursor has left.
    pub(super) fn refresh_gpus(&mut self) {
        let ids = self.gpu_ids();
        self.rows.device.take_if(|id| !ids.contains(id));
        let is_in_table = self.rows.selected.is_some();
        self.selected_gpu.take_if(|id| is_in_table || !ids.contains(id));
    }

    fn shows_all_gpus(&self) -> bool {
        self.view == View::Overview && self.detail.is_none() && !self.has_open_gpu()
    }

    fn gpu_ids(&self) -> Vec<Text> {
        let devices = self.data.snapshot.iter().flat_map(|snapshot| snapshot.devices_by_index());
        devices.map(|device| device.id.clone()).collect()
    }
}
