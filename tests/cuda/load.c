/*
 * Calls the stand-in for CUDA or HIP, and prints its own count as JSON.
 *
 * usage: cuda-load WAY ROUNDS BYTES SYNC_US PAUSE_US LINGER_S
 *
 * WAY is dlopen, address (by cuGetProcAddress), hip, or seccomp. Built with
 * -DLINKED, it calls the functions directly. A round has two launches, a graph,
 * an allocation, BYTES to the device and half as many back, a sync and a pause.
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { LAUNCH, OTHER_LAUNCH, GRAPH, ALLOCATE, FREE, UPLOAD, DOWNLOAD, SYNC, FUNCTIONS };
enum { HIP_TO_DEVICE = 1, HIP_TO_HOST = 2 };
/* The real cuInit takes longer. */
#define START_US 400000

typedef int (*function)(uint64_t, uint64_t, uint64_t, uint64_t);

#define CUDA(each) \
	each(cuLaunchKernel) each(cuLaunchKernel_ptsz) each(cuGraphLaunch) each(cuMemAlloc_v2) \
	each(cuMemFree_v2) each(cuMemcpyHtoD_v2) each(cuMemcpyDtoHAsync_v2) each(cuStreamSynchronize)

#ifdef LINKED
#define DECLARE(name) int name(uint64_t, uint64_t, uint64_t, uint64_t);
#define ADDRESS(name) name,
CUDA(DECLARE)
DECLARE(cuInit)

static function calls[] = { CUDA(ADDRESS) };

static void start(const char *way)
{
	cuInit(0, 0, 0, 0);
}
#else
#define NAME(name) #name,

static function calls[FUNCTIONS];

static void start(const char *way)
{
	const char *cuda[] = { CUDA(NAME) };
	const char *hip[] = { "hipLaunchKernel", "hipModuleLaunchKernel", "hipGraphLaunch", "hipMalloc",
			      "hipFree", "hipMemcpy", "hipMemcpyAsync", "hipStreamSynchronize" };
	int is_hip = !strcmp(way, "hip");
	void *library = dlopen(is_hip ? "libamdhip64.so.6" : "libcuda.so.1", RTLD_NOW);
	int (*find)(const char *, function *) = dlsym(library, "cuGetProcAddress_v2");

	for (int index = 0; index < FUNCTIONS; index++)
		if (!strcmp(way, "address"))
			find(cuda[index], &calls[index]);
		else
			calls[index] = dlsym(library, is_hip ? hip[index] : cuda[index]);
	((function)dlsym(library, "cuInit"))(0, 0, 0, 0);
}
#endif

/* As a container's filter does that is older than the kernel. */
static void forbid_new_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 335, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }))
		exit(1);
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int count, char **words)
{
	long rounds, bytes, sync_ns = 0, launch_ns = 0;

	if (count != 7)
		return 2;
	rounds = atol(words[2]);
	bytes = atol(words[3]);
	start(words[1]);
	usleep(START_US);
	if (!strcmp(words[1], "seccomp"))
		forbid_new_system_calls();
	for (long round = 0; round < rounds; round++) {
		launch_ns -= now_ns();
		calls[LAUNCH](0, 0, 0, 0);
		launch_ns += now_ns();
		calls[OTHER_LAUNCH](0, 0, 0, 0);
		calls[GRAPH](0, 0, 0, 0);
		calls[ALLOCATE](0, 4096, 0, 0);
		calls[UPLOAD](0, 0, bytes, HIP_TO_DEVICE);
		calls[DOWNLOAD](0, 0, bytes / 2, HIP_TO_HOST);
		sync_ns -= now_ns();
		calls[SYNC](atol(words[4]), 0, 0, 0);
		sync_ns += now_ns();
		calls[FREE](0, 0, 0, 0);
		usleep(atol(words[5]));
	}
	printf("{\"launches\":%ld,\"graph_launches\":%ld,\"allocations\":%ld,\"allocated_bytes\":%ld,"
	       "\"frees\":%ld,\"syncs\":%ld,\"bytes_to_device\":%ld,\"bytes_to_host\":%ld,"
	       "\"sync_ns\":%ld,\"launch_ns\":%ld}\n", 2 * rounds, rounds, rounds, 4096 * rounds, rounds,
	       rounds, bytes * rounds, bytes / 2 * rounds, sync_ns, launch_ns);
	return sleep(atol(words[6]));
}
