/*
 * Makes one call into the stand-in for CUDA, and then never ends.
 *
 * usage: cuda-hang WAY
 *
 * With `asleep`, `spinning` and `free` the call does not return. With `shallow`, `deep` and `busy`
 * a launch does return, and the program then waits in its own code.
 */
#include <string.h>
#include <unistd.h>

#include "stand-in.h"

int cuLaunchKernelEx(enum behaviour behaviour);
int cuMemFreeAsync(enum behaviour behaviour);

/* Launches from far down the stack, so that what the launch left there stays untouched. */
static __attribute__((noinline)) void launch_from_below(void)
{
	volatile char room[4096];

	room[0] = 0;
	cuLaunchKernelEx(RETURN + room[0]);
}

/* Launches from a frame of its own, as a runtime does. */
static __attribute__((noinline)) int launch(void)
{
	return cuLaunchKernelEx(RETURN) + 1;
}

/* Waits far down the stack, without writing over the launch's return address. */
static __attribute__((noinline)) void wait_below(void)
{
	volatile char room[4096];

	room[0] = 0;
	while (!room[0])
		pause();
}

int main(int count, char **words)
{
	const char *way = count == 2 ? words[1] : "";

	if (!strcmp(way, "asleep"))
		cuLaunchKernelEx(SLEEP);
	if (!strcmp(way, "spinning"))
		cuLaunchKernelEx(SPIN);
	if (!strcmp(way, "free"))
		cuMemFreeAsync(SLEEP);
	if (!strcmp(way, "shallow")) {
		launch_from_below();
		pause();
	}
	if (!strcmp(way, "deep") && launch())
		wait_below();
	if (!strcmp(way, "busy")) {
		cuLaunchKernelEx(RETURN);
		for (;;)
			;
	}
	return 2;
}
