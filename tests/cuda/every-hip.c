/*
 * Calls every probed function of HIP. VERSION is 5, or 6 for the versions from 6 on. The structs have
 * the fields of those in HIP's headers, in the same order.
 */
#include "every.h"

/* Every integer is passed in a whole word, so the functions need no prototypes. */
typedef int (*untyped)();
#define NONE ((size_t)0)
#define CALL(name, figure, amount, ...) \
	EACH_VARIANT(untyped, #name, function(__VA_ARGS__); ledger[figure] += amount)
#define ALLOCATE(name, bytes, ...) \
	EACH_VARIANT(untyped, #name, int status = function(__VA_ARGS__); note_allocation(status, bytes))

enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT, WITHOUT_SHADERS = 1024 };

#if VERSION == 5
#define LIBRARY "libamdhip64.so.5"
enum { HOST, DEVICE, ARRAY, UNIFIED };
typedef unsigned length;
#else
#define LIBRARY "libamdhip64.so.6"
enum { HOST = 1, DEVICE = 2, ARRAY = 10, UNIFIED = 11 };
typedef size_t length;
#endif

struct triple { size_t x, y, z; };
struct pitched { void *pointer; size_t pitch, width, height; };
/* hip_Memcpy2D */
struct side_2d { size_t x, y; int type; void *host, *device, *array; size_t pitch; };
struct copy_2d { struct side_2d from, to; size_t width, height; };
/* HIP_MEMCPY3D */
struct side_3d { length x, y, z, level; int type; void *host, *device, *array; length pitch, height; };
struct copy_3d { struct side_3d from, to; length width, height, depth; };
/* hipMemcpy3DParms and hipMemcpy3DPeerParms */
struct side { void *array; struct triple position; struct pitched pointer; };
struct parms { struct side from, to; struct triple extent; int kind; };
struct peer_parms { struct side from; int from_device; struct side to; int to_device; struct triple extent; };
/* hipMemcpy3DBatchOp */
struct operand { int type; struct { void *array; struct triple offset; } place; };
struct batch_op { struct operand from, to; struct triple extent; int order, flags; };

static void launch_and_wait(void)
{
#define ZEROS NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE
	CALL(hipLaunchKernel, LAUNCHES, 1, ZEROS);
	CALL(hipLaunchKernelExC, LAUNCHES, 1, ZEROS);
	CALL(hipExtLaunchKernel, LAUNCHES, 1, ZEROS);
	CALL(hipModuleLaunchKernel, LAUNCHES, 1, ZEROS);
	CALL(hipDrvLaunchKernelEx, LAUNCHES, 1, ZEROS);
	CALL(hipLaunchByPtr, LAUNCHES, 1, ZEROS);
	CALL(hipExtModuleLaunchKernel, LAUNCHES, 1, ZEROS);
	CALL(hipHccModuleLaunchKernel, LAUNCHES, 1, ZEROS);
	CALL(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
	     LAUNCHES, 1, ZEROS);
	CALL(_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_,
	     LAUNCHES, 1, ZEROS);
	/* hip_impl::hipLaunchKernelGGLImpl is left out, because it crashes without a GPU. */
	CALL(hipLaunchCooperativeKernel, LAUNCHES, 1, ZEROS);
	CALL(hipModuleLaunchCooperativeKernel, LAUNCHES, 1, ZEROS);
	CALL(hipLaunchCooperativeKernelMultiDevice, LAUNCHES, 3, NONE, 3, 0);
	CALL(hipModuleLaunchCooperativeKernelMultiDevice, LAUNCHES, 3, NONE, 3, 0);
	CALL(hipExtLaunchMultiKernelMultiDevice, LAUNCHES, 3, NONE, 3, 0);
	CALL(hipGraphLaunch, GRAPHS, 1, NONE, NONE);
	CALL(hipStreamSynchronize, SYNCS, 1, NONE);
	CALL(hipEventSynchronize, SYNCS, 1, NONE);
	CALL(hipDeviceSynchronize, SYNCS, 1);
	CALL(hipCtxSynchronize, SYNCS, 1);
}

static void allocate_and_free(size_t bytes)
{
	struct pitched box = { 0 };
	size_t pitch = 0;
	void *pointer;

	ALLOCATE(hipMalloc, bytes, &pointer, bytes);
	ALLOCATE(hipMallocManaged, bytes, &pointer, bytes, 1);
	ALLOCATE(hipExtMallocWithFlags, bytes, &pointer, bytes, 0);
	ALLOCATE(hipMallocAsync, bytes, &pointer, bytes, NONE);
	ALLOCATE(hipMallocFromPoolAsync, bytes, &pointer, bytes, NONE, NONE);
	ALLOCATE(hipMemCreate, bytes, &pointer, bytes, NONE, NONE);
	ALLOCATE(hipMallocPitch, pitch * HEIGHT, &pointer, &pitch, bytes, HEIGHT);
	ALLOCATE(hipMemAllocPitch, pitch * HEIGHT, &pointer, &pitch, bytes, HEIGHT, 4);
	ALLOCATE(hipMalloc3D, box.pitch * HEIGHT * DEPTH, &box, (struct triple){ bytes, HEIGHT, DEPTH });
	CALL(hipFree, FREES, 1, NONE);
	CALL(hipFreeAsync, FREES, 1, NONE, NONE);
	CALL(hipMemRelease, FREES, 1, NONE);
}

static void copy_bytes(void)
{
	CALL(hipMemcpyHtoD, TO_DEVICE, BYTES, NONE, NONE, BYTES);
	CALL(hipMemcpyHtoDAsync, TO_DEVICE, BYTES, NONE, NONE, BYTES, NONE);
	CALL(hipMemcpyHtoA, TO_DEVICE, BYTES, NONE, NONE, NONE, BYTES);
	CALL(hipMemcpyHtoAAsync, TO_DEVICE, BYTES, NONE, NONE, NONE, BYTES, NONE);
	CALL(hipMemcpyDtoH, TO_HOST, BYTES + 1, NONE, NONE, BYTES + 1);
	CALL(hipMemcpyDtoHAsync, TO_HOST, BYTES + 1, NONE, NONE, BYTES + 1, NONE);
	CALL(hipMemcpyAtoH, TO_HOST, BYTES + 1, NONE, NONE, NONE, BYTES + 1);
	CALL(hipMemcpyAtoHAsync, TO_HOST, BYTES + 1, NONE, NONE, NONE, BYTES + 1, NONE);
	CALL(hipMemcpyDtoD, ON_DEVICE, BYTES, NONE, NONE, BYTES);
	CALL(hipMemcpyDtoDAsync, ON_DEVICE, BYTES, NONE, NONE, BYTES, NONE);
	CALL(hipMemcpyDtoA, ON_DEVICE, BYTES, NONE, NONE, NONE, BYTES);
	CALL(hipMemcpyAtoD, ON_DEVICE, BYTES, NONE, NONE, NONE, BYTES);
	CALL(hipMemcpyAtoA, ON_DEVICE, BYTES, NONE, NONE, NONE, NONE, BYTES);
	CALL(hipMemcpyPeer, ON_DEVICE, WIDTH, NONE, 0, NONE, 1, WIDTH);
	CALL(hipMemcpyPeerAsync, ON_DEVICE, WIDTH, NONE, 0, NONE, 1, WIDTH, NONE);
}

static void copy_by_kind(int kind, int figure)
{
	size_t width = WIDTH + kind, rows = width * HEIGHT;
	struct parms box = { .extent = { width, HEIGHT, DEPTH }, .kind = kind };

	CALL(hipMemcpy, figure, width, NONE, NONE, width, kind);
	CALL(hipMemcpyAsync, figure, width, NONE, NONE, width, kind, NONE);
	CALL(hipMemcpyWithStream, figure, width, NONE, NONE, width, kind, NONE);
	CALL(hipMemcpyToArray, figure, width, NONE, NONE, NONE, NONE, width, kind);
	CALL(hipMemcpyFromArray, figure, width, NONE, NONE, NONE, NONE, width, kind);
	CALL(hipMemcpyToSymbol, figure, width, NONE, NONE, width, NONE, kind);
	CALL(hipMemcpyToSymbolAsync, figure, width, NONE, NONE, width, NONE, kind, NONE);
	CALL(hipMemcpyFromSymbol, figure, width, NONE, NONE, width, NONE, kind);
	CALL(hipMemcpyFromSymbolAsync, figure, width, NONE, NONE, width, NONE, kind, NONE);
#define ROWS width, HEIGHT, kind, NONE
	CALL(hipMemcpy2D, figure, rows, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy2DAsync, figure, rows, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy2DToArray, figure, rows, NONE, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy2DToArrayAsync, figure, rows, NONE, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy2DFromArray, figure, rows, NONE, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy2DFromArrayAsync, figure, rows, NONE, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy2DArrayToArray, figure, rows, NONE, NONE, NONE, NONE, NONE, NONE, ROWS);
	CALL(hipMemcpy3D, figure, rows * DEPTH, &box);
	CALL(hipMemcpy3DAsync, figure, rows * DEPTH, &box, NONE);
}

static void copy_by_types(int from, int to, int figure)
{
	size_t width = WIDTH + figure;
	struct copy_2d rows = { .from.type = from, .to.type = to };
	struct copy_3d box = { .from.type = from, .to.type = to };

	rows.width = box.width = width;
	rows.height = box.height = HEIGHT;
	box.depth = DEPTH;
	CALL(hipMemcpyParam2D, figure, width * HEIGHT, &rows);
	CALL(hipMemcpyParam2DAsync, figure, width * HEIGHT, &rows, NONE);
	CALL(hipDrvMemcpy2DUnaligned, figure, width * HEIGHT, &rows);
	CALL(hipDrvMemcpy3D, figure, width * HEIGHT * DEPTH, &box);
	CALL(hipDrvMemcpy3DAsync, figure, width * HEIGHT * DEPTH, &box, NONE);
}

static void copy_boxes_and_batches(void)
{
	size_t sizes[] = { 100, 20, 3 }, bytes = WIDTH * HEIGHT * DEPTH;
	struct triple extent = { WIDTH, HEIGHT, DEPTH };
	struct batch_op copy = { .from.type = 1, .to.type = 1, .extent = extent };
	struct batch_op copies[] = { copy, copy };
	struct peer_parms peer = { .from_device = 1, .to_device = 2, .extent = extent };
	struct parms into_array = { .to.array = sizes, .extent = extent, .kind = HOST_TO_DEVICE };

	CALL(hipMemcpyBatchAsync, ANY_WAY, 123, NONE, NONE, sizes, (size_t)3, NONE, NONE, NONE, NONE, NONE);
	CALL(hipMemcpy3DBatchAsync, ANY_WAY, 2 * bytes, (size_t)2, copies, NONE, NONE, NONE);
	CALL(hipMemcpy3DPeer, ON_DEVICE, bytes, &peer);
	CALL(hipMemcpy3DPeerAsync, ON_DEVICE, bytes, &peer, NONE);
	peer.to.array = sizes;
	CALL(hipMemcpy3DPeer, UNSIZED, 1, &peer);
	CALL(hipMemcpy3D, UNSIZED, 1, &into_array);
}

int main(void)
{
	open_library(LIBRARY);
	launch_and_wait();
	allocate_and_free(WIDTH);
	allocate_and_free(TOO_MUCH);
	copy_bytes();
	copy_by_kind(HOST_TO_HOST, NOTHING);
	copy_by_kind(HOST_TO_DEVICE, TO_DEVICE);
	copy_by_kind(DEVICE_TO_HOST, TO_HOST);
	copy_by_kind(DEVICE_TO_DEVICE, ON_DEVICE);
	copy_by_kind(WITHOUT_SHADERS, ON_DEVICE);
	copy_by_kind(DEFAULT, ANY_WAY);
	copy_by_types(HOST, DEVICE, TO_DEVICE);
	copy_by_types(ARRAY, HOST, TO_HOST);
	copy_by_types(DEVICE, ARRAY, ON_DEVICE);
	copy_by_types(UNIFIED, DEVICE, ANY_WAY);
	copy_boxes_and_batches();
	print_ledger();
	return 0;
}
