//! The maps' contents in the terms of a sample.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use otop_common::maps::{FileUse, Process, ProcessKey};

use super::maps::Contents;
use super::tally::Change;
use super::text;
use crate::drivers::Driver;
use crate::sample::{
    ApiReading, Calls, ClientInfo, Coverage, Event, Lineage, ProcessId, ProcessReading, RingDoubt,
    RingUsage, Submitter, Text, Timeline, Visit,
};

/// What the probes saw since the previous tick.
#[derive(Default)]
pub struct Trace {
    pub now_ns: u64,
    pub processes: Vec<ProcessReading>,
    pub rings: Vec<RingUsage>,
    pub ring_doubts: Vec<RingDoubt>,
    /// The totals of closed clients, each with the process that closed it.
    pub closed_clients: Vec<(ProcessId, ClientInfo)>,
    /// By device, where the probes have seen the rate of its cycles.
    pub cycles_a_second: HashMap<Text, u64>,
    pub calls: Vec<Calls>,
    pub files: Vec<FileActivity>,
    pub coverage: Coverage,
    /// The same processes by the pid that the host knows them by.
    pub by_host_pid: HashMap<u32, ProcessId>,
    pub lost_events: u64,
    pub timeline: Timeline,
    pub events: Vec<Event>,
    pub api: Vec<ApiReading>,
    pub visits: Vec<Visit>,
    pub compute_calls: Vec<ComputeCalls>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Vendor {
    /// With the minor number of its device node.
    Nvidia(u32),
    Rocm,
}

/// A process opened or called into a driver that has no DRM file.
pub struct ComputeCalls {
    pub process: ProcessId,
    pub vendor: Vendor,
    /// It did more than ask for figures.
    pub changed: bool,
}

pub struct FileActivity {
    pub process: ProcessId,
    /// The devices that it opened.
    pub opened: Vec<Text>,
    /// One of those has a driver that reports a client's last totals.
    pub opened_with_last_totals: bool,
    /// The kernel's addresses of the DRM files that it called into.
    pub files: Vec<u64>,
}

/// Every process that the maps mention.
pub struct Roster {
    entries: HashMap<ProcessKey, Entry>,
    pub in_host_namespace: bool,
}

pub struct Entry {
    pub reading: ProcessReading,
    kernel_thread: bool,
    /// It found no room in the map of processes, so its exit goes unseen.
    pub untracked: bool,
}

impl Roster {
    /// `in_host_namespace`: otop sees the pids that the kernel reports.
    pub fn new(contents: &Contents, in_host_namespace: bool) -> Self {
        let tracked = contents.processes.iter();
        let mut entries: HashMap<_, _> =
            tracked.map(|(key, process)| (*key, Entry::tracked(key, process))).collect();
        let users = contents.usages.iter().map(|(key, _)| key.process);
        for key in users.chain(contents.files.iter().map(|(key, _)| key.process)) {
            if key != ProcessKey::UNKNOWN {
                entries.entry(key).or_insert_with(|| Entry::untracked(&key, in_host_namespace));
            }
        }
        Self { entries, in_host_namespace }
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.values_mut()
    }

    pub fn has_exited(&self, key: &ProcessKey) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.reading.exited)
    }

    pub fn id_of(&self, key: &ProcessKey) -> ProcessId {
        match self.entries.get(key) {
            Some(entry) => entry.reading.id,
            None => Entry::untracked(key, self.in_host_namespace).reading.id,
        }
    }

    pub fn submitter(&self, key: &ProcessKey, marked: bool) -> Submitter {
        match self.entries.get(key) {
            None => Submitter::Unknown,
            Some(entry) if entry.kernel_thread => Submitter::Kernel,
            Some(entry) => Submitter::Process { id: entry.reading.id, marked },
        }
    }

    pub fn into_trace(self, contents: &Contents, changes: Vec<Change>) -> Trace {
        let mut ring_doubts = Vec::new();
        for change in changes.iter().filter(|change| change.yielded_ns + change.guessed_ns > 0) {
            ring_doubts.push(RingDoubt {
                submitter: self.submitter(&change.key.process, change.key.marked != 0),
                device: change.device.clone(),
                ring_id: change.key.ring,
                yielded_ns: change.yielded_ns,
                guessed_ns: change.guessed_ns,
            });
        }
        let ring_usage = |change: Change| RingUsage {
            submitter: self.submitter(&change.key.process, change.key.marked != 0),
            device: change.device,
            ring_id: change.key.ring,
            ring: change.ring,
            busy_ns: change.busy_ns,
            jobs: change.jobs,
            ages: change.ages,
        };
        let rings = changes.into_iter().map(ring_usage).collect();

        let (mut calls, mut files) = (Vec::new(), BTreeMap::new());
        let (mut visits, mut compute_calls) = (Vec::new(), Vec::new());
        for (key, used) in &contents.files {
            let Some(entry) = self.entries.get(&key.process).filter(|entry| !entry.kernel_thread)
            else {
                continue;
            };
            let process = entry.reading.id;
            let device = text(&used.device);
            let vendor = match used.kind {
                FileUse::NVIDIA => Some(Vendor::Nvidia(used.minor)),
                FileUse::KFD => Some(Vendor::Rocm),
                _ => None,
            };
            if let Some(vendor) = vendor {
                compute_calls.push(ComputeCalls {
                    process,
                    vendor,
                    changed: used.calls[..FileUse::QUERIES] != [0; 2],
                });
                continue;
            }
            if matches!(used.kind, FileUse::ACCEL_OPEN | FileUse::WAITS) && !device.is_empty() {
                visits.push(Visit {
                    process,
                    device: device.clone(),
                    cpu_wait_ns: used.blocked_ns,
                });
            }
            let activity = files.entry(process).or_insert_with(|| FileActivity {
                process,
                opened: Vec::new(),
                opened_with_last_totals: false,
                files: Vec::new(),
            });
            if used.kind != FileUse::DRM_CALLS {
                let driver = Driver::named(Some(&text(&used.driver)));
                activity.opened_with_last_totals |= driver.reports_closed_clients;
                activity.opened.extend((used.kind != FileUse::WAITS).then_some(device));
                continue;
            }
            activity.files.push(key.file);
            // An entry without a driver's name was still being made.
            if used.driver[0] != 0 {
                let counts = (0..).zip(used.calls).filter(|&(_, count)| count > 0).collect();
                calls.push(Calls { process, device, driver: text(&used.driver), counts });
            }
        }

        let alive = self.entries.iter().filter(|(_, entry)| !entry.reading.exited);
        let by_host_pid = alive.map(|(key, entry)| (key.pid as u32, entry.reading.id)).collect();
        let processes = self.entries.into_values().filter(|entry| !entry.kernel_thread);
        Trace {
            now_ns: contents.now_ns,
            processes: processes.map(|entry| entry.reading).collect(),
            by_host_pid,
            rings,
            ring_doubts,
            calls,
            visits,
            compute_calls,
            files: files.into_values().collect(),
            ..Trace::default()
        }
    }
}

impl Entry {
    fn tracked(key: &ProcessKey, process: &Process) -> Self {
        let reading = ProcessReading {
            id: process_id(key, Some(process.visible_pid).filter(|&pid| pid != 0)),
            name: Some(text(&process.comm)),
            uid: Some(process.uid),
            exited: process.exited != 0,
            lineage: Arc::new(Lineage {
                ancestors: process.ancestors.into_iter().take_while(|&pid| pid != 0).collect(),
                parent_name: Some(text(&process.parent_comm)),
            }),
            ..ProcessReading::default()
        };
        Self { reading, kernel_thread: process.kernel_thread != 0, untracked: false }
    }

    fn untracked(key: &ProcessKey, in_host_namespace: bool) -> Self {
        let id = process_id(key, in_host_namespace.then_some(key.pid as u32));
        let reading = ProcessReading { id, ..ProcessReading::default() };
        Self { reading, kernel_thread: false, untracked: true }
    }
}

fn process_id(key: &ProcessKey, visible_pid: Option<u32>) -> ProcessId {
    ProcessId {
        pid: visible_pid.unwrap_or(key.pid as u32),
        start: key.start_ns / (1_000_000_000 / rustix::param::clock_ticks_per_second()),
        outside: visible_pid.is_none(),
    }
}
