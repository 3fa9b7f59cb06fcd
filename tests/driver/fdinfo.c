// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A client's usage figures in /proc/PID/fdinfo. */
#include <drm/drm_drv.h>
#include <linux/module.h>

#include "testgpu.h"

static unsigned int fdinfo_reads;
module_param(fdinfo_reads, uint, 0644);
MODULE_PARM_DESC(fdinfo_reads, "counts the reads of fdinfo, each of which held a client's lock");

void fdinfo_track(struct job *job)
{
	struct client *client = job->client;

	if (job->entry->flags & TESTGPU_JOB_INTERNAL)
		return;
	spin_lock(&client->retire_lock);
	list_add_tail(&job->client_link, &client->unretired);
	spin_unlock(&client->retire_lock);
}

/*
 * amdgpu counts a job from one of the scheduler's fences to the other. That includes
 * the time for which another ring had the hardware.
 */
static u64 time_on_ring_ns(struct job *job)
{
	struct drm_sched_fence *fence = job->base.s_fence;

	if (!test_bit(DMA_FENCE_FLAG_TIMESTAMP_BIT, &fence->scheduled.flags))
		return 0;
	if (!test_bit(DMA_FENCE_FLAG_TIMESTAMP_BIT, &fence->finished.flags))
		return ktime_get() - fence->scheduled.timestamp;
	return max_t(s64, fence->finished.timestamp - fence->scheduled.timestamp, 0);
}

void fdinfo_retire(struct job *job)
{
	struct client *client = job->client;

	spin_lock(&client->retire_lock);
	if (!list_empty(&job->client_link))
		client->retired_ns[job->entry->ring] += time_on_ring_ns(job);
	list_del_init(&job->client_link);
	spin_unlock(&client->retire_lock);
}

static u64 ring_busy_ns(struct client *client, unsigned int ring)
{
	struct job *job;
	u64 busy_ns;

	if (!testgpu_options.amdgpu)
		return engine_busy_ns(client, ring);
	spin_lock(&client->retire_lock);
	busy_ns = client->retired_ns[ring];
	list_for_each_entry(job, &client->unretired, client_link)
		if (job->entry->ring == ring)
			busy_ns += time_on_ring_ns(job);
	spin_unlock(&client->retire_lock);
	return busy_ns;
}

/* Rings that follow each other with one engine name add up. amdgpu omits unused engines. */
static void show_engines(struct seq_file *out, struct client *client)
{
	char **engines = testgpu_options.engines;
	unsigned int count = testgpu_options.ring_count;
	u64 busy_ns = 0;

	for (unsigned int ring = 0; ring < count; ring++) {
		busy_ns += ring_busy_ns(client, ring);
		if (ring + 1 < count && !strcmp(engines[ring], engines[ring + 1]))
			continue;
		if (busy_ns || !testgpu_options.amdgpu)
			seq_printf(out, "drm-engine-%s:\t%llu ns\n", engines[ring], busy_ns);
		busy_ns = 0;
	}
}

/* As on real drivers, a buffer counts in full for every client that has a handle for it. */
static void show_memory(struct seq_file *out, struct drm_file *file)
{
	struct client *client = file->driver_priv;
	u64 resident = client->memory_bytes, shared = 0;
	struct drm_gem_object *object;
	int handle;

	if (testgpu_options.amdgpu) {
		spin_lock(&file->table_lock);
		idr_for_each_entry(&file->object_idr, object, handle) {
			if (!to_buffer(object)->in_vram)
				continue;
			resident += object->size;
			if (object->handle_count > 1 || object->dma_buf)
				shared += object->size;
		}
		spin_unlock(&file->table_lock);
		seq_printf(out, "drm-shared-vram:\t%llu KiB\n", shared / 1024);
	}
	seq_printf(out, "drm-resident-vram:\t%llu KiB\n", resident / 1024);
}

void fdinfo_show(struct seq_file *out, struct file *filp)
{
	struct drm_file *file = filp->private_data;
	struct client *client = file->driver_priv;
	struct drm_device *drm = &client->card->drm;

	if (!testgpu_options.fdinfo || drm_dev_is_unplugged(drm))
		return;
	/* As xe's does, it wakes the card. */
	power_get(drm->dev);
	power_put(drm->dev);
	/* As amdgpu's does, it needs a lock that a submission may hold for long. */
	if (mutex_lock_interruptible(&client->submit_lock))
		return;
	fdinfo_reads++;
	seq_printf(out, "drm-driver:\t%s\n", drm->driver->name);
	seq_printf(out, "drm-client-id:\t%llu\n", client->id);
	seq_printf(out, "drm-pdev:\t%s\n", dev_name(drm->dev));
	show_memory(out, file);
	show_engines(out, client);
	mutex_unlock(&client->submit_lock);
}
