// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A laptop's GPU: it suspends when idle, and reading its sensor wakes it. */
#include <linux/pm_runtime.h>

#include "testgpu.h"

void power_get(struct device *device)
{
	if (testgpu_options.autosuspend_ms)
		pm_runtime_get_sync(device);
}

void power_put(struct device *device)
{
	if (!testgpu_options.autosuspend_ms)
		return;
	pm_runtime_mark_last_busy(device);
	pm_runtime_put_autosuspend(device);
}

void power_init(struct device *device)
{
	if (!testgpu_options.autosuspend_ms)
		return;
	pm_runtime_set_autosuspend_delay(device, testgpu_options.autosuspend_ms);
	pm_runtime_use_autosuspend(device);
	pm_runtime_allow(device);
	/* PCI holds a reference for the driver while it probes. */
	power_put(device);
}

void power_exit(struct device *device)
{
	if (!testgpu_options.autosuspend_ms)
		return;
	power_get(device);
	pm_runtime_forbid(device);
	pm_runtime_dont_use_autosuspend(device);
}

static int change_state(struct device *device)
{
	return 0;
}

const struct dev_pm_ops power_ops = {
	.runtime_suspend = change_state,
	.runtime_resume = change_state,
};

static ssize_t gpu_busy_percent_show(struct device *device, struct device_attribute *attribute,
				     char *text)
{
	struct card *card = dev_get_drvdata(device);

	power_get(device);
	power_put(device);
	return sysfs_emit(text, "%d\n", atomic_read(&card->jobs) ? 100 : 0);
}

static DEVICE_ATTR_RO(gpu_busy_percent);
static struct attribute *sensor_attrs[] = { &dev_attr_gpu_busy_percent.attr, NULL };
static const struct attribute_group sensor_group = { .attrs = sensor_attrs };
const struct attribute_group *sensor_groups[] = { &sensor_group, NULL };
