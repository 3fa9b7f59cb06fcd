//! Attaching each program where this kernel allows, as soon as it does.

use std::collections::BTreeMap;
use std::error::Error;
use std::iter::repeat;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aya::Ebpf;
use aya::programs::{Program, ProgramError};

use super::losses::Skipped;
use super::syscall::skipped_runs;
use crate::source::files::{read_text, read_value};
use crate::source::{Check, Status};

/// The part of the kernel that a probe needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Core,
    Drm,
    Scheduler,
    Amdgpu,
}

/// In the order of attaching: marks are of no use without the scheduler.
const PARTS: [Part; 4] = [Part::Core, Part::Drm, Part::Scheduler, Part::Amdgpu];

struct Probe {
    program: &'static str,
    name: &'static str,
    part: Part,
    /// The tracepoint's or function's names, newest first.
    targets: &'static [&'static str],
    gives: &'static str,
}

const fn probe(
    program: &'static str,
    name: &'static str,
    part: Part,
    targets: &'static [&'static str],
    gives: &'static str,
) -> Probe {
    Probe { program, name, part, targets, gives }
}

#[rustfmt::skip]
const PROBES: [Probe; 9] = [
    probe("process_exec", "process-exec", Part::Core, &["sched_process_exec"], "names after exec"),
    probe("process_rename", "process-rename", Part::Core, &["task_rename"], "changed names"),
    probe("process_exit", "process-exit", Part::Core, &["sched_process_exit"], "exits"),
    probe("file_open", "drm-open", Part::Drm, &["drm_file_alloc"], "new clients"),
    probe("file_ioctl", "drm-ioctl", Part::Drm, &["drm_ioctl"], "new clients and submit calls"),
    probe("job_queue", "job-queue", Part::Scheduler, &["drm_sched_job_queue", "drm_sched_job"], "job counts and owners"),
    probe("job_run", "job-run", Part::Scheduler, &["drm_sched_job_run", "drm_run_job"], "wait times"),
    probe("job_done", "job-done", Part::Scheduler, &["drm_sched_job_done", "drm_sched_process_job"], "exact engine times"),
    probe("job_mark", "amdgpu-submit", Part::Amdgpu, &["amdgpu_cs_ioctl"], "amdgpu's [kernel] row"),
];

/// Attached only for a recording.
#[rustfmt::skip]
const RECORDING_PROBES: [Probe; 7] = [
    probe("fence_signalled", "fence-signal", Part::Drm, &["dma_fence_signaled"], "the ends of dependencies"),
    probe("wait_start", "fence-wait", Part::Drm, &["dma_fence_wait_start"], "fence waits"),
    probe("wait_end", "fence-wait-end", Part::Drm, &["dma_fence_wait_end"], "fence waits"),
    probe("vblank", "vblank", Part::Drm, &["drm_vblank_event"], "vblanks"),
    probe("job_dependency", "job-dependency", Part::Scheduler, &["drm_sched_job_add_dep", "drm_sched_job_wait_dep"], "dependencies"),
    probe("job_blocked", "job-blocked", Part::Scheduler, &["drm_sched_job_unschedulable", "drm_sched_job_wait_dep"], "dependencies"),
    probe("job_timeout", "job-timeout", Part::Scheduler, &["drm_sched_job_timedout"], "timeouts"),
];

impl Part {
    fn module(self) -> Option<&'static str> {
        match self {
            Self::Core => None,
            Self::Drm => Some("drm"),
            Self::Scheduler => Some("gpu_sched"),
            Self::Amdgpu => Some("amdgpu"),
        }
    }

    /// Changes whenever the module is loaded. `None` while it is absent, and
    /// also for some that are built in.
    fn incarnation(self) -> Option<u64> {
        Some(Path::new("/sys/module").join(self.module()?).metadata().ok()?.ino())
    }

    fn is_starting(self) -> bool {
        let state = |module| read_text(&Path::new("/sys/module").join(module).join("initstate"));
        self.module().is_some_and(|module| state(module).is_ok_and(|state| state != "live"))
    }

    fn probes(self) -> impl Iterator<Item = &'static Probe> {
        PROBES.iter().filter(move |probe| probe.part == self)
    }
}

#[derive(Default)]
pub struct Probes {
    /// The incarnation of each part at the last attempt.
    tried: BTreeMap<Part, Option<u64>>,
    checks: BTreeMap<&'static str, Check>,
    /// All probes of jobs need their spares: see `relay.rs` in `otop-ebpf`.
    pub use_spares: bool,
    pub recording: bool,
}

impl Probes {
    /// The parts that have not been tried as they are now.
    pub fn pending(&mut self) -> Vec<Part> {
        let mut pending = Vec::new();
        for part in PARTS {
            // A tracepoint's module cannot be unloaded under it; a kprobe's can.
            if part != Part::Drm && self.works(part) {
                continue;
            }
            let incarnation = part.incarnation();
            if self.tried.get(&part) == Some(&incarnation) {
                continue;
            }
            if part.is_starting() {
                self.give_up(part, |probe| Check::off(probe.name, "its module is still starting"));
            } else {
                self.tried.insert(part, incarnation);
                pending.push(part);
            }
        }
        pending
    }

    /// Attaches a part's probes, or notes why its `layout` is missing.
    pub fn attach(&mut self, ebpf: &mut Ebpf, part: Part, layout: Result<(), String>) {
        let absent = part.module().filter(|_| self.tried.get(&part) == Some(&None));
        let extras = RECORDING_PROBES.iter().filter(|probe| self.recording && probe.part == part);
        for (probe, is_extra) in part.probes().zip(repeat(false)).chain(extras.zip(repeat(true))) {
            // Jobs end in tasks and in interrupts, so that probe can interrupt itself anywhere.
            let use_spares = (self.use_spares && !is_extra) || probe.program == "job_done";
            let attached = layout.clone().and_then(|()| probe.attach(ebpf, use_spares));
            let check = match (attached, absent) {
                (Ok(target), _) => {
                    Check::working(probe.name, format!("{} ({target})", probe.gives))
                }
                (Err(_), Some(module)) => Check::off(probe.name, format!("{module} is not loaded")),
                (Err(cause), None) if is_extra => Check::failed(
                    probe.name,
                    format!("{cause}; the recording lacks {}", probe.gives),
                ),
                (Err(cause), None) => {
                    Check::failed(probe.name, format!("{cause}; {}", fallback(probe)))
                }
            };
            self.checks.insert(probe.program, check);
        }
    }

    fn give_up(&mut self, part: Part, check: impl Fn(&Probe) -> Check) {
        self.checks.extend(part.probes().map(|probe| (probe.program, check(probe))));
    }

    pub fn works(&self, part: Part) -> bool {
        part.probes().all(|probe| self.status(probe) == Some(Status::Working))
    }

    pub fn is_off(&self, part: Part) -> bool {
        part.probes().all(|probe| self.status(probe) == Some(Status::Off))
    }

    fn status(&self, probe: &Probe) -> Option<Status> {
        self.checks.get(probe.program).map(|check| check.status)
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        PROBES.iter().chain(&RECORDING_PROBES).filter_map(|probe| self.checks.get(probe.program))
    }

    /// The kprobes are left out: nothing exact rests on them.
    pub fn skipped(&self, ebpf: &Ebpf) -> Skipped {
        let of = |name: &str| skipped_runs(ebpf.program(name)?.fd().ok()?.as_fd()).ok();
        let mut skipped = Skipped::default();
        for probe in PROBES.iter().filter(|probe| probe.part != Part::Drm) {
            let first = of(probe.program).unwrap_or(0);
            if probe.part == Part::Core {
                skipped.processes += first;
            } else if first > 0 {
                skipped.first += first;
                skipped.last += probe.spares().last().and_then(|name| of(&name)).unwrap_or(first);
            }
        }
        let extras: u64 = RECORDING_PROBES.iter().filter_map(|probe| of(probe.program)).sum();
        Skipped { first: skipped.first + extras, last: skipped.last + extras, ..skipped }
    }
}

fn fallback(probe: &Probe) -> String {
    match probe.part {
        Part::Scheduler => "engine time comes from fdinfo, without waits".into(),
        Part::Drm if kprobes_need_root() => {
            "new clients are found by polling /proc until kernel.perf_event_paranoid is set to 2"
                .into()
        }
        Part::Drm => "new clients are found by polling /proc".into(),
        Part::Core | Part::Amdgpu => format!("otop goes without {}", probe.gives),
    }
}

/// Debian and Ubuntu have levels at which CAP_PERFMON is not enough.
fn kprobes_need_root() -> bool {
    let level: Option<i32> = read_value(Path::new("/proc/sys/kernel/perf_event_paranoid"));
    level > Some(2) && !rustix::process::geteuid().is_root()
}

impl Probe {
    fn spares(&self) -> impl Iterator<Item = String> {
        let has_spares = matches!(self.part, Part::Scheduler | Part::Amdgpu);
        [2, 3].into_iter().filter(move |_| has_spares).map(|n| format!("{}_{n}", self.program))
    }

    /// Returns the target that it attached to. Programs run in the order of attaching.
    fn attach(&self, ebpf: &mut Ebpf, use_spares: bool) -> Result<&'static str, String> {
        let target = self.attach_program(ebpf, self.program)?;
        for spare in self.spares().filter(|_| use_spares) {
            self.attach_program(ebpf, &spare)?;
        }
        Ok(target)
    }

    fn attach_program(&self, ebpf: &mut Ebpf, name: &str) -> Result<&'static str, String> {
        let program = ebpf.program_mut(name).ok_or("its program is missing")?;
        let mut failure = String::new();
        for target in self.targets {
            match attach(program, target) {
                Ok(()) => return Ok(target),
                Err(error) => {
                    failure = format!("cannot attach to {target}: {}", root_cause(&error))
                }
            }
        }
        Err(failure)
    }
}

fn attach(program: &mut Program, target: &str) -> Result<(), ProgramError> {
    let loaded = |result| match result {
        Err(ProgramError::AlreadyLoaded) => Ok(()),
        Err(error) => {
            log::error!("{error}");
            Err(error)
        }
        Ok(()) => Ok(()),
    };
    match program {
        Program::RawTracePoint(program) => {
            loaded(program.load())?;
            program.attach(target).map(drop)
        }
        Program::KProbe(program) => {
            loaded(program.load())?;
            program.attach(target, 0).map(drop)
        }
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
