// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * amdgpu's submit ioctl. The commands are never read. A job takes as many microseconds
 * as its process's RLIMIT_LOCKS says, because that is inherited and `prlimit` sets it.
 */
#include <drm/drm_syncobj.h>
#include <linux/dma-fence-chain.h>
#include <linux/dma-resv.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "testgpu.h"

#define DEFAULT_JOB_US 500
#define MOST_CHUNKS 16

/* A part of the ioctl's argument, copied into the kernel. */
struct chunk {
	void *data;
	size_t bytes;
};

struct submission {
	struct drm_file *file;
	/* By their ids. Of several IB chunks, which all name one queue, the last is kept. */
	struct chunk chunks[AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL + 1];
	struct drm_gem_object **buffers;
	unsigned int buffer_count;
	struct job *job;
};

static bool has_room(const struct chunk *chunk, const void *item_end)
{
	return chunk->data && (const char *)item_end <= (const char *)chunk->data + chunk->bytes;
}

#define for_each_in_chunk(item, submission, id) \
	for (item = (submission)->chunks[id].data; has_room(&(submission)->chunks[id], item + 1); item++)

static int copy_chunks(struct submission *submission, const struct drm_amdgpu_cs_in *request)
{
	u64 addresses[MOST_CHUNKS];

	if (request->num_chunks > MOST_CHUNKS)
		return -EINVAL;
	if (copy_from_user(addresses, u64_to_user_ptr(request->chunks),
			   request->num_chunks * sizeof(*addresses)))
		return -EFAULT;
	for (u32 index = 0; index < request->num_chunks; index++) {
		struct drm_amdgpu_cs_chunk header;
		struct chunk copy;

		if (copy_from_user(&header, u64_to_user_ptr(addresses[index]), sizeof(header)))
			return -EFAULT;
		if (header.chunk_id >= ARRAY_SIZE(submission->chunks))
			return -EINVAL;
		copy.bytes = header.length_dw * sizeof(u32);
		copy.data = memdup_user(u64_to_user_ptr(header.chunk_data), copy.bytes);
		if (IS_ERR(copy.data))
			return PTR_ERR(copy.data);
		kfree(submission->chunks[header.chunk_id].data);
		submission->chunks[header.chunk_id] = copy;
	}
	if (submission->chunks[AMDGPU_CHUNK_ID_IB].bytes < sizeof(struct drm_amdgpu_cs_chunk_ib))
		return -EINVAL;
	/* Mesa uses syncobjs in place of these. To ignore them would falsify the ledger. */
	if (submission->chunks[AMDGPU_CHUNK_ID_DEPENDENCIES].bytes ||
	    submission->chunks[AMDGPU_CHUNK_ID_SCHEDULED_DEPENDENCIES].bytes)
		return -EOPNOTSUPP;
	return 0;
}

static bool is_listed(struct submission *submission, struct drm_gem_object *object)
{
	for (unsigned int index = 0; index < submission->buffer_count; index++)
		if (submission->buffers[index] == object)
			return true;
	return false;
}

static int find_buffers(struct submission *submission)
{
	struct chunk *chunk = &submission->chunks[AMDGPU_CHUNK_ID_BO_HANDLES];
	struct drm_amdgpu_bo_list_in *list = chunk->data;

	if (chunk->bytes < sizeof(*list))
		return 0;
	submission->buffers = kcalloc(list->bo_number, sizeof(*submission->buffers), GFP_KERNEL);
	if (!submission->buffers)
		return -ENOMEM;
	for (u32 index = 0; index < list->bo_number; index++) {
		u32 __user *entry = u64_to_user_ptr(list->bo_info_ptr + index * list->bo_info_size);
		struct drm_gem_object *object;
		u32 handle;

		if (get_user(handle, entry))
			return -EFAULT;
		object = drm_gem_object_lookup(submission->file, handle);
		if (!object)
			return -ENOENT;
		if (is_listed(submission, object))
			drm_gem_object_put(object);
		else
			submission->buffers[submission->buffer_count++] = object;
	}
	return 0;
}

static int find_user_fence(struct submission *submission)
{
	struct chunk *chunk = &submission->chunks[AMDGPU_CHUNK_ID_FENCE];
	struct drm_amdgpu_cs_chunk_fence *fence = chunk->data;
	struct drm_gem_object *object;
	struct page *page;

	if (chunk->bytes < sizeof(*fence))
		return 0;
	if (fence->offset % sizeof(u64))
		return -EINVAL;
	object = drm_gem_object_lookup(submission->file, fence->handle);
	if (!object)
		return -ENOENT;
	page = shmem_read_mapping_page(object->filp->f_mapping, fence->offset / PAGE_SIZE);
	drm_gem_object_put(object);
	if (IS_ERR(page))
		return PTR_ERR(page);
	submission->job->user_fence_page = page;
	submission->job->user_fence_offset = fence->offset % PAGE_SIZE;
	return 0;
}

static int wait_for_syncobj(struct submission *submission, u32 handle, u64 point, u64 flags)
{
	struct dma_fence *fence;
	int err = drm_syncobj_find_fence(submission->file, handle, point, flags, &fence);

	if (err)
		return err;
	err = job_depend(submission->job, fence);
	dma_fence_put(fence);
	return err;
}

static int wait_for_syncobjs(struct submission *submission)
{
	struct drm_amdgpu_cs_chunk_syncobj *point;
	struct drm_amdgpu_cs_chunk_sem *semaphore;
	int err = 0;

	for_each_in_chunk(semaphore, submission, AMDGPU_CHUNK_ID_SYNCOBJ_IN)
		err = err ?: wait_for_syncobj(submission, semaphore->handle, 0, 0);
	for_each_in_chunk(point, submission, AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_WAIT)
		err = err ?: wait_for_syncobj(submission, point->handle, point->point, point->flags);
	return err;
}

static void signal_syncobj(struct drm_file *file, u32 handle, u64 point, struct dma_fence *fence)
{
	struct drm_syncobj *syncobj = drm_syncobj_find(file, handle);
	struct dma_fence_chain *chain;

	if (WARN_ON(!syncobj))
		return;
	if (point) {
		chain = kmalloc(sizeof(*chain), GFP_KERNEL | __GFP_NOFAIL);
		drm_syncobj_add_point(syncobj, chain, fence, point);
	} else {
		drm_syncobj_replace_fence(syncobj, fence);
	}
	drm_syncobj_put(syncobj);
}

static void signal_syncobjs(struct submission *submission, struct dma_fence *fence)
{
	struct drm_amdgpu_cs_chunk_syncobj *point;
	struct drm_amdgpu_cs_chunk_sem *semaphore;

	for_each_in_chunk(semaphore, submission, AMDGPU_CHUNK_ID_SYNCOBJ_OUT)
		signal_syncobj(submission->file, semaphore->handle, 0, fence);
	for_each_in_chunk(point, submission, AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL)
		signal_syncobj(submission->file, point->handle, point->point, fence);
}

/* Implicit sync: the job waits for what other clients still do with a buffer. */
static int wait_for_other_clients(struct job *job, struct drm_gem_object *object)
{
	struct dma_resv_iter cursor;
	struct dma_fence *fence;
	int err = dma_resv_reserve_fences(object->resv, 1);

	if (to_buffer(object)->request.domain_flags & AMDGPU_GEM_CREATE_EXPLICIT_SYNC)
		return err;
	dma_resv_for_each_fence(&cursor, object->resv, DMA_RESV_USAGE_READ, fence) {
		struct drm_sched_fence *scheduled = to_drm_sched_fence(fence);

		if (!scheduled || scheduled->owner != job->client)
			err = err ?: job_depend(job, fence);
	}
	return err;
}

static void push(struct submission *submission, struct queue *queue)
{
	struct job *job = submission->job;
	struct dma_fence *fence = job_arm(job);
	struct dma_fence **slot;

	job->sequence = ++queue->last_sequence;
	slot = &queue->fences[job->sequence % QUEUE_FENCES];
	dma_fence_put(*slot);
	*slot = dma_fence_get(fence);
	for (unsigned int index = 0; index < submission->buffer_count; index++)
		dma_resv_add_fence(submission->buffers[index]->resv, fence, DMA_RESV_USAGE_WRITE);
	signal_syncobjs(submission, fence);
	job_push(job);
	submission->job = NULL;
}

/* Needs the submit lock, and keeps it while the queue is full. */
static int submit(struct submission *submission, struct queue *queue)
{
	struct dma_fence *oldest = queue->fences[(queue->last_sequence + 1) % QUEUE_FENCES];
	struct job *job = submission->job;
	struct ww_acquire_ctx ticket;
	int err = oldest ? dma_fence_wait(oldest, true) : 0;

	err = err ?: job_prepare(job, &queue->entity);
	err = err ?: wait_for_syncobjs(submission);
	err = err ?: job_depend(job, job->client->last_page_table_job);
	err = err ?: drm_gem_lock_reservations(submission->buffers, submission->buffer_count, &ticket);
	if (err)
		return err;
	for (unsigned int index = 0; index < submission->buffer_count; index++)
		err = err ?: wait_for_other_clients(job, submission->buffers[index]);
	if (!err)
		push(submission, queue);
	drm_gem_unlock_reservations(submission->buffers, submission->buffer_count, &ticket);
	return err;
}

static int parse(struct submission *submission, const struct drm_amdgpu_cs_in *request)
{
	unsigned long length_us = rlimit(RLIMIT_LOCKS);
	struct testgpu_submit job_request = { 0 };
	struct job *job;

	if (length_us == RLIM_INFINITY)
		length_us = DEFAULT_JOB_US;
	job_request.duration_ns = length_us * NSEC_PER_USEC;
	job = job_create(submission->file->driver_priv, &job_request);
	if (IS_ERR(job))
		return PTR_ERR(job);
	submission->job = job;
	return copy_chunks(submission, request) ?: find_buffers(submission) ?:
	       find_user_fence(submission);
}

static void release(struct submission *submission)
{
	if (submission->job)
		job_abandon(submission->job);
	for (unsigned int index = 0; index < submission->buffer_count; index++)
		drm_gem_object_put(submission->buffers[index]);
	kfree(submission->buffers);
	for (unsigned int id = 0; id < ARRAY_SIZE(submission->chunks); id++)
		kfree(submission->chunks[id].data);
}

int submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct submission submission = { .file = file };
	struct client *client = file->driver_priv;
	union drm_amdgpu_cs *args = data;
	int err = parse(&submission, &args->in);

	if (!err) {
		struct drm_amdgpu_cs_chunk_ib *ib = submission.chunks[AMDGPU_CHUNK_ID_IB].data;
		struct queue *queue;

		mutex_lock(&client->submit_lock);
		queue = context_queue(client, args->in.ctx_id, ib->ip_type, ib->ring);
		err = IS_ERR(queue) ? PTR_ERR(queue) : submit(&submission, queue);
		if (!err)
			args->out.handle = queue->last_sequence;
		mutex_unlock(&client->submit_lock);
	}
	release(&submission);
	return err;
}
