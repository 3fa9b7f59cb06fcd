/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A GPU made of timers, on the kernel's real DRM scheduler. */
#ifndef TESTGPU_H
#define TESTGPU_H

#include <drm/drm_device.h>
#include <drm/drm_file.h>
#include <drm/gpu_scheduler.h>
#include <linux/device.h>
#include <linux/hrtimer.h>
#include <linux/sched.h>
#include <linux/seq_file.h>

#include "uapi.h"

#define MAX_RINGS 8

struct options {
	char *rings[MAX_RINGS];
	char *engines[MAX_RINGS];
	unsigned int ring_count;
	unsigned int timeout_ms;
	unsigned int autosuspend_ms;
	unsigned int sharing;
	unsigned int idle_watts, busy_watts;
	bool firmware;
	bool scheduler;
	bool fdinfo;
};

extern struct options testgpu_options;

/* What really happened to one job. Times are CLOCK_MONOTONIC, 0 for never. */
struct entry {
	u64 id, after;
	u64 process_start_ns;
	u64 queued_ns, started_ns, ended_ns, busy_ns;
	const char *outcome;
	pid_t pid;
	u32 card, ring, flags;
	char comm[TASK_COMM_LEN];
};

/* The hardware behind a ring: it executes the first job of its list. */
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
	u64 probed_ns;
	atomic_t jobs;
};

struct client {
	struct kref ref;
	struct card *card;
	struct drm_sched_entity entities[MAX_RINGS];
	struct drm_gpu_scheduler schedulers[MAX_RINGS]; /* firmware mode only */
	struct mutex submit_lock; /* fences must be queued in the order of arming */
	u64 busy_ns[MAX_RINGS];
	u64 id, memory_bytes;
	atomic_t jobs;
};

struct job {
	struct drm_sched_job base;
	struct client *client;
	struct entry *entry;
	struct dma_fence *hardware_fence;
	struct list_head link;
	struct work_struct free_work;
	u64 id, duration_ns;
};

static inline struct engine *job_engine(struct job *job)
{
	return &job->client->card->engines[job->entry->ring];
}

/* client.c */
int client_open(struct drm_device *drm, struct drm_file *file);
void client_close(struct drm_device *drm, struct drm_file *file);
void client_put(struct client *client);
void client_show_fdinfo(struct seq_file *out, struct file *filp);
int client_set_memory_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* engine.c */
void engine_init(struct engine *engine);
void engine_push(struct job *job);
void engine_reset(struct engine *engine, struct drm_gpu_scheduler *scheduler);
u64 engine_busy_ns(struct client *client, unsigned int ring);
u64 engine_total_ns(struct engine *engine);

/* energy.c */
int energy_init(struct device *device, struct card *card);

/* fences.c */
int fence_publish(u64 id, struct dma_fence *fence);
void fence_withdraw(u64 id);
struct dma_fence *fence_find(u64 id);
struct dma_fence *fence_wrap(struct dma_fence *fence);
int fence_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int fence_export_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* job.c */
int scheduler_init(struct drm_gpu_scheduler *scheduler, struct card *card, unsigned int ring);
void jobs_drain(atomic_t *jobs);
int job_submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

/* ledger.c */
int ledger_init(void);
void ledger_exit(void);
struct entry *ledger_add(u32 card, const struct testgpu_submit *args, u64 *id);

/* power.c */
extern const struct attribute_group *sensor_groups[];
extern const struct dev_pm_ops power_ops;
void power_init(struct device *device);
void power_exit(struct device *device);
void power_get(struct device *device);
void power_put(struct device *device);

/* testgpu_mark.c */
void testgpu_mark(struct drm_sched_job *job, u32 flags);

#endif
