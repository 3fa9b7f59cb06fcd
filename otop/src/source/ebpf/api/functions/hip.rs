//! The probed functions of HIP's runtime, as `hip_runtime_api.h` and `hip_ext.h` declare them.

use otop_common::api::effect::{
    ALLOCATE, COPY_ANY_WAY, COPY_BY_KIND, COPY_BY_TYPES, COPY_ON_DEVICE, COPY_TO_DEVICE,
    COPY_TO_HOST, FREE, GRAPH_LAUNCH, LAUNCH, SYNC,
};
use otop_common::signature::{MemoryTypes, Signature};

use super::{
    BATCH, BATCH_3D, FunctionGroup, Names, ON_SEVERAL_DEVICES, PITCHED, bytes_in, counted,
    described_2d, field, group,
};
use crate::source::ebpf::api::convention::{argument, behind, in_struct};

/// Version 5 has these only under their C++ names. Later versions have a second copy of each under
/// its C name.
const CXX_LAUNCHES: Names = &[
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
    "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_",
    "_ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv",
];

const MULTI_DEVICE_LAUNCHES: Names = &[
    "hipLaunchCooperativeKernelMultiDevice",
    "hipModuleLaunchCooperativeKernelMultiDevice",
    "hipExtLaunchMultiKernelMultiDevice",
];

/// `(hipPitchedPtr *, hipExtent)`
const PITCHED_3D: Signature = Signature {
    pitch: behind(0, 8),
    width: in_struct(1, 0),
    height: in_struct(1, 8),
    depth: in_struct(1, 16),
    ..Signature::NONE
};

/// `hipMemcpy3DParms`
const PARMS_3D: Signature = Signature {
    arrays: [field(0), field(64)],
    width: field(128),
    height: field(136),
    depth: field(144),
    kind: field(152).narrow(),
    ..Signature::NONE
};

/// `hipMemcpy3DPeerParms`
const PEER_PARMS_3D: Signature = Signature {
    arrays: [field(0), field(72)],
    width: field(144),
    height: field(152),
    depth: field(160),
    ..Signature::NONE
};

/// For a copy that has `(..., size, kind)`, with the size in this argument.
const fn size_and_kind(size: usize) -> Signature {
    Signature { kind: argument(size + 1).narrow(), ..bytes_in(size) }
}

/// For a copy that has `(..., width, height, kind)`, with the width in this argument.
const fn rows_and_kind(width: usize) -> Signature {
    Signature { height: argument(width + 1), kind: argument(width + 2).narrow(), ..bytes_in(width) }
}

/// `(to, from, size, offset, kind, ...)`
const SYMBOL: Signature = Signature { kind: argument(4).narrow(), ..bytes_in(2) };

/// The functions that are the same in all versions that have them.
pub const HIP: &[FunctionGroup] = &[
    counted(LAUNCH, &["hipLaunchKernel", "hipLaunchKernelExC", "hipExtLaunchKernel"]),
    counted(LAUNCH, &["hipModuleLaunchKernel", "hipDrvLaunchKernelEx", "hipLaunchByPtr"]),
    counted(LAUNCH, &["hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel"]),
    counted(LAUNCH, &["hipLaunchCooperativeKernel", "hipModuleLaunchCooperativeKernel"]),
    counted(LAUNCH, CXX_LAUNCHES),
    group(LAUNCH, ON_SEVERAL_DEVICES, MULTI_DEVICE_LAUNCHES),
    counted(GRAPH_LAUNCH, &["hipGraphLaunch"]),
    counted(SYNC, &["hipStreamSynchronize", "hipEventSynchronize"]),
    counted(SYNC, &["hipDeviceSynchronize", "hipCtxSynchronize"]),
    group(ALLOCATE, bytes_in(1), &["hipMalloc", "hipMallocManaged", "hipExtMallocWithFlags"]),
    group(ALLOCATE, bytes_in(1), &["hipMallocAsync", "hipMallocFromPoolAsync", "hipMemCreate"]),
    group(ALLOCATE, PITCHED, &["hipMallocPitch", "hipMemAllocPitch"]),
    group(ALLOCATE, PITCHED_3D, &["hipMalloc3D"]),
    counted(FREE, &["hipFree", "hipFreeAsync", "hipMemRelease"]),
    group(COPY_TO_DEVICE, bytes_in(2), &["hipMemcpyHtoD", "hipMemcpyHtoDAsync"]),
    group(COPY_TO_DEVICE, bytes_in(3), &["hipMemcpyHtoA", "hipMemcpyHtoAAsync"]),
    group(COPY_TO_HOST, bytes_in(2), &["hipMemcpyDtoH", "hipMemcpyDtoHAsync"]),
    group(COPY_TO_HOST, bytes_in(3), &["hipMemcpyAtoH", "hipMemcpyAtoHAsync"]),
    group(COPY_ON_DEVICE, bytes_in(2), &["hipMemcpyDtoD", "hipMemcpyDtoDAsync"]),
    group(COPY_ON_DEVICE, bytes_in(3), &["hipMemcpyDtoA", "hipMemcpyAtoD"]),
    group(COPY_ON_DEVICE, bytes_in(4), &["hipMemcpyAtoA", "hipMemcpyPeer", "hipMemcpyPeerAsync"]),
    group(COPY_ON_DEVICE, PEER_PARMS_3D, &["hipMemcpy3DPeer", "hipMemcpy3DPeerAsync"]),
    group(COPY_ANY_WAY, BATCH, &["hipMemcpyBatchAsync"]),
    group(COPY_ANY_WAY, BATCH_3D, &["hipMemcpy3DBatchAsync"]),
    group(COPY_BY_KIND, size_and_kind(2), &["hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream"]),
    group(COPY_BY_KIND, size_and_kind(4), &["hipMemcpyToArray", "hipMemcpyFromArray"]),
    group(COPY_BY_KIND, SYMBOL, &["hipMemcpyToSymbol", "hipMemcpyToSymbolAsync"]),
    group(COPY_BY_KIND, SYMBOL, &["hipMemcpyFromSymbol", "hipMemcpyFromSymbolAsync"]),
    group(COPY_BY_KIND, rows_and_kind(4), &["hipMemcpy2D", "hipMemcpy2DAsync"]),
    group(COPY_BY_KIND, rows_and_kind(5), &["hipMemcpy2DToArray", "hipMemcpy2DToArrayAsync"]),
    group(COPY_BY_KIND, rows_and_kind(5), &["hipMemcpy2DFromArray", "hipMemcpy2DFromArrayAsync"]),
    group(COPY_BY_KIND, rows_and_kind(6), &["hipMemcpy2DArrayToArray"]),
    group(COPY_BY_KIND, PARMS_3D, &["hipMemcpy3D", "hipMemcpy3DAsync"]),
];

// These take a `hip_Memcpy2D` and a `HIP_MEMCPY3D`. Version 6 renumbered `hipMemoryType`, and widened
// the sizes in `HIP_MEMCPY3D`.
const DESCRIBED_2D: Names =
    &["hipMemcpyParam2D", "hipMemcpyParam2DAsync", "hipDrvMemcpy2DUnaligned"];
const DESCRIBED_3D: Names = &["hipDrvMemcpy3D", "hipDrvMemcpy3DAsync"];

const TYPES_IN_5: MemoryTypes = MemoryTypes { host: 0, device: 1, array: 2 };
const DESCRIBED_3D_IN_5: Signature = Signature {
    from_type: field(16).narrow(),
    to_type: field(72).narrow(),
    memory_types: TYPES_IN_5,
    width: field(112).narrow(),
    height: field(116).narrow(),
    depth: field(120).narrow(),
    ..Signature::NONE
};

pub const HIP_5: &[FunctionGroup] = &[
    described_2d(TYPES_IN_5, DESCRIBED_2D),
    group(COPY_BY_TYPES, DESCRIBED_3D_IN_5, DESCRIBED_3D),
];

const TYPES_FROM_6: MemoryTypes = MemoryTypes { host: 1, device: 2, array: 10 };
const DESCRIBED_3D_FROM_6: Signature = Signature {
    from_type: field(32).narrow(),
    to_type: field(112).narrow(),
    memory_types: TYPES_FROM_6,
    width: field(160),
    height: field(168),
    depth: field(176),
    ..Signature::NONE
};

pub const HIP_FROM_6: &[FunctionGroup] = &[
    described_2d(TYPES_FROM_6, DESCRIBED_2D),
    group(COPY_BY_TYPES, DESCRIBED_3D_FROM_6, DESCRIBED_3D),
];
