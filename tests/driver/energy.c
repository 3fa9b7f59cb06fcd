// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An energy counter in hwmon: a card draws its idle power, and more for each busy engine. */
#include <linux/hwmon.h>

#include "testgpu.h"

static umode_t is_visible(const void *card, enum hwmon_sensor_types type, u32 attribute,
			  int channel)
{
	return 0444;
}

static int read_microjoules(struct device *device, enum hwmon_sensor_types type, u32 attribute,
			    int channel, long *value)
{
	struct card *card = dev_get_drvdata(device);
	u64 nanojoules = (ktime_get_ns() - card->probed_ns) * testgpu_options.idle_watts;

	for (unsigned int unit = 0; unit < MAX_RINGS; unit++)
		nanojoules += engine_total_ns(&card->engines[unit]) * testgpu_options.busy_watts;
	/* 32 bits of microjoules, which wrap 300 J after the probe. */
	*value = (u32)(nanojoules / 1000 - 300000000);
	return 0;
}

static const struct hwmon_ops ops = { .is_visible = is_visible, .read = read_microjoules };
static const u32 config[] = { HWMON_E_INPUT, 0 };
static const struct hwmon_channel_info channel = { .type = hwmon_energy, .config = config };
static const struct hwmon_channel_info *channels[] = { &channel, NULL };
static const struct hwmon_chip_info chip = { .ops = &ops, .info = channels };

int energy_init(struct device *device, struct card *card)
{
	card->probed_ns = ktime_get_ns();
	if (!testgpu_options.idle_watts)
		return 0;
	return PTR_ERR_OR_ZERO(
		devm_hwmon_device_register_with_info(device, KBUILD_MODNAME, card, &chip, NULL));
}
