//! Resolving the owners of jobs and events to processes with names.
//!
//! A process's call can make the driver queue a job of its own, such as a page-table update. Some
//! drivers "mark" the jobs that the process really asked for, and their unmarked jobs count as the
//! kernel's. This has nothing to do with the marks that a user puts into a recording.

use foldhash::HashMap;

use crate::model::Filter;
use crate::sample::{ProcessId, ProcessReading, Sample, Text};

/// The process, and perhaps the thread, behind a job or an event.
pub struct ResolvedOwner {
    /// The position of the submitter in `ResolvedTimeline::submitters`.
    pub index: usize,
    /// It is `ProcessId::KERNEL` for the kernel's own work, and `None` if it is not known.
    pub process: Option<ProcessId>,
    pub name: Option<Text>,
    /// The thread is known only in a trace, and for a thread that waits.
    pub tid: Option<u32>,
    /// The thread's name.
    pub thread: Option<Text>,
    /// Whether the filter lets its process through.
    pub is_wanted: bool,
}

/// Each of a raw timeline's owners, resolved in two ways. Both lists are in the raw order.
pub struct Owners {
    /// The process that made the call, whether or not the driver marked the job.
    as_submitted: Vec<ResolvedOwner>,
    /// The same, except that the kernel takes the place of a process whose job has no mark.
    by_marks: Vec<ResolvedOwner>,
}

impl Owners {
    pub fn new(sample: &Sample, filter: &Filter) -> Self {
        let readings: HashMap<ProcessId, &ProcessReading> =
            sample.processes.iter().map(|reading| (reading.id, reading)).collect();
        let resolve = |index: usize, goes_by_marks: bool| {
            let owner = &sample.timeline.owners[index];
            let process = owner.submitter.account(goes_by_marks);
            let reading = process.and_then(|id| readings.get(&id));
            let name = if process == Some(ProcessId::KERNEL) {
                Some(ProcessId::KERNEL_NAME.into())
            } else {
                reading.and_then(|reading| reading.name.clone())
            };
            let uid = reading.and_then(|reading| reading.uid);
            ResolvedOwner {
                index,
                process,
                name,
                tid: owner.tid,
                thread: owner.thread.clone(),
                is_wanted: filter.wants_process(process.map(|id| id.pid), uid),
            }
        };
        let count = sample.timeline.owners.len();
        Self {
            as_submitted: (0..count).map(|index| resolve(index, false)).collect(),
            by_marks: (0..count).map(|index| resolve(index, true)).collect(),
        }
    }

    pub fn all_as_submitted(&self) -> &[ResolvedOwner] {
        &self.as_submitted
    }

    pub fn as_submitted(&self, index: u32) -> &ResolvedOwner {
        &self.as_submitted[index as usize]
    }

    pub fn by_marks(&self, index: u32) -> &ResolvedOwner {
        &self.by_marks[index as usize]
    }
}

impl ResolvedOwner {
    /// It is 0 for the kernel.
    pub fn pid(&self) -> Option<u32> {
        self.process.map(|id| id.pid)
    }
}
