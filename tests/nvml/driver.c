/*
 * A stand-in for NVIDIA's kernel driver, on which the real libnvidia-ml of 550 runs.
 *
 * It is preloaded, and answers the library's calls for /dev/nvidia* and for the driver's files in
 * /proc. None of those calls reaches the kernel. Files under $NVML_SCRIPT say what the GPUs do:
 *
 *   count        how many GPUs there are; GPU 0 is on bus 0x0a, GPU 1 on 0x0b, and so on
 *   0/processes  a line for each process with a compute context on GPU 0: pid, bytes
 *   0/work       a line for each span of work: pid, start, end, percent
 *
 * Times are microseconds since 1970. A sample depends only on its time and on `work`, so a late
 * reader gets the same samples as a punctual one.
 *
 * The layouts follow NVIDIA's open kernel modules. Each struct ends at the last field that is used.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#define VERSION "550.163.01"
#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define NO_PID UINT32_MAX

enum { MAJOR = 195, CONTROL_MINOR = 255, IOCTL_TYPE = 'F' };
enum { IOCTL_CONTROL = 0x2a, IOCTL_ALLOCATE = 0x2b, IOCTL_CARDS = 200, IOCTL_VERSION = 210 };
enum { CLASS_DEVICE = 0x80, CLASS_SUBDEVICE = 0x2080, CLASS_HOPPER_COMPUTE = 0xcbc0 };
enum { MOST_LINES = 200, MOST_OBJECTS = 1024, FIRST_BUS = 0x0a, FIRST_ID = 0x100 };
/* The driver keeps 72 samples. Their period is a guess, from NVML's manual. */
enum { RING_SIZE = 72, PERIOD_US = 166667 };

enum control {
	BUILD_VERSION = 0x13e,
	ATTACHED_IDS = 0x201,
	ID_INFO = 0x202,
	ID_INFO_V2 = 0x205,
	PROBED_IDS = 0x214,
	PCI_INFO = 0x21b,
	CLASS_LIST = 0x800292,
	NAME = 0x20800110,
	PIDS = 0x2080018d,
	PID_INFO = 0x2080018e,
	CLOCK_CORRELATION = 0x20800406,
	ARCHITECTURE = 0x20801701,
	LOAD_SAMPLES = 0x20802096,
	CAPABILITIES = 0x20809009,
	LATEST_LOAD = 0x2080a097,
};

typedef uint32_t u32;
typedef uint64_t u64;

/* The script. */

struct table { unsigned count; unsigned long long lines[MOST_LINES][4]; };

static void read_table(struct table *table, const char *folder, const char *file)
{
	char path[PATH_MAX], text[256];
	FILE *stream;

	memset(table, 0, sizeof(*table));
	snprintf(path, sizeof(path), "%s/%s/%s", getenv("NVML_SCRIPT"), folder, file);
	if (!(stream = fopen(path, "r")))
		return;
	while (table->count < MOST_LINES && fgets(text, sizeof(text), stream)) {
		unsigned long long *line = table->lines[table->count++];

		sscanf(text, "%llu %llu %llu %llu", &line[0], &line[1], &line[2], &line[3]);
	}
	fclose(stream);
}

static void read_gpu_table(struct table *table, unsigned gpu, const char *file)
{
	char folder[16];

	snprintf(folder, sizeof(folder), "%u", gpu);
	read_table(table, folder, file);
}

static unsigned gpu_count(void)
{
	struct table table;

	read_table(&table, ".", "count");
	return table.lines[0][0];
}

static u64 now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000ull + now.tv_nsec / 1000;
}

/* The samples of the load. */

enum { WORK_PID, WORK_START, WORK_END, WORK_PERCENT };
enum { ENGINE_GRAPHICS = 1, ENGINES = 6 };

struct engine_sample { u32 hundredths_of_percent, scale, pid, guest_pid; char guest_name[100]; };
struct sample { u64 time_ns; struct engine_sample engines[ENGINES]; };
struct ring { uint8_t type; u32 size, count, oldest; struct sample samples[RING_SIZE]; };

/* For how long a span of work kept the GPU busy in the period that ends at `end_us`. */
static u64 busy_us(const unsigned long long *span, u64 end_us)
{
	u64 from = span[WORK_START] > end_us - PERIOD_US ? span[WORK_START] : end_us - PERIOD_US;
	u64 until = span[WORK_END] < end_us ? span[WORK_END] : end_us;

	return until > from ? (until - from) * span[WORK_PERCENT] / 100 : 0;
}

/* A sample names one process, or none if idle. Processes are named as often as they are busy. */
static void take_sample(struct sample *sample, const struct table *work, u64 number)
{
	struct engine_sample *graphics = &sample->engines[ENGINE_GRAPHICS];
	u64 end_us = number * PERIOD_US, all_us = 0, passed_us = 0, drawn_us;

	memset(sample, 0, sizeof(*sample));
	sample->time_ns = end_us * 1000;
	for (unsigned i = 0; i < ENGINES; i++)
		sample->engines[i].pid = sample->engines[i].guest_pid = NO_PID;
	for (unsigned i = 0; i < work->count; i++)
		all_us += busy_us(work->lines[i], end_us);
	graphics->hundredths_of_percent = (all_us * 10000 + PERIOD_US / 2) / PERIOD_US;

	/* Steps of the golden ratio spread the draws evenly. */
	drawn_us = all_us * (number * 618 % 1000) / 1000;
	for (unsigned i = 0; i < work->count && graphics->pid == NO_PID; i++) {
		passed_us += busy_us(work->lines[i], end_us);
		if (passed_us > drawn_us)
			graphics->pid = work->lines[i][WORK_PID];
	}
}

/* NVML 550 reads from the second slot to the last, whatever `oldest` says. So the ring is in order. */
static void fill_ring(struct ring *ring, unsigned gpu)
{
	u64 newest = now_us() / PERIOD_US;
	struct table work;

	read_gpu_table(&work, gpu, "work");
	for (unsigned slot = 0; slot < RING_SIZE; slot++)
		take_sample(&ring->samples[slot], &work, newest + 1 - RING_SIZE + slot);
	ring->count = RING_SIZE;
	ring->oldest = 0;
}

static u32 latest_percent(unsigned gpu)
{
	struct sample sample;
	struct table work;

	read_gpu_table(&work, gpu, "work");
	take_sample(&sample, &work, now_us() / PERIOD_US);
	return sample.engines[ENGINE_GRAPHICS].hundredths_of_percent / 100;
}

/* The processes. */

struct pid_list { u32 id_type, class, count, pids[MOST_LINES]; };
struct pid_info { u32 pid, index, status; u64 private_bytes, other_bytes[5]; u32 mig_ids[2]; };
struct pid_infos { u32 count; struct pid_info infos[MOST_LINES]; };

static void list_pids(struct pid_list *list, unsigned gpu)
{
	struct table processes;

	read_gpu_table(&processes, gpu, "processes");
	list->count = list->class == CLASS_HOPPER_COMPUTE ? processes.count : 0;
	for (unsigned i = 0; i < list->count; i++)
		list->pids[i] = processes.lines[i][0];
}

static void describe_pids(struct pid_infos *list, unsigned gpu)
{
	struct table processes;

	read_gpu_table(&processes, gpu, "processes");
	for (struct pid_info *info = list->infos; info < list->infos + list->count; info++) {
		info->mig_ids[0] = info->mig_ids[1] = UINT32_MAX;
		for (unsigned i = 0; i < processes.count; i++)
			if (processes.lines[i][0] == info->pid)
				info->private_bytes = processes.lines[i][1];
	}
}

/* The ioctls. */

struct allocation { u32 client, parent, handle, class; const u32 *parameters; };
struct request { u32 client, object, control, flags; void *parameters; u32 size, status; };
struct pci_info { u32 id, domain; uint16_t bus, slot; };
struct correlation { uint8_t clock, count; struct { u64 cpu_us, gpu_ns; } pairs[16]; };
struct card {
	uint8_t is_valid;
	u32 domain;
	uint8_t bus, slot, function;
	uint16_t vendor, device;
	u32 id;
	uint16_t interrupt;
	u64 ranges[4];
	u32 minor;
	char name[10];
};

/* The devices and subdevices that the library has made, and the GPU of each. */
static struct { u32 handle, gpu; } objects[MOST_OBJECTS];
static _Atomic unsigned object_count;

static unsigned gpu_of(u32 handle)
{
	for (unsigned i = object_count; i-- > 0;)
		if (objects[i].handle == handle)
			return objects[i].gpu;
	return 0;
}

static void allocate(struct allocation *made)
{
	unsigned gpu, place;

	if (!made->handle)
		made->handle = 0xc1d00001;
	if (made->class != CLASS_DEVICE && made->class != CLASS_SUBDEVICE)
		return;
	gpu = made->class == CLASS_DEVICE ? made->parameters[0] : gpu_of(made->parent);
	place = object_count++;
	if (place >= MOST_OBJECTS)
		abort();
	objects[place].gpu = gpu;
	objects[place].handle = made->handle;
}

static void list_ids(u32 *ids, u32 size)
{
	memset(ids, 0xff, size);
	for (unsigned gpu = gpu_count(); gpu-- > 0;)
		ids[gpu] = FIRST_ID + gpu;
}

static void list_cards(struct card *cards)
{
	for (unsigned gpu = gpu_count(); gpu-- > 0;)
		cards[gpu] = (struct card){ .is_valid = 1, .bus = FIRST_BUS + gpu, .vendor = 0x10de,
					    .id = FIRST_ID + gpu, .minor = gpu };
}

static void correlate_clocks(struct correlation *clocks)
{
	for (unsigned i = 0; i < clocks->count; i++) {
		clocks->pairs[i].cpu_us = now_us();
		clocks->pairs[i].gpu_ns = clocks->pairs[i].cpu_us * 1000;
	}
}

static void control(struct request *request)
{
	unsigned gpu = gpu_of(request->object);
	u32 *words = request->parameters;

	request->status = 0;
	switch (request->control) {
	case BUILD_VERSION:
		strcpy(request->parameters, VERSION);
		break;
	case ATTACHED_IDS:
	case PROBED_IDS:
		list_ids(words, request->size);
		break;
	case ID_INFO:
	case ID_INFO_V2:
		words[2] = words[0] - FIRST_ID;
		break;
	case PCI_INFO:
		((struct pci_info *)words)->bus = FIRST_BUS + words[0] - FIRST_ID;
		break;
	case CLASS_LIST:
		words[0] = 1;
		words[1] = CLASS_HOPPER_COMPUTE;
		break;
	case NAME:
		strcpy((char *)&words[1], "NVIDIA H100");
		break;
	case ARCHITECTURE:
		words[0] = 0x180;
		break;
	case PIDS:
		list_pids(request->parameters, gpu);
		break;
	case PID_INFO:
		describe_pids(request->parameters, gpu);
		break;
	case CLOCK_CORRELATION:
		correlate_clocks(request->parameters);
		break;
	case LOAD_SAMPLES:
		fill_ring(request->parameters, gpu);
		break;
	case CAPABILITIES:
		memset(words, 0xff, request->size);
		break;
	case LATEST_LOAD:
		words[2] = latest_percent(gpu);
		break;
	}
}

int ioctl(int descriptor, unsigned long number, ...)
{
	va_list rest;
	void *argument;

	va_start(rest, number);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (_IOC_TYPE(number) != IOCTL_TYPE)
		return NEXT(ioctl)(descriptor, number, argument);

	switch (_IOC_NR(number)) {
	case IOCTL_VERSION:
		((u32 *)argument)[1] = 1;
		break;
	case IOCTL_CARDS:
		list_cards(argument);
		break;
	case IOCTL_ALLOCATE:
		allocate(argument);
		break;
	case IOCTL_CONTROL:
		control(argument);
		break;
	}
	return 0;
}

/* The files. The library must find them all in order, or it would load modules and make nodes. */

static int is_node(const char *path)
{
	return !strncmp(path, "/dev/nvidia", strlen("/dev/nvidia"));
}

static const char *text_of(const char *path)
{
	if (!strcmp(path, "/proc/modules"))
		return "nvidia 1 0 - Live 0x0\n";
	if (!strcmp(path, "/proc/driver/nvidia/params"))
		return "ModifyDeviceFiles: 0\n";
	return NULL;
}

FILE *fopen(const char *path, const char *mode)
{
	const char *text = text_of(path);

	return text ? fmemopen((void *)text, strlen(text), "r") : NEXT(fopen)(path, mode);
}

int open(const char *path, int flags, ...)
{
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = va_arg(rest, mode_t);
	va_end(rest);
	return NEXT(open)(is_node(path) ? "/dev/null" : path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
FILE *fopen64(const char *path, const char *mode) __attribute__((alias("fopen")));

/* The library is built for an old glibc, in which stat() has this name. */
int __xstat(int version, const char *path, struct stat *out)
{
	unsigned minor = CONTROL_MINOR;

	if (!is_node(path))
		return stat(path, out);
	sscanf(path, "/dev/nvidia%u", &minor);
	*out = (struct stat){ .st_mode = S_IFCHR | 0666, .st_rdev = makedev(MAJOR, minor) };
	return 0;
}

int __xstat64(int version, const char *path, struct stat *out) __attribute__((alias("__xstat")));

/* The library renews the links in /dev/char, which must not happen to the real ones. */
static int is_link_to_node(const char *path)
{
	return !strncmp(path, "/dev/char/", strlen("/dev/char/"));
}

int remove(const char *path)
{
	return is_link_to_node(path) ? 0 : NEXT(remove)(path);
}

int symlink(const char *target, const char *path)
{
	return is_link_to_node(path) ? 0 : NEXT(symlink)(target, path);
}
