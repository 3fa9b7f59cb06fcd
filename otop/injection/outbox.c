/*
 * The messages that wait to be sent. One half of the outbox fills while the other is sent, so a
 * thread that adds a message never waits for otop.
 */
#include "injection.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

/* Each half has room for 350,000 kernels. Only the pages that are used take up memory. */
#define HALF_BYTES (16u << 20)
/* This much of each half is kept for the rare messages. */
#define SPARE_BYTES (16u << 10)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *filling;
static uint8_t *sending;
static size_t filled;

bool outbox_create(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	uint8_t *both = mmap(NULL, 2 * HALF_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);

	if (both == MAP_FAILED)
		return false;
	filling = both;
	sending = both + HALF_BYTES;
	return true;
}

void outbox_lock(void)
{
	pthread_mutex_lock(&lock);
}

void outbox_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void *reserve_below(size_t limit, enum message_kind kind, size_t length)
{
	struct header header = { .kind = kind, .length = length };
	uint8_t *place = filling + filled;

	if (filled + sizeof(header) + length > limit)
		return NULL;
	memcpy(place, &header, sizeof(header));
	filled += sizeof(header) + length;
	return place + sizeof(header);
}

void *outbox_reserve(enum message_kind kind, size_t length)
{
	return reserve_below(HALF_BYTES - SPARE_BYTES, kind, length);
}

void outbox_post(enum message_kind kind, const void *bytes, size_t length)
{
	void *place;

	outbox_lock();
	place = reserve_below(HALF_BYTES, kind, length);
	if (place && length)
		memcpy(place, bytes, length);
	outbox_unlock();
}

const uint8_t *outbox_take(size_t *length)
{
	uint8_t *full;

	outbox_lock();
	full = filling;
	filling = sending;
	sending = full;
	*length = filled;
	filled = 0;
	outbox_unlock();
	return full;
}
