//! Reads the kernel's memory, a probe's arguments and the clock.

use core::mem::MaybeUninit;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use bytemuck::Pod;
use otop_common::layout::Layout;

pub const POINTER_SIZE: u32 = 8;

/// Where `pt_regs` has a function's first arguments, counted in words.
const X86_64_ARGUMENTS: [usize; 4] = [14, 13, 12, 11];
const ARM64_ARGUMENTS: [usize; 4] = [0, 1, 2, 3];

/// The address of something in the kernel's memory. Any address is safe to read, because a failed
/// read gives zeros. The offsets that its methods take are in bytes, and most come from [`Layout`].
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Object {
    pub address: u64,
}

impl Object {
    pub const NULL: Self = Self::at(0);

    #[inline(always)]
    pub const fn at(address: u64) -> Self {
        Self { address }
    }

    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper has no preconditions.
        Self::at(unsafe { helpers::bpf_get_current_task() })
    }

    /// What an argument of a tracepoint points to. The first is number 0.
    #[inline(always)]
    pub fn from_tracepoint(context: &RawTracePointContext, argument: usize) -> Self {
        Self::at(context.arg(argument))
    }

    /// What an argument of a probed function points to. The first is number 0.
    #[inline(always)]
    pub fn from_probe<const ARGUMENT: usize>(context: &ProbeContext, layout: &Layout) -> Self {
        Self::at(argument::<ARGUMENT>(context, layout))
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.address == 0
    }

    /// The part of this object that begins at an offset.
    #[inline(always)]
    pub fn field(self, offset: u32) -> Self {
        Self::at(self.address.wrapping_add(offset.into()))
    }

    /// The object that contains this one at an offset, like the kernel's `container_of`.
    #[inline(always)]
    pub fn container(self, offset: u32) -> Self {
        Self::at(self.address.wrapping_sub(offset.into()))
    }

    #[inline(always)]
    pub fn read<T: Pod>(self, offset: u32) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        let size = size_of::<T>() as u32;
        let source = self.field(offset).address as *const _;
        // SAFETY: the helper survives any address, and always fills the value.
        unsafe {
            helpers::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size, source);
            value.assume_init()
        }
    }

    /// The object that the pointer at an offset points to.
    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self::at(self.read(offset))
    }

    /// Follows two pointers of this object. If they are neighbours, one read gets both.
    #[inline(always)]
    pub fn follow_both(self, first_offset: u32, second_offset: u32) -> [Self; 2] {
        let [first, second] = if second_offset == first_offset + POINTER_SIZE {
            self.read(first_offset)
        } else {
            [self.read(first_offset), self.read(second_offset)]
        };
        [Self::at(first), Self::at(second)]
    }

    /// Copies the C string at this address, cut to fit.
    #[inline(always)]
    pub fn copy_string<const N: usize>(self, to: &mut [u8; N]) {
        let source = self.address as *const _;
        // SAFETY: the helper survives any address, and writes at most N bytes.
        unsafe { helpers::bpf_probe_read_kernel_str(to.as_mut_ptr().cast(), N as u32, source) };
    }
}

/// Returns an argument of the function that a kprobe or uprobe is on. The first is number 0.
///
/// One object file serves both architectures, and the verifier allows only constant offsets
/// into the context. So this reads the register that each architecture uses, and then picks one.
#[inline(always)]
pub fn argument<const N: usize>(context: &ProbeContext, layout: &Layout) -> u64 {
    let registers = context.as_ptr().cast::<u64>();
    // SAFETY: this place lies within `pt_regs` on both architectures.
    let on_x86_64 = unsafe { registers.add(X86_64_ARGUMENTS[N]).read_volatile() };
    // SAFETY: so does this one.
    let on_arm64 = unsafe { registers.add(ARM64_ARGUMENTS[N]).read_volatile() };
    if layout.arm64 == 0 { on_x86_64 } else { on_arm64 }
}

/// Reads `CLOCK_MONOTONIC`.
#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helpers::bpf_ktime_get_ns() }
}
