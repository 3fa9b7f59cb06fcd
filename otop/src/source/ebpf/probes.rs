//! Which probes are attached, and why the others are not.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use aya::Ebpf;

use super::catalogue::{
    ATTACH_ORDER, FENCE_NAME_PROGRAM, Incarnation, MARK_PROGRAM, Part, Probe, TIMEOUT_PROGRAM,
    TRACING_PROBES, Targets, all_probes, permanent_probes, tracing_probes,
};
use super::losses::{Misses, Skipped};
use super::offsets::Preemption;
use super::programs::{self, Link, skipped_runs};
use super::schedulers::Scheduler;
use super::tracefs;
use crate::source::files::read_value;
use crate::source::{Check, Status};

/// The highest `kernel.perf_event_paranoid` at which CAP_PERFMON is enough for kprobes. Debian
/// and Ubuntu have levels above it.
const PARANOIA_THAT_ALLOWS_PERFMON: i32 = 2;

#[derive(Default)]
pub struct Probes {
    /// The incarnation that each part's module had when the part was last tried.
    tried: HashMap<Part, Incarnation>,
    /// By the probe's name. A probe that is not in here has no check.
    attempts: BTreeMap<&'static str, Attempt>,
    preemption: Preemption,
    /// The scheduler that the probes of [`Part::Scheduler`] reach.
    pub scheduler: Scheduler,
    /// If a job's fence tells whose job it is, nothing is lost when the job's mark is skipped.
    pub fences_name_their_client: bool,
}

/// The outcome of the latest attempt to attach a probe. Dropping it detaches the probe.
struct Attempt {
    check: Check,
    _links: Vec<Link>,
}

impl Probes {
    pub fn new(preemption: Preemption) -> Self {
        Self { preemption, ..Self::default() }
    }

    /// Returns the parts that are to be attached: those that were never tried, and those whose
    /// module has changed since. From here on they count as tried.
    pub fn take_pending(&mut self) -> Vec<Part> {
        let mut pending = Vec::new();
        for part in ATTACH_ORDER {
            if !part.can_vanish() && self.works(part) {
                continue;
            }
            let incarnation = part.incarnation();
            if self.tried.get(&part) == Some(&incarnation) {
                continue;
            }
            if part.is_hidden_without_module() && incarnation == Incarnation::Unlisted {
                self.tried.insert(part, incarnation);
                for probe in permanent_probes(part) {
                    self.detach(probe);
                }
            } else if part.is_starting() {
                for probe in permanent_probes(part) {
                    self.switch_off(probe, "its module is still starting");
                }
            } else {
                self.tried.insert(part, incarnation);
                pending.push(part);
            }
        }
        pending
    }

    /// Attaches a part's permanent probes. If their offsets were not found, each fails with that
    /// error.
    pub fn attach(&mut self, ebpf: &mut Ebpf, part: Part, offsets_found: &Result<(), String>) {
        for probe in permanent_probes(part) {
            self.attach_one(ebpf, probe, offsets_found, &fallback(probe));
        }
    }

    /// Like [`attach`](Self::attach), for the part's tracing probes.
    pub fn start_tracing(
        &mut self,
        ebpf: &mut Ebpf,
        part: Part,
        offsets_found: &Result<(), String>,
    ) {
        for probe in tracing_probes(part) {
            if probe.program == FENCE_NAME_PROGRAM && tracefs::fence_record().is_none() {
                let fix = "fences have no names until tracefs is mounted on /sys/kernel/tracing";
                self.switch_off(probe, fix);
                continue;
            }
            let mut probe = *probe;
            if probe.program == TIMEOUT_PROGRAM && Scheduler::Dkms.is_loaded() {
                // Both schedulers have a function of this name, so the module has to be named.
                probe.targets = Targets::FirstOf(match self.scheduler {
                    Scheduler::Dkms => &["amd_sched:drm_sched_job_timedout"],
                    Scheduler::InTree => &["gpu_sched:drm_sched_job_timedout"],
                });
            }
            self.attach_one(ebpf, &probe, offsets_found, &going_without(&probe));
        }
    }

    pub fn stop_tracing(&mut self) {
        for probe in TRACING_PROBES {
            self.detach(probe);
        }
    }

    /// Detaches a probe, and drops its check.
    fn detach(&mut self, probe: &Probe) {
        self.attempts.remove(probe.name);
    }

    /// Detaches a probe, and leaves a check that gives the reason.
    fn switch_off(&mut self, probe: &Probe, reason: &str) {
        let check = Check::off(probe.name, reason);
        self.attempts.insert(probe.name, Attempt { check, _links: Vec::new() });
    }

    /// `fallback` tells the user what otop does if this fails.
    fn attach_one(
        &mut self,
        ebpf: &mut Ebpf,
        probe: &Probe,
        offsets_found: &Result<(), String>,
        fallback: &str,
    ) {
        self.detach(probe);
        let mut links = Vec::new();
        let attached = match offsets_found {
            Ok(()) => self.attach_programs(ebpf, probe, &mut links),
            Err(cause) => Err(cause.clone()),
        };
        let check = match attached {
            Ok(targets) => Check::working(probe.name, format!("{} ({targets})", probe.gives)),
            Err(cause) => self.explain_failure(probe, &cause, fallback),
        };
        self.attempts.insert(probe.name, Attempt { check, _links: links });
    }

    /// Returns the names of the targets. Programs run in the order in which they were attached,
    /// so the spares run after the program that they stand in for.
    fn attach_programs(
        &self,
        ebpf: &mut Ebpf,
        probe: &Probe,
        links: &mut Vec<Link>,
    ) -> Result<String, String> {
        let mut targets = String::new();
        for name in self.program_names(probe) {
            let program = ebpf.program_mut(&name).ok_or("its program is missing")?;
            targets = programs::attach(program, probe.targets, links)?;
        }
        Ok(targets)
    }

    /// A probe that this machine has no use for is off, and has not failed.
    fn explain_failure(&self, probe: &Probe, cause: &str, fallback: &str) -> Check {
        if let Some(module) = probe.part.module()
            && self.tried.get(&probe.part) == Some(&Incarnation::Unlisted)
        {
            Check::off(probe.name, format!("{module} is not loaded"))
        } else if probe.part.is_optional() {
            Check::off(probe.name, format!("this driver has no event for {}", probe.gives))
        } else {
            Check::failed(probe.name, format!("{cause}; {fallback}"))
        }
    }

    /// A probe's program, followed by its spares if it needs them on this kernel.
    fn program_names(&self, probe: &Probe) -> Vec<String> {
        let can_be_preempted = match self.preemption {
            Preemption::Never => false,
            Preemption::OutsideLocks => !probe.runs_under_a_spinlock(),
            Preemption::Anywhere => true,
        };
        let program = probe.program;
        if probe.relayed.is_some() && can_be_preempted {
            vec![program.into(), format!("{program}_2"), format!("{program}_3")]
        } else {
            vec![program.into()]
        }
    }

    /// Whether all of a part's permanent probes are attached.
    pub fn works(&self, part: Part) -> bool {
        permanent_probes(part).all(|probe| self.status(probe) == Some(Status::Working))
    }

    /// Whether all of a part's permanent probes are off, as they are without their module.
    pub fn is_off(&self, part: Part) -> bool {
        permanent_probes(part).all(|probe| self.status(probe) == Some(Status::Off))
    }

    fn status(&self, probe: &Probe) -> Option<Status> {
        self.check(probe).map(|check| check.status)
    }

    fn check(&self, probe: &Probe) -> Option<&Check> {
        self.attempts.get(probe.name).map(|attempt| &attempt.check)
    }

    /// In the order of the catalogue.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        all_probes().filter_map(|probe| self.check(probe))
    }

    /// Asks the kernel how often it has skipped the programs whose skipped runs matter.
    pub fn skipped(&self, ebpf: &Ebpf) -> Skipped {
        let mut skipped = Skipped::default();
        for probe in all_probes() {
            if probe.part == Part::Core {
                skipped.process_events += skipped_runs(ebpf, probe.program).unwrap_or(0);
            } else if self.skips_are_losses(probe)
                && let Some(misses) = self.misses(ebpf, probe)
            {
                skipped.by_program.insert(probe.program, misses);
            }
        }
        skipped
    }

    fn skips_are_losses(&self, probe: &Probe) -> bool {
        let has_module = matches!(self.tried.get(&probe.part), Some(Incarnation::Listed { .. }));
        if probe.part.is_hidden_without_module() && !has_module {
            return false;
        }
        if probe.program == MARK_PROGRAM && self.fences_name_their_client {
            return false;
        }
        probe.skips_are_losses
    }

    /// `None` if the probe's program has never been skipped.
    fn misses(&self, ebpf: &Ebpf, probe: &Probe) -> Option<Misses> {
        let by_first = skipped_runs(ebpf, probe.program)?;
        if by_first == 0 {
            return None;
        }
        let last_program = self.program_names(probe).pop()?;
        let by_last = skipped_runs(ebpf, &last_program).unwrap_or(by_first);
        Some(Misses { relayed: probe.relayed, by_first, by_last })
    }
}

/// What otop does if a permanent probe fails, in words for the user.
fn fallback(probe: &Probe) -> String {
    match probe.part {
        Part::Scheduler => "engine time comes from fdinfo, without waits".into(),
        Part::Drm if kprobes_need_root() => {
            "new clients are found by polling /proc until kernel.perf_event_paranoid is set to 2"
                .into()
        }
        Part::Drm => "new clients are found by polling /proc".into(),
        _ => going_without(probe),
    }
}

fn going_without(probe: &Probe) -> String {
    format!("otop goes without {}", probe.gives)
}

/// Whether kprobes are refused only because otop has capabilities and is not root.
fn kprobes_need_root() -> bool {
    let level: Option<i32> = read_value(Path::new("/proc/sys/kernel/perf_event_paranoid"));
    level.is_some_and(|level| level > PARANOIA_THAT_ALLOWS_PERFMON)
        && !rustix::process::geteuid().is_root()
}
