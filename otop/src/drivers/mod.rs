//! What differs between drivers. `table.rs` has the facts, and this file answers
//! questions from them.

mod table;

use otop_common::sharing::Rule;

use self::table::{DISPLAY_ONLY, DRIVERS, FIXED_FUNCTION_ENGINES, TELLING_RINGS, UNLISTED};
use crate::sample::{Coverage, Kind, Text};

pub(crate) const AMDGPU: &str = "amdgpu";

/// How otop's names for amdgpu's user queues begin.
const USER_QUEUE_PREFIX: &str = "uq-";

/// How a driver's jobs reach the hardware. This decides what the kernel's events can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheduling {
    /// The DRM scheduler feeds rings that execute one job after another.
    InOrder,
    /// Every queue has a DRM scheduler and firmware interleaves them, so a
    /// job's time on its ring is not engine time.
    Firmware,
    /// Nothing passes through the DRM scheduler.
    Bypassed,
}

/// What otop knows of one driver.
#[derive(Debug)]
pub struct Driver {
    /// Its name in fdinfo, then those that it has in sysfs.
    names: &'static [&'static str],
    pub scheduling: Scheduling,
    /// Which engine each ring belongs to. The first entry that fits counts.
    rings: &'static [EngineRings],
    /// The rings that take turns on one piece of hardware. The first entry that fits counts.
    shared_rings: &'static [SharedRings],
    /// Only jobs with the driver's mark are the submitting process's own.
    pub marks_jobs: bool,
    /// The ioctls that submit work. They are counted where there are no scheduler events.
    pub submit_ioctls: &'static [u8],
    /// Reading a client's fdinfo wakes a suspended device.
    pub fdinfo_wakes_device: bool,
    /// Reading a client's fdinfo takes a lock that its submissions need.
    pub(crate) fdinfo_holds_up_submissions: bool,
    /// The probes can read a client's totals when it is closed.
    pub(crate) reports_closed_clients: bool,
    /// It has events of its own for a job's submission and end.
    pub traces_requests: bool,
    /// What to expect when eBPF's engine time is set beside fdinfo's.
    pub differs_from_fdinfo: &'static str,
}

/// The rings of one engine.
#[derive(Debug)]
struct EngineRings {
    /// How their names begin.
    prefix: &'static str,
    /// The engine's name in fdinfo.
    engine: &'static str,
}

/// Rings whose names only one driver uses.
struct TellingRings {
    driver: &'static str,
    /// How their names begin.
    prefixes: &'static [&'static str],
}

/// Rings that take turns with others on one piece of hardware.
#[derive(Debug)]
pub(crate) struct SharedRings {
    /// How their names begin. The probes go by this alone, since they know no driver.
    prefix: &'static str,
    pub hardware: Hardware,
    /// A busy ring preempts those whose rank is a higher number.
    pub rank: u32,
}

/// The pieces of hardware that have more than one ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Hardware {
    Graphics = 1,
    Compute,
    FirstEncoder,
    SecondEncoder,
    /// The HEVC encoders of AMD's UVD, which cards have beside the others.
    FirstUvdEncoder,
    SecondUvdEncoder,
}

/// Whether an engine works on the shader cores, unlike those that copy or decode video.
pub fn uses_shaders(engine: &str) -> bool {
    !FIXED_FUNCTION_ENGINES.iter().any(|prefix| engine.starts_with(prefix))
}

/// Whether a process that uses an engine does graphics or computes, if the engine tells.
pub fn kind_of(engine: &str) -> Option<Kind> {
    match engine {
        "gfx" | "render" | "rcs" | "fragment" | "bin" => Some(Kind::Graphics),
        "compute" | "ccs" | "csd" | "compute-only" => Some(Kind::Compute),
        _ => None,
    }
}

/// The driver that a ring's name points to. This is for traces, which name no driver.
pub fn by_ring(ring: &str) -> Option<&'static str> {
    for rings in TELLING_RINGS {
        if rings.prefixes.iter().any(|prefix| ring.starts_with(prefix)) {
            return Some(rings.driver);
        }
    }
    None
}

/// What the probes need to know of every driver's shared rings.
pub(crate) fn sharing_rules() -> impl Iterator<Item = Rule> {
    let all = DRIVERS.iter().flat_map(|driver| driver.shared_rings);
    all.map(|rings| Rule::new(rings.prefix, rings.hardware as u32, rings.rank))
}

/// Whether a driver's cards can only show a picture, and have no GPU to monitor.
pub fn is_display_only(name: &str) -> bool {
    DISPLAY_ONLY.contains(&name)
}

impl Driver {
    /// Looks a driver up. One that is not in the table is taken to have in-order rings.
    pub fn named(name: Option<&str>) -> &'static Self {
        let Some(name) = name else { return &UNLISTED };
        DRIVERS.iter().find(|driver| driver.names.contains(&name)).unwrap_or(&UNLISTED)
    }

    /// Whether it is known to use the DRM scheduler, even before a job has been seen.
    /// A lack of scheduler events then means that there were no jobs.
    pub fn always_uses_scheduler(&self) -> bool {
        !self.rings.is_empty() && self.scheduling == Scheduling::InOrder
    }

    /// Whether any of these engines has its name from the table. If so, the traced engines
    /// can be matched with fdinfo's.
    pub fn names_engines<'a>(&self, mut engines: impl Iterator<Item = &'a str>) -> bool {
        engines.any(|name| self.rings.iter().any(|rings| rings.engine == name))
    }

    /// The name that fdinfo has for a ring's engine, where the table knows it.
    pub fn engine_of(&self, ring: &str) -> Option<&'static str> {
        let rings = self.rings.iter().find(|rings| ring.starts_with(rings.prefix))?;
        Some(rings.engine)
    }

    /// The name of a ring's engine. A ring that the table does not know is an engine of its own.
    pub(crate) fn engine_or_ring(&self, ring: &Text) -> Text {
        match self.engine_of(ring) {
            Some(engine) => Text::from(engine),
            None => ring.clone(),
        }
    }

    /// Whether a job counts as its submitter's own only if the driver marked it.
    pub(crate) fn goes_by_marks(&self, coverage: Coverage) -> bool {
        self.marks_jobs && coverage.marks
    }

    /// Whether the probes watched the scheduler that this driver uses. AMD's own
    /// amdgpu brings a second one.
    pub(crate) fn is_watched(&self, coverage: Coverage) -> bool {
        let is_amdgpu = self.names.contains(&AMDGPU);
        let is_left_out = if is_amdgpu { coverage.without_amdgpu } else { coverage.only_amdgpu };
        coverage.scheduler && !is_left_out
    }

    /// The scheduling of one ring. It is the driver's, except that amdgpu's user queues bypass
    /// the scheduler.
    pub fn scheduling_of(&self, ring: &str) -> Scheduling {
        if ring.starts_with(USER_QUEUE_PREFIX) { Scheduling::Bypassed } else { self.scheduling }
    }

    /// Whether a ring takes turns with others on one piece of hardware.
    pub fn shares_hardware(&self, ring: &str) -> bool {
        self.sharing(ring).is_some()
    }

    pub(crate) fn sharing(&self, ring: &str) -> Option<&'static SharedRings> {
        self.shared_rings.iter().find(|rings| ring.starts_with(rings.prefix))
    }

    /// Whether several rings can be at work on one of the engine's units at once.
    pub(crate) fn has_shared_rings(&self, engine: &str) -> bool {
        let engine_of = |rings: &SharedRings| self.engine_of(rings.prefix).unwrap_or(rings.prefix);
        self.shared_rings.iter().any(|rings| engine_of(rings) == engine)
    }
}

#[cfg(test)]
mod tests {
    use otop_common::sharing::{MAX_RULES, RANKS};

    use super::*;

    #[test]
    fn the_probes_have_room_for_every_rule() {
        assert!(sharing_rules().count() <= MAX_RULES);
        assert!(sharing_rules().all(|rule| (rule.rank as usize) < RANKS));
    }
}
