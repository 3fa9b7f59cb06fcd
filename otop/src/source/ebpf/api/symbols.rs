//! Where a library has the functions that are probed.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::{Architecture, Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use otop_common::signature::{OwnCode, Signature};

use super::convention::REGISTERS;
use super::functions::{self, FunctionGroup};
use super::prologue;

/// The endings that are tried on each name. All but the first are for the variants of a function
/// that use per-thread default streams.
const NAME_ENDINGS: [&str; 4] = ["", "_ptsz", "_ptds", "_spt"];
/// HIP has had this function since version 6, which changed some of its structs.
const SIGN_OF_HIP_6: &str = "hipGetDevicePropertiesR0600";

/// A function that is to be probed.
pub struct Function {
    /// One of the constants in [`otop_common::api::effect`].
    pub effect: u8,
    /// Stands for the function's name, and is the same in every library.
    pub name_number: u16,
    pub signature: Signature,
}

/// A function that a library exports. Its places are offsets in the library's file.
struct Export {
    offset: u64,
    size: u64,
    /// The segment that the function is in.
    segment: Range<u64>,
}

/// The functions to probe in a library, by the offsets of their probes in its file. If a function
/// has two names, they share an offset, so it is probed only once. `None` if the file is not a 64-bit
/// library.
pub fn find(library: &File) -> Option<BTreeMap<u64, Function>> {
    Some(find_by_name(library)?.into_values().collect())
}

/// The name of each function that otop probes in a library of CUDA or HIP, and the offset of its
/// probe in the file. `None` if the file is not a 64-bit library.
pub fn probed_offsets(library: &File) -> Option<BTreeMap<String, u64>> {
    let found = find_by_name(library)?;
    Some(found.into_iter().map(|(name, (offset, _))| (name, offset)).collect())
}

fn find_by_name(library: &File) -> Option<BTreeMap<String, (u64, Function)>> {
    let cache = ReadCache::new(library);
    let file = object::File::parse(&cache).ok()?;
    if !file.is_64() {
        return None;
    }
    let mut exports = HashMap::new();
    for symbol in file.dynamic_symbols() {
        let is_code = symbol.is_definition() && symbol.kind() == SymbolKind::Text;
        if is_code
            && let Ok(name) = symbol.name()
            && let Some(export) = file.segments().find_map(|segment| locate(&symbol, &segment))
        {
            exports.insert(name, export);
        }
    }

    let mut found = BTreeMap::new();
    let wanted = names(exports.contains_key(SIGN_OF_HIP_6));
    for (name_number, (name, group)) in (0..).zip(wanted) {
        let Some(export) = exports.get(name.as_str()) else { continue };
        let mut offset = export.offset;
        if file.architecture() == Architecture::X86_64 {
            offset += cheapest_offset(library, export);
        }
        let mut signature = Signature { registers: REGISTERS, ..group.signature };
        // Some of HIP's functions do their work by calling others that are probed too.
        if !name.starts_with("cu") {
            signature.own_code = code_around(offset, &export.segment).unwrap_or(signature.own_code);
        }
        found.insert(name, (offset, Function { effect: group.effect, name_number, signature }));
    }
    Some(found)
}

/// Every name that is looked for, always in the same order.
fn names(is_hip_6_or_later: bool) -> Vec<(String, &'static FunctionGroup)> {
    let by_version = if is_hip_6_or_later { functions::HIP_FROM_6 } else { functions::HIP_5 };
    let mut names = Vec::new();
    for group in functions::CUDA.iter().chain(functions::HIP).chain(by_version) {
        for name in group.names {
            for ending in NAME_ENDINGS {
                names.push((format!("{name}{ending}"), group));
            }
        }
    }
    names
}

/// Where in the file a function is, if it is in this segment.
fn locate<'data>(
    symbol: &impl ObjectSymbol<'data>,
    segment: &impl ObjectSegment<'data>,
) -> Option<Export> {
    let (start, length) = segment.file_range();
    let offset_in_segment = symbol.address().checked_sub(segment.address())?;
    let end = start.checked_add(length)?;
    if offset_in_segment >= length {
        return None;
    }
    Some(Export { offset: start + offset_in_segment, size: symbol.size(), segment: start..end })
}

fn cheapest_offset(library: &File, export: &Export) -> u64 {
    let mut buffer = [0; prologue::LENGTH];
    // The bytes past a short function's end are not its code.
    let code = &mut buffer[..export.size.min(prologue::LENGTH as u64) as usize];
    match library.read_exact_at(code, export.offset) {
        Ok(()) => prologue::cheapest_offset(code) as u64,
        Err(_) => 0,
    }
}

fn code_around(offset: u64, segment: &Range<u64>) -> Option<OwnCode> {
    Some(OwnCode {
        before: offset.checked_sub(segment.start)?.try_into().ok()?,
        after: segment.end.checked_sub(offset)?.try_into().ok()?,
    })
}
