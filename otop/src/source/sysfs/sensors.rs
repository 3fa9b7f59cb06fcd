//! Which file gives which figure. Every one is optional, and is looked for once.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use super::device::Place;
use super::gpu_metrics;
use super::values::*;
use crate::sample::{DeviceReading, Text, Throttle};
use crate::source::files::{field, read_bytes, read_text, text_of};
use crate::source::monotonic_ns;
use crate::source::reader::{Contents, Reader};

/// Takes a file's text. `None` leaves the figure as it was.
type Store = Box<dyn Fn(&mut DeviceReading, &str) -> Option<()> + Send>;

const INTEL: &str = "8086";
const HWMON_CHANNELS: u32 = 8;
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

#[derive(Default)]
pub struct SensorFiles {
    /// Read first, so that the plain files have the last word.
    metrics: Option<PathBuf>,
    changing: Vec<(PathBuf, Store)>,
    fixed: Vec<(PathBuf, Store)>,
}

/// Adds the first of some files that exists, and says where its value goes.
macro_rules! add {
    ($list:expr, $paths:expr => $($field:ident).+ = $value:expr) => {
        if let Some(path) = $paths.into_iter().find(|path: &PathBuf| path.exists()) {
            let store = |reading: &mut DeviceReading, text: &str| {
                reading.$($field).+ = Some($value(text)?);
                Some(())
            };
            $list.push((path, Box::new(store)));
        }
    };
}

impl SensorFiles {
    /// amdgpu has a northbridge voltage on APUs only.
    pub fn is_apu(device: &Path, uevent: &str) -> bool {
        field(uevent, "DRIVER", '=') == Some("amdgpu")
            && first_entry(&device.join("hwmon")).join("in1_input").exists()
    }

    /// The counts that the driver keeps itself, and need not ask the hardware for.
    pub fn of_memory(place: &Place) -> Self {
        let (mut files, at) = (Self::default(), |name| [place.folder.join(name)]);
        add!(files.changing, at("mem_info_vram_used") => sensors.memory_used_bytes = count);
        add!(files.changing, at("mem_info_vram_total") => sensors.memory_total_bytes = count);
        add!(files.changing, at("mem_info_gtt_used") => sensors.gtt_used_bytes = count);
        add!(files.changing, at("mem_info_gtt_total") => sensors.gtt_total_bytes = count);
        files
    }

    pub fn of_hardware(place: &Place, uevent: &str) -> Self {
        let mut files = Self::default();
        files.add_amdgpu(place.folder);
        files.add_hwmon(
            &first_entry(&place.folder.join("hwmon")),
            Self::is_apu(place.folder, uevent),
        );
        files.add_intel(place);
        files.add_devfreq(&first_entry(&place.folder.join("devfreq")));
        files.add_link(
            place.folder,
            field(uevent, "PCI_ID", '=').is_some_and(|id| id.starts_with(INTEL)),
        );
        files
    }

    fn add_amdgpu(&mut self, device: &Path) {
        let at = |name| [device.join(name)];
        self.metrics = Some(device.join("gpu_metrics")).filter(|path| path.exists());
        add!(self.changing, at("gpu_busy_percent") => load_percent = percent);
        add!(self.changing, at("mem_busy_percent") => sensors.memory_busy_percent = percent);
        add!(self.changing, at("vcn_busy_percent") => sensors.video_percent = percent);
        add!(self.changing, at("power_dpm_force_performance_level") => sensors.performance_state = word);
        add!(self.changing, at("ras/umc_err_count") => sensors.ecc_corrected_errors = corrected);
        add!(self.changing, at("ras/umc_err_count") => sensors.ecc_uncorrected_errors = uncorrected);
        add!(self.fixed, at("pp_dpm_sclk") => sensors.core_clock_max_mhz = top_level);
        add!(self.fixed, at("pp_dpm_mclk") => sensors.memory_clock_max_mhz = top_level);
    }

    fn add_hwmon(&mut self, hwmon: &Path, is_apu: bool) {
        let at = |names: &[&str]| Vec::from_iter(names.iter().map(|name| hwmon.join(name)));
        let power = at(&["power1_average", "power1_input"]);
        if is_apu {
            add!(self.changing, power => sensors.socket_power_watts = millionths);
        } else {
            add!(self.changing, power => sensors.power_watts = millionths);
        }
        let limits = at(&["power1_cap", "power1_max", "power2_cap", "power2_max"]);
        add!(self.changing, limits => sensors.power_limit_watts = millionths_if_set);
        add!(self.fixed, at(&["power1_crit"]) => power_ceiling_watts = millionths_if_set);
        // xe counts the package in the second and the whole card, where it can, in the first.
        add!(self.changing, at(&["energy2_input"]) => sensors.energy_joules = millionths_if_set);
        add!(self.changing, at(&["energy1_input"]) => sensors.energy_joules = millionths_if_set);
        add!(self.changing, at(&["freq1_input"]) => sensors.core_clock_mhz = hertz);
        add!(self.changing, at(&["freq2_input"]) => sensors.memory_clock_mhz = hertz);
        add!(self.changing, at(&["pwm1"]) => sensors.fan_percent = duty_cycle);
        for channel in 1..=HWMON_CHANNELS {
            self.add(hwmon.join(format!("fan{channel}_input")), |reading, text| {
                reading.sensors.fan_rpm = reading.sensors.fan_rpm.max(Some(count(text)?));
                Some(())
            });
        }
        // The first channel is the main one, and so is stored last.
        for channel in (1..=HWMON_CHANNELS).rev() {
            // The label comes from the driver too, so it waits for the first reading.
            let label_path = hwmon.join(format!("temp{channel}_label"));
            let label = LazyCell::new(move || -> Text {
                read_text(&label_path).unwrap_or_else(|_| format!("temp{channel}")).into()
            });
            self.add(hwmon.join(format!("temp{channel}_input")), move |reading, text| {
                let celsius = text.parse::<i32>().ok().map(|milli| f64::from(milli) / 1e3);
                let celsius = celsius.filter(|celsius| (-60.0..200.0).contains(celsius))?;
                reading.sensors.temperatures_celsius.insert(Text::clone(&label), celsius);
                reading.sensors.temperature_celsius = Some(celsius);
                Some(())
            });
        }
    }

    fn add_intel(&mut self, place: &Place) {
        let (i915, xe) = (place.card.unwrap_or(place.folder), place.folder.join("tile0/gt0/freq0"));
        add!(self.changing, [i915.join("gt_act_freq_mhz"), xe.join("act_freq")] => sensors.core_clock_mhz = count);
        add!(self.fixed, [i915.join("gt_RP0_freq_mhz"), xe.join("rp0_freq")] => sensors.core_clock_max_mhz = count);
        for (name, reason) in INTEL_THROTTLES {
            let paths = [
                i915.join(format!("gt/gt0/throttle_reason_{name}")),
                xe.join(format!("throttle/reason_{name}")),
            ];
            for path in paths {
                self.add(path, move |reading, text| {
                    let active = count(text)? != 0;
                    let reasons = reading.sensors.throttle_reasons.get_or_insert_default();
                    reasons.extend((active && !reasons.contains(&reason)).then_some(reason));
                    Some(())
                });
            }
        }
    }

    fn add_devfreq(&mut self, devfreq: &Path) {
        add!(self.changing, [devfreq.join("cur_freq")] => sensors.core_clock_mhz = hertz);
        add!(self.fixed, [devfreq.join("max_freq")] => sensors.core_clock_max_mhz = hertz);
    }

    /// Recent AMD and Intel cards have a switch inside, and the GPU's own link
    /// only leads there. Intel's even claims to be one slow lane.
    fn add_link(&mut self, device: &Path, is_intel: bool) {
        let vendor = |folder: &Path| read_text(&folder.join("vendor")).ok();
        let (below, above) = (device.join(".."), device.join("../.."));
        let has_switch = vendor(device).is_some()
            && [&below, &above].iter().all(|port| vendor(port) == vendor(device));
        if is_intel && !has_switch {
            return;
        }
        let at = |name| [if has_switch { &above } else { device }.join(name)];
        add!(self.changing, at("current_link_speed") => sensors.pcie_generation = generation);
        add!(self.changing, at("current_link_width") => sensors.pcie_width = lanes);
        add!(self.fixed, at("max_link_speed") => sensors.pcie_max_generation = generation);
        add!(self.fixed, at("max_link_width") => sensors.pcie_max_width = lanes);
    }

    fn add(
        &mut self,
        path: PathBuf,
        store: impl Fn(&mut DeviceReading, &str) -> Option<()> + Send + 'static,
    ) {
        if path.exists() {
            self.changing.push((path, Box::new(store)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.metrics.is_none() && self.changing.is_empty() && self.fixed.is_empty()
    }

    /// The figures that never change.
    pub fn read_fixed(&self, reading: DeviceReading) -> DeviceReading {
        read_files(&self.fixed, reading)
    }

    /// For the thread that must not block. A figure whose file does not answer is unknown.
    pub fn read_with(&self, reader: &mut Reader, mut reading: DeviceReading) -> DeviceReading {
        let paths = Vec::from_iter(self.changing.iter().map(|(path, _)| path.clone()));
        for ((_, store), contents) in self.changing.iter().zip(reader.read_all(&paths)) {
            if let Contents::Read { bytes, .. } = contents {
                store(&mut reading, &text_of(&bytes));
            }
        }
        reading
    }

    pub fn read(&self, mut reading: DeviceReading) -> DeviceReading {
        if let Some(table) = self.metrics.as_ref().and_then(|path| read_bytes(path).ok()) {
            gpu_metrics::decode(&table, &mut reading);
        }
        reading.read_ns = monotonic_ns();
        read_files(&self.changing, reading)
    }
}

fn read_files(files: &[(PathBuf, Store)], mut reading: DeviceReading) -> DeviceReading {
    for (path, store) in files {
        read_text(path).ok().and_then(|text| store(&mut reading, &text));
    }
    reading
}

/// The only `hwmonN` of a device, for one.
fn first_entry(folder: &Path) -> PathBuf {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.min().unwrap_or_else(|| folder.to_owned())
}
