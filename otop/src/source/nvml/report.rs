//! How a GPU is named to NVML, and what its thread answers at each tick.

use super::DRIVER;
use super::processes::Contexts;
use crate::sample::{DeviceReading, Event, State, Text};

/// The way in which NVML is asked for a GPU.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// By its place in NVML's own list.
    Index(u32),
    /// By its PCI address, which leaves the other GPUs untouched.
    Address(Text),
}

#[derive(Clone, Default)]
pub struct GpuReport {
    pub device: DeviceReading,
    pub contexts: Contexts,
    pub events: Vec<Event>,
    /// otop may not see this GPU, so it is left out of the sample.
    pub is_forbidden: bool,
}

impl GpuReport {
    /// An empty report, for a GPU that has not yet given its address or its name.
    pub fn unnamed(target: &Target) -> Self {
        match target {
            Target::Index(index) => Self::empty(format!("nvidia-{index}").into()),
            Target::Address(address) => Self::empty(address.clone()),
        }
    }

    /// Keeps only what identifies the GPU, for when its figures can no longer be trusted.
    pub fn without_figures(&self, state: State) -> Self {
        let mut report = Self::empty(self.device.id.clone());
        report.device.state = state;
        report.device.name = self.device.name.clone();
        report.device.sensors.uuid = self.device.sensors.uuid.clone();
        report
    }

    fn empty(id: Text) -> Self {
        let device = DeviceReading {
            id,
            driver: Some(DRIVER.into()),
            from_nvml: true,
            ..DeviceReading::default()
        };
        Self { device, ..Self::default() }
    }
}
