//! The kernel program's maps, as user space holds them.

use std::collections::HashMap;
use std::io;

use aya::Ebpf;
use aya::maps::{Array, Map, MapData};
use bytemuck::Pod;
use otop_common::layout::Layout;
use otop_common::maps::{
    FileKey, FileUse, Job, JobSlots, Mishaps, Process, ProcessKey, Ring, Usage, UsageKey, Xid,
};
use otop_common::sharing::{MAX_RULES, Rule, SharedHardware};
use rustix::time::ClockId;

use super::syscall::Table;
use crate::source::{clock_ns, monotonic_ns};

/// Maps that were read further apart would move engine time into the wrong tick.
const HELD_UP_LIMIT_NS: u64 = 500_000;
const REREADS: usize = 2;
/// A job this old may have been freed without an event, and is checked.
const SWEEP_AFTER_NS: u64 = 100_000_000;

pub struct Maps {
    layout: Array<MapData, [u8; size_of::<Layout>()]>,
    last_read: Array<MapData, u64>,
    complete_since: Array<MapData, u64>,
    rules: Array<MapData, [u8; size_of::<[Rule; MAX_RULES]>()]>,
    hardware: Array<MapData, [u8; size_of::<SharedHardware>()]>,
    created: Array<MapData, u64>,
    mishaps: Array<MapData, [u8; size_of::<Mishaps>()]>,
    jobs: Table<u64, Job>,
    slots: Array<MapData, [u8; size_of::<JobSlots>()]>,
    files: Table<u64, FileUse>,
    pub xids: Table<u64, Xid>,
    pub rings: Table<u64, Ring>,
    pub usages: Table<u64, Usage>,
    pub processes: Table<ProcessKey, Process>,
}

/// What the maps held at one tick.
#[derive(Default)]
pub struct Contents {
    pub now_ns: u64,
    pub jobs: Vec<(u64, Job)>,
    pub rings: Vec<(u64, Ring)>,
    /// By the number that its rings have for it.
    pub hardware: HashMap<u32, SharedHardware>,
    pub usages: Vec<(UsageKey, Usage)>,
    pub files: Vec<(FileKey, FileUse)>,
    pub processes: Vec<(ProcessKey, Process)>,
    pub mishaps: Mishaps,
}

impl Maps {
    pub fn take(ebpf: &mut Ebpf) -> Option<Self> {
        Some(Self {
            layout: ebpf.take_map("LAYOUT")?.try_into().ok()?,
            last_read: ebpf.take_map("LAST_READ")?.try_into().ok()?,
            complete_since: ebpf.take_map("COMPLETE_SINCE")?.try_into().ok()?,
            rules: ebpf.take_map("RULES")?.try_into().ok()?,
            hardware: ebpf.take_map("HARDWARE")?.try_into().ok()?,
            created: ebpf.take_map("CREATED")?.try_into().ok()?,
            mishaps: ebpf.take_map("MISHAPS")?.try_into().ok()?,
            slots: ebpf.take_map("SLOTS")?.try_into().ok()?,
            jobs: table(ebpf, "JOBS")?,
            files: table(ebpf, "FILES")?,
            xids: table(ebpf, "XIDS")?,
            rings: table(ebpf, "RINGS")?,
            usages: table(ebpf, "USAGES")?,
            processes: table(ebpf, "PROCESSES")?,
        })
    }

    pub fn set_layout(&mut self, layout: Layout) -> io::Result<()> {
        let bytes: [u8; size_of::<Layout>()] = bytemuck::cast(layout);
        self.layout.set(0, bytes, 0).map_err(io::Error::other)
    }

    /// The scheduler's probes do nothing until this is called, so that they all begin at once.
    pub fn start_scheduler_probes(&mut self) -> io::Result<()> {
        let mut rules = [Rule::default(); MAX_RULES];
        for (place, rule) in rules.iter_mut().zip(crate::drivers::sharing_rules()) {
            *place = rule;
        }
        let bytes: [u8; size_of::<[Rule; MAX_RULES]>()] = bytemuck::cast(rules);
        self.rules.set(0, bytes, 0).map_err(io::Error::other)?;
        // A job that is queued between these steps is no loss: it is from before the start.
        self.complete_since.set(0, u64::MAX, 0).map_err(io::Error::other)?;
        self.set_last_read(monotonic_ns())?;
        self.complete_since.set(0, monotonic_ns(), 0).map_err(io::Error::other)
    }

    pub fn set_last_read(&mut self, now_ns: u64) -> io::Result<()> {
        self.last_read.set(0, now_ns, 0).map_err(io::Error::other)
    }

    /// Leaves them for [`read`](Self::read).
    pub fn files_so_far(&self) -> Vec<(FileKey, FileUse)> {
        keyed_files(self.files.entries().unwrap_or_default())
    }

    /// `sweep` takes the fence of a job that may be over. It returns whether the job
    /// was, and has now been charged and forgotten.
    pub fn read(&self, mut sweep: impl FnMut(u64) -> bool) -> io::Result<Contents> {
        let old_before_ns = monotonic_ns().saturating_sub(SWEEP_AFTER_NS);
        let (mut times, mut held_up_ns) = self.read_times(old_before_ns, &mut sweep)?;
        for _ in 0..REREADS {
            if held_up_ns > HELD_UP_LIMIT_NS {
                (times, held_up_ns) = self.read_times(0, &mut sweep)?;
            }
        }
        Ok(Contents {
            files: keyed_files(self.files.drain()?),
            processes: self
                .lasting(&self.processes)?
                .into_iter()
                .filter(|(_, process)| process.complete != 0)
                .collect(),
            mishaps: bytemuck::cast(self.mishaps.get(&0, 0).map_err(io::Error::other)?),
            ..times
        })
    }

    fn lasting<K: Pod, V: Pod>(&self, table: &Table<K, V>) -> io::Result<Vec<(K, V)>> {
        table.entries_as_of(self.created.get(&0, 0).map_err(io::Error::other)?)
    }

    fn busy_hardware(&self, rings: &[(u64, Ring)]) -> io::Result<HashMap<u32, SharedHardware>> {
        let mut all = HashMap::new();
        for (_, ring) in rings {
            if ring.counts_as_busy != 0 && ring.hardware != 0 && !all.contains_key(&ring.hardware) {
                let bytes = self.hardware.get(&(ring.hardware - 1), 0).map_err(io::Error::other)?;
                all.insert(ring.hardware, bytemuck::pod_read_unaligned(&bytes));
            }
        }
        Ok(all)
    }

    /// The probes go on meanwhile, so the order matters. A job that ends is
    /// charged, then leaves its ring, then is forgotten; reading the other way
    /// round finds it in at least one place, and `charged_run_ns` tells if in two.
    /// Also returns how long `sweep` and other threads held the reading up.
    fn read_times(
        &self,
        old_before_ns: u64,
        sweep: &mut impl FnMut(u64) -> bool,
    ) -> io::Result<(Contents, u64)> {
        let off_cpu_before_ns = off_cpu_ns();
        let JobSlots { in_the_map, slots } =
            bytemuck::pod_read_unaligned(&self.slots.get(&0, 0).map_err(io::Error::other)?);
        let mut jobs = if in_the_map == 0 { Vec::new() } else { self.jobs.entries()? };
        let filled =
            slots.iter().filter(|slot| slot.filled_for != 0 && slot.filled_for == slot.claimed_for);
        jobs.extend(filled.map(|slot| (slot.filled_for, slot.job)));
        let listed_ns = monotonic_ns();
        let newest = newest_on_each_ring(&jobs);
        jobs.retain(|&(fence, job)| {
            // A ring's newest job may have ended while the scheduler's worker is preempted.
            let is_newest = newest.get(&job.usage.ring) == Some(&job.ticket.run_ns);
            !((is_newest || job.queued_ns < old_before_ns) && sweep(fence))
        });
        let sweeping_ns = monotonic_ns() - listed_ns;
        let rings = self.lasting(&self.rings)?;
        let times = Contents {
            jobs,
            hardware: self.busy_hardware(&rings)?,
            rings,
            now_ns: monotonic_ns(),
            usages: self
                .lasting(&self.usages)?
                .into_iter()
                .filter(|(digest, usage)| usage.key.digest() == *digest)
                .map(|(_, usage)| (usage.key, usage))
                .collect(),
            ..Contents::default()
        };
        Ok((times, sweeping_ns + (off_cpu_ns() - off_cpu_before_ns).max(0) as u64))
    }
}

/// The time of the latest hand-over, by ring.
fn newest_on_each_ring(jobs: &[(u64, Job)]) -> HashMap<u64, u64> {
    let mut newest: HashMap<u64, u64> = HashMap::new();
    for (_, job) in jobs.iter().filter(|(_, job)| job.ticket.run_ns != 0) {
        let run_ns = newest.entry(job.usage.ring).or_default();
        *run_ns = job.ticket.run_ns.max(*run_ns);
    }
    newest
}

/// An entry whose key does not fit is still being made.
fn keyed_files(entries: Vec<(u64, FileUse)>) -> Vec<(FileKey, FileUse)> {
    entries
        .into_iter()
        .filter(|(digest, used)| used.key.digest() == *digest)
        .map(|(_, used)| (used.key, used))
        .collect()
}

/// A clock that runs while this thread does not.
fn off_cpu_ns() -> i64 {
    monotonic_ns() as i64 - clock_ns(ClockId::ThreadCPUTime) as i64
}

pub fn table<K: Pod, V: Pod>(ebpf: &mut Ebpf, name: &str) -> Option<Table<K, V>> {
    match ebpf.take_map(name)? {
        Map::HashMap(map) | Map::LruHashMap(map) => Table::new(map),
        _ => None,
    }
}
