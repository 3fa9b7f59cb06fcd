/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A GPU made of timers, on the kernel's real DRM scheduler. */
#ifndef TESTGPU_H
#define TESTGPU_H

#include <drm/amdgpu_drm.h>
#include <drm/drm_device.h>
#include <drm/drm_file.h>
#include <drm/drm_gem_shmem_helper.h>
#include <drm/gpu_scheduler.h>
#include <linux/device.h>
#include <linux/hrtimer.h>
#include <linux/sched.h>
#include <linux/seq_file.h>

#include "uapi.h"

#define MAX_RINGS 12
#define MAX_SCREENS 2
#define RADEON_DEVICE_ID 0x73bf
#define RADEON_REVISION 0xc0
#define VRAM_BYTES (16ULL << 30)

/* The rings of the card that speaks amdgpu's interface. */
enum amdgpu_ring {
	RING_GFX,
	RING_GFX_HIGH,
	RING_COMPUTE,
	RING_COPY = RING_COMPUTE + 4,
	RING_VIDEO = RING_COPY + 2,
};

struct options {
	char *rings[MAX_RINGS];
	char *engines[MAX_RINGS];
	/* Rings with the same unit share it, and a higher priority preempts. */
	unsigned int units[MAX_RINGS];
	unsigned int priorities[MAX_RINGS];
	unsigned int ring_count;
	unsigned int screens;
	unsigned int timeout_ms;
	unsigned int autosuspend_ms;
	unsigned int sharing;
	unsigned int idle_watts, busy_watts;
	bool amdgpu;
	bool firmware;
	bool scheduler;
	bool fdinfo;
};

extern struct options testgpu_options;

struct fence_id {
	u64 context, seqno;
};

/* What really happened to one job. Times are CLOCK_MONOTONIC, 0 for never. */
struct entry {
	u64 id, after;
	u64 process_start_ns;
	u64 queued_ns, started_ns, ended_ns, busy_ns;
	/* The scheduler's own time stamp, from just after its queue event, or 0. */
	u64 accepted_ns;
	struct fence_id fence;
	/* The fences that it needed and that were unsignalled when it was queued. */
	struct fence_id *needs;
	u32 need_count;
	/* How many of those it reached through a timeline point, and through an array. */
	u32 by_point, by_array;
	const char *outcome;
	pid_t pid;
	u32 card, ring, flags;
	char comm[TASK_COMM_LEN];
};

/* A unit of the hardware: it executes the first jobs of its list. */
struct engine {
	spinlock_t lock; /* the list, and the busy times of its jobs and clients */
	struct list_head jobs;
	struct hrtimer timer;
	u64 slice_start_ns, busy_ns;
};

struct card {
	struct drm_device drm;
	struct engine engines[MAX_RINGS];
	struct drm_gpu_scheduler schedulers[MAX_RINGS];
	unsigned int scheduler_count;
	/* The same, in the form that an entity takes. */
	struct drm_gpu_scheduler *scheduler_list[MAX_RINGS];
	u64 probed_ns;
	atomic64_t vram_bytes;
	atomic_t jobs;
};

struct client {
	struct kref ref;
	struct card *card;
	struct drm_sched_entity entities[MAX_RINGS];
	struct drm_gpu_scheduler schedulers[MAX_RINGS]; /* firmware mode only */
	/* Fences must be queued in the order of arming. It guards the next three too. */
	struct mutex submit_lock;
	struct xarray contexts;
	struct drm_sched_entity page_tables;
	struct dma_fence *last_page_table_job;
	/* Guards the jobs that have not been freed, and the ring time of those that have. */
	spinlock_t retire_lock;
	struct list_head unretired;
	u64 retired_ns[MAX_RINGS];
	u64 busy_ns[MAX_RINGS];
	u64 id, memory_bytes;
	atomic_t jobs;
};

struct job {
	struct drm_sched_job base;
	struct client *client;
	struct entry *entry;
	struct dma_fence *hardware_fence;
	struct list_head link, client_link;
	struct work_struct free_work;
	/* Where the hardware writes `sequence` when the job is done, if anywhere. */
	struct page *user_fence_page;
	u32 user_fence_offset;
	u64 sequence;
	u64 id, duration_ns;
};

/* One of a context's queues, with its latest fences by their sequence numbers. */
#define QUEUE_FENCES 32
struct queue {
	struct drm_sched_entity entity;
	struct dma_fence *fences[QUEUE_FENCES];
	u64 last_sequence;
	bool exists;
};

struct buffer {
	struct drm_gem_shmem_object base;
	struct drm_amdgpu_gem_create_in request;
	struct drm_amdgpu_gem_metadata metadata;
	bool in_vram;
};

static inline void timer_init(struct hrtimer *timer, enum hrtimer_restart (*call)(struct hrtimer *))
{
#ifdef HAS_HRTIMER_SETUP
	hrtimer_setup(timer, call, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	timer->function = call;
#endif
}

static inline struct card *to_card(struct drm_device *drm)
{
	return container_of(drm, struct card, drm);
}

static inline struct buffer *to_buffer(struct drm_gem_object *object)
{
	return container_of(object, struct buffer, base.base);
}

static inline struct engine *ring_engine(struct card *card, unsigned int ring)
{
	return &card->engines[testgpu_options.units[ring]];
}

static inline struct engine *job_engine(struct job *job)
{
	return ring_engine(job->client->card, job->entry->ring);
}

/* amdgpu_buffer.c */
extern const struct attribute_group *memory_groups[];
struct drm_gem_object *buffer_allocate(struct drm_device *drm, size_t size);
int buffer_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int buffer_mmap_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int buffer_metadata_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int buffer_op_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int buffer_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int buffer_map_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* amdgpu_context.c */
int contexts_open(struct client *client);
void contexts_close(struct client *client);
struct queue *context_queue(struct client *client, u32 context, u32 ip, u32 index);
int contexts_depend(struct client *client, struct job *job);
int context_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* amdgpu_info.c */
int info_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* amdgpu_submit.c */
int submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* client.c */
int client_open(struct drm_device *drm, struct drm_file *file);
void client_close(struct drm_device *drm, struct drm_file *file);
void client_put(struct client *client);
int client_set_memory_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* engine.c */
void engine_init(struct engine *engine);
void engine_push(struct job *job);
void engine_reset(struct engine *engine, struct drm_gpu_scheduler *scheduler);
u64 engine_busy_ns(struct client *client, unsigned int ring);
u64 engine_total_ns(struct engine *engine);

/* energy.c */
int energy_init(struct device *device, struct card *card);

/* fdinfo.c */
void fdinfo_track(struct job *job);
void fdinfo_retire(struct job *job);
void fdinfo_show(struct seq_file *out, struct file *filp);

/* fences.c */
int fence_publish(u64 id, struct dma_fence *fence);
void fence_withdraw(u64 id);
struct dma_fence *fence_find(u64 id);
struct dma_fence *fence_wrap(struct dma_fence *fence);
int fence_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int fence_export_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* flips.c */
/* One commit that reached a screen. Times are CLOCK_MONOTONIC. */
struct flip {
	u64 committed_ns, ready_ns, shown_ns;
	u32 screen, vblank;
	pid_t pid;
};

int flips_init(void);
void flips_exit(void);
void flips_add(const struct flip *flip);

/* job.c */
int scheduler_init(struct drm_gpu_scheduler *scheduler, struct card *card, unsigned int ring);
void jobs_drain(atomic_t *jobs);
struct job *job_create(struct client *client, struct testgpu_submit *args);
int job_prepare(struct job *job, struct drm_sched_entity *entity);
int job_depend(struct job *job, struct dma_fence *fence);
struct dma_fence *job_arm(struct job *job);
void job_push(struct job *job);
void job_abandon(struct job *job);
int job_submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* ledger.c */
int ledger_init(void);
void ledger_exit(void);
struct entry *ledger_add(u32 card, const struct testgpu_submit *args, u64 *id);
void ledger_note_fences(struct entry *entry, struct drm_sched_job *job);

/* power.c */
extern const struct attribute_group *sensor_groups[];
extern const struct dev_pm_ops power_ops;
void power_init(struct device *device);
void power_exit(struct device *device);
void power_get(struct device *device);
void power_put(struct device *device);

/* screen.c */
int screens_init(struct drm_device *drm);

/* testgpu_mark.c */
void testgpu_mark(struct drm_sched_job *job, u32 flags);

#endif
