// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The screens. Each is one plane, CRTC and connector, and a timer for its vblanks. */
#include <drm/drm_atomic.h>
#include <drm/drm_atomic_helper.h>
#include <drm/drm_edid.h>
#include <drm/drm_fourcc.h>
#include <drm/drm_gem_framebuffer_helper.h>
#include <drm/drm_managed.h>
#include <drm/drm_probe_helper.h>
#include <drm/drm_vblank.h>

#include "testgpu.h"

#ifndef HAS_ATOMIC_COMMIT
#define drm_atomic_commit drm_atomic_state
#endif

#define WIDTH 1280
#define HEIGHT 720
#define TOTAL_WIDTH 1400
#define TOTAL_HEIGHT 750

struct monitor {
	unsigned int hertz;
	/* With variable refresh it waits for a frame down to this rate. 0 if it cannot. */
	unsigned int lowest_hertz;
};

static const struct monitor monitors[MAX_SCREENS] = {
	{ .hertz = 60 },
	{ .hertz = 90, .lowest_hertz = 40 },
};

struct screen {
	struct drm_plane plane;
	struct drm_crtc crtc;
	struct drm_encoder encoder;
	struct drm_connector connector;
	const struct monitor *monitor;
	struct hrtimer timer;
	spinlock_t lock; /* the rest, and the timer's time */
	u64 vblank_ns;
	u32 vblank;
	bool is_variable;
	/* The flip that the next vblank shows, if its `ready_ns` is set. */
	struct flip pending;
	struct drm_pending_vblank_event *event;
};

/* The state notes who committed it, because a worker does the rest of the commit. */
struct screen_state {
	struct drm_crtc_state base;
	u64 committed_ns;
	pid_t pid;
};

static struct screen *to_screen(struct drm_crtc *crtc)
{
	return container_of(crtc, struct screen, crtc);
}

static struct screen_state *to_screen_state(struct drm_crtc_state *state)
{
	return container_of(state, struct screen_state, base);
}

/* Needs the lock. */
static void plan_vblank(struct screen *screen)
{
	u64 next_ns = screen->vblank_ns + NSEC_PER_SEC / screen->monitor->hertz;

	if (screen->is_variable && screen->pending.ready_ns)
		next_ns = max(next_ns, screen->pending.ready_ns);
	else if (screen->is_variable)
		next_ns = screen->vblank_ns + NSEC_PER_SEC / screen->monitor->lowest_hertz;
	hrtimer_start(&screen->timer, ns_to_ktime(next_ns), HRTIMER_MODE_ABS);
}

static void send_event(struct drm_crtc *crtc, struct drm_pending_vblank_event *event)
{
	unsigned long flags;

	if (!event)
		return;
	spin_lock_irqsave(&crtc->dev->event_lock, flags);
	drm_crtc_send_vblank_event(crtc, event);
	spin_unlock_irqrestore(&crtc->dev->event_lock, flags);
}

static enum hrtimer_restart on_vblank(struct hrtimer *timer)
{
	struct screen *screen = container_of(timer, struct screen, timer);
	struct drm_pending_vblank_event *event = NULL;
	struct flip flip;

	spin_lock(&screen->lock);
	screen->vblank_ns = min_t(u64, hrtimer_get_expires(timer), ktime_get_ns());
	screen->vblank++;
	flip = screen->pending;
	screen->pending.ready_ns = 0;
	swap(event, screen->event);
	flip.shown_ns = screen->vblank_ns;
	flip.vblank = screen->vblank;
	plan_vblank(screen);
	spin_unlock(&screen->lock);

	drm_crtc_handle_vblank(&screen->crtc);
	if (flip.ready_ns) {
		flips_add(&flip);
		send_event(&screen->crtc, event);
		drm_crtc_vblank_put(&screen->crtc);
	}
	return HRTIMER_NORESTART;
}

static void crtc_enable(struct drm_crtc *crtc, struct drm_atomic_commit *commit)
{
	struct screen *screen = to_screen(crtc);

	spin_lock_irq(&screen->lock);
	screen->vblank_ns = ktime_get_ns();
	plan_vblank(screen);
	spin_unlock_irq(&screen->lock);
	drm_crtc_vblank_on(crtc);
}

static void crtc_disable(struct drm_crtc *crtc, struct drm_atomic_commit *commit)
{
	drm_crtc_vblank_off(crtc);
	hrtimer_cancel(&to_screen(crtc)->timer);
}

/* The helpers call this once the commit's fences have signalled. */
static void crtc_flush(struct drm_crtc *crtc, struct drm_atomic_commit *commit)
{
	struct screen_state *state = to_screen_state(crtc->state);
	struct drm_pending_vblank_event *event = state->base.event;
	struct screen *screen = to_screen(crtc);

	state->base.event = NULL;
	/* A modeset flushes while the CRTC is off, so no vblank would send its event. */
	if (drm_atomic_crtc_needs_modeset(&state->base) || drm_crtc_vblank_get(crtc)) {
		send_event(crtc, event);
		return;
	}
	spin_lock_irq(&screen->lock);
	screen->event = event;
	screen->pending = (struct flip){
		.screen = drm_crtc_index(crtc),
		.pid = state->pid,
		.committed_ns = state->committed_ns,
		.ready_ns = ktime_get_ns(),
	};
	screen->is_variable = state->base.vrr_enabled && screen->monitor->lowest_hertz;
	if (screen->is_variable)
		plan_vblank(screen);
	spin_unlock_irq(&screen->lock);
}

static void crtc_reset(struct drm_crtc *crtc)
{
	struct screen_state *state = kzalloc(sizeof(*state), GFP_KERNEL | __GFP_NOFAIL);

	__drm_atomic_helper_crtc_reset(crtc, &state->base);
}

static struct drm_crtc_state *crtc_duplicate_state(struct drm_crtc *crtc)
{
	struct screen_state *state = kzalloc(sizeof(*state), GFP_KERNEL);

	if (!state)
		return NULL;
	__drm_atomic_helper_crtc_duplicate_state(crtc, &state->base);
	state->committed_ns = ktime_get_ns();
	state->pid = current->tgid;
	return &state->base;
}

/* The timer runs for as long as the CRTC is on, so these two have nothing to do. */
static int crtc_enable_vblank(struct drm_crtc *crtc)
{
	return 0;
}

static void crtc_disable_vblank(struct drm_crtc *crtc)
{
}

static u32 crtc_vblank_counter(struct drm_crtc *crtc)
{
	return READ_ONCE(to_screen(crtc)->vblank);
}

static bool crtc_vblank_time(struct drm_crtc *crtc, int *max_error, ktime_t *time, bool in_irq)
{
	*time = READ_ONCE(to_screen(crtc)->vblank_ns);
	return true;
}

static const struct drm_crtc_funcs crtc_funcs = {
	.reset = crtc_reset,
	.destroy = drm_crtc_cleanup,
	.set_config = drm_atomic_helper_set_config,
	.page_flip = drm_atomic_helper_page_flip,
	.atomic_duplicate_state = crtc_duplicate_state,
	.atomic_destroy_state = drm_atomic_helper_crtc_destroy_state,
	.enable_vblank = crtc_enable_vblank,
	.disable_vblank = crtc_disable_vblank,
	.get_vblank_counter = crtc_vblank_counter,
	.get_vblank_timestamp = crtc_vblank_time,
};

static const struct drm_crtc_helper_funcs crtc_helpers = {
	.atomic_enable = crtc_enable,
	.atomic_disable = crtc_disable,
	.atomic_flush = crtc_flush,
};

/* The plane must fill its screen. */
static int plane_check(struct drm_plane *plane, struct drm_atomic_commit *commit)
{
	struct drm_plane_state *state = drm_atomic_get_new_plane_state(commit, plane);

	if (!state->crtc)
		return 0;
	return drm_atomic_helper_check_plane_state(state,
						   drm_atomic_get_new_crtc_state(commit, state->crtc),
						   DRM_PLANE_NO_SCALING, DRM_PLANE_NO_SCALING,
						   false, true);
}

static void plane_update(struct drm_plane *plane, struct drm_atomic_commit *commit)
{
}

static const struct drm_plane_funcs plane_funcs = {
	.reset = drm_atomic_helper_plane_reset,
	.destroy = drm_plane_cleanup,
	.update_plane = drm_atomic_helper_update_plane,
	.disable_plane = drm_atomic_helper_disable_plane,
	.atomic_duplicate_state = drm_atomic_helper_plane_duplicate_state,
	.atomic_destroy_state = drm_atomic_helper_plane_destroy_state,
};

static const struct drm_plane_helper_funcs plane_helpers = {
	.atomic_check = plane_check,
	.atomic_update = plane_update,
};

static int connector_modes(struct drm_connector *connector)
{
	struct screen *screen = container_of(connector, struct screen, connector);
	struct drm_display_mode *mode = drm_mode_create(connector->dev);

	if (!mode)
		return 0;
	mode->type = DRM_MODE_TYPE_DRIVER | DRM_MODE_TYPE_PREFERRED;
	mode->clock = TOTAL_WIDTH * TOTAL_HEIGHT * screen->monitor->hertz / 1000;
	mode->hdisplay = WIDTH;
	mode->hsync_start = WIDTH + 40;
	mode->hsync_end = WIDTH + 80;
	mode->htotal = TOTAL_WIDTH;
	mode->vdisplay = HEIGHT;
	mode->vsync_start = HEIGHT + 10;
	mode->vsync_end = HEIGHT + 20;
	mode->vtotal = TOTAL_HEIGHT;
	drm_mode_set_name(mode);
	drm_mode_probed_add(connector, mode);
	drm_connector_set_vrr_capable_property(connector, screen->monitor->lowest_hertz);
	return 1;
}

static const struct drm_connector_funcs connector_funcs = {
	.reset = drm_atomic_helper_connector_reset,
	.destroy = drm_connector_cleanup,
	.fill_modes = drm_helper_probe_single_connector_modes,
	.atomic_duplicate_state = drm_atomic_helper_connector_duplicate_state,
	.atomic_destroy_state = drm_atomic_helper_connector_destroy_state,
};

static const struct drm_connector_helper_funcs connector_helpers = {
	.get_modes = connector_modes,
};

static const struct drm_encoder_funcs encoder_funcs = {
	.destroy = drm_encoder_cleanup,
};

static int screen_init(struct drm_device *drm, struct screen *screen, unsigned int index)
{
	static const u32 formats[] = { DRM_FORMAT_XRGB8888 };
	static const u64 modifiers[] = { DRM_FORMAT_MOD_LINEAR, DRM_FORMAT_MOD_INVALID };
	int err;

	screen->monitor = &monitors[index];
	spin_lock_init(&screen->lock);
	timer_init(&screen->timer, on_vblank);
	drm_plane_helper_add(&screen->plane, &plane_helpers);
	drm_crtc_helper_add(&screen->crtc, &crtc_helpers);
	drm_connector_helper_add(&screen->connector, &connector_helpers);
	screen->encoder.possible_crtcs = BIT(index);

	err = drm_universal_plane_init(drm, &screen->plane, BIT(index), &plane_funcs, formats,
				       ARRAY_SIZE(formats), modifiers, DRM_PLANE_TYPE_PRIMARY, NULL);
	err = err ?: drm_crtc_init_with_planes(drm, &screen->crtc, &screen->plane, NULL,
					       &crtc_funcs, NULL);
	err = err ?: drm_encoder_init(drm, &screen->encoder, &encoder_funcs,
				      DRM_MODE_ENCODER_TMDS, NULL);
	err = err ?: drm_connector_init(drm, &screen->connector, &connector_funcs,
					DRM_MODE_CONNECTOR_DisplayPort);
	err = err ?: drm_connector_attach_vrr_capable_property(&screen->connector);
	return err ?: drm_connector_attach_encoder(&screen->connector, &screen->encoder);
}

/* As amdgpu does, this ends a commit at its flip, and not at the vblank after that. */
static void commit_tail(struct drm_atomic_commit *commit)
{
	drm_atomic_helper_commit_modeset_disables(commit->dev, commit);
	drm_atomic_helper_commit_planes(commit->dev, commit, 0);
	drm_atomic_helper_commit_modeset_enables(commit->dev, commit);
	drm_atomic_helper_commit_hw_done(commit);
	drm_atomic_helper_wait_for_flip_done(commit->dev, commit);
	drm_atomic_helper_cleanup_planes(commit->dev, commit);
}

static const struct drm_mode_config_funcs mode_funcs = {
	.fb_create = drm_gem_fb_create,
	.atomic_check = drm_atomic_helper_check,
	.atomic_commit = drm_atomic_helper_commit,
};

static const struct drm_mode_config_helper_funcs mode_helpers = {
	.atomic_commit_tail = commit_tail,
};

int screens_init(struct drm_device *drm)
{
	unsigned int count = testgpu_options.screens;
	/* This comes first, so that it is freed after the objects in it are cleaned up. */
	struct screen *screens = drmm_kcalloc(drm, count, sizeof(*screens), GFP_KERNEL);
	int err = screens ? drmm_mode_config_init(drm) : -ENOMEM;

	if (err)
		return err;
	drm->mode_config.funcs = &mode_funcs;
	drm->mode_config.helper_private = &mode_helpers;
	drm->mode_config.max_width = 8192;
	drm->mode_config.max_height = 8192;
	drm->max_vblank_count = U32_MAX;
	err = drm_vblank_init(drm, count);
	for (unsigned int index = 0; index < count; index++)
		err = err ?: screen_init(drm, &screens[index], index);
	if (!err)
		drm_mode_config_reset(drm);
	return err;
}
