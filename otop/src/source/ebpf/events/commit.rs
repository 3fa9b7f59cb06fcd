//! One commit to one screen, as the probes' messages build it up.

use otop_common::frames::{FlipSeen, PlaneCommitted, PlaneFence, ScreenCommitted};

use crate::sample::{FenceId, Flip, Pacing, Screen};

pub struct Commit {
    pub screen: Screen,
    pub committed_ns: u64,
    pub message: ScreenCommitted,
    planes: Vec<Plane>,
    /// `None` while it is on its way.
    pub shown: Option<Shown>,
}

struct Plane {
    is_cursor: bool,
    has_new_buffer: bool,
    fences: Vec<Fence>,
}

#[derive(Clone, Copy)]
struct Fence {
    id: FenceId,
    signalled_ns: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Shown {
    pub time_ns: u64,
    vblank: u32,
}

impl Commit {
    pub fn new(screen: Screen, committed_ns: u64, message: ScreenCommitted) -> Self {
        Self { screen, committed_ns, message, planes: Vec::new(), shown: None }
    }

    pub fn add_plane(&mut self, plane: &PlaneCommitted) {
        self.planes.push(Plane {
            is_cursor: plane.is_cursor != 0,
            has_new_buffer: plane.has_new_buffer != 0,
            fences: Vec::new(),
        });
    }

    /// Adds a fence to the latest plane. A buffer keeps the fences of its earlier pictures for a
    /// while, so of those that were signalled before the commit only the newest is kept.
    pub fn add_fence(&mut self, found: &PlaneFence) {
        let Some(plane) = self.planes.last_mut() else { return };
        let signalled_ns = if found.signalled_ns == 0 { None } else { Some(found.signalled_ns) };
        let fence = Fence { id: found.fence, signalled_ns };
        let signalled = plane.fences.iter_mut().find(|known| known.signalled_ns.is_some());
        match signalled {
            Some(known) if signalled_ns.is_some() => {
                if fence.end_ns() > known.end_ns() {
                    *known = fence;
                }
            }
            _ => plane.fences.push(fence),
        }
    }

    pub fn add_signal(&mut self, time_ns: u64, id: FenceId) {
        for fence in self.planes.iter_mut().flat_map(|plane| &mut plane.fences) {
            if fence.id == id && fence.signalled_ns.is_none() {
                fence.signalled_ns = Some(time_ns);
            }
        }
    }

    pub fn show(&mut self, flip: &FlipSeen) {
        // The kernel's report has the latest vblank, even if the frame did not wait for one.
        let waited_for_vblank = self.message.is_tearing == 0 && flip.vblank_ns > self.committed_ns;
        let time_ns = if waited_for_vblank { flip.vblank_ns } else { flip.reported_ns };
        self.shown = Some(Shown { time_ns, vblank: flip.vblank as u32 });
    }

    /// Whether it changes the picture, and does not only move the mouse pointer or set a property.
    /// Some compositors include every plane in every commit, with the buffer that it already has.
    pub fn is_frame(&self) -> bool {
        let has_cursor = self.planes.iter().any(|plane| plane.is_cursor);
        let changes_picture =
            |plane: &Plane| !plane.is_cursor && (plane.has_new_buffer || !has_cursor);
        self.message.is_modeset != 0 || self.planes.iter().any(changes_picture)
    }

    /// `screen` and `owner` are the indexes into the timeline's lists.
    pub fn to_flip(&self, screen: u32, owner: u32) -> Flip {
        let mut fences = Vec::new();
        for plane in &self.planes {
            // The pointer's buffer matters only if the frame had to wait for it.
            let matters = |fence: &&Fence| !plane.is_cursor || fence.end_ns() > self.committed_ns;
            fences.extend(plane.fences.iter().filter(matters).copied());
        }
        fences.sort_by_key(|fence| std::cmp::Reverse(fence.end_ns()));
        let last_ns = fences.first().map_or(0, Fence::end_ns).max(self.committed_ns);
        let shown_ns = self.shown.map(|shown| shown.time_ns);
        // A fence that ends after the flip was not waited for, and so says nothing.
        let is_ready = last_ns != u64::MAX && shown_ns.is_none_or(|shown_ns| last_ns <= shown_ns);
        Flip {
            screen,
            owner,
            committed_ns: self.committed_ns,
            fences: fences.iter().map(|fence| fence.id).collect(),
            ready_ns: is_ready.then_some(last_ns),
            shown_ns,
            vblank: self.shown.map_or(0, |shown| shown.vblank),
            pacing: self.pacing(),
        }
    }

    fn pacing(&self) -> Pacing {
        if self.message.is_modeset != 0 {
            Pacing::Modeset
        } else if self.message.is_tearing != 0 {
            Pacing::Tearing
        } else if self.message.is_variable != 0 {
            Pacing::Variable
        } else {
            Pacing::Fixed
        }
    }
}

impl Fence {
    /// When it was signalled. A fence that has not been ends after all others.
    fn end_ns(&self) -> u64 {
        self.signalled_ns.unwrap_or(u64::MAX)
    }
}
