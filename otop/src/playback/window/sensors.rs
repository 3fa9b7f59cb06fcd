//! A device's readings over several blocks.
//!
//! A reading that says how much is going on, such as power or a load, stands only for its own block.
//! Over several blocks it is their mean. A reading that says how things stand, such as memory or a
//! temperature, is left as the last block has it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::mean::WeightedMean;
use crate::model::numbers::round_to_thousandths;
use crate::sample::{Instance, Sensors, Throttle};

/// Each mean is over the blocks that have the reading.
#[derive(Default)]
pub struct SensorMeans {
    power_watts: WeightedMean,
    socket_power_watts: WeightedMean,
    memory_busy_percent: WeightedMean,
    encoder_percent: WeightedMean,
    decoder_percent: WeightedMean,
    video_percent: WeightedMean,
    sm_active_percent: WeightedMean,
    tensor_active_percent: WeightedMean,
    pcie_tx_bytes_per_second: WeightedMean,
    pcie_rx_bytes_per_second: WeightedMean,
    nvlink_tx_bytes_per_second: WeightedMean,
    nvlink_rx_bytes_per_second: WeightedMean,
    /// Every reason that held at any time.
    throttle_reasons: Option<BTreeSet<Throttle>>,
    /// By the number of the GPU instance, which is what NVIDIA measures.
    instances: BTreeMap<Option<u32>, InstanceMeans>,
}

#[derive(Default)]
struct InstanceMeans {
    sm_active_percent: WeightedMean,
    tensor_active_percent: WeightedMean,
}

impl SensorMeans {
    pub fn add(&mut self, sensors: &Sensors, length_ns: u64) {
        let add = |mean: &mut WeightedMean, reading: Option<f64>| {
            if let Some(reading) = reading {
                mean.add(reading, length_ns);
            }
        };
        add(&mut self.power_watts, sensors.power_watts);
        add(&mut self.socket_power_watts, sensors.socket_power_watts);
        add(&mut self.memory_busy_percent, sensors.memory_busy_percent);
        add(&mut self.encoder_percent, sensors.encoder_percent);
        add(&mut self.decoder_percent, sensors.decoder_percent);
        add(&mut self.video_percent, sensors.video_percent);
        add(&mut self.sm_active_percent, sensors.sm_active_percent);
        add(&mut self.tensor_active_percent, sensors.tensor_active_percent);
        let real = |bytes: Option<u64>| bytes.map(|bytes| bytes as f64);
        add(&mut self.pcie_tx_bytes_per_second, real(sensors.pcie_tx_bytes_per_second));
        add(&mut self.pcie_rx_bytes_per_second, real(sensors.pcie_rx_bytes_per_second));
        add(&mut self.nvlink_tx_bytes_per_second, real(sensors.nvlink_tx_bytes_per_second));
        add(&mut self.nvlink_rx_bytes_per_second, real(sensors.nvlink_rx_bytes_per_second));
        if let Some(reasons) = &sensors.throttle_reasons {
            self.throttle_reasons.get_or_insert_default().extend(reasons);
        }
        for instance in &sensors.instances {
            let means = self.instances.entry(instance.gpu_instance).or_default();
            add(&mut means.sm_active_percent, instance.sm_active_percent);
            add(&mut means.tensor_active_percent, instance.tensor_active_percent);
        }
    }

    pub fn write_to(&self, sensors: &mut Sensors) {
        sensors.power_watts = rounded(&self.power_watts);
        sensors.socket_power_watts = rounded(&self.socket_power_watts);
        sensors.memory_busy_percent = rounded(&self.memory_busy_percent);
        sensors.encoder_percent = rounded(&self.encoder_percent);
        sensors.decoder_percent = rounded(&self.decoder_percent);
        sensors.video_percent = rounded(&self.video_percent);
        sensors.sm_active_percent = rounded(&self.sm_active_percent);
        sensors.tensor_active_percent = rounded(&self.tensor_active_percent);
        sensors.pcie_tx_bytes_per_second = whole(&self.pcie_tx_bytes_per_second);
        sensors.pcie_rx_bytes_per_second = whole(&self.pcie_rx_bytes_per_second);
        sensors.nvlink_tx_bytes_per_second = whole(&self.nvlink_tx_bytes_per_second);
        sensors.nvlink_rx_bytes_per_second = whole(&self.nvlink_rx_bytes_per_second);
        if let Some(reasons) = &self.throttle_reasons {
            sensors.throttle_reasons = Some(reasons.iter().copied().collect());
        }
        for instance in &mut sensors.instances {
            if let Some(means) = self.instances.get(&instance.gpu_instance) {
                means.write_to(instance);
            }
        }
    }
}

impl InstanceMeans {
    fn write_to(&self, instance: &mut Instance) {
        instance.sm_active_percent = rounded(&self.sm_active_percent);
        instance.tensor_active_percent = rounded(&self.tensor_active_percent);
    }
}

fn rounded(mean: &WeightedMean) -> Option<f64> {
    mean.mean().map(round_to_thousandths)
}

fn whole(mean: &WeightedMean) -> Option<u64> {
    mean.mean().map(|value| value.round() as u64)
}
