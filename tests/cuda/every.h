/*
 * What every-cuda.c and every-hip.c share. Each calls once every probed function that a library
 * has, and prints its own count as JSON. Without a GPU the real libraries refuse every call. That
 * leaves launches, copies, syncs and frees to be counted, but no allocation.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAUNCHES, GRAPHS, SYNCS, FREES, ALLOCATIONS, ALLOCATED, TO_DEVICE, TO_HOST, ON_DEVICE, ANY_WAY,
       UNSIZED, FUNCTIONS, NOTHING };

/* The sizes differ from every other argument, so a probe that takes the wrong one miscounts. */
#define BYTES ((size_t)5000000001)
#define WIDTH ((size_t)1009)
#define HEIGHT ((size_t)37)
#define DEPTH ((size_t)5)
#define TOO_MUCH ((size_t)100 << 30)

static size_t ledger[NOTHING + 1];
static void *library;

static void open_library(const char *name)
{
	library = dlopen(name, RTLD_LAZY);
	if (!library) {
		fprintf(stderr, "%s\n", dlerror());
		exit(1);
	}
}

/* Runs a statement for each variant of a function that the library has, as `function`. */
#define EACH_VARIANT(type, name, statement) \
	for (const char *const *ending = endings; *ending; ending++) { \
		char symbol[200]; \
		snprintf(symbol, sizeof symbol, "%s%s", name, *ending); \
		type function = dlsym(library, symbol); \
		if (function) { \
			ledger[FUNCTIONS]++; \
			statement; \
		} \
	}

static const char *const endings[] = { "", "_ptsz", "_ptds", "_spt", NULL };

static void note_allocation(int status, size_t bytes)
{
	if (status == 0) {
		ledger[ALLOCATIONS]++;
		ledger[ALLOCATED] += bytes;
	}
}

static void print_ledger(void)
{
	const char *names[] = { "launches", "graph_launches", "syncs", "frees", "allocations",
				"allocated_bytes", "bytes_to_device", "bytes_to_host",
				"bytes_on_device", "bytes_any_way", "unsized_copies", "functions" };

	for (int figure = 0; figure < NOTHING; figure++)
		printf("%c\"%s\":%zu", figure ? ',' : '{', names[figure], ledger[figure]);
	puts("}");
}
