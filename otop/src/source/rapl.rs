//! The CPU's energy counters, from the RAPL zones in `/sys/class/powercap`.
//!
//! RAPL is the CPU's interface for power limits. A zone is a part of the machine that has an energy
//! counter, such as a CPU package. Zones can be nested: the folder `intel-rapl:0:1` is a zone
//! inside `intel-rapl:0`. What follows the prefix, such as `0:1`, is called the zone's id here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::clock::monotonic_ns;
use super::files::{entries, read_text, read_value};
use crate::sample::{RailReading, Text};

/// AMD's zones have this prefix too. The colon keeps out the `intel-rapl-mmio` zones, which would
/// count the package a second time.
const ZONE_PREFIX: &str = "intel-rapl:";
const MICROJOULES_PER_JOULE: f64 = 1e6;

#[derive(Default)]
pub struct Rapl {
    zones: Vec<Zone>,
}

struct Zone {
    /// Such as `package-0` or `package-0/core`.
    name: Text,
    counter: PathBuf,
    /// The value at which the counter wraps around.
    range_joules: Option<f64>,
}

impl Rapl {
    pub fn find(sysfs: &Path) -> Self {
        let folders = find_zone_folders(&sysfs.join("class/powercap"));
        let mut zones = Vec::new();
        for (id, folder) in &folders {
            let Some(name) = full_name(id, &folders) else { continue };
            zones.push(Zone {
                name: name.into(),
                counter: folder.join("energy_uj"),
                range_joules: read_joules(&folder.join("max_energy_range_uj")),
            });
        }
        Self { zones }
    }

    pub fn read(&self) -> Vec<RailReading> {
        self.zones.iter().map(Zone::read).collect()
    }
}

impl Zone {
    fn read(&self) -> RailReading {
        RailReading {
            name: self.name.clone(),
            joules: read_joules(&self.counter),
            range_joules: self.range_joules,
            read_ns: monotonic_ns(),
        }
    }
}

/// Returns every zone's folder by the zone's id.
fn find_zone_folders(powercap: &Path) -> BTreeMap<String, PathBuf> {
    let mut folders = BTreeMap::new();
    for (id, folder) in zones_in(powercap) {
        // The kernel lists every zone at the top, but a copied tree may have a zone only inside
        // its parent.
        folders.extend(zones_in(&folder));
        folders.insert(id, folder);
    }
    folders
}

/// Returns the id and folder of each zone that is directly inside `folder`.
fn zones_in(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut zones = Vec::new();
    for entry in entries(folder) {
        if let Some(name) = entry.file_name().to_str()
            && let Some(id) = name.strip_prefix(ZONE_PREFIX)
        {
            zones.push((id.to_owned(), entry.path()));
        }
    }
    zones
}

/// A zone's name, with its parent's name in front if it has a parent: `package-0/core`.
fn full_name(id: &str, folders: &BTreeMap<String, PathBuf>) -> Option<String> {
    let parent_folder = id.split_once(':').and_then(|(parent_id, _)| folders.get(parent_id));
    let parent_name = parent_folder.and_then(|folder| read_name(folder));
    let name = read_name(folders.get(id)?)?;
    match parent_name {
        Some(parent_name) => Some(format!("{parent_name}/{name}")),
        None => Some(name),
    }
}

fn read_name(folder: &Path) -> Option<String> {
    let name = read_text(&folder.join("name")).ok()?;
    Some(name.to_ascii_lowercase())
}

fn read_joules(path: &Path) -> Option<f64> {
    let microjoules: u64 = read_value(path)?;
    Some(microjoules as f64 / MICROJOULES_PER_JOULE)
}
