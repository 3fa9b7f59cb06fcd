// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Fires a real driver's tracepoints without its hardware. The test lays the
 * driver's structures out in an arena, which it writes through /dev/testgpu_fire.
 */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>

static char arena[1 << 20] __aligned(64);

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
static long fire(struct file *file, unsigned int command, unsigned long argument)
{
	int (*call_probes)(void *data, u64 first, u64 second, u64 third);
	u64 words[4];

	if (copy_from_user(words, (void __user *)argument, sizeof(words)))
		return -EFAULT;
	call_probes = ((struct tracepoint *)words[0])->iterator;
	preempt_disable();
	rcu_read_lock();
	call_probes(NULL, words[1], words[2], words[3]);
	rcu_read_unlock();
	preempt_enable();
	return 0;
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
