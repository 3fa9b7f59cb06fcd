/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The test GPU's ioctls. tests/rig/src/gpu.rs mirrors this file. */
#ifndef TESTGPU_UAPI_H
#define TESTGPU_UAPI_H

#include <drm/drm.h>

/* Never finishes; the scheduler's timeout resets the ring. */
#define TESTGPU_JOB_HANG	1
/* Refused when its turn comes, as amdgpu refuses jobs after a reset. */
#define TESTGPU_JOB_CANCEL	2
/* The driver's own work, queued by the caller: it gets no mark. */
#define TESTGPU_JOB_INTERNAL	4
/* Goes straight to the engine, so its fence is none of the scheduler's. */
#define TESTGPU_JOB_DIRECT	8
/* Depends on `after` by way of a point on a timeline that holds a fence array. */
#define TESTGPU_JOB_WRAPPED	16
/* Reports that a buffer left the card's memory to make room for it. */
#define TESTGPU_JOB_EVICT	32
/*
 * The submission waits for `after` and holds the client's lock meanwhile, as
 * amdgpu's does when its queue is full. The client's fdinfo needs that lock.
 */
#define TESTGPU_JOB_BLOCKING	64
/* The scheduler's worker loses its CPU for 3 ms, just before the doorbell or just after it. */
#define TESTGPU_JOB_STALL_BEFORE	128
#define TESTGPU_JOB_STALL_AFTER		256

struct testgpu_submit {
	__u64 duration_ns;
	__u64 after;	/* a job on any card that must finish first, or 0 */
	__u32 ring;
	__u32 flags;
	__u64 id;	/* out */
};

#define TESTGPU_IOCTL(nr, type) DRM_IOWR(DRM_COMMAND_BASE + (nr), type)

/* Submit's number is a module parameter, so that it can be a real driver's. */
#define TESTGPU_WAIT		0x50	/* __u64: a job's id */
#define TESTGPU_SET_MEMORY	0x51	/* __u64: bytes that fdinfo reports */
#define TESTGPU_EXPORT		0x52	/* __u64: a job's id in, a syncobj's handle out */

#endif
