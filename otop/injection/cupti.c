/*
 * Finds CUPTI. The best copy is one that the program has loaded, since a second one would compete
 * with it. Next comes that of the program's Python packages, and then that of CUDA's toolkit.
 */
#include "injection.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_CUDA 11
/* This stands in for the driver's version of CUDA if the driver does not give that. */
#define NEWEST_CUDA 13

struct cupti cupti;

/* What the paths of the program's libraries show. Each is empty if it was not found. */
struct clues {
	char loaded[PATH_MAX];
	char python_packages[PATH_MAX];
};

static int look_at_library(struct dl_phdr_info *library, size_t size, void *data)
{
	const char *folder_name = "-packages/";
	const char *path = library->dlpi_name ? library->dlpi_name : "";
	const char *packages = strstr(path, folder_name);
	struct clues *clues = data;

	(void)size;
	/* Some wheels add a hash to the name, as in libcupti-1a2b3c.so.12. */
	if (!clues->loaded[0] && !strncmp(basename(path), "libcupti", strlen("libcupti")))
		snprintf(clues->loaded, PATH_MAX, "%s", path);
	if (!clues->python_packages[0] && packages) {
		int length = packages + strlen(folder_name) - path;

		snprintf(clues->python_packages, PATH_MAX, "%.*s", length, path);
	}
	return 0;
}

static void *open_match(const char *root, const char *folder, int cuda)
{
	char pattern[2 * PATH_MAX];
	void *library = NULL;
	glob_t matches;

	if (!root || !root[0])
		return NULL;
	snprintf(pattern, sizeof(pattern), "%s/%s/libcupti.so.%d", root, folder, cuda);
	if (!glob(pattern, 0, NULL, &matches))
		library = dlopen(matches.gl_pathv[0], RTLD_LAZY);
	globfree(&matches);
	return library;
}

static void *open_from_toolkit(int cuda)
{
	const char *roots[] = { getenv("CUDA_HOME"), getenv("CONDA_PREFIX"), "/usr/local/cuda" };
	const char *folders[] = { "lib64", "lib", "extras/CUPTI/lib64" };
	char name[32];
	void *library;

	snprintf(name, sizeof(name), "libcupti.so.%d", cuda);
	library = dlopen(name, RTLD_LAZY);
	for (size_t root = 0; root < sizeof(roots) / sizeof(*roots); root++)
		for (size_t folder = 0; !library && folder < sizeof(folders) / sizeof(*folders); folder++)
			library = open_match(roots[root], folders[folder], cuda);
	return library;
}

void *driver_function(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

	return driver ? dlsym(driver, name) : NULL;
}

/* A CUPTI that is newer than the driver does not work with it. */
static int newest_usable_cuda(void)
{
	int (*get_version)(int *) = driver_function("cuDriverGetVersion");
	int version = 0;

	if (!get_version || get_version(&version) || !version)
		return NEWEST_CUDA;
	return version / 1000;
}

static void *open_cupti(void)
{
	static struct clues clues;
	void *library = NULL;
	int newest;

	dl_iterate_phdr(look_at_library, &clues);
	if (clues.loaded[0])
		return dlopen(clues.loaded, RTLD_LAZY | RTLD_NOLOAD);

	newest = newest_usable_cuda();
	for (int cuda = newest; !library && cuda >= OLDEST_CUDA; cuda--)
		library = open_match(clues.python_packages, "nvidia/*/lib", cuda);
	for (int cuda = newest; !library && cuda >= OLDEST_CUDA; cuda--)
		library = open_from_toolkit(cuda);
	return library;
}

int cupti_load(void)
{
	void *library = open_cupti();

	if (!library)
		return NO_CUPTI;
	cupti.register_clock = dlsym(library, "cuptiActivityRegisterTimestampCallback");
	cupti.register_buffers = dlsym(library, "cuptiActivityRegisterCallbacks");
	cupti.enable = dlsym(library, "cuptiActivityEnable");
	cupti.disable = dlsym(library, "cuptiActivityDisable");
	cupti.enable_queue_times = dlsym(library, "cuptiActivityEnableLatencyTimestamps");
	cupti.flush = dlsym(library, "cuptiActivityFlushAll");
	cupti.next_record = dlsym(library, "cuptiActivityGetNextRecord");
	cupti.dropped_records = dlsym(library, "cuptiActivityGetNumDroppedRecords");
	cupti.timestamp = dlsym(library, "cuptiGetTimestamp");

	if (cupti.register_clock && cupti.register_buffers && cupti.enable && cupti.disable &&
	    cupti.enable_queue_times && cupti.flush && cupti.next_record && cupti.dropped_records &&
	    cupti.timestamp)
		return 0;
	return OLD_CUPTI;
}
