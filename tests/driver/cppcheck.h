/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The kernel's macros that cppcheck must know in order to parse the driver. */
#define container_of(pointer, type, member) ((type *)(pointer))
#define list_for_each_entry_safe(entry, next, head, member) \
	for (entry = next = first(head); entry; entry = after(next))
#define typeof(expression) void *
#define TRACE_EVENT(...)
#define __init
#define __exit
