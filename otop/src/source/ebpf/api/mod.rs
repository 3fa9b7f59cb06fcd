//! `--cuda`: uprobes on CUDA's driver library and HIP's runtime.

mod libraries;
mod seccomp;
mod symbols;
mod tally;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use aya::Ebpf;
use aya::programs::uprobe::{UProbeAttachPoint, UProbeScope};
use aya::programs::{Program, ProgramError};
use otop_common::api::effect::can_block;
use otop_common::api::{Cookie, Thread};
use otop_common::maps::ProcessKey;
use tally::Tally;

use super::maps::table;
use super::probes::{Link, link, load, root_cause};
use super::syscall::Table;
use super::trace::Roster;
use crate::sample::{ApiReading, ApiUse, ProcessId, Runtime, Submitter};
use crate::source::process::{Polling, Procfs};
use crate::source::{Check, monotonic_ns};

const MOST_LIBRARIES: usize = 32;
/// Probes keep a file, and so a container's mount, from being freed.
const UNUSED_LIBRARY_KEPT_NS: u64 = 60_000_000_000;

/// A device and an inode.
type FileId = (u64, u64);

pub struct Api {
    threads: Table<u64, Thread>,
    _exits: Link,
    is_timed: bool,
    /// Each with its probes, and when it was last in use; `None` for those of the system.
    libraries: HashMap<FileId, (Vec<Link>, Option<u64>)>,
    attached: u32,
    /// A library has been probed only for a part of this interval.
    is_partial: bool,
    failure: Option<String>,
    watched: BTreeMap<ProcessId, Watched>,
    /// The processes whose mappings have been read in this interval.
    searched: HashSet<u32>,
    polling: Polling,
    tally: Tally,
}

struct Watched {
    runtime: Runtime,
    library: Option<FileId>,
    active_ns: u64,
}

impl Api {
    pub fn start(ebpf: &mut Ebpf, procfs: &Procfs) -> Result<Self, String> {
        let threads = table(ebpf, "THREADS").ok_or("this build's eBPF object is out of date")?;
        let exits = ebpf
            .program_mut("api_exit")
            .ok_or(ProgramError::NotLoaded)
            .and_then(|program| load(program).and_then(|()| link(program, "sched_process_exit")));
        let mut api = Self {
            threads,
            _exits: exits.map_err(|error| root_cause(&error).to_string())?,
            is_timed: seccomp::return_probes_are_safe(),
            libraries: HashMap::new(),
            attached: 0,
            is_partial: false,
            failure: None,
            watched: BTreeMap::new(),
            searched: HashSet::new(),
            polling: Polling::default(),
            tally: Tally::default(),
        };
        libraries::installed()
            .into_iter()
            .for_each(|(runtime, file)| _ = api.attach(ebpf, runtime, &file, None));
        api.poll(ebpf, procfs);
        Ok(api)
    }

    pub fn check(&self) -> Check {
        let gives = if self.is_timed {
            "launches, copies and time blocked"
        } else {
            "launches and copies; no times, since on this kernel a return probe can kill a process under seccomp"
        };
        match &self.failure {
            Some(cause) => {
                Check::failed("cuda", format!("{cause}; calls into that library are not counted"))
            }
            None if self.libraries.is_empty() => {
                Check::off("cuda", "no process has loaded CUDA or HIP yet")
            }
            None => Check::working("cuda", format!("{gives}; libraries: {}", self.libraries.len())),
        }
    }

    /// For where no probe tells of the processes that open the driver.
    pub fn poll(&mut self, ebpf: &mut Ebpf, procfs: &Procfs) {
        self.polling
            .choose(&procfs.pids(), false)
            .into_iter()
            .for_each(|visit| self.search(ebpf, procfs, visit.pid));
    }

    pub fn search(&mut self, ebpf: &mut Ebpf, procfs: &Procfs, pid: u32) {
        // NVML may load the library into otop.
        if pid == std::process::id() || !self.searched.insert(pid) {
            return;
        }
        for (runtime, file) in libraries::mapped(procfs, pid) {
            if let Some((library, id)) =
                self.attach(ebpf, runtime, &file, Some(monotonic_ns())).zip(procfs.identify(pid))
            {
                self.watched
                    .entry(id)
                    .or_insert(Watched { runtime, library: None, active_ns: monotonic_ns() })
                    .library = Some(library);
            }
        }
    }

    /// Once for each file. `None` unless it has probes.
    fn attach(
        &mut self,
        ebpf: &mut Ebpf,
        runtime: Runtime,
        file: &File,
        used_ns: Option<u64>,
    ) -> Option<FileId> {
        let id = file.metadata().ok().map(|found| (found.dev(), found.ino()))?;
        if !self.libraries.contains_key(&id) {
            if self.libraries.len() >= MOST_LIBRARIES {
                self.failure = Some(format!(
                    "more than {MOST_LIBRARIES} copies of CUDA's and HIP's libraries are in use"
                ));
                return None;
            }
            (self.attached, self.is_partial) = (self.attached + 1, true);
            let links =
                self.probe(ebpf, file, 2 * self.attached + u32::from(runtime == Runtime::Hip));
            let links = links.inspect_err(|error| {
                self.failure =
                    Some(format!("cannot probe a library of CUDA or HIP: {}", root_cause(error)))
            });
            self.libraries.insert(id, (links.unwrap_or_default(), used_ns));
        }
        (!self.libraries[&id].0.is_empty()).then_some(id)
    }

    fn probe(&self, ebpf: &mut Ebpf, file: &File, library: u32) -> Result<Vec<Link>, ProgramError> {
        let (path, mut links) = (format!("/proc/self/fd/{}", file.as_raw_fd()), Vec::<Link>::new());
        for (offset, (effect, symbol)) in symbols::find(file).unwrap_or_default() {
            let is_timed = self.is_timed && can_block(effect);
            let cookie =
                Some(bytemuck::cast(Cookie { effect, is_timed: is_timed.into(), symbol, library }));
            // The return first, or a call would seem never to end.
            for name in is_timed.then_some("api_return").into_iter().chain(["api_call"]) {
                let program = ebpf.program_mut(name).ok_or(ProgramError::NotLoaded)?;
                load(program)?;
                let Program::UProbe(program) = program else {
                    return Err(ProgramError::UnexpectedProgramType);
                };
                let link = program.attach(
                    UProbeAttachPoint { location: offset.into(), cookie },
                    &path,
                    UProbeScope::AllProcesses,
                )?;
                links.push(Box::new(program.take_link(link)?));
            }
        }
        Ok(links)
    }

    /// An entry without a process is still being made.
    pub fn entries(&self) -> std::io::Result<Vec<(u64, Thread)>> {
        Ok(self
            .threads
            .entries()?
            .into_iter()
            .filter(|(_, thread)| thread.process != ProcessKey::UNKNOWN)
            .collect())
    }

    /// Also returns whether every call of the interval is in it.
    pub fn read(
        &mut self,
        threads: &[(u64, Thread)],
        now_ns: u64,
        roster: &Roster,
        procfs: &Procfs,
    ) -> (Vec<ApiReading>, bool) {
        self.searched.clear();
        let mut uses: BTreeMap<ProcessId, ApiUse> = BTreeMap::new();
        for (id, thread) in threads {
            let mut own = self.tally.advance(*id, thread, now_ns, self.is_timed);
            own.in_call_tid.take_if(|_| !roster.in_host_namespace);
            if let Submitter::Process { id, .. } = roster.submitter(&thread.process, true) {
                self.watched.entry(id).or_insert(Watched {
                    runtime: own.runtime,
                    library: None,
                    active_ns: now_ns,
                });
                uses.entry(id).and_modify(|sum| sum.add_thread(&own)).or_insert(own);
            }
            if thread.exited != 0 {
                self.threads.remove(id);
            }
        }
        self.watched.retain(|id, _| uses.contains_key(id) || procfs.is_alive(*id));

        let reading = |(&process, watched): (&ProcessId, &mut Watched)| {
            let zero = self.is_timed.then_some(0);
            let idle = ApiUse {
                runtime: watched.runtime,
                sync_ns: zero,
                copy_ns: zero,
                blocked_ns: zero,
                in_call_ns: zero,
                ..ApiUse::default()
            };
            let mut usage = uses.remove(&process).unwrap_or(idle);
            watched.active_ns = if usage.gave_work() { now_ns } else { watched.active_ns };
            usage.idle_ns = now_ns.saturating_sub(watched.active_ns);
            if let Some((_, Some(used_ns))) =
                watched.library.and_then(|library| self.libraries.get_mut(&library))
            {
                *used_ns = now_ns;
            }
            ApiReading { process, usage }
        };
        let readings = self.watched.iter_mut().map(reading).collect();
        // A fork uses its parent's library without opening the driver, so none goes while any such process calls.
        let has_strangers = self.watched.values().any(|watched| watched.library.is_none());
        self.libraries.retain(|_, (_, used_ns)| {
            has_strangers || used_ns.is_none_or(|ns| ns + UNUSED_LIBRARY_KEPT_NS > now_ns)
        });
        (readings, !std::mem::take(&mut self.is_partial) && self.failure.is_none())
    }
}
