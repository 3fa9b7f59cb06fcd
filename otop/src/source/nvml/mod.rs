//! Reads NVIDIA's GPUs and their processes through NVML.
//!
//! Any call into NVML can hang, so none is made on the thread that takes the samples. One thread
//! opens the library (`library`), and each GPU has a thread of its own (`gpu_thread`, which runs
//! `gpu`). At each tick, [`Nvidia::ask`] starts all GPUs' threads on a reading, and
//! [`Nvidia::collect`] takes their answers.
//!
//! An open NVML keeps a GPU awake, so NVML is closed while all of NVIDIA's GPUs are left to sleep.

mod activity;
mod details;
mod gpu;
mod gpu_thread;
mod jetson;
mod library;
mod loads;
mod locations;
mod mig;
mod processes;
mod raw_calls;
mod refusals;
mod report;
mod sensors;
mod supported_calls;
mod throughput;

use std::collections::BTreeMap;

use super::options::NvmlExtras;
use super::process::{Processes, Procfs};
use super::sysfs::{Access, Device, Sysfs};
use super::{Check, Status};
use crate::sample::{DeviceReading, ProcessId, Sample, State};
use gpu_thread::GpuThread;
use library::{Library, LibraryThread};
use refusals::Refusals;
use report::{GpuReport, Target};

const DRIVER: &str = "nvidia";

pub struct Nvidia {
    /// `None` while NVML is closed so that the GPUs can sleep, and after it has failed to open.
    library_thread: Option<LibraryThread>,
    gpus: BTreeMap<Target, GpuThread>,
    /// How many GPUs NVML offered when it was last open.
    gpu_count: Option<u32>,
    refusals: Refusals,
    /// The outcome of the latest attempt to open NVML.
    check: Check,
    /// The value of [`Sysfs::generation`] when NVML last failed to open. NVML is not tried again
    /// until that value changes, which means that a device has come or gone.
    failed_in_generation: Option<u64>,
    /// Whether both otop and its /proc are in the host's pid namespace, and not in a container's.
    in_host_namespace: bool,
    /// The process behind each of the driver's pids at the latest tick.
    identities: BTreeMap<u32, ProcessId>,
    lacks_processes: bool,
    extras: NvmlExtras,
}

/// The GPUs that may be asked at this tick.
enum Selection {
    /// Every GPU that NVML lists, because none of them can sleep.
    All,
    /// Only these GPUs. Asking any other would wake it, or keep it awake.
    Only(Vec<Target>),
}

impl Nvidia {
    pub fn new(procfs: &Procfs, extras: NvmlExtras) -> Self {
        Self {
            library_thread: None,
            gpus: BTreeMap::new(),
            gpu_count: None,
            refusals: Refusals::default(),
            check: Check::off("nvml", "not started, so that the GPU can sleep"),
            failed_in_generation: None,
            in_host_namespace: procfs.shows_host_pids() && procfs.shows_own_pids(),
            identities: BTreeMap::new(),
            lacks_processes: false,
            extras,
        }
    }

    pub fn check(&self) -> &Check {
        &self.check
    }

    /// Whether NVML failed to list some GPU's processes at the latest tick.
    pub fn lacks_processes(&self) -> bool {
        self.lacks_processes
    }

    /// Starts this tick's calls. Listing a GPU's processes is slow, so that is done only every few
    /// seconds, unless `processes_may_have_changed`.
    pub fn ask(&mut self, sysfs: &Sysfs, processes_may_have_changed: bool) {
        let selection = select_gpus(sysfs);
        if matches!(&selection, Selection::Only(targets) if targets.is_empty()) {
            // An open NVML keeps a GPU awake.
            self.library_thread = None;
            self.gpus.clear();
            return;
        }
        let Some(library) = self.open(sysfs) else { return };
        self.gpu_count = Some(library.gpu_count);
        let targets = match selection {
            Selection::All => (0..library.gpu_count).map(Target::Index).collect(),
            Selection::Only(targets) => targets,
        };
        self.gpus.retain(|target, _| targets.contains(target));
        for target in targets {
            let gpu = self.gpus.entry(target).or_insert_with_key(|target| {
                GpuThread::spawn(
                    library.clone(),
                    target.clone(),
                    self.extras,
                    self.in_host_namespace,
                )
            });
            gpu.ask(processes_may_have_changed);
        }
    }

    /// Opens NVML if it is closed, and updates `check`. Returns `None` if NVML has failed to open,
    /// or has not answered yet.
    fn open(&mut self, sysfs: &Sysfs) -> Option<Library> {
        if self.failed_in_generation == Some(sysfs.generation) {
            return None;
        }
        let has_nvidia_gpu = nvidia_devices(sysfs).next().is_some();
        let thread = self
            .library_thread
            .get_or_insert_with(|| LibraryThread::spawn(&sysfs.root, has_nvidia_gpu));
        if self.extras.awaits_start {
            thread.await_start();
        }
        match thread.library() {
            Ok(library) => {
                self.check = library.check();
                Some(library)
            }
            Err(check) => {
                self.check = check;
                if thread.has_failed() {
                    self.library_thread = None;
                    self.failed_in_generation = Some(sysfs.generation);
                }
                None
            }
        }
    }

    /// Puts NVML's answers into `sample`. Each GPU's reading replaces the one from sysfs, and the
    /// GPU's processes are added as contexts.
    pub fn collect(&mut self, sample: &mut Sample, procfs: &Procfs, processes: &mut Processes) {
        let now_ns = sample.monotonic_ns;
        let mut reports: Vec<GpuReport> =
            self.gpus.values_mut().map(|gpu| gpu.report(now_ns)).collect();
        self.lacks_processes = reports.iter().any(|report| report.lacks_processes);
        let earlier_identities = std::mem::take(&mut self.identities);
        self.refusals.learn(&reports, self.gpu_count, &sample.devices);
        self.refusals.leave_out(&mut sample.devices, procfs);
        reports.retain(|report| !report.is_forbidden);
        for report in &mut reports {
            jetson::complete_thor(&mut report.device, &sample.devices);
        }
        if self.check.status == Status::Working {
            // In a container, sysfs shows all of the host's GPUs, but NVML reports only the
            // container's own. So all of NVIDIA's GPUs that are awake are removed here, and the
            // loop below puts back those that NVML reports.
            sample.devices.retain(|device| !is_awake_nvidia_gpu(device));
        }
        for mut report in reports {
            if let Some(nvgpu) = jetson::find_nvgpu(&report.device, &mut sample.devices) {
                jetson::join_with_nvgpu(&mut report, nvgpu);
            } else {
                sample.devices.retain(|device| device.id != report.device.id);
                sample.devices.push(report.device);
            }
            // If a probe watches for Xids, it has already reported the same events.
            if !sample.coverage.xids {
                sample.events.extend(report.events);
            }
            for (drivers_pid, mut context) in report.contexts {
                // In a container, some versions of the driver give the container's pids, and others
                // give the host's. A pid is taken to be the container's if the container's process
                // with that pid has the driver open.
                let pid = if self.in_host_namespace {
                    drivers_pid
                } else {
                    pid_in_tree(procfs, drivers_pid)
                };
                let is_local = || self.in_host_namespace || procfs.has_open(pid, is_driver_file);
                context.process = processes.resolve(procfs, pid, is_local);
                self.identities.insert(drivers_pid, context.process);
                sample.contexts.push(context);
            }
            // These may be gone from /proc, so they keep the identity that they had.
            for (drivers_pid, mut context) in report.former_contexts {
                let Some(&process) = earlier_identities.get(&drivers_pid) else { continue };
                processes.observe(procfs, process);
                context.process = process;
                self.identities.entry(drivers_pid).or_insert(process);
                sample.contexts.push(context);
            }
        }
    }
}

/// Whether a GPU's id is its address, and not a stand-in such as `nvidia-0`.
fn has_pci_address(device: &DeviceReading) -> bool {
    device.id.contains('.')
}

/// The driver gives the pids of otop's own namespace, which /proc may know under other numbers.
fn pid_in_tree(procfs: &Procfs, pid: u32) -> u32 {
    match procfs.shown_pid(pid) {
        Some(shown) if shown != pid && procfs.has_open(shown, is_driver_file) => shown,
        _ => pid,
    }
}

/// Whether sysfs lists GPUs, and all of them are NVIDIA's.
pub fn has_every_gpu(sysfs: &Sysfs) -> bool {
    sysfs.gpus().next().is_some() && sysfs.gpus().all(|device| device.has_driver(DRIVER))
}

fn nvidia_devices(sysfs: &Sysfs) -> impl Iterator<Item = &Device> {
    sysfs.gpus().filter(|device| device.has_driver(DRIVER))
}

fn select_gpus(sysfs: &Sysfs) -> Selection {
    if !nvidia_devices(sysfs).any(can_sleep) {
        return Selection::All;
    }
    let allowed = nvidia_devices(sysfs).filter(|device| device.access == Access::Allowed);
    Selection::Only(allowed.map(|device| Target::Address(device.identity.id.clone())).collect())
}

/// Whether a GPU is asleep, is being left alone to fall asleep, or would suspend if it were idle.
fn can_sleep(device: &Device) -> bool {
    device.access != Access::Allowed || device.guard.suspend_delay_ns().is_some()
}

fn is_awake_nvidia_gpu(device: &DeviceReading) -> bool {
    is_nvidias(device) && device.state == State::Active
}

fn is_nvidias(device: &DeviceReading) -> bool {
    device.driver.as_deref() == Some(DRIVER)
}

/// Under WSL, the driver is reached through `/dev/dxg`.
fn is_driver_file(path: &str) -> bool {
    path.starts_with("/dev/nvidia") || path == "/dev/dxg"
}
