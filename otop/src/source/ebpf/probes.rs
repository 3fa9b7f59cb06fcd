//! Attaching each program where this kernel allows, as soon as it does.

use std::any::Any;
use std::collections::BTreeMap;
use std::error::Error;
use std::os::fd::AsFd;
use std::path::Path;

use aya::Ebpf;
use aya::programs::{Program, ProgramError};

use super::catalogue::{FENCE_NAMES, MARKS, PARTS, PROBES, Part, Probe, TIMEOUTS, TRACING_PROBES};
use super::losses::{Misses, Skipped};
use super::offsets::{Preemption, fence_record};
use super::schedulers::Scheduler;
use super::syscall::skipped_runs;
use crate::source::files::read_value;
use crate::source::{Check, Status};

/// Dropping it detaches its program.
pub type Link = Box<dyn Any + Send>;

#[derive(Default)]
pub struct Probes {
    /// The incarnation of each part at the last attempt.
    tried: BTreeMap<Part, Option<u64>>,
    /// By name.
    states: BTreeMap<&'static str, (Check, Vec<Link>)>,
    preemption: Preemption,
    /// The one that the scheduler's probes are attached to.
    pub scheduler: Scheduler,
    /// A job's client tells whose it is, so it does not matter if its mark is skipped.
    pub ignores_marks: bool,
}

impl Probes {
    pub fn new(preemption: Preemption) -> Self {
        Self { preemption, ..Self::default() }
    }

    /// The parts that have not been tried as they are now.
    pub fn pending(&mut self) -> Vec<Part> {
        let mut pending = Vec::new();
        for part in PARTS {
            if !part.can_vanish() && self.works(part) {
                continue;
            }
            let incarnation = part.incarnation();
            if self.tried.get(&part) == Some(&incarnation) {
                continue;
            }
            if part.is_one_drivers() && incarnation.is_none() {
                self.tried.insert(part, None);
                part.among(PROBES).for_each(|probe| _ = self.states.remove(probe.name));
            } else if part.is_starting() {
                for probe in part.among(PROBES) {
                    let check = Check::off(probe.name, "its module is still starting");
                    self.states.insert(probe.name, (check, Vec::new()));
                }
            } else {
                self.tried.insert(part, incarnation);
                pending.push(part);
            }
        }
        pending
    }

    /// Attaches a part's probes, or notes why its `layout` is missing.
    pub fn attach(&mut self, ebpf: &mut Ebpf, part: Part, layout: &Result<(), String>) {
        for probe in part.among(PROBES) {
            self.attach_one(ebpf, probe, layout, &fallback(probe));
        }
    }

    pub fn start_tracing(&mut self, ebpf: &mut Ebpf, part: Part, layout: &Result<(), String>) {
        for probe in part.among(TRACING_PROBES) {
            if probe.program == FENCE_NAMES && fence_record().is_none() {
                let fix = "fences have no names until tracefs is mounted on /sys/kernel/tracing";
                self.states.insert(probe.name, (Check::off(probe.name, fix), Vec::new()));
                continue;
            }
            let mut probe = *probe;
            if probe.program == TIMEOUTS && Scheduler::Amds.is_loaded() {
                // Both schedulers have a function of this name.
                probe.targets = match self.scheduler {
                    Scheduler::Amds => &["amd_sched:drm_sched_job_timedout"],
                    Scheduler::Kernels => &["gpu_sched:drm_sched_job_timedout"],
                };
            }
            self.attach_one(ebpf, &probe, layout, &format!("otop goes without {}", probe.gives));
        }
    }

    pub fn stop_tracing(&mut self) {
        TRACING_PROBES.iter().for_each(|probe| _ = self.states.remove(probe.name));
    }

    fn attach_one(
        &mut self,
        ebpf: &mut Ebpf,
        probe: &Probe,
        layout: &Result<(), String>,
        lost: &str,
    ) {
        self.states.remove(probe.name);
        let mut links = Vec::new();
        let attached = layout.clone().and_then(|()| {
            // Programs run in the order of attaching.
            let mut targets = String::new();
            for name in self.programs(probe) {
                let program = ebpf.program_mut(&name).ok_or("its program is missing")?;
                targets = attach(program, probe, &mut links)?;
            }
            Ok(targets)
        });
        let absent = probe.part.module().filter(|_| self.tried.get(&probe.part) == Some(&None));
        let check = match (attached, absent) {
            (Ok(targets), _) => Check::working(probe.name, format!("{} ({targets})", probe.gives)),
            (Err(_), Some(module)) => Check::off(probe.name, format!("{module} is not loaded")),
            (Err(_), None) if probe.part.is_optional() => {
                Check::off(probe.name, format!("this driver has no event for {}", probe.gives))
            }
            (Err(cause), None) => Check::failed(probe.name, format!("{cause}; {lost}")),
        };
        self.states.insert(probe.name, (check, links));
    }

    /// Its program, and then its spares.
    fn programs(&self, probe: &Probe) -> Vec<String> {
        let can_be_preempted = match self.preemption {
            Preemption::Never => false,
            Preemption::OutsideLocks => !probe.runs_under_a_spinlock(),
            Preemption::Anywhere => true,
        };
        let has_spares = probe.relayed.is_some() && can_be_preempted;
        let endings = if has_spares { &["", "_2", "_3"][..] } else { &[""] };
        endings.iter().map(|ending| format!("{}{ending}", probe.program)).collect()
    }

    pub fn works(&self, part: Part) -> bool {
        part.among(PROBES).all(|probe| self.status(probe) == Some(Status::Working))
    }

    pub fn is_off(&self, part: Part) -> bool {
        part.among(PROBES).all(|probe| self.status(probe) == Some(Status::Off))
    }

    fn status(&self, probe: &Probe) -> Option<Status> {
        self.states.get(probe.name).map(|(check, _)| check.status)
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        let states = PROBES.iter().chain(TRACING_PROBES).map(|probe| self.states.get(probe.name));
        states.flatten().map(|(check, _)| check)
    }

    pub fn skipped(&self, ebpf: &Ebpf) -> Skipped {
        let of = |name: &str| skipped_runs(ebpf.program(name)?.fd().ok()?.as_fd()).ok();
        let mut skipped = Skipped::default();
        for probe in PROBES.iter().chain(TRACING_PROBES) {
            if probe.part.is_one_drivers()
                && !self.tried.get(&probe.part).is_some_and(Option::is_some)
            {
                continue;
            }
            let counts = probe.exact && !(probe.program == MARKS && self.ignores_marks);
            if probe.part == Part::Core {
                skipped.processes += of(probe.program).unwrap_or(0);
            } else if counts && let Some(first @ 1..) = of(probe.program) {
                let last = self.programs(probe).last().and_then(|name| of(name)).unwrap_or(first);
                skipped.exact.insert(probe.program, Misses { relayed: probe.relayed, first, last });
            }
        }
        skipped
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
        _ => format!("otop goes without {}", probe.gives),
    }
}

/// Debian and Ubuntu have levels at which CAP_PERFMON is not enough.
fn kprobes_need_root() -> bool {
    let level: Option<i32> = read_value(Path::new("/proc/sys/kernel/perf_event_paranoid"));
    level > Some(2) && !rustix::process::geteuid().is_root()
}

/// Returns the targets that it attached to.
fn attach(program: &mut Program, probe: &Probe, links: &mut Vec<Link>) -> Result<String, String> {
    load(program).map_err(|error| {
        log::error!("{error}");
        format!("the kernel refused the program ({}; OTOP_LOG=error shows why)", root_cause(&error))
    })?;
    let mut failure = None;
    for target in probe.targets {
        match link(program, target) {
            Ok(link) => links.push(link),
            Err(error) => {
                failure.get_or_insert(format!("cannot attach to {target}: {}", root_cause(&error)));
                continue;
            }
        }
        if !probe.all {
            return Ok((*target).into());
        }
    }
    failure.map_or_else(|| Ok(probe.targets.join(", ")), Err)
}

pub fn load(program: &mut Program) -> Result<(), ProgramError> {
    match program {
        _ if program.fd().is_ok() => Ok(()),
        Program::RawTracePoint(program) => program.load(),
        Program::TracePoint(program) => program.load(),
        Program::KProbe(program) => program.load(),
        Program::UProbe(program) => program.load(),
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

pub fn link(program: &mut Program, target: &str) -> Result<Link, ProgramError> {
    Ok(match program {
        Program::RawTracePoint(program) => {
            let link = program.attach(target)?;
            Box::new(program.take_link(link)?)
        }
        Program::TracePoint(program) => {
            let (category, name) = target.split_once('/').unwrap_or_default();
            let link = program.attach(category, name)?;
            Box::new(program.take_link(link)?)
        }
        Program::KProbe(program) => {
            let link = program.attach(target, 0)?;
            Box::new(program.take_link(link)?)
        }
        _ => return Err(ProgramError::UnexpectedProgramType),
    })
}

pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
