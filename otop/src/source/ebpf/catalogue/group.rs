//! The groups in which probes are attached, and the kernel module that each group needs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::source::ebpf::schedulers::Scheduler;
use crate::source::files::read_text;

/// The probes on one feature of the kernel or of a driver. They are attached together, and the
/// group works only if all of its permanent probes do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProbeGroup {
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

/// Every group, in the order in which their probes are attached.
pub const ATTACH_ORDER: [ProbeGroup; 12] = [
    ProbeGroup::Core,
    ProbeGroup::Drm,
    ProbeGroup::Scheduler,
    ProbeGroup::Amdgpu,
    ProbeGroup::Kfd,
    ProbeGroup::UserQueues,
    ProbeGroup::I915,
    ProbeGroup::I915Totals,
    ProbeGroup::Xe,
    ProbeGroup::XeTotals,
    ProbeGroup::Nvidia,
    ProbeGroup::Xids,
];

/// Identifies one load of a module, so that otop notices when the module is loaded again.
#[derive(Clone, Copy, PartialEq)]
pub enum Incarnation {
    /// `/sys/module` does not list the module. It is not loaded, or it is built into the kernel.
    Unlisted,
    /// The module's folder in `/sys/module` gets a new inode each time that the module is loaded.
    Listed { inode: u64 },
}

impl ProbeGroup {
    /// The module that the group's probes attach to. `None` if their targets are always built in.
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

    /// Whether otop ignores the group while its module is unlisted. An ignored group is not
    /// attached, and has no checks.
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

    /// Whether only some builds of the driver have the group's targets. If such a group cannot be
    /// attached, its checks say "off" and not "failed".
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Kfd | Self::UserQueues | Self::Xids)
    }

    /// Whether the module can be unloaded while the group is attached. A probe on a tracepoint
    /// keeps its module loaded, but a kprobe does not. These groups' permanent probes are all
    /// kprobes.
    pub fn can_be_unloaded(self) -> bool {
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

    /// Whether the group's module is listed, but is not live yet.
    pub fn is_starting(self) -> bool {
        let Some(folder) = self.module_folder() else { return false };
        read_text(&folder.join("initstate")).is_ok_and(|state| state != "live")
    }

    fn module_folder(self) -> Option<PathBuf> {
        Some(Path::new("/sys/module").join(self.module()?))
    }
}
