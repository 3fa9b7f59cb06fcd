// SPDX-License-Identifier: GPL-2.0 OR MIT
/* amdgpu's buffers. They live in system memory, and nothing ever draws into them. */
#ifdef HAS_TIMEOUT_HEADER
#include <drm/drm_timeout.h>
#else
#include <drm/drm_utils.h>
#endif
#include <linux/delay.h>
#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "testgpu.h"

#define PAGE_TABLE_JOB_NS (20 * NSEC_PER_USEC)

static bool memory_blocks;
module_param(memory_blocks, bool, 0644);
MODULE_PARM_DESC(memory_blocks, "while set, the card's count of its memory does not answer");

static void buffer_free(struct drm_gem_object *object)
{
	if (to_buffer(object)->in_vram)
		atomic64_sub(object->size, &to_card(object->dev)->vram_bytes);
	drm_gem_shmem_object_free(object);
}

static const struct drm_gem_object_funcs buffer_funcs = {
	.free = buffer_free,
	.pin = drm_gem_shmem_object_pin,
	.unpin = drm_gem_shmem_object_unpin,
	.get_sg_table = drm_gem_shmem_object_get_sg_table,
	.vmap = drm_gem_shmem_object_vmap,
	.vunmap = drm_gem_shmem_object_vunmap,
	.mmap = drm_gem_shmem_object_mmap,
	.vm_ops = &drm_gem_shmem_vm_ops,
};

struct drm_gem_object *buffer_allocate(struct drm_device *drm, size_t size)
{
	struct buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);

	if (!buffer)
		return ERR_PTR(-ENOMEM);
	buffer->base.base.funcs = &buffer_funcs;
	return &buffer->base.base;
}

int buffer_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	union drm_amdgpu_gem_create *args = data;
	struct drm_gem_shmem_object *shmem = drm_gem_shmem_create(drm, args->in.bo_size);
	struct buffer *buffer;
	int err;

	if (IS_ERR(shmem))
		return PTR_ERR(shmem);
	buffer = to_buffer(&shmem->base);
	buffer->request = args->in;
	buffer->request.bo_size = shmem->base.size;
	buffer->in_vram = args->in.domains & AMDGPU_GEM_DOMAIN_VRAM;
	if (buffer->in_vram)
		atomic64_add(shmem->base.size, &to_card(drm)->vram_bytes);
	memset(args, 0, sizeof(*args));
	err = drm_gem_handle_create(file, &shmem->base, &args->out.handle);
	drm_gem_object_put(&shmem->base);
	return err;
}

int buffer_mmap_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	union drm_amdgpu_gem_mmap *args = data;

	return drm_gem_dumb_map_offset(file, drm, args->in.handle, &args->out.addr_ptr);
}

/* Mesa leaves a buffer's layout here for whoever imports it. */
int buffer_metadata_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_amdgpu_gem_metadata *args = data;
	struct drm_gem_object *object = drm_gem_object_lookup(file, args->handle);

	if (!object)
		return -ENOENT;
	if (args->op == AMDGPU_GEM_METADATA_OP_SET_METADATA)
		to_buffer(object)->metadata.data = args->data;
	else
		args->data = to_buffer(object)->metadata.data;
	drm_gem_object_put(object);
	return 0;
}

int buffer_op_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_amdgpu_gem_op *args = data;
	struct drm_amdgpu_gem_create_in request;
	struct drm_gem_object *object;

	if (args->op != AMDGPU_GEM_OP_GET_GEM_CREATE_INFO)
		return -EINVAL;
	object = drm_gem_object_lookup(file, args->handle);
	if (!object)
		return -ENOENT;
	request = to_buffer(object)->request;
	drm_gem_object_put(object);
	return copy_to_user(u64_to_user_ptr(args->value), &request, sizeof(request)) ? -EFAULT : 0;
}

int buffer_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	union drm_amdgpu_gem_wait_idle *args = data;
	s64 deadline_ns = min_t(u64, args->in.timeout, S64_MAX);
	long err = drm_gem_dma_resv_wait(file, args->in.handle, true,
					 drm_timeout_abs_to_jiffies(deadline_ns));

	memset(args, 0, sizeof(*args));
	args->out.status = err == -ETIME;
	return err == -ETIME ? 0 : err;
}

static int queue_page_table_job(struct client *client, struct job *job, bool is_unmap)
{
	int err = job_prepare(job, &client->page_tables);

	/* The process's work that is under way may still use what it unmaps. */
	if (!err && is_unmap)
		err = contexts_depend(client, job);
	if (err)
		return err;
	dma_fence_put(client->last_page_table_job);
	client->last_page_table_job = dma_fence_get(job_arm(job));
	job_push(job);
	return 0;
}

/* Each change of the page tables is a job of the kernel's, for which the next submission waits. */
int buffer_map_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct testgpu_submit request = {
		.duration_ns = PAGE_TABLE_JOB_NS,
		.ring = RING_COPY,
		.flags = TESTGPU_JOB_INTERNAL,
	};
	struct drm_amdgpu_gem_va *args = data;
	struct client *client = file->driver_priv;
	struct job *job = job_create(client, &request);
	int err;

	if (IS_ERR(job))
		return PTR_ERR(job);
	mutex_lock(&client->submit_lock);
	err = queue_page_table_job(client, job, args->operation != AMDGPU_VA_OP_MAP);
	mutex_unlock(&client->submit_lock);
	if (err)
		job_abandon(job);
	return err;
}

static ssize_t mem_info_vram_used_show(struct device *device, struct device_attribute *attribute,
				       char *text)
{
	struct card *card = dev_get_drvdata(device);

	while (READ_ONCE(memory_blocks))
		if (msleep_interruptible(10))
			return -EINTR;
	return sysfs_emit(text, "%lld\n", atomic64_read(&card->vram_bytes));
}

static ssize_t mem_info_vram_total_show(struct device *device, struct device_attribute *attribute,
					char *text)
{
	return sysfs_emit(text, "%llu\n", VRAM_BYTES);
}

static DEVICE_ATTR_RO(mem_info_vram_used);
static DEVICE_ATTR_RO(mem_info_vram_total);
static struct attribute *memory_attrs[] = {
	&dev_attr_mem_info_vram_used.attr,
	&dev_attr_mem_info_vram_total.attr,
	NULL,
};
static const struct attribute_group memory_group = { .attrs = memory_attrs };
const struct attribute_group *memory_groups[] = { &memory_group, NULL };
