/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The kernel's macros that cppcheck must know in order to parse the driver. */
#define container_of(pointer, type, member) ((type *)(pointer))
#define list_for_each_entry_safe(entry, next, head, member) \
	for (entry = next = first(head); entry; entry = after(next))
#define list_for_each_entry(entry, head, member) for (entry = first(head); entry; entry = after(entry))
#define xa_for_each(array, index, entry) for (index = 0; (entry = at(array, index)); index++)
#define idr_for_each_entry(idr, entry, id) xa_for_each(idr, id, entry)
#define dma_fence_array_for_each(fence, index, head) xa_for_each(head, index, fence)
#define dma_fence_chain_for_each(point, head) list_for_each_entry(point, head, prev)
#define dma_resv_for_each_fence(cursor, resv, usage, fence) list_for_each_entry(fence, resv, next)
#define for_each_possible_cpu(cpu) for (cpu = 0; cpu < cpus(); cpu++)
#define DRM_GEM_FOPS .open = 0
#define DRM_GEM_SHMEM_DRIVER_OPS .dumb_create = 0
#define __user
#define typeof(expression) void *
#define TRACE_EVENT(...)
#define __init
#define __exit
