//! Reads one GPU, on that GPU's own thread.
//!
//! The GPU's identity is read once, by [`Gpu::open`]. [`Gpu::read`] then runs at every
//! tick, and repeats the slow calls only every few seconds.

use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::struct_wrappers::device::PciInfo;
use nvml_wrapper::{Device, EventSet};

use super::activity::Activity;
use super::library::Library;
use super::loads::LoadReader;
use super::mig::Mig;
use super::processes::{self, ListVersion};
use super::report::{GpuReport, Target};
use super::supported_calls::SupportedCalls;
use super::throughput::ThroughputMeter;
use super::{details, sensors};
use crate::sample::{ContextReading, DeviceReading, Event, EventKind, State, Text};
use crate::source::options::NvmlExtras;

/// The slow calls are made only this often. They take tens of milliseconds, and hold a lock that
/// applications need too.
const SLOW_PERIOD: Duration = Duration::from_secs(5);
/// While one of NVML's lists fails, the processes that it had are taken to be there for this long.
const LIST_PATIENCE: Duration = Duration::from_secs(10);
const MOST_EVENTS_PER_TICK: usize = 64;

pub struct Gpu<'nvml> {
    device: Device<'nvml>,
    calls: SupportedCalls,
    /// The figures that are read once or seldom. Each tick's report starts as a copy of it.
    base: GpuReport,
    last_slow_read: Option<Instant>,
    /// The queue in which NVML delivers this GPU's Xids, or `None` if it could not be set up.
    xids: Option<EventSet<'nvml>>,
    mig: Mig<'nvml>,
    /// Whether the GPU has GPU performance monitoring (GPM), which `activity` needs.
    has_gpm: bool,
    activity: Activity<'nvml>,
    loads: LoadReader,
    /// `None` if the traffic over PCIe is not wanted.
    throughput: Option<ThroughputMeter>,
    extras: NvmlExtras,
    list_version: ListVersion,
    /// When NVML last gave all of its lists of processes.
    last_whole_list: Option<Instant>,
}

impl<'nvml> Gpu<'nvml> {
    pub fn open(
        device: Device<'nvml>,
        target: &Target,
        library: &Library,
        extras: NvmlExtras,
    ) -> Self {
        let mut base = GpuReport::unnamed(target);
        read_identity(&device, library, &mut base.device);
        Self {
            xids: watch_xids(&device),
            has_gpm: device.gpm_support().unwrap_or(false),
            list_version: ListVersion::for_driver(library.driver_version.as_deref()),
            device,
            base,
            calls: SupportedCalls::default(),
            last_slow_read: None,
            mig: Mig::default(),
            activity: Activity::default(),
            loads: LoadReader::default(),
            throughput: extras
                .throughput
                .then(|| ThroughputMeter::spawn(library.clone(), target.clone())),
            extras,
            last_whole_list: None,
        }
    }

    pub fn read(&mut self, must_list_processes: bool) -> GpuReport {
        // A GPU that was lost may have come back.
        self.calls.gpu_lost = false;
        self.calls.needs_reset = false;
        let slow_read_is_due = self.last_slow_read.is_none_or(|last| last.elapsed() >= SLOW_PERIOD);
        if slow_read_is_due {
            self.last_slow_read = Some(Instant::now());
            if let Some(throughput) = &mut self.throughput {
                throughput.ask();
            }
            self.mig.find_instances(&self.device, &mut self.calls);
            sensors::read_limits(&self.device, &mut self.calls, &mut self.base.device);
            sensors::read_slow(&self.device, &mut self.calls, &mut self.base.device.sensors);
            self.read_details();
        }
        if slow_read_is_due || must_list_processes || self.base.lacks_processes {
            self.list_processes();
        }

        let mut report = self.base.clone();
        if let Some(throughput) = &mut self.throughput {
            throughput.read(&mut report.device.sensors);
        }
        if self.extras.inventory {
            let inventory = &mut report.device.details.get_or_insert_default().inventory;
            details::refresh_inventory(&self.device, &mut self.calls, inventory);
        }
        sensors::read_fast(&self.device, &mut self.calls, &mut report.device);
        if self.mig.is_enabled {
            // A GPU that MIG has split has no overall load, and NVML samples none of its processes.
            report.device.sensors.instances = self.mig.read_instances(&self.device, self.has_gpm);
        } else {
            self.read_loads(&mut report);
        }
        let health = &mut report.device.details.get_or_insert_default().health;
        health.refuses_calls = self.calls.needs_reset;
        health.lacks_processes = report.lacks_processes;
        if self.calls.gpu_lost {
            report = self.base.without_figures(State::Lost);
        }
        report.events = self.read_xids();
        report
    }

    fn read_details(&mut self) {
        let known = self.base.device.details.get_or_insert_default();
        known.health = details::read_health(&self.device, &mut self.calls);
        if self.extras.inventory {
            known.inventory = details::read_inventory(&self.device, &mut self.calls);
        }
    }

    /// Adds what is known of the load of the GPU and of each of its processes.
    fn read_loads(&mut self, report: &mut GpuReport) {
        sensors::read_loads(&self.device, &mut self.calls, &mut report.device);
        if self.has_gpm {
            let active = self.activity.advance(|| self.calls.attempt(|| self.device.gpm_sample()));
            let sensors = &mut report.device.sensors;
            sensors.sm_active_percent = active.sm_percent;
            sensors.tensor_active_percent = active.tensor_percent;
            sensors.nvlink_tx_bytes_per_second = active.nvlink_tx_bytes_per_second;
            sensors.nvlink_rx_bytes_per_second = active.nvlink_rx_bytes_per_second;
        }
        let sm_percent = report.device.load_percent;
        let sensors = &report.device.sensors;
        let has_processes = !report.contexts.is_empty();
        report.load_news = Some(self.loads.read(
            &self.device,
            &mut self.calls,
            sm_percent,
            sensors,
            has_processes,
        ));
    }

    fn list_processes(&mut self) {
        let mut listing = match processes::list(&self.device, &mut self.calls, self.list_version) {
            Some(listing) => listing,
            // If MIG has split the GPU, an unprivileged user cannot list the whole GPU's processes,
            // but can ask each instance.
            None => self.mig.list_processes(self.list_version),
        };
        if !listing.is_partial {
            self.last_whole_list = Some(Instant::now());
        } else if self.last_whole_list.is_some_and(|last| last.elapsed() < LIST_PATIENCE) {
            for (&pid, context) in &self.base.contexts {
                let without_memory = ContextReading { memory_bytes: None, ..context.clone() };
                listing.contexts.entry(pid).or_insert(without_memory);
            }
            listing.mps_users.extend(&self.base.mps_users);
        }
        for context in listing.contexts.values_mut() {
            context.device = self.base.device.id.clone();
        }
        self.base.contexts = listing.contexts;
        self.base.mps_users = listing.mps_users;
        self.base.lacks_processes = listing.is_partial;
    }

    /// Takes the errors that the driver has reported since the previous tick.
    fn read_xids(&self) -> Vec<Event> {
        let Some(xids) = &self.xids else { return Vec::new() };
        let timeout_ms = 0;
        let mut events = Vec::new();
        for _ in 0..MOST_EVENTS_PER_TICK {
            let Ok(event) = xids.wait(timeout_ms) else { break };
            let code = match event.event_data {
                Some(XidError::Value(code)) => Some(code),
                Some(XidError::Unknown) => None,
                None => continue,
            };
            events.push(Event { device: self.base.device.id.clone(), kind: EventKind::xid(code) });
        }
        events
    }
}

fn read_identity(device: &Device, library: &Library, reading: &mut DeviceReading) {
    if let Ok(pci) = device.pci_info() {
        reading.id = sysfs_address(&pci);
    }
    reading.nvml_index = reading.nvml_index.or_else(|| device.index().ok());
    reading.minor = device.minor_number().ok();
    reading.name = device.name().ok().map(Text::from);
    reading.sensors.uuid = device.uuid().ok().map(Text::from);
    reading.sensors.driver_version = library.driver_version.clone();
    reading.sensors.cuda_version = library.cuda_version.clone();
}

/// NVML writes an address as `00000000:0A:00.0`, where sysfs has `0000:0a:00.0`.
fn sysfs_address(pci: &PciInfo) -> Text {
    let (_domain, rest) = pci.bus_id.split_once(':').unwrap_or_default();
    format!("{:04x}:{}", pci.domain, rest.to_ascii_lowercase()).into()
}

/// Subscribes to the GPU's Xids. Each GPU gets an event set of its own, because a failed
/// registration destroys the whole set.
fn watch_xids<'nvml>(device: &Device<'nvml>) -> Option<EventSet<'nvml>> {
    if !device.supported_event_types().ok()?.contains(EventTypes::CRITICAL_XID_ERROR) {
        return None;
    }
    let set = device.nvml().create_event_set().ok()?;
    device.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok()
}
