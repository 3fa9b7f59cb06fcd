//! One GPU's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, PcieUtilCounter, TemperatureSensor,
};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_MEMORY_TEMP;
use nvml_wrapper::{Device, EventSet};

use super::DRIVER;
use super::activity::Activity;
use super::calls::{self, Calls, percent};
use super::library::Library;
use super::mig::Mig;
use super::processes::{self, Contexts, Sampler};
use crate::sample::{DeviceReading, Event, EventKind, Sensors, State, Text, Throttle};
use crate::source::monotonic_ns;
use crate::source::worker::Worker;

pub const ENGINES: [&str; 3] = ["sm", "enc", "dec"];

/// Some calls take tens of milliseconds, under a lock that applications need too.
const SLOW_PERIOD: Duration = Duration::from_secs(5);
const MOST_EVENTS_A_TICK: usize = 64;
const THROTTLES: [(Reasons, Throttle); 4] = [
    (Reasons::SW_POWER_CAP, Throttle::Power),
    (Reasons::SW_THERMAL_SLOWDOWN.union(Reasons::HW_THERMAL_SLOWDOWN), Throttle::Thermal),
    (Reasons::HW_SLOWDOWN.union(Reasons::HW_POWER_BRAKE_SLOWDOWN), Throttle::Hardware),
    (
        Reasons::APPLICATIONS_CLOCKS_SETTING
            .union(Reasons::SYNC_BOOST)
            .union(Reasons::DISPLAY_CLOCK_SETTING),
        Throttle::Setting,
    ),
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Index(u32),
    Address(Text),
}

#[derive(Clone, Default)]
pub struct Report {
    pub device: DeviceReading,
    pub contexts: Contexts,
    pub events: Vec<Event>,
    pub forbidden: bool,
}

impl Report {
    /// For a GPU that has not said who it is.
    pub fn unnamed(target: &Target) -> Self {
        let id = match target {
            Target::Index(index) => format!("nvidia-{index}").into(),
            Target::Address(address) => address.clone(),
        };
        let device = DeviceReading {
            id,
            driver: Some(DRIVER.into()),
            from_nvml: true,
            ..DeviceReading::default()
        };
        Self { device, ..Self::default() }
    }

    pub fn without_figures(&self, state: State) -> Self {
        let mut report = Self::unnamed(&Target::Address(self.device.id.clone()));
        report.device.state = state;
        report.device.name = self.device.name.clone();
        report.device.sensors.uuid = self.device.sensors.uuid.clone();
        report
    }
}

/// `changed` is set when the GPU's processes may have.
pub fn spawn(
    library: &Library,
    target: Target,
    in_host_namespace: bool,
    changed: Arc<AtomicBool>,
) -> Worker<Report> {
    let library = library.clone();
    Worker::spawn("otop-nvml-gpu", move |port| {
        let Some(nvml) = library.nvml.upgrade() else { return };
        let mut gpu = None;
        port.serve(|| {
            let find = || match &target {
                Target::Index(index) => nvml.device_by_index(*index),
                Target::Address(address) => nvml.device_by_pci_bus_id(&**address),
            };
            let unnamed = Report::unnamed(&target);
            let opened = gpu.take().map_or_else(
                || {
                    find().map(|device| {
                        Gpu::open(device, unnamed.clone(), &library, in_host_namespace)
                    })
                },
                Ok,
            );
            match opened {
                Ok(opened) => gpu.insert(opened).read(changed.swap(false, Ordering::SeqCst)),
                Err(NvmlError::NoPermission | NvmlError::NotFound) => {
                    Report { forbidden: true, ..unnamed }
                }
                Err(_) => unnamed.without_figures(State::Lost),
            }
        });
    })
}

struct Gpu<'nvml> {
    device: Device<'nvml>,
    calls: Calls,
    /// The figures that are read once or seldom.
    base: Report,
    slow_read: Option<Instant>,
    events: Option<EventSet<'nvml>>,
    mig: Mig<'nvml>,
    has_gpm: bool,
    activity: Activity<'nvml>,
    sampler: Sampler,
    avoid_v3: bool,
}

/// A virtual GPU says 0 for a temperature or top clock that it does not know.
fn nonzero(value: Option<u32>) -> Option<u64> {
    value.filter(|&value| value != 0).map(u64::from)
}

fn thousandths(value: Option<u32>) -> Option<f64> {
    value.map(|value| f64::from(value) / 1e3)
}

impl<'nvml> Gpu<'nvml> {
    fn open(
        device: Device<'nvml>,
        mut base: Report,
        library: &Library,
        in_host_namespace: bool,
    ) -> Self {
        if let Ok(pci) = device.pci_info() {
            // NVML writes the domain with eight digits, and in capitals.
            let (_, place) = pci.bus_id.split_once(':').unwrap_or_default();
            base.device.id = format!("{:04x}:{}", pci.domain, place.to_ascii_lowercase()).into();
        }
        base.device.minor = device.minor_number().ok();
        base.device.name = device.name().ok().map(Text::from);
        let sensors = &mut base.device.sensors;
        sensors.uuid = device.uuid().ok().map(Text::from);
        sensors.driver_version = library.driver_version.clone();
        sensors.cuda_version = library.cuda_version.clone();
        sensors.core_clock_max_mhz = nonzero(device.max_clock_info(Clock::Graphics).ok());
        sensors.memory_clock_max_mhz = nonzero(device.max_clock_info(Clock::Memory).ok());
        sensors.pcie_max_generation = nonzero(device.max_pcie_link_gen().ok());
        sensors.pcie_max_width = nonzero(device.max_pcie_link_width().ok());
        Self {
            events: watch_xids(&device),
            has_gpm: device.gpm_support().unwrap_or(false),
            avoid_v3: library.driver_version.as_deref().is_some_and(processes::overruns_lists),
            device,
            base,
            calls: Calls::default(),
            slow_read: None,
            mig: Mig::default(),
            activity: Activity::default(),
            sampler: Sampler::new(in_host_namespace),
        }
    }

    fn read(&mut self, mut must_list: bool) -> Report {
        self.calls.gpu_lost = false;
        if self.slow_read.is_none_or(|read| read.elapsed() >= SLOW_PERIOD) {
            self.slow_read = Some(Instant::now());
            self.read_slow();
            must_list = true;
        }
        if must_list {
            self.list_contexts();
        }
        let mut report = self.base.clone();
        self.read_sensors(&mut report.device);
        self.read_loads(&mut report.device);
        if !self.mig.enabled {
            let loads = &report.device.sampled_percent;
            let is_idle = !loads.is_empty() && loads.values().all(|&load| load == 0.0);
            self.sampler.add_loads(&self.device, &mut self.calls, &mut report.contexts, is_idle);
        }
        if self.calls.gpu_lost {
            report = self.base.without_figures(State::Lost);
        }
        report.events = self.read_events();
        report
    }

    fn read_slow(&mut self) {
        self.mig.find(&self.device, &mut self.calls);
        let (device, calls, sensors) =
            (&self.device, &mut self.calls, &mut self.base.device.sensors);
        let bytes = |kib: u32| u64::from(kib) * 1024;
        sensors.pcie_tx_bytes_per_second =
            calls.ask(|| device.pcie_throughput(PcieUtilCounter::Send)).map(bytes);
        sensors.pcie_rx_bytes_per_second =
            calls.ask(|| device.pcie_throughput(PcieUtilCounter::Receive)).map(bytes);
        sensors.power_limit_watts = thousandths(calls.ask(|| device.enforced_power_limit()));
        // A fan can run above its nominal top speed.
        sensors.fan_percent = calls.ask(|| device.fan_speed(0)).map(f64::from);
        let errors = |kind| device.total_ecc_errors(kind, EccCounter::Volatile);
        sensors.ecc_corrected_errors = calls.ask(|| errors(MemoryError::Corrected));
        sensors.ecc_uncorrected_errors = calls.ask(|| errors(MemoryError::Uncorrected));
    }

    fn read_sensors(&mut self, reading: &mut DeviceReading) {
        let (device, calls, sensors) = (&self.device, &mut self.calls, &mut reading.sensors);
        (sensors.memory_used_bytes, sensors.memory_total_bytes) =
            calls.ask(|| calls::memory(device)).unzip();
        sensors.power_watts = thousandths(calls.ask(|| device.power_usage()));
        sensors.energy_joules =
            calls.ask(|| device.total_energy_consumption()).map(|milli| milli as f64 / 1e3);
        reading.read_ns = monotonic_ns();
        sensors.core_clock_mhz = nonzero(calls.ask(|| device.clock_info(Clock::Graphics)));
        sensors.memory_clock_mhz = nonzero(calls.ask(|| device.clock_info(Clock::Memory)));
        sensors.pcie_generation = nonzero(calls.ask(|| device.current_pcie_link_gen()));
        sensors.pcie_width = nonzero(calls.ask(|| device.current_pcie_link_width()));
        let state = calls.ask(|| device.performance_state()).map(|state| state.as_c());
        sensors.performance_state =
            state.filter(|&state| state <= 15).map(|state| format!("P{state}").into());
        let reasons = |bits: Reasons| {
            THROTTLES
                .iter()
                .filter(|(mask, _)| bits.intersects(*mask))
                .map(|&(_, reason)| reason)
                .collect()
        };
        sensors.throttle_reasons = calls.ask(|| device.current_throttle_reasons()).map(reasons);
        read_temperatures(device, calls, sensors);
    }

    fn read_loads(&mut self, reading: &mut DeviceReading) {
        let (device, calls, sensors) = (&self.device, &mut self.calls, &mut reading.sensors);
        if self.mig.enabled {
            sensors.instances = self.mig.read(device, self.has_gpm);
            return;
        }
        if let Some(rates) = calls.ask(|| device.utilization_rates()) {
            reading.load_percent = percent(rates.gpu);
            sensors.memory_busy_percent = percent(rates.memory);
        }
        sensors.encoder_percent =
            calls.ask(|| device.encoder_utilization()).and_then(|load| percent(load.utilization));
        sensors.decoder_percent =
            calls.ask(|| device.decoder_utilization()).and_then(|load| percent(load.utilization));
        let loads = ENGINES.into_iter().zip([
            reading.load_percent,
            sensors.encoder_percent,
            sensors.decoder_percent,
        ]);
        reading.sampled_percent =
            loads.filter_map(|(name, load)| Some((name.into(), load?))).collect();
        if self.has_gpm {
            (sensors.sm_active_percent, sensors.tensor_active_percent) =
                self.activity.advance(|| calls.ask(|| device.gpm_sample()));
        }
    }

    fn list_contexts(&mut self) {
        // Without privileges, a split GPU lists processes only by instance.
        let by_instance = || {
            let lists = self.mig.instances.iter().filter_map(|(device, instance)| {
                let mut contexts = processes::list(device, &mut Calls::default(), self.avoid_v3)?;
                contexts
                    .values_mut()
                    .for_each(|context| context.gpu_instance = instance.gpu_instance);
                Some(contexts)
            });
            lists.flatten().collect()
        };
        let mut contexts = processes::list(&self.device, &mut self.calls, self.avoid_v3)
            .unwrap_or_else(by_instance);
        contexts.values_mut().for_each(|context| context.device = self.base.device.id.clone());
        self.base.contexts = contexts;
    }

    fn read_events(&self) -> Vec<Event> {
        let waiting =
            std::iter::from_fn(|| self.events.as_ref()?.wait(0).ok()).take(MOST_EVENTS_A_TICK);
        let event = |xid| {
            let code = if let XidError::Value(code) = xid { Some(code) } else { None };
            Event { device: self.base.device.id.clone(), kind: EventKind::xid(code) }
        };
        waiting.filter_map(|event| event.event_data).map(event).collect()
    }
}

fn read_temperatures(device: &Device, calls: &mut Calls, sensors: &mut Sensors) {
    let of_memory = || {
        let sample = device.field_values_for(&[FieldId(NVML_FI_DEV_MEMORY_TEMP)])?.pop();
        match sample.ok_or(NvmlError::NoData)??.value? {
            SampleValue::U32(celsius) => Ok(celsius),
            _ => Err(NvmlError::NotSupported),
        }
    };
    let gpu = nonzero(calls.ask(|| device.temperature(TemperatureSensor::Gpu)));
    let memory = nonzero(calls.ask(of_memory));
    sensors.temperature_celsius = gpu.map(|celsius| celsius as f64);
    let labelled = [("gpu", gpu), ("mem", memory)].into_iter();
    sensors.temperatures_celsius =
        labelled.filter_map(|(label, celsius)| Some((label.into(), celsius? as f64))).collect();
}

/// A set of its own, since a failed registration destroys the whole set.
fn watch_xids<'nvml>(device: &Device<'nvml>) -> Option<EventSet<'nvml>> {
    let wanted = device.supported_event_types().ok()? & EventTypes::CRITICAL_XID_ERROR;
    let set = (!wanted.is_empty()).then(|| device.nvml().create_event_set().ok())??;
    device.register_events(wanted, set).ok()
}
