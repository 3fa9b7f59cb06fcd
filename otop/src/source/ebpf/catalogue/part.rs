//! The parts of the kernel that probes depend on, and the modules that those parts are in.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::source::ebpf::schedulers::Scheduler;
use crate::source::files::read_text;

/// A part of the kernel. Its probes are attached together, and it works only if all of them do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The lives of processes: exec, rename and exit.
    Core,
    /// The files and ioctls that all DRM drivers have in common.
    Drm,
    /// The GPU scheduler, which most drivers pass their jobs through.
    Scheduler,
    /// amdgpu's submissions and buffer moves.
    Amdgpu,
    /// The device file through which ROCm uses amdgpu.
    Kfd,
    /// amdgpu's user queues, whose jobs bypass the scheduler.
    UserQueues,
    /// i915's requests and waits.
    I915,
    /// The last totals of i915's clients when they close.
    I915Totals,
    /// xe's jobs.
    Xe,
    /// The last totals of xe's clients when they close.
    XeTotals,
    /// The opens and ioctls of NVIDIA's device files.
    Nvidia,
    /// The error reports of NVIDIA's driver.
    Xids,
}

/// Every part, in the order in which their probes are attached.
pub const ATTACH_ORDER: [Part; 12] = [
    Part::Core,
    Part::Drm,
    Part::Scheduler,
    Part::Amdgpu,
    Part::Kfd,
    Part::UserQueues,
    Part::I915,
    Part::I915Totals,
    Part::Xe,
    Part::XeTotals,
    Part::Nvidia,
    Part::Xids,
];

/// Tells one loading of a module from the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Incarnation {
    /// `/sys/module` does not list it. Either it is not loaded, or it is built into the kernel.
    Unlisted,
    /// Its folder in `/sys/module` gets a new inode each time that it is loaded.
    Listed { inode: u64 },
}

impl Part {
    /// The module that has this part, unless the part is always in the kernel itself.
    pub fn module(self) -> Option<&'static str> {
        match self {
            Self::Core => None,
            Self::Drm => Some("drm"),
            Self::Scheduler if Scheduler::Dkms.is_loaded() => Some(Scheduler::Dkms.module()),
            Self::Scheduler => Some(Scheduler::InTree.module()),
            Self::Amdgpu | Self::Kfd | Self::UserQueues => Some("amdgpu"),
            Self::I915 | Self::I915Totals => Some("i915"),
            Self::Xe | Self::XeTotals => Some("xe"),
            Self::Nvidia | Self::Xids => Some("nvidia"),
        }
    }

    /// Whether the part is neither tried nor shown among the checks while its module is unlisted.
    pub fn is_hidden_without_module(self) -> bool {
        match self {
            Self::Core | Self::Drm | Self::Scheduler | Self::Amdgpu => false,
            Self::Kfd
            | Self::UserQueues
            | Self::I915
            | Self::I915Totals
            | Self::Xe
            | Self::XeTotals
            | Self::Nvidia
            | Self::Xids => true,
        }
    }

    /// Whether only some builds of its driver have the part, so that its absence is no failure.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Kfd | Self::UserQueues | Self::Xids)
    }

    /// Whether its module can be unloaded while its probes are attached. A probe on a tracepoint
    /// prevents that, but the permanent probes of these parts are all kprobes.
    pub fn can_vanish(self) -> bool {
        matches!(self, Self::Drm | Self::Kfd | Self::I915Totals | Self::XeTotals | Self::Nvidia)
    }

    pub fn incarnation(self) -> Incarnation {
        if let Some(folder) = self.module_folder()
            && let Ok(metadata) = folder.metadata()
        {
            Incarnation::Listed { inode: metadata.ino() }
        } else {
            Incarnation::Unlisted
        }
    }

    /// Whether its module is listed, but is not live yet.
    pub fn is_starting(self) -> bool {
        let Some(folder) = self.module_folder() else { return false };
        read_text(&folder.join("initstate")).is_ok_and(|state| state != "live")
    }

    fn module_folder(self) -> Option<PathBuf> {
        Some(Path::new("/sys/module").join(self.module()?))
    }
}
