//! Whom a job or an event is put down to.

use foldhash::HashMap;

use crate::model::Filter;
use crate::sample::{ProcessId, ProcessReading, Sample, Text};

pub struct ResolvedOwner {
    /// The place of the submitter that it stands for, among the timeline's submitters.
    pub index: usize,
    /// It is `ProcessId::KERNEL` for the kernel's own work, and `None` if it is not known.
    pub process: Option<ProcessId>,
    pub name: Option<Text>,
    /// The thread is known only in a trace, and for a thread that waits.
    pub tid: Option<u32>,
    pub thread: Option<Text>,
    /// Whether the filter lets its process through.
    pub is_wanted: bool,
}

/// Both lists have an entry for each of a raw timeline's owners. They differ for a
/// process whose call made the driver queue a job of its own, such as a page-table update.
pub struct Owners {
    as_submitted: Vec<ResolvedOwner>,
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
