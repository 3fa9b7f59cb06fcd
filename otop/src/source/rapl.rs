//! The CPU's energy counters.

use std::path::{Path, PathBuf};

use super::files::{read_text, read_value};
use super::monotonic_ns;
use crate::sample::RailReading;

/// AMD's zones have this name too. `intel-rapl-mmio` only repeats the package.
const ZONE: &str = "intel-rapl:";

#[derive(Default)]
pub struct Rapl(Vec<(PathBuf, RailReading)>);

fn joules(path: &Path) -> Option<f64> {
    read_value(path).map(|microjoules: u64| microjoules as f64 / 1e6)
}

impl Rapl {
    pub fn find(sysfs: &Path) -> Self {
        let root = sysfs.join("class/powercap");
        let subfolders = |folder: &Path| {
            Vec::from_iter(
                folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()),
            )
        };
        let number =
            |folder: &Path| Some(folder.file_name()?.to_str()?.strip_prefix(ZONE)?.to_owned());
        let mut zones = std::collections::BTreeMap::new();
        for outer in subfolders(&root) {
            let Some(own) = number(&outer) else { continue };
            // A copied tree may have a zone only inside its parent.
            zones.extend(
                subfolders(&outer).into_iter().filter_map(|inner| Some((number(&inner)?, inner))),
            );
            zones.insert(own, outer);
        }
        let name = |number: &str| {
            Some(read_text(&zones.get(number)?.join("name")).ok()?.to_ascii_lowercase())
        };
        let zone = |(number, folder): (&String, &PathBuf)| {
            let parent = number.split_once(':').and_then(|(parent, _)| name(parent));
            let own = name(number)?;
            let reading = RailReading {
                name: parent.map_or(own.clone(), |parent| format!("{parent}/{own}")).into(),
                range_joules: joules(&folder.join("max_energy_range_uj")),
                ..RailReading::default()
            };
            Some((folder.join("energy_uj"), reading))
        };
        Self(zones.iter().filter_map(zone).collect())
    }

    pub fn read(&self) -> Vec<RailReading> {
        let read = |(path, base): &(PathBuf, RailReading)| RailReading {
            joules: joules(path),
            read_ns: monotonic_ns(),
            ..base.clone()
        };
        self.0.iter().map(read).collect()
    }
}
