//! The calls into NVIDIA's driver, and the errors that it reports.

use aya_ebpf::macros::{kprobe, map, raw_tracepoint};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use bytemuck::Zeroable;
use otop_common::maps::{FileUse, Xid};

use crate::files;
use crate::kernel::{Object, now_ns};
use crate::maps::{create, layout};

/// The ioctl through which monitoring tools ask for all their figures.
const NV_ESC_RM_CONTROL: u64 = 0x2a;
const MAX_XIDS: u32 = 64;

/// The errors, by the time at which they were reported. User space takes them out at each tick.
#[map]
static XIDS: HashMap<u64, Xid> = HashMap::with_max_entries(MAX_XIDS, 0);

/// `nvidia_open(inode, file)` and `nvidia_close(inode, file)`
#[kprobe]
pub fn nvidia_open(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let file = Object::from_probe::<1>(&context, layout);
    files::count_compute_call(layout, FileUse::NVIDIA, file, FileUse::OPENS);
    0
}

/// `nvidia_unlocked_ioctl(file, command, argument)`
#[kprobe]
pub fn nvidia_ioctl(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let is_query = files::ioctl_number(&context, layout) == NV_ESC_RM_CONTROL;
    let file = Object::from_probe::<0>(&context, layout);
    let call = if is_query { FileUse::QUERIES } else { FileUse::CHANGES };
    files::count_compute_call(layout, FileUse::NVIDIA, file, call);
    0
}

/// `nvidia_dev_xid(pci_device, code, message)`
#[raw_tracepoint]
pub fn nvidia_xid(context: RawTracePointContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let mut xid = Xid { code: context.arg::<u32>(1).into(), ..Xid::zeroed() };
    let device = Object::from_tracepoint(&context, 0).field(layout.core.pci_device);
    device.follow(layout.core.device_name).copy_string(&mut xid.device);
    create(&XIDS, &now_ns(), &xid);
    0
}
