/*
 * A stand-in for libcuda.so.1, and under its other name for HIP's runtime. A sync
 * takes as many microseconds as its stream's handle says, and a copy runs at 4 GB/s.
 */
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

static volatile int calls;

static int take(uint64_t ns)
{
	struct timespec time = { ns / 1000000000, ns % 1000000000 };

	return ns ? nanosleep(&time, NULL) : 0;
}

/* Each has a body of its own, so that no two have one address. */
#define AT_ONCE(name) int name(void) { return !(calls += __LINE__); }
#define COPY(name) int name(void *to, void *from, size_t bytes) { calls += __LINE__; return take(bytes / 4); }
#define SYNC(name) int name(void *stream) { calls += __LINE__; return take(1000 * (uintptr_t)stream); }

int cuInit(unsigned flags)
{
	return open("/dev/nvidiactl", O_RDWR) < 0 || open("/dev/nvidia0", O_RDWR) < 0;
}

AT_ONCE(cuLaunchKernel)
AT_ONCE(cuLaunchKernel_ptsz)
AT_ONCE(cuGraphLaunch)
AT_ONCE(cuMemAlloc_v2)
AT_ONCE(cuMemFree_v2)
COPY(cuMemcpyHtoD_v2)
COPY(cuMemcpyDtoHAsync_v2)
SYNC(cuStreamSynchronize)
/* The real library gives some functions two names. */
int cuStreamSynchronize_ptsz(void *stream) __attribute__((alias("cuStreamSynchronize")));

AT_ONCE(hipLaunchKernel)
AT_ONCE(hipModuleLaunchKernel)
AT_ONCE(hipGraphLaunch)
AT_ONCE(hipMalloc)
AT_ONCE(hipFree)
COPY(hipMemcpy)
COPY(hipMemcpyAsync)
SYNC(hipStreamSynchronize)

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
