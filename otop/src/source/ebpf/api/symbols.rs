//! The functions of CUDA and HIP that are probed, and where a library has them.

use std::collections::BTreeMap;
use std::fs::File;

use object::{Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use otop_common::api::effect;

/// The endings that are tried on each name. All but the first are for the variants of a function
/// that use per-thread default streams.
const NAME_ENDINGS: [&str; 4] = ["", "_ptsz", "_ptds", "_spt"];

/// Functions that are counted in the same way.
struct FunctionGroup {
    effect: u8,
    names: &'static [&'static str],
}

const FUNCTIONS: &[FunctionGroup] = &[
    FunctionGroup {
        effect: effect::LAUNCH,
        names: &["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"],
    },
    FunctionGroup { effect: effect::GRAPH_LAUNCH, names: &["cuGraphLaunch", "hipGraphLaunch"] },
    FunctionGroup {
        effect: effect::SYNC,
        names: &[
            "cuStreamSynchronize",
            "cuEventSynchronize",
            "cuCtxSynchronize",
            "cuCtxSynchronize_v2",
        ],
    },
    FunctionGroup {
        effect: effect::ALLOCATE,
        names: &[
            "cuMemAlloc_v2",
            "cuMemAllocManaged",
            "cuMemAllocAsync",
            "cuMemAllocFromPoolAsync",
            "cuMemCreate",
        ],
    },
    FunctionGroup {
        effect: effect::FREE,
        names: &["cuMemFree_v2", "cuMemFreeAsync", "cuMemRelease"],
    },
    FunctionGroup {
        effect: effect::COPY_TO_DEVICE,
        names: &["cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoD", "hipMemcpyHtoDAsync"],
    },
    FunctionGroup {
        effect: effect::COPY_TO_HOST,
        names: &["cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoH", "hipMemcpyDtoHAsync"],
    },
    FunctionGroup {
        effect: effect::COPY_ON_DEVICE,
        names: &["cuMemcpyDtoD_v2", "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoD", "hipMemcpyDtoDAsync"],
    },
    FunctionGroup { effect: effect::COPY_ANY_WAY, names: &["cuMemcpy", "cuMemcpyAsync"] },
    FunctionGroup {
        effect: effect::LAUNCH,
        names: &[
            "hipLaunchKernel",
            "hipExtLaunchKernel",
            "hipModuleLaunchKernel",
            "hipExtModuleLaunchKernel",
            "hipLaunchCooperativeKernel",
        ],
    },
    FunctionGroup {
        effect: effect::SYNC,
        names: &["hipStreamSynchronize", "hipEventSynchronize", "hipDeviceSynchronize"],
    },
    FunctionGroup {
        effect: effect::ALLOCATE,
        names: &[
            "hipMalloc",
            "hipMallocManaged",
            "hipMallocAsync",
            "hipMallocFromPoolAsync",
            "hipMemCreate",
        ],
    },
    FunctionGroup { effect: effect::FREE, names: &["hipFree", "hipFreeAsync", "hipMemRelease"] },
    FunctionGroup {
        effect: effect::COPY_BY_KIND,
        names: &["hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream"],
    },
];

/// A function that is to be probed.
#[derive(Clone, Copy)]
pub struct Function {
    /// One of the constants in [`effect`].
    pub effect: u8,
    /// Stands for the function's name, and is the same in every library.
    pub name_number: u16,
}

/// The functions to probe in a library, by their offsets in its file. If a function has two names,
/// they share an offset, so it is probed only once. `None` if the file is not a 64-bit library.
pub fn find(library: &File) -> Option<BTreeMap<u64, Function>> {
    let cache = ReadCache::new(library);
    let file = object::File::parse(&cache).ok()?;
    if !file.is_64() {
        return None;
    }
    let wanted = functions_by_name();
    let mut found = BTreeMap::new();
    for symbol in file.dynamic_symbols() {
        let is_code = symbol.is_definition() && symbol.kind() == SymbolKind::Text;
        if is_code
            && let Ok(name) = symbol.name()
            && let Some(&function) = wanted.get(name)
            && let Some(offset) =
                file.segments().find_map(|segment| offset_in_file(&segment, symbol.address()))
        {
            found.insert(offset, function);
        }
    }
    Some(found)
}

fn functions_by_name() -> BTreeMap<String, Function> {
    let mut functions = BTreeMap::new();
    let mut name_number = 0;
    for group in FUNCTIONS {
        for name in group.names {
            for ending in NAME_ENDINGS {
                let function = Function { effect: group.effect, name_number };
                functions.insert(format!("{name}{ending}"), function);
                name_number += 1;
            }
        }
    }
    functions
}

/// Where in the file an address is, if it is in this segment.
fn offset_in_file<'data>(segment: &impl ObjectSegment<'data>, address: u64) -> Option<u64> {
    let (start, length) = segment.file_range();
    let offset_in_segment = address.checked_sub(segment.address())?;
    if offset_in_segment < length { start.checked_add(offset_in_segment) } else { None }
}
