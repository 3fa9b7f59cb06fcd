// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The module: one card for each of QEMU's "edu" PCI devices. */
#include <drm/drm_drv.h>
#include <drm/drm_ioctl.h>
#include <drm/drm_managed.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "testgpu.h"

struct options testgpu_options = {
	.rings = { "gfx", "compute", "copy" },
	.ring_count = 3,
	.timeout_ms = 10000,
	.scheduler = true,
	.fdinfo = true,
};

static char *name = "testgpu";
static unsigned int submit_nr;

module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "the driver's name");
module_param(submit_nr, uint, 0444);
MODULE_PARM_DESC(submit_nr, "the number of the submit ioctl");
module_param_array_named(rings, testgpu_options.rings, charp, &testgpu_options.ring_count, 0444);
MODULE_PARM_DESC(rings, "the rings' names");
module_param_array_named(engines, testgpu_options.engines, charp, NULL, 0444);
MODULE_PARM_DESC(engines, "each ring's engine in fdinfo (default: the ring's name)");
module_param_named(timeout_ms, testgpu_options.timeout_ms, uint, 0444);
MODULE_PARM_DESC(timeout_ms, "when a job counts as hung");
module_param_named(autosuspend_ms, testgpu_options.autosuspend_ms, uint, 0444);
MODULE_PARM_DESC(autosuspend_ms, "suspend when idle for this long, and have a sensor");
module_param_named(sharing, testgpu_options.sharing, uint, 0444);
MODULE_PARM_DESC(sharing, "percent by which the first two rings slow each other");
module_param_named(idle_watts, testgpu_options.idle_watts, uint, 0444);
MODULE_PARM_DESC(idle_watts, "have an energy counter, and draw this much at all times");
module_param_named(busy_watts, testgpu_options.busy_watts, uint, 0444);
MODULE_PARM_DESC(busy_watts, "what each busy engine adds");
module_param_named(firmware, testgpu_options.firmware, bool, 0444);
MODULE_PARM_DESC(firmware, "a scheduler per client, and engines that time-slice");
module_param_named(scheduler, testgpu_options.scheduler, bool, 0444);
MODULE_PARM_DESC(scheduler, "off: jobs bypass the DRM scheduler");
module_param_named(fdinfo, testgpu_options.fdinfo, bool, 0444);
MODULE_PARM_DESC(fdinfo, "off: no usage figures in fdinfo");

static struct drm_ioctl_desc ioctls[TESTGPU_EXPORT + 1];

static const struct file_operations fops = {
	.owner = THIS_MODULE,
	.open = drm_open,
	.release = drm_release,
	.unlocked_ioctl = drm_ioctl,
	.show_fdinfo = client_show_fdinfo,
#ifdef FOP_UNSIGNED_OFFSET
	.fop_flags = FOP_UNSIGNED_OFFSET,
#endif
};

static struct drm_driver drm_driver = {
	.driver_features = DRIVER_RENDER | DRIVER_SYNCOBJ,
	.open = client_open,
	.postclose = client_close,
	.ioctls = ioctls,
	.num_ioctls = ARRAY_SIZE(ioctls),
	.fops = &fops,
	.desc = "otop's test GPU",
#ifdef HAS_DRIVER_DATE
	.date = "0",
#endif
};

static void card_release(struct drm_device *drm, void *data)
{
	struct card *card = data;

	jobs_drain(&card->jobs);
	for (unsigned int ring = 0; ring < card->scheduler_count; ring++)
		drm_sched_fini(&card->schedulers[ring]);
	for (unsigned int ring = 0; ring < MAX_RINGS; ring++)
		hrtimer_cancel(&card->engines[ring].timer);
}

static int card_probe(struct pci_dev *pci, const struct pci_device_id *id)
{
	struct card *card = devm_drm_dev_alloc(&pci->dev, &drm_driver, struct card, drm);
	int err;

	if (IS_ERR(card))
		return PTR_ERR(card);
	for (unsigned int ring = 0; ring < MAX_RINGS; ring++)
		engine_init(&card->engines[ring]);
	err = drmm_add_action_or_reset(&card->drm, card_release, card);
	if (err)
		return err;
	for (unsigned int ring = 0; ring < testgpu_options.ring_count; ring++) {
		err = scheduler_init(&card->schedulers[ring], card, ring);
		if (err)
			return err;
		card->scheduler_count++;
	}
	pci_set_drvdata(pci, card);
	err = energy_init(&pci->dev, card) ?: drm_dev_register(&card->drm, 0);
	if (!err)
		power_init(&pci->dev);
	return err;
}

static void card_remove(struct pci_dev *pci)
{
	struct card *card = pci_get_drvdata(pci);

	power_exit(&pci->dev);
	drm_dev_unplug(&card->drm);
}

static const struct pci_device_id pci_ids[] = { { PCI_DEVICE(0x1234, 0x11e8) }, {} };

static struct pci_driver pci_driver = {
	.id_table = pci_ids,
	.probe = card_probe,
	.remove = card_remove,
	.driver.pm = &power_ops,
};

#define ADD_IOCTL(nr, type, handler) \
	add_ioctl(TESTGPU_IOCTL(nr, type), handler, #handler)

static void add_ioctl(unsigned int cmd, drm_ioctl_t *handler, const char *label)
{
	ioctls[_IOC_NR(cmd) - DRM_COMMAND_BASE] = (struct drm_ioctl_desc){
		.cmd = cmd, .flags = DRM_RENDER_ALLOW, .func = handler, .name = label,
	};
}

static int __init testgpu_init(void)
{
	int err;

	if (submit_nr >= TESTGPU_WAIT)
		return -EINVAL;
	ADD_IOCTL(submit_nr, struct testgpu_submit, job_submit_ioctl);
	ADD_IOCTL(TESTGPU_WAIT, __u64, fence_wait_ioctl);
	ADD_IOCTL(TESTGPU_EXPORT, __u64, fence_export_ioctl);
	ADD_IOCTL(TESTGPU_SET_MEMORY, __u64, client_set_memory_ioctl);
	for (unsigned int ring = 0; ring < testgpu_options.ring_count; ring++)
		if (!testgpu_options.engines[ring])
			testgpu_options.engines[ring] = testgpu_options.rings[ring];
	drm_driver.name = name;
	pci_driver.name = name;
	if (testgpu_options.autosuspend_ms)
		pci_driver.dev_groups = sensor_groups;

	err = ledger_init();
	if (err)
		return err;
	err = pci_register_driver(&pci_driver);
	if (err)
		ledger_exit();
	return err;
}

static void __exit testgpu_exit(void)
{
	pci_unregister_driver(&pci_driver);
	/* Fences are freed after a grace period, and point at this module. */
	rcu_barrier();
	ledger_exit();
}

module_init(testgpu_init);
module_exit(testgpu_exit);
MODULE_DESCRIPTION("otop's test GPU");
MODULE_LICENSE("Dual MIT/GPL");
