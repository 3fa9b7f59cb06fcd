//! What differs between GPU drivers.
//!
//! `table.rs` lists the facts about each driver. The rest of otop looks a driver up with
//! [`Driver::named`], and then asks it the questions in this file.

pub(crate) mod streams;
mod table;

use otop_common::sharing::Rule;

use self::table::{DISPLAY_ONLY, DISTINCTIVE_RINGS, DRIVERS, FIXED_FUNCTION_ENGINES, UNLISTED};
use crate::sample::{Coverage, Kind, Text};

pub(crate) const AMDGPU: &str = "amdgpu";
/// The driver of a Jetson's GPU.
pub(crate) const NVGPU: &str = "nvgpu";
pub(crate) const NVIDIA: &str = "nvidia";

/// The prefix of the ring names that otop gives to amdgpu's user queues. A process submits to such
/// a queue directly, without the DRM scheduler.
const USER_QUEUE_PREFIX: &str = "uq-";

/// How a driver's jobs reach the hardware. This decides what the kernel's events can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheduling {
    /// The DRM scheduler feeds rings that execute one job after another.
    InOrder,
    /// Every queue has a DRM scheduler of its own, and firmware interleaves the queues. So the time
    /// that a job spends on its ring is not engine time.
    Firmware,
    /// Nothing passes through the DRM scheduler.
    Bypassed,
}

/// What otop knows of one driver.
#[derive(Debug)]
pub struct Driver {
    /// The driver's name in fdinfo, followed by any other names that it has in sysfs.
    names: &'static [&'static str],
    pub scheduling: Scheduling,
    /// Which engine each ring belongs to. The first entry whose prefix matches is used.
    rings: &'static [EngineRings],
    /// The rings that take turns on one piece of hardware. The first entry whose prefix matches is
    /// used.
    shared_rings: &'static [SharedRings],
    /// The driver has an event that marks the jobs that a process asked for. An unmarked job is the
    /// driver's own work, even if it was queued during a process's call.
    pub marks_jobs: bool,
    /// The numbers of the ioctls that submit work. Where there are no scheduler events, otop counts
    /// these calls as jobs.
    pub submit_ioctls: &'static [u8],
    /// Reading a client's fdinfo wakes a suspended device.
    pub fdinfo_wakes_device: bool,
    /// Reading a client's fdinfo takes a lock that the client needs to submit work.
    pub(crate) fdinfo_holds_up_submissions: bool,
    /// The probes can read a client's final totals at the moment when the client is closed.
    pub(crate) reports_closed_clients: bool,
    /// The driver has events of its own for a job's submission and end. i915 does, and calls its
    /// jobs requests.
    pub traces_requests: bool,
    /// Programs give it work through device files that are not DRM's. Its GPUs may have no DRM
    /// node, and a lack of DRM clients does not show that they are idle.
    pub(crate) works_outside_drm: bool,
    /// The driver of the GPU's own device in sysfs, if the card may hang on another device.
    pub(crate) hardware_driver: Option<&'static str>,
    /// A sentence for the user that says why eBPF's engine time may differ from fdinfo's.
    pub differs_from_fdinfo: &'static str,
}

/// The rings of one engine.
#[derive(Debug)]
struct EngineRings {
    /// The prefix of the rings' names.
    prefix: &'static str,
    /// The engine's name in fdinfo.
    engine: &'static str,
}

/// Rings whose names only one driver uses.
struct DistinctiveRings {
    driver: &'static str,
    /// The prefixes of the rings' names.
    prefixes: &'static [&'static str],
}

/// Rings that take turns with others on one piece of hardware.
#[derive(Debug)]
pub(crate) struct SharedRings {
    /// The prefix of the rings' names. The probes do not know a ring's driver, so they match the
    /// prefixes of all drivers against every ring.
    prefix: &'static str,
    pub hardware: Hardware,
    /// The rings' priority, where 0 is the highest. A busy ring preempts rings of lower priority.
    pub rank: u32,
}

/// The pieces of hardware that have more than one ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Hardware {
    // The probes take 0 to mean an unused rule.
    Graphics = 1,
    Compute,
    FirstEncoder,
    SecondEncoder,
    /// The HEVC encoders in AMD's UVD block. A card can have these as well as the encoders above.
    FirstUvdEncoder,
    SecondUvdEncoder,
    /// The copy engines of an NVIDIA GPU, taken as one.
    Copy,
}

/// Whether an engine works on the shader cores, unlike those that copy or decode video.
pub fn uses_shaders(engine: &str) -> bool {
    !FIXED_FUNCTION_ENGINES.iter().any(|prefix| engine.starts_with(prefix))
}

/// What a process that uses this engine is doing: drawing or computing. Returns `None` for an
/// engine that implies neither.
pub fn kind_of(engine: &str) -> Option<Kind> {
    match engine {
        "gfx" | "render" | "rcs" | "fragment" | "bin" => Some(Kind::Graphics),
        "compute" | "ccs" | "csd" | "compute-only" => Some(Kind::Compute),
        _ => None,
    }
}

/// Whether a process can draw frames on this engine. The names besides those of `kind_of` are msm's
/// and lima's, and those of amdgpu's rings where the driver is not known.
pub fn can_draw(engine: &str) -> bool {
    kind_of(engine) == Some(Kind::Graphics)
        || matches!(engine, "gpu" | "pp")
        || engine.starts_with("gfx_")
}

/// Guesses the driver from a ring's name. Imported traces need this, since they name no driver.
pub fn by_ring(ring: &str) -> Option<&'static str> {
    for rings in DISTINCTIVE_RINGS {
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

/// Whether a name from fdinfo and a name from sysfs mean the same driver. In sysfs, many drivers
/// add a suffix, as in `rockchip-drm`.
pub(crate) fn is_same(in_fdinfo: &str, in_sysfs: &str) -> bool {
    if Driver::named(Some(in_fdinfo)).names.contains(&in_sysfs) {
        return true;
    }
    let Some(suffix) = in_sysfs.strip_prefix(in_fdinfo) else { return false };
    suffix.is_empty() || suffix.starts_with(['-', '_'])
}

impl Driver {
    /// Looks a driver up by any of its names. An unknown driver is assumed to have in-order rings.
    pub fn named(name: Option<&str>) -> &'static Self {
        let Some(name) = name else { return &UNLISTED };
        DRIVERS.iter().find(|driver| driver.names.contains(&name)).unwrap_or(&UNLISTED)
    }

    /// Whether the table has an entry for the driver.
    pub(crate) fn is_listed(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether the driver is known to send its jobs through the DRM scheduler to in-order rings. If
    /// so, a lack of scheduler events means that there were no jobs.
    ///
    /// An unknown driver is only assumed to be in-order. Its empty list of rings tells it apart.
    pub fn always_uses_scheduler(&self) -> bool {
        !self.rings.is_empty() && self.scheduling == Scheduling::InOrder
    }

    /// Whether the table lists any of these engines for this driver. The table uses fdinfo's names,
    /// so the traced engines can then be matched with the engines in fdinfo.
    pub fn names_engines<'a>(&self, mut engines: impl Iterator<Item = &'a str>) -> bool {
        engines.any(|name| self.rings.iter().any(|rings| rings.engine == name))
    }

    /// The engine that a ring belongs to, under its name in fdinfo. Returns `None` if the table
    /// does not list the ring.
    pub fn engine_of(&self, ring: &str) -> Option<&'static str> {
        if let Some(stream) = streams::of_ring(ring) {
            return Some(stream.engine);
        }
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

    /// Whether the probes watched the scheduler that this driver uses. The amdgpu that AMD ships
    /// separately has its own copy of the scheduler, and the probes reach only one of the two.
    pub(crate) fn is_watched(&self, coverage: Coverage) -> bool {
        let is_amdgpu = self.names.contains(&AMDGPU);
        let is_left_out = if is_amdgpu { coverage.without_amdgpu } else { coverage.only_amdgpu };
        coverage.scheduler && !is_left_out
    }

    /// How jobs reach one ring. All rings follow their driver's scheduling, except that amdgpu's
    /// user queues bypass the scheduler, and CUDA's streams execute in order.
    pub fn scheduling_of(&self, ring: &str) -> Scheduling {
        if ring.starts_with(USER_QUEUE_PREFIX) {
            Scheduling::Bypassed
        } else if streams::of_ring(ring).is_some() {
            Scheduling::InOrder
        } else {
            self.scheduling
        }
    }

    /// Whether a ring takes turns with others on one piece of hardware.
    pub fn shares_hardware(&self, ring: &str) -> bool {
        self.sharing(ring).is_some()
    }

    /// The hardware that a ring shares with others, and the ring's priority there. Returns `None`
    /// if the ring has its hardware to itself.
    pub(crate) fn sharing(&self, ring: &str) -> Option<&'static SharedRings> {
        match streams::of_ring(ring) {
            Some(stream) => Some(&stream.sharing),
            None => self.shared_rings.iter().find(|rings| ring.starts_with(rings.prefix)),
        }
    }

    /// Whether any of an engine's rings share hardware, so that several rings can be busy on one
    /// unit at once.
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
