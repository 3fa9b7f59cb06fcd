// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An open DRM file: its scheduler entities and its fdinfo. */
#include <drm/drm_drv.h>
#include <linux/slab.h>

#include "testgpu.h"

static atomic64_t last_client_id;

static void client_free(struct kref *ref)
{
	kfree(container_of(ref, struct client, ref));
}

void client_put(struct client *client)
{
	kref_put(&client->ref, client_free);
}

static int open_ring(struct client *client, unsigned int ring)
{
	struct drm_gpu_scheduler *scheduler = &client->card->schedulers[ring];
	int err;

	if (testgpu_options.firmware) {
		scheduler = &client->schedulers[ring];
		err = scheduler_init(scheduler, client->card, ring);
		if (err)
			return err;
	}
	err = drm_sched_entity_init(&client->entities[ring], DRM_SCHED_PRIORITY_NORMAL,
				    &scheduler, 1, NULL);
	if (err && testgpu_options.firmware)
		drm_sched_fini(scheduler);
	return err;
}

static void close_rings(struct client *client, unsigned int count)
{
	for (unsigned int ring = 0; ring < count; ring++)
		drm_sched_entity_destroy(&client->entities[ring]);
	if (testgpu_options.firmware) {
		jobs_drain(&client->jobs);
		for (unsigned int ring = 0; ring < count; ring++)
			drm_sched_fini(&client->schedulers[ring]);
	}
	client_put(client);
}

int client_open(struct drm_device *drm, struct drm_file *file)
{
	struct client *client = kzalloc(sizeof(*client), GFP_KERNEL);

	if (!client)
		return -ENOMEM;
	kref_init(&client->ref);
	mutex_init(&client->submit_lock);
	client->card = container_of(drm, struct card, drm);
	client->id = atomic64_inc_return(&last_client_id);
	for (unsigned int ring = 0; ring < testgpu_options.ring_count; ring++) {
		int err = open_ring(client, ring);

		if (err) {
			close_rings(client, ring);
			return err;
		}
	}
	file->driver_priv = client;
	return 0;
}

void client_close(struct drm_device *drm, struct drm_file *file)
{
	close_rings(file->driver_priv, testgpu_options.ring_count);
}

int client_set_memory_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct client *client = file->driver_priv;

	client->memory_bytes = *(u64 *)data;
	return 0;
}

/* Rings that follow each other with one engine name add up. */
static void show_engines(struct seq_file *out, struct client *client)
{
	char **engines = testgpu_options.engines;
	unsigned int count = testgpu_options.ring_count;
	u64 busy_ns = 0;

	for (unsigned int ring = 0; ring < count; ring++) {
		busy_ns += engine_busy_ns(client, ring);
		if (ring + 1 < count && !strcmp(engines[ring], engines[ring + 1]))
			continue;
		seq_printf(out, "drm-engine-%s:\t%llu ns\n", engines[ring], busy_ns);
		busy_ns = 0;
	}
}

void client_show_fdinfo(struct seq_file *out, struct file *filp)
{
	struct drm_file *file = filp->private_data;
	struct client *client = file->driver_priv;
	struct drm_device *drm = &client->card->drm;

	if (!testgpu_options.fdinfo || drm_dev_is_unplugged(drm))
		return;
	/* As xe's does. */
	power_get(drm->dev);
	power_put(drm->dev);
	seq_printf(out, "drm-driver:\t%s\n", drm->driver->name);
	seq_printf(out, "drm-client-id:\t%llu\n", client->id);
	seq_printf(out, "drm-pdev:\t%s\n", dev_name(drm->dev));
	seq_printf(out, "drm-resident-vram:\t%llu KiB\n", client->memory_bytes / 1024);
	show_engines(out, client);
}
