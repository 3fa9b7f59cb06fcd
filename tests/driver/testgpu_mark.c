// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A stand-in for amdgpu's tracepoints. It is a module of its own because
 * it must be absent when the real amdgpu is loaded.
 */
#include <drm/ttm/ttm_placement.h>
#include <linux/module.h>

#include "testgpu.h"

#define CREATE_TRACE_POINTS
#include "mark_trace.h"

void testgpu_mark(struct drm_sched_job *job, u32 flags)
{
	if (flags & TESTGPU_JOB_EVICT)
		trace_amdgpu_bo_move(NULL, TTM_PL_TT, TTM_PL_VRAM);
	trace_amdgpu_cs_ioctl(job);
}
EXPORT_SYMBOL_GPL(testgpu_mark);

MODULE_DESCRIPTION("amdgpu's tracepoints, for otop's test GPU");
MODULE_LICENSE("Dual MIT/GPL");
