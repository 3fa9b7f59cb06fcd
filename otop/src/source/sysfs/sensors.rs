//! Which file of sysfs gives which figure.
//!
//! Every file is optional. When a device appears, otop looks once for all of the files, whatever
//! the device's driver is. From then on it reads those that it found. Many are in the device's
//! `hwmon` folder, which is the kernel's common interface for sensors.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use super::device::DeviceLocation;
use super::sensor_files::SensorFiles;
use super::{gpu_metrics, values};
use crate::drivers::AMDGPU;
use crate::sample::{DeviceReading, Text, Throttle};
use crate::source::clock::monotonic_ns;
use crate::source::files::{entries, read_bytes, read_text};

const INTEL_PCI_VENDOR: &str = "8086";
/// hwmon numbers its fans and thermometers from 1, and calls each number a channel. otop looks for
/// channels up to this one.
const HWMON_CHANNELS: u32 = 8;
/// Intel's drivers have one file for each reason to throttle. These are the endings of the files'
/// names.
const INTEL_THROTTLES: [(&str, Throttle); 8] = [
    ("pl1", Throttle::Power),
    ("pl2", Throttle::Power),
    ("pl4", Throttle::Power),
    ("vr_tdc", Throttle::Current),
    ("thermal", Throttle::Thermal),
    ("ratl", Throttle::Thermal),
    ("vr_thermalert", Throttle::Thermal),
    ("prochot", Throttle::Thermal),
];

/// Whether the GPU is part of an AMD processor, which AMD calls an APU. amdgpu reports a
/// northbridge voltage, `in1`, only for those.
pub fn is_apu(location: &DeviceLocation) -> bool {
    location.driver() == Some(AMDGPU)
        && first_entry(&location.folder.join("hwmon")).join("in1_input").exists()
}

/// Finds the memory counts, which the driver keeps itself and need not ask the hardware for.
pub fn find_memory_files(device: &Path) -> SensorFiles {
    let mut files = SensorFiles::default();
    files.add(device.join("mem_info_vram_used"), values::number, |s| &mut s.memory_used_bytes);
    files.add(device.join("mem_info_vram_total"), values::number, |s| &mut s.memory_total_bytes);
    files.add(device.join("mem_info_gtt_used"), values::number, |s| &mut s.gtt_used_bytes);
    files.add(device.join("mem_info_gtt_total"), values::number, |s| &mut s.gtt_total_bytes);
    files
}

/// The files that ask the hardware, so that reading them keeps a device awake.
#[derive(Default)]
pub struct HardwareSensors {
    /// amdgpu's binary table of many sensors.
    gpu_metrics: Option<PathBuf>,
    changing: SensorFiles,
    /// Figures that never change, and so are read once.
    fixed: SensorFiles,
}

impl HardwareSensors {
    pub fn find(location: &DeviceLocation) -> Self {
        let mut sensors = Self::default();
        sensors.add_amdgpu(location.folder);
        let hwmon = first_entry(&location.folder.join("hwmon"));
        sensors.add_power(location, &hwmon);
        sensors.add_clocks(&hwmon);
        sensors.add_fans(&hwmon);
        sensors.add_temperatures(&hwmon);
        sensors.add_intel(location);
        sensors.add_devfreq(&first_entry(&location.folder.join("devfreq")));
        sensors.add_pcie_link(location);
        sensors
    }

    pub fn is_empty(&self) -> bool {
        self.gpu_metrics.is_none() && self.changing.is_empty() && self.fixed.is_empty()
    }

    pub fn read_fixed(&self, mut reading: DeviceReading) -> DeviceReading {
        self.fixed.read(&mut reading);
        reading
    }

    pub fn read_changing(&self, mut reading: DeviceReading) -> DeviceReading {
        // The table is read first, so that a plain file with the same figure overwrites it.
        if let Some(path) = &self.gpu_metrics
            && let Ok(table) = read_bytes(path)
        {
            gpu_metrics::decode(&table, &mut reading);
        }
        reading.read_ns = monotonic_ns();
        self.changing.read(&mut reading);
        reading
    }

    fn add_amdgpu(&mut self, device: &Path) {
        self.gpu_metrics = Some(device.join("gpu_metrics")).filter(|path| path.exists());

        let files = &mut self.changing;
        files.add_with(device.join("gpu_busy_percent"), |reading, text| {
            if let Some(percent) = values::percent(text) {
                reading.load_percent = Some(percent);
            }
        });
        files.add(device.join("mem_busy_percent"), values::percent, |s| &mut s.memory_busy_percent);
        files.add(device.join("vcn_busy_percent"), values::percent, |s| &mut s.video_percent);
        let level = device.join("power_dpm_force_performance_level");
        files.add(level, values::word, |s| &mut s.performance_state);
        let errors = device.join("ras/umc_err_count");
        files.add(errors.clone(), values::corrected_errors, |s| &mut s.ecc_corrected_errors);
        files.add(errors, values::uncorrected_errors, |s| &mut s.ecc_uncorrected_errors);

        let files = &mut self.fixed;
        files.add(device.join("pp_dpm_sclk"), values::highest_mhz, |s| &mut s.core_clock_max_mhz);
        files.add(device.join("pp_dpm_mclk"), values::highest_mhz, |s| &mut s.memory_clock_max_mhz);
    }

    fn add_power(&mut self, location: &DeviceLocation, hwmon: &Path) {
        let files = &mut self.changing;
        let power = [hwmon.join("power1_average"), hwmon.join("power1_input")];
        if is_apu(location) {
            // An APU reports the power of the whole chip, with its CPU cores.
            files.add_first_of(power, values::millionths, |s| &mut s.socket_power_watts);
        } else {
            files.add_first_of(power, values::millionths, |s| &mut s.power_watts);
        }
        let limits =
            ["power1_cap", "power1_max", "power2_cap", "power2_max"].map(|name| hwmon.join(name));
        files.add_first_of(limits, values::millionths_if_set, |s| &mut s.power_limit_watts);

        self.fixed.add_with(hwmon.join("power1_crit"), |reading, text| {
            if let Some(watts) = values::millionths_if_set(text) {
                reading.power_ceiling_watts = Some(watts);
            }
        });

        // xe gives the energy of the GPU's package in channel 2 and, on some cards, that of the
        // whole card in channel 1. The whole card is preferred, so it is added last and overwrites
        // the other.
        for name in ["energy2_input", "energy1_input"] {
            files.add(hwmon.join(name), values::millionths_if_set, |s| &mut s.energy_joules);
        }
    }

    fn add_clocks(&mut self, hwmon: &Path) {
        let files = &mut self.changing;
        files.add(hwmon.join("freq1_input"), values::hertz_as_mhz, |s| &mut s.core_clock_mhz);
        files.add(hwmon.join("freq2_input"), values::hertz_as_mhz, |s| &mut s.memory_clock_mhz);
    }

    fn add_fans(&mut self, hwmon: &Path) {
        self.changing.add(hwmon.join("pwm1"), values::pwm_percent, |s| &mut s.fan_percent);
        for channel in 1..=HWMON_CHANNELS {
            self.changing.add_with(hwmon.join(format!("fan{channel}_input")), store_fastest_fan);
        }
    }

    fn add_temperatures(&mut self, hwmon: &Path) {
        // Each channel overwrites the main temperature. The lowest channel should win, so it is
        // added last.
        for channel in (1..=HWMON_CHANNELS).rev() {
            // Reading the label calls into the driver too, so it is put off until the worker thread
            // has the first temperature.
            let label_path = hwmon.join(format!("temp{channel}_label"));
            let label = LazyCell::new(move || -> Text {
                read_text(&label_path).unwrap_or_else(|_| format!("temp{channel}")).into()
            });
            let input = hwmon.join(format!("temp{channel}_input"));
            self.changing.add_with(input, move |reading, text| {
                if let Some(celsius) = values::celsius(text) {
                    reading.sensors.temperatures_celsius.insert(Text::clone(&label), celsius);
                    reading.sensors.temperature_celsius = Some(celsius);
                }
            });
        }
    }

    /// i915 and xe have the same figures in different places.
    fn add_intel(&mut self, location: &DeviceLocation) {
        let i915 = location.card.unwrap_or(location.folder);
        let xe = location.folder.join("tile0/gt0/freq0");
        let clock = [i915.join("gt_act_freq_mhz"), xe.join("act_freq")];
        self.changing.add_first_of(clock, values::number, |s| &mut s.core_clock_mhz);
        let max_clock = [i915.join("gt_RP0_freq_mhz"), xe.join("rp0_freq")];
        self.fixed.add_first_of(max_clock, values::number, |s| &mut s.core_clock_max_mhz);

        for (name, reason) in INTEL_THROTTLES {
            let store = move |reading: &mut DeviceReading, text: &str| {
                store_throttle(reading, reason, text);
            };
            self.changing.add_with(i915.join(format!("gt/gt0/throttle_reason_{name}")), store);
            self.changing.add_with(xe.join(format!("throttle/reason_{name}")), store);
        }
    }

    /// The GPUs of Arm systems report their clock through devfreq.
    fn add_devfreq(&mut self, devfreq: &Path) {
        let clock = devfreq.join("cur_freq");
        self.changing.add(clock, values::hertz_as_mhz, |s| &mut s.core_clock_mhz);
        let max_clock = devfreq.join("max_freq");
        self.fixed.add(max_clock, values::hertz_as_mhz, |s| &mut s.core_clock_max_mhz);
    }

    fn add_pcie_link(&mut self, location: &DeviceLocation) {
        let Some(port) = port_to_host(location) else { return };
        let files = &mut self.changing;
        files.add(port.join("current_link_speed"), values::generation, |s| &mut s.pcie_generation);
        files.add(port.join("current_link_width"), values::lanes, |s| &mut s.pcie_width);
        let files = &mut self.fixed;
        files.add(port.join("max_link_speed"), values::generation, |s| &mut s.pcie_max_generation);
        files.add(port.join("max_link_width"), values::lanes, |s| &mut s.pcie_max_width);
    }
}

fn store_fastest_fan(reading: &mut DeviceReading, text: &str) {
    let Some(rpm) = values::number(text) else { return };
    let fastest_so_far = reading.sensors.fan_rpm.unwrap_or(0);
    reading.sensors.fan_rpm = Some(rpm.max(fastest_so_far));
}

/// Adds `reason` to the list if its file does not read 0. A file that reads 0 still creates the
/// list, because an empty list means "not throttled" while no list means "unknown".
fn store_throttle(reading: &mut DeviceReading, reason: Throttle, text: &str) {
    let Some(flag) = values::number(text) else { return };
    let reasons = reading.sensors.throttle_reasons.get_or_insert_default();
    if flag != 0 && !reasons.contains(&reason) {
        reasons.push(reason);
    }
}

/// The folder of the PCI device whose link connects the card to the host.
///
/// Recent AMD and Intel cards have a PCIe switch inside, and the GPU's own link leads only to that
/// switch. In sysfs, the switch's two ports are the GPU's parent and grandparent folders, and they
/// have the same vendor as the GPU.
fn port_to_host(location: &DeviceLocation) -> Option<PathBuf> {
    let gpu = location.folder;
    let downstream_port = gpu.join("..");
    let upstream_port = gpu.join("../..");
    let vendor = |folder: &Path| read_text(&folder.join("vendor")).ok();
    let has_switch = vendor(gpu).is_some()
        && vendor(&downstream_port) == vendor(gpu)
        && vendor(&upstream_port) == vendor(gpu);
    if has_switch {
        return Some(upstream_port);
    }
    // An Intel GPU always describes its own link as one slow lane, whatever the real link is.
    let is_intel = location.pci_id().is_some_and(|id| id.starts_with(INTEL_PCI_VENDOR));
    if is_intel { None } else { Some(gpu.to_owned()) }
}

/// Returns the first entry of a folder, for entries whose names vary, such as `hwmon/hwmon3`. If
/// there is no entry, this returns the folder itself, in which no sensor will be found.
fn first_entry(folder: &Path) -> PathBuf {
    let first = entries(folder).map(|entry| entry.path()).min();
    first.unwrap_or_else(|| folder.to_owned())
}
