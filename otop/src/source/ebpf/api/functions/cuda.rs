//! The probed functions of CUDA's driver library, as `cuda.h` declares them.

use otop_common::api::effect::{
    ALLOCATE, COPY_ANY_WAY, COPY_BY_TYPES, COPY_ON_DEVICE, COPY_TO_DEVICE, COPY_TO_HOST, FREE,
    GRAPH_LAUNCH, LAUNCH, SYNC,
};
use otop_common::signature::{MemoryTypes, Signature, shape};

use super::{
    BATCH, BATCH_3D, FunctionGroup, ON_SEVERAL_DEVICES, PITCHED, argument, bytes_in, counted,
    described_2d, field, group,
};

/// `CUmemorytype`
const MEMORY_TYPES: MemoryTypes = MemoryTypes { host: 1, device: 2, array: 3 };

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER` have these fields in the same places.
const DESCRIBED_3D: Signature = Signature {
    from_type: field(32).narrow(),
    to_type: field(120).narrow(),
    memory_types: MEMORY_TYPES,
    width: field(176),
    height: field(184),
    depth: field(192),
    ..Signature::NONE
};

const BATCH_OF_ONE_3D: Signature =
    Signature { shape: shape::LIST_OF_BOXES, list: argument(0), ..Signature::NONE };

pub const CUDA: &[FunctionGroup] = &[
    counted(LAUNCH, &["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"]),
    counted(LAUNCH, &["cuLaunch", "cuLaunchGrid", "cuLaunchGridAsync"]),
    group(LAUNCH, ON_SEVERAL_DEVICES, &["cuLaunchCooperativeKernelMultiDevice"]),
    counted(GRAPH_LAUNCH, &["cuGraphLaunch"]),
    counted(SYNC, &["cuStreamSynchronize", "cuEventSynchronize"]),
    counted(SYNC, &["cuCtxSynchronize", "cuCtxSynchronize_v2"]),
    group(ALLOCATE, bytes_in(1), &["cuMemAlloc_v2", "cuMemAllocManaged", "cuMemCreate"]),
    group(ALLOCATE, bytes_in(1), &["cuMemAllocAsync", "cuMemAllocFromPoolAsync"]),
    group(ALLOCATE, PITCHED, &["cuMemAllocPitch_v2"]),
    counted(FREE, &["cuMemFree_v2", "cuMemFreeAsync", "cuMemRelease"]),
    group(COPY_TO_DEVICE, bytes_in(2), &["cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2"]),
    group(COPY_TO_DEVICE, bytes_in(3), &["cuMemcpyHtoA_v2", "cuMemcpyHtoAAsync_v2"]),
    group(COPY_TO_HOST, bytes_in(2), &["cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2"]),
    group(COPY_TO_HOST, bytes_in(3), &["cuMemcpyAtoH_v2", "cuMemcpyAtoHAsync_v2"]),
    group(COPY_ON_DEVICE, bytes_in(2), &["cuMemcpyDtoD_v2", "cuMemcpyDtoDAsync_v2"]),
    group(COPY_ON_DEVICE, bytes_in(3), &["cuMemcpyDtoA_v2", "cuMemcpyAtoD_v2"]),
    group(COPY_ON_DEVICE, bytes_in(4), &["cuMemcpyAtoA_v2", "cuMemcpyPeer", "cuMemcpyPeerAsync"]),
    group(COPY_ANY_WAY, bytes_in(2), &["cuMemcpy", "cuMemcpyAsync", "cuMemcpyWithAttributesAsync"]),
    group(COPY_ANY_WAY, BATCH, &["cuMemcpyBatchAsync", "cuMemcpyBatchAsync_v2"]),
    group(COPY_ANY_WAY, BATCH_3D, &["cuMemcpy3DBatchAsync", "cuMemcpy3DBatchAsync_v2"]),
    group(COPY_ANY_WAY, BATCH_OF_ONE_3D, &["cuMemcpy3DWithAttributesAsync"]),
    described_2d(MEMORY_TYPES, &["cuMemcpy2D_v2", "cuMemcpy2DAsync_v2", "cuMemcpy2DUnaligned_v2"]),
    group(COPY_BY_TYPES, DESCRIBED_3D, &["cuMemcpy3D_v2", "cuMemcpy3DAsync_v2"]),
    group(COPY_BY_TYPES, DESCRIBED_3D, &["cuMemcpy3DPeer", "cuMemcpy3DPeerAsync"]),
];
