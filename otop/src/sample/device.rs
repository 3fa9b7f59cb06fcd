//! What a device reports about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Text;

/// This stands for a device's id where the kernel's events do not say which device it is.
pub const UNKNOWN_DEVICE: &str = "unknown";

/// One device at one tick.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceReading {
    /// The PCI address, or the platform device's name.
    pub id: Text,
    pub driver: Option<Text>,
    /// A trace names no driver. This is the driver that the names of the rings point to.
    pub resembles: Option<Text>,
    pub name: Option<Text>,
    pub state: State,
    /// It has no memory of its own to speak of, and works from the system's.
    pub integrated: bool,
    /// The figures come from NVIDIA's library, and not from sysfs.
    pub from_nvml: bool,
    /// The N of its `/dev/nvidiaN`.
    #[serde(skip)]
    pub minor: Option<u32>,
    /// When the figures were read.
    pub read_ns: u64,
    /// The hardware's own figure for its load, at that moment.
    pub load_percent: Option<f64>,
    /// The hardware's own figure for the load of each engine.
    pub sampled_percent: BTreeMap<Text, f64>,
    /// The most that it can plausibly draw. If its energy counter says more, that has jumped.
    pub power_ceiling_watts: Option<f64>,
    /// How many separate units an engine has, where sysfs says so.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engine_units: BTreeMap<Text, u64>,
    pub sensors: Sensors,
}

/// Whether a device is awake and answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    #[default]
    Active,
    /// It is idle, and otop leaves it unread so that it can suspend.
    Dozing,
    Suspended,
    /// Its driver has stopped answering.
    Stale,
    /// It fell off the bus.
    Lost,
}

/// A figure is `None` if the device does not report it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sensors {
    pub uuid: Option<Text>,
    pub driver_version: Option<Text>,
    pub cuda_version: Option<Text>,
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    /// System memory that is mapped for the GPU.
    pub gtt_used_bytes: Option<u64>,
    pub gtt_total_bytes: Option<u64>,
    /// The memory controller's load.
    pub memory_busy_percent: Option<f64>,
    pub encoder_percent: Option<f64>,
    pub decoder_percent: Option<f64>,
    /// The video load of hardware that does not tell encoding from decoding.
    pub video_percent: Option<f64>,
    pub sm_active_percent: Option<f64>,
    pub tensor_active_percent: Option<f64>,
    pub temperature_celsius: Option<f64>,
    /// Every temperature, by the name of its sensor.
    pub temperatures_celsius: BTreeMap<Text, f64>,
    pub power_watts: Option<f64>,
    /// The power of an APU's whole chip, CPU included.
    pub socket_power_watts: Option<f64>,
    pub power_limit_watts: Option<f64>,
    /// The energy used since the driver started to count.
    pub energy_joules: Option<f64>,
    pub fan_rpm: Option<u64>,
    pub fan_percent: Option<f64>,
    pub core_clock_mhz: Option<u64>,
    pub core_clock_max_mhz: Option<u64>,
    pub memory_clock_mhz: Option<u64>,
    pub memory_clock_max_mhz: Option<u64>,
    pub pcie_generation: Option<u64>,
    pub pcie_max_generation: Option<u64>,
    pub pcie_width: Option<u64>,
    pub pcie_max_width: Option<u64>,
    pub pcie_tx_bytes_per_second: Option<u64>,
    pub pcie_rx_bytes_per_second: Option<u64>,
    pub performance_state: Option<Text>,
    /// The list is empty when nothing holds the clocks down.
    pub throttle_reasons: Option<Vec<Throttle>>,
    pub ecc_corrected_errors: Option<u64>,
    pub ecc_uncorrected_errors: Option<u64>,
    /// Its MIG instances.
    pub instances: Vec<Instance>,
}

/// A reason for which the clocks are held down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Throttle {
    Power,
    Current,
    Thermal,
    /// A signal from outside the chip, such as a power brake.
    Hardware,
    /// Clocks that were set for applications, a display or a group of GPUs.
    Setting,
}

/// A part of an NVIDIA GPU that has been divided with MIG.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Instance {
    pub gpu_instance: Option<u32>,
    pub compute_instance: Option<u32>,
    pub name: Option<Text>,
    pub uuid: Option<Text>,
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub sm_active_percent: Option<f64>,
    pub tensor_active_percent: Option<f64>,
}

/// A zone of the CPU's energy counters.
#[derive(Clone, Debug, Default)]
pub struct RailReading {
    /// For example `package-0`, `package-0/dram` or `psys`.
    pub name: Text,
    pub read_ns: u64,
    pub joules: Option<f64>,
    /// The value at which the counter wraps around.
    pub range_joules: Option<f64>,
}
