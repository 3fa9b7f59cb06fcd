//! How many copy and video engines an AMD GPU has. Its fdinfo does not say.

use std::collections::BTreeMap;
use std::path::Path;

use crate::sample::Text;
use crate::source::files::{numbered_entries, read_text};

/// fdinfo's engines, and the ids under which the card's own table lists their hardware.
const HARDWARE_IDS: [(&str, &[u32]); 3] =
    [("dma", &[42, 43, 68, 69]), ("dec", &[12]), ("enc", &[12])];

/// These files hold what the driver copied from the card when it started, and take no lock.
/// Cards from before Navi have none.
pub fn count(device: &Path) -> BTreeMap<Text, u64> {
    let mut counts = BTreeMap::new();
    for (engine, ids) in HARDWARE_IDS {
        for id in ids {
            let folder = device.join(format!("ip_discovery/die/0/{id}"));
            for instance in numbered_entries(&folder).unwrap_or_default() {
                let harvest = read_text(&folder.join(format!("{instance}/harvest")));
                let is_fused_off = harvest.is_ok_and(|mask| mask != "0x0");
                if !is_fused_off {
                    *counts.entry(engine.into()).or_default() += 1;
                }
            }
        }
    }
    counts
}
