//! A whole device's figures in one interval.

use std::collections::BTreeMap;

use super::activity::{Activity, JobCounter};
use super::{hardware_load, mark_as_lower_bound};
use crate::model::clients::copies::{self, COPY_ENGINE};
use crate::model::load_sensor::LoadSensor;
use crate::model::numbers::sum_known;
use crate::model::{Device, DeviceEngine, Load, Process, Source};
use crate::sample::Text;

/// Makes the device's row. The caller fills in the index and the driver's names. `rows` are the rows of the
/// device's processes.
pub fn device_row(activity: &Activity, rows: &[Process], sensor: &mut LoadSensor) -> Device {
    let reading = activity.reading;
    let engines = engine_totals(activity, rows);
    let busiest = Load::busiest(engines.values().map(|engine| engine.load));
    let unattributed = engines.values().filter_map(DeviceEngine::unattributed_percent);
    let mut device = Device {
        id: reading.id.clone(),
        rocm_indexes: reading.rocm_indexes.clone(),
        rocm_uuid: reading.rocm_uuid.clone(),
        name: reading.name.clone(),
        state: reading.state,
        integrated: reading.integrated,
        load_percent: reading.load_percent,
        busy_percent: busiest.busy_percent,
        source: busiest.source,
        unattributed_percent: unattributed.reduce(f64::max),
        sensors: reading.sensors.clone(),
        details: reading.details.clone(),
        engines,
        ..Device::default()
    };
    if rows.iter().any(|row| activity.may_hide_work(row.id)) {
        mark_as_lower_bound(&mut device.busy_percent, &mut device.source);
    }

    if reading.from_nvml {
        hardware_load::add_nvml_samples(&mut device, reading, rows, activity.interval.length_ns);
    } else if rows.iter().any(Process::has_rocm_queues) {
        hardware_load::add_sensor_beside_rocm(&mut device);
    } else {
        hardware_load::add_sensor(&mut device, sensor);
    }

    if let JobCounter::Scheduler = activity.job_counter {
        let ages = activity.rings.ages;
        device.oldest_job_ns = Some(ages.oldest_ns);
        if activity.executes_in_order() {
            device.executing_ns = Some(ages.executing_ns);
        }
    }
    if activity.executes_in_order() && activity.rings.has_untimed_jobs() {
        allow_for_user_queues(&mut device, activity);
    }
    device
}

/// Each engine's figures over all processes.
fn engine_totals(activity: &Activity, rows: &[Process]) -> BTreeMap<Text, DeviceEngine> {
    let mut totals = BTreeMap::new();
    for engine in &activity.engines {
        let times_ns = rows.iter().filter_map(|row| row.engines.get(engine.name)?.load.busy_ns);
        let explained_ns = times_ns.fold(0, u64::saturating_add);
        totals.insert(engine.name.clone(), engine.of_device(explained_ns));
    }
    if !activity.clients.copies.is_empty() {
        totals.insert(COPY_ENGINE.into(), rocm_copies(activity));
    }
    totals
}

/// The copy engines' work for all of ROCm's processes.
fn rocm_copies(activity: &Activity) -> DeviceEngine {
    let loads = &activity.clients.copies;
    let readings = activity.contexts.values().filter_map(|context| context.rocm.as_ref());
    let engines = readings.filter_map(|rocm| rocm.copy_engines).fold(1, u64::max);
    let mut total = DeviceEngine { capacity: Some(engines), ..DeviceEngine::default() };
    if let Some(busy_ns) = sum_known(loads.values().map(|load| load.busy_ns))
        && let Some(interval_ns) = activity.interval.length_ns
    {
        total.load = copies::load_of(busy_ns, interval_ns, engines);
        if loads.values().any(|load| load.busy_ns.is_none()) {
            total.load.source = Some(Source::Estimate);
        }
    }
    total
}

/// Corrects the row of a device on which amdgpu's user queues had jobs.
///
/// Nothing times those jobs, so the load of the engines that ran them is unknown. The load that was
/// measured is only a lower bound for the device's load.
fn allow_for_user_queues(device: &mut Device, activity: &Activity) {
    for name in activity.rings.untimed_engines() {
        device.engines.insert(name.clone(), DeviceEngine::default());
    }
    // A load from the hardware's sensor already includes the work of user queues.
    if device.source == Some(Source::Sysfs) {
        return;
    }
    mark_as_lower_bound(&mut device.busy_percent, &mut device.source);
    if device.busy_percent.is_none()
        && let Some(sensor_percent) = activity.reading.load_percent
    {
        device.busy_percent = Some(sensor_percent);
        device.source = Some(Source::Estimate);
    }
}
