//! Works out each process's load on a GPU.
//!
//! NVIDIA's driver measures the load of each process now and then, and keeps the results in a
//! buffer. In this file, a "sample" is one such result, and not one of otop's samples. At each
//! tick, otop fetches the new samples and averages them for each process. The first fetch returns
//! the backlog from before otop started, which is thrown away.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessUtilizationSample as LoadSample;

use super::processes::{Contexts, retry_if_outgrown};
use super::supported_calls::SupportedCalls;
use super::{DECODER_ENGINE, ENCODER_ENGINE, SM_ENGINE};
use crate::sample::{Kind, Text};

/// NVML often gives this as the mean of loads that were all 100 %.
const FULL_LOAD_ROUNDED_UP: u32 = 101;

pub struct ProcessLoads {
    /// Only samples newer than this timestamp are fetched. It is `None` until the backlog has been
    /// skipped, and 0 if there was nothing to skip.
    cursor: Option<u64>,
    /// Whether otop is in a container. There, the samples may have the host's pids while NVML's
    /// lists of processes have the container's.
    pids_may_differ: bool,
}

impl ProcessLoads {
    pub fn new(in_host_namespace: bool) -> Self {
        Self { cursor: None, pids_may_differ: !in_host_namespace }
    }

    /// Gives each context its mean load since the previous call. A context whose load cannot be
    /// known gets none. `gpu_is_idle` says that all of the GPU's engines report no load.
    pub fn add_to(
        &mut self,
        contexts: &mut Contexts,
        device: &Device,
        calls: &mut SupportedCalls,
        gpu_is_idle: bool,
    ) {
        if contexts.is_empty() {
            // A process that appears later has no samples in the backlog, so none need be skipped.
            self.cursor.get_or_insert(0);
            return;
        }
        let since = self.cursor;
        let Some(samples) = calls.attempt(|| samples_since(device, since)) else { return };
        let newest = newest_usable_time(&samples, contexts);
        self.cursor = Some(newest.or(since).unwrap_or(0));
        let is_backlog = since.is_none();
        if is_backlog {
            return;
        }

        // A process without a sample usually had no load. On a busy GPU, there are two cases in
        // which that cannot be assumed: the driver gave no samples at all, or the process's samples
        // may be there under another pid.
        let has_unlisted_pids = samples.iter().any(|sample| !contexts.contains_key(&sample.pid));
        let may_lack_samples = samples.is_empty() || (self.pids_may_differ && has_unlisted_pids);
        let unsampled_means_idle = gpu_is_idle || !may_lack_samples;

        for (&pid, context) in contexts {
            let own_samples = samples.iter().filter(|sample| sample.pid == pid);
            let sum = LoadSum::of(own_samples.clone().filter(|sample| is_plausible(sample)));
            // Under NVIDIA's Multi-Process Service (MPS), a server submits the work of other
            // processes and is charged their load. Those processes have no samples even when they
            // are busy.
            let is_idle =
                unsampled_means_idle && own_samples.count() == 0 && context.kind != Kind::Mps;
            if sum.samples > 0 || is_idle {
                context.sampled_percent = Some(sum.mean_by_engine());
            }
        }
    }
}

fn samples_since(device: &Device, since: Option<u64>) -> Result<Vec<LoadSample>, NvmlError> {
    let mut samples = match retry_if_outgrown(|| device.process_utilization_stats(since)) {
        // This is how NVML says that there are no new samples.
        Err(NvmlError::NotFound) => Vec::new(),
        result => result?,
    };
    samples.retain(|sample| sample.timestamp > since.unwrap_or(0));
    Ok(samples)
}

/// The time of the newest plausible sample whose process is in `contexts`. The cursor moves only
/// this far, so any later samples are fetched again at the next tick.
fn newest_usable_time(samples: &[LoadSample], contexts: &Contexts) -> Option<u64> {
    samples
        .iter()
        .filter(|sample| is_plausible(sample) && contexts.contains_key(&sample.pid))
        .map(|sample| sample.timestamp)
        .max()
}

fn is_plausible(sample: &LoadSample) -> bool {
    let loads = [sample.sm_util, sample.enc_util, sample.dec_util];
    loads.iter().all(|&load| load <= FULL_LOAD_ROUNDED_UP)
}

/// The sum of one process's samples, in percent.
#[derive(Default)]
struct LoadSum {
    samples: u32,
    sm: u32,
    encoder: u32,
    decoder: u32,
}

impl LoadSum {
    fn of<'a>(samples: impl Iterator<Item = &'a LoadSample>) -> Self {
        let mut sum = Self::default();
        for sample in samples {
            sum.samples += 1;
            sum.sm += sample.sm_util.min(100);
            sum.encoder += sample.enc_util.min(100);
            sum.decoder += sample.dec_util.min(100);
        }
        sum
    }

    /// Without samples, each mean is zero.
    fn mean_by_engine(&self) -> BTreeMap<Text, f64> {
        let mean = |sum: u32| f64::from(sum) / f64::from(self.samples.max(1));
        BTreeMap::from([
            (SM_ENGINE.into(), mean(self.sm)),
            (ENCODER_ENGINE.into(), mean(self.encoder)),
            (DECODER_ENGINE.into(), mean(self.decoder)),
        ])
    }
}
