//! The processes on a GPU, and NVML's samples of their load.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::{ProcessInfo, ProcessUtilizationSample};

use super::calls::{Calls, is_missing};
use super::gpu::ENGINES;
use crate::sample::{ContextReading, Kind};

/// A list can outgrow its buffer between the call that sizes it and the one that fills it.
const ATTEMPTS: usize = 3;

/// By pid.
pub type Contexts = BTreeMap<u32, ContextReading>;
type List = Result<Vec<ProcessInfo>, NvmlError>;

/// These drivers write longer entries than their newest calls promise.
pub fn overruns_lists(driver_version: &str) -> bool {
    let mut parts = driver_version.split('.').map(|part| part.parse::<u32>().ok());
    matches!((parts.next(), parts.next()), (Some(Some(535)), Some(Some(43..=86))))
}

fn retried<T>(call: impl Fn() -> Result<T, NvmlError>) -> Result<T, NvmlError> {
    let fits = |result: &Result<T, _>| !matches!(result, Err(NvmlError::InsufficientSize(_)));
    std::iter::repeat_with(&call).take(ATTEMPTS - 1).find(fits).unwrap_or_else(call)
}

fn newest(avoid_v3: bool, v3: impl Fn() -> List, v2: impl Fn() -> List) -> List {
    match (!avoid_v3).then(|| retried(v3)) {
        Some(result) if !result.as_ref().is_err_and(is_missing) => result,
        _ => retried(v2),
    }
}

/// NVML's three lists as one. `None` if it gave none of them.
pub fn list(device: &Device, calls: &mut Calls, avoid_v3: bool) -> Option<Contexts> {
    let compute = calls.ask(|| {
        newest(
            avoid_v3,
            || device.running_compute_processes(),
            || device.running_compute_processes_v2(),
        )
    });
    let graphics = calls.ask(|| {
        newest(
            avoid_v3,
            || device.running_graphics_processes(),
            || device.running_graphics_processes_v2(),
        )
    });
    let mps = if avoid_v3 {
        None
    } else {
        calls.ask(|| retried(|| device.mps_running_compute_processes()))
    };
    compute.as_ref().or(graphics.as_ref())?;

    let mut contexts = Contexts::new();
    for (kind, list) in [(Kind::Compute, compute), (Kind::Graphics, graphics), (Kind::Mps, mps)] {
        for process in list.unwrap_or_default() {
            let context = contexts
                .entry(process.pid)
                .or_insert_with(|| ContextReading { kind, ..ContextReading::default() });
            context.kind =
                if kind == Kind::Graphics && context.kind != kind { Kind::Both } else { kind };
            context.gpu_instance = process.gpu_instance_id;
            // Each list repeats the process's whole memory.
            if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory {
                context.memory_bytes = context.memory_bytes.max(Some(bytes));
            }
        }
    }
    Some(contexts)
}

#[derive(Default)]
pub struct Sampler {
    /// The newest sample's time. `None` until the driver's backlog has been passed.
    cursor: Option<u64>,
    /// In a container, samples may have the host's pids where lists do not.
    pids_may_differ: bool,
}

impl Sampler {
    pub fn new(in_host_namespace: bool) -> Self {
        Self { cursor: None, pids_may_differ: !in_host_namespace }
    }

    pub fn add_loads(
        &mut self,
        device: &Device,
        calls: &mut Calls,
        contexts: &mut Contexts,
        is_idle: bool,
    ) {
        if contexts.is_empty() {
            // All that follows is new to whoever comes next.
            self.cursor.get_or_insert(0);
            return;
        }
        let since = self.cursor;
        let fetch = || match retried(|| device.process_utilization_stats(since)) {
            Err(NvmlError::NotFound) => Ok(Vec::new()),
            result => result,
        };
        let Some(mut samples) = calls.ask(fetch) else { return };
        samples.retain(|sample| sample.timestamp > since.unwrap_or(0));
        let is_sane =
            |sample: &&ProcessUtilizationSample| loads(sample).iter().all(|&load| load <= 100);
        let of_listed =
            samples.iter().filter(is_sane).filter(|sample| contexts.contains_key(&sample.pid));
        let newest = of_listed.map(|sample| sample.timestamp).max();
        self.cursor = newest.or(since).or(Some(0));
        if since.is_none() {
            return;
        }

        // No sample means no load, unless the GPU is busy and nothing was sampled at all.
        let has_strangers = samples.iter().any(|sample| !contexts.contains_key(&sample.pid));
        let is_unsure = samples.is_empty() || (self.pids_may_differ && has_strangers);
        let absent_is_idle = is_idle || !is_unsure;
        for (&pid, context) in contexts {
            let own = || samples.iter().filter(move |sample| sample.pid == pid);
            let count = own().filter(is_sane).count();
            // An MPS client's load is put down to the server.
            if count > 0 || (absent_is_idle && own().next().is_none() && context.kind != Kind::Mps)
            {
                let sum = |engine: usize| {
                    own().filter(is_sane).map(|sample| loads(sample)[engine]).sum::<u32>()
                };
                let mean = |(engine, &name): (usize, &&str)| {
                    (name.into(), f64::from(sum(engine)) / count.max(1) as f64)
                };
                context.sampled_percent = Some(ENGINES.iter().enumerate().map(mean).collect());
            }
        }
    }
}

/// In the order of [`ENGINES`].
fn loads(sample: &ProcessUtilizationSample) -> [u32; 3] {
    [sample.sm_util, sample.enc_util, sample.dec_util]
}
