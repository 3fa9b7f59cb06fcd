//! The one table of what differs between drivers.

use crate::sample::Kind;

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
    /// Rings that take turns on one piece of hardware, by the start of their names.
    shared_rings: &'static [&'static str],
    /// Only jobs with the driver's mark are the submitting process's own.
    pub marks_jobs: bool,
    /// The ioctls that submit work, counted where there are no scheduler events.
    pub submit_ioctls: &'static [u8],
    pub fdinfo_wakes_device: bool,
    /// It has events of its own for a job's submission and end.
    pub traces_requests: bool,
    /// What to expect when eBPF's engine time is set beside fdinfo's.
    pub differs_from_fdinfo: &'static str,
}

const UNLISTED: Driver = Driver {
    names: &[],
    scheduling: Scheduling::InOrder,
    rings: &[],
    shared_rings: &[],
    marks_jobs: false,
    submit_ioctls: &[],
    fdinfo_wakes_device: false,
    traces_requests: false,
    differs_from_fdinfo: "eBPF includes the microseconds that a job takes to reach the hardware and to be reported done; \
                          fdinfo may count a job only when it ends.",
};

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
        names: &["amdgpu"],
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
        shared_rings: &["gfx_low", "gfx_high"],
        marks_jobs: true,
        differs_from_fdinfo: "amdgpu's fdinfo counts only a gang's leader and starts a job slightly differently, \
                              so a few percent are normal.",
        submit_ioctls: &[0x04],
        ..UNLISTED
    },
    Driver {
        names: &["msm", "msm_dpu", "msm_mdp", "mdp4", "adreno"],
        rings: &[("ring", "gpu"), ("msm-vm-bind", "vm-bind")],
        shared_rings: &["ring"],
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
        // Older kernels give every slot this name, so their sum is no slot's load.
        shared_rings: &["pan_js"],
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

    /// amdgpu's user queues bypass the scheduler that its other rings have.
    pub fn scheduling_of(&self, ring: &str) -> Scheduling {
        if ring.starts_with("uq-") { Scheduling::Bypassed } else { self.scheduling }
    }

    pub fn shares_hardware(&self, ring: &str) -> bool {
        self.shared_rings.iter().any(|start| ring.starts_with(start))
    }
}
