// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A stand-in for NVIDIA's module: its major number, its entry points and its tracepoint. */
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/pci.h>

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

static int __init nvidia_init(void)
{
	return register_chrdev(NVIDIA_MAJOR, "nvidia", &fops);
}

static void __exit nvidia_exit(void)
{
	unregister_chrdev(NVIDIA_MAJOR, "nvidia");
}

module_init(nvidia_init);
module_exit(nvidia_exit);
MODULE_DESCRIPTION("NVIDIA's entry points, for otop's tests");
MODULE_LICENSE("Dual MIT/GPL");
