//! Who opens and calls into DRM files. These are kprobes, which the kernel
//! sometimes skips: good for finding clients, approximate for counting.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use otop_common::layout::Layout;
use otop_common::maps::{DRM_COMMAND_BASE, FileKey, FileUse};

use crate::kernel::Object;
use crate::maps::{FILES, add, create, find, layout, zeros};
use crate::processes;

/// The first two arguments' places in `pt_regs`, in words.
const X86_64_ARGUMENTS: [usize; 2] = [14, 13];
const ARM64_ARGUMENTS: [usize; 2] = [0, 1];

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
fn first_use(layout: &Layout, key: &FileKey, minor: Object) -> Option<&'static mut FileUse> {
    processes::introduce_current(layout, &key.process);
    let entry = create(&FILES, key, zeros()?)?;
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
        let key = FileKey { process: processes::current(layout), file: FileKey::OPENED };
        first_use(layout, &key, Object(argument::<0>(&context, layout)));
    }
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
    let entry = find(&FILES, &key).or_else(|| {
        let minor = file.follow(layout.drm.file_private).follow(layout.drm.file_minor);
        first_use(layout, &key, minor)
    })?;
    // Hidden from the optimiser, so that the check and the index use one register.
    let index = core::hint::black_box(number.wrapping_sub(DRM_COMMAND_BASE.into()));
    add(entry.calls.get_mut(index as usize)?, 1);
    Some(())
}
