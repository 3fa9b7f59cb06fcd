//! A frame that a screen showed, and what made it late.

use crate::model::cause::Cause;
use crate::model::timeline::ResolvedOwner;
use crate::sample::{Pacing, ProcessId, Screen, Text};

/// A frame that a screen showed.
#[derive(Clone, Debug)]
pub struct Frame {
    pub screen: Screen,
    /// Who committed it, which is usually the compositor.
    pub committer: Option<Actor>,
    /// Whose job filled its buffer. Under direct scanout this is a client, and not the committer.
    pub drawer: Option<Actor>,
    pub committed_ns: u64,
    /// When its buffers were finished.
    pub ready_ns: Option<u64>,
    pub shown_ns: u64,
    pub pacing: Pacing,
    /// The time since the frame before it was shown. It is `None` if that frame was not seen.
    pub frame_time_ns: Option<u64>,
    /// How many vblanks it missed although it was wanted. It is `None` if that cannot be known.
    pub dropped: Option<u64>,
    /// Why it was late, if it was. With variable refresh a frame can be late and drop nothing.
    pub delay: Option<Delay>,
    /// Whether it ends a gap in a steady run of frames, in which no one was seen to work on one.
    pub ends_pause: bool,
}

/// A process, with its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    pub process: ProcessId,
    pub name: Option<Text>,
}

/// The main reason why a frame was late.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    pub cause: Cause,
    /// The process at the root. It is `None` if that is not known.
    pub culprit: Option<Actor>,
    /// The process that the cause held up directly.
    pub held_up: Option<Actor>,
    /// For an eviction, whose buffer was moved.
    pub evicted: Option<Actor>,
    /// The engine on which the time was lost, if it was lost on the GPU.
    pub engine: Option<Text>,
    /// How much time this reason cost.
    pub length_ns: u64,
    /// How long the culprit's longest job or frame in it took.
    pub culprit_run_ns: Option<u64>,
}

impl Actor {
    /// Returns `None` if the owner's process is not known.
    pub fn of(owner: &ResolvedOwner) -> Option<Self> {
        Some(Self { process: owner.process?, name: owner.name.clone() })
    }
}
