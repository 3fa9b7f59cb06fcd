//! The host's load, and otop's own cost.

use std::path::Path;

use rustix::time::ClockId;

use super::clock_ns;
use super::files::{field, read_text};
use crate::sample::Footprint;

pub fn footprint(procfs: &Path) -> Footprint {
    let pages = read_text(Path::new("/proc/self/statm"))
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse::<u64>().ok());
    let meminfo = read_text(&procfs.join("meminfo")).unwrap_or_default();
    let memory = |key| memory_bytes(&meminfo, key);
    Footprint {
        cpu_ns: clock_ns(ClockId::ProcessCPUTime),
        resident_bytes: pages.map(|pages| pages * rustix::param::page_size() as u64),
        host_cpu: read_text(&procfs.join("stat")).ok().and_then(|stat| cpu_ticks(&stat)),
        host_memory_bytes: memory("MemTotal")
            .zip(memory("MemAvailable"))
            .map(|(all, free)| (all.saturating_sub(free), all)),
    }
}

pub fn memory_bytes(meminfo: &str, key: &str) -> Option<u64> {
    let kib: u64 = field(meminfo, key, ':')?.split(' ').next()?.parse().ok()?;
    kib.checked_mul(1024)
}

/// Of the first eight figures, the fourth and fifth are idle time; guests' time is in the first two.
fn cpu_ticks(stat: &str) -> Option<(u64, u64)> {
    let figures = stat.lines().next()?.strip_prefix("cpu ")?.split_whitespace().take(8);
    let ticks: Vec<u64> = figures.map(|figure| figure.parse().ok()).collect::<Option<_>>()?;
    let all = ticks.iter().copied().fold(0, u64::saturating_add);
    Some((all.saturating_sub(*ticks.get(3)?).saturating_sub(*ticks.get(4)?), all))
}
