//! What the history keeps of a device for each tick.

use super::Stack;
use crate::model::{Device, Snapshot};

/// A device's figures in one tick. The default is a blank tick, of which nothing is known.
#[derive(Clone, Copy, Default)]
pub struct Tick {
    pub load: Option<Stack>,
    pub memory_bytes: Option<f32>,
    pub watts: Option<f32>,
    pub celsius: Option<f32>,
    pub core_mhz: Option<f32>,
    pub memory_mhz: Option<f32>,
    pub sm_percent: Option<f32>,
    pub tensor_percent: Option<f32>,
    // These four are in bytes a second.
    pub pcie_received: Option<f32>,
    pub pcie_sent: Option<f32>,
    pub nvlink_received: Option<f32>,
    pub nvlink_sent: Option<f32>,
}

impl Tick {
    pub fn new(device: &Device, snapshot: &Snapshot, load: Option<Stack>) -> Self {
        let sensors = &device.sensors;
        let whole = |value: Option<u64>| value.map(|value| value as f32);
        let real = |value: Option<f64>| value.map(|value| value as f32);
        Self {
            load,
            memory_bytes: whole(memory_used(device, snapshot)),
            watts: real(sensors.power_watts.or(sensors.socket_power_watts)),
            celsius: real(sensors.temperature_celsius),
            core_mhz: whole(sensors.core_clock_mhz),
            memory_mhz: whole(sensors.memory_clock_mhz),
            sm_percent: real(sensors.sm_active_percent),
            tensor_percent: real(sensors.tensor_active_percent),
            pcie_received: whole(sensors.pcie_rx_bytes_per_second),
            pcie_sent: whole(sensors.pcie_tx_bytes_per_second),
            nvlink_received: whole(sensors.nvlink_rx_bytes_per_second),
            nvlink_sent: whole(sensors.nvlink_tx_bytes_per_second),
        }
    }
}

/// The memory in use, as the device reports it. If the device does not, the sum over its processes
/// serves as an estimate.
pub fn memory_used(device: &Device, snapshot: &Snapshot) -> Option<u64> {
    if let Some(bytes) = device.sensors.memory_used_bytes {
        return Some(bytes);
    }
    let processes = snapshot.processes.iter().filter(|process| process.device == device.id);
    processes.filter_map(|process| process.memory_bytes).reduce(u64::saturating_add)
}
