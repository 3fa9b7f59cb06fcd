// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What Mesa asks before it starts. The answers describe an RX 6900 XT. */
#include <linux/uaccess.h>

#include "testgpu.h"

#define SHADER_ENGINES 4
#define ARRAYS_AN_ENGINE 2
#define UNITS_AN_ARRAY 10
#define GB_ADDR_CONFIG 0x263e
#define TIMESTAMP_KHZ 100000

union answer {
	u32 word;
	u64 timestamp;
	struct drm_amdgpu_info_device device;
	struct drm_amdgpu_info_hw_ip ip;
	struct drm_amdgpu_info_firmware firmware;
	struct drm_amdgpu_memory_info memory;
};

static void describe_device(struct drm_amdgpu_info_device *device)
{
	*device = (struct drm_amdgpu_info_device){
		.device_id = RADEON_DEVICE_ID,
		.pci_rev = RADEON_REVISION,
		.family = AMDGPU_FAMILY_NV,
		.chip_rev = 1,
		.external_rev = 0x29,
		.gpu_counter_freq = TIMESTAMP_KHZ,
		.max_engine_clock = 2250000,
		.max_memory_clock = 1000000,
		.num_shader_engines = SHADER_ENGINES,
		.num_shader_arrays_per_engine = ARRAYS_AN_ENGINE,
		.num_cu_per_sh = UNITS_AN_ARRAY,
		.cu_active_number = SHADER_ENGINES * ARRAYS_AN_ENGINE * UNITS_AN_ARRAY,
		.num_rb_pipes = 16,
		.enabled_rb_pipes_mask = 0xffff,
		.num_tcc_blocks = 16,
		.num_hw_gfx_contexts = 8,
		.num_shader_visible_vgprs = 1024,
		.wave_front_size = 32,
		.gc_double_offchip_lds_buf = 1,
		.vram_type = AMDGPU_VRAM_TYPE_GDDR6,
		.vram_bit_width = 256,
		.virtual_address_offset = SZ_2M,
		.virtual_address_max = 1ULL << 47,
		.high_va_offset = -(1ULL << 47),
		.high_va_max = -(u64)SZ_2M,
		.virtual_address_alignment = PAGE_SIZE,
		.gart_page_size = PAGE_SIZE,
		.pte_fragment_size = SZ_2M,
	};
	for (unsigned int engine = 0; engine < SHADER_ENGINES; engine++)
		for (unsigned int array = 0; array < ARRAYS_AN_ENGINE; array++)
			device->cu_bitmap[engine][array] = BIT(UNITS_AN_ARRAY) - 1;
}

/* Mesa is not told of the video rings, so only the test's own jobs reach those. */
static void describe_ip(struct drm_amdgpu_info_hw_ip *ip, u32 type)
{
	switch (type) {
	case AMDGPU_HW_IP_GFX:
		ip->available_rings = 1;
		ip->ip_discovery_version = 0x0a0300;
		break;
	case AMDGPU_HW_IP_COMPUTE:
		ip->available_rings = BIT(RING_COPY - RING_COMPUTE) - 1;
		ip->ip_discovery_version = 0x0a0300;
		break;
	case AMDGPU_HW_IP_DMA:
		ip->available_rings = BIT(RING_VIDEO - RING_COPY) - 1;
		ip->ip_discovery_version = 0x050200;
		break;
	default:
		return;
	}
	ip->hw_ip_version_major = ip->ip_discovery_version >> 16;
	ip->ib_start_alignment = 32;
	ip->ib_size_alignment = 32;
}

static void describe_heap(struct drm_amdgpu_heap_info *heap, u64 used_bytes)
{
	heap->total_heap_size = VRAM_BYTES;
	heap->usable_heap_size = VRAM_BYTES;
	heap->max_allocation = VRAM_BYTES / 2;
	heap->heap_usage = used_bytes;
}

int info_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	u64 used_bytes = atomic64_read(&to_card(drm)->vram_bytes);
	struct drm_amdgpu_info *query = data;
	union answer answer;

	memset(&answer, 0, sizeof(answer));
	switch (query->query) {
	case AMDGPU_INFO_ACCEL_WORKING:
	case AMDGPU_INFO_HW_IP_COUNT:
		answer.word = 1;
		break;
	case AMDGPU_INFO_DEV_INFO:
		describe_device(&answer.device);
		break;
	case AMDGPU_INFO_HW_IP_INFO:
		describe_ip(&answer.ip, query->query_hw_ip.type);
		break;
	case AMDGPU_INFO_FW_VERSION:
		answer.firmware.ver = 100;
		answer.firmware.feature = 42;
		break;
	case AMDGPU_INFO_MEMORY:
		describe_heap(&answer.memory.vram, used_bytes);
		describe_heap(&answer.memory.cpu_accessible_vram, used_bytes);
		describe_heap(&answer.memory.gtt, 0);
		break;
	case AMDGPU_INFO_READ_MMR_REG:
		if (query->read_mmr_reg.dword_offset != GB_ADDR_CONFIG)
			return -EINVAL;
		answer.word = 0x444;
		break;
	case AMDGPU_INFO_TIMESTAMP:
		answer.timestamp = ktime_get_ns() / (NSEC_PER_MSEC / TIMESTAMP_KHZ);
		break;
	default:
		return -EINVAL;
	}
	if (copy_to_user(u64_to_user_ptr(query->return_pointer), &answer,
			 min_t(size_t, query->return_size, sizeof(answer))))
		return -EFAULT;
	return 0;
}
