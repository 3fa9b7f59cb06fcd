/*
 * A stand-in for libcuda.so.1, and under its other name for HIP's runtime. A sync
 * takes as many microseconds as its stream's handle says, and a copy runs at 4 GB/s.
 * It has less than 100 GiB, and pads rows to 512 bytes.
 */
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stand-in.h"

#define OUT_OF_MEMORY 2

static volatile int calls;

static int take(uint64_t ns)
{
	struct timespec time = { ns / 1000000000, ns % 1000000000 };

	return ns ? nanosleep(&time, NULL) : 0;
}

static int allocate(size_t bytes)
{
	return bytes < (size_t)100 << 30 ? 0 : OUT_OF_MEMORY;
}

static int allocate_rows(size_t *pitch, size_t width)
{
	*pitch = (width + 511) / 512 * 512;
	return allocate(width);
}

static __attribute__((noinline)) int behave(enum behaviour behaviour)
{
	while (behaviour != RETURN)
		if (behaviour == SLEEP)
			pause();
		else
			calls++;
	return 0;
}

/* Each has a body of its own, so that no two have one address. */
#define AT_ONCE(name) int name(void) { return !(calls += __LINE__); }
#define ALLOCATE(name) int name(void *pointer, size_t bytes) { calls += __LINE__; return allocate(bytes); }
#define PITCHED(name) int name(void *pointer, size_t *pitch, size_t width) { calls += __LINE__; return allocate_rows(pitch, width); }
#define MAY_HANG(name) int name(enum behaviour behaviour) { return behave(behaviour) + !(calls += __LINE__); }
#define COPY(name) int name(void *to, void *from, size_t bytes) { calls += __LINE__; return take(bytes / 4); }
#define SYNC(name) int name(void *stream) { calls += __LINE__; return take(1000 * (uintptr_t)stream); }

int cuInit(unsigned flags)
{
	return open("/dev/nvidiactl", O_RDWR) < 0 || open("/dev/nvidia0", O_RDWR) < 0;
}

AT_ONCE(cuLaunchKernel)
AT_ONCE(cuLaunchKernel_ptsz)
AT_ONCE(cuGraphLaunch)
MAY_HANG(cuLaunchKernelEx)
ALLOCATE(cuMemAlloc_v2)
ALLOCATE(cuMemAllocManaged)
ALLOCATE(cuMemAllocAsync)
ALLOCATE(cuMemAllocFromPoolAsync)
ALLOCATE(cuMemCreate)
PITCHED(cuMemAllocPitch_v2)
MAY_HANG(cuMemFreeAsync)
AT_ONCE(cuMemFree_v2)
COPY(cuMemcpyHtoD_v2)
COPY(cuMemcpyDtoHAsync_v2)
SYNC(cuStreamSynchronize)
/* The real library gives some functions two names. */
int cuStreamSynchronize_ptsz(void *stream) __attribute__((alias("cuStreamSynchronize")));

AT_ONCE(hipLaunchKernel)
AT_ONCE(hipModuleLaunchKernel)
AT_ONCE(hipGraphLaunch)
ALLOCATE(hipMalloc)
ALLOCATE(hipMallocManaged)
ALLOCATE(hipExtMallocWithFlags)
ALLOCATE(hipMallocAsync)
ALLOCATE(hipMallocFromPoolAsync)
ALLOCATE(hipMemCreate)
PITCHED(hipMallocPitch)
AT_ONCE(hipFree)
COPY(hipMemcpy)
COPY(hipMemcpyAsync)
SYNC(hipStreamSynchronize)

/* HIP 5 lacks these, or gives them other structs. */
AT_ONCE(hipGetDevicePropertiesR0600)
AT_ONCE(hipLaunchKernelExC)
AT_ONCE(hipDrvLaunchKernelEx)
AT_ONCE(hipExtModuleLaunchKernel)
AT_ONCE(hipHccModuleLaunchKernel)
AT_ONCE(hipModuleLaunchCooperativeKernel)
AT_ONCE(hipModuleLaunchCooperativeKernelMultiDevice)
AT_ONCE(hipMemcpyHtoAAsync)
AT_ONCE(hipMemcpyAtoHAsync)
AT_ONCE(hipMemcpyDtoA)
AT_ONCE(hipMemcpyAtoD)
AT_ONCE(hipMemcpyAtoA)
AT_ONCE(hipMemcpy2DArrayToArray)
AT_ONCE(hipMemcpyParam2D)
AT_ONCE(hipDrvMemcpy3D)
AT_ONCE(hipMemcpy3DPeer)
AT_ONCE(hipMemcpyBatchAsync)
AT_ONCE(hipMemcpy3DBatchAsync)

/* The first argument is a pointer and then a pitch, and the second is three sizes. */
struct extent { size_t width, height, depth; };
int hipMalloc3D(size_t *pitched, struct extent extent)
{
	return allocate_rows(&pitched[1], extent.width);
}

/* The real library's functions of these names call the same others. */
int hipLaunchByPtr(void)
{
	return hipModuleLaunchKernel() + !(calls += __LINE__);
}

int hipMemAllocPitch(void *pointer, size_t *pitch, size_t width, size_t height)
{
	return hipMallocPitch(pointer, pitch, width) + !(calls += __LINE__);
}

int hipMemcpyPeer(void *to, int to_device, void *from, int from_device, size_t bytes)
{
	return hipMemcpy(to, from, bytes) + !(calls += __LINE__);
}

int cuGetProcAddress_v2(const char *name, void **function)
{
#define OFFER(known) if (!strcmp(name, #known)) *function = known
	OFFER(cuLaunchKernel);
	OFFER(cuLaunchKernel_ptsz);
	OFFER(cuGraphLaunch);
	OFFER(cuMemAlloc_v2);
	OFFER(cuMemFree_v2);
	OFFER(cuMemcpyHtoD_v2);
	OFFER(cuMemcpyDtoHAsync_v2);
	OFFER(cuStreamSynchronize);
	return 0;
}
