//! Who opens and calls into the GPUs' files. These are kprobes, which the kernel
//! sometimes skips: good for finding clients, approximate for counting.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use otop_common::layout::Layout;
use otop_common::maps::{DRM_COMMAND_BASE, FileKey, FileUse};

use crate::kernel::Object;
use crate::maps::{FILES, add, find, insert, layout, zeros};
use crate::processes;

/// The first arguments' places in `pt_regs`, in words.
const X86_64_ARGUMENTS: [usize; 4] = [14, 13, 12, 11];
const ARM64_ARGUMENTS: [usize; 4] = [0, 1, 2, 3];
const DRM_MINOR_ACCEL: u32 = 32;
const MINOR_MASK: u32 = 0xf_ffff;
/// NVIDIA's ioctl for everything that monitors ask.
const NV_ESC_RM_CONTROL: u64 = 0x2a;

/// One object serves both architectures, and the verifier wants constant
/// offsets, so this reads both places and keeps one.
#[inline(always)]
pub fn argument<const N: usize>(context: &ProbeContext, layout: &Layout) -> u64 {
    let registers = context.as_ptr().cast::<u64>();
    // SAFETY: both places lie within `pt_regs` on both architectures.
    let (x86_64, arm64) = unsafe {
        (
            registers.add(X86_64_ARGUMENTS[N]).read_volatile(),
            registers.add(ARM64_ARGUMENTS[N]).read_volatile(),
        )
    };
    if layout.arm64 == 0 { x86_64 } else { arm64 }
}

#[inline(always)]
pub fn entry(layout: &Layout, key: &FileKey, kind: u32) -> Option<&'static mut FileUse> {
    find(&FILES, &key.digest()).or_else(|| {
        processes::introduce_current(layout, &key.process);
        let entry = insert(&FILES, &key.digest(), zeros()?)?;
        (entry.kind, entry.key) = (kind, *key);
        Some(entry)
    })
}

#[inline(always)]
fn first_use(
    layout: &Layout,
    key: &FileKey,
    kind: u32,
    minor: Object,
) -> Option<&'static mut FileUse> {
    let entry = entry(layout, key, kind)?;
    let drm = minor.follow(layout.drm.minor_drm);
    let (device, driver) = (drm.follow(layout.drm.drm_device), drm.follow(layout.drm.drm_driver));
    device.follow(layout.core.device_name).copy_string(&mut entry.device);
    driver.follow(layout.drm.driver_name).copy_string(&mut entry.driver);
    Some(entry)
}

/// `drm_file_alloc(minor)`
#[kprobe]
pub fn file_open(context: ProbeContext) -> u32 {
    if let Some(layout) = layout() {
        let minor = Object(argument::<0>(&context, layout));
        let is_accel = minor.read::<u32>(layout.drm.minor_type) == DRM_MINOR_ACCEL;
        let key = FileKey { process: processes::current(layout), file: minor.0 };
        first_use(
            layout,
            &key,
            if is_accel { FileUse::ACCEL_OPEN } else { FileUse::DRM_OPEN },
            minor,
        );
    }
    0
}

#[inline(always)]
fn visit(layout: &Layout, kind: u32, file: Object, what: usize) -> Option<()> {
    let minor =
        file.follow(layout.core.file_inode).read::<u32>(layout.core.inode_device) & MINOR_MASK;
    let key = FileKey {
        process: processes::current(layout),
        file: u64::from(kind) << 32 | u64::from(minor),
    };
    let entry = entry(layout, &key, kind)?;
    entry.minor = minor;
    add(entry.calls.get_mut(what)?, 1);
    Some(())
}

/// `nvidia_open(inode, file)`, and likewise `nvidia_close`
#[kprobe]
pub fn nvidia_open(context: ProbeContext) -> u32 {
    layout().and_then(|layout| {
        visit(layout, FileUse::NVIDIA, Object(argument::<1>(&context, layout)), FileUse::OPENS)
    });
    0
}

/// `nvidia_unlocked_ioctl(file, command, argument)`
#[kprobe]
pub fn nvidia_ioctl(context: ProbeContext) -> u32 {
    let Some(layout) = layout() else { return 0 };
    let is_query = argument::<1>(&context, layout) & 0xff == NV_ESC_RM_CONTROL;
    visit(
        layout,
        FileUse::NVIDIA,
        Object(argument::<0>(&context, layout)),
        if is_query { FileUse::QUERIES } else { FileUse::CHANGES },
    );
    0
}

/// `kfd_open(inode, file)`
#[kprobe]
pub fn kfd_open(context: ProbeContext) -> u32 {
    layout().and_then(|layout| {
        visit(layout, FileUse::KFD, Object(argument::<1>(&context, layout)), FileUse::OPENS)
    });
    0
}

/// `kfd_ioctl(file, command, argument)`
#[kprobe]
pub fn kfd_ioctl(context: ProbeContext) -> u32 {
    layout().and_then(|layout| {
        visit(layout, FileUse::KFD, Object(argument::<0>(&context, layout)), FileUse::CHANGES)
    });
    0
}

/// `drm_ioctl(file, command, argument)`
#[kprobe]
pub fn file_ioctl(context: ProbeContext) -> u32 {
    count_call(&context);
    0
}

#[inline(always)]
fn count_call(context: &ProbeContext) -> Option<()> {
    let layout = layout()?;
    let file = Object(argument::<0>(context, layout));
    let number = argument::<1>(context, layout) & 0xff;
    let key = FileKey { process: processes::current(layout), file: file.0 };
    let entry = find(&FILES, &key.digest()).or_else(|| {
        let minor = file.follow(layout.drm.file_private).follow(layout.drm.file_minor);
        first_use(layout, &key, FileUse::DRM_CALLS, minor)
    })?;
    // Hidden from the optimiser, so that the check and the index use one register.
    let index = core::hint::black_box(number.wrapping_sub(DRM_COMMAND_BASE.into()));
    add(entry.calls.get_mut(index as usize)?, 1);
    Some(())
}
