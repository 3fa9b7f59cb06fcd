//! NVIDIA's GPUs, through NVML. Every call is made on another thread, one for
//! each GPU, since any of them can hang.

mod activity;
mod calls;
mod gpu;
mod library;
mod mig;
mod processes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpu::{Report, Target};
use library::{Library, Opening};

use super::process::{Processes, Procfs};
use super::sysfs::{Access, Device, Sysfs};
use super::worker::{Answer, Worker};
use super::{Check, Status};
use crate::sample::{DeviceReading, Sample, State};

const DRIVER: &str = "nvidia";

pub struct Nvidia {
    /// `None` while it is closed, so that the GPUs can sleep, or cannot be opened.
    library: Option<Opening>,
    gpus: BTreeMap<Target, Gpu>,
    check: Check,
    /// The generation of sysfs in which opening it failed, and is not tried again.
    failed_in: Option<u64>,
    in_host_namespace: bool,
}

struct Gpu {
    worker: Worker<Report>,
    last: Report,
    changed: Arc<AtomicBool>,
}

fn nvidia_devices(sysfs: &Sysfs) -> impl Iterator<Item = &Device> {
    sysfs.gpus().filter(|device| device.has_driver(DRIVER))
}

impl Nvidia {
    pub fn new(procfs: &Procfs) -> Self {
        Self {
            library: None,
            gpus: BTreeMap::new(),
            check: Check::off("nvml", "not started, so that the GPU can sleep"),
            failed_in: None,
            in_host_namespace: procfs.shows_host_pids(),
        }
    }

    pub fn check(&self) -> &Check {
        &self.check
    }

    /// Starts this tick's calls. An open NVML keeps a GPU awake, so one that can
    /// sleep is opened only while it may be touched.
    /// The slow list of processes is read only if they may have `changed`, and every few seconds.
    pub fn ask(&mut self, sysfs: &Sysfs, changed: bool) {
        let sleepy = |device: &Device| {
            device.access != Access::Allowed || device.guard.suspend_delay_ns().is_some()
        };
        let awake = nvidia_devices(sysfs).filter(|device| device.access == Access::Allowed);
        let awake = awake.map(|device| Target::Address(device.identity.id.clone()));
        let chosen = nvidia_devices(sysfs).any(sleepy).then(|| Vec::from_iter(awake));
        if chosen.as_ref().is_some_and(Vec::is_empty) {
            self.library = None;
            return self.gpus.clear();
        }
        let Some(library) = self.open(sysfs) else { return };
        let targets = chosen.unwrap_or_else(|| (0..library.count).map(Target::Index).collect());
        self.gpus.retain(|target, _| targets.contains(target));
        for target in targets {
            let start = |target: &Target| {
                let changed = Arc::new(AtomicBool::new(true));
                Gpu {
                    worker: gpu::spawn(
                        &library,
                        target.clone(),
                        self.in_host_namespace,
                        changed.clone(),
                    ),
                    last: Report::unnamed(target),
                    changed,
                }
            };
            let gpu = self.gpus.entry(target).or_insert_with_key(start);
            gpu.changed.fetch_or(changed, Ordering::SeqCst);
            gpu.worker.ask();
        }
    }

    fn open(&mut self, sysfs: &Sysfs) -> Option<Library> {
        if self.failed_in == Some(sysfs.generation) {
            return None;
        }
        let expected = nvidia_devices(sysfs).next().is_some();
        let opening = self.library.get_or_insert_with(|| Opening::start(&sysfs.root, expected));
        match opening.library() {
            Ok(library) => {
                self.check = library.check();
                Some(library)
            }
            Err(check) => {
                self.check = check;
                if opening.has_failed() {
                    (self.library, self.failed_in) = (None, Some(sysfs.generation));
                }
                None
            }
        }
    }

    /// Puts NVML's account of each GPU in the place of what sysfs knows.
    pub fn collect(&mut self, sample: &mut Sample, procfs: &Procfs, processes: &mut Processes) {
        if self.check.status == Status::Working {
            // What NVML leaves out is not this container's.
            let is_nvmls = |device: &DeviceReading| {
                device.driver.as_deref() == Some(DRIVER) && device.state == State::Active
            };
            sample.devices.retain(|device| !is_nvmls(device));
        }
        for report in self.gpus.values_mut().filter_map(Gpu::report) {
            sample.devices.retain(|device| device.id != report.device.id);
            sample.devices.push(report.device);
            sample.events.extend(report.events.into_iter().filter(|_| !sample.coverage.xids));
            for (pid, mut context) in report.contexts {
                // In a container, only some drivers give its own pids.
                let is_nvidias = |path: &str| path.starts_with("/dev/nvidia") || path == "/dev/dxg";
                let is_local = || self.in_host_namespace || procfs.has_open(pid, is_nvidias);
                context.process = processes.resolve(procfs, pid, is_local);
                sample.contexts.push(context);
            }
        }
    }
}

impl Gpu {
    /// `None` for a GPU that otop is not allowed to see.
    fn report(&mut self) -> Option<Report> {
        match self.worker.answer() {
            Answer::Fresh(report) => self.last = report,
            Answer::Late => {}
            Answer::Stuck => self.last = self.last.without_figures(State::Stale),
        }
        let report = self.last.clone();
        self.last.events.clear();
        (!report.forbidden).then_some(report)
    }
}
