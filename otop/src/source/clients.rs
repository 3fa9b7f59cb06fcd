//! The processes that hold a GPU open, and the descriptors by which they do.
//! A tick reads only those descriptors' fdinfo.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;

use super::descriptor::{Context, Descriptor};
use super::ebpf::FileActivity;
use super::process::{Processes, Procfs};
use crate::sample::{ClientReading, Freshness, ProcessId, Text};

#[derive(Default)]
pub struct Clients {
    holders: BTreeMap<ProcessId, Holder>,
    /// The kernel refused to show some process's descriptors.
    pub some_hidden: bool,
}

#[derive(Default)]
struct Holder {
    descriptors: Vec<Descriptor>,
    /// The kernel's addresses of the files that the last search accounts for.
    files: HashSet<u64>,
    needs_search: bool,
    /// What the next search finds was opened since the previous tick.
    finds_are_new: bool,
    /// The probes saw it use a GPU in this interval.
    in_use: bool,
}

impl Clients {
    /// Has the next [`read`](Self::read) search a process, if it looks like a client.
    pub fn visit(&mut self, procfs: &Procfs, pid: u32, newborn: bool) {
        match procfs.candidates(pid) {
            Ok(candidates) if candidates.is_empty() => {}
            Ok(_) => {
                let Some(id) = procfs.identify(pid) else { return };
                let holder = self.holders.entry(id).or_default();
                holder.needs_search = true;
                holder.finds_are_new |= newborn;
            }
            Err(error) => self.some_hidden |= error.kind() == ErrorKind::PermissionDenied,
        }
    }

    /// Searches a process again only if it has a file that is new to it.
    pub fn note_activity(&mut self, activity: &FileActivity) {
        let holder = self.note_use(activity.process);
        if !activity.opened.is_empty() {
            holder.files.clear();
        }
        let before = holder.files.len();
        holder.files.extend(&activity.files);
        if !activity.opened.is_empty() || holder.files.len() > before {
            holder.needs_search = true;
            holder.finds_are_new = true;
        }
    }

    /// Jobs give away a client whose calls the kernel did not report.
    pub fn note_jobs(&mut self, process: ProcessId) {
        self.note_use(process);
    }

    fn note_use(&mut self, process: ProcessId) -> &mut Holder {
        let unsearched = || Holder { needs_search: true, ..Holder::default() };
        let holder = self.holders.entry(process).or_insert_with(unsearched);
        holder.in_use = true;
        holder
    }

    /// Also returns the devices whose counters moved.
    pub fn read(
        &mut self,
        context: Context,
        processes: &mut Processes,
    ) -> (Vec<ClientReading>, HashSet<Text>) {
        let (mut readings, mut active) = (Vec::new(), HashSet::new());
        self.holders.retain(|&id, holder| {
            if id.outside || processes.observe(context.procfs, id).exited {
                return false;
            }
            holder.refresh(context, id.pid, &mut active);
            if std::mem::take(&mut holder.needs_search) {
                self.some_hidden |= holder.search(context, id) == Err(ErrorKind::PermissionDenied);
            }
            readings.extend(holder.descriptors.iter().map(|descriptor| descriptor.reading(id)));
            std::mem::take(&mut holder.in_use) || !holder.descriptors.is_empty()
        });
        (readings, active)
    }
}

impl Holder {
    fn refresh(&mut self, context: Context, pid: u32, active: &mut HashSet<Text>) {
        let count = self.descriptors.len();
        self.descriptors.retain_mut(|descriptor| descriptor.refresh(context, pid, active));
        if self.descriptors.len() < count {
            // It may have been moved to another number, and its address may return.
            self.needs_search = true;
            self.files.clear();
        }
    }

    fn search(&mut self, context: Context, id: ProcessId) -> Result<(), ErrorKind> {
        let is_new = std::mem::take(&mut self.finds_are_new);
        let freshness = if is_new { Freshness::New } else { Freshness::Current };
        let numbers: HashSet<u32> = self.descriptors.iter().map(Descriptor::number).collect();
        let mut clients: HashSet<_> =
            self.descriptors.iter().filter_map(Descriptor::client).collect();
        for candidate in context.procfs.candidates(id.pid).map_err(|error| error.kind())? {
            if !numbers.contains(&candidate.descriptor)
                && let Some(found) = Descriptor::open(context, id.pid, candidate, freshness)
                && found.client().is_none_or(|client| clients.insert(client))
            {
                self.descriptors.push(found);
            }
        }
        // Last, so that all of the above is known to be this process's.
        if !context.procfs.is_alive(id) {
            self.descriptors.clear();
        }
        Ok(())
    }
}
