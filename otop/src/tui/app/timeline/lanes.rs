//! Which lanes the timeline has, and in which order.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::why::{BlamedEpisode, Party};
use crate::sample::Ring;
use crate::tui::feed::{FramePiece, OwnerLabel, ScreenId, TimelinePiece, Track};

/// The jobs and the frames that the timeline draws. Each list has its oldest piece first.
#[derive(Clone, Default)]
pub struct TimelineData {
    pub pieces: Vec<Arc<TimelinePiece>>,
    pub frames: Vec<Arc<FramePiece>>,
}

/// A horizontal strip of the timeline.
#[derive(Clone, Debug, PartialEq)]
pub enum Lane {
    /// A screen's frames, flips and vblanks.
    Screen(ScreenId),
    /// The vblanks of a display controller, in a trace or a recording that has no flips.
    Vblanks { crtc: u32 },
    /// The jobs of one ring.
    Ring(Ring),
    /// The jobs of one process, on all rings.
    Process(OwnerLabel),
}

impl Lane {
    /// The tracks of a piece that have this lane's jobs.
    pub fn tracks<'a>(&self, piece: &'a TimelinePiece) -> impl Iterator<Item = &'a Track> {
        piece.tracks.iter().filter_map(move |track| match self {
            Self::Ring(ring) => track.is_of(ring).then_some(track),
            Self::Process(label) => track.part_of(label),
            Self::Screen(_) | Self::Vblanks { .. } => None,
        })
    }

    /// Whether all of its bars are engine time.
    pub fn is_in_order(&self, pieces: &[Arc<TimelinePiece>]) -> bool {
        pieces.iter().flat_map(|piece| self.tracks(piece)).all(|track| track.in_order)
    }
}

impl TimelineData {
    /// The screens come first, then the rings, and then the processes. Among the processes, those
    /// of `episode` come first, so that they are on screen however many there are.
    pub fn lanes(&self, episode: Option<&BlamedEpisode>) -> Vec<Lane> {
        let mut lanes = self.screen_lanes();
        lanes.extend(self.rings().into_iter().cloned().map(Lane::Ring));
        let mut owners = Vec::from_iter(self.owners());
        if let Some(episode) = episode {
            owners.sort_by_key(|owner| !takes_part(owner, episode));
        }
        lanes.extend(owners.into_iter().cloned().map(Lane::Process));
        lanes
    }

    fn screen_lanes(&self) -> Vec<Lane> {
        let screens = self.frames.iter().flat_map(|piece| &piece.screens);
        let ids: BTreeSet<ScreenId> = screens.map(ScreenId::of).collect();
        if !ids.is_empty() {
            return ids.into_iter().map(Lane::Screen).collect();
        }
        let vblanks = self.pieces.iter().flat_map(|piece| piece.vblanks());
        let crtcs: BTreeSet<u32> = vblanks.map(|vblank| vblank.crtc).collect();
        crtcs.into_iter().map(|crtc| Lane::Vblanks { crtc }).collect()
    }

    fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.pieces.iter().flat_map(|piece| &piece.tracks)
    }

    /// The rings are sorted by device, and a device's graphics rings come first.
    fn rings(&self) -> Vec<&Ring> {
        let mut rings: Vec<&Ring> = self.tracks().map(|track| &track.ring).collect();
        rings.sort_by_key(|&ring| {
            let rank = if ring.name.starts_with("gfx") { 0 } else { 1 };
            (&ring.device, rank, &ring.name, ring.id)
        });
        rings.dedup();
        rings
    }

    /// The owners are sorted by pid, so that a new process seldom moves the lanes of the others.
    fn owners(&self) -> BTreeSet<&OwnerLabel> {
        self.tracks().flat_map(Track::owners_with_parts).collect()
    }
}

fn takes_part(owner: &OwnerLabel, episode: &BlamedEpisode) -> bool {
    let others = episode.culprit.iter().chain(&episode.held_up);
    others.chain([&episode.victim]).any(|party| is_party(owner, party))
}

/// A family has no pid, and its members are known by their name.
pub fn is_party((pid, name): &OwnerLabel, party: &Party) -> bool {
    match party.pid {
        Some(_) => party.pid == *pid,
        None => party.name.as_ref() == Some(name),
    }
}
