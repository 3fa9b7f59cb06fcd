// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Jobs' fences by id, and the ways to wait for one. */
#include <drm/drm_syncobj.h>
#include <linux/dma-fence-array.h>
#include <linux/dma-fence-chain.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "testgpu.h"

/* Until the job is freed. */
static DEFINE_XARRAY(fences);

int fence_publish(u64 id, struct dma_fence *fence)
{
	int err = xa_insert(&fences, id, dma_fence_get(fence), GFP_KERNEL);

	if (err)
		dma_fence_put(fence);
	return err;
}

void fence_withdraw(u64 id)
{
	dma_fence_put(xa_erase(&fences, id));
}

struct dma_fence *fence_find(u64 id)
{
	struct dma_fence *fence;

	xa_lock(&fences);
	fence = dma_fence_get(xa_load(&fences, id));
	xa_unlock(&fences);
	return fence;
}

/* What a Vulkan timeline semaphore makes of a merged sync file. Takes the reference. */
struct dma_fence *fence_wrap(struct dma_fence *fence)
{
	struct dma_fence **members = kmalloc(2 * sizeof(*members), GFP_KERNEL | __GFP_NOFAIL);
	struct dma_fence_chain *chain = kzalloc(sizeof(*chain), GFP_KERNEL | __GFP_NOFAIL);
	struct dma_fence_array *array;

	members[0] = dma_fence_get_stub();
	members[1] = fence;
#ifdef HAS_SIGNAL_ON_ANY
	array = dma_fence_array_create(2, members, dma_fence_context_alloc(1), 1, false);
#else
	array = dma_fence_array_create(2, members, dma_fence_context_alloc(1), 1);
#endif
	dma_fence_chain_init(chain, NULL, &array->base, 1);
	return &chain->base;
}

int fence_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct dma_fence *fence = fence_find(*(u64 *)data);
	long err = fence ? dma_fence_wait(fence, true) : 0;

	dma_fence_put(fence);
	return err;
}

int fence_export_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct dma_fence *fence = fence_find(*(u64 *)data) ?: dma_fence_get_stub();
	struct drm_syncobj *syncobj;
	u32 handle = 0;
	int err = drm_syncobj_create(&syncobj, 0, fence);

	dma_fence_put(fence);
	if (err)
		return err;
	err = drm_syncobj_get_handle(file, syncobj, &handle);
	drm_syncobj_put(syncobj);
	*(u64 *)data = handle;
	return err;
}
