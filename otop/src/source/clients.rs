//! The processes that hold a GPU open, and the descriptors by which they do.
//! A tick reads only those descriptors' fdinfo.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;

use super::ebpf::FileActivity;
use super::files::field;
use super::procfs::{Candidate, Procfs};
use super::sleep::Access;
use super::sysfs::Sysfs;
use super::{fdinfo, monotonic_ns};
use crate::drivers::Driver;
use crate::sample::{
    ClientInfo, ClientReading, Freshness, ProcessId, ProcessReading, Sample, Text,
};

#[derive(Default)]
pub struct Clients {
    holders: BTreeMap<ProcessId, Holder>,
    users: HashMap<u32, Option<Text>>,
    /// The kernel refused to show some process's descriptors.
    pub some_hidden: bool,
}

#[derive(Default)]
struct Holder {
    process: ProcessReading,
    descriptors: Vec<Descriptor>,
    /// The kernel's addresses of the files that the last search accounts for.
    files: HashSet<u64>,
    needs_search: bool,
    /// What the next search finds was opened since the previous tick.
    finds_are_new: bool,
    /// The probes still know it, so records may mention it.
    traced: bool,
}

struct Descriptor {
    candidate: Candidate,
    device: Text,
    /// The node's inode, to notice when the number is reused for another file.
    inode: Option<u64>,
    wakes_device: bool,
    info: Arc<ClientInfo>,
    freshness: Freshness,
}

/// Where to read, and what is known of the devices.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub procfs: &'a Procfs,
    pub sysfs: &'a Sysfs,
    /// The probes would have seen any use of an idle device.
    pub watched: bool,
}

impl Clients {
    /// Has the next [`read`](Self::read) search a process, if it looks like a client.
    pub fn visit(&mut self, procfs: &Procfs, pid: u32, newborn: bool) {
        match procfs.candidates(pid) {
            Ok(candidates) if candidates.is_empty() => {}
            Ok(_) => {
                let Some(id) = procfs.identify(pid) else { return };
                let holder = self.holder(id);
                holder.needs_search = true;
                holder.finds_are_new |= newborn;
                holder.process.name = procfs.name(pid);
                holder.process.uid = procfs.uid(pid);
            }
            Err(error) => self.some_hidden |= error.kind() == ErrorKind::PermissionDenied,
        }
    }

    /// Takes the kernel's word on who a process is.
    pub fn update_traced(&mut self, process: ProcessReading) {
        let holder = self.holder(process.id);
        let known = std::mem::take(&mut holder.process);
        holder.traced = true;
        holder.process = ProcessReading {
            name: process.name.or(known.name),
            uid: known.uid.or(process.uid),
            exited: process.exited || known.exited,
            ..known
        };
    }

    /// Searches a process again only if it has a file that is new to it.
    pub fn note_activity(&mut self, activity: &FileActivity) {
        let holder = self.holder(activity.process);
        if activity.opened {
            holder.files.clear();
        }
        let before = holder.files.len();
        holder.files.extend(&activity.files);
        if activity.opened || holder.files.len() > before {
            holder.needs_search = true;
            holder.finds_are_new = true;
        }
    }

    fn holder(&mut self, id: ProcessId) -> &mut Holder {
        self.holders.entry(id).or_insert_with(|| Holder {
            process: ProcessReading { id, ..ProcessReading::default() },
            needs_search: true,
            ..Holder::default()
        })
    }

    /// Adds the processes and their clients to a sample. Returns the devices
    /// whose counters moved.
    pub fn read(&mut self, context: Context, sample: &mut Sample) -> HashSet<Text> {
        let mut active = HashSet::new();
        for holder in self.holders.values_mut() {
            holder.refresh(context, &mut active);
            let process = &mut holder.process;
            if let (Some(uid), None) = (process.uid, &process.user) {
                process.user = self.users.entry(uid).or_insert_with(|| user_name(uid)).clone();
            }
            sample.processes.push(process.clone());
            sample.clients.extend(holder.descriptors.iter().map(|descriptor| ClientReading {
                process: process.id,
                descriptor: descriptor.candidate.descriptor,
                device: descriptor.device.clone(),
                info: descriptor.info.clone(),
                freshness: descriptor.freshness,
            }));
        }
        self.holders.retain(|_, holder| {
            std::mem::take(&mut holder.traced) || !holder.descriptors.is_empty()
        });
        active
    }
}

fn user_name(uid: u32) -> Option<Text> {
    Some(uzers::get_user_by_uid(uid)?.name().to_string_lossy().into())
}

impl Holder {
    fn refresh(&mut self, context: Context, active: &mut HashSet<Text>) {
        if self.process.exited || self.process.id.outside {
            self.descriptors.clear();
            return;
        }
        let (pid, count) = (self.process.id.pid, self.descriptors.len());
        self.descriptors.retain_mut(|descriptor| descriptor.refresh(context, pid, active));
        if self.descriptors.len() < count {
            // It may have been moved to another number, and its address may return.
            self.needs_search = true;
            self.files.clear();
        }
        if std::mem::take(&mut self.needs_search) {
            self.search(context);
        }
    }

    fn search(&mut self, context: Context) {
        let id = self.process.id;
        let is_new = std::mem::take(&mut self.finds_are_new);
        let freshness = if is_new { Freshness::New } else { Freshness::Current };
        let mut numbers: HashSet<u32> =
            self.descriptors.iter().map(|known| known.candidate.descriptor).collect();
        let mut clients: HashSet<_> = self.descriptors.iter().map(Descriptor::client).collect();
        for candidate in context.procfs.candidates(id.pid).unwrap_or_default() {
            if numbers.insert(candidate.descriptor)
                && let Some(found) = Descriptor::open(context, id.pid, candidate, freshness)
                && (clients.insert(found.client()) || found.info.id.is_none())
            {
                self.descriptors.push(found);
            }
        }
        // Last, so that all of the above is known to be this process's.
        if !context.procfs.is_alive(id) {
            self.process.exited = true;
            self.descriptors.clear();
        } else if self.process.name.is_none() {
            self.process.name = context.procfs.name(id.pid);
        }
    }
}

impl Descriptor {
    fn open(
        context: Context,
        pid: u32,
        candidate: Candidate,
        freshness: Freshness,
    ) -> Option<Self> {
        let by_node = candidate.node.as_deref().and_then(|node| context.sysfs.device_of_node(node));
        let wakes = |driver: Option<&str>| Driver::named(driver).fdinfo_wakes_device;
        if let Some(device) = by_node.filter(|d| wakes(d.driver.as_deref()))
            && context.sysfs.access(&device.id) == Access::Suspended
        {
            return Some(Self {
                device: device.id.clone(),
                candidate,
                inode: None,
                wakes_device: true,
                info: Arc::default(),
                freshness: Freshness::Stale,
            });
        }

        let (inode, info) = read_fdinfo(context.procfs, pid, candidate.descriptor)?;
        let by_driver = || context.sysfs.device_of_driver(info.driver.as_deref()?);
        let device = match (&info.address, by_node.or_else(by_driver)) {
            (Some(address), _) if info.driver.is_some() => address.clone(),
            (_, Some(device)) => device.id.clone(),
            _ => info.driver.clone()?,
        };
        let wakes_device = wakes(info.driver.as_deref());
        Some(Self { candidate, device, inode, wakes_device, info: Arc::new(info), freshness })
    }

    fn client(&self) -> (Text, Option<u64>) {
        (self.device.clone(), self.info.id)
    }

    /// Returns whether the descriptor is still the same client.
    fn refresh(&mut self, context: Context, pid: u32, active: &mut HashSet<Text>) -> bool {
        let number = self.candidate.descriptor;
        let access = context.sysfs.access(&self.device);
        if self.wakes_device && access != Access::Allowed {
            if access == Access::Dozing && !context.watched {
                self.freshness = Freshness::Stale;
            } else if self.freshness == Freshness::New {
                self.freshness = Freshness::Current;
            }
            return context.procfs.has_descriptor(pid, number);
        }
        let Some((inode, info)) = read_fdinfo(context.procfs, pid, number) else { return false };
        // Without its keys, only a device that is still there makes it a client.
        let node = self.candidate.node.as_deref();
        let is_client = info.driver.is_some()
            || node.is_some_and(|node| context.sysfs.device_of_node(node).is_some());
        if !is_client || inode != self.inode || info.id != self.info.id {
            return false;
        }
        let work = |info: &ClientInfo| {
            let counters = info.engines.values().flat_map(|engine| [engine.busy_ns, engine.cycles]);
            counters.flatten().fold(0, u64::wrapping_add)
        };
        if work(&info) != work(&self.info) {
            active.insert(self.device.clone());
        }
        self.info = Arc::new(info);
        self.freshness = Freshness::Current;
        true
    }
}

fn read_fdinfo(procfs: &Procfs, pid: u32, descriptor: u32) -> Option<(Option<u64>, ClientInfo)> {
    let text = procfs.fdinfo(pid, descriptor).ok()?;
    let inode = field(&text, "ino", ':').and_then(|inode| inode.parse().ok());
    Some((inode, fdinfo::parse(&text, monotonic_ns())))
}
