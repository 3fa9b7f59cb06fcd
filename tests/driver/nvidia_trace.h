/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM nvidia

#if !defined(TESTGPU_NVIDIA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define TESTGPU_NVIDIA_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(nvidia_dev_xid,
	    TP_PROTO(const struct pci_dev *card, u32 code, const char *message),
	    TP_ARGS(card, code, message),
	    TP_STRUCT__entry(__field(u32, code)),
	    TP_fast_assign(__entry->code = code;),
	    TP_printk("code=%u", __entry->code));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE nvidia_trace
#include <trace/define_trace.h>
