/* What the test program calls in the stand-in for CUPTI, in place of running work on a GPU. */
#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* The record is handed to the tracing library once `end_ns` has passed. */
void gpu_run(const void *record, size_t size, uint64_t end_ns);
/* CUPTI reports that it had no room for this many records. */
void gpu_drop(size_t count);
int gpu_is_traced(void);

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static inline void sleep_until(uint64_t time_ns)
{
	struct timespec until = { time_ns / 1000000000, time_ns % 1000000000 };

	if (time_ns > clock_ns(CLOCK_MONOTONIC))
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}
