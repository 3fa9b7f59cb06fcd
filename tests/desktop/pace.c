/*
 * A library that sets the pace of an OpenGL program and counts its frames. It is preloaded,
 * and steps in at glClear, with which such a program begins each frame.
 *
 * /tmp/desktop/NAME.pace holds two numbers in microseconds: the shortest time between two
 * frames, and how long each frame computes. It may change at any time.
 * /tmp/desktop/NAME.frames gets a line for each frame, with its time on the monotonic clock.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SECOND_NS 1000000000L

static long now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static FILE *open_own_file(const char *ending, const char *mode)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "/tmp/desktop/%s.%s", program_invocation_short_name, ending);
	file = fopen(path, mode);
	if (!file) {
		perror(path);
		exit(1);
	}
	return file;
}

/* The frames keep to a grid. A program that has fallen behind does not try to catch up. */
static void sleep_until_due(long period_ns)
{
	static long due_ns;
	struct timespec due;

	due_ns += period_ns;
	if (due_ns <= now_ns(CLOCK_MONOTONIC)) {
		due_ns = now_ns(CLOCK_MONOTONIC);
		return;
	}
	due.tv_sec = due_ns / SECOND_NS;
	due.tv_nsec = due_ns % SECOND_NS;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static void compute(long length_ns)
{
	long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + length_ns;

	/* The emulator is slow to read a clock, so most of the time goes into the empty loop. */
	while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (int step = 0; step < 50000; step++)
			__asm__ volatile("");
}

void glClear(unsigned int mask)
{
	static void (*real_clear)(unsigned int);
	static FILE *frames;
	FILE *pace = open_own_file("pace", "r");
	long period_us, compute_us;

	if (!frames) {
		real_clear = dlsym(RTLD_NEXT, "glClear");
		frames = open_own_file("frames", "w");
		setlinebuf(frames);
	}
	if (fscanf(pace, "%ld %ld", &period_us, &compute_us) != 2) {
		fputs("the pace must be two numbers\n", stderr);
		exit(1);
	}
	fclose(pace);

	sleep_until_due(period_us * 1000);
	compute(compute_us * 1000);
	fprintf(frames, "%ld\n", now_ns(CLOCK_MONOTONIC));
	real_clear(mask);
}
