// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An open DRM file: its scheduler entities. */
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
	spin_lock_init(&client->retire_lock);
	INIT_LIST_HEAD(&client->unretired);
	client->card = to_card(drm);
	client->id = atomic64_inc_return(&last_client_id);
	for (unsigned int ring = 0; ring < testgpu_options.ring_count; ring++) {
		int err = open_ring(client, ring);

		if (err) {
			close_rings(client, ring);
			return err;
		}
	}
	if (testgpu_options.amdgpu) {
		int err = contexts_open(client);

		if (err) {
			close_rings(client, testgpu_options.ring_count);
			return err;
		}
	}
	file->driver_priv = client;
	return 0;
}

void client_close(struct drm_device *drm, struct drm_file *file)
{
	if (testgpu_options.amdgpu)
		contexts_close(file->driver_priv);
	close_rings(file->driver_priv, testgpu_options.ring_count);
}

int client_set_memory_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct client *client = file->driver_priv;

	client->memory_bytes = *(u64 *)data;
	return 0;
}
