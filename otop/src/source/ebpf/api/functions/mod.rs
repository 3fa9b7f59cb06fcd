//! The functions of CUDA and HIP that are probed, and where their arguments say what they do.
//!
//! `tests/cli/calls.rs` lists the functions that are left out, with the reasons.

mod cuda;
mod hip;

use otop_common::api::effect;
use otop_common::signature::{MemoryTypes, Place, Signature, shape};

use super::convention::{argument, behind};
pub use cuda::CUDA;
pub use hip::{HIP, HIP_5, HIP_FROM_6};

/// Functions that are counted in the same way.
pub struct FunctionGroup {
    /// One of the constants in [`effect`].
    pub effect: u8,
    pub signature: Signature,
    pub names: Names,
}

type Names = &'static [&'static str];

const fn group(effect: u8, signature: Signature, names: Names) -> FunctionGroup {
    FunctionGroup { effect, signature, names }
}

/// Functions whose arguments do not matter.
const fn counted(effect: u8, names: Names) -> FunctionGroup {
    group(effect, Signature::NONE, names)
}

/// For a function that has its size in one argument.
const fn bytes_in(number: usize) -> Signature {
    Signature { width: argument(number), ..Signature::NONE }
}

/// A field of the struct that the first argument points at.
const fn field(offset: u8) -> Place {
    behind(0, offset)
}

/// `(list, devices, ...)` launches one kernel on each device.
const ON_SEVERAL_DEVICES: Signature = Signature { count: argument(1).narrow(), ..Signature::NONE };

/// `(pointer, pitch, width, height, ...)`
const PITCHED: Signature = Signature { pitch: behind(1, 0), height: argument(3), ..bytes_in(2) };

/// `(destinations, sources, sizes, count, ...)`
const BATCH: Signature = Signature {
    shape: shape::LIST_OF_SIZES,
    list: argument(2),
    count: argument(3),
    ..Signature::NONE
};

/// `(count, copies, ...)`
const BATCH_3D: Signature = Signature {
    shape: shape::LIST_OF_BOXES,
    count: argument(0),
    list: argument(1),
    ..Signature::NONE
};

/// Copies that take a `CUDA_MEMCPY2D` or a `hip_Memcpy2D`, which have the same fields.
const fn described_2d(memory_types: MemoryTypes, names: Names) -> FunctionGroup {
    let signature = Signature {
        from_type: field(16).narrow(),
        to_type: field(72).narrow(),
        memory_types,
        width: field(112),
        height: field(120),
        ..Signature::NONE
    };
    group(effect::COPY_BY_TYPES, signature, names)
}
