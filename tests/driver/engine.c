// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The hardware: a timer that executes jobs and writes down when it did. */
#include <linux/mm.h>

#include "testgpu.h"

#define FIRMWARE_SLICE_NS NSEC_PER_MSEC

static unsigned int priority(struct job *job)
{
	return testgpu_options.priorities[job->entry->ring];
}

/*
 * Finds the jobs that execute: the first of each ring of the highest priority. Several
 * run side by side, as on real shaders, and each then gets an equal part of the unit.
 */
static unsigned int find_executing(struct engine *engine, struct job *jobs[MAX_RINGS])
{
	unsigned long rings_seen = 0;
	unsigned int count = 0;
	struct job *job;

	list_for_each_entry(job, &engine->jobs, link) {
		if (count && priority(job) < priority(jobs[0]))
			break;
		if (!__test_and_set_bit(job->entry->ring, &rings_seen))
			jobs[count++] = job;
	}
	return count;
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

static bool hangs(struct job *job)
{
	return job->entry->flags & TESTGPU_JOB_HANG;
}

/* A slice is a time in which the same jobs execute. */
static void start_slice(struct engine *engine, u64 now)
{
	struct job *jobs[MAX_RINGS];
	unsigned int count = find_executing(engine, jobs);
	u64 length_ns = U64_MAX;

	engine->slice_start_ns = now;
	for (unsigned int index = 0; index < count; index++) {
		struct job *job = jobs[index];
		u64 left_ns;

		if (!job->entry->started_ns) {
			job->entry->started_ns = now;
			if (shares_shaders(job))
				job->duration_ns += job->duration_ns * testgpu_options.sharing / 100;
		}
		left_ns = job->duration_ns - min(job->duration_ns, job->entry->busy_ns);
		if (!hangs(job))
			length_ns = min(length_ns, left_ns * count);
	}
	if (length_ns == U64_MAX)
		return;
	if (testgpu_options.firmware)
		length_ns = min_t(u64, length_ns, FIRMWARE_SLICE_NS);
	hrtimer_start(&engine->timer, ns_to_ktime(now + length_ns), HRTIMER_MODE_ABS);
}

static void end_slice(struct engine *engine, u64 now)
{
	struct job *jobs[MAX_RINGS];
	unsigned int count = find_executing(engine, jobs);

	for (unsigned int index = 0; index < count; index++) {
		u64 part_ns = (now - engine->slice_start_ns) / count;

		engine->busy_ns += part_ns;
		jobs[index]->entry->busy_ns += part_ns;
		jobs[index]->client->busy_ns[jobs[index]->entry->ring] += part_ns;
	}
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
	struct job *jobs[MAX_RINGS];
	unsigned long flags;
	unsigned int count;
	u64 now;

	spin_lock_irqsave(&engine->lock, flags);
	now = ktime_get_ns();
	end_slice(engine, now);
	count = find_executing(engine, jobs);
	for (unsigned int index = 0; index < count; index++) {
		struct job *job = jobs[index];

		if (hangs(job))
			continue;
		if (job->entry->busy_ns >= job->duration_ns)
			retire(job, "done", now);
		else if (testgpu_options.firmware)
			yield_to_other_clients(engine, job->client);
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
	before = list_first_entry_or_null(&engine->jobs, struct job, link);
	if (before && before->entry->ring == job->entry->ring) {
		enqueue(engine, job);
	} else {
		/* The job may preempt, or join those that execute. */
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
	struct job *jobs[MAX_RINGS];
	unsigned long flags;
	unsigned int count;
	u64 busy_ns;

	spin_lock_irqsave(&engine->lock, flags);
	busy_ns = client->busy_ns[ring];
	count = find_executing(engine, jobs);
	for (unsigned int index = 0; index < count; index++)
		if (jobs[index]->client == client && jobs[index]->entry->ring == ring)
			busy_ns += (ktime_get_ns() - engine->slice_start_ns) / count;
	spin_unlock_irqrestore(&engine->lock, flags);
	return busy_ns;
}

u64 engine_total_ns(struct engine *engine)
{
	unsigned long flags;
	u64 busy_ns;

	spin_lock_irqsave(&engine->lock, flags);
	busy_ns = engine->busy_ns;
	if (!list_empty(&engine->jobs))
		busy_ns += ktime_get_ns() - engine->slice_start_ns;
	spin_unlock_irqrestore(&engine->lock, flags);
	return busy_ns;
}
