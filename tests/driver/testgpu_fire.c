// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Fires a real driver's tracepoints and kprobes without its hardware. The test lays the
 * driver's structures out in an arena, which it writes through /dev/testgpu_fire.
 * It can also make the kernel skip an eBPF program.
 */
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>

/* Each takes four words. tests/rig mirrors these numbers. */
#define FIRE_TRACEPOINT 0x1000
#define FIRE_KPROBES 0x1001
#define HOLD_PROGRAM 0x1002

static char arena[4 << 20] __aligned(64);

/* Gives the arena's address. */
static ssize_t arena_read(struct file *file, char __user *to, size_t count, loff_t *position)
{
	u64 address = (u64)arena;

	return simple_read_from_buffer(to, count, position, &address, sizeof(address));
}

static ssize_t arena_write(struct file *file, const char __user *from, size_t count,
			   loff_t *position)
{
	return simple_write_to_buffer(arena, sizeof(arena), position, from, count);
}

/* Takes the address of a tracepoint, and three arguments. */
static long fire_tracepoint(const u64 *words)
{
	int (*call_probes)(void *data, u64 first, u64 second, u64 third);

	call_probes = ((struct tracepoint *)words[0])->iterator;
	preempt_disable();
	rcu_read_lock();
	call_probes(NULL, words[1], words[2], words[3]);
	rcu_read_unlock();
	preempt_enable();
	return 0;
}

/*
 * Takes the address of a function's name in the arena, and two arguments. The function
 * itself would crash on made-up structures, so only the probes on it are run.
 */
static long fire_kprobes(const u64 *words)
{
	struct kprobe own = { .symbol_name = (const char *)words[0] };
	struct pt_regs registers = { .di = words[1], .si = words[2] };
	int err = register_kprobe(&own);

	if (err)
		return err;
	if (list_empty(&own.list)) {
		err = -ESRCH;
	} else {
		/* The newest probe comes just after the one that the kernel made to call them all. */
		struct kprobe *all = list_prev_entry(&own, list);

		preempt_disable();
		all->pre_handler(all, &registers);
		preempt_enable();
	}
	unregister_kprobe(&own);
	return err;
}

/*
 * Takes a raw tracepoint program's descriptor, and 1 to hold it or -1 to let it go. To the
 * kernel, a program that is held looks like one in which a task has been preempted.
 */
static long hold_program(const u64 *words)
{
	struct bpf_prog *program = bpf_prog_get_type(words[0], BPF_PROG_TYPE_RAW_TRACEPOINT);
	int cpu;

	if (IS_ERR(program))
		return PTR_ERR(program);
	for_each_possible_cpu(cpu)
		atomic_add(words[1], (atomic_t *)per_cpu_ptr(program->active, cpu));
	bpf_prog_put(program);
	return 0;
}

static long fire(struct file *file, unsigned int command, unsigned long argument)
{
	u64 words[4];

	if (copy_from_user(words, (void __user *)argument, sizeof(words)))
		return -EFAULT;
	switch (command) {
	case FIRE_TRACEPOINT:
		return fire_tracepoint(words);
	case FIRE_KPROBES:
		return fire_kprobes(words);
	case HOLD_PROGRAM:
		return hold_program(words);
	default:
		return -ENOTTY;
	}
}

static const struct file_operations fops = {
	.owner = THIS_MODULE,
	.read = arena_read,
	.write = arena_write,
	.unlocked_ioctl = fire,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &fops,
};

module_misc_device(device);
MODULE_DESCRIPTION("Fires other drivers' tracepoints, for otop's tests");
MODULE_LICENSE("Dual MIT/GPL");
