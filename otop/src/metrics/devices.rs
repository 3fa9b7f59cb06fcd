//! The metrics of whole devices: their sensors, engine time, energy and trouble.

use std::collections::{BTreeMap, HashMap};

use super::catalogue as metric;
use super::format::{Labels, Metric, Page};
use super::units::{float, hertz, ratio, seconds};
use crate::model::energy::Rails;
use crate::model::{Device, Snapshot};
use crate::sample::{EventKind, Sample, Text, Throttle, Topic};

const THROTTLE_REASONS: [Throttle; 5] =
    [Throttle::Power, Throttle::Current, Throttle::Thermal, Throttle::Hardware, Throttle::Setting];

#[derive(Default)]
pub struct Devices {
    /// Works out the energy of each device from the samples.
    rails: Rails,
    /// The highest total of energy that each device has had. This is what the page shows.
    highest_joules: HashMap<Text, f64>,
    /// The series whose values are kept from one interval to the next. There are few devices, so
    /// the number of these series needs no limit.
    totals: BTreeMap<(Metric, Labels), f64>,
}

/// What went wrong on one device in one interval.
#[derive(Default)]
struct Trouble {
    resets: u64,
    timeouts: u64,
    xids: u64,
    last_xid_code: Option<u64>,
}

impl Devices {
    /// Adds an interval's energy. This needs the sample, because a snapshot lacks the raw readings.
    pub fn add_energy(&mut self, sample: &Sample) {
        self.rails.add(sample);
    }

    pub fn add(&mut self, snapshot: &Snapshot) {
        for device in &snapshot.devices {
            self.add_engine_time(device);
            self.add_trouble(device, snapshot);
            self.update_joules(&device.id);
        }
    }

    pub fn write(&self, snapshot: &Snapshot, page: &mut Page) {
        for device in &snapshot.devices {
            let labels = Labels::of_device(&device.id);
            write_identity(device, &labels, page);
            write_readings(device, &labels, page);
            write_throttling(device, &labels, page);
            if self.measured_joules(&device.id).is_some() {
                let joules = self.highest_joules.get(&device.id).copied();
                page.add(metric::DEVICE_ENERGY, &labels, joules);
            }
        }
        for ((metric, labels), value) in &self.totals {
            page.add(*metric, labels, *value);
        }
    }

    fn add_engine_time(&mut self, device: &Device) {
        for (name, engine) in &device.engines {
            if let Some(busy_ns) = engine.load.busy_ns {
                let labels = Labels::of_device(&device.id)
                    .with("engine", name)
                    .with_variant("source", engine.load.source);
                self.count(metric::DEVICE_ENGINE_TIME, labels, seconds(busy_ns));
            }
        }
    }

    /// Counts a device's resets, timeouts and Xids. A counter at 0 claims that nothing happened, so
    /// a counter is created only for the kinds of trouble that otop can see on this device.
    fn add_trouble(&mut self, device: &Device, snapshot: &Snapshot) {
        let trouble = Trouble::of(device, snapshot);
        let labels = Labels::of_device(&device.id);
        if device.driver.as_deref() == Some("nvidia") {
            self.count(metric::XIDS, labels.clone(), float(trouble.xids));
        } else if snapshot.coverage.kernel_log {
            self.count(metric::RESETS, labels.clone(), float(trouble.resets));
        }
        // `oldest_job_ns` is known only if the device's jobs are watched in the scheduler.
        let sees_its_jobs = snapshot.coverage.jobs && device.oldest_job_ns.is_some();
        if sees_its_jobs {
            self.count(metric::TIMEOUTS, labels.clone(), float(trouble.timeouts));
        }
        if let Some(code) = trouble.last_xid_code {
            self.totals.insert((metric::LAST_XID, labels), float(code));
        }
    }

    /// Raises a device's energy to the measured total, and never lowers it.
    ///
    /// otop sums up a device's power until the device's own energy counter takes over. The measured
    /// total may drop at that point, and Prometheus would read a drop as a restart.
    fn update_joules(&mut self, id: &Text) {
        if let Some(measured) = self.measured_joules(id) {
            let highest = self.highest_joules.entry(id.clone()).or_default();
            *highest = highest.max(measured);
        }
    }

    fn measured_joules(&self, id: &Text) -> Option<f64> {
        self.rails.all.get(id)?.total_joules()
    }

    fn count(&mut self, metric: Metric, labels: Labels, amount: f64) {
        *self.totals.entry((metric, labels)).or_default() += amount;
    }
}

impl Trouble {
    fn of(device: &Device, snapshot: &Snapshot) -> Self {
        let mut trouble = Self::default();
        for event in snapshot.events.iter().filter(|event| event.device == device.id) {
            match event.kind {
                EventKind::Log { topic: Topic::Reset, .. } => trouble.resets += 1,
                EventKind::Log { .. } => {}
                EventKind::Timeout { .. } => trouble.timeouts += 1,
                EventKind::Xid { code, .. } => {
                    trouble.xids += 1;
                    trouble.last_xid_code = code.or(trouble.last_xid_code);
                }
            }
        }
        trouble
    }
}

fn write_identity(device: &Device, labels: &Labels, page: &mut Page) {
    let facts = labels
        .with("index", &device.index.to_string())
        .with("driver", device.driver.as_deref().unwrap_or_default())
        .with("model", device.name.as_deref().unwrap_or_default())
        .with("uuid", device.sensors.uuid.as_deref().unwrap_or_default());
    page.add(metric::DEVICE_INFO, &facts, 1.0);
}

fn write_readings(device: &Device, labels: &Labels, page: &mut Page) {
    let is_up = !device.state.is_silent();
    page.add_flag(metric::DEVICE_UP, labels, is_up);
    page.add(metric::BUSY, labels, device.busy_percent.map(ratio));
    page.add(metric::UNATTRIBUTED, labels, device.unattributed_percent.map(ratio));
    page.add(metric::OLDEST_JOB_AGE, labels, device.oldest_job_ns.map(seconds));

    let sensors = &device.sensors;
    page.add(metric::MEMORY_USED, labels, sensors.memory_used_bytes.map(float));
    page.add(metric::MEMORY_SIZE, labels, sensors.memory_total_bytes.map(float));
    page.add(metric::MEMORY_BUSY, labels, sensors.memory_busy_percent.map(ratio));
    page.add(metric::SM_ACTIVE, labels, sensors.sm_active_percent.map(ratio));
    page.add(metric::TENSOR_ACTIVE, labels, sensors.tensor_active_percent.map(ratio));
    page.add(metric::POWER, labels, sensors.power_watts);
    page.add(metric::POWER_LIMIT, labels, sensors.power_limit_watts);
    page.add(metric::TEMPERATURE, labels, sensors.temperature_celsius);
    page.add(metric::FAN, labels, sensors.fan_percent.map(ratio));
    page.add(metric::CORE_CLOCK, labels, sensors.core_clock_mhz.map(hertz));
    page.add(metric::MEMORY_CLOCK, labels, sensors.memory_clock_mhz.map(hertz));
    page.add(metric::ECC_CORRECTED, labels, sensors.ecc_corrected_errors.map(float));
    page.add(metric::ECC_UNCORRECTED, labels, sensors.ecc_uncorrected_errors.map(float));
}

fn write_throttling(device: &Device, labels: &Labels, page: &mut Page) {
    let Some(active_reasons) = &device.sensors.throttle_reasons else { return };
    for reason in THROTTLE_REASONS {
        let is_active = active_reasons.contains(&reason);
        page.add_flag(metric::THROTTLED, &labels.with_variant("reason", reason), is_active);
    }
}
