//! The live machine: every source, read once a tick.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::time::ClockId;

use super::clients::Clients;
use super::descriptor::{Context, TimedEngines};
use super::ebpf::{Trace, Tracer};
use super::kernel_log::{self, KernelLog};
use super::kfd::Kfd;
use super::nvml::Nvidia;
use super::process::{Polling, Processes, Procfs};
use super::process::{TaskLister, Tasks};
use super::rapl::Rapl;
use super::sysfs::Sysfs;
use super::{Check, Status, clock_ns, monotonic_ns, visits};
use crate::drivers::{AMDGPU, Driver};
use crate::sample::{ClientReading, Kind, Sample, Submitter, Text, Timeline};

/// How often [`Machine::collect_events`] is due.
pub const COLLECT_EVERY: Duration = Duration::from_millis(100);
/// Enough for some 200,000 jobs a second.
pub const EVENT_BUFFER_BYTES: u32 = 4 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    pub procfs: PathBuf,
    pub sysfs: PathBuf,
    pub ebpf: bool,
    pub nvml: bool,
    /// Count calls into CUDA and HIP, which costs the calling programs a little.
    pub cuda: bool,
    /// Has samples carry every job, through a kernel buffer of this size.
    pub event_buffer_bytes: Option<u32>,
    /// With a buffer: no jobs until [`Machine::trace_jobs`] asks for them.
    pub jobs_on_demand: bool,
    /// The first sample has the kernel's last lines on GPU trouble from before the start.
    pub past_events: bool,
    /// Read the CPU's energy counters too.
    pub rapl: bool,
    /// Read the host's load and otop's own cost too.
    pub footprint: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            procfs: "/proc".into(),
            sysfs: "/sys".into(),
            ebpf: true,
            nvml: true,
            cuda: false,
            event_buffer_bytes: None,
            jobs_on_demand: false,
            past_events: false,
            rapl: false,
            footprint: false,
        }
    }
}

pub struct Machine {
    procfs: Procfs,
    sysfs: Sysfs,
    tracer: Result<Tracer, Check>,
    nvidia: Option<Nvidia>,
    kfd: Kfd,
    rapl: Rapl,
    log: Option<KernelLog>,
    processes: Processes,
    tasks: Option<TaskLister>,
    clients: Clients,
    timed: TimedEngines,
    polling: Polling,
    hides_processes: bool,
    reads_footprint: bool,
    previous_ns: Option<u64>,
}

impl Machine {
    /// Starts whichever sources work here; [`checks`](Self::checks) tells of the rest.
    pub fn open(options: &Options) -> Self {
        let procfs = Procfs::new(&options.procfs);
        let tracer = if !options.ebpf {
            Err(Check::off(
                "ebpf",
                "switched off by --no-ebpf: no short-lived processes, job counts or waits",
            ))
        } else if !procfs.is_live {
            Err(Check::off("ebpf", "--procfs names a copy, and not this kernel's processes"))
        } else {
            Tracer::start(&procfs, options)
        };
        Self {
            sysfs: Sysfs::new(&options.sysfs, &options.procfs),
            tracer,
            nvidia: options.nvml.then(|| Nvidia::new(&procfs)),
            kfd: Kfd::new(&options.sysfs),
            rapl: if options.rapl { Rapl::find(&options.sysfs) } else { Rapl::default() },
            log: procfs.is_live.then(|| KernelLog::open(options.past_events)),
            processes: Processes::new(&procfs),
            tasks: None,
            clients: Clients::new(&procfs),
            timed: TimedEngines::default(),
            polling: Polling::default(),
            previous_ns: None,
            reads_footprint: options.footprint,
            hides_processes: procfs.hides_processes(),
            procfs,
        }
    }

    /// Slow searches come before the clock is read and slow sensors after the
    /// counters, so that the counters belong to the sample's time.
    pub fn sample(&mut self) -> Sample {
        self.discover();
        let trace = self.with_tracer(Tracer::read);
        let mut trace =
            trace.unwrap_or_else(|| Trace { now_ns: monotonic_ns(), ..Trace::default() });
        let now_ns = trace.now_ns;
        let boottime_offset_ns = clock_ns(ClockId::Boottime).saturating_sub(monotonic_ns());
        let mut sample = Sample {
            time: Some(SystemTime::now()),
            monotonic_ns: now_ns,
            boottime_offset_ns,
            coverage: trace.coverage,
            ..Sample::default()
        };
        sample.rails = self.rapl.read();
        self.take_note(&trace);
        self.sysfs.ask(now_ns);
        self.kfd.ask(&self.sysfs);

        let (clients, mut active) = self.read_clients(&mut trace);
        self.read_devices(&mut sample, &trace);
        // A compute context keeps its GPU awake anyway.
        let computing = sample.contexts.iter().filter(|context| context.kind != Kind::Graphics);
        active.extend(computing.map(|context| context.device.clone()));
        let loaded = sample
            .devices
            .iter()
            .filter(|device| device.sampled_percent.values().any(|&load| load > 0.0));
        active.extend(loaded.map(|device| device.id.clone()));
        active.iter().for_each(|device| self.sysfs.saw_activity(device, now_ns));

        sample.clients = clients;
        sample.visits = visits::place(&trace, &sample.devices);
        trace
            .api
            .iter()
            .for_each(|reading| _ = self.processes.observe(&self.procfs, reading.process));
        self.processes.find_heirs(&self.procfs, &mut sample.contexts);
        sample.processes = self.processes.finish(&self.procfs);
        if let Some(lister) = &mut self.tasks {
            sample.tasks = lister.list(&self.procfs);
        }
        if let Some(log) = &self.log {
            let devices: Vec<Text> =
                sample.devices.iter().map(|device| device.id.clone()).collect();
            let lines = log.read(&devices, self.previous_ns.unwrap_or(0)..=now_ns);
            let has_xids = trace.coverage.xids
                || self.previous_ns.is_none()
                || sample.devices.iter().any(|device| device.from_nvml);
            sample.events.extend(
                lines
                    .iter()
                    .filter(|_| !has_xids)
                    .filter_map(kernel_log::xid)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .chain(lines),
            );
        }
        sample.timeline = Timeline {
            start_ns: self.previous_ns.replace(now_ns).unwrap_or(now_ns),
            ..trace.timeline
        };
        sample.events.splice(..0, trace.events);
        sample.visits.extend(trace.visits);
        sample.api = trace.api;
        sample.rings = trace.rings;
        sample.ring_doubts = trace.ring_doubts;
        sample.calls = trace.calls;
        sample.lost_events = trace.lost_events;
        sample.coverage.all_processes = self.process_check().status == Status::Working;
        sample.coverage.kernel_log = self.log.as_ref().is_some_and(KernelLog::is_open);
        sample.footprint = self.reads_footprint.then(|| super::host::footprint(&self.procfs.root));
        sample.notes = self.notes(now_ns);
        sample
    }

    /// Has the samples after the next one carry every job, or stops that.
    pub fn trace_jobs(&mut self, wanted: bool) {
        self.with_tracer(|tracer, _| tracer.trace_jobs(wanted));
    }

    pub fn list_tasks(&mut self, wanted: Tasks) {
        self.tasks = TaskLister::new(&self.procfs, wanted);
    }

    /// Whether [`collect_events`](Self::collect_events) has anything to do.
    pub fn needs_tending(&self) -> bool {
        self.tracer.as_ref().is_ok_and(Tracer::needs_tending)
    }

    /// Empties the kernel's buffer, and probes libraries that have been loaded.
    /// Returns whether so much is held that it is time for a sample.
    pub fn collect_events(&mut self) -> bool {
        self.tracer.as_mut().is_ok_and(|tracer| tracer.collect_events(&self.procfs))
    }

    fn with_tracer<T>(
        &mut self,
        work: impl FnOnce(&mut Tracer, &Procfs) -> Result<T, Check>,
    ) -> Option<T> {
        let result = work(self.tracer.as_mut().ok()?, &self.procfs);
        result.map_err(|check| self.tracer = Err(check)).ok()
    }

    fn discover(&mut self) {
        self.sysfs.refresh();
        if self.with_tracer(|tracer, _| tracer.refresh()) == Some(true) {
            self.polling = Polling::default();
            return;
        }
        for visit in self.polling.choose(&self.procfs.pids(), !self.procfs.is_live) {
            self.clients.visit(&self.procfs, visit.pid, visit.newborn);
        }
    }

    /// Passes on what the probes saw to the sources that act on it.
    fn take_note(&mut self, trace: &Trace) {
        trace.processes.iter().for_each(|process| self.processes.update_traced(process));
        trace.files.iter().for_each(|activity| self.clients.note_activity(activity, trace.now_ns));
        trace.calls.iter().for_each(|calls| self.sysfs.saw_activity(&calls.device, trace.now_ns));
        self.timed.are_watched = Driver::named(Some(AMDGPU)).is_watched(trace.coverage);
        self.timed.with_strangers.clear();
        for ring in &trace.rings {
            self.sysfs.saw_activity(&ring.device, trace.now_ns);
            let engines = self.timed.engines.entry(ring.device.clone()).or_default();
            engines.extend(Driver::named(Some(AMDGPU)).engine_of(&ring.ring));
            match ring.submitter {
                Submitter::Process { id, .. } => self.clients.note_jobs(id),
                Submitter::Unknown => _ = self.timed.with_strangers.insert(ring.device.clone()),
                Submitter::Kernel => {}
            }
        }
    }

    /// Also returns the devices whose counters moved.
    fn read_clients(&mut self, trace: &mut Trace) -> (Vec<ClientReading>, HashSet<Text>) {
        let context = Context {
            procfs: &self.procfs,
            sysfs: &self.sysfs,
            now_ns: trace.now_ns,
            watched: trace.coverage.calls,
            timed: &self.timed,
            cycles_a_second: &trace.cycles_a_second,
        };
        let (mut clients, active) = self.clients.read(context, &mut self.processes);
        for (process, info) in trace.closed_clients.drain(..) {
            clients.extend(self.clients.last_reading(process, info));
        }
        (clients, active)
    }

    fn read_devices(&mut self, sample: &mut Sample, trace: &Trace) {
        if let Some(nvidia) = &mut self.nvidia {
            let changed = trace
                .compute_calls
                .iter()
                .any(|calls| calls.changed && !visits::is_otop(calls.process));
            nvidia.ask(&self.sysfs, changed || !trace.coverage.nvidia_calls);
        }
        for (pid, mut context) in self.kfd.collect() {
            let by_pid =
                || self.processes.resolve(&self.procfs, pid, || self.procfs.shows_host_pids());
            context.process = trace.by_host_pid.get(&pid).copied().unwrap_or_else(by_pid);
            sample.contexts.push(context);
        }
        sample.devices = self.sysfs.collect(trace.now_ns);
        if let Some(nvidia) = &mut self.nvidia {
            nvidia.collect(sample, &self.procfs, &mut self.processes);
        }
    }

    /// Complete once a sample has been taken.
    pub fn checks(&self) -> Vec<Check> {
        let mut checks =
            self.tracer.as_ref().map_or_else(|check| vec![check.clone()], Tracer::checks);
        let nvml = self.nvidia.as_ref().map(|nvidia| nvidia.check().clone());
        checks.push(nvml.unwrap_or_else(|| Check::off("nvml", "switched off by --no-nvml")));
        checks.extend([self.kfd.check(), self.process_check()]);
        checks.extend(self.log.as_ref().map(KernelLog::check));
        let listed = self.sysfs.gpus().count();
        checks.push(match listed {
            0 => Check::off("sysfs", "it lists no GPU: load a driver, or give the container /sys"),
            _ => Check::working("sysfs", format!("sensors; GPUs: {listed}")),
        });
        checks.extend(self.sysfs.gpus().map(|device| device.check()));
        checks
    }

    fn process_check(&self) -> Check {
        if self.clients.some_hidden || self.hides_processes {
            Check::failed(
                "fdinfo",
                "other users' processes are hidden: run otop with sudo to see them",
            )
        } else if !self.procfs.shows_host_pids() {
            Check::failed(
                "fdinfo",
                "processes outside this container are hidden: run it with --pid=host",
            )
        } else {
            Check::working("fdinfo", "every process's GPU memory and engine time")
        }
    }

    /// One line each on what is hidden from this user, on NVML, and on fdinfo that is stuck.
    fn notes(&self, now_ns: u64) -> Vec<Text> {
        let process_check = self.process_check();
        let of_tracer =
            self.tracer.as_ref().map_or_else(|check| Some(check.clone()), Tracer::first_failure);
        let is_failure = |check: &&Check| check.status == Status::Failed;
        let first = of_tracer.iter().chain([&process_check]).find(is_failure);
        let of_nvml = self.nvidia.as_ref().map(Nvidia::check).filter(is_failure);
        let checks = first.into_iter().chain(of_nvml);
        let mut notes: Vec<Text> = checks.map(|check| check.detail.as_str().into()).collect();
        if let Some(process) = self.clients.stuck(now_ns).next() {
            let pid = process.pid;
            let note = format!(
                "the driver does not answer for the fdinfo of pid {pid}, as when a \
                                submission hangs; what only fdinfo knows is missing meanwhile"
            );
            notes.push(note.into());
        }
        notes
    }
}
