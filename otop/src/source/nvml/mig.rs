//! The instances of a GPU that is split by MIG, NVIDIA's Multi-Instance GPU.
//!
//! MIG splits a GPU into "GPU instances", each with its own memory. It splits each of those into
//! "compute instances", which share that memory. otop lists the compute instances.

use std::collections::BTreeMap;

use nvml_wrapper::Device;

use super::activity::Activity;
use super::processes::{self, ListVersion, Listing};
use super::raw_calls;
use super::supported_calls::SupportedCalls;
use crate::sample::{Instance, Text};

pub const NVML_DEVICE_MIG_ENABLE: u32 = 1;

#[derive(Default)]
pub struct Mig<'nvml> {
    pub is_enabled: bool,
    devices: Vec<MigDevice<'nvml>>,
    /// The activity of each GPU instance, by its id. The compute instances in one GPU instance all
    /// show the same figures.
    activity: BTreeMap<u32, Activity<'nvml>>,
}

/// One compute instance, which NVML treats as a device of its own.
struct MigDevice<'nvml> {
    device: Device<'nvml>,
    /// Its ids and its names, without any figures.
    identity: Instance,
}

impl<'nvml> Mig<'nvml> {
    /// Finds out whether MIG is on, and lists the instances. This has to be repeated from time to
    /// time, because instances are made and destroyed while the GPU runs.
    pub fn find_instances(&mut self, gpu: &Device<'nvml>, calls: &mut SupportedCalls) {
        let mode = calls.attempt(|| gpu.mig_mode());
        let is_enabled = mode.is_some_and(|mode| mode.current == NVML_DEVICE_MIG_ENABLE);
        if is_enabled != self.is_enabled {
            self.is_enabled = is_enabled;
            // What the GPU supports depends on the mode, so every call gets a new chance.
            *calls = SupportedCalls::default();
        }
        let slots =
            if is_enabled { calls.attempt(|| gpu.mig_device_count()).unwrap_or(0) } else { 0 };
        // NVML answers with an error for a slot that is empty.
        let devices = (0..slots).filter_map(|slot| gpu.mig_device_by_index(slot).ok());
        self.devices = devices.map(MigDevice::identify).collect();
        self.activity.retain(|&id, _| {
            self.devices.iter().any(|found| found.identity.gpu_instance == Some(id))
        });
    }

    /// Reads each instance's memory, and its activity too if the GPU `has_gpm`.
    pub fn read_instances(&mut self, gpu: &Device<'nvml>, has_gpm: bool) -> Vec<Instance> {
        let mut instances = Vec::new();
        for MigDevice { device, identity } in &self.devices {
            let mut instance = identity.clone();
            if let Ok(memory) = raw_calls::memory(device) {
                instance.memory_used_bytes = Some(memory.used_bytes);
                instance.memory_total_bytes = Some(memory.total_bytes);
            }
            if has_gpm && let Some(id) = instance.gpu_instance {
                let activity = self.activity.entry(id).or_default();
                let active = activity.advance(|| gpu.gpm_mig_sample(id).ok());
                instance.sm_active_percent = active.sm_percent;
                instance.tensor_active_percent = active.tensor_percent;
            }
            instances.push(instance);
        }
        instances
    }

    /// Asks each instance for its own processes.
    pub fn list_processes(&self, version: ListVersion) -> Listing {
        let mut all = Listing::default();
        for MigDevice { device, identity } in &self.devices {
            // An instance may answer a call that the whole GPU has turned down.
            let mut calls = SupportedCalls::default();
            let listed = processes::list(device, &mut calls, version).unwrap_or_default();
            for (pid, mut context) in listed.contexts {
                context.gpu_instance = identity.gpu_instance;
                all.contexts.insert(pid, context);
            }
            all.mps_users.extend(listed.mps_users);
            all.is_partial |= listed.is_partial;
        }
        all
    }
}

impl<'nvml> MigDevice<'nvml> {
    fn identify(device: Device<'nvml>) -> Self {
        let identity = Instance {
            gpu_instance: raw_calls::gpu_instance_id(&device),
            compute_instance: raw_calls::compute_instance_id(&device),
            name: device.name().ok().map(Text::from),
            uuid: device.uuid().ok().map(Text::from),
            ..Instance::default()
        };
        Self { device, identity }
    }
}
