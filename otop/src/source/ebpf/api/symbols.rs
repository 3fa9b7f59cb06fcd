//! The functions that are probed, and where a library has them.

use std::collections::BTreeMap;
use std::fs::File;

use object::{Object, ObjectSegment, ObjectSymbol, ReadCache};
use otop_common::api::effect::*;

/// Each also with these endings, for per-thread default streams.
const TWINS: [&str; 4] = ["", "_ptsz", "_ptds", "_spt"];

#[rustfmt::skip]
const FUNCTIONS: &[(u8, &[&str])] = &[
    (LAUNCH, &["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"]),
    (GRAPH_LAUNCH, &["cuGraphLaunch", "hipGraphLaunch"]),
    (SYNC, &["cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize", "cuCtxSynchronize_v2"]),
    (ALLOCATE, &["cuMemAlloc_v2", "cuMemAllocManaged", "cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemCreate"]),
    (FREE, &["cuMemFree_v2", "cuMemFreeAsync", "cuMemRelease"]),
    (COPY_TO_DEVICE, &["cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoD", "hipMemcpyHtoDAsync"]),
    (COPY_TO_HOST, &["cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoH", "hipMemcpyDtoHAsync"]),
    (COPY_ON_DEVICE, &["cuMemcpyDtoD_v2", "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoD", "hipMemcpyDtoDAsync"]),
    (COPY_ANY_WAY, &["cuMemcpy", "cuMemcpyAsync"]),
    (LAUNCH, &["hipLaunchKernel", "hipExtLaunchKernel", "hipModuleLaunchKernel", "hipExtModuleLaunchKernel", "hipLaunchCooperativeKernel"]),
    (SYNC, &["hipStreamSynchronize", "hipEventSynchronize", "hipDeviceSynchronize"]),
    (ALLOCATE, &["hipMalloc", "hipMallocManaged", "hipMallocAsync", "hipMallocFromPoolAsync", "hipMemCreate"]),
    (FREE, &["hipFree", "hipFreeAsync", "hipMemRelease"]),
    (COPY_BY_KIND, &["hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream"]),
];

/// By offset in the file, so that two names of one function count once: its effect, and a number for its name.
pub fn find(library: &File) -> Option<BTreeMap<u64, (u8, u16)>> {
    let functions =
        FUNCTIONS.iter().flat_map(|&(effect, names)| names.iter().map(move |name| (name, effect)));
    let names =
        functions.flat_map(|(name, effect)| TWINS.map(|twin| (format!("{name}{twin}"), effect)));
    let wanted: BTreeMap<String, (u8, u16)> =
        names.zip(0..).map(|((name, effect), number)| (name, (effect, number))).collect();

    let cache = ReadCache::new(library);
    let file = object::File::parse(&cache).ok().filter(|file| file.is_64())?;
    let offset = |address: u64| {
        file.segments().find_map(|segment| {
            let (start, length) = segment.file_range();
            start.checked_add(
                address.checked_sub(segment.address()).filter(|&inside| inside < length)?,
            )
        })
    };
    let code = file
        .dynamic_symbols()
        .filter(|symbol| symbol.is_definition() && symbol.kind() == object::SymbolKind::Text);
    Some(
        code.filter_map(|symbol| Some((*wanted.get(symbol.name().ok()?)?, symbol.address())))
            .filter_map(|(found, address)| Some((offset(address)?, found)))
            .collect(),
    )
}
