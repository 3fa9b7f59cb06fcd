//! Tests of the BTF reader, on files that are put together by hand.

use super::*;

const KERNEL_STRINGS: &[u8] = b"\0fence\0flags\0error\0";
const MODULE_STRINGS: &[u8] = b"job\0done\0";

// The offsets of those strings. The module's offsets continue where the kernel's end.
const FENCE: u32 = 1;
const FLAGS: u32 = 7;
const ERROR: u32 = 13;
const JOB: u32 = 19;
const DONE: u32 = 23;

// The ids of the types in `kernel` and `module`.
const INT_ID: u32 = 1;
const FENCE_ID: u32 = 2;
const TYPEDEF_ID: u32 = 3;
const UNION_ID: u32 = 4;

fn file(records: &[Vec<u32>], strings: &[u8]) -> Vec<u8> {
    let words = records.concat();
    let types: &[u8] = bytemuck::cast_slice(&words);
    let magic_and_version = 0x0001_eb9f;
    let header_len = 24;
    let types_len = types.len() as u32;
    let header = [magic_and_version, header_len, 0, types_len, types_len, strings.len() as u32];
    [bytemuck::cast_slice(&header), types, strings].concat()
}

/// One type's record. A member's item is `[name, type id, offset in bits]`, and a constant's item
/// is `[name, value]`.
fn record(name: u32, kind: u32, size_or_type: u32, items: &[&[u32]]) -> Vec<u32> {
    let info = (kind << INFO_KIND_SHIFT) | items.len() as u32;
    [vec![name, info, size_or_type], items.concat()].concat()
}

/// `int; struct fence { int flags; int error; }; typedef struct fence fence_t;`
fn kernel() -> Vec<u8> {
    let size_bytes = 4;
    let width_bits = 32;
    let int = vec![NO_NAME, BTF_KIND_INT << INFO_KIND_SHIFT, size_bytes, width_bits];
    let fence = record(FENCE, BTF_KIND_STRUCT, 8, &[&[FLAGS, INT_ID, 0], &[ERROR, INT_ID, 32]]);
    let typedef = record(NO_NAME, BTF_KIND_TYPEDEF, FENCE_ID, &[]);
    file(&[int, fence, typedef], KERNEL_STRINGS)
}

/// `struct job { int flags; union { fence_t done; }; }`
fn module() -> Vec<u8> {
    let union = record(NO_NAME, BTF_KIND_UNION, 8, &[&[DONE, TYPEDEF_ID, 0]]);
    let job = record(JOB, BTF_KIND_STRUCT, 16, &[&[FLAGS, INT_ID, 0], &[NO_NAME, UNION_ID, 64]]);
    file(&[union, job], MODULE_STRINGS)
}

#[test]
fn a_path_leads_through_unions_and_typedefs_into_the_base() {
    let kernel = kernel();
    let module = module();
    let base = Btf::parse(&kernel, None).unwrap();
    let btf = Btf::parse(&module, Some(&base)).unwrap();
    assert_eq!(btf.offset("job.done.error"), Some(12));
    assert_eq!(btf.offset("fence.error"), Some(4));
    assert_eq!(btf.offset("job.error"), None);
    assert_eq!(btf.offset("jo.flags"), None);
}

#[test]
fn a_constant_is_found_by_its_enum_and_its_name() {
    let fence = record(FENCE, BTF_KIND_ENUM, 4, &[&[FLAGS, 3], &[ERROR, 5]]);
    let bytes = file(&[fence], KERNEL_STRINGS);
    let btf = Btf::parse(&bytes, None).unwrap();
    assert_eq!(btf.constant("fence.error"), Some(5));
    assert_eq!(btf.constant("fence.none"), None);
}

#[test]
fn a_cut_file_is_refused_and_a_changed_one_is_survived() {
    let kernel = kernel();
    for at in 0..kernel.len() {
        assert!(Btf::parse(&kernel[..at], None).is_none());
        for byte in [0, 2, 3, 0xff] {
            let mut changed = kernel.clone();
            changed[at] = byte;
            let found = Btf::parse(&changed, None).and_then(|btf| btf.offset("fence.none"));
            assert_eq!(found, None);
        }
    }
}

#[test]
fn the_search_of_a_struct_that_contains_itself_many_times_ends() {
    let own_id = 1;
    let itself: &[u32] = &[NO_NAME, own_id, 0];
    let bytes = file(&[record(FENCE, BTF_KIND_STRUCT, 8, &[itself; 8])], KERNEL_STRINGS);
    assert_eq!(Btf::parse(&bytes, None).unwrap().offset("fence.error"), None);
}
