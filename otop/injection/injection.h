/*
 * The library that `--kernels` has NVIDIA's driver load into a program.
 *
 * main.c starts the tracing, and runs the one thread that talks to otop. cupti.c finds CUPTI,
 * records.c reads its buffers, and outbox.c holds the messages until they are sent.
 *
 * It needs no header of CUDA's. otop/src/source/kernels/protocol.rs reads what it sends.
 */
#ifndef OTOP_INJECTION_H
#define OTOP_INJECTION_H

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND_NS 1000000ull
#define SECOND_NS 1000000000ull

/* A message is a header and then `length` bytes, all in the machine's own byte order. */
enum message_kind { HELLO = 1, DEVICE, NAME, WORK, PROGRESS, TROUBLE, GOODBYE };

struct header {
	uint32_t kind;
	uint32_t length;
};

struct hello {
	/* The process's place in a distributed job, or -1. */
	int32_t rank;
	char name[16];
};

struct device {
	uint32_t number;
	uint8_t uuid[16];
	char address[20];
};

/* A NAME message has the number of a slot, and then the kernel's name that the slot now has. */
#define NAME_SLOTS 16384
#define LONGEST_NAME 4096

enum work_kind { KERNEL, COPY_TO_DEVICE, COPY_TO_HOST, COPY_ON_DEVICE, COPY_TO_PEER, OTHER_COPY, FILL };

struct work {
	/* This is 0 if it is not known. */
	uint64_t queued_ns;
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t kind;
	uint32_t name_slot;
	uint32_t device;
	uint32_t stream;
};

struct progress {
	/* Work from before this time has been sent, as far as the library can tell. */
	uint64_t sent_until_ns;
	/* How many kernels and copies have been lost since the start. */
	uint64_t dropped;
};

enum trouble_kind { NO_CUPTI = 1, OLD_CUPTI, REFUSED, TAKEN_OVER, UNREADABLE, NO_RESOURCES };

struct trouble {
	uint32_t kind;
	/* CUPTI's own code for the error, or 0. */
	uint32_t code;
};

typedef void (*buffer_request)(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void (*buffer_return)(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			      size_t used);

/* CUPTI's functions. Each returns 0 or the code of an error. */
struct cupti {
	int (*register_clock)(uint64_t (*clock)(void));
	int (*register_buffers)(buffer_request request, buffer_return give_back);
	int (*enable)(int kind);
	int (*disable)(int kind);
	int (*enable_queue_times)(uint8_t enable);
	int (*flush)(uint32_t is_forced);
	int (*next_record)(uint8_t *buffer, size_t used, uint8_t **record);
	int (*dropped_records)(void *context, uint32_t stream, size_t *count);
	int (*timestamp)(uint64_t *ns);
};

enum { CUPTI_COPY = 1, CUPTI_FILL = 2, CUPTI_KERNEL = 10, CUPTI_PEER_COPY = 22 };

extern struct cupti cupti;

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* cupti.c. This fills in `cupti`, and returns 0 or a trouble_kind. */
int cupti_load(void);
/* A function of the driver's library, or NULL. */
void *driver_function(const char *name);

/* records.c */
void records_request(uint8_t **buffer, size_t *size, size_t *most_records);
void records_return(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);
/* From now on, buffers are thrown away unread. This takes no lock, so a fork may call it. */
void records_stop(void);
/* When the oldest buffer that CUPTI still has was handed out, or 0 if it has none. */
uint64_t records_oldest_buffer_ns(void);
uint64_t records_dropped(void);
void records_count_cuptis_drops(void);

/* outbox.c. Only one thread may call `outbox_take`. */
bool outbox_create(void);
void outbox_lock(void);
void outbox_unlock(void);
/* Returns room for a message's bytes, or NULL if the outbox is full. Hold the lock. */
void *outbox_reserve(enum message_kind kind, size_t length);
/* Adds a message that is rare and small. There is room for those even when work has none. */
void outbox_post(enum message_kind kind, const void *bytes, size_t length);
/* Returns all that was added since the last call. It stays valid until the next. */
const uint8_t *outbox_take(size_t *length);

#endif
