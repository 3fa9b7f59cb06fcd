//! Fetches NVML's figures for the processes that the samples name. For each process, NVML gives a
//! mean over the samples that are newer than a timestamp, and the time of the last that names it.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessUtilizationSample as Figures;

use super::{Engine, Percents, ProcessLoads};
use crate::source::nvml::processes::retry_if_outgrown;
use crate::source::nvml::supported_calls::SupportedCalls;

/// NVML often gives this as the mean of loads that were all 100 %.
const FULL_LOAD_ROUNDED_UP: u32 = 101;
/// At each call, NVML converts the samples' times to the wall clock anew, so they vary a little.
/// This margin keeps a sample from counting twice.
const JITTER_US: u64 = 10_000;

#[derive(Default)]
pub struct ProcessSamples {
    /// The timestamp of the newest sample that has been passed on. It is `None` while the buffer
    /// may have a backlog from before otop started.
    newest_us: Option<u64>,
}

impl ProcessSamples {
    /// Says where the backlog ends, unless that is known already.
    pub fn begin_after(&mut self, timestamp_us: u64) {
        self.newest_us.get_or_insert(timestamp_us);
    }

    /// Returns `None` if NVML does not answer, or if its answer is the backlog.
    pub fn fetch(&mut self, device: &Device, calls: &mut SupportedCalls) -> Option<ProcessLoads> {
        let is_backlog = self.newest_us.is_none();
        // A timestamp in the future would hide all samples, as after the clock has been set back.
        let now_us = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let previous_us = self.newest_us.unwrap_or(0).min(now_us);
        let all = calls.attempt(|| figures_after(device, previous_us + JITTER_US))?;

        let times_us = all.iter().map(|figures| figures.timestamp);
        self.newest_us = Some(times_us.fold(previous_us, u64::max));
        if is_backlog { None } else { Some(loads_of(&all)) }
    }
}

fn figures_after(device: &Device, timestamp_us: u64) -> Result<Vec<Figures>, NvmlError> {
    let mut all = match retry_if_outgrown(|| device.process_utilization_stats(timestamp_us)) {
        // This is how NVML says that there are no new samples.
        Err(NvmlError::NotFound) => Vec::new(),
        result => result?,
    };
    all.retain(|figures| figures.timestamp > timestamp_us);
    Ok(all)
}

fn loads_of(all: &[Figures]) -> ProcessLoads {
    let mut loads = ProcessLoads::default();
    let mut plausible: BTreeMap<u32, Vec<&Figures>> = BTreeMap::new();
    for figures in all {
        if Engine::ALL.into_iter().all(|engine| load(figures, engine) <= FULL_LOAD_ROUNDED_UP) {
            plausible.entry(figures.pid).or_default().push(figures);
        } else {
            loads.garbled.insert(figures.pid);
        }
    }
    for (pid, own) in plausible {
        loads.garbled.remove(&pid);
        loads.by_pid.insert(pid, mean_of(&own));
    }
    loads
}

fn mean_of(own: &[&Figures]) -> Percents {
    let mut percents = Percents::new();
    for engine in Engine::ALL {
        let sum: f64 = own.iter().map(|figures| f64::from(load(figures, engine).min(100))).sum();
        percents.insert(engine, sum / own.len() as f64);
    }
    percents
}

fn load(figures: &Figures, engine: Engine) -> u32 {
    match engine {
        Engine::Sm => figures.sm_util,
        Engine::Encoder => figures.enc_util,
        Engine::Decoder => figures.dec_util,
    }
}
