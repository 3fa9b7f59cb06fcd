//! The tracer's state, its start, and the attaching of probes as their modules appear.

mod checks;
mod reading;

use std::time::Duration;

use aya::Ebpf;
use aya_log::EbpfLogger;
use otop_common::layout::Layout;

use super::api::ApiTracer;
use super::catalogue::{ATTACH_ORDER, Part, tracing_probes};
use super::closed::ClosedClients;
use super::events::Events;
use super::kernel_types::KernelTypes;
use super::losses::Losses;
use super::maps::Maps;
use super::offsets::{self, Preemption};
use super::probes::Probes;
use super::schedulers::Scheduler;
use super::usage_deltas::UsageDeltas;
use super::{STALE_OBJECT, loader};
use crate::sample::{Coverage, Submitter};
use crate::source::process::Procfs;
use crate::source::{Check, Options};
use checks::failure;

const SETTLE_STEP: Duration = Duration::from_millis(50);
const MOST_SETTLE_STEPS: usize = 10;

/// The loaded eBPF object and its probes. Dropping it detaches them all.
pub struct Tracer {
    ebpf: Ebpf,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    maps: Maps,
    /// The programs see a change to this only after [`Self::publish_layout`].
    layout: Layout,
    types: KernelTypes,
    preemption: Preemption,
    probes: Probes,
    closed_clients: ClosedClients,
    usage_deltas: UsageDeltas,
    /// `None` if there is no buffer for single events.
    events: Option<Events>,
    /// `None` unless `--cuda` was given. An error says why its probes did not start.
    api: Option<Result<ApiTracer, String>>,
    losses: Losses,
    /// What has been watched for the whole time since the previous tick.
    coverage: Coverage,
    /// Whether the probes that find new clients have been attached since the previous tick.
    finds_clients: bool,
}

impl Tracer {
    pub fn start(procfs: &Procfs, options: &Options) -> Result<Self, Check> {
        let mut tracer = Self::load(procfs, options).map_err(failure)?;
        tracer.attach_pending().map_err(failure)?;
        if options.cuda {
            tracer.api = Some(ApiTracer::start(&mut tracer.ebpf, procfs));
        }
        tracer.trace_jobs(!options.jobs_on_demand)?;
        tracer.settle(procfs)?;
        Ok(tracer)
    }

    fn load(procfs: &Procfs, options: &Options) -> Result<Self, String> {
        loader::check_environment()?;
        let types = KernelTypes::default();
        let (core, preemption) = offsets::core(&types)?;
        let layout = Layout {
            core,
            arm64: cfg!(target_arch = "aarch64").into(),
            pid_namespace: procfs.pid_namespace,
            ..Layout::default()
        };
        let mut ebpf = loader::load(options, preemption)?;
        // The programs refer to the maps for events even when they do not use them. Without a
        // buffer, those maps are therefore left in `ebpf`, which keeps them open.
        let events = match options.event_buffer_bytes {
            Some(_) => Some(Events::take(&mut ebpf)?),
            None => None,
        };
        Ok(Self {
            events,
            logger: EbpfLogger::init(&mut ebpf).ok(),
            maps: Maps::take(&mut ebpf).ok_or(STALE_OBJECT)?,
            closed_clients: ClosedClients::take(&mut ebpf).ok_or(STALE_OBJECT)?,
            ebpf,
            api: None,
            types,
            layout,
            preemption,
            probes: Probes::new(preemption),
            usage_deltas: UsageDeltas::default(),
            losses: Losses::default(),
            coverage: Coverage::default(),
            finds_clients: false,
        })
    }

    /// Gives the jobs that were queued before the probes a moment to end, since nothing can tell
    /// whose they are.
    fn settle(&mut self, procfs: &Procfs) -> Result<(), Check> {
        if !self.probes.works(Part::Scheduler) {
            return Ok(());
        }
        for _ in 0..MOST_SETTLE_STEPS {
            std::thread::sleep(SETTLE_STEP);
            let rings = self.read(procfs)?.rings;
            if rings.iter().all(|ring| ring.submitter != Submitter::Unknown) {
                break;
            }
        }
        Ok(())
    }

    /// Attaches to the modules that have been loaded since the previous call. Returns whether
    /// every client that is new since then will be in the next [`read`](Self::read).
    pub fn refresh(&mut self) -> Result<bool, Check> {
        self.attach_pending().map_err(failure)?;
        let found_all_clients = self.finds_clients;
        // Without DRM there are no clients to miss.
        self.finds_clients = self.probes.works(Part::Drm) || self.probes.is_off(Part::Drm);
        Ok(found_all_clients)
    }

    fn attach_pending(&mut self) -> Result<(), String> {
        for part in self.probes.take_pending() {
            let offsets_found = self.find_offsets(part);
            self.publish_layout()?;
            self.probes.attach(&mut self.ebpf, part, &offsets_found);
            if self.is_tracing() {
                self.start_tracing(part)?;
            }
            if part == Part::Drm {
                // A client may have been opened before these probes were attached.
                self.finds_clients = false;
            }
            if part == Part::Scheduler && self.probes.works(part) {
                self.maps.start_scheduler_probes().map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }

    /// Adds the offsets that a part's permanent probes need to the layout.
    fn find_offsets(&mut self, part: Part) -> Result<(), String> {
        let types = &self.types;
        let layout = &mut self.layout;
        match part {
            Part::Drm => layout.drm = offsets::drm(types)?,
            Part::Scheduler => {
                let scheduler = Scheduler::reachable();
                self.probes.scheduler = scheduler;
                layout.scheduler = offsets::scheduler(types, scheduler, self.preemption)?;
                self.probes.fences_name_their_client = layout.scheduler.fence_client != 0;
            }
            Part::UserQueues => layout.requests = offsets::user_queues(types, layout.requests)?,
            Part::I915 => layout.requests = offsets::i915_requests(types, layout.requests)?,
            Part::I915Totals => layout.i915_clients = offsets::i915_clients(types)?,
            Part::Xe => layout.requests = offsets::xe_jobs(types, layout.requests)?,
            Part::XeTotals => layout.xe_clients = offsets::xe_clients(types)?,
            Part::Core | Part::Amdgpu | Part::Kfd | Part::Nvidia | Part::Xids => {}
        }
        Ok(())
    }

    fn publish_layout(&mut self) -> Result<(), String> {
        self.maps.set_layout(self.layout).map_err(|error| error.to_string())
    }

    /// Whether the probes report single events, and not only totals.
    pub fn is_tracing(&self) -> bool {
        self.layout.tracing != 0
    }

    /// Starts or stops the single events. It does nothing if there is no buffer for them.
    pub fn trace_jobs(&mut self, wanted: bool) -> Result<(), Check> {
        if wanted == self.is_tracing() {
            return Ok(());
        }
        let Some(events) = &mut self.events else { return Ok(()) };
        events.forget();
        self.coverage.jobs = false;
        self.layout.tracing = wanted.into();
        self.probes.stop_tracing();
        if wanted {
            for part in ATTACH_ORDER {
                self.start_tracing(part).map_err(failure)?;
            }
        }
        self.publish_layout().map_err(failure)
    }

    /// Attaches a part's tracing probes, provided that its permanent ones work.
    fn start_tracing(&mut self, part: Part) -> Result<(), String> {
        if tracing_probes(part).next().is_none() || !self.probes.works(part) {
            return Ok(());
        }
        let offsets_found = self.find_fence_offsets();
        let has_move_offsets = self.layout.moves.drm != 0;
        if part == Part::Amdgpu && !has_move_offsets {
            // Without these offsets an eviction is still seen, but not its device or its size.
            self.layout.moves = offsets::moves(&self.types).unwrap_or_default();
        }
        self.publish_layout()?;
        self.probes.start_tracing(&mut self.ebpf, part, &offsets_found);
        Ok(())
    }

    /// Adds the offsets in a fence to the layout, unless they are there already.
    fn find_fence_offsets(&mut self) -> Result<(), String> {
        if self.layout.fences.id == 0 {
            self.layout.fences = offsets::fences(&self.types)?;
        }
        Ok(())
    }
}
