//! Works out a copy's direction and size from its arguments.

use core::hint::black_box;

use bytemuck::Zeroable;
use otop_common::api::ThreadState;
use otop_common::api::effect::{
    COPY_ANY_WAY, COPY_BY_KIND, COPY_BY_TYPES, COPY_ON_DEVICE, COPY_TO_DEVICE, COPY_TO_HOST,
};
use otop_common::signature::{BoxCopy, BoxOperand, Place, shape};

use super::call::{Call, read_user_bytes, read_user_into};

/// The values of `hipMemcpyKind` that give a direction.
const HIP_HOST_TO_HOST: u64 = 0;
const HIP_HOST_TO_DEVICE: u64 = 1;
const HIP_DEVICE_TO_HOST: u64 = 2;
const HIP_DEVICE_TO_DEVICE: u64 = 3;
const HIP_DEVICE_TO_DEVICE_NO_CU: u64 = 1024;

// The verifier walks every round of a loop, so a batch can have at most 8,191 sizes or 255 boxes. A
// longer one counts as a copy of unknown size.
const SIZES_IN_A_READ: usize = 32;
const MOST_READS_OF_SIZES: u64 = 256;
const MOST_BOXES: u64 = 256;

#[derive(Clone, Copy)]
enum Side {
    Host,
    Gpu,
    Either,
}

#[inline(always)]
pub fn count(call: &Call, state: &mut ThreadState) {
    // The size comes first, or the verifier would walk its loops once for each direction.
    let size = size(call);
    let Some(direction) = direction(call) else { return };
    // `black_box` keeps the bounds check on the index itself, where the verifier needs it.
    let Some(total) = state.totals.bytes.get_mut(black_box(usize::from(direction))) else { return };
    match size {
        Some(bytes) => *total = total.wrapping_add(bytes),
        None => state.unsized_copies += 1,
    }
}

/// An index into `Thread::bytes`, or `None` if the copy does not involve the GPU.
#[inline(always)]
fn direction(call: &Call) -> Option<u8> {
    let signature = call.signature;
    match call.cookie.effect {
        COPY_BY_KIND => match call.read(&signature.kind) {
            Some(HIP_HOST_TO_HOST) => None,
            Some(HIP_HOST_TO_DEVICE) => Some(COPY_TO_DEVICE),
            Some(HIP_DEVICE_TO_HOST) => Some(COPY_TO_HOST),
            Some(HIP_DEVICE_TO_DEVICE | HIP_DEVICE_TO_DEVICE_NO_CU) => Some(COPY_ON_DEVICE),
            _ => Some(COPY_ANY_WAY),
        },
        COPY_BY_TYPES => match (side(call, &signature.from_type), side(call, &signature.to_type)) {
            (Side::Host, Side::Host) => None,
            (Side::Host, Side::Gpu) => Some(COPY_TO_DEVICE),
            (Side::Gpu, Side::Host) => Some(COPY_TO_HOST),
            (Side::Gpu, Side::Gpu) => Some(COPY_ON_DEVICE),
            _ => Some(COPY_ANY_WAY),
        },
        fixed => Some(fixed),
    }
}

#[inline(always)]
fn side(call: &Call, memory_type: &Place) -> Side {
    let types = &call.signature.memory_types;
    match call.read(memory_type).map(|number| number as u32) {
        Some(number) if number == types.host => Side::Host,
        Some(number) if number == types.device || number == types.array => Side::Gpu,
        _ => Side::Either,
    }
}

/// The bytes that the call copies, or `None` if its arguments do not tell.
#[inline(always)]
fn size(call: &Call) -> Option<u64> {
    let signature = call.signature;
    if signature.shape == shape::SINGLE {
        for array in &signature.arrays {
            // Only the library knows how large an array's elements are.
            if array.exists() && call.read(array)? != 0 {
                return None;
            }
        }
        return Some(call.read(&signature.width)?.wrapping_mul(call.rows()?));
    }
    let list = call.read(&signature.list)?;
    let count = call.factor(&signature.count)?;
    let mut bytes = 0;
    let is_known = if signature.shape == shape::LIST_OF_SIZES {
        add_sizes(list, count, &mut bytes)
    } else {
        add_boxes(list, count, &mut bytes)
    };
    is_known.then_some(bytes)
}

/// Adds up a list of sizes, and returns whether that was all of them.
#[inline(never)]
fn add_sizes(mut address: u64, count: u64, bytes: &mut u64) -> bool {
    let mut sizes = [0u64; SIZES_IN_A_READ];
    // The odd sizes come first, so that no read goes past the end of the list.
    let odd = count % SIZES_IN_A_READ as u64;
    if !read_user_bytes(address, bytemuck::cast_slice_mut(&mut sizes[..odd as usize])) {
        return false;
    }
    address = address.wrapping_add(odd * size_of::<u64>() as u64);
    let full_reads = count / SIZES_IN_A_READ as u64;
    for done in 0..MOST_READS_OF_SIZES {
        for size in &sizes {
            *bytes = bytes.wrapping_add(*size);
        }
        if done == full_reads {
            return true;
        }
        if !read_user_into(address, &mut sizes) {
            return false;
        }
        address = address.wrapping_add(size_of_val(&sizes) as u64);
    }
    false
}

/// Adds up a list of 3D copies, and returns whether that was all of them.
#[inline(never)]
fn add_boxes(mut address: u64, count: u64, bytes: &mut u64) -> bool {
    let mut copy = BoxCopy::zeroed();
    for done in 0..MOST_BOXES {
        if done == count {
            return true;
        }
        let is_in_bytes = read_user_into(address, &mut copy)
            && copy.from.kind == BoxOperand::POINTER
            && copy.to.kind == BoxOperand::POINTER;
        if !is_in_bytes {
            return false;
        }
        *bytes = bytes.wrapping_add(copy.width.wrapping_mul(copy.height).wrapping_mul(copy.depth));
        address = address.wrapping_add(size_of::<BoxCopy>() as u64);
    }
    false
}
