//! Counts the units of an AMD GPU's copy and video engines, because amdgpu's fdinfo does not say
//! how many there are.
//!
//! The counts come from `ip_discovery`, the card's own table of its hardware blocks. The driver
//! copies that table when it starts, so reading it takes no lock. Cards from before Navi have none.

use std::collections::BTreeMap;
use std::path::Path;

use crate::sample::Text;
use crate::source::files::{numbered_entries, read_text};

// The ids of hardware blocks, from the kernel's `soc15_hw_ip.h`. VCN is the video block, and the
// SDMA blocks make copies.
const VCN_HWID: u32 = 12;
const SDMA0_HWID: u32 = 42;
const SDMA1_HWID: u32 = 43;
const SDMA2_HWID: u32 = 68;
const SDMA3_HWID: u32 = 69;

/// Each engine's name in fdinfo, and the blocks that do its work.
const BLOCKS_OF_ENGINES: [(&str, &[u32]); 3] = [
    ("dma", &[SDMA0_HWID, SDMA1_HWID, SDMA2_HWID, SDMA3_HWID]),
    ("dec", &[VCN_HWID]),
    ("enc", &[VCN_HWID]),
];

/// Returns the number of units of each engine that has any.
pub fn count(device: &Path) -> BTreeMap<Text, u64> {
    let mut counts = BTreeMap::new();
    for (engine, blocks) in BLOCKS_OF_ENGINES {
        let units: u64 = blocks.iter().map(|&block| working_instances(device, block)).sum();
        if units > 0 {
            counts.insert(engine.into(), units);
        }
    }
    counts
}

/// Counts the usable instances of a block. The table also lists instances that were disabled at the
/// factory, which AMD calls harvested.
fn working_instances(device: &Path, block: u32) -> u64 {
    let folder = device.join(format!("ip_discovery/die/0/{block}"));
    let mut working = 0;
    for instance in numbered_entries(&folder).unwrap_or_default() {
        let harvest = read_text(&folder.join(format!("{instance}/harvest")));
        let is_fused_off = harvest.is_ok_and(|mask| mask != "0x0");
        if !is_fused_off {
            working += 1;
        }
    }
    working
}
