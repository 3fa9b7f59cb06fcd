//! The one table of what differs between drivers.

use otop_common::sharing::Rule;

use crate::sample::{Coverage, Kind, Text};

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

#[derive(Debug)]
pub struct Driver {
    /// Its name in fdinfo, then those that it has in sysfs.
    names: &'static [&'static str],
    pub scheduling: Scheduling,
    /// The first entry that a ring's name starts with gives its engine in fdinfo.
    rings: &'static [(&'static str, &'static str)],
    /// Rings that take turns on one piece of hardware. The first entry that fits counts.
    shared_rings: &'static [SharedRings],
    /// Only jobs with the driver's mark are the submitting process's own.
    pub marks_jobs: bool,
    /// The ioctls that submit work, counted where there are no scheduler events.
    pub submit_ioctls: &'static [u8],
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

#[derive(Debug)]
pub(crate) struct SharedRings {
    /// How their names begin. The probes go by this alone, since they know no driver.
    prefix: &'static str,
    pub hardware: Hardware,
    /// A busy ring preempts those of a higher number.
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

const fn shared(prefix: &'static str, hardware: Hardware, rank: u32) -> SharedRings {
    SharedRings { prefix, hardware, rank }
}

const UNLISTED: Driver = Driver {
    names: &[],
    scheduling: Scheduling::InOrder,
    rings: &[],
    shared_rings: &[],
    marks_jobs: false,
    submit_ioctls: &[],
    fdinfo_wakes_device: false,
    fdinfo_holds_up_submissions: false,
    reports_closed_clients: false,
    traces_requests: false,
    differs_from_fdinfo: "eBPF includes the microseconds that a job takes to reach the hardware and to be reported done; \
                          fdinfo may count a job only when it ends.",
};

pub(crate) const AMDGPU: &str = "amdgpu";

const FDINFO_ONLY: &str = "This driver's engine time comes from fdinfo alone.";

const fn firmware(names: &'static [&'static str], submit_ioctls: &'static [u8]) -> Driver {
    Driver {
        names,
        scheduling: Scheduling::Firmware,
        submit_ioctls,
        differs_from_fdinfo: FDINFO_ONLY,
        ..UNLISTED
    }
}

const fn bypassed(names: &'static [&'static str], submit_ioctls: &'static [u8]) -> Driver {
    Driver {
        names,
        scheduling: Scheduling::Bypassed,
        submit_ioctls,
        differs_from_fdinfo: FDINFO_ONLY,
        ..UNLISTED
    }
}

const DRIVERS: &[Driver] = &[
    Driver {
        names: &[AMDGPU],
        rings: &[
            ("gfx", "gfx"),
            ("comp_", "compute"),
            ("sdma", "dma"),
            ("page", "dma"),
            ("uvd_enc", "enc_1"),
            ("uvd", "dec"),
            ("vce", "enc"),
            ("vcn_dec", "dec"),
            ("vcn_enc", "enc"),
            ("vcn_unified", "enc"),
            ("jpeg", "jpeg"),
            ("vpe", "vpe"),
            ("uq-gfx", "gfx"),
            ("uq-comp", "compute"),
            ("uq-dma", "dma"),
        ],
        shared_rings: &[
            shared("gfx_0.1.", Hardware::Graphics, 0),
            shared("gfx_high", Hardware::Graphics, 0),
            shared("gfx_", Hardware::Graphics, 1),
            shared("comp_", Hardware::Compute, 0),
            shared("vcn_enc_1.", Hardware::SecondEncoder, 0),
            shared("vcn_enc", Hardware::FirstEncoder, 0),
            shared("vce", Hardware::FirstEncoder, 0),
            shared("uvd_enc_1.", Hardware::SecondUvdEncoder, 0),
            shared("uvd_enc", Hardware::FirstUvdEncoder, 0),
        ],
        fdinfo_holds_up_submissions: true,
        marks_jobs: true,
        differs_from_fdinfo: "amdgpu's fdinfo counts only a gang's leader and starts a job slightly differently, \
                              so a few percent are normal. Both columns count the time for which \
                              a job stood preempted by another ring.",
        submit_ioctls: &[0x04],
        ..UNLISTED
    },
    Driver {
        names: &["msm", "msm_dpu", "msm_mdp", "mdp4", "adreno"],
        rings: &[("ring", "gpu"), ("msm-vm-bind", "vm-bind")],
        shared_rings: &[
            shared("ring0", Hardware::Graphics, 0),
            shared("ring1", Hardware::Graphics, 1),
            shared("ring2", Hardware::Graphics, 2),
            shared("ring", Hardware::Graphics, 3),
        ],
        submit_ioctls: &[0x06],
        ..UNLISTED
    },
    Driver {
        names: &["panfrost"],
        rings: &[
            ("fragment", "fragment"),
            ("vertex-tiler", "vertex-tiler"),
            ("compute-only", "compute-only"),
        ],
        // Older kernels give every slot this name, so they can only be counted as one.
        shared_rings: &[shared("pan_js", Hardware::Graphics, 0)],
        submit_ioctls: &[0x00],
        ..UNLISTED
    },
    Driver {
        names: &["v3d"],
        rings: &[
            ("v3d_bin", "bin"),
            ("v3d_render", "render"),
            ("v3d_tfu", "tfu"),
            ("v3d_csd", "csd"),
            ("v3d_cache_clean", "cache_clean"),
            ("v3d_cpu", "cpu"),
        ],
        submit_ioctls: &[0x00, 0x06, 0x07, 0x0b],
        ..UNLISTED
    },
    Driver {
        fdinfo_wakes_device: true,
        reports_closed_clients: true,
        rings: &[("rcs", "rcs"), ("bcs", "bcs"), ("vcs", "vcs"), ("vecs", "vecs"), ("ccs", "ccs")],
        ..firmware(&["xe"], &[0x09])
    },
    firmware(&["panthor"], &[]),
    firmware(&["powervr", "imagination"], &[0x0d]),
    firmware(&["asahi"], &[]),
    firmware(&["amdxdna_accel_driver", "amdxdna"], &[0x06]),
    firmware(&["nouveau"], &[0x12, 0x41]),
    Driver {
        traces_requests: true,
        reports_closed_clients: true,
        rings: &[
            ("rcs", "render"),
            ("bcs", "copy"),
            ("vcs", "video"),
            ("vecs", "video-enhance"),
            ("ccs", "compute"),
        ],
        ..bypassed(&["i915"], &[0x14, 0x29])
    },
    bypassed(&["radeon"], &[0x26]),
    bypassed(&["virtio_gpu"], &[0x02]),
    bypassed(&["vc4", "vc4-drm"], &[0x00]),
    bypassed(&["intel_vpu"], &[0x05, 0x0d]),
    bypassed(&["nvidia-drm", "nvidia"], &[]),
];

/// Drivers of cards that can only show a picture, such as a server's console.
const DISPLAY_ONLY: &[&str] = &[
    "ast",
    "bochs-drm",
    "cirrus",
    "cirrus-qemu",
    "efi-framebuffer",
    "evdi",
    "hibmc-drm",
    "hyperv_drm",
    "mgag200",
    "simple-framebuffer",
    "udl",
    "vesa-framebuffer",
    "vkms",
];

/// How ring names begin that only one driver has.
const TELLING_RINGS: &[(&str, &[&str])] = &[
    ("amdgpu", &["gfx_", "comp_", "sdma", "vcn_", "uvd", "vce", "jpeg_dec"]),
    ("v3d", &["v3d_"]),
    ("panfrost", &["pan_js", "vertex-tiler"]),
    ("xe", &["rcs", "bcs", "vcs", "vecs", "ccs"]),
    ("panthor", &["panthor-"]),
    ("powervr", &["pvr-queue"]),
    ("asahi", &["asahi"]),
    ("amdxdna", &["amdxdna"]),
    ("nouveau", &["nouveau"]),
];

/// How the names of engines begin that work without the shaders.
const FIXED_FUNCTION: &[&str] =
    &["dma", "sdma", "copy", "bcs", "dec", "enc", "video", "vcs", "vecs", "jpeg", "vpe", "vm-bind"];

pub fn uses_shaders(engine: &str) -> bool {
    !FIXED_FUNCTION.iter().any(|start| engine.starts_with(start))
}

/// What using an engine says of a process.
pub fn kind_of(engine: &str) -> Option<Kind> {
    match engine {
        "gfx" | "render" | "rcs" | "fragment" | "bin" => Some(Kind::Graphics),
        "compute" | "ccs" | "csd" | "compute-only" => Some(Kind::Compute),
        _ => None,
    }
}

/// For traces, which name rings and no driver.
pub fn by_ring(ring: &str) -> Option<&'static str> {
    TELLING_RINGS
        .iter()
        .find(|(_, starts)| starts.iter().any(|start| ring.starts_with(start)))
        .map(|&(driver, _)| driver)
}

/// What the probes need to know of every driver's shared rings.
pub(crate) fn sharing_rules() -> impl Iterator<Item = Rule> {
    let all = DRIVERS.iter().flat_map(|driver| driver.shared_rings);
    all.map(|rings| Rule::new(rings.prefix, rings.hardware as u32, rings.rank))
}

pub fn is_display_only(name: &str) -> bool {
    DISPLAY_ONLY.contains(&name)
}

impl Driver {
    /// A driver that is not in the table has in-order rings, if it has any.
    pub fn named(name: Option<&str>) -> &'static Self {
        let has_name = |driver: &&Self| name.is_some_and(|name| driver.names.contains(&name));
        DRIVERS.iter().find(has_name).unwrap_or(&UNLISTED)
    }

    /// Whether no scheduler events means no jobs, before any has been seen.
    pub fn always_uses_scheduler(&self) -> bool {
        !self.rings.is_empty() && self.scheduling == Scheduling::InOrder
    }

    /// Whether the table has fdinfo's names for the rings, judged by some engines.
    pub fn names_engines<'a>(&self, mut engines: impl Iterator<Item = &'a str>) -> bool {
        engines.any(|name| self.rings.iter().any(|&(_, engine)| engine == name))
    }

    /// The name that fdinfo has for a ring's engine, where the table knows it.
    pub fn engine_of(&self, ring: &str) -> Option<&'static str> {
        self.rings.iter().find(|(start, _)| ring.starts_with(start)).map(|&(_, engine)| engine)
    }

    /// A ring that the table does not know is an engine of its own.
    pub(crate) fn engine_or_ring(&self, ring: &Text) -> Text {
        self.engine_of(ring).map_or_else(|| ring.clone(), Text::from)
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

    /// amdgpu's user queues bypass the scheduler that its other rings have.
    pub fn scheduling_of(&self, ring: &str) -> Scheduling {
        if ring.starts_with("uq-") { Scheduling::Bypassed } else { self.scheduling }
    }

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
