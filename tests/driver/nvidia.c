// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A stand-in for NVIDIA's module: its major number, entry points, tracepoint and power file. */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#define CREATE_TRACE_POINTS
#include "nvidia_trace.h"

#define NVIDIA_MAJOR 195
/* Its argument is the code. */
#define REPORT_XID 0xff

static int nvidia_open(struct inode *inode, struct file *file)
{
	return nonseekable_open(inode, file);
}

static int nvidia_close(struct inode *inode, struct file *file)
{
	return 0;
}

static long nvidia_unlocked_ioctl(struct file *file, unsigned int command, unsigned long code)
{
	struct pci_dev *card;

	if (_IOC_NR(command) != REPORT_XID)
		return 0;
	card = pci_get_device(0x1234, 0x11e8, NULL);
	trace_nvidia_dev_xid(card, code, "");
	pr_warn("NVRM: Xid (PCI:0000:00:03): %lu, pid=%d, name=%s\n", code, current->tgid,
		current->comm);
	pci_dev_put(card);
	return 0;
}

static const struct file_operations fops = {
	.owner = THIS_MODULE,
	.open = nvidia_open,
	.release = nvidia_close,
	.unlocked_ioctl = nvidia_unlocked_ioctl,
};

static bool power_blocks;
module_param(power_blocks, bool, 0644);
MODULE_PARM_DESC(power_blocks, "while set, the first card's power file does not answer");

static int power_show(struct seq_file *out, void *data)
{
	while (READ_ONCE(power_blocks))
		if (msleep_interruptible(10))
			return -EINTR;
	seq_puts(out, "Runtime D3 status:          Disabled by default\n");
	return 0;
}

static int __init nvidia_init(void)
{
	struct proc_dir_entry *folder;
	int err = register_chrdev(NVIDIA_MAJOR, "nvidia", &fops);

	if (err)
		return err;
	folder = proc_mkdir("0000:00:03.0", proc_mkdir("gpus", proc_mkdir("driver/nvidia", NULL)));
	WARN_ON(!proc_create_single("power", 0444, folder, power_show));
	return 0;
}

static void __exit nvidia_exit(void)
{
	remove_proc_subtree("driver/nvidia", NULL);
	unregister_chrdev(NVIDIA_MAJOR, "nvidia");
}

module_init(nvidia_init);
module_exit(nvidia_exit);
MODULE_DESCRIPTION("NVIDIA's entry points, for otop's tests");
MODULE_LICENSE("Dual MIT/GPL");
