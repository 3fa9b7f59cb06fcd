/*
 * A stand-in for the part of CUPTI that needs a GPU, which is the delivery of buffers. The records
 * in them are walked by the real CUPTI at the path REAL_CUPTI. It is compiled against the real
 * header, so each function has its real signature.
 */
#include <cupti_activity.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "stand-in.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc give_back;
static CUpti_TimestampCallbackFunc clock_callback;
static _Atomic uint64_t enabled_kinds;
static _Atomic size_t dropped;

static struct {
	uint8_t *bytes;
	size_t size;
	size_t used;
	/* When the last of its work ends. */
	uint64_t complete_ns;
} buffer;

static void return_buffer(void)
{
	if (buffer.bytes)
		give_back(NULL, 0, buffer.bytes, buffer.size, buffer.used);
	memset(&buffer, 0, sizeof(buffer));
}

void gpu_run(const void *record, size_t size, uint64_t end_ns)
{
	size_t most_records;

	if (!gpu_is_traced())
		return;
	pthread_mutex_lock(&lock);
	if (buffer.used + size > buffer.size) {
		sleep_until(buffer.complete_ns);
		return_buffer();
		request(&buffer.bytes, &buffer.size, &most_records);
	}
	if (buffer.bytes) {
		memcpy(buffer.bytes + buffer.used, record, size);
		buffer.used += size;
		if (end_ns > buffer.complete_ns)
			buffer.complete_ns = end_ns;
	} else {
		dropped++;
	}
	pthread_mutex_unlock(&lock);
}

void gpu_drop(size_t count)
{
	dropped += count;
}

int gpu_is_traced(void)
{
	return enabled_kinds >> CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL & 1;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	pthread_mutex_lock(&lock);
	if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || buffer.complete_ns <= clock_ns(CLOCK_MONOTONIC))
		return_buffer();
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t used, CUpti_Activity **record)
{
	static __typeof__(&cuptiActivityGetNextRecord) real;

	if (!real)
		real = dlsym(dlopen(REAL_CUPTI, RTLD_LAZY | RTLD_DEEPBIND), "cuptiActivityGetNextRecord");
	return real(bytes, used, record);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc new_request,
					   CUpti_BuffersCallbackCompleteFunc new_give_back)
{
	pthread_mutex_lock(&lock);
	request = new_request;
	give_back = new_give_back;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback)
{
	clock_callback = callback;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time_ns)
{
	*time_ns = clock_callback ? clock_callback() : clock_ns(CLOCK_REALTIME);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	enabled_kinds |= 1ull << kind;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	enabled_kinds &= ~(1ull << kind);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableLatencyTimestamps(uint8_t enable)
{
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
	*count = __atomic_exchange_n(&dropped, 0, __ATOMIC_SEQ_CST);
	return CUPTI_SUCCESS;
}
