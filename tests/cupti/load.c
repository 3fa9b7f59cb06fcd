/*
 * Starts CUDA, and then plays the steps on its command line. It prints "done" and ends with 7.
 *
 *   kernel NAME STREAM AT LENGTH   a kernel; times are microseconds from the start
 *   copy KIND STREAM AT LENGTH     KIND is up, down, peer or fill
 *   queued AT                      the next kernel was queued at this time
 *   gpu NUMBER                     the later work runs on this GPU
 *   wait AT, restart, say TEXT     sleep until a time; count time from now; print a line
 *   flood COUNT                    kernels of 600 ns, one each microsecond; prints their cost
 *   ranks SLOW ROUNDS              be four processes that meet in collectives; it must come first
 *   and the faults in play_fault()
 *
 * Its records have the layout of CUPTI's own header.
 */
#define _GNU_SOURCE
#include <cupti_activity.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capabilities.h"
#include "stand-in.h"

#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

#define EXIT_CODE 7
#define RANKS 4
#define FLOOD_NAMES 200
#define MOST_DESCRIPTORS 64

static char **words;
static uint64_t start_ns;
static uint64_t queued_ns;
static uint64_t last_end_ns;
static uint32_t gpu;

static uint64_t next_number(void)
{
	return strtoull(*words++, NULL, 10);
}

static void run(const void *record, size_t size, uint64_t end_ns)
{
	gpu_run(record, size, end_ns);
	if (end_ns > last_end_ns)
		last_end_ns = end_ns;
}

static void run_kernel(const char *name, uint32_t stream, uint64_t at_ns, uint64_t length_ns)
{
	kernel_record record = {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		.name = name,
		.deviceId = gpu,
		.streamId = stream,
		.queued = queued_ns,
		.start = start_ns + at_ns,
		.end = start_ns + at_ns + length_ns,
	};

	queued_ns = 0;
	run(&record, sizeof(record), record.end);
}

#define RUN_COPY(type, ...) \
	run(&(type){ __VA_ARGS__, .deviceId = gpu, .streamId = stream, .start = at_ns, .end = end_ns }, \
	    sizeof(type), end_ns)

static void play_copy(void)
{
	const char *kind = *words++;
	uint32_t stream = next_number();
	uint64_t at_ns = start_ns + 1000 * next_number();
	uint64_t end_ns = at_ns + 1000 * next_number();

	if (!strcmp(kind, "fill"))
		RUN_COPY(CUpti_ActivityMemset4, .kind = CUPTI_ACTIVITY_KIND_MEMSET);
	else if (!strcmp(kind, "peer"))
		RUN_COPY(CUpti_ActivityMemcpyPtoP4, .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
			 .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
	else if (!strcmp(kind, "up"))
		RUN_COPY(CUpti_ActivityMemcpy6, .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
			 .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
	else
		RUN_COPY(CUpti_ActivityMemcpy6, .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
			 .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
}

static void play_kernel(void)
{
	const char *name = *words++;
	uint32_t stream = next_number();
	uint64_t at_ns = 1000 * next_number();

	run_kernel(name, stream, at_ns, 1000 * next_number());
}

/* The names are as long as PyTorch's. The cost includes making the records. */
static void flood(uint64_t count)
{
	static char names[FLOOD_NAMES][300];
	uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	for (int index = 0; index < FLOOD_NAMES; index++)
		snprintf(names[index], sizeof(names[index]), "kernel_%0280d", index);
	for (uint64_t index = 0; index < count; index++) {
		if (index % 1000 == 0)
			sleep_until(start_ns + 1000 * (index + 1000));
		run_kernel(names[index % FLOOD_NAMES], 7, 1000 * index, 600);
	}
	cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
	printf("%lu ns a kernel, %lu ms behind\n", cpu_ns / count,
	       (clock_ns(CLOCK_MONOTONIC) - last_end_ns) / 1000000);
}

/*
 * A round takes 25 ms. Each rank computes for 10 ms, and then joins a collective that ends 2 ms
 * after the last has come. One rank computes for 8 ms more: SLOW, or each in turn if that is 4.
 */
static void play_ranks(uint64_t slow, uint64_t rounds)
{
	const uint64_t ms = 1000000;
	struct { pthread_barrier_t barrier; uint64_t start_ns; } *shared;
	pthread_barrierattr_t between_processes;
	char rank[16];

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_init(&between_processes);
	pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &between_processes, RANKS);
	while (gpu < RANKS - 1 && !fork())
		gpu++;
	snprintf(rank, sizeof(rank), "%u", gpu);
	setenv("RANK", rank, 1);
	cuInit(0);
	if (pthread_barrier_wait(&shared->barrier))
		shared->start_ns = clock_ns(CLOCK_MONOTONIC);
	pthread_barrier_wait(&shared->barrier);
	start_ns = shared->start_ns;

	for (uint64_t round = 0; round < rounds; round++) {
		uint64_t late = slow < RANKS ? slow : round % RANKS;
		uint64_t compute_ns = gpu == late ? 18 * ms : 10 * ms;

		run_kernel("backward", 7, 25 * ms * round, compute_ns);
		run_kernel("_Z40ncclDevKernel_AllReduce_Sum_bf16_RING_LLv", 9, 25 * ms * round + compute_ns,
			   20 * ms - compute_ns);
	}
	sleep_until(last_end_ns);
	wait(NULL);
}

static void other_request(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*size = 1 << 20;
	*buffer = malloc(*size);
	*most_records = 0;
}

static void other_return(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
}

static uint64_t other_clock(void)
{
	return clock_ns(CLOCK_REALTIME);
}

/* Waits until nothing has been left to send on any socket for a while. */
static void drain(void)
{
	for (int calm = 0; calm < 30; calm++) {
		usleep(10000);
		for (int descriptor = 3; descriptor < MOST_DESCRIPTORS; descriptor++) {
			int unsent = 0;

			if (!ioctl(descriptor, SIOCOUTQ, &unsent) && unsent)
				calm = 0;
		}
	}
}

/* Puts a socket of its own under every descriptor, and says whether anything is written to it. */
static void reuse_descriptors(void)
{
	int pair[2];
	char byte;

	socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
	for (int descriptor = 3; descriptor < MOST_DESCRIPTORS; descriptor++)
		if (descriptor != pair[1])
			dup2(pair[0], descriptor);
	usleep(300000);
	puts(read(pair[1], &byte, 1) < 0 ? "untouched" : "written to");
}

static void play_fault(const char *fault)
{
	if (!strcmp(fault, "foreign-record")) {
		run(&(CUpti_ActivityAPI){ .kind = CUPTI_ACTIVITY_KIND_RUNTIME }, sizeof(CUpti_ActivityAPI), 0);
	} else if (!strcmp(fault, "unknown-record")) {
		run(&(kernel_record){ .kind = 9999 }, sizeof(kernel_record), 0);
	} else if (!strcmp(fault, "unfinished")) {
		run(&(kernel_record){ .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL }, sizeof(kernel_record), 0);
	} else if (!strcmp(fault, "drop")) {
		gpu_drop(next_number());
	} else if (!strcmp(fault, "other-buffers")) {
		cuptiActivityRegisterCallbacks(other_request, other_return);
	} else if (!strcmp(fault, "other-clock")) {
		cuptiActivityRegisterTimestampCallback(other_clock);
	} else if (!strcmp(fault, "fork")) {
		if (!fork())
			exit(0);
		wait(NULL);
	} else if (!strcmp(fault, "signal-parent")) {
		kill(getppid(), next_number());
	} else if (!strcmp(fault, "drain")) {
		drain();
	} else if (!strcmp(fault, "reuse-descriptors")) {
		reuse_descriptors();
	} else if (!strcmp(fault, "until-untraced")) {
		for (int tries = 0; tries < 3000 && gpu_is_traced(); tries++)
			usleep(10000);
		puts(gpu_is_traced() ? "traced" : "untraced");
	} else if (!strcmp(fault, "vanish")) {
		_exit(EXIT_CODE);
	} else {
		abort();
	}
}

int main(int count, char **all_words)
{
	drop_capabilities();
	setvbuf(stdout, NULL, _IONBF, 0);
	words = all_words + 1;
	if (*words && !strcmp(*words, "ranks")) {
		play_ranks(atoi(words[1]), atoi(words[2]));
		return EXIT_CODE;
	}
	cuInit(0);
	start_ns = clock_ns(CLOCK_MONOTONIC);
	while (*words) {
		const char *step = *words++;

		if (!strcmp(step, "kernel"))
			play_kernel();
		else if (!strcmp(step, "copy"))
			play_copy();
		else if (!strcmp(step, "queued"))
			queued_ns = start_ns + 1000 * next_number();
		else if (!strcmp(step, "gpu"))
			gpu = next_number();
		else if (!strcmp(step, "wait"))
			sleep_until(start_ns + 1000 * next_number());
		else if (!strcmp(step, "restart"))
			start_ns = clock_ns(CLOCK_MONOTONIC);
		else if (!strcmp(step, "say"))
			puts(*words++);
		else if (!strcmp(step, "flood"))
			flood(next_number());
		else
			play_fault(step);
	}
	sleep_until(last_end_ns);
	puts("done");
	return EXIT_CODE;
}
