/*
 * A Vulkan program that does what the desktop's own programs never do. Twenty times a
 * second its jobs wait for an unsignalled timeline point and for a merged sync file,
 * and it frees memory while they run.
 */
#include <linux/sync_file.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#define CHECK(call) check((call), #call)
#define PAUSE_US 50000

/* These are RADV's numbers for its families of queues. */
enum { GRAPHICS_FAMILY, COMPUTE_FAMILY };

struct queue {
	VkQueue handle;
	VkCommandBuffer commands;
};

/* A binary semaphore has the value 0. */
struct point {
	VkSemaphore semaphore;
	uint64_t value;
};

static const struct point NONE;
static VkDevice device;

static void check(int result, const char *call)
{
	if (result != VK_SUCCESS) {
		fprintf(stderr, "%s gave %d\n", call, result);
		exit(1);
	}
}

static void open_device(void)
{
	const char *extension = VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME;
	const float priorities[] = { 1, 1 };
	VkApplicationInfo application = { VK_STRUCTURE_TYPE_APPLICATION_INFO,
					  .apiVersion = VK_API_VERSION_1_2 };
	VkInstanceCreateInfo instance_info = { VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
					       .pApplicationInfo = &application };
	VkDeviceQueueCreateInfo queues[] = {
		{ VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = GRAPHICS_FAMILY,
		  .queueCount = 1, .pQueuePriorities = priorities },
		{ VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = COMPUTE_FAMILY,
		  .queueCount = 2, .pQueuePriorities = priorities },
	};
	VkPhysicalDeviceVulkan12Features features = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = VK_TRUE
	};
	VkDeviceCreateInfo device_info = { VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
					   .queueCreateInfoCount = 2, .pQueueCreateInfos = queues,
					   .enabledExtensionCount = 1,
					   .ppEnabledExtensionNames = &extension };
	VkPhysicalDevice card;
	VkInstance instance;
	uint32_t count = 1;

	CHECK(vkCreateInstance(&instance_info, NULL, &instance));
	CHECK(vkEnumeratePhysicalDevices(instance, &count, &card));
	CHECK(vkCreateDevice(card, &device_info, NULL, &device));
}

static struct queue open_queue(uint32_t family, uint32_t index)
{
	VkCommandPoolCreateInfo pool_info = { VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
					      .queueFamilyIndex = family };
	VkCommandBufferAllocateInfo buffer_info = { VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
						    .commandBufferCount = 1 };
	VkCommandBufferBeginInfo begin = { VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
					   .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT };
	struct queue queue;

	vkGetDeviceQueue(device, family, index, &queue.handle);
	CHECK(vkCreateCommandPool(device, &pool_info, NULL, &buffer_info.commandPool));
	CHECK(vkAllocateCommandBuffers(device, &buffer_info, &queue.commands));
	CHECK(vkBeginCommandBuffer(queue.commands, &begin));
	vkCmdPipelineBarrier(queue.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
			     VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 0, NULL);
	CHECK(vkEndCommandBuffer(queue.commands));
	return queue;
}

static VkSemaphore create_semaphore(VkSemaphoreType type)
{
	VkExportSemaphoreCreateInfo export = {
		VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO,
		.handleTypes = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT
	};
	VkSemaphoreTypeCreateInfo type_info = { VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
						type == VK_SEMAPHORE_TYPE_BINARY ? &export : NULL,
						.semaphoreType = type };
	VkSemaphoreCreateInfo info = { VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type_info };
	VkSemaphore semaphore;

	CHECK(vkCreateSemaphore(device, &info, NULL, &semaphore));
	return semaphore;
}

static void submit(struct queue queue, struct point wait, struct point signal)
{
	VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
	uint32_t waits = wait.semaphore != VK_NULL_HANDLE;
	uint32_t signals = signal.semaphore != VK_NULL_HANDLE;
	VkTimelineSemaphoreSubmitInfo values = { VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
						 NULL, waits, &wait.value, signals, &signal.value };
	VkSubmitInfo info = { VK_STRUCTURE_TYPE_SUBMIT_INFO, &values,
			      .waitSemaphoreCount = waits, .pWaitSemaphores = &wait.semaphore,
			      .pWaitDstStageMask = &stage,
			      .commandBufferCount = 1, .pCommandBuffers = &queue.commands,
			      .signalSemaphoreCount = signals,
			      .pSignalSemaphores = &signal.semaphore };

	CHECK(vkQueueSubmit(queue.handle, 1, &info, VK_NULL_HANDLE));
}

/* Returns a sync file for a new job on the queue. */
static int submit_with_sync_file(struct queue queue, VkSemaphore semaphore)
{
	PFN_vkGetSemaphoreFdKHR export = (void *)vkGetDeviceProcAddr(device, "vkGetSemaphoreFdKHR");
	VkSemaphoreGetFdInfoKHR info = { VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR, NULL, semaphore,
					 VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT };
	int file;

	submit(queue, NONE, (struct point){ semaphore });
	CHECK(export(device, &info, &file));
	return file;
}

/* The kernel makes a fence array of the two. */
static void import_merged(VkSemaphore semaphore, int first, int second)
{
	PFN_vkImportSemaphoreFdKHR import =
		(void *)vkGetDeviceProcAddr(device, "vkImportSemaphoreFdKHR");
	VkImportSemaphoreFdInfoKHR info = { VK_STRUCTURE_TYPE_IMPORT_SEMAPHORE_FD_INFO_KHR, NULL,
					    semaphore, VK_SEMAPHORE_IMPORT_TEMPORARY_BIT,
					    VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT };
	struct sync_merge_data merge = { .fd2 = second };

	CHECK(ioctl(first, SYNC_IOC_MERGE, &merge));
	info.fd = merge.fence;
	CHECK(import(device, &info));
	close(first);
	close(second);
}

int main(void)
{
	VkMemoryAllocateInfo allocation = { VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
					    .allocationSize = 1 << 20 };
	struct queue graphics, compute, last;
	VkSemaphore timeline, binary;

	open_device();
	graphics = open_queue(GRAPHICS_FAMILY, 0);
	compute = open_queue(COMPUTE_FAMILY, 0);
	last = open_queue(COMPUTE_FAMILY, 1);
	timeline = create_semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
	binary = create_semaphore(VK_SEMAPHORE_TYPE_BINARY);

	for (uint64_t value = 1;; value += 2) {
		struct point first = { timeline, value }, second = { timeline, value + 1 };
		VkDeviceMemory memory;
		int file;

		CHECK(vkAllocateMemory(device, &allocation, NULL, &memory));
		submit(compute, NONE, first);
		submit(graphics, first, second);
		submit(last, second, NONE);

		file = submit_with_sync_file(compute, binary);
		import_merged(binary, file, submit_with_sync_file(graphics, binary));
		submit(last, (struct point){ binary }, NONE);

		vkFreeMemory(device, memory, NULL);
		CHECK(vkDeviceWaitIdle(device));
		usleep(PAUSE_US);
	}
}
