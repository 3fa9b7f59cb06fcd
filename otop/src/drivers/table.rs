//! The table of drivers. To support another driver, add an entry to [`DRIVERS`].

use super::{
    AMDGPU, DistinctiveRings, Driver, EngineRings, Hardware, NVGPU, Scheduling, SharedRings,
};

// The ioctls that submit work. Each driver numbers its own, counting from DRM_COMMAND_BASE.
const DRM_AMDGPU_CS: u8 = 0x04;
const DRM_AMDXDNA_EXEC_CMD: u8 = 0x06;
const DRM_I915_EXECBUFFER: u8 = 0x14;
const DRM_I915_GEM_EXECBUFFER2: u8 = 0x29;
const DRM_IVPU_CMDQ_SUBMIT: u8 = 0x0d;
const DRM_IVPU_SUBMIT: u8 = 0x05;
const DRM_MSM_GEM_SUBMIT: u8 = 0x06;
const DRM_NOUVEAU_EXEC: u8 = 0x12;
const DRM_NOUVEAU_GEM_PUSHBUF: u8 = 0x41;
const DRM_PANFROST_SUBMIT: u8 = 0x00;
const DRM_PVR_SUBMIT_JOBS: u8 = 0x0d;
const DRM_RADEON_CS: u8 = 0x26;
const DRM_V3D_SUBMIT_CL: u8 = 0x00;
const DRM_V3D_SUBMIT_CPU: u8 = 0x0b;
const DRM_V3D_SUBMIT_CSD: u8 = 0x07;
const DRM_V3D_SUBMIT_TFU: u8 = 0x06;
const DRM_VC4_SUBMIT_CL: u8 = 0x00;
const DRM_VIRTGPU_EXECBUFFER: u8 = 0x02;
const DRM_XE_EXEC: u8 = 0x09;

/// Says that the rings whose names begin with `prefix` belong to `engine`.
const fn ring(prefix: &'static str, engine: &'static str) -> EngineRings {
    EngineRings { prefix, engine }
}

/// Says that the rings whose names begin with `prefix` take turns on `hardware`. `rank` is their
/// priority, where 0 is the highest.
const fn shared(prefix: &'static str, hardware: Hardware, rank: u32) -> SharedRings {
    SharedRings { prefix, hardware, rank }
}

/// What otop assumes of a driver that has no entry. Each entry lists only what differs from this.
pub const UNLISTED: Driver = Driver {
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
    works_outside_drm: false,
    hardware_driver: None,
    differs_from_fdinfo: "eBPF includes the microseconds that a job takes to reach the hardware \
                          and to be reported done; fdinfo may count a job only when it ends.",
};

const FDINFO_ONLY: &str = "This driver's engine time comes from fdinfo alone.";

/// The entry of a driver with [`Scheduling::Firmware`].
const fn firmware(names: &'static [&'static str], submit_ioctls: &'static [u8]) -> Driver {
    Driver {
        names,
        scheduling: Scheduling::Firmware,
        submit_ioctls,
        differs_from_fdinfo: FDINFO_ONLY,
        ..UNLISTED
    }
}

/// The entry of a driver with [`Scheduling::Bypassed`].
const fn bypassed(names: &'static [&'static str], submit_ioctls: &'static [u8]) -> Driver {
    Driver {
        names,
        scheduling: Scheduling::Bypassed,
        submit_ioctls,
        differs_from_fdinfo: FDINFO_ONLY,
        ..UNLISTED
    }
}

/// The entry of a driver that takes work through device files of its own.
const fn outside_drm(names: &'static [&'static str]) -> Driver {
    Driver { works_outside_drm: true, ..bypassed(names, &[]) }
}

pub const DRIVERS: &[Driver] = &[
    Driver {
        names: &[AMDGPU],
        rings: &[
            ring("gfx", "gfx"),
            ring("comp_", "compute"),
            ring("sdma", "dma"),
            ring("page", "dma"),
            ring("uvd_enc", "enc_1"),
            ring("uvd", "dec"),
            ring("vce", "enc"),
            ring("vcn_dec", "dec"),
            ring("vcn_enc", "enc"),
            ring("vcn_unified", "enc"),
            ring("jpeg", "jpeg"),
            ring("vpe", "vpe"),
            ring("uq-gfx", "gfx"),
            ring("uq-comp", "compute"),
            ring("uq-dma", "dma"),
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
        differs_from_fdinfo: "amdgpu's fdinfo counts only a gang's leader and starts a job \
                              slightly differently, so a few percent are normal. Both columns \
                              count the time for which a job stood preempted by another ring.",
        submit_ioctls: &[DRM_AMDGPU_CS],
        ..UNLISTED
    },
    Driver {
        names: &["msm", "msm_dpu", "msm_mdp", "msm-mdss", "mdp4", "adreno"],
        rings: &[ring("ring", "gpu"), ring("msm-vm-bind", "vm-bind")],
        shared_rings: &[
            shared("ring0", Hardware::Graphics, 0),
            shared("ring1", Hardware::Graphics, 1),
            shared("ring2", Hardware::Graphics, 2),
            shared("ring", Hardware::Graphics, 3),
        ],
        submit_ioctls: &[DRM_MSM_GEM_SUBMIT],
        hardware_driver: Some("adreno"),
        ..UNLISTED
    },
    Driver {
        names: &["panfrost"],
        rings: &[
            ring("fragment", "fragment"),
            ring("vertex-tiler", "vertex-tiler"),
            ring("compute-only", "compute-only"),
        ],
        // Older kernels give this name to all of the GPU's job slots. otop cannot tell the slots
        // apart there, so it counts them as one piece of hardware.
        shared_rings: &[shared("pan_js", Hardware::Graphics, 0)],
        submit_ioctls: &[DRM_PANFROST_SUBMIT],
        ..UNLISTED
    },
    Driver {
        names: &["v3d"],
        rings: &[
            ring("v3d_bin", "bin"),
            ring("v3d_render", "render"),
            ring("v3d_tfu", "tfu"),
            ring("v3d_csd", "csd"),
            ring("v3d_cache_clean", "cache_clean"),
            ring("v3d_cpu", "cpu"),
        ],
        submit_ioctls: &[
            DRM_V3D_SUBMIT_CL,
            DRM_V3D_SUBMIT_TFU,
            DRM_V3D_SUBMIT_CSD,
            DRM_V3D_SUBMIT_CPU,
        ],
        ..UNLISTED
    },
    Driver {
        fdinfo_wakes_device: true,
        reports_closed_clients: true,
        rings: &[
            ring("rcs", "rcs"),
            ring("bcs", "bcs"),
            ring("vcs", "vcs"),
            ring("vecs", "vecs"),
            ring("ccs", "ccs"),
        ],
        ..firmware(&["xe"], &[DRM_XE_EXEC])
    },
    Driver { names: &["etnaviv"], ..UNLISTED },
    Driver { names: &["lima"], ..UNLISTED },
    firmware(&["panthor"], &[]),
    firmware(&["powervr", "imagination"], &[DRM_PVR_SUBMIT_JOBS]),
    firmware(&["asahi"], &[]),
    firmware(&["amdxdna_accel_driver", "amdxdna"], &[DRM_AMDXDNA_EXEC_CMD]),
    firmware(&["nouveau"], &[DRM_NOUVEAU_EXEC, DRM_NOUVEAU_GEM_PUSHBUF]),
    Driver {
        traces_requests: true,
        reports_closed_clients: true,
        rings: &[
            ring("rcs", "render"),
            ring("bcs", "copy"),
            ring("vcs", "video"),
            ring("vecs", "video-enhance"),
            ring("ccs", "compute"),
        ],
        ..bypassed(&["i915"], &[DRM_I915_EXECBUFFER, DRM_I915_GEM_EXECBUFFER2])
    },
    bypassed(&["radeon"], &[DRM_RADEON_CS]),
    bypassed(&["virtio_gpu"], &[DRM_VIRTGPU_EXECBUFFER]),
    bypassed(&["vc4", "vc4-drm"], &[DRM_VC4_SUBMIT_CL]),
    bypassed(&["intel_vpu"], &[DRM_IVPU_SUBMIT, DRM_IVPU_CMDQ_SUBMIT]),
    outside_drm(&["nvidia-drm", "nvidia", "nv_platform"]),
    outside_drm(&[NVGPU, "gk20a"]),
    outside_drm(&["mali"]),
    outside_drm(&["kgsl-3d"]),
];

/// The drivers whose cards take no work, by their names in sysfs and in fdinfo.
///
/// Most such cards are known by what sysfs shows of them, and need no entry. This list decides
/// only where that is too little.
pub const DISPLAY_ONLY: &[&str] = &[
    // These can have a render node, and no connector to show what they are. `drm` is Tegra's.
    "drm",
    "evdi",
    "exynos-drm",
    "nv_platform",
    "omapdrm",
    "rockchip-drm",
    "tegra",
    "tegra_udrm",
    // These are for a copy of /sys that has no render nodes, and for /proc without /sys.
    "ast",
    "bochs-drm",
    "cirrus",
    "cirrus-qemu",
    "efi-framebuffer",
    "hibmc-drm",
    "hyperv_drm",
    "mgag200",
    "msm-kms",
    "qxl",
    "simple-framebuffer",
    "simpledrm",
    "udl",
    "vboxvideo",
    "vesa-framebuffer",
    "vgem",
    "vkms",
];

/// The ring names from which a driver can be guessed. The first entry that matches is used.
pub const DISTINCTIVE_RINGS: &[DistinctiveRings] = &[
    DistinctiveRings {
        driver: AMDGPU,
        prefixes: &["gfx_", "comp_", "sdma", "vcn_", "uvd", "vce", "jpeg_dec"],
    },
    DistinctiveRings { driver: "v3d", prefixes: &["v3d_"] },
    DistinctiveRings { driver: "panfrost", prefixes: &["pan_js", "vertex-tiler"] },
    DistinctiveRings { driver: "xe", prefixes: &["rcs", "bcs", "vcs", "vecs", "ccs"] },
    DistinctiveRings { driver: "panthor", prefixes: &["panthor-"] },
    DistinctiveRings { driver: "powervr", prefixes: &["pvr-queue"] },
    DistinctiveRings { driver: "asahi", prefixes: &["asahi"] },
    DistinctiveRings { driver: "amdxdna", prefixes: &["amdxdna"] },
    DistinctiveRings { driver: "nouveau", prefixes: &["nouveau"] },
];

/// The name prefixes of the engines that work without the shaders.
pub const FIXED_FUNCTION_ENGINES: &[&str] =
    &["dma", "sdma", "copy", "bcs", "dec", "enc", "video", "vcs", "vecs", "jpeg", "vpe", "vm-bind"];
