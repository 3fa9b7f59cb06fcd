//! What a device reports about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{NvidiaDetails, Text};

/// The device id that is used when the kernel's events do not say which device they are about.
#[doc(hidden)]
pub const UNKNOWN_DEVICE: &str = "unknown";

/// One device at one tick.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceReading {
    /// The PCI address, or the platform device's name.
    pub id: Text,
    pub driver: Option<Text>,
    /// The driver that the names of the device's rings suggest. It is for imported traces, which
    /// name no driver.
    pub resembles: Option<Text>,
    pub name: Option<Text>,
    pub state: State,
    /// The device has little or no memory of its own, and uses the system's.
    pub integrated: bool,
    /// The figures come from NVIDIA's library, and not from sysfs.
    pub from_nvml: bool,
    /// The N of its `/dev/nvidiaN`.
    #[serde(skip)]
    pub minor: Option<u32>,
    /// Its place in NVML's list, which is the number that `nvidia-smi` shows.
    pub nvml_index: Option<u32>,
    /// The numbers that ROCm has for it, one for each partition. They need not follow the order of
    /// the PCI addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rocm_indexes: Vec<u32>,
    /// The UUID that ROCm has for it, such as `GPU-5f2a9c1e03b7d486`.
    pub rocm_uuid: Option<Text>,
    /// When the figures were read.
    pub read_ns: u64,
    /// The load that the hardware itself reported at `read_ns`.
    pub load_percent: Option<f64>,
    /// The hardware's own figure for the load of each engine.
    pub sampled_percent: BTreeMap<Text, f64>,
    /// Power that the device can plausibly draw, even if its present limit is far lower or unknown.
    /// It comes from the device's critical power or its default limit.
    pub power_ceiling_watts: Option<f64>,
    /// How many separate units an engine has, where sysfs says so.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engine_units: BTreeMap<Text, u64>,
    pub sensors: Sensors,
    /// `None` unless NVML has answered for the device.
    #[serde(skip)]
    pub details: Option<Box<NvidiaDetails>>,
}

/// Whether a device is awake and answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// It is awake and answers.
    #[default]
    Active,
    /// It is idle, and otop leaves it unread so that it can suspend.
    Dozing,
    /// The kernel has put it to sleep.
    Suspended,
    /// Its driver has not answered for 3 s.
    Stale,
    /// It fell off the bus.
    Lost,
}

impl State {
    /// Whether the device is lost, or its driver does not answer.
    pub(crate) fn is_silent(self) -> bool {
        matches!(self, Self::Stale | Self::Lost)
    }
}

/// A device's memory, temperatures, power, clocks and other readings.
///
/// A figure is `None` if the device does not report it, or reports what cannot be true.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sensors {
    /// Its unique id, which NVIDIA's driver gives.
    pub uuid: Option<Text>,
    /// The version of its driver, or of the kernel if the driver has none of its own.
    pub driver_version: Option<Text>,
    /// The newest version of CUDA that its driver supports.
    pub cuda_version: Option<Text>,
    /// The bytes of its own memory that are in use.
    pub memory_used_bytes: Option<u64>,
    /// The size of its own memory in bytes.
    pub memory_total_bytes: Option<u64>,
    /// The bytes of the system's memory that are mapped for it.
    pub gtt_used_bytes: Option<u64>,
    /// The most bytes of the system's memory that can be mapped for it.
    pub gtt_total_bytes: Option<u64>,
    /// The load of its memory controller, from 0 to 100.
    pub memory_busy_percent: Option<f64>,
    /// The load of its video encoder, from 0 to 100.
    pub encoder_percent: Option<f64>,
    /// The load of its video decoder, from 0 to 100.
    pub decoder_percent: Option<f64>,
    /// The video load from 0 to 100, on hardware that does not tell encoding from decoding.
    pub video_percent: Option<f64>,
    /// How active its multiprocessors were from 0 to 100, by NVIDIA's performance monitoring.
    pub sm_active_percent: Option<f64>,
    /// How active its tensor cores were from 0 to 100, by NVIDIA's performance monitoring.
    pub tensor_active_percent: Option<f64>,
    /// The temperature at its main sensor, in degrees Celsius.
    pub temperature_celsius: Option<f64>,
    /// Every temperature in degrees Celsius, by the name of its sensor.
    pub temperatures_celsius: BTreeMap<Text, f64>,
    /// The power that it draws, in watts. Without a sensor, it is worked out from `energy_joules`.
    pub power_watts: Option<f64>,
    /// The power of an APU's whole chip in watts, CPU included.
    pub socket_power_watts: Option<f64>,
    /// The power that it may draw, in watts. On an APU, this is the limit of the whole chip.
    pub power_limit_watts: Option<f64>,
    /// The energy in joules that it has used since the driver started to count.
    pub energy_joules: Option<f64>,
    /// The speed of its fastest fan, in revolutions per minute.
    pub fan_rpm: Option<u64>,
    /// The speed of its fan as a percentage of the nominal top speed, which a fan can exceed.
    pub fan_percent: Option<f64>,
    /// The clock of its shaders, in megahertz.
    pub core_clock_mhz: Option<u64>,
    /// The highest clock of its shaders, in megahertz.
    pub core_clock_max_mhz: Option<u64>,
    /// The clock of its memory, in megahertz.
    pub memory_clock_mhz: Option<u64>,
    /// The highest clock of its memory, in megahertz.
    pub memory_clock_max_mhz: Option<u64>,
    /// The PCIe generation at which its link runs. If the card has a PCIe switch of its own, this
    /// describes the link between the card and its slot.
    pub pcie_generation: Option<u64>,
    /// The highest PCIe generation at which its link can run.
    pub pcie_max_generation: Option<u64>,
    /// How many lanes its PCIe link is using.
    pub pcie_width: Option<u64>,
    /// The most lanes that its PCIe link can use.
    pub pcie_max_width: Option<u64>,
    /// How many bytes a second it sends over PCIe.
    pub pcie_tx_bytes_per_second: Option<u64>,
    /// How many bytes a second it receives over PCIe.
    pub pcie_rx_bytes_per_second: Option<u64>,
    /// How many bytes a second it sends over all its NVLinks, by NVIDIA's performance monitoring.
    pub nvlink_tx_bytes_per_second: Option<u64>,
    /// How many bytes a second it receives over all its NVLinks.
    pub nvlink_rx_bytes_per_second: Option<u64>,
    /// NVIDIA's state from `P0`, the fastest, to `P15`, or amdgpu's performance level.
    pub performance_state: Option<Text>,
    /// Why its clocks are held down. The list is empty when nothing holds them down.
    pub throttle_reasons: Option<Vec<Throttle>>,
    /// How many memory errors ECC has corrected since the driver loaded.
    pub ecc_corrected_errors: Option<u64>,
    /// How many memory errors ECC could not correct since the driver loaded.
    pub ecc_uncorrected_errors: Option<u64>,
    /// Its MIG instances, or an AMD GPU's partitions. The list is empty if it is not divided.
    pub instances: Vec<Instance>,
}

/// A reason for which the clocks are held down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Throttle {
    /// The device is at its limit of power.
    Power,
    /// The device is at its limit of electric current.
    Current,
    /// The device is too hot.
    Thermal,
    /// A signal from outside the chip slows it, such as a power brake.
    Hardware,
    /// The clocks were set for applications, a display or a group of GPUs.
    Setting,
}

/// A part of an NVIDIA GPU that has been divided with MIG, or a partition of an AMD GPU.
///
/// A field is `None` if the driver does not report it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Instance {
    /// The number of its GPU instance, by which a process's `gpu_instance` refers to it.
    pub gpu_instance: Option<u32>,
    /// The number of its compute instance within that GPU instance.
    pub compute_instance: Option<u32>,
    /// Its name, as the driver gives it.
    pub name: Option<Text>,
    /// Its unique id, as the driver gives it.
    pub uuid: Option<Text>,
    /// The bytes of its memory that are in use.
    pub memory_used_bytes: Option<u64>,
    /// The size of its memory in bytes.
    pub memory_total_bytes: Option<u64>,
    /// How active the multiprocessors of its GPU instance were, from 0 to 100.
    pub sm_active_percent: Option<f64>,
    /// How active the tensor cores of its GPU instance were, from 0 to 100.
    pub tensor_active_percent: Option<f64>,
}

/// The reading of one of the CPU's energy counters. RAPL has a counter for each zone, such as a
/// package or its memory.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct RailReading {
    /// For example `package-0`, `package-0/dram` or `psys`.
    pub name: Text,
    pub read_ns: u64,
    pub joules: Option<f64>,
    /// The value at which the counter wraps around.
    pub range_joules: Option<f64>,
}
