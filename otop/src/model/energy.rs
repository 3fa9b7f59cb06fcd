//! The energy between two instants, from counters or from power.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::power::{MOST_WATTS, ceiling_watts};
use crate::sample::{DeviceReading, EventKind, Sample, State, Text, Topic};

/// A counter that stands still for less is between two of its updates.
pub const LONGEST_UPDATE_NS: u64 = 250_000_000;
/// The two clocks are read apart, so their distance varies a little without a suspend.
const SHORTEST_SUSPEND_NS: u64 = 500_000_000;
/// Where 32 bits of microjoules, of AMD's unit and of millijoules end.
const USUAL_RANGES_JOULES: [f64; 3] = [4_294.967_296, 65_536.0, 4_294_967.296];
/// An instant may be named this many samples late.
const POINTS_KEPT_WHOLE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    Counter,
    /// Power readings, joined by straight lines.
    Integrated,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurement {
    pub joules: f64,
    pub method: Method,
    /// The mean time between two changes of the sensor that otop saw.
    pub period_ns: u64,
}

/// By name: a device's id, or a zone of the CPU.
#[derive(Default)]
pub struct Rails {
    pub all: BTreeMap<Text, Rail>,
    instants: BTreeSet<u64>,
    boottime_offset_ns: Option<u64>,
}

#[derive(Default)]
pub struct Rail {
    pub covers: &'static str,
    pub is_device: bool,
    counter: Meter,
    power: Meter,
}

#[derive(Default)]
struct Meter {
    points: Vec<Point>,
    /// The sensor's value at the last point.
    value: f64,
    watts: f64,
    changes: u64,
    /// Why the next point does not follow on from the last.
    pending_gap: Option<&'static str>,
}

#[derive(Clone, Copy)]
struct Point {
    ns: u64,
    joules: f64,
    gap_before: Option<&'static str>,
}

fn zone_covers(name: &str) -> &'static str {
    match name.rsplit('/').next().unwrap_or(name) {
        "dram" => "main memory",
        "core" => "the CPU's cores; part of their package",
        "uncore" => "mostly the integrated GPU; part of its package",
        "psys" => "the whole platform; includes the other CPU rails",
        _ => "the CPU with an integrated GPU, without main memory",
    }
}

impl Rails {
    /// Keeps what is needed for windows that begin or end at a time, and thins out the rest.
    pub fn remember(&mut self, ns: u64) {
        self.instants.insert(ns);
    }

    pub fn add(&mut self, sample: &Sample) {
        let before_ns = self.boottime_offset_ns.replace(sample.boottime_offset_ns);
        if before_ns.is_some_and(|ns| ns.abs_diff(sample.boottime_offset_ns) > SHORTEST_SUSPEND_NS)
        {
            self.all.values_mut().for_each(|rail| rail.interrupt("the machine was suspended"));
        }
        for event in sample
            .events
            .iter()
            .filter(|event| matches!(event.kind, EventKind::Log { topic: Topic::Reset, .. }))
        {
            self.all
                .get_mut(&event.device)
                .into_iter()
                .for_each(|rail| rail.interrupt("the GPU was reset"));
        }
        sample.devices.iter().for_each(|device| self.add_device(device));
        for zone in &sample.rails {
            let rail = self.all.entry(zone.name.clone()).or_default();
            rail.covers = zone_covers(&zone.name);
            zone.joules.into_iter().for_each(|joules| {
                rail.counter.count(zone.read_ns, joules, zone.range_joules, MOST_WATTS)
            });
        }
        for rail in self.all.values_mut() {
            rail.counter.thin(&self.instants);
            rail.power.thin(&self.instants);
        }
    }

    fn add_device(&mut self, device: &DeviceReading) {
        let (rail, sensors) = (self.all.entry(device.id.clone()).or_default(), &device.sensors);
        rail.is_device = true;
        rail.covers = match sensors.socket_power_watts.filter(|_| sensors.power_watts.is_none()) {
            Some(_) => "the whole chip, CPU included; the same as its package",
            None if device.integrated => "the integrated GPU; part of the CPU's package",
            None => "the GPU, as its driver reports it",
        };
        match device.state {
            State::Active => {}
            State::Dozing | State::Suspended => rail.interrupt("the GPU was left to sleep"),
            State::Stale | State::Lost => rail.interrupt("the GPU did not answer"),
        }
        if let Some(joules) = sensors.energy_joules {
            rail.counter.count(device.read_ns, joules, None, ceiling_watts(device));
        }
        if let Some(watts) = sensors.power_watts.or(sensors.socket_power_watts) {
            rail.power.integrate(device.read_ns, watts);
        }
    }

    /// Whether every sensor that works has been updated since a time.
    pub fn reach(&self, ns: u64) -> bool {
        self.all
            .values()
            .filter_map(|rail| rail.meter().0.points.last())
            .all(|point| point.ns >= ns)
    }
}

impl Rail {
    fn interrupt(&mut self, reason: &'static str) {
        (self.counter.pending_gap, self.power.pending_gap) = (Some(reason), Some(reason));
    }

    /// Some counters never move.
    fn meter(&self) -> (&Meter, Method) {
        if self.counter.changes > 0 {
            (&self.counter, Method::Counter)
        } else {
            (&self.power, Method::Integrated)
        }
    }

    /// All that has been measured, without the gaps.
    pub fn total_joules(&self) -> Option<f64> {
        self.meter().0.points.last().map(|point| point.joules)
    }

    /// An error says why it was not measured. Both ends must have been remembered.
    pub fn between(&self, span: &Range<u64>) -> Result<Measurement, &'static str> {
        let (meter, method) = self.meter();
        let (Some(first), Some(last)) = (meter.points.first(), meter.points.last()) else {
            return Err(match (self.counter.points.is_empty(), self.is_device) {
                (false, _) => "its counter stands still",
                (_, true) => meter.pending_gap.unwrap_or("it reports neither energy nor power"),
                (_, false) => "its counter cannot be read: run otop with sudo",
            });
        };
        let from = meter.points.partition_point(|point| point.ns <= span.start).checked_sub(1);
        let to = meter.points.partition_point(|point| point.ns < span.end);
        let points = from.and_then(|from| meter.points.get(from..=to.max(from)));
        let points = points.ok_or(
            meter
                .pending_gap
                .or(first.gap_before)
                .unwrap_or("its sensor was not read for all of the time"),
        )?;
        points[1..].iter().find_map(|point| point.gap_before).map_or(Ok(()), Err)?;
        let joules = joules_at(points, span.end) - joules_at(points, span.start);
        // A reading that never changes tells nothing of its period, and is wrong for no window.
        let period_ns = (last.ns - first.ns).checked_div(meter.changes).unwrap_or(0);
        Ok(Measurement { joules, method, period_ns })
    }
}

fn joules_at(points: &[Point], ns: u64) -> f64 {
    let after = points.partition_point(|point| point.ns < ns).min(points.len() - 1);
    let (before, after) = (points[after.saturating_sub(1)], points[after]);
    let share = ns.saturating_sub(before.ns) as f64 / (after.ns - before.ns).max(1) as f64;
    before.joules + (after.joules - before.joules) * share
}

impl Meter {
    fn count(&mut self, ns: u64, value: f64, range_joules: Option<f64>, ceiling_watts: f64) {
        let Some(last) = self.points.last() else { return self.push(ns, value, 0.0) };
        let elapsed_ns = ns.saturating_sub(last.ns);
        if elapsed_ns == 0 || (value == self.value && elapsed_ns < LONGEST_UPDATE_NS) {
            return;
        }
        let seconds = elapsed_ns as f64 / 1e9;
        let wrapped = |range: f64| Some(range - self.value + value).filter(|_| range >= self.value);
        let step = match range_joules {
            Some(range) if self.watts * seconds >= range => {
                Err("its counter may have wrapped unseen")
            }
            _ if value >= self.value => Ok(value - self.value),
            Some(range) => wrapped(range).ok_or("its counter was reset"),
            // The range is a guess here, so the step must be like the one before.
            None => (USUAL_RANGES_JOULES.into_iter().find_map(wrapped))
                .filter(|&joules| joules <= 4.0 * self.watts * seconds)
                .ok_or("its counter was reset"),
        };
        let most_joules = ceiling_watts * seconds.max(1.0);
        match step {
            Ok(joules) if joules <= most_joules => self.watts = joules / seconds,
            Ok(_) if value < self.value => self.pending_gap = Some("its counter was reset"),
            Ok(_) => self.pending_gap = Some("its counter jumped"),
            Err(reason) => self.pending_gap = Some(reason),
        }
        self.push(ns, value, step.unwrap_or(0.0));
    }

    fn integrate(&mut self, ns: u64, watts: f64) {
        match self.points.last() {
            None => self.push(ns, watts, 0.0),
            Some(last) if ns > last.ns => {
                self.push(ns, watts, self.value.midpoint(watts) * (ns - last.ns) as f64 / 1e9)
            }
            Some(_) => {}
        }
    }

    fn push(&mut self, ns: u64, value: f64, more_joules: f64) {
        let (gap_before, last) = (self.pending_gap.take(), self.points.last());
        self.changes += u64::from(last.is_some() && value != self.value);
        let joules = last.map_or(0.0, |last| last.joules)
            + if gap_before.is_none() { more_joules } else { 0.0 };
        self.points.push(Point { ns, joules, gap_before });
        self.value = value;
    }

    fn thin(&mut self, instants: &BTreeSet<u64>) {
        let Some(at) = self.points.len().checked_sub(POINTS_KEPT_WHOLE).filter(|&at| at > 0) else {
            return;
        };
        if instants.range(self.points[at - 1].ns..=self.points[at + 1].ns).next().is_none() {
            let dropped = self.points.remove(at);
            self.points[at].gap_before = self.points[at].gap_before.or(dropped.gap_before);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::RailReading;

    const MS: u64 = 1_000_000;

    /// Reads a curve every 100 ms for 10 s, and measures from 1.05 s to 8.55 s.
    fn measure(
        name: &str,
        change: impl Fn(f64, &mut Sample),
    ) -> Result<(f64, Method), &'static str> {
        let (mut rails, span) = (Rails::default(), 1_050 * MS..8_550 * MS);
        rails.remember(span.start);
        rails.remember(span.end);
        for read_ns in (0..=100).map(|step| step * 100 * MS) {
            let mut sample = Sample {
                devices: vec![DeviceReading { id: "gpu".into(), read_ns, ..Default::default() }],
                rails: vec![RailReading {
                    name: "cpu".into(),
                    read_ns,
                    joules: None,
                    range_joules: Some(262_143.0),
                }],
                ..Sample::default()
            };
            change(read_ns as f64 / 1e9, &mut sample);
            rails.add(&sample);
        }
        assert!(rails.all[name].meter().0.points.len() < 25, "old points are kept");
        rails.all[name]
            .between(&span)
            .map(|found| ((found.joules * 10.0).round() / 10.0, found.method))
    }

    #[test]
    fn counters_are_followed_across_a_wrap_and_power_is_integrated() {
        let counted = Ok((750.0, Method::Counter));
        assert_eq!(
            measure("cpu", |t, sample| sample.rails[0].joules =
                Some((261_800.0 + 100.0 * t) % 262_143.0)),
            counted
        );
        let gpu = |joules: fn(f64) -> f64| {
            measure("gpu", |t, sample| sample.devices[0].sensors.energy_joules = Some(joules(t)))
        };
        assert_eq!(gpu(|t| (4_000.0 + 100.0 * t) % 4_294.967_296), counted);
        assert_eq!(
            gpu(|t| 20.0 * (t * 5.0 + 0.01).floor()),
            counted,
            "updated at every other reading"
        );
        let ramp = measure("gpu", |t, sample| {
            let sensors = &mut sample.devices[0].sensors;
            (sensors.energy_joules, sensors.power_watts) = (Some(7.0), Some(20.0 * t));
        });
        assert_eq!(ramp, Ok((720.0, Method::Integrated)), "10 t squared");
    }

    #[test]
    fn a_reset_a_jump_or_a_suspend_is_not_measured() {
        let gpu = |joules: fn(f64) -> f64| {
            measure("gpu", |t, sample| sample.devices[0].sensors.energy_joules = Some(joules(t)))
        };
        assert_eq!(
            gpu(|t| 100.0 * t + if t < 5.0 { 900.0 } else { -499.0 }),
            Err("its counter was reset")
        );
        assert_eq!(
            gpu(|t| 100.0 * t + if t < 5.0 { 0.0 } else { 3_868.0 }),
            Err("its counter jumped")
        );
        assert_eq!(gpu(|t| 100.0 * t + if t < 9.0 { 2_000.0 } else { 0.0 }).unwrap().0, 750.0);
        let reset = measure("cpu", |t, sample| {
            sample.rails[0].joules = Some(if t < 5.0 { 9e4 + t } else { t })
        });
        assert_eq!(reset, Err("its counter was reset"));
        let suspended = measure("cpu", |t, sample| {
            (sample.rails[0].joules, sample.boottime_offset_ns) =
                (Some(t), if t < 3.0 { 0 } else { 60_000 * MS });
        });
        assert_eq!(suspended, Err("the machine was suspended"));
        assert_eq!(
            measure("cpu", |_, _| {}),
            Err("its counter cannot be read: run otop with sudo")
        );
    }
}
