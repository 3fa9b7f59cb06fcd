//! Switches the single events and the frames on and off.
//!
//! Single jobs are traced if they were asked for, or if frames were asked for and a screen is on.
//! Frames are followed whenever single jobs are traced and a screen is on.

use super::Tracer;
use super::checks::failure;
use crate::source::Check;
use crate::source::ebpf::catalogue::{ATTACH_ORDER, ProbeGroup, tracing_probes};
use crate::source::ebpf::offsets;

impl Tracer {
    /// Whether the probes report single events, and not only totals.
    pub fn is_tracing(&self) -> bool {
        self.layout.tracing != 0
    }

    /// Asks for single jobs, or stops asking. It does nothing if there is no buffer for them.
    pub fn trace_jobs(&mut self, wanted: bool) -> Result<(), Check> {
        self.wants_jobs = wanted;
        self.look_for_screens();
        self.update_tracing().map_err(failure)
    }

    /// Whether frames were asked for and a screen has come on, but there is no buffer for their
    /// events. A buffer can only be made along with a new tracer.
    pub fn lacks_buffer_for_frames(&self) -> bool {
        self.wants_frames && self.has_screen && self.events.is_none()
    }

    pub fn expect_new_cards(&mut self) {
        self.screens.expect_new_cards();
        // The module with the doorbell's function may have come or gone with the card.
        self.doorbell.detach();
    }

    pub(super) fn look_for_screens(&mut self) {
        if !self.wants_jobs && !self.wants_frames {
            self.has_screen = false;
            self.doorbell.detach();
            return;
        }
        if self.doorbell.is_silent() {
            return;
        }
        self.has_screen = self.screens.is_any_on();
        if !self.has_screen && self.screens.has_connector() {
            self.doorbell.listen(&mut self.ebpf);
        } else {
            self.doorbell.detach();
        }
    }

    /// Attaches or detaches probes, so that they suit what is wanted and whether a screen is on.
    pub(super) fn update_tracing(&mut self) -> Result<(), String> {
        self.switch_jobs(self.wants_jobs || (self.wants_frames && self.has_screen))?;
        self.switch_frames(self.is_tracing() && self.has_screen)
    }

    fn switch_jobs(&mut self, wanted: bool) -> Result<(), String> {
        if wanted == self.is_tracing() {
            return Ok(());
        }
        let Some(events) = &mut self.events else { return Ok(()) };
        // Events are missed while tracing is off, so the old state would never be completed.
        events.reset();
        // The current interval is traced only in part, whichever way the switch goes.
        self.coverage.jobs = false;
        self.layout.tracing = wanted.into();
        if wanted {
            for group in ATTACH_ORDER {
                self.start_tracing_group(group)?;
            }
        } else {
            self.probes.detach_tracing();
        }
        self.publish_layout()
    }

    fn switch_frames(&mut self, wanted: bool) -> Result<(), String> {
        if wanted == self.follows_frames {
            return Ok(());
        }
        self.follows_frames = wanted;
        self.coverage.frames = false;
        if let Some(events) = &mut self.events {
            events.forget_frames();
        }
        if !wanted {
            self.probes.detach_frames();
            return Ok(());
        }
        for group in ATTACH_ORDER {
            self.start_frames_group(group)?;
        }
        // The search for screens makes the new probes describe them.
        self.look_for_screens();
        Ok(())
    }

    /// Looks up the offsets for a group's tracing probes, and attaches those probes. It does
    /// nothing unless the group's permanent probes work.
    pub(super) fn start_tracing_group(&mut self, group: ProbeGroup) -> Result<(), String> {
        if tracing_probes(group).next().is_none() || !self.probes.works(group) {
            return Ok(());
        }
        let offset_lookup = self.find_fence_offsets();
        // The offsets are 0 until a lookup has succeeded.
        let has_move_offsets = self.layout.moves.drm != 0;
        if group == ProbeGroup::Amdgpu && !has_move_offsets {
            // Without these offsets an eviction is still seen, but not its device, size or owner.
            self.layout.moves = offsets::moves(&self.types).unwrap_or_default();
        }
        self.publish_layout()?;
        self.probes.attach_tracing(&mut self.ebpf, group, &offset_lookup);
        Ok(())
    }

    /// Like [`start_tracing_group`](Self::start_tracing_group), for the group's probes on frames.
    pub(super) fn start_frames_group(&mut self, group: ProbeGroup) -> Result<(), String> {
        if !self.probes.works(group) {
            return Ok(());
        }
        let offset_lookup = self.find_fence_offsets().and_then(|()| self.find_frame_offsets());
        self.publish_layout()?;
        self.probes.attach_frames(&mut self.ebpf, group, &offset_lookup);
        Ok(())
    }

    /// Looks up the offsets of a fence's fields, unless the layout has them already.
    fn find_fence_offsets(&mut self) -> Result<(), String> {
        // A fence's id is not its first field, so 0 means that no lookup has succeeded yet.
        if self.layout.fences.id == 0 {
            self.layout.fences = offsets::fences(&self.types)?;
        }
        Ok(())
    }

    fn find_frame_offsets(&mut self) -> Result<(), String> {
        // A struct has a size, so 0 means that no lookup has succeeded yet.
        if self.layout.frames.vblank_size == 0 {
            self.layout.polls = offsets::polls(&self.types)?;
            self.layout.frames = offsets::frames(&self.types)?;
        }
        Ok(())
    }
}
