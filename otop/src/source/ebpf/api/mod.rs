//! `--cuda`: counting each process's calls into CUDA's driver library and HIP's runtime.
//!
//! `libraries` finds the files, `symbols` finds the `functions` in them, and `uprobes` probes those
//! through `links`. The probes keep running totals for each thread, which `thread_deltas` turns into
//! intervals. `hangs` finds the threads that do not come back from a launch.

mod convention;
mod functions;
mod hangs;
mod libraries;
mod links;
mod prologue;
mod seccomp;
mod symbols;
mod thread_deltas;
mod uprobes;

use std::collections::{BTreeMap, HashSet};
use std::io;

use aya::Ebpf;
use aya::programs::ProgramError;
use otop_common::api::ThreadState;
use otop_common::maps::ProcessKey;

use super::STALE_OBJECT;
use super::maps::table;
use super::programs::{self, Link, root_cause};
use super::roster::Roster;
use super::syscall::Table;
use crate::sample::{ApiReading, ApiUse, ProcessId, Runtime};
use crate::source::process::{Polling, Procfs};
use crate::source::{Check, monotonic_ns};
use hangs::Hangs;
use links::Linker;
pub use symbols::probed_offsets;
use thread_deltas::ThreadDeltas;
use uprobes::{FileId, Retention, Uprobes};

pub struct ApiTracer {
    threads: Table<u64, ThreadState>,
    /// The probe that marks a thread's entry when the thread exits.
    _exit_probe: Link,
    /// Whether calls are timed as well as counted. That takes a probe on their return.
    is_timed: bool,
    uprobes: Uprobes,
    /// The processes that have loaded or called a probed library.
    watched: BTreeMap<ProcessId, Watched>,
    /// The pids whose mappings have been read in this interval.
    searched: HashSet<u32>,
    polling: Polling,
    deltas: ThreadDeltas,
    hangs: Hangs,
}

/// A process that uses CUDA or HIP. It gets a reading in every interval until it exits.
struct Watched {
    runtime: Runtime,
    /// `None` for a process that was seen to make calls, but whose mappings were not read.
    library: Option<FileId>,
    /// When it last launched or copied, or else when it was first seen.
    active_ns: u64,
}

/// The running totals of all threads at one moment.
#[derive(Default)]
pub struct ThreadTotals {
    read_ns: u64,
    /// Each under its key in the kernel's map.
    threads: Vec<(u64, ThreadState)>,
}

/// The calls of one interval.
#[derive(Default)]
pub struct ApiInterval {
    /// One for each watched process, even if it made no calls.
    pub readings: Vec<ApiReading>,
    /// Whether every call was counted.
    pub is_complete: bool,
}

impl ApiTracer {
    /// `ebpf` must still have all its maps.
    pub fn new(ebpf: &mut Ebpf) -> Result<Self, String> {
        let linker = Linker::new(ebpf).map_err(|error| root_cause(&error).to_string())?;
        let signatures = table(ebpf, "SIGNATURES").ok_or(STALE_OBJECT)?;
        let threads = table(ebpf, "THREADS").ok_or(STALE_OBJECT)?;
        let exit_probe = probe_exits(ebpf).map_err(|error| root_cause(&error).to_string())?;
        let is_timed = seccomp::return_probes_are_safe();
        Ok(Self {
            threads,
            _exit_probe: exit_probe,
            is_timed,
            uprobes: Uprobes::new(linker, signatures, is_timed),
            watched: BTreeMap::new(),
            searched: HashSet::new(),
            polling: Polling::default(),
            deltas: ThreadDeltas::new(is_timed),
            hangs: Hangs::default(),
        })
    }

    /// Probes the system's libraries, and those of the running processes.
    pub fn start(&mut self, ebpf: &mut Ebpf, procfs: &Procfs) {
        for library in libraries::installed() {
            self.uprobes.attach(ebpf, &library, Retention::Always);
        }
        self.poll(ebpf, procfs);
    }

    pub fn check(&self) -> Check {
        if let Some(cause) = self.uprobes.failure() {
            let detail = format!("{cause}; calls into that library are not counted");
            return Check::failed("cuda", detail);
        }
        let libraries = self.uprobes.library_count();
        if libraries == 0 {
            return Check::off("cuda", "no process has loaded CUDA or HIP yet");
        }
        let gives = if self.is_timed {
            "launches, copies and time blocked"
        } else {
            "launches and copies; no times, and failed allocations count, since on this kernel a \
             return probe can kill a process under seccomp"
        };
        Check::working("cuda", format!("{gives}; libraries: {libraries}"))
    }

    /// Searches some of the processes for libraries, taking them in turn. The first call searches
    /// them all, and so finds those that started before otop. Later calls are needed only if no
    /// probe reports who opens the driver.
    pub fn poll(&mut self, ebpf: &mut Ebpf, procfs: &Procfs) {
        let all_at_once = false;
        for visit in self.polling.choose(&procfs.pids(), all_at_once) {
            self.search(ebpf, procfs, visit.pid);
        }
    }

    /// Probes the libraries that a process has mapped. Each pid is searched at most once an
    /// interval.
    pub fn search(&mut self, ebpf: &mut Ebpf, procfs: &Procfs, pid: u32) {
        // NVML may load CUDA's library into otop itself.
        if !self.searched.insert(pid) || procfs.own_pid() == Some(pid) {
            return;
        }
        for library in libraries::mapped(procfs, pid) {
            let retention = Retention::WhileUsed { last_used_ns: monotonic_ns() };
            if let Some(file) = self.uprobes.attach(ebpf, &library, retention)
                && let Some(process) = procfs.identify(pid)
            {
                self.watch(process, library.runtime, monotonic_ns()).library = Some(file);
            }
        }
    }

    fn watch(&mut self, process: ProcessId, runtime: Runtime, now_ns: u64) -> &mut Watched {
        self.watched.entry(process).or_insert(Watched { runtime, library: None, active_ns: now_ns })
    }

    pub fn read_threads(&self) -> io::Result<ThreadTotals> {
        let mut threads = self.threads.entries()?;
        // An entry without a process is still being made.
        threads.retain(|(_, thread)| thread.totals.process != ProcessKey::UNKNOWN);
        Ok(ThreadTotals { read_ns: monotonic_ns(), threads })
    }

    /// Returns the calls of the interval that ended when `totals` were read, and starts the next.
    pub fn advance(
        &mut self,
        ebpf: &mut Ebpf,
        totals: &ThreadTotals,
        roster: &Roster,
        procfs: &Procfs,
    ) -> ApiInterval {
        let now_ns = totals.read_ns;
        self.searched.clear();
        let mut uses = self.sum_by_process(ebpf, totals, roster, procfs);
        self.watched.retain(|process, _| uses.contains_key(process) || procfs.is_alive(*process));

        let mut readings = Vec::with_capacity(self.watched.len());
        for (&process, watched) in &mut self.watched {
            let mut usage =
                uses.remove(&process).unwrap_or_else(|| no_calls(watched.runtime, self.is_timed));
            if usage.gave_work() {
                watched.active_ns = now_ns;
            }
            usage.idle_ns = now_ns.saturating_sub(watched.active_ns);
            readings.push(ApiReading { process, usage });
            if let Some(library) = watched.library {
                self.uprobes.note_use(library, now_ns);
            }
        }

        // A forked process uses its parent's library without opening the driver, so otop does not
        // learn which library that is. While such a process lives, every library keeps its probes.
        if self.watched.values().all(|watched| watched.library.is_some()) {
            self.uprobes.detach_unused(now_ns);
        }
        ApiInterval { readings, is_complete: self.uprobes.end_interval() }
    }

    /// Adds up what each process's threads did in the interval. It also removes the threads that
    /// have exited from the kernel's map.
    fn sum_by_process(
        &mut self,
        ebpf: &mut Ebpf,
        totals: &ThreadTotals,
        roster: &Roster,
        procfs: &Procfs,
    ) -> BTreeMap<ProcessId, ApiUse> {
        let mut uses: BTreeMap<ProcessId, ApiUse> = BTreeMap::new();
        for (key, thread) in &totals.threads {
            let mut delta = self.deltas.advance(*key, thread, totals.read_ns);
            if let Some(process) = roster.user_process(&thread.totals.process) {
                let call = hangs::Call { key: *key, pid: process.pid, start: &thread.untimed };
                if let Some(hung_ns) = self.hangs.time_in(&call, totals.read_ns, ebpf, procfs) {
                    delta.in_call_ns = Some(hung_ns);
                }
                // The kernel's thread ids mean nothing in another namespace.
                if delta.in_call_ns.is_some_and(|ns| ns > 0) && roster.in_host_namespace {
                    // The low half of the key is the thread's id.
                    delta.in_call_tid = Some(*key as u32);
                }
                self.watch(process, delta.runtime, totals.read_ns);
                uses.entry(process).and_modify(|sum| sum.add_thread(&delta)).or_insert(delta);
            }
            if thread.totals.exited != 0 {
                self.threads.remove(key);
                self.hangs.forget(*key);
            }
        }
        uses
    }
}

fn probe_exits(ebpf: &mut Ebpf) -> Result<Link, ProgramError> {
    let program = ebpf.program_mut("api_exit").ok_or(ProgramError::NotLoaded)?;
    programs::load(program)?;
    programs::link(program, "sched_process_exit")
}

/// The figures of a process that made no calls. Its times are zero only if calls are timed, and
/// are otherwise unknown.
fn no_calls(runtime: Runtime, is_timed: bool) -> ApiUse {
    let time_ns = if is_timed { Some(0) } else { None };
    ApiUse {
        runtime,
        sync_ns: time_ns,
        copy_ns: time_ns,
        blocked_ns: time_ns,
        in_call_ns: time_ns,
        ..ApiUse::default()
    }
}
