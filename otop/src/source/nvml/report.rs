//! The two types that pass between the sampling thread and a GPU's thread. A [`Target`] says which
//! GPU to read, and a [`GpuReport`] is the result.

use std::collections::BTreeSet;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::DRIVER;
use super::loads::LoadNews;
use super::processes::Contexts;
use crate::sample::{DeviceReading, Event, State, Text};

/// The way in which NVML is asked for a GPU.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// By its place in NVML's own list.
    Index(u32),
    /// By its PCI address. Looking a GPU up in this way does not wake the other GPUs.
    Address(Text),
}

#[derive(Clone, Default)]
pub struct GpuReport {
    pub device: DeviceReading,
    pub contexts: Contexts,
    /// The processes that have just left the GPU. They are kept until their last work is counted.
    pub former_contexts: Contexts,
    /// The pids of the processes that compute through NVIDIA's Multi-Process Service.
    pub mps_users: BTreeSet<u32>,
    /// NVML failed to give one of its lists, so `contexts` may lack processes.
    pub lacks_processes: bool,
    /// What the loads are worked out from. `None` if the GPU has no loads at present.
    pub load_news: Option<LoadNews>,
    pub events: Vec<Event>,
    /// otop is not allowed to see this GPU, so it is left out of the sample.
    pub is_forbidden: bool,
}

impl Target {
    pub fn find<'nvml>(&self, nvml: &'nvml Nvml) -> Result<Device<'nvml>, NvmlError> {
        match self {
            Self::Index(index) => nvml.device_by_index(*index),
            Self::Address(address) => nvml.device_by_pci_bus_id(&**address),
        }
    }
}

impl GpuReport {
    /// An empty report, for a GPU that NVML has not described yet. A GPU that is known only by its
    /// index gets a stand-in id, such as `nvidia-0`.
    pub fn unnamed(target: &Target) -> Self {
        match target {
            Target::Index(index) => {
                let mut report = Self::empty(format!("nvidia-{index}").into());
                report.device.nvml_index = Some(*index);
                report
            }
            Target::Address(address) => Self::empty(address.clone()),
        }
    }

    /// Keeps only what identifies the GPU, for when its figures can no longer be trusted.
    pub fn without_figures(&self, state: State) -> Self {
        let mut report = Self::empty(self.device.id.clone());
        report.device.state = state;
        report.device.nvml_index = self.device.nvml_index;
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
