/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM testgpu

#if !defined(TESTGPU_MARK_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define TESTGPU_MARK_TRACE_H

#include <linux/tracepoint.h>

/* The real one takes an amdgpu_job, which begins with its drm_sched_job. */
TRACE_EVENT(amdgpu_cs_ioctl,
	    TP_PROTO(struct drm_sched_job *job),
	    TP_ARGS(job),
	    TP_STRUCT__entry(__field(u64, seqno)),
	    TP_fast_assign(__entry->seqno = job->s_fence->finished.seqno;),
	    TP_printk("seqno=%llu", __entry->seqno));

TRACE_EVENT(amdgpu_bo_move,
	    TP_PROTO(void *buffer, u32 to, u32 from),
	    TP_ARGS(buffer, to, from),
	    TP_STRUCT__entry(__field(u32, to) __field(u32, from)),
	    TP_fast_assign(__entry->to = to; __entry->from = from;),
	    TP_printk("from=%u to=%u", __entry->from, __entry->to));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE mark_trace
#include <trace/define_trace.h>
