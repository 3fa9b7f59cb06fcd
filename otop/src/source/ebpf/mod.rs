//! The eBPF source: loads `otop-ebpf`, and reads its maps once a tick.

mod api;
mod btf;
mod catalogue;
mod closed;
mod events;
mod losses;
mod maps;
mod offsets;
mod probes;
mod schedulers;
mod syscall;
mod tally;
mod trace;

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::time::Duration;

use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use otop_common::api::MAX_THREADS;
use otop_common::layout::Layout;
use otop_common::maps::{FileKey, FileUse, MAX_USAGES, ProcessKey};

use super::files::read_text;
use super::process::Procfs;
use super::{Check, Options, Status, monotonic_ns};
use crate::sample::{Coverage, Event, EventKind, Submitter, Text};
use api::Api;
use catalogue::{PARTS, Part, TRACING_PROBES};
use closed::{ClosedClients, Closures};
use events::Events;
use losses::Losses;
use maps::{Contents, Maps};
use offsets::{Preemption, Types};
use probes::{Probes, root_cause};
use schedulers::Scheduler;
use tally::{Change, Tally};
use trace::Roster;
pub use trace::{FileActivity, Trace, Vendor};

/// Made by `cargo xtask build-ebpf`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("otop.bpf.o");
const STALE_OBJECT: &str = "this build's eBPF object is out of date";

/// Of the fences that jobs wait for, their names, and the threads that wait.
const TRACING_ENTRIES: u32 = 4_096;
/// With a full buffer on top, this still fits into one block of a recording.
const EVENTS_A_SAMPLE: usize = 100_000;
const SETTLE_STEP: Duration = Duration::from_millis(50);
const SETTLE_STEPS: usize = 10;

pub struct Tracer {
    ebpf: Ebpf,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    maps: Maps,
    layout: Layout,
    types: Types,
    preemption: Preemption,
    probes: Probes,
    closed_clients: ClosedClients,
    tally: Tally,
    events: Option<Events>,
    api: Option<Result<Api, String>>,
    losses: Losses,
    /// What has been watched since the previous tick.
    coverage: Coverage,
    /// The probes for new clients have been at work since the previous tick.
    finds_clients: bool,
}

impl Tracer {
    pub fn start(procfs: &Procfs, options: &Options) -> Result<Self, Check> {
        let mut tracer = Self::load(procfs, options).map_err(failure)?;
        tracer.attach_pending().map_err(failure)?;
        tracer.api = options.cuda.then(|| Api::start(&mut tracer.ebpf, procfs));
        tracer.trace_jobs(!options.jobs_on_demand)?;
        tracer.settle(procfs)?;
        Ok(tracer)
    }

    fn load(
        procfs: &Procfs,
        &Options { event_buffer_bytes, cuda, .. }: &Options,
    ) -> Result<Self, String> {
        if !is_privileged() {
            return Err("eBPF needs root, so run otop with sudo".into());
        }
        if is_locked_down() {
            return Err("kernel lockdown forbids eBPF to read the kernel, so boot with \
                        lockdown=integrity"
                .into());
        }
        if in_shifted_time_namespace() {
            return Err("eBPF's clock is not this time namespace's, so run otop outside it".into());
        }
        let types = Types::default();
        let (core, preemption) = offsets::core(&types)?;
        let layout = Layout {
            core,
            arm64: cfg!(target_arch = "aarch64").into(),
            pid_namespace: procfs.pid_namespace,
            ..Layout::default()
        };
        let level = log::max_level() as u8;
        let can_trace = event_buffer_bytes.is_some();
        let entries = if can_trace { TRACING_ENTRIES } else { 1 };
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global(aya_log::LEVEL, &level, true)
            .override_global("CAN_TRACE", &u8::from(can_trace), true)
            .override_global("PREEMPTIBLE", &u8::from(preemption != Preemption::Never), true)
            .map_max_entries("EVENTS", event_buffer_bytes.unwrap_or(1))
            .map_max_entries("AWAITED", entries)
            .map_max_entries("FENCE_NAMES", entries)
            .map_max_entries("WAITS", entries)
            .map_max_entries("THREADS", if cuda { MAX_THREADS } else { 1 })
            .load(OBJECT)
            .map_err(|error| format!("the kernel refused eBPF: {}", root_cause(&error)))?;
        Ok(Self {
            // Programs name these maps even where they skip them, so they must stay open.
            events: can_trace.then(|| Events::take(&mut ebpf)).transpose()?,
            logger: EbpfLogger::init(&mut ebpf).ok(),
            maps: Maps::take(&mut ebpf).ok_or(STALE_OBJECT)?,
            closed_clients: ClosedClients::take(&mut ebpf).ok_or(STALE_OBJECT)?,
            ebpf,
            api: None,
            types,
            layout,
            preemption,
            probes: Probes::new(preemption),
            tally: Tally::default(),
            losses: Losses::default(),
            coverage: Coverage::default(),
            finds_clients: false,
        })
    }

    /// Gives the jobs that were queued before the probes a moment to drain,
    /// since nothing can tell whose they are.
    fn settle(&mut self, procfs: &Procfs) -> Result<(), Check> {
        let steps = if self.probes.works(Part::Scheduler) { SETTLE_STEPS } else { 0 };
        for _ in 0..steps {
            std::thread::sleep(SETTLE_STEP);
            if self.read(procfs)?.rings.iter().all(|ring| ring.submitter != Submitter::Unknown) {
                break;
            }
        }
        Ok(())
    }

    fn attach_pending(&mut self) -> Result<(), String> {
        for part in self.probes.pending() {
            let found = self.prepare(part);
            self.maps.set_layout(self.layout).map_err(|error| error.to_string())?;
            self.probes.attach(&mut self.ebpf, part, &found);
            if self.is_tracing() {
                self.start_tracing(part)?;
            }
            match part {
                Part::Drm => self.finds_clients = false,
                Part::Scheduler if self.probes.works(part) => {
                    self.maps.start_scheduler_probes().map_err(|error| error.to_string())?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Finds what a part's probes need to know before they run.
    fn prepare(&mut self, part: Part) -> Result<(), String> {
        match part {
            Part::Drm => self.layout.drm = offsets::drm(&self.types)?,
            Part::Scheduler => {
                self.probes.scheduler = Scheduler::reachable();
                self.layout.scheduler =
                    offsets::scheduler(&self.types, self.probes.scheduler, self.preemption)?;
                self.probes.ignores_marks = self.layout.scheduler.fence_client != 0;
            }
            Part::I915Totals => self.layout.i915_clients = offsets::i915_clients(&self.types)?,
            Part::XeTotals => self.layout.xe_clients = offsets::xe_clients(&self.types)?,
            Part::I915 | Part::Xe | Part::UserQueues => {
                self.layout.requests = offsets::requests(&self.types, part, self.layout.requests)?
            }
            _ => {}
        }
        Ok(())
    }

    pub fn is_tracing(&self) -> bool {
        self.layout.tracing != 0
    }

    /// Starts or stops the single events, if there is a buffer for them.
    pub fn trace_jobs(&mut self, wanted: bool) -> Result<(), Check> {
        let is_change = wanted != self.is_tracing();
        let Some(events) = self.events.as_mut().filter(|_| is_change) else { return Ok(()) };
        events.forget();
        self.coverage.jobs = false;
        self.layout.tracing = wanted.into();
        self.probes.stop_tracing();
        for part in PARTS.into_iter().filter(|_| wanted) {
            self.start_tracing(part).map_err(failure)?;
        }
        self.maps.set_layout(self.layout).map_err(|error| failure(error.to_string()))
    }

    fn start_tracing(&mut self, part: Part) -> Result<(), String> {
        if part.among(TRACING_PROBES).next().is_none() || !self.probes.works(part) {
            return Ok(());
        }
        let mut found = Ok(());
        if self.layout.fences.id == 0 {
            found = offsets::fences(&self.types).map(|fences| self.layout.fences = fences);
        }
        if part == Part::Amdgpu && self.layout.moves.drm == 0 {
            self.layout.moves = offsets::moves(&self.types);
        }
        self.maps.set_layout(self.layout).map_err(|error| error.to_string())?;
        self.probes.start_tracing(&mut self.ebpf, part, &found);
        Ok(())
    }

    pub fn needs_tending(&self) -> bool {
        self.is_tracing() || matches!(self.api, Some(Ok(_)))
    }

    /// CUDA opens its driver well before its first launch, which leaves time to probe its library.
    fn find_libraries(&mut self, files: &[(FileKey, FileUse)], procfs: &Procfs) {
        let Some(Ok(api)) = &mut self.api else { return };
        let is_compute = |used: &FileUse| {
            matches!(used.kind, FileUse::NVIDIA | FileUse::KFD) && used.calls[FileUse::OPENS] > 0
        };
        let openers = files
            .iter()
            .filter(|(_, used)| is_compute(used))
            .filter_map(|(key, _)| self.maps.processes.get(&key.process));
        openers.for_each(|process| api.search(&mut self.ebpf, procfs, process.visible_pid));
    }

    pub fn collect_events(&mut self, procfs: &Procfs) -> bool {
        if self.api.is_some() {
            self.find_libraries(&self.maps.files_so_far(), procfs);
        }
        self.events
            .as_mut()
            .is_some_and(|events| events.collect(EVENTS_A_SAMPLE) >= EVENTS_A_SAMPLE)
    }

    pub fn checks(&self) -> Vec<Check> {
        let loaded = Check::working("ebpf", "the kernel program is loaded");
        std::iter::once(loaded)
            .chain(self.probes.checks().cloned())
            .chain(self.second_scheduler_check())
            .chain(self.api_check())
            .collect()
    }

    fn second_scheduler_check(&self) -> Option<Check> {
        let detail = if self.coverage.without_amdgpu {
            "amdgpu's jobs are not traced, because AMD's DKMS driver has a scheduler of its own \
             and the probes reach only one; its engine time comes from fdinfo, without waits. \
             Unload the other GPU driver, or load it before amdgpu, and start otop again"
        } else if self.coverage.only_amdgpu {
            "only amdgpu's jobs are traced, because AMD's DKMS driver has a scheduler of its own \
             and the probes reach only one; other GPUs' engine time comes from fdinfo"
        } else {
            return None;
        };
        Some(Check::failed("second-scheduler", detail))
    }

    fn api_check(&self) -> Option<Check> {
        Some(self.api.as_ref()?.as_ref().map_or_else(
            |cause| Check::failed("cuda", format!("cannot count CUDA's calls: {cause}")),
            Api::check,
        ))
    }

    pub fn first_failure(&self) -> Option<Check> {
        let is_failure = |check: &Check| check.status == Status::Failed;
        self.api_check()
            .filter(is_failure)
            .or_else(|| self.probes.checks().find(|check| is_failure(check)).cloned())
            .or_else(|| self.second_scheduler_check())
    }

    /// Attaches to modules that have been loaded. Returns whether every client
    /// that is new since the previous call will be in the next [`read`](Self::read).
    pub fn refresh(&mut self) -> Result<bool, Check> {
        self.attach_pending().map_err(failure)?;
        // Without DRM there are no clients to find.
        let will_find = self.probes.works(Part::Drm) || self.probes.is_off(Part::Drm);
        Ok(std::mem::replace(&mut self.finds_clients, will_find))
    }

    pub fn read(&mut self, procfs: &Procfs) -> Result<Trace, Check> {
        if std::mem::take(&mut self.types).were_read() {
            release_freed_memory();
        }
        let mut trace = self
            .read_maps(procfs)
            .map_err(|error| failure(format!("cannot read eBPF's maps: {error}")))?;
        let scheduler = self.probes.works(Part::Scheduler);
        let reached = self.probes.scheduler;
        let from_now = Coverage {
            scheduler,
            only_amdgpu: scheduler && reached == Scheduler::Amds && Scheduler::Kernels.is_loaded(),
            without_amdgpu: scheduler
                && reached == Scheduler::Kernels
                && Scheduler::Amds.is_loaded(),
            marks: self.probes.works(Part::Amdgpu),
            calls: self.probes.works(Part::Drm),
            requests: self.probes.works(Part::I915),
            nvidia_calls: self.probes.works(Part::Nvidia),
            xids: self.probes.works(Part::Xids),
            jobs: self.is_tracing(),
            ..Coverage::default()
        };
        trace.coverage =
            Coverage { api: trace.coverage.api, ..std::mem::replace(&mut self.coverage, from_now) };
        // A second scheduler that has appeared was there for a part of this interval.
        trace.coverage.only_amdgpu |= from_now.only_amdgpu;
        trace.coverage.without_amdgpu |= from_now.without_amdgpu;
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        Ok(trace)
    }

    fn read_maps(&mut self, procfs: &Procfs) -> io::Result<Trace> {
        let has_intel = self.probes.works(Part::I915Totals) || self.probes.works(Part::XeTotals);
        let closures = if has_intel { self.closed_clients.read()? } else { Closures::default() };
        // Before the maps, so that the rescue of each skipped run is in the maps.
        let skipped = self.probes.skipped(&self.ebpf);
        let threads =
            self.api.iter().flatten().next().map(Api::entries).transpose()?.unwrap_or_default();
        let threads_ns = monotonic_ns();
        let contents = self.maps.read(|fence| sweep(&mut self.ebpf, fence))?;
        self.find_libraries(&contents.files, procfs);
        if self.probes.works(Part::Scheduler) {
            self.maps.set_last_read(contents.now_ns)?;
        }
        let loss = self.losses.advance(&skipped, contents.mishaps);

        let mut roster = Roster::new(&contents, procfs.shows_host_pids());
        let exits_unsure = loss.maybe_exits || !self.probes.works(Part::Core);
        for entry in roster.entries_mut().filter(|entry| exits_unsure || entry.untracked) {
            let process = &mut entry.reading;
            process.exited |= !process.id.outside && !procfs.is_alive(process.id);
        }
        let changes = self.tally.changes(&contents);
        self.forget_the_finished(&contents, &roster, &changes, &closures.awaited);
        let (mut api, mut coverage) = (Vec::new(), Coverage::default());
        if let Some(Ok(own)) = &mut self.api {
            if !(self.probes.works(Part::Nvidia) || self.probes.works(Part::Kfd)) {
                own.poll(&mut self.ebpf, procfs);
            }
            (api, coverage.api) = own.read(&threads, threads_ns, &roster, procfs);
        }
        let xids = if self.probes.works(Part::Xids) { self.maps.xids.drain()? } else { Vec::new() };
        let (timeline, mut events) = match &mut self.events {
            Some(events) if self.layout.tracing != 0 => events.timeline(&contents, &roster, procfs),
            _ => Default::default(),
        };
        events.extend(xids.iter().map(|(_, xid)| Event {
            device: text(&xid.device),
            kind: EventKind::xid(Some(xid.code)),
        }));
        let closed_clients = closures.reported.iter();
        Ok(Trace {
            closed_clients: closed_clients
                .map(|client| (roster.id_of(&client.process), closed::last_fdinfo(client)))
                .collect(),
            cycles_a_second: self.closed_clients.cycles_a_second.clone(),
            api,
            coverage,
            lost_events: loss.events,
            timeline,
            events,
            ..roster.into_trace(&contents, changes)
        })
    }

    /// An exited process's jobs run on, so it stays until it has been quiet for
    /// a whole interval. When room runs short, the living who are quiet go too.
    fn forget_the_finished(
        &mut self,
        contents: &Contents,
        roster: &Roster,
        changes: &[Change],
        awaited: &[ProcessKey],
    ) {
        let active: HashSet<_> = changes.iter().map(|change| change.key).collect();
        let crowded = contents.usages.len() > MAX_USAGES as usize / 2;
        let mut processes: HashSet<_> = contents.files.iter().map(|(key, _)| key.process).collect();
        processes.extend(awaited);
        let mut rings = HashSet::new();
        for (key, usage) in &contents.usages {
            let ended = key.process == ProcessKey::UNKNOWN || roster.has_exited(&key.process);
            if (ended || crowded) && !active.contains(key) && usage.device[0] != 0 {
                self.maps.usages.remove(&key.digest());
                self.tally.forget(key);
            } else {
                processes.insert(key.process);
                rings.insert(key.ring);
            }
        }
        for (key, _) in &contents.processes {
            if roster.has_exited(key) && !processes.contains(key) {
                self.maps.processes.remove(key);
            }
        }
        // A ring that shares hardware stays. If it became busy just as it was removed,
        // that hardware would count it as busy for ever.
        for (address, ring) in &contents.rings {
            if !rings.contains(address) && ring.hardware == 0 {
                self.maps.rings.remove(address);
            }
        }
    }
}

/// Returns whether the job was gone, and has now been forgotten.
fn sweep(ebpf: &mut Ebpf, fence: u64) -> bool {
    let mut run = |name: &str| {
        let program: &mut RawTracePoint = ebpf.program_mut(name)?.try_into().ok()?;
        if program.fd().is_err() {
            program.load().inspect_err(|error| log::error!("{error}")).ok()?;
        }
        let mut options = RawTracePointRunOptions::default();
        options.args[0] = fence;
        program.test_run(options).ok().map(|result| result.return_value)
    };
    run("job_is_over") == Some(1) && run("job_sweep") == Some(1)
}

fn failure(cause: String) -> Check {
    let lost = "without it, short-lived processes, job counts and waits are missing";
    Check::failed("ebpf", format!("{cause}; {lost}"))
}

/// Reading the kernel's BTF takes more memory than all the rest of otop.
fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn is_privileged() -> bool {
    use rustix::thread::CapabilitySet as Set;
    rustix::thread::capabilities(None).is_ok_and(|sets| {
        sets.effective.contains(Set::SYS_ADMIN) || sets.effective.contains(Set::BPF | Set::PERFMON)
    })
}

fn is_locked_down() -> bool {
    let modes = read_text(Path::new("/sys/kernel/security/lockdown"));
    modes.is_ok_and(|modes| modes.contains("[confidentiality]"))
}

fn in_shifted_time_namespace() -> bool {
    let offsets = read_text(Path::new("/proc/self/timens_offsets")).unwrap_or_default();
    offsets.split_whitespace().any(|word| word.parse().is_ok_and(|offset: i64| offset != 0))
}

/// A NUL-terminated name from the kernel.
fn text(bytes: &[u8]) -> Text {
    let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).into()
}
