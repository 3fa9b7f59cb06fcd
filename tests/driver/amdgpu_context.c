// SPDX-License-Identifier: GPL-2.0 OR MIT
/* amdgpu's contexts: a client's queues, and the rings that those feed. */
#include <drm/drm_auth.h>
#include <linux/slab.h>

#include "testgpu.h"

#define KINDS_OF_QUEUE (AMDGPU_HW_IP_DMA + 1)
#define QUEUES_A_KIND 4

struct context {
	struct queue queues[KINDS_OF_QUEUE * QUEUES_A_KIND];
	bool is_urgent;
};

static int entity_init(struct drm_sched_entity *entity, struct card *card, unsigned int first,
		       unsigned int end)
{
	return drm_sched_entity_init(entity, DRM_SCHED_PRIORITY_NORMAL,
				     &card->scheduler_list[first], end - first, NULL);
}

static int queue_init(struct queue *queue, struct card *card, u32 ip, bool is_urgent)
{
	if (ip == AMDGPU_HW_IP_COMPUTE)
		return entity_init(&queue->entity, card, RING_COMPUTE, RING_COPY);
	if (ip == AMDGPU_HW_IP_DMA)
		return entity_init(&queue->entity, card, RING_COPY, RING_VIDEO);
	if (is_urgent)
		return entity_init(&queue->entity, card, RING_GFX_HIGH, RING_COMPUTE);
	return entity_init(&queue->entity, card, RING_GFX, RING_GFX_HIGH);
}

/* Needs the submit lock. A queue is made at its first use. */
struct queue *context_queue(struct client *client, u32 id, u32 ip, u32 index)
{
	struct context *context = xa_load(&client->contexts, id);
	struct queue *queue;

	if (!context || ip >= KINDS_OF_QUEUE || index >= QUEUES_A_KIND)
		return ERR_PTR(-EINVAL);
	queue = &context->queues[ip * QUEUES_A_KIND + index];
	if (!queue->exists) {
		int err = queue_init(queue, client->card, ip, context->is_urgent);

		if (err)
			return ERR_PTR(err);
		queue->exists = true;
	}
	return queue;
}

/* Has a job wait for all that the client has submitted. Needs the submit lock. */
int contexts_depend(struct client *client, struct job *job)
{
	struct context *context;
	unsigned long id;

	xa_for_each(&client->contexts, id, context) {
		for (unsigned int index = 0; index < ARRAY_SIZE(context->queues); index++) {
			struct queue *queue = &context->queues[index];
			int err = job_depend(job, queue->fences[queue->last_sequence % QUEUE_FENCES]);

			if (err)
				return err;
		}
	}
	return 0;
}

static void context_free(struct context *context)
{
	for (unsigned int index = 0; index < ARRAY_SIZE(context->queues); index++) {
		struct queue *queue = &context->queues[index];

		if (queue->exists)
			drm_sched_entity_destroy(&queue->entity);
		for (unsigned int slot = 0; slot < QUEUE_FENCES; slot++)
			dma_fence_put(queue->fences[slot]);
	}
	kfree(context);
}

static int context_create(struct drm_file *file, s32 priority, u32 *id)
{
	struct client *client = file->driver_priv;
	bool is_urgent = priority > AMDGPU_CTX_PRIORITY_NORMAL;
	struct context *context;
	int err;

	if (is_urgent && !capable(CAP_SYS_NICE) && !drm_is_current_master(file))
		return -EACCES;
	context = kzalloc(sizeof(*context), GFP_KERNEL);
	if (!context)
		return -ENOMEM;
	context->is_urgent = is_urgent;
	err = xa_alloc(&client->contexts, id, context, xa_limit_31b, GFP_KERNEL);
	if (err)
		kfree(context);
	return err;
}

static int context_destroy(struct client *client, u32 id)
{
	struct context *context;

	mutex_lock(&client->submit_lock);
	context = xa_erase(&client->contexts, id);
	mutex_unlock(&client->submit_lock);
	if (!context)
		return -EINVAL;
	context_free(context);
	return 0;
}

int context_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	union drm_amdgpu_ctx *args = data;
	struct drm_amdgpu_ctx_in request = args->in;

	memset(args, 0, sizeof(*args));
	switch (request.op) {
	case AMDGPU_CTX_OP_ALLOC_CTX:
		return context_create(file, request.priority, &args->out.alloc.ctx_id);
	case AMDGPU_CTX_OP_FREE_CTX:
		return context_destroy(file->driver_priv, request.ctx_id);
	default:
		/* The other requests ask for a state, and zeros say that all is well. */
		return 0;
	}
}

int contexts_open(struct client *client)
{
	xa_init_flags(&client->contexts, XA_FLAGS_ALLOC1);
	return entity_init(&client->page_tables, client->card, RING_COPY, RING_VIDEO);
}

void contexts_close(struct client *client)
{
	struct context *context;
	unsigned long id;

	xa_for_each(&client->contexts, id, context)
		context_free(context);
	xa_destroy(&client->contexts);
	drm_sched_entity_destroy(&client->page_tables);
	dma_fence_put(client->last_page_table_job);
}
