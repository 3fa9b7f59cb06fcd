//! `otop gpus`: a heading, and then one line for each GPU.
//!
//! `cells` makes a GPU's figures, and `remarks` the end of its line, which has its trouble and its
//! users. This file decides what there is room for.

mod cells;
mod remarks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Write};

use cells::Detail;

use super::paint::{FAINT, GOOD, Look, PLAIN, Painted, STRONG};
use super::printable;
use super::time::LocalTime;
use crate::model::vacancy::Needs;
use crate::model::{Device, Filter, Snapshot};
use crate::sample::Text;

/// The width that is kept to where the output has none, as in a pipe.
const USUAL_WIDTH: usize = 80;
const GAP: &str = "  ";
/// The figures give way until the users and the trouble have this much room.
const LEAST_ROOM_FOR_REMARKS: usize = 24;
/// From the richest to the barest. The first that leaves room for the remarks is used.
const DETAILS: [Detail; 6] = [
    Detail { bar_width: 16, name_width: 28, has_power_limit: true, least_width: 140 },
    Detail { bar_width: 10, name_width: 22, has_power_limit: true, least_width: 110 },
    Detail { bar_width: 6, name_width: 18, has_power_limit: false, least_width: 0 },
    Detail { bar_width: 4, name_width: 16, has_power_limit: false, least_width: 0 },
    Detail { bar_width: 0, name_width: 16, has_power_limit: false, least_width: 0 },
    Detail { bar_width: 0, name_width: 10, has_power_limit: false, least_width: 0 },
];

/// Everything that the lines are made from.
pub struct Glance<'a> {
    /// It is not filtered yet, since a GPU is not free just because its users are not shown.
    pub snapshot: &'a Snapshot,
    pub filter: &'a Filter,
    pub host: &'a str,
    /// The user who asks, whose name stands out.
    pub own_uid: u32,
    /// The users who have just picked a GPU, by its id.
    pub pickers: &'a BTreeMap<Text, String>,
}

impl Glance<'_> {
    pub fn write(&self, out: &mut impl Write, look: Look) -> io::Result<()> {
        let width = look.width.unwrap_or(USUAL_WIDTH);
        let look = Look { width: Some(width), ..look };
        let mut devices = self.snapshot.devices_by_index();
        devices.retain(|device| self.filter.shows(device));
        writeln!(out, "{}", self.heading(&devices, width).render(look))?;

        let mut figures = figures(&devices, look, width).into_iter();
        let titles = figures.next().unwrap_or_default();
        let room = width.saturating_sub(titles.width());
        writeln!(out, "{}", titles.and(FAINT, "USERS").render(look))?;
        for (mut line, device) in figures.zip(devices) {
            line.append(remarks::of(self, device, room, look));
            writeln!(out, "{}", line.render(look))?;
        }
        Ok(())
    }

    fn is_free(&self, device: &Device) -> bool {
        self.seems_free(device) && !self.pickers.contains_key(&device.id)
    }

    fn seems_free(&self, device: &Device) -> bool {
        Needs::default().obstacle(device, self.snapshot).is_none()
    }

    /// The parts at its end are left out if they do not fit.
    fn heading(&self, devices: &[&Device], width: usize) -> Painted {
        let mut parts = vec![Painted::new(STRONG, printable(self.host))];
        if let Some(local) = self.snapshot.time.and_then(LocalTime::new) {
            let (whole_seconds, _) = local.time.split_once('.').unwrap_or_default();
            parts.push(Painted::new(PLAIN, format!("{whole_seconds}{}", local.zone)));
        }
        if let Some(name) = common_name(devices) {
            let count =
                if devices.len() > 1 { format!("{} x ", devices.len()) } else { String::new() };
            parts.push(Painted::new(PLAIN, count + &name));
        }
        let free = devices.iter().filter(|device| self.is_free(device)).count();
        if free > 0 && devices.len() > 1 {
            parts.push(Painted::new(GOOD, format!("{free} free")));
        }
        if let Some(nvidias) = devices.iter().find(|device| device.sensors.cuda_version.is_some()) {
            let sensors = &nvidias.sensors;
            for (label, version) in
                [("CUDA", &sensors.cuda_version), ("driver", &sensors.driver_version)]
            {
                let Some(version) = version else { continue };
                parts.push(Painted::new(FAINT, format!("{label} {}", printable(version))));
            }
        }
        while parts.len() > 1 && Painted::join(parts.clone(), GAP).width() > width {
            parts.pop();
        }
        Painted::join(parts, GAP)
    }
}

/// The name of all the GPUs, if they are of one kind. A lost GPU may have no name.
fn common_name(devices: &[&Device]) -> Option<String> {
    let first = devices.iter().find(|device| device.name.is_some()).or(devices.first())?;
    let is_alike = |device: &&Device| {
        device.driver == first.driver && (device.name == first.name || device.name.is_none())
    };
    devices.iter().all(is_alike).then(|| cells::short_name(first))
}

/// The titles, and then each GPU's figures. All are equally wide, and end in a gap.
fn figures(devices: &[&Device], look: Look, width: usize) -> Vec<Painted> {
    let has_names = common_name(devices).is_none();
    let mut lines = Vec::new();
    for detail in DETAILS.into_iter().filter(|detail| width >= detail.least_width) {
        lines = vec![Painted::default(); devices.len() + 1];
        for column in cells::columns(devices, detail, has_names, look) {
            for (line, cell) in lines.iter_mut().zip(column) {
                line.append(cell.and(PLAIN, GAP));
            }
        }
        if lines[0].width() + LEAST_ROOM_FOR_REMARKS <= width {
            break;
        }
    }
    lines
}
