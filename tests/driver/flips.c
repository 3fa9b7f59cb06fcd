// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The ledger's other half: /proc/testgpu_flips, a line for each frame that was shown. */
#include <linux/proc_fs.h>
#include <linux/vmalloc.h>

#include "testgpu.h"

#define FLIPS_NAME "testgpu_flips"
#define MOST_FLIPS (1 << 16)

static struct flip *flips;
static unsigned long flip_count;
static DEFINE_SPINLOCK(flips_lock);

/* A live desktop runs on when the list is full, and reading it then fails. */
void flips_add(const struct flip *flip)
{
	unsigned long flags;

	spin_lock_irqsave(&flips_lock, flags);
	if (flip_count < MOST_FLIPS)
		flips[flip_count] = *flip;
	smp_store_release(&flip_count, flip_count + 1);
	spin_unlock_irqrestore(&flips_lock, flags);
}

static int flips_show(struct seq_file *out, void *data)
{
	unsigned long count = smp_load_acquire(&flip_count);

	if (count > MOST_FLIPS)
		return -EOVERFLOW;
	for (struct flip *flip = flips; flip < flips + count; flip++)
		seq_printf(out, "%u %d %u %llu %llu %llu\n", flip->screen, flip->pid, flip->vblank,
			   flip->committed_ns, flip->ready_ns, flip->shown_ns);
	return 0;
}

int flips_init(void)
{
	flips = vmalloc(array_size(MOST_FLIPS, sizeof(*flips)));
	if (flips && proc_create_single(FLIPS_NAME, 0444, NULL, flips_show))
		return 0;
	vfree(flips);
	return -ENOMEM;
}

void flips_exit(void)
{
	remove_proc_entry(FLIPS_NAME, NULL);
	vfree(flips);
}
