//! Reads the arguments of one call, from the places that its [`Signature`] names.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::generated::{bpf_get_attach_cookie, bpf_probe_read_user};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use bytemuck::Pod;
use otop_common::api::Cookie;
use otop_common::signature::{Place, Signature, WORD_BYTES};

use crate::kernel::Object;
use crate::maps::find;

/// The signature of each probed function, by its cookie. The loader sets the map's size.
#[map]
static SIGNATURES: HashMap<u64, Signature> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

pub struct Call {
    pub cookie: Cookie,
    pub signature: &'static Signature,
    /// The thread's `pt_regs`. They are read like any other kernel memory, because the verifier
    /// allows only constant offsets into a context.
    registers: Object,
}

impl Call {
    /// The call that a uprobe with this context is in.
    #[inline(always)]
    pub fn of(context: *mut c_void) -> Option<Self> {
        // SAFETY: the context is the program's own.
        let cookie = unsafe { bpf_get_attach_cookie(context) };
        Some(Self {
            signature: find(&SIGNATURES, &cookie)?,
            cookie: bytemuck::cast(cookie),
            registers: Object::at(context as u64),
        })
    }

    /// Where the kernel keeps the register of a place.
    #[inline(always)]
    pub fn saved_register(&self, place: &Place) -> Object {
        self.registers.field(u32::from(place.register) * u32::from(WORD_BYTES))
    }

    /// The address of a place in the process's memory, or 0 for any other place.
    #[inline(always)]
    pub fn address_of(&self, place: &Place) -> u64 {
        if place.source != Place::IN_MEMORY {
            return 0;
        }
        self.saved_register(place).read::<u64>(0).wrapping_add(place.offset.into())
    }

    /// `None` if the place does not exist, or is in memory that cannot be read.
    #[inline(always)]
    pub fn read(&self, place: &Place) -> Option<u64> {
        let mut value = 0;
        self.read_into(place, &mut value).then_some(value)
    }

    /// This is apart from [`Self::read`] because a BPF function can return only one word.
    #[inline(never)]
    fn read_into(&self, place: &Place, value: &mut u64) -> bool {
        let is_read = match place.source {
            Place::IN_REGISTER => {
                *value = self.saved_register(place).read(0);
                true
            }
            Place::IN_MEMORY => {
                let size = if place.is_narrow == 0 { size_of::<u64>() } else { size_of::<u32>() };
                // Both machines are little-endian, so a narrow number fills the low half.
                read_user_bytes(self.address_of(place), &mut bytemuck::bytes_of_mut(value)[..size])
            }
            _ => false,
        };
        // A branch here would make the verifier walk all that follows once for each width.
        *value &= u64::MAX >> (u32::BITS * u32::from(place.is_narrow & 1));
        is_read
    }

    /// As [`Self::read`], but a place that does not exist gives 1.
    #[inline(always)]
    pub fn factor(&self, place: &Place) -> Option<u64> {
        if place.exists() { self.read(place) } else { Some(1) }
    }

    /// How many rows the call allocates or copies, in all layers together.
    #[inline(always)]
    pub fn rows(&self) -> Option<u64> {
        Some(self.factor(&self.signature.height)?.wrapping_mul(self.factor(&self.signature.depth)?))
    }

    /// Whether the library itself made this call, for another that has been counted.
    #[inline(always)]
    pub fn is_from_own_library(&self) -> bool {
        let Signature { own_code, registers, .. } = self.signature;
        if own_code.after == 0 {
            return false;
        }
        let Some(here) = self.read(&registers.instruction_pointer) else { return false };
        let Some(caller) = self.read(&registers.return_address) else { return false };
        let start = here.wrapping_sub(own_code.before.into());
        let end = here.wrapping_add(own_code.after.into());
        (start..end).contains(&caller)
    }
}

/// Reads the memory of the running process. This fails if the page is not in RAM.
#[inline(always)]
pub fn read_user<T: Pod>(address: u64) -> Option<T> {
    let mut value = T::zeroed();
    read_user_into(address, &mut value).then_some(value)
}

/// As [`read_user`], for a value that is too large to move. Returns whether it was read.
#[inline(always)]
pub fn read_user_into<T: Pod>(address: u64, value: &mut T) -> bool {
    read_user_bytes(address, bytemuck::bytes_of_mut(value))
}

#[inline(always)]
pub fn read_user_bytes(address: u64, bytes: &mut [u8]) -> bool {
    let source = address as *const _;
    // SAFETY: the helper survives any address, and writes only the bytes that it is given.
    unsafe { bpf_probe_read_user(bytes.as_mut_ptr().cast(), bytes.len() as u32, source) == 0 }
}
