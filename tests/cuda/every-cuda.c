/*
 * Calls every probed function of libcuda. It is compiled with NVIDIA's cuda.h, so the arguments and
 * structs are NVIDIA's own.
 */
#include <cuda.h>

#include "every.h"

#define TEXT(name) #name
/* `like` is declared in the same way as the function that is called. */
#define CALL_LIKE(like, name, figure, amount, ...) \
	EACH_VARIANT(__typeof__(&like), name, function(__VA_ARGS__); ledger[figure] += amount)
/* cuda.h adds the current version to each name, such as `_v2`. */
#define CALL(name, figure, amount, ...) CALL_LIKE(name, TEXT(name), figure, amount, __VA_ARGS__)
#define ALLOCATE(name, bytes, ...) \
	EACH_VARIANT(__typeof__(&name), TEXT(name), \
		     CUresult status = function(__VA_ARGS__); note_allocation(status, bytes))

/* CUDA 13.0's header has only later versions of the first two, and lacks the others. */
CUresult first_batch(CUdeviceptr *, CUdeviceptr *, size_t *sizes, size_t count, CUmemcpyAttributes *,
		     size_t *, size_t, size_t *, CUstream);
CUresult first_batch_3d(size_t count, CUDA_MEMCPY3D_BATCH_OP *, size_t *, unsigned long long, CUstream);
CUresult with_attributes(CUdeviceptr, CUdeviceptr, size_t size, CUmemcpyAttributes *, CUstream);
CUresult with_attributes_3d(CUDA_MEMCPY3D_BATCH_OP *, unsigned long long, CUstream);

static void launch_and_wait(void)
{
	CALL(cuLaunchKernel, LAUNCHES, 1, 0, 2, 2, 2, 2, 2, 2, 0, 0, 0, 0);
	CALL(cuLaunchKernelEx, LAUNCHES, 1, 0, 0, 0, 0);
	CALL(cuLaunchCooperativeKernel, LAUNCHES, 1, 0, 2, 2, 2, 2, 2, 2, 0, 0, 0);
	CALL(cuLaunchCooperativeKernelMultiDevice, LAUNCHES, 3, 0, 3, 0);
	CALL(cuLaunch, LAUNCHES, 1, 0);
	CALL(cuLaunchGrid, LAUNCHES, 1, 0, 2, 2);
	CALL(cuLaunchGridAsync, LAUNCHES, 1, 0, 2, 2, 0);
	CALL(cuGraphLaunch, GRAPHS, 1, 0, 0);
	CALL(cuStreamSynchronize, SYNCS, 1, 0);
	CALL(cuEventSynchronize, SYNCS, 1, 0);
	CALL(cuCtxSynchronize, SYNCS, 1);
	CALL(cuCtxSynchronize_v2, SYNCS, 1, 0);
}

static void allocate_and_free(size_t bytes)
{
	CUdeviceptr pointer;
	CUmemGenericAllocationHandle handle;
	size_t pitch = 0;

	ALLOCATE(cuMemAlloc, bytes, &pointer, bytes);
	ALLOCATE(cuMemAllocManaged, bytes, &pointer, bytes, 1);
	ALLOCATE(cuMemAllocAsync, bytes, &pointer, bytes, 0);
	ALLOCATE(cuMemAllocFromPoolAsync, bytes, &pointer, bytes, 0, 0);
	ALLOCATE(cuMemCreate, bytes, &handle, bytes, 0, 0);
	ALLOCATE(cuMemAllocPitch, pitch * HEIGHT, &pointer, &pitch, bytes, HEIGHT, 4);
	CALL(cuMemFree, FREES, 1, 0);
	CALL(cuMemFreeAsync, FREES, 1, 0, 0);
	CALL(cuMemRelease, FREES, 1, 0);
}

static void copy_bytes(void)
{
	CALL(cuMemcpyHtoD, TO_DEVICE, BYTES, 0, 0, BYTES);
	CALL(cuMemcpyHtoDAsync, TO_DEVICE, BYTES, 0, 0, BYTES, 0);
	CALL(cuMemcpyHtoA, TO_DEVICE, BYTES, 0, 0, 0, BYTES);
	CALL(cuMemcpyHtoAAsync, TO_DEVICE, BYTES, 0, 0, 0, BYTES, 0);
	CALL(cuMemcpyDtoH, TO_HOST, BYTES + 1, 0, 0, BYTES + 1);
	CALL(cuMemcpyDtoHAsync, TO_HOST, BYTES + 1, 0, 0, BYTES + 1, 0);
	CALL(cuMemcpyAtoH, TO_HOST, BYTES + 1, 0, 0, 0, BYTES + 1);
	CALL(cuMemcpyAtoHAsync, TO_HOST, BYTES + 1, 0, 0, 0, BYTES + 1, 0);
	CALL(cuMemcpyDtoD, ON_DEVICE, BYTES, 0, 0, BYTES);
	CALL(cuMemcpyDtoDAsync, ON_DEVICE, BYTES, 0, 0, BYTES, 0);
	CALL(cuMemcpyDtoA, ON_DEVICE, BYTES, 0, 0, 0, BYTES);
	CALL(cuMemcpyAtoD, ON_DEVICE, BYTES, 0, 0, 0, BYTES);
	CALL(cuMemcpyAtoA, ON_DEVICE, BYTES, 0, 0, 0, 0, BYTES);
	CALL(cuMemcpyPeer, ON_DEVICE, BYTES, 0, 0, 0, 0, BYTES);
	CALL(cuMemcpyPeerAsync, ON_DEVICE, BYTES, 0, 0, 0, 0, BYTES, 0);
	CALL(cuMemcpy, ANY_WAY, BYTES, 0, 0, BYTES);
	CALL(cuMemcpyAsync, ANY_WAY, BYTES, 0, 0, BYTES, 0);
	CALL_LIKE(with_attributes, "cuMemcpyWithAttributesAsync", ANY_WAY, BYTES, 0, 0, BYTES, 0, 0);
}

static void copy_rows(CUmemorytype from, CUmemorytype to, int figure)
{
	size_t width = WIDTH + figure;
#define FIELDS .srcMemoryType = from, .dstMemoryType = to, .WidthInBytes = width, .Height = HEIGHT
	CUDA_MEMCPY2D rows = { FIELDS };
	CUDA_MEMCPY3D box = { FIELDS, .Depth = DEPTH };
	CUDA_MEMCPY3D_PEER peer = { FIELDS, .Depth = DEPTH };

	CALL(cuMemcpy2D, figure, width * HEIGHT, &rows);
	CALL(cuMemcpy2DAsync, figure, width * HEIGHT, &rows, 0);
	CALL(cuMemcpy2DUnaligned, figure, width * HEIGHT, &rows);
	CALL(cuMemcpy3D, figure, width * HEIGHT * DEPTH, &box);
	CALL(cuMemcpy3DAsync, figure, width * HEIGHT * DEPTH, &box, 0);
	CALL(cuMemcpy3DPeer, figure, width * HEIGHT * DEPTH, &peer);
	CALL(cuMemcpy3DPeerAsync, figure, width * HEIGHT * DEPTH, &peer, 0);
}

static void copy_batch(size_t count, int figure)
{
	static size_t sizes[10000];
	size_t amount = figure == UNSIZED ? 1 : count * (count + 1) / 2;

	for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++)
		sizes[index] = index + 1;
	CALL(cuMemcpyBatchAsync, figure, amount, 0, 0, sizes, count, 0, 0, 0, 0);
	CALL_LIKE(first_batch, "cuMemcpyBatchAsync", figure, amount, 0, 0, sizes, count, 0, 0, 0, 0, 0);
}

static void copy_batch_3d(size_t count, CUmemcpy3DOperandType type, int figure)
{
	static CUDA_MEMCPY3D_BATCH_OP copies[300];
	size_t amount = figure == UNSIZED ? 1 : WIDTH * HEIGHT * count * (count + 1) / 2;

	for (size_t index = 0; index < sizeof copies / sizeof *copies; index++)
		copies[index] = (CUDA_MEMCPY3D_BATCH_OP){ .src.type = CU_MEMCPY_OPERAND_TYPE_POINTER,
							  .dst.type = type,
							  .extent = { WIDTH, HEIGHT, index + 1 } };
	CALL(cuMemcpy3DBatchAsync, figure, amount, count, copies, 0, 0);
	CALL_LIKE(first_batch_3d, "cuMemcpy3DBatchAsync", figure, amount, count, copies, 0, 0, 0);
	if (count == 1)
		CALL_LIKE(with_attributes_3d, "cuMemcpy3DWithAttributesAsync", figure, amount, copies, 0, 0);
}

int main(void)
{
	open_library("libcuda.so.1");
	launch_and_wait();
	allocate_and_free(WIDTH);
	allocate_and_free(TOO_MUCH);
	copy_bytes();
	copy_rows(CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE, TO_DEVICE);
	copy_rows(CU_MEMORYTYPE_ARRAY, CU_MEMORYTYPE_HOST, TO_HOST);
	copy_rows(CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_ARRAY, ON_DEVICE);
	copy_rows(CU_MEMORYTYPE_UNIFIED, CU_MEMORYTYPE_DEVICE, ANY_WAY);
	copy_rows(CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_HOST, NOTHING);
	CALL(cuMemcpy2D, UNSIZED, 1, NULL);
	copy_batch(3, ANY_WAY);
	copy_batch(64, ANY_WAY);
	copy_batch(8191, ANY_WAY);
	copy_batch(8192, UNSIZED);
	copy_batch_3d(1, CU_MEMCPY_OPERAND_TYPE_POINTER, ANY_WAY);
	copy_batch_3d(255, CU_MEMCPY_OPERAND_TYPE_POINTER, ANY_WAY);
	copy_batch_3d(256, CU_MEMCPY_OPERAND_TYPE_POINTER, UNSIZED);
	copy_batch_3d(1, CU_MEMCPY_OPERAND_TYPE_ARRAY, UNSIZED);
	print_ledger();
	return 0;
}
