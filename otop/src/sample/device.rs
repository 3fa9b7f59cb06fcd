//! What a device reports about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Text;

/// The id of a device that the events do not name.
pub const UNKNOWN_DEVICE: &str = "unknown";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceReading {
    /// The PCI address, or the platform device's name.
    pub id: Text,
    pub driver: Option<Text>,
    /// Where a trace does not name the driver: one whose rings have such names.
    pub resembles: Option<Text>,
    pub name: Option<Text>,
    pub state: State,
    /// It has no memory of its own to speak of, and works from the system's.
    pub integrated: bool,
    pub from_nvml: bool,
    /// The N of its `/dev/nvidiaN`.
    #[serde(skip)]
    pub minor: Option<u32>,
    /// When the figures were read.
    pub read_ns: u64,
    /// The hardware's own figure for its load, at that moment.
    pub load_percent: Option<f64>,
    /// The same by engine.
    pub sampled_percent: BTreeMap<Text, f64>,
    /// More than this, and its energy counter has jumped.
    pub power_ceiling_watts: Option<f64>,
    /// How many separate units an engine has, where sysfs says so.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engine_units: BTreeMap<Text, u64>,
    pub sensors: Sensors,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    #[default]
    Active,
    /// Idle and left unread, so that it can suspend.
    Dozing,
    Suspended,
    /// Its driver has stopped answering.
    Stale,
    /// It fell off the bus.
    Lost,
}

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
    /// Where the hardware does not tell encoding from decoding.
    pub video_percent: Option<f64>,
    pub sm_active_percent: Option<f64>,
    pub tensor_active_percent: Option<f64>,
    pub temperature_celsius: Option<f64>,
    pub temperatures_celsius: BTreeMap<Text, f64>,
    pub power_watts: Option<f64>,
    /// An APU's whole chip, CPU included.
    pub socket_power_watts: Option<f64>,
    pub power_limit_watts: Option<f64>,
    /// A counter, from whenever the driver started it.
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
    /// Empty when nothing holds the clocks down.
    pub throttle_reasons: Option<Vec<Throttle>>,
    pub ecc_corrected_errors: Option<u64>,
    pub ecc_uncorrected_errors: Option<u64>,
    /// Its MIG instances.
    pub instances: Vec<Instance>,
}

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

/// Something that happened to a device during the interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    pub device: Text,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// An error report of NVIDIA's driver.
    Xid { code: Option<u64>, meaning: Option<Text> },
    /// The scheduler gave up on a job, and asked the driver for a reset.
    Timeout { ring: Text, monotonic_ns: u64 },
    /// The kernel's own line about trouble.
    Log { topic: Topic, text: Text, monotonic_ns: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Topic {
    Timeout,
    /// A reset of the device or of a ring begins.
    Reset,
    /// The device needs help to work again.
    Wedged,
    Xid,
    Fault,
    /// More on one of the others, such as the process or the outcome.
    Detail,
}

impl EventKind {
    pub fn xid(code: Option<u64>) -> Self {
        let meaning = code.and_then(|code| {
            Some(match code {
                8 | 109 => "the GPU stopped answering in time",
                13 => "a program made the GPU fault",
                31 => "a bad memory access",
                32 => "a corrupt command stream",
                43 => "a program's work was stopped after its fault",
                45 => "work was cleared away after another error, or a kill",
                48 => "a memory error that ECC could not correct",
                61 | 62 => "an error in the GPU's controller",
                63 => "faulty memory was set aside",
                64 => "faulty memory could not be set aside",
                68 => "a video decoder error",
                69 => "a graphics engine error",
                74 => "an NVLink error",
                79 => "the GPU has fallen off the bus",
                92 => "many corrected memory errors",
                94 => "a memory error that hit one program",
                95 => "a memory error that hit the whole GPU",
                119 | 120 => "the GPU's firmware timed out or failed",
                154 => "the GPU needs a reset or a reboot",
                _ => return None,
            })
        });
        Self::Xid { code, meaning: meaning.map(Text::from) }
    }
}

impl Event {
    pub fn monotonic_ns(&self) -> Option<u64> {
        match self.kind {
            EventKind::Timeout { monotonic_ns, .. } | EventKind::Log { monotonic_ns, .. } => {
                Some(monotonic_ns)
            }
            EventKind::Xid { .. } => None,
        }
    }
}

/// A zone of the CPU's energy counters.
#[derive(Clone, Debug, Default)]
pub struct RailReading {
    /// `package-0`, `package-0/dram`, `psys`
    pub name: Text,
    pub read_ns: u64,
    pub joules: Option<f64>,
    /// The counter wraps here.
    pub range_joules: Option<f64>,
}
