// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The hardware: a timer that executes jobs and writes down when it did. */
#include <linux/mm.h>

#include "testgpu.h"

#define FIRMWARE_SLICE_NS NSEC_PER_MSEC
#define RING_SLICE_NS (100 * NSEC_PER_USEC)

static struct job *executing(struct engine *engine)
{
	return list_first_entry_or_null(&engine->jobs, struct job, link);
}

static unsigned int priority(struct job *job)
{
	return testgpu_options.priorities[job->entry->ring];
}

/* Rings of one priority take turns on their unit. */
static bool has_rival(struct engine *engine, struct job *job)
{
	struct job *other;

	list_for_each_entry(other, &engine->jobs, link)
		if (other->entry->ring != job->entry->ring && priority(other) == priority(job))
			return true;
	return false;
}

/* Puts a job behind all others of its priority. */
static void enqueue(struct engine *engine, struct job *job)
{
	struct job *other;

	list_for_each_entry(other, &engine->jobs, link)
		if (priority(other) < priority(job))
			break;
	list_add_tail(&job->link, &other->link);
}

/* The first two rings are graphics and compute on the same shaders. */
static bool shares_shaders(struct job *job)
{
	unsigned int ring = job->entry->ring;

	return ring < 2 && !list_empty(&job->client->card->engines[1 - ring].jobs);
}

static void start_slice(struct engine *engine, u64 now)
{
	struct job *job = executing(engine);
	u64 left;

	if (!job)
		return;
	engine->slice_start_ns = now;
	if (!job->entry->started_ns) {
		job->entry->started_ns = now;
		if (shares_shaders(job))
			job->duration_ns += job->duration_ns * testgpu_options.sharing / 100;
	}
	if (job->entry->flags & TESTGPU_JOB_HANG)
		return;
	left = job->duration_ns - min(job->duration_ns, job->entry->busy_ns);
	if (testgpu_options.firmware)
		left = min_t(u64, left, FIRMWARE_SLICE_NS);
	else if (has_rival(engine, job))
		left = min_t(u64, left, RING_SLICE_NS);
	hrtimer_start(&engine->timer, ns_to_ktime(now + left), HRTIMER_MODE_ABS);
}

static void end_slice(struct engine *engine, u64 now)
{
	struct job *job = executing(engine);

	if (!job)
		return;
	engine->busy_ns += now - engine->slice_start_ns;
	job->entry->busy_ns += now - engine->slice_start_ns;
	job->client->busy_ns[job->entry->ring] += now - engine->slice_start_ns;
}

/* Firmware takes clients in turn, and keeps each one's jobs in order. */
static void yield_to_other_clients(struct engine *engine, struct client *client)
{
	struct job *job, *next;
	LIST_HEAD(own);

	list_for_each_entry_safe(job, next, &engine->jobs, link)
		if (job->client == client)
			list_move_tail(&job->link, &own);
	list_splice_tail(&own, &engine->jobs);
}

static void yield_to_other_rings(struct engine *engine, unsigned int ring)
{
	struct job *job, *next;
	LIST_HEAD(own);

	list_for_each_entry_safe(job, next, &engine->jobs, link)
		if (job->entry->ring == ring)
			list_move_tail(&job->link, &own);
	list_for_each_entry_safe(job, next, &own, link) {
		list_del(&job->link);
		enqueue(engine, job);
	}
}

static void retire(struct job *job, const char *outcome, u64 now)
{
	struct dma_fence *fence = dma_fence_get(job->hardware_fence);

	list_del(&job->link);
	job->entry->ended_ns = now;
	job->entry->outcome = outcome;
	/* Mesa polls this word before it asks the kernel. */
	if (job->user_fence_page)
		WRITE_ONCE(*(u64 *)(page_address(job->user_fence_page) + job->user_fence_offset),
			   job->sequence);
	dma_fence_signal(fence);
	dma_fence_put(fence);
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	struct engine *engine = container_of(timer, struct engine, timer);
	unsigned long flags;
	struct job *job;
	u64 now;

	spin_lock_irqsave(&engine->lock, flags);
	now = ktime_get_ns();
	end_slice(engine, now);
	job = executing(engine);
	if (job && !(job->entry->flags & TESTGPU_JOB_HANG)) {
		unsigned int ring = job->entry->ring;

		if (job->entry->busy_ns >= job->duration_ns)
			retire(job, "done", now);
		else if (testgpu_options.firmware)
			yield_to_other_clients(engine, job->client);
		job = executing(engine);
		if (job && has_rival(engine, job))
			yield_to_other_rings(engine, ring);
	}
	start_slice(engine, now);
	spin_unlock_irqrestore(&engine->lock, flags);
	return HRTIMER_NORESTART;
}

void engine_init(struct engine *engine)
{
	spin_lock_init(&engine->lock);
	INIT_LIST_HEAD(&engine->jobs);
	timer_init(&engine->timer, on_timer);
}

void engine_push(struct job *job)
{
	struct engine *engine = job_engine(job);
	unsigned long flags;
	struct job *before;

	spin_lock_irqsave(&engine->lock, flags);
	before = executing(engine);
	if (before && before->entry->ring == job->entry->ring) {
		enqueue(engine, job);
	} else {
		/* The job may preempt, or shorten the slice of a rival. */
		u64 now = ktime_get_ns();

		end_slice(engine, now);
		enqueue(engine, job);
		start_slice(engine, now);
	}
	spin_unlock_irqrestore(&engine->lock, flags);
}

/* Throws out every job that came through a scheduler, hung or innocent. */
void engine_reset(struct engine *engine, struct drm_gpu_scheduler *scheduler)
{
	struct job *job, *next;
	unsigned long flags;
	u64 now;

	spin_lock_irqsave(&engine->lock, flags);
	now = ktime_get_ns();
	end_slice(engine, now);
	list_for_each_entry_safe(job, next, &engine->jobs, link)
		if (job->base.sched == scheduler)
			retire(job, "reset", now);
	start_slice(engine, now);
	spin_unlock_irqrestore(&engine->lock, flags);
}

/* Includes the job that is executing. */
u64 engine_busy_ns(struct client *client, unsigned int ring)
{
	struct engine *engine = ring_engine(client->card, ring);
	unsigned long flags;
	struct job *job;
	u64 busy_ns;

	spin_lock_irqsave(&engine->lock, flags);
	busy_ns = client->busy_ns[ring];
	job = executing(engine);
	if (job && job->client == client && job->entry->ring == ring)
		busy_ns += ktime_get_ns() - engine->slice_start_ns;
	spin_unlock_irqrestore(&engine->lock, flags);
	return busy_ns;
}

u64 engine_total_ns(struct engine *engine)
{
	unsigned long flags;
	u64 busy_ns;

	spin_lock_irqsave(&engine->lock, flags);
	busy_ns = engine->busy_ns;
	if (executing(engine))
		busy_ns += ktime_get_ns() - engine->slice_start_ns;
	spin_unlock_irqrestore(&engine->lock, flags);
	return busy_ns;
}
