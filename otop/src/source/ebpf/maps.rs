//! The kernel program's maps, as user space holds them.

use std::io;

use aya::Ebpf;
use aya::maps::{Array, Map, MapData};
use bytemuck::Pod;
use otop_common::layout::Layout;
use otop_common::maps::{
    FileKey, FileUse, Job, Mishaps, Process, ProcessKey, Usage, UsageKey, Xid,
};
use otop_common::ring::RingClock;
use rustix::time::ClockId;

use super::syscall::Table;
use crate::source::{clock_ns, monotonic_ns};

/// Maps that were read further apart would move engine time into the wrong tick.
const HELD_UP_LIMIT_NS: u64 = 500_000;
const REREADS: usize = 2;

pub struct Maps {
    layout: Array<MapData, [u8; size_of::<Layout>()]>,
    last_read: Array<MapData, u64>,
    mishaps: Array<MapData, [u8; size_of::<Mishaps>()]>,
    jobs: Table<u64, Job>,
    pub files: Table<FileKey, FileUse>,
    pub xids: Table<u64, Xid>,
    pub rings: Table<u64, RingClock>,
    pub usages: Table<UsageKey, Usage>,
    pub processes: Table<ProcessKey, Process>,
}

/// What the maps held at one tick.
#[derive(Default)]
pub struct Contents {
    pub now_ns: u64,
    pub jobs: Vec<(u64, Job)>,
    pub rings: Vec<(u64, RingClock)>,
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
            mishaps: ebpf.take_map("MISHAPS")?.try_into().ok()?,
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

    /// The first call starts the scheduler's probes.
    pub fn set_last_read(&mut self, now_ns: u64) -> io::Result<()> {
        self.last_read.set(0, now_ns, 0).map_err(io::Error::other)
    }

    /// `keep` may drop jobs before the rest is read.
    pub fn read(&self, keep: impl FnMut(&(u64, Job)) -> bool) -> io::Result<Contents> {
        let (mut times, mut held_up_ns) = self.read_times(keep)?;
        for _ in 0..REREADS {
            if held_up_ns > HELD_UP_LIMIT_NS {
                (times, held_up_ns) = self.read_times(|_| true)?;
            }
        }
        Ok(Contents {
            files: self.files.drain()?,
            processes: self
                .processes
                .entries()?
                .into_iter()
                .filter(|(_, process)| process.complete != 0)
                .collect(),
            mishaps: bytemuck::cast(self.mishaps.get(&0, 0).map_err(io::Error::other)?),
            ..times
        })
    }

    /// The probes go on meanwhile, so the order matters. A job that ends is
    /// charged, then leaves its ring, then is forgotten; reading the other way
    /// round finds it in at least one place, and `charged_run_ns` tells if in two.
    /// Also returns how long `keep` and other threads held the reading up.
    fn read_times(&self, keep: impl FnMut(&(u64, Job)) -> bool) -> io::Result<(Contents, u64)> {
        let off_cpu_before_ns = off_cpu_ns();
        let mut jobs = self.jobs.entries()?;
        let listed_ns = monotonic_ns();
        jobs.retain(keep);
        let keeping_ns = monotonic_ns() - listed_ns;
        let times = Contents {
            jobs,
            rings: self.rings.entries()?,
            now_ns: monotonic_ns(),
            usages: self.usages.entries()?,
            ..Contents::default()
        };
        Ok((times, keeping_ns + (off_cpu_ns() - off_cpu_before_ns).max(0) as u64))
    }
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
