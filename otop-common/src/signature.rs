//! Where the probes find the figures of a call into CUDA or HIP.
//!
//! User space knows each function's arguments, and how this machine passes them. It gives the
//! probes a [`Signature`] for every function, so they need to know neither.

use bytemuck::{Pod, Zeroable};

/// The size of a register, and of a slot on the stack.
pub const WORD_BYTES: u8 = 8;

/// Where one number is at the start of a call.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Place {
    /// [`Self::NOWHERE`], [`Self::IN_REGISTER`] or [`Self::IN_MEMORY`].
    pub source: u8,
    /// The register's position in `pt_regs`, counted in words.
    pub register: u8,
    /// For a number in memory: how many bytes it lies past the address in the register.
    pub offset: u8,
    /// 1 for a number of 32 bits, and 0 for one of 64.
    pub is_narrow: u8,
}

impl Place {
    pub const NOWHERE: u8 = 0;
    pub const IN_REGISTER: u8 = 1;
    pub const IN_MEMORY: u8 = 2;

    /// Stands for a number that the function does not have.
    pub const NONE: Self = Self { source: Self::NOWHERE, register: 0, offset: 0, is_narrow: 0 };

    pub const fn register(register: u8) -> Self {
        Self { source: Self::IN_REGISTER, register, ..Self::NONE }
    }

    pub const fn memory(register: u8, offset: u8) -> Self {
        Self { source: Self::IN_MEMORY, register, offset, is_narrow: 0 }
    }

    /// The same place, for an `int` or an `enum`.
    pub const fn narrow(self) -> Self {
        Self { is_narrow: 1, ..self }
    }

    pub const fn exists(self) -> bool {
        self.source != Self::NOWHERE
    }
}

/// How a copy gives its size.
pub mod shape {
    /// It is `width` times `height` times `depth`.
    pub const SINGLE: u32 = 0;
    /// `list` points at `count` sizes.
    pub const LIST_OF_SIZES: u32 = 1;
    /// `list` points at `count` of [`BoxCopy`](super::BoxCopy).
    pub const LIST_OF_BOXES: u32 = 2;
}

/// The figures of one function in one library. A number that it lacks is [`Place::NONE`].
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Signature {
    /// One of the constants in [`shape`].
    pub shape: u32,
    /// The bytes in one row.
    pub width: Place,
    pub height: Place,
    pub depth: Place,
    pub list: Place,
    /// How many copies the list has, or how many kernels the call launches. Without it, one.
    pub count: Place,
    /// Where an allocation leaves the padded size of its rows. It is read after the call.
    pub pitch: Place,
    /// A copy's `hipMemcpyKind`.
    pub kind: Place,
    /// The types of memory that a copy reads and writes.
    pub from_type: Place,
    pub to_type: Place,
    pub memory_types: MemoryTypes,
    /// Handles of arrays. If either is set, `width` counts elements, and not bytes.
    pub arrays: [Place; 2],
    pub registers: Registers,
    pub own_code: OwnCode,
}

impl Signature {
    /// For a function that is only counted.
    // SAFETY: it holds only integers.
    pub const NONE: Self = unsafe { core::mem::zeroed() };
}

/// The numbers by which a library names the types of memory. Any other type may be on either side.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct MemoryTypes {
    pub host: u32,
    pub device: u32,
    pub array: u32,
}

/// What is in the same place in every call on one machine.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Registers {
    pub instruction_pointer: Place,
    pub stack_pointer: Place,
    pub return_address: Place,
    /// The function's status, once it has returned.
    pub result: Place,
}

/// How far the library's code reaches on each side of the probe, in bytes. A call from there is
/// part of another call. Both are 0 if the library never calls its own exported functions.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct OwnCode {
    pub before: u32,
    pub after: u32,
}

/// One copy in a batch of 3D copies. `CUDA_MEMCPY3D_BATCH_OP` and `hipMemcpy3DBatchOp` both begin
/// like this.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BoxCopy {
    pub from: BoxOperand,
    pub to: BoxOperand,
    /// In bytes if both operands are pointers, and otherwise in an array's elements.
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub flags: [u32; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BoxOperand {
    pub kind: u32,
    pub rest: [u32; 9],
}

impl BoxOperand {
    pub const POINTER: u32 = 1;
}
