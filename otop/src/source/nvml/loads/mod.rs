//! Works out the load of a GPU and of each of its processes.
//!
//! NVIDIA's driver measures the load a few times a second, and keeps the results in a buffer. In
//! this folder, a "sample" is one such result, and not one of otop's samples. It has each engine's
//! load since the sample before, and names at most one process that was at work on that engine.
//!
//! On the GPU's thread, [`LoadReader`] turns the new samples into [`Stretch`]es of time. On the
//! sampling thread, [`LoadQueue`] hands that time out to the ticks, so that each sample counts for
//! just as long as it lasted, whatever otop's interval is.

mod device_samples;
mod process_samples;
mod queue;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;

use super::supported_calls::SupportedCalls;
use crate::sample::Sensors;
use device_samples::{DeviceSamples, NewSamples};
use process_samples::ProcessSamples;
pub use queue::LoadQueue;

/// A busy sample may name no process, if none was at work at the very moment. Its load then goes to
/// the processes that were named last, unless that was longer ago than this.
const LONGEST_UNNAMED: Duration = Duration::from_secs(5);

/// The engines whose load NVML samples. The SMs, or streaming multiprocessors, are the cores that
/// draw and compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Engine {
    Sm,
    Encoder,
    Decoder,
}

/// A load in percent for each engine of which it is known.
type Percents = BTreeMap<Engine, f64>;

/// What a GPU's thread has learnt of the load since its previous report.
#[derive(Clone, Default)]
pub struct LoadNews {
    /// The oldest comes first.
    pub stretches: Vec<Stretch>,
    /// The time from one sample to the next, or 0 if NVML does not give the GPU's samples.
    pub period_ns: u64,
    /// In the first news, when the next sample is due.
    pub next_due_ns: Option<u64>,
}

/// A span of time in which the loads count as even.
#[derive(Clone, Default)]
pub struct Stretch {
    /// It is 0 for a glance, which only tells the load at present.
    length_ns: u64,
    device: Percents,
    /// `None` if nothing is known of any process's load.
    processes: Option<ProcessLoads>,
}

/// The loads of the processes that the samples name, by the pid that the samples give.
#[derive(Clone, Default)]
struct ProcessLoads {
    by_pid: BTreeMap<u32, Percents>,
    /// The processes for which NVML gave only figures that cannot be true.
    garbled: BTreeSet<u32>,
}

/// Fetches one GPU's samples, on that GPU's thread.
#[derive(Default)]
pub struct LoadReader {
    device_samples: DeviceSamples,
    process_samples: ProcessSamples,
    /// The latest of NVML's answers that named any process, and when it came.
    last_named: Option<(Instant, ProcessLoads)>,
}

impl Engine {
    const ALL: [Self; 3] = [Self::Sm, Self::Encoder, Self::Decoder];

    fn name(self) -> &'static str {
        match self {
            Self::Sm => "sm",
            Self::Encoder => "enc",
            Self::Decoder => "dec",
        }
    }
}

impl LoadReader {
    /// `sm_percent` and `sensors` have the loads of the latest sample alone. They stand in where
    /// NVML does not give the GPU's samples.
    pub fn read(
        &mut self,
        device: &Device,
        calls: &mut SupportedCalls,
        sm_percent: Option<f64>,
        sensors: &Sensors,
        has_processes: bool,
    ) -> LoadNews {
        let mut glance = Percents::new();
        glance.extend(sm_percent.map(|percent| (Engine::Sm, percent)));
        glance.extend(sensors.encoder_percent.map(|percent| (Engine::Encoder, percent)));
        glance.extend(sensors.decoder_percent.map(|percent| (Engine::Decoder, percent)));

        match self.device_samples.fetch(device, calls) {
            Some(samples) => self.read_stretches(device, calls, &samples, glance, has_processes),
            None => self.read_glance(device, calls, glance, has_processes),
        }
    }

    /// Makes a stretch of each new sample.
    fn read_stretches(
        &mut self,
        device: &Device,
        calls: &mut SupportedCalls,
        samples: &NewSamples,
        mut percents: Percents,
        has_processes: bool,
    ) -> LoadNews {
        let mut news = LoadNews {
            stretches: Vec::new(),
            period_ns: samples.period_ns,
            next_due_ns: samples.next_due_ns,
        };
        if samples.sm_percents.is_empty() {
            return news;
        }
        self.process_samples.begin_after(samples.after_us);
        let is_busy = !is_idle(&percents) || samples.sm_percents.iter().any(|&load| load > 0.0);
        let named = if has_processes || is_busy {
            self.fetch_named(device, calls)
        } else {
            Some(ProcessLoads::default())
        };

        // Each of these calls copies the driver's whole buffer, so an idle engine is spared it.
        for (engine, sampling) in [
            (Engine::Encoder, Sampling::EncoderUtilization),
            (Engine::Decoder, Sampling::DecoderUtilization),
        ] {
            let is_in_use = percents.get(&engine).is_some_and(|&load| load > 0.0)
                || named.as_ref().is_some_and(|named| named.sum(engine) > 0.0);
            if is_in_use && let Some(mean) = samples.mean_of(device, sampling) {
                percents.insert(engine, mean);
            }
        }

        for &sm_percent in &samples.sm_percents {
            percents.insert(Engine::Sm, sm_percent);
            // The processes get all of the GPU's load, unless some of it may be a garbled one's.
            let processes = named
                .as_ref()
                .and_then(|named| named.fitted_to(&percents, named.garbled.is_empty()));
            let stretch =
                Stretch { length_ns: samples.each_ns, device: percents.clone(), processes };
            news.stretches.push(stretch);
        }
        news
    }

    fn read_glance(
        &mut self,
        device: &Device,
        calls: &mut SupportedCalls,
        percents: Percents,
        has_processes: bool,
    ) -> LoadNews {
        let mut processes = None;
        if !has_processes {
            self.process_samples.begin_after(0);
        } else if let Some(named) = self.fetch_named(device, calls) {
            // A glance covers less time than the processes' figures, so it is only their limit.
            let may_grow = false;
            processes = named.fitted_to(&percents, may_grow);
        }
        let glance = Stretch { length_ns: 0, device: percents, processes };
        LoadNews { stretches: vec![glance], ..LoadNews::default() }
    }

    /// The processes that the new samples name, or else those that were named a short while ago.
    fn fetch_named(&mut self, device: &Device, calls: &mut SupportedCalls) -> Option<ProcessLoads> {
        let named = self.process_samples.fetch(device, calls)?;
        if named.names_anybody() {
            self.last_named = Some((Instant::now(), named));
        }
        match &self.last_named {
            Some((when, named)) if when.elapsed() < LONGEST_UNNAMED => Some(named.clone()),
            _ => Some(ProcessLoads::default()),
        }
    }
}

impl ProcessLoads {
    fn sum(&self, engine: Engine) -> f64 {
        self.by_pid.values().filter_map(|percents| percents.get(&engine)).sum()
    }

    fn names_anybody(&self) -> bool {
        !self.garbled.is_empty() || Engine::ALL.into_iter().any(|engine| self.sum(engine) > 0.0)
    }

    /// Scales the loads so that on each engine they add up to the device's. Unless `may_grow`, they
    /// are only ever scaled down. Returns `None` if the device may be busy and nobody is named.
    ///
    /// NVML divides a process's load by the number of samples that name any process, and not by the
    /// number of all samples. So its figures are right only in their proportions.
    fn fitted_to(&self, device: &Percents, may_grow: bool) -> Option<Self> {
        if !self.names_anybody() && !is_idle(device) {
            return None;
        }
        let mut fitted = self.clone();
        for engine in Engine::ALL {
            let sum = self.sum(engine);
            let whole = match device.get(&engine) {
                Some(&whole) if may_grow => whole,
                Some(&whole) => whole.min(sum),
                None => sum.min(100.0),
            };
            for percents in fitted.by_pid.values_mut() {
                if let Some(percent) = percents.get_mut(&engine)
                    && sum > 0.0
                {
                    *percent *= whole / sum;
                }
            }
        }
        Some(fitted)
    }
}

fn is_idle(device: &Percents) -> bool {
    !device.is_empty() && device.values().all(|&load| load == 0.0)
}
