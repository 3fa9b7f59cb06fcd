//! Reading the kernel's memory and clock.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as helpers;

/// A kernel object, by its address. A failed read gives zeros.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Object(pub u64);

impl Object {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper has no preconditions.
        Self(unsafe { helpers::bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn at(self, offset: u32) -> Self {
        Self(self.0.wrapping_add(offset.into()))
    }

    #[inline(always)]
    pub fn read<T: bytemuck::Pod>(self, offset: u32) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        let source = self.at(offset).0 as *const _;
        // SAFETY: the helper survives any address, and always fills the value.
        unsafe {
            helpers::bpf_probe_read_kernel(
                value.as_mut_ptr().cast(),
                size_of::<T>() as u32,
                source,
            );
            value.assume_init()
        }
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    /// Neighbours take one call of the helper.
    #[inline(always)]
    pub fn follow_both(self, first: u32, second: u32) -> [Self; 2] {
        let [one, other] = if second == first + 8 {
            self.read(first)
        } else {
            [self.read(first), self.read(second)]
        };
        [Self(one), Self(other)]
    }

    /// Copies the C string at this address, cut to fit.
    #[inline(always)]
    pub fn copy_string<const N: usize>(self, to: &mut [u8; N]) {
        // SAFETY: the helper survives any address, and writes at most N bytes.
        unsafe {
            helpers::bpf_probe_read_kernel_str(
                to.as_mut_ptr().cast(),
                N as u32,
                self.0 as *const _,
            );
        }
    }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helpers::bpf_ktime_get_ns() }
}
