//! The findings that the verdict is about: what a person would have felt.

use serde::Serialize;

use super::{Cause, Moment, Party};
use crate::sample::Text;

/// The verdict in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Nothing went wrong, and otop would have seen it.
    Ok,
    /// There is an episode, or a device reported trouble.
    Problem,
    /// The evidence cannot tell.
    #[default]
    Unknown,
}

/// A stretch of time in which a screen dropped frames or a process was held up, for one reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BlamedEpisode {
    /// When it began.
    pub start: Moment,
    /// How long it lasted.
    pub length_ns: u64,
    /// Who suffered. For dropped frames this is the process that commits them to the screen.
    pub victim: Party,
    /// The root of the chain of waits. It is `None` if that is not known, and is never a guess.
    pub culprit: Option<Party>,
    /// What the culprit did, or what else happened.
    pub cause: Cause,
    /// How many frames the screen dropped. It is `None` if the episode is not a screen's.
    pub dropped_frames: Option<u64>,
    /// The name of the screen, such as `DP-1`, if the episode is a screen's.
    pub screen: Option<Text>,
    /// The process that the cause held up directly. The victim was waiting for it, or is it.
    pub held_up: Option<Party>,
    /// For an eviction, whose buffer was moved.
    pub evicted: Option<Party>,
    /// The other processes that the same culprit held up at the same time.
    pub other_victims: Vec<Party>,
    /// The id of the device.
    pub device: Text,
    /// The engine on which the time was lost, if it was lost on the GPU.
    pub engine: Option<Text>,
    /// For how much of its length the victim was held up.
    pub lost_ns: u64,
    /// When its longest single hitch began.
    pub worst_start: Moment,
    /// The longest single hitch: the time for which a frame stood still or a job was held up.
    pub worst_ns: u64,
    /// How long the culprit's longest job or frame in it took.
    pub culprit_run_ns: Option<u64>,
}

impl BlamedEpisode {
    /// Whether the victim is the culprit too.
    pub fn is_victims_own_fault(&self) -> bool {
        self.culprit.as_ref() == Some(&self.victim)
    }
}

/// A gap in a steady run of frames, in which no one was seen to work on the next frame.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pause {
    /// When it began.
    pub start: Moment,
    /// How long it lasted.
    pub length_ns: u64,
    /// The process that drew or committed nothing.
    pub process: Party,
    /// The name of the screen that stood still, if frames were followed.
    pub screen: Option<Text>,
}

/// The rank for which the other ranks of a distributed job wait in NCCL's collectives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Straggler {
    /// Its process.
    pub process: Party,
    /// Its number in the job, if its environment gives one.
    pub rank: Option<u32>,
    /// The id of its GPU.
    pub device: Text,
    /// In how many collectives it took part.
    pub collectives: u64,
    /// To how many of those it came last.
    pub came_last: u64,
    /// For how long all the other ranks waited for it alone.
    pub wait_ns: u64,
}
