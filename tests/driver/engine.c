// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The hardware: a timer that executes jobs and writes down when it did. */
#include "testgpu.h"

#define FIRMWARE_SLICE_NS NSEC_PER_MSEC

static struct job *executing(struct engine *engine)
{
	return list_first_entry_or_null(&engine->jobs, struct job, link);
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
	left = job->duration_ns - job->entry->busy_ns;
	if (testgpu_options.firmware)
		left = min_t(u64, left, FIRMWARE_SLICE_NS);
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

static void retire(struct job *job, const char *outcome, u64 now)
{
	struct dma_fence *fence = dma_fence_get(job->hardware_fence);

	list_del(&job->link);
	job->entry->ended_ns = now;
	job->entry->outcome = outcome;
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
#ifdef HAS_HRTIMER_SETUP
	hrtimer_setup(&engine->timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
#else
	hrtimer_init(&engine->timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	engine->timer.function = on_timer;
#endif
}

void engine_push(struct job *job)
{
	struct engine *engine = job_engine(job);
	unsigned long flags;

	spin_lock_irqsave(&engine->lock, flags);
	list_add_tail(&job->link, &engine->jobs);
	if (executing(engine) == job)
		start_slice(engine, ktime_get_ns());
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

/* Includes the job that is executing, as amdgpu's fdinfo does. */
u64 engine_busy_ns(struct client *client, unsigned int ring)
{
	struct engine *engine = &client->card->engines[ring];
	unsigned long flags;
	struct job *job;
	u64 busy_ns;

	spin_lock_irqsave(&engine->lock, flags);
	busy_ns = client->busy_ns[ring];
	job = executing(engine);
	if (job && job->client == client)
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
