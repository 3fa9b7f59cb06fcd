//! The critical path: what a job or a frame was waiting for at each instant.
//!
//! A path is walked backwards in time. It starts at a job's end or at a commit, and always goes on
//! to whatever came last of the things that were needed. So it leads through other processes' jobs
//! and threads to the root of a delay.
//!
//! `history` keeps the recent past, `jobs` walks through the GPU's queues and `cpu` through what
//! processes did between their submissions. `frame` joins the two for a frame, and `blame` names
//! the cause of each part.

mod blame;
mod cpu;
mod frame;
mod history;
mod jobs;

use std::ops::Range;

pub use blame::{Blame, Share, Shares};
pub use frame::{BRIEF_NS, Gap, Trail};
pub use history::{History, PastJob};

use crate::sample::ProcessId;

/// A part of a path.
#[derive(Clone)]
pub struct Segment<'a> {
    pub span: Range<u64>,
    pub activity: Activity<'a>,
}

/// What took the time of a segment.
#[derive(Clone, Copy)]
pub enum Activity<'a> {
    /// A job that was needed executed.
    Work(&'a PastJob),
    /// A job that was not needed had the hardware, and `held_up` waited for it.
    Rival {
        rival: &'a PastJob,
        held_up: &'a PastJob,
    },
    /// The job was ready, and nothing was seen to be in its way.
    Unscheduled(&'a PastJob),
    /// The process waited for work that otop cannot look into. That is a job that firmware
    /// schedules, or a fence that belongs to no job.
    Hidden(Option<ProcessId>),
    Computing(ProcessId),
    /// A thread of the process could have run, and waited for a CPU.
    Starved(ProcessId),
    /// The compositor kept a finished frame until the refresh for which it had planned it.
    HeldBack,
    /// The process slept, or nothing is known of what it did.
    Idle(ProcessId),
}

impl Segment<'_> {
    pub fn length_ns(&self) -> u64 {
        self.span.end.saturating_sub(self.span.start)
    }

    /// The length of the part that comes after `time_ns`.
    pub fn length_after_ns(&self, time_ns: u64) -> u64 {
        self.span.end.saturating_sub(self.span.start.max(time_ns))
    }
}

/// A path that is being walked.
struct Walk<'a> {
    history: &'a History,
    segments: Vec<Segment<'a>>,
}

impl<'a> Walk<'a> {
    fn new(history: &'a History) -> Self {
        Self { history, segments: Vec::new() }
    }

    fn add(&mut self, span: Range<u64>, activity: Activity<'a>) {
        if !span.is_empty() {
            self.segments.push(Segment { span, activity });
        }
    }
}
