//! The processes that hold a GPU open, and the descriptors by which they do.
//! A tick reads only those descriptors' fdinfo.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;

use super::descriptor::{Context, Descriptor};
use super::ebpf::FileActivity;
use super::process::{Candidate, Processes, Procfs};
use super::reader::{Contents, Reader};
use crate::sample::{ClientInfo, ClientReading, Freshness, ProcessId, Text};

/// A client's last totals come within this time of its last reading, or of its opening.
const LAST_TOTALS_WITHIN_NS: u64 = 60_000_000_000;

pub struct Clients {
    holders: BTreeMap<ProcessId, Holder>,
    reader: Reader,
    /// When each client whose driver will report its last totals was last listed.
    listed_ns: HashMap<(Text, u64), u64>,
    /// When each process last opened a device of such a driver.
    opened_ns: HashMap<ProcessId, u64>,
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
    pub fn new(procfs: &Procfs) -> Self {
        Self {
            holders: BTreeMap::new(),
            reader: Reader::new(procfs.is_live),
            listed_ns: HashMap::new(),
            opened_ns: HashMap::new(),
            some_hidden: false,
        }
    }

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
    pub fn note_activity(&mut self, activity: &FileActivity, now_ns: u64) {
        if activity.opened_with_last_totals {
            self.opened_ns.insert(activity.process, now_ns);
        }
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
        self.holders.retain(|&id, _| !id.outside && !processes.observe(context.procfs, id).exited);
        let active = self.refresh(context);
        self.search(context);

        let mut readings = Vec::new();
        for (&id, holder) in &self.holders {
            for descriptor in &holder.descriptors {
                readings.push(descriptor.reading(id));
                if descriptor.reports_its_end() {
                    self.listed_ns.extend(descriptor.client().map(|key| (key, context.now_ns)));
                }
            }
        }
        self.holders.retain(|_, holder| {
            std::mem::take(&mut holder.in_use) || !holder.descriptors.is_empty()
        });
        let is_recent =
            |then_ns: u64| context.now_ns.saturating_sub(then_ns) < LAST_TOTALS_WITHIN_NS;
        self.listed_ns.retain(|_, listed_ns| is_recent(*listed_ns));
        self.opened_ns.retain(|_, opened_ns| is_recent(*opened_ns));
        (readings, active)
    }

    /// A reading of a client that `process` has closed. Another may follow, if its jobs run on.
    pub fn last_reading(&mut self, process: ProcessId, info: ClientInfo) -> Option<ClientReading> {
        let device = info.address.clone()?;
        let was_listed = self.listed_ns.insert((device.clone(), info.id?), info.read_ns).is_some();
        // Otherwise it may be an old client that otop could not read, with all its past.
        let is_new = !was_listed && self.opened_ns.contains_key(&process);
        Some(ClientReading {
            process,
            descriptor: u32::MAX,
            device,
            info: Arc::new(info),
            freshness: if is_new { Freshness::New } else { Freshness::Current },
            resting: false,
            closed: true,
        })
    }

    /// The processes whose fdinfo does not answer.
    pub fn stuck(&self, now_ns: u64) -> impl Iterator<Item = ProcessId> {
        let is_stuck = move |holder: &Holder| holder.descriptors.iter().any(|d| d.is_stuck(now_ns));
        self.holders.iter().filter(move |(_, holder)| is_stuck(holder)).map(|(&id, _)| id)
    }

    /// Reads the known descriptors that are due, and drops those that are gone.
    fn refresh(&mut self, context: Context) -> HashSet<Text> {
        let mut are_due = Vec::new();
        let mut paths = Vec::new();
        for (id, holder) in &mut self.holders {
            for descriptor in &mut holder.descriptors {
                let is_due = descriptor.is_due(context, holder.needs_search);
                if is_due {
                    paths.push(descriptor.path(context, id.pid));
                }
                are_due.push(is_due);
            }
        }
        let mut are_due = are_due.into_iter();
        let mut read = self.reader.read_all(&paths).into_iter();
        let mut active = HashSet::new();
        for (id, holder) in &mut self.holders {
            let count = holder.descriptors.len();
            holder.descriptors.retain_mut(|descriptor| {
                let contents = if are_due.next() == Some(true) { read.next() } else { None };
                let was_read = matches!(contents, Some(Contents::Read { .. }));
                contents.is_none_or(|contents| descriptor.update(context, contents, &mut active))
                    && (was_read || context.procfs.has_gpu_descriptor(id.pid, descriptor.number()))
            });
            if holder.descriptors.len() < count {
                // It may have been moved to another number, and its address may return.
                holder.needs_search = true;
                holder.files.clear();
            }
        }
        active
    }

    /// Looks for new descriptors in the processes that may have some.
    fn search(&mut self, context: Context) {
        let mut searched: Vec<(ProcessId, Vec<Candidate>)> = Vec::new();
        let mut paths = Vec::new();
        for (&id, holder) in &mut self.holders {
            if !std::mem::take(&mut holder.needs_search) {
                continue;
            }
            let candidates = context.procfs.candidates(id.pid).unwrap_or_else(|error| {
                self.some_hidden |= error.kind() == ErrorKind::PermissionDenied;
                Vec::new()
            });
            let known: HashSet<u32> = holder.descriptors.iter().map(Descriptor::number).collect();
            let mut to_read = Vec::new();
            for candidate in candidates.into_iter().filter(|new| !known.contains(&new.descriptor)) {
                if Descriptor::would_wake(context, &candidate) {
                    holder.descriptors.extend(Descriptor::unread(context, candidate));
                } else {
                    paths.push(context.procfs.fdinfo_path(id.pid, candidate.descriptor));
                    to_read.push(candidate);
                }
            }
            searched.push((id, to_read));
        }
        let mut read = self.reader.read_all(&paths).into_iter();
        for (id, candidates) in searched {
            let Some(holder) = self.holders.get_mut(&id) else { continue };
            holder.add(context, candidates.into_iter().zip(&mut read));
            // Last, so that all of the above is known to be this process's.
            if !context.procfs.is_alive(id) {
                holder.descriptors.clear();
            }
        }
    }
}

impl Holder {
    /// A client is kept under one of its descriptors.
    fn add(&mut self, context: Context, found: impl Iterator<Item = (Candidate, Contents)>) {
        let is_new = std::mem::take(&mut self.finds_are_new);
        let freshness = if is_new { Freshness::New } else { Freshness::Current };
        let mut clients: HashSet<_> =
            self.descriptors.iter().filter_map(Descriptor::client).collect();
        for (candidate, contents) in found {
            if let Some(descriptor) = Descriptor::open(context, candidate, contents, freshness)
                && descriptor.client().is_none_or(|client| clients.insert(client))
            {
                self.descriptors.push(descriptor);
            }
        }
    }
}
