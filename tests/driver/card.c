// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The module: one card for each of QEMU's "edu" PCI devices. */
#include <drm/drm_atomic_helper.h>
#include <drm/drm_drv.h>
#include <drm/drm_ioctl.h>
#include <drm/drm_managed.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "testgpu.h"

struct options testgpu_options = {
	.rings = { "gfx", "compute", "copy" },
	.units = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 },
	.ring_count = 3,
	.timeout_ms = 10000,
	.scheduler = true,
	.fdinfo = true,
};

static char *name = "testgpu";
static unsigned int submit_nr;
static unsigned int cards = 2;
static atomic_t cards_probed;

module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "the driver's name");
module_param(submit_nr, uint, 0444);
MODULE_PARM_DESC(submit_nr, "the number of the submit ioctl");
module_param_array_named(rings, testgpu_options.rings, charp, &testgpu_options.ring_count, 0444);
MODULE_PARM_DESC(rings, "the rings' names");
module_param_array_named(engines, testgpu_options.engines, charp, NULL, 0444);
MODULE_PARM_DESC(engines, "each ring's engine in fdinfo (default: the ring's name)");
module_param_array_named(units, testgpu_options.units, uint, NULL, 0444);
MODULE_PARM_DESC(units, "the piece of hardware that each ring feeds (default: its own)");
module_param_array_named(priorities, testgpu_options.priorities, uint, NULL, 0444);
MODULE_PARM_DESC(priorities, "on one unit, a ring with a higher number preempts the others");
module_param(cards, uint, 0444);
MODULE_PARM_DESC(cards, "how many cards to make");
module_param_named(amdgpu, testgpu_options.amdgpu, bool, 0444);
MODULE_PARM_DESC(amdgpu, "be an RX 6900 XT that Mesa runs on; sets the name and the rings");
module_param_named(screens, testgpu_options.screens, uint, 0444);
MODULE_PARM_DESC(screens, "with amdgpu: 1 for a screen at 60 Hz, 2 for a variable one too");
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
	DRM_GEM_FOPS,
	.show_fdinfo = fdinfo_show,
};

static struct drm_driver drm_driver = {
	.driver_features = DRIVER_RENDER | DRIVER_SYNCOBJ,
	.open = client_open,
	.postclose = client_close,
	.ioctls = ioctls,
	.num_ioctls = ARRAY_SIZE(ioctls),
	.fops = &fops,
	DRM_GEM_SHMEM_DRIVER_OPS,
	.gem_create_object = buffer_allocate,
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

/* sysfs shows these copies of the PCI ids, and Mesa picks its driver by them. */
static void pose_as_radeon(struct pci_dev *pci)
{
	pci->vendor = PCI_VENDOR_ID_ATI;
	pci->device = RADEON_DEVICE_ID;
	pci->revision = RADEON_REVISION;
	pci->class = PCI_CLASS_DISPLAY_VGA << 8;
}

/* The next load of the module must find QEMU's ids again. */
static void restore_ids(void *data)
{
	struct pci_dev *pci = data;

	pci_read_config_word(pci, PCI_VENDOR_ID, &pci->vendor);
	pci_read_config_word(pci, PCI_DEVICE_ID, &pci->device);
	pci->class = PCI_CLASS_OTHERS << 8;
	atomic_dec(&cards_probed);
}

static int card_probe(struct pci_dev *pci, const struct pci_device_id *id)
{
	struct card *card;
	int err;

	if (atomic_read(&cards_probed) >= cards)
		return -ENODEV;
	atomic_inc(&cards_probed);
	err = devm_add_action_or_reset(&pci->dev, restore_ids, pci);
	if (err)
		return err;
	if (testgpu_options.amdgpu)
		pose_as_radeon(pci);

	card = devm_drm_dev_alloc(&pci->dev, &drm_driver, struct card, drm);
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
		card->scheduler_list[ring] = &card->schedulers[ring];
		card->scheduler_count++;
	}
	if (testgpu_options.screens) {
		err = screens_init(&card->drm);
		if (err)
			return err;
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
	if (testgpu_options.screens)
		drm_atomic_helper_shutdown(&card->drm);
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

static void add_ring(const char *ring_name, const char *engine, unsigned int unit)
{
	unsigned int ring = testgpu_options.ring_count++;

	testgpu_options.rings[ring] = (char *)ring_name;
	testgpu_options.engines[ring] = (char *)engine;
	testgpu_options.units[ring] = unit;
}

static void speak_amdgpu(void)
{
	name = "amdgpu";
	/* The test's own submissions get a number that amdgpu does not use. */
	submit_nr = TESTGPU_WAIT - 1;
	drm_driver.major = 3;
	drm_driver.minor = 54;
	drm_driver.driver_features |= DRIVER_GEM | DRIVER_SYNCOBJ_TIMELINE;
	if (testgpu_options.screens)
		drm_driver.driver_features |= DRIVER_MODESET | DRIVER_ATOMIC;
	pci_driver.dev_groups = memory_groups;

	/* They come in the order of enum amdgpu_ring. */
	testgpu_options.ring_count = 0;
	add_ring("gfx_0.0.0", "gfx", 0);
	add_ring("gfx_0.1.0", "gfx", 0);
	add_ring("comp_1.0.0", "compute", 1);
	add_ring("comp_1.1.0", "compute", 1);
	add_ring("comp_1.2.0", "compute", 1);
	add_ring("comp_1.3.0", "compute", 1);
	add_ring("sdma0", "dma", 2);
	add_ring("sdma1", "dma", 3);
	add_ring("vcn_dec_0", "dec", 4);
	add_ring("vcn_dec_1", "dec", 5);
	add_ring("vcn_enc_0.0", "enc", 6);
	add_ring("vcn_enc_0.1", "enc", 6);
	testgpu_options.priorities[RING_GFX_HIGH] = 1;

	ADD_IOCTL(DRM_AMDGPU_INFO, struct drm_amdgpu_info, info_ioctl);
	ADD_IOCTL(DRM_AMDGPU_CTX, union drm_amdgpu_ctx, context_ioctl);
	ADD_IOCTL(DRM_AMDGPU_CS, union drm_amdgpu_cs, submit_ioctl);
	ADD_IOCTL(DRM_AMDGPU_GEM_CREATE, union drm_amdgpu_gem_create, buffer_create_ioctl);
	ADD_IOCTL(DRM_AMDGPU_GEM_MMAP, union drm_amdgpu_gem_mmap, buffer_mmap_ioctl);
	ADD_IOCTL(DRM_AMDGPU_GEM_METADATA, struct drm_amdgpu_gem_metadata, buffer_metadata_ioctl);
	ADD_IOCTL(DRM_AMDGPU_GEM_OP, struct drm_amdgpu_gem_op, buffer_op_ioctl);
	ADD_IOCTL(DRM_AMDGPU_GEM_VA, struct drm_amdgpu_gem_va, buffer_map_ioctl);
	ADD_IOCTL(DRM_AMDGPU_GEM_WAIT_IDLE, union drm_amdgpu_gem_wait_idle, buffer_wait_ioctl);
}

static bool options_are_valid(void)
{
	for (unsigned int ring = 0; ring < MAX_RINGS; ring++)
		if (testgpu_options.units[ring] >= MAX_RINGS)
			return false;
	if (testgpu_options.screens > (testgpu_options.amdgpu ? MAX_SCREENS : 0))
		return false;
	return submit_nr < TESTGPU_WAIT;
}

static int __init testgpu_init(void)
{
	int err;

	if (!options_are_valid())
		return -EINVAL;
	if (testgpu_options.amdgpu)
		speak_amdgpu();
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
	err = flips_init();
	if (err)
		goto exit_ledger;
	err = pci_register_driver(&pci_driver);
	if (!err)
		return 0;
	flips_exit();
exit_ledger:
	ledger_exit();
	return err;
}

static void __exit testgpu_exit(void)
{
	pci_unregister_driver(&pci_driver);
	/* Fences are freed after a grace period, and point at this module. */
	rcu_barrier();
	flips_exit();
	ledger_exit();
}

module_init(testgpu_init);
module_exit(testgpu_exit);
MODULE_DESCRIPTION("otop's test GPU");
MODULE_LICENSE("Dual MIT/GPL");
