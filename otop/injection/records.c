/*
 * Hands out the buffers that CUPTI fills, and turns their records into messages.
 *
 * CUPTI calls this from its own thread and from the program's. The outbox's lock guards all that
 * is here.
 */
#include "injection.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/*
 * CUPTI keeps a buffer until all its kernels have ended, so a large one delays a slow program's
 * kernels. The size therefore follows the program's pace.
 */
#define SMALLEST_BUFFER (16u << 10)
#define LARGEST_BUFFER (1u << 20)
#define FILLED_TOO_SOON_NS (20 * MILLISECOND_NS)
#define FILLED_TOO_LATE_NS (200 * MILLISECOND_NS)
/* With this much in CUPTI's hands, it gets no more buffers and counts its records as dropped. */
#define MOST_LENT_BYTES (64u << 20)
#define MOST_BUFFERS 256
#define SLOTS_TRIED 4
#define CUPTI_NO_MORE_RECORDS 12

/* The offsets in CUPTI's records. They are the same from CUDA 11 to CUDA 13. */
enum {
	RECORD_KIND = 0,
	RECORD_START = 16,
	RECORD_END = 24,
	KERNEL_DEVICE = 40,
	KERNEL_STREAM = 48,
	KERNEL_NAME = 104,
	KERNEL_QUEUED = 120,
	COPY_DIRECTION = 4,
	COPY_DEVICE = 32,
	COPY_STREAM = 40,
};

/* The values of CUpti_ActivityMemcpyKind. An array is a kind of memory on the device. */
enum {
	HOST_TO_DEVICE = 1,
	DEVICE_TO_HOST,
	HOST_TO_ARRAY,
	ARRAY_TO_HOST,
	ARRAY_TO_ARRAY,
	ARRAY_TO_DEVICE,
	DEVICE_TO_ARRAY,
	DEVICE_TO_DEVICE,
	HOST_TO_HOST,
	PEER_TO_PEER,
};

struct loan {
	uint8_t *buffer;
	size_t size;
	uint64_t since_ns;
};

/* A name that otop has been sent. CUPTI may reuse its address, so the text is compared too. */
struct slot {
	const char *address;
	char *text;
};

static atomic_bool is_stopped;
static atomic_uint_fast64_t dropped;
static struct loan loans[MOST_BUFFERS];
static size_t lent_bytes;
static size_t buffer_size = SMALLEST_BUFFER;
static uint64_t last_request_ns;
static struct slot slots[NAME_SLOTS];

static struct loan *loan_of(const uint8_t *buffer)
{
	for (size_t index = 0; index < MOST_BUFFERS; index++)
		if (loans[index].buffer == buffer)
			return &loans[index];
	return NULL;
}

static void follow_pace(uint64_t time_ns)
{
	uint64_t apart_ns = time_ns - last_request_ns;

	if (apart_ns < FILLED_TOO_SOON_NS && buffer_size < LARGEST_BUFFER)
		buffer_size *= 2;
	else if (apart_ns > FILLED_TOO_LATE_NS && buffer_size > SMALLEST_BUFFER)
		buffer_size /= 2;
	last_request_ns = time_ns;
}

void records_request(uint8_t **buffer, size_t *size, size_t *most_records)
{
	struct loan *loan;

	*buffer = NULL;
	*size = 0;
	/* To CUPTI, 0 means as many as fit. */
	*most_records = 0;
	if (is_stopped)
		return;

	outbox_lock();
	follow_pace(now_ns());
	loan = loan_of(NULL);
	if (loan && lent_bytes < MOST_LENT_BYTES)
		*buffer = malloc(buffer_size);
	if (*buffer) {
		*size = buffer_size;
		*loan = (struct loan){ .buffer = *buffer, .size = buffer_size, .since_ns = last_request_ns };
		lent_bytes += buffer_size;
	}
	outbox_unlock();
}

static uint32_t u32_at(const uint8_t *record, size_t offset)
{
	uint32_t value;

	memcpy(&value, record + offset, sizeof(value));
	return value;
}

static uint64_t u64_at(const uint8_t *record, size_t offset)
{
	uint64_t value;

	memcpy(&value, record + offset, sizeof(value));
	return value;
}

static bool send_name(uint32_t index, const char *name)
{
	size_t length = strnlen(name, LONGEST_NAME);
	char *text = strndup(name, length);
	uint8_t *message = text ? outbox_reserve(NAME, sizeof(index) + length) : NULL;

	if (!message) {
		free(text);
		return false;
	}
	memcpy(message, &index, sizeof(index));
	memcpy(message + sizeof(index), text, length);
	free(slots[index].text);
	slots[index] = (struct slot){ .address = name, .text = text };
	return true;
}

/* Finds the slot of a name, and sends the name if it has none. This fails if the outbox is full. */
static bool find_slot(const char *name, uint32_t *index)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	uint32_t first = (uintptr_t)name * golden_ratio >> 32;

	for (uint32_t step = 0; step < SLOTS_TRIED; step++) {
		const struct slot *slot;

		*index = (first + step) % NAME_SLOTS;
		slot = &slots[*index];
		if (slot->address == name && !strncmp(slot->text, name, LONGEST_NAME))
			return true;
		if (slot->address == name || !slot->address)
			break;
	}
	return send_name(*index, name);
}

static enum work_kind kind_of_copy(uint8_t direction)
{
	switch (direction) {
	case HOST_TO_DEVICE:
	case HOST_TO_ARRAY:
		return COPY_TO_DEVICE;
	case DEVICE_TO_HOST:
	case ARRAY_TO_HOST:
		return COPY_TO_HOST;
	case ARRAY_TO_ARRAY:
	case ARRAY_TO_DEVICE:
	case DEVICE_TO_ARRAY:
	case DEVICE_TO_DEVICE:
		return COPY_ON_DEVICE;
	case PEER_TO_PEER:
		return COPY_TO_PEER;
	default:
		return OTHER_COPY;
	}
}

/* Returns false if the record was of work, and that work is lost. */
static bool send_record(const uint8_t *record)
{
	uint32_t kind = u32_at(record, RECORD_KIND);
	struct work work = { 0 };
	void *message;

	if (kind == CUPTI_KERNEL) {
		const char *name;

		memcpy(&name, record + KERNEL_NAME, sizeof(name));
		if (!find_slot(name ? name : "", &work.name_slot))
			return false;
		work.kind = KERNEL;
		work.queued_ns = u64_at(record, KERNEL_QUEUED);
		work.device = u32_at(record, KERNEL_DEVICE);
		work.stream = u32_at(record, KERNEL_STREAM);
	} else if (kind == CUPTI_COPY || kind == CUPTI_PEER_COPY || kind == CUPTI_FILL) {
		work.kind = kind == CUPTI_FILL ? FILL : kind_of_copy(record[COPY_DIRECTION]);
		work.device = u32_at(record, COPY_DEVICE);
		work.stream = u32_at(record, COPY_STREAM);
	} else {
		/* Another user of CUPTI has asked for this kind. */
		return true;
	}

	work.start_ns = u64_at(record, RECORD_START);
	work.end_ns = u64_at(record, RECORD_END);
	/* CUPTI gives no times for work that has not ended, or for which it had no room on the GPU. */
	if (!work.start_ns || work.end_ns < work.start_ns)
		return false;
	message = outbox_reserve(WORK, sizeof(work));
	if (message)
		memcpy(message, &work, sizeof(work));
	return message;
}

void records_return(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	struct trouble trouble = { .kind = UNREADABLE };
	uint8_t *record = NULL;
	uint64_t lost = 0;
	struct loan *loan;
	int status = CUPTI_NO_MORE_RECORDS;

	(void)context;
	(void)stream;
	(void)size;
	if (is_stopped || !buffer)
		return;

	outbox_lock();
	while (used && !(status = cupti.next_record(buffer, used, &record)))
		lost += !send_record(record);
	/* A buffer that is not on loan is from an earlier user of CUPTI, and is not ours to free. */
	loan = loan_of(buffer);
	if (loan) {
		lent_bytes -= loan->size;
		*loan = (struct loan){ 0 };
		free(buffer);
	}
	outbox_unlock();

	dropped += lost;
	if (status != CUPTI_NO_MORE_RECORDS) {
		trouble.code = status;
		outbox_post(TROUBLE, &trouble, sizeof(trouble));
	}
}

void records_stop(void)
{
	is_stopped = true;
}

uint64_t records_oldest_buffer_ns(void)
{
	uint64_t oldest_ns = 0;

	outbox_lock();
	for (size_t index = 0; index < MOST_BUFFERS; index++)
		if (loans[index].buffer && (!oldest_ns || loans[index].since_ns < oldest_ns))
			oldest_ns = loans[index].since_ns;
	outbox_unlock();
	return oldest_ns;
}

void records_count_cuptis_drops(void)
{
	size_t count = 0;

	/* CUPTI starts its count again each time that it is asked. */
	if (!cupti.dropped_records(NULL, 0, &count))
		dropped += count;
}

uint64_t records_dropped(void)
{
	return dropped;
}
