//! The instances of a GPU that is split by MIG.

use std::collections::BTreeMap;

use nvml_wrapper::Device;

use super::activity::Activity;
use super::calls::{self, Calls};
use crate::sample::{Instance, Text};

#[derive(Default)]
pub struct Mig<'nvml> {
    pub enabled: bool,
    pub instances: Vec<(Device<'nvml>, Instance)>,
    /// By GPU instance, which its compute instances share.
    activity: BTreeMap<u32, Activity<'nvml>>,
}

impl<'nvml> Mig<'nvml> {
    /// Instances are made and destroyed while the GPU runs.
    pub fn find(&mut self, gpu: &Device<'nvml>, calls: &mut Calls) {
        let enabled = calls.ask(|| gpu.mig_mode()).is_some_and(|mode| mode.current == 1);
        if std::mem::replace(&mut self.enabled, enabled) != enabled {
            // What the GPU supports has changed with the mode.
            *calls = Calls::default();
        }
        let slots = enabled.then(|| calls.ask(|| gpu.mig_device_count())).flatten().unwrap_or(0);
        let instance = |device: Device<'nvml>| {
            let [gpu_instance, compute_instance] = calls::instance_ids(&device);
            let (name, uuid) =
                (device.name().ok().map(Text::from), device.uuid().ok().map(Text::from));
            (device, Instance { gpu_instance, compute_instance, name, uuid, ..Instance::default() })
        };
        self.instances = (0..slots)
            .filter_map(|slot| gpu.mig_device_by_index(slot).ok())
            .map(instance)
            .collect();
        self.activity.retain(|&id, _| {
            self.instances.iter().any(|(_, found)| found.gpu_instance == Some(id))
        });
    }

    pub fn read(&mut self, gpu: &Device<'nvml>, has_gpm: bool) -> Vec<Instance> {
        let read = |(device, instance): &(Device, Instance)| {
            let mut instance = instance.clone();
            (instance.memory_used_bytes, instance.memory_total_bytes) =
                calls::memory(device).ok().unzip();
            if let Some(id) = instance.gpu_instance.filter(|_| has_gpm) {
                (instance.sm_active_percent, instance.tensor_active_percent) =
                    self.activity.entry(id).or_default().advance(|| gpu.gpm_mig_sample(id).ok());
            }
            instance
        };
        self.instances.iter().map(read).collect()
    }
}
