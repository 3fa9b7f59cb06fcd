// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A job's way from the submit ioctl through the scheduler to an engine. */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "testgpu.h"

#define RING_CREDITS 2

struct hardware_fence {
	struct dma_fence base;
	spinlock_t lock; /* the fence's own */
	struct dma_fence_cb on_done;
	struct job *job;
};

static const char *fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static const struct dma_fence_ops fence_ops = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static void job_free(struct job *job)
{
	struct client *client = job->client;
	struct card *card = client->card;

	fence_withdraw(job->id);
	dma_fence_put(job->hardware_fence);
	kfree(job);
	power_put(card->drm.dev);
	atomic_dec(&client->jobs);
	client_put(client);
	atomic_dec(&card->jobs);
}

void jobs_drain(atomic_t *jobs)
{
	while (atomic_read(jobs))
		usleep_range(1000, 2000);
}

static struct dma_fence *on_run(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);

	if (job->entry->flags & TESTGPU_JOB_CANCEL) {
		dma_fence_set_error(&base->s_fence->finished, -ECANCELED);
		job->entry->outcome = "cancelled";
		return NULL;
	}
	engine_push(job);
	return dma_fence_get(job->hardware_fence);
}

static enum drm_gpu_sched_stat on_timeout(struct drm_sched_job *base)
{
	struct engine *engine = job_engine(container_of(base, struct job, base));
	struct drm_gpu_scheduler *scheduler = base->sched;

	/* In amdgpu's words. */
	dev_err(scheduler->dev, "ring %s timeout, signaled seq=0, emitted seq=1\n", scheduler->name);
	dev_err(scheduler->dev, "GPU reset begin!\n");
	drm_sched_stop(scheduler, base);
	engine_reset(engine, scheduler);
#if defined(HAS_FULL_RECOVERY)
	drm_sched_start(scheduler, true);
#elif defined(HAS_START_ERRNO)
	drm_sched_start(scheduler, 0);
#else
	drm_sched_start(scheduler);
#endif
#ifdef HAS_STAT_RESET
	return DRM_GPU_SCHED_STAT_RESET;
#else
	return DRM_GPU_SCHED_STAT_NOMINAL;
#endif
}

static void on_free(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);

	if (!job->entry->outcome)
		job->entry->outcome = "dropped";
	drm_sched_job_cleanup(base);
	job_free(job);
}

static const struct drm_sched_backend_ops scheduler_ops = {
	.run_job = on_run,
	.timedout_job = on_timeout,
	.free_job = on_free,
};

int scheduler_init(struct drm_gpu_scheduler *scheduler, struct card *card, unsigned int ring)
{
	long timeout = msecs_to_jiffies(testgpu_options.timeout_ms);
	const char *name = testgpu_options.rings[ring];

#if defined(HAS_INIT_ARGS)
	return drm_sched_init(scheduler, &(struct drm_sched_init_args){
		.ops = &scheduler_ops,
#ifdef HAS_CREDITS
		.num_rqs = DRM_SCHED_PRIORITY_COUNT,
#endif
		.credit_limit = RING_CREDITS,
		.timeout = timeout,
		.name = name,
		.dev = card->drm.dev,
	});
#elif defined(HAS_CREDITS)
	return drm_sched_init(scheduler, &scheduler_ops, NULL, DRM_SCHED_PRIORITY_COUNT,
			      RING_CREDITS, 0, timeout, NULL, NULL, name, card->drm.dev);
#else
	return drm_sched_init(scheduler, &scheduler_ops, RING_CREDITS, 0, timeout, NULL, NULL,
			      name, card->drm.dev);
#endif
}

/* Fires amdgpu's tracepoints, where the module that defines them is loaded. */
static void mark(struct job *job)
{
	typeof(&testgpu_mark) fire = symbol_get(testgpu_mark);

	if (!fire)
		return;
	fire(&job->base, job->entry->flags);
	symbol_put(testgpu_mark);
}

static int schedule_job(struct job *job, u64 after)
{
	struct client *client = job->client;
	struct drm_sched_entity *entity = &client->entities[job->entry->ring];
	struct dma_fence *dependency;
	int err;

#if defined(HAS_CLIENT_ID)
	err = drm_sched_job_init(&job->base, entity, 1, client, client->id);
#elif defined(HAS_CREDITS)
	err = drm_sched_job_init(&job->base, entity, 1, client);
#else
	err = drm_sched_job_init(&job->base, entity, client);
#endif
	if (err)
		return err;
	dependency = fence_find(after);
	if (dependency && job->entry->flags & TESTGPU_JOB_WRAPPED)
		dependency = fence_wrap(dependency);
	err = drm_sched_job_add_dependency(&job->base, dependency);
	if (err) {
		drm_sched_job_cleanup(&job->base);
		return err;
	}

	mutex_lock(&client->submit_lock);
	drm_sched_job_arm(&job->base);
	/* An armed job cannot be taken back. */
	WARN_ON(fence_publish(job->id, &job->base.s_fence->finished));
	job->entry->queued_ns = ktime_get_ns();
	if (!(job->entry->flags & TESTGPU_JOB_INTERNAL))
		mark(job);
	drm_sched_entity_push_job(&job->base);
	mutex_unlock(&client->submit_lock);
	return 0;
}

static void free_bypassed(struct work_struct *work)
{
	job_free(container_of(work, struct job, free_work));
}

static void on_bypassed_done(struct dma_fence *base, struct dma_fence_cb *callback)
{
	schedule_work(&container_of(base, struct hardware_fence, base)->job->free_work);
}

static int bypass_scheduler(struct job *job, struct hardware_fence *fence)
{
	int err = fence_publish(job->id, &fence->base);

	if (err)
		return err;
	INIT_WORK(&job->free_work, free_bypassed);
	fence->job = job;
	dma_fence_add_callback(&fence->base, &fence->on_done, on_bypassed_done);
	job->entry->queued_ns = ktime_get_ns();
	engine_push(job);
	return 0;
}

int job_submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct testgpu_submit *args = data;
	struct client *client = file->driver_priv;
	struct hardware_fence *fence;
	struct entry *entry;
	struct job *job;
	int err;

	if (args->ring >= testgpu_options.ring_count)
		return -EINVAL;
	if (!testgpu_options.scheduler && (args->after || args->flags))
		return -EOPNOTSUPP;
	entry = ledger_add(drm->primary->index, args, &args->id);
	if (!entry)
		return -ENOSPC;
	job = kzalloc(sizeof(*job), GFP_KERNEL);
	fence = kzalloc(sizeof(*fence), GFP_KERNEL);
	if (!job || !fence) {
		kfree(job);
		kfree(fence);
		return -ENOMEM;
	}

	spin_lock_init(&fence->lock);
	dma_fence_init(&fence->base, &fence_ops, &fence->lock, dma_fence_context_alloc(1), 1);
	job->hardware_fence = &fence->base;
	job->id = args->id;
	job->duration_ns = args->duration_ns;
	job->entry = entry;
	job->client = client;
	power_get(drm->dev);
	kref_get(&client->ref);
	atomic_inc(&client->jobs);
	atomic_inc(&client->card->jobs);

	if (testgpu_options.scheduler && !(args->flags & TESTGPU_JOB_DIRECT))
		err = schedule_job(job, args->after);
	else
		err = bypass_scheduler(job, fence);
	if (err)
		job_free(job);
	return err;
}
