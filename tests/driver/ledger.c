// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The truth that otop is tested against: /proc/testgpu_ledger, a line a job. */
#include <linux/dma-fence-array.h>
#include <linux/dma-fence-chain.h>
#include <linux/proc_fs.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "testgpu.h"

#define LEDGER_NAME "testgpu_ledger"
#define LEDGER_ENTRIES (1 << 18)

static struct entry *entries;
static atomic64_t last_id;

/* Entries are reused in a circle, so that a live demo can run for ever. */
struct entry *ledger_add(u32 card, const struct testgpu_submit *args, u64 *id)
{
	struct task_struct *leader = current->group_leader;
	struct entry *entry;

	*id = atomic64_inc_return(&last_id);
	entry = &entries[(*id - 1) % LEDGER_ENTRIES];
	if (entry->queued_ns && !entry->outcome)
		return NULL;
	kfree(entry->needs);
	*entry = (struct entry){
		.id = *id,
		.after = args->after,
		.pid = leader->pid,
		.process_start_ns = leader->start_boottime,
		.card = card,
		.ring = args->ring,
		.flags = args->flags,
	};
	get_task_comm(entry->comm, leader);
	return entry;
}

static void note_need(struct entry *entry, struct dma_fence *fence, bool by_point, bool by_array)
{
	if (dma_fence_is_signaled(fence))
		return;
	entry->needs = krealloc_array(entry->needs, entry->need_count + 1, sizeof(*entry->needs),
				      GFP_KERNEL | __GFP_NOFAIL);
	entry->needs[entry->need_count++] = (struct fence_id){ fence->context, fence->seqno };
	entry->by_point += by_point;
	entry->by_array += by_array;
}

/* The kernel's own iterators unwrap the containers, so this shares no code with the probes. */
void ledger_note_fences(struct entry *entry, struct drm_sched_job *job)
{
	struct dma_fence *dependency, *point, *fence;
	unsigned long slot;
	unsigned int index;

	entry->fence.context = job->s_fence->finished.context;
	entry->fence.seqno = job->s_fence->finished.seqno;
	xa_for_each(&job->dependencies, slot, dependency) {
		dma_fence_chain_for_each(point, dependency) {
			struct dma_fence *contained = dma_fence_chain_contained(point);

			dma_fence_array_for_each(fence, index, contained)
				note_need(entry, fence, point != contained, fence != contained);
		}
	}
}

static void *ledger_start(struct seq_file *out, loff_t *position)
{
	s64 count = atomic64_read(&last_id);

	if (count > LEDGER_ENTRIES)
		return ERR_PTR(-EOVERFLOW);
	return *position < count ? &entries[*position] : NULL;
}

static void *ledger_next(struct seq_file *out, void *entry, loff_t *position)
{
	++*position;
	return ledger_start(out, position);
}

static void ledger_stop(struct seq_file *out, void *entry)
{
}

static int ledger_show(struct seq_file *out, void *data)
{
	struct entry *entry = data;

	if (!entry->queued_ns)
		return 0;
	seq_printf(out, "%d %llu %u %u %u %llu %llu %llu %llu %llu %llu %s ",
		   entry->pid, entry->process_start_ns, entry->card, entry->ring, entry->flags,
		   entry->queued_ns, entry->started_ns, entry->ended_ns, entry->busy_ns,
		   entry->id, entry->after, entry->outcome ?: "pending");
	seq_printf(out, "%llu %u %u %llu:%llu", entry->accepted_ns, entry->by_point,
		   entry->by_array, entry->fence.context, entry->fence.seqno);
	for (u32 need = 0; need < entry->need_count; need++)
		seq_printf(out, ",%llu:%llu", entry->needs[need].context, entry->needs[need].seqno);
	seq_putc(out, ' ');
	seq_escape(out, entry->comm, "\n\\");
	seq_putc(out, '\n');
	return 0;
}

static const struct seq_operations ledger_ops = {
	.start = ledger_start,
	.next = ledger_next,
	.stop = ledger_stop,
	.show = ledger_show,
};

int ledger_init(void)
{
	entries = vzalloc(array_size(LEDGER_ENTRIES, sizeof(*entries)));
	if (entries && proc_create_seq(LEDGER_NAME, 0444, NULL, &ledger_ops))
		return 0;
	vfree(entries);
	return -ENOMEM;
}

void ledger_exit(void)
{
	s64 count = min_t(s64, atomic64_read(&last_id), LEDGER_ENTRIES);

	remove_proc_entry(LEDGER_NAME, NULL);
	for (s64 index = 0; index < count; index++)
		kfree(entries[index].needs);
	vfree(entries);
}
