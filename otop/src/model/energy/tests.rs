//! Made-up curves of counters and of power, and the energy that they must give.

use super::*;
use crate::model::numbers::seconds;
use crate::model::tests::MS;

const CPU_RANGE_JOULES: f64 = 262_143.0;

/// The joules to one decimal and the method, or why nothing was measured.
type Outcome = Result<(f64, Method), &'static str>;

/// Takes a sample every 100 ms for 10 s, and measures a rail from 1.05 s to 8.55 s.
/// `fill` gets each sample with its time in seconds.
fn measure(rail: &str, fill: impl Fn(f64, &mut Sample)) -> Outcome {
    let span = 1_050 * MS..8_550 * MS;
    let mut rails = Rails::default();
    rails.remember(span.start);
    rails.remember(span.end);
    for read_ns in (0..=100).map(|step| step * 100 * MS) {
        let gpu = DeviceReading { id: "gpu".into(), read_ns, ..DeviceReading::default() };
        let range_joules = Some(CPU_RANGE_JOULES);
        let cpu = RailReading { name: "cpu".into(), read_ns, joules: None, range_joules };
        let mut sample = Sample { devices: vec![gpu], rails: vec![cpu], ..Sample::default() };
        fill(seconds(read_ns), &mut sample);
        rails.add(&sample);
    }
    let rail = &rails.all[rail];
    assert!(rail.meter().point_count() < 25, "old points are kept");
    let measured = rail.between(&span)?;
    Ok(((measured.joules * 10.0).round() / 10.0, measured.method))
}

fn measure_gpu_counter(joules_at: fn(f64) -> f64) -> Outcome {
    measure("gpu", |t, sample| sample.devices[0].sensors.energy_joules = Some(joules_at(t)))
}

fn measure_cpu_counter(joules_at: fn(f64) -> f64) -> Outcome {
    measure("cpu", |t, sample| sample.rails[0].joules = Some(joules_at(t)))
}

#[test]
fn counters_are_followed_across_a_wrap() {
    let counted = Ok((750.0, Method::Counter));
    assert_eq!(measure_cpu_counter(|t| (261_800.0 + 100.0 * t) % CPU_RANGE_JOULES), counted);
    assert_eq!(measure_gpu_counter(|t| (4_000.0 + 100.0 * t) % 4_294.967_296), counted);
}

#[test]
fn a_counter_may_be_updated_at_only_every_other_reading() {
    let measured = measure_gpu_counter(|t| 20.0 * (t * 5.0 + 0.01).floor());
    assert_eq!(measured, Ok((750.0, Method::Counter)));
}

#[test]
fn power_is_integrated_where_the_counter_stands_still() {
    let ramp = measure("gpu", |t, sample| {
        let sensors = &mut sample.devices[0].sensors;
        sensors.energy_joules = Some(7.0);
        sensors.power_watts = Some(20.0 * t);
    });
    assert_eq!(ramp, Ok((720.0, Method::Integrated)), "10 t squared");
}

#[test]
fn the_power_of_the_whole_chip_does_not_stand_in_for_that_of_the_gpu() {
    let measured = measure("gpu", |t, sample| {
        let sensors = &mut sample.devices[0].sensors;
        sensors.socket_power_watts = Some(45.0);
        sensors.power_watts = if (4.0..5.0).contains(&t) { None } else { Some(10.0) };
    });
    assert_eq!(measured, Ok((75.0, Method::Integrated)));
}

#[test]
fn a_span_with_a_reset_or_a_jump_is_not_measured() {
    let reset = measure_gpu_counter(|t| 100.0 * t + if t < 5.0 { 900.0 } else { -499.0 });
    assert_eq!(reset, Err("its counter was reset"));
    let reset = measure_cpu_counter(|t| if t < 5.0 { 9e4 + t } else { t });
    assert_eq!(reset, Err("its counter was reset"));
    let jump = measure_gpu_counter(|t| 100.0 * t + if t < 5.0 { 0.0 } else { 3_868.0 });
    assert_eq!(jump, Err("its counter jumped"));
}

#[test]
fn a_reset_after_the_span_does_no_harm() {
    let measured = measure_gpu_counter(|t| 100.0 * t + if t < 9.0 { 2_000.0 } else { 0.0 });
    assert_eq!(measured, Ok((750.0, Method::Counter)));
}

#[test]
fn a_span_with_a_suspend_is_not_measured() {
    let suspended = measure("cpu", |t, sample| {
        sample.rails[0].joules = Some(t);
        sample.boottime_offset_ns = if t < 3.0 { 0 } else { 60_000 * MS };
    });
    assert_eq!(suspended, Err("the machine was suspended"));
}

#[test]
fn a_cpu_counter_without_readings_needs_root() {
    assert_eq!(measure("cpu", |_, _| {}), Err("its counter cannot be read: run otop with sudo"));
}
