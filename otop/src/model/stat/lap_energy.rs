//! The energy of one rail in one lap: the total, and the net energy above what the idle machine
//! uses.

use super::Energy;
use super::laps::Lap;
use crate::model::energy::Rail;
use crate::model::numbers::seconds;
use crate::sample::Text;

/// The measurements of the idle machine around the runs.
pub struct Baselines<'a> {
    pub before: &'a Lap,
    pub after: &'a Lap,
    /// If the power in the two baselines differs by more than this, the net energy is unreliable.
    pub limit_watts: f64,
}

/// Returns as many of the figures as can be known. The net figures need `baselines`.
pub fn energy_of(
    name: &Text,
    rail: &Rail,
    lap: &Lap,
    units: Option<f64>,
    baselines: Option<&Baselines>,
) -> Energy {
    let mut energy = Energy { rail: name.clone(), covers: rail.covers, ..Energy::default() };
    let measured = match rail.between(&lap.span) {
        Ok(measured) => measured,
        Err(reason) => return Energy { not_measured: Some(reason), ..energy },
    };
    let joules = measured.joules;
    energy.joules = Some(joules);
    energy.method = Some(measured.method);
    energy.mean_watts = mean_watts(joules, lap);
    energy.joules_per_unit = per_unit(joules, units);
    energy.shorter_than_update = lap.duration_ns() < measured.period_ns;
    energy.estimated_own_joules = lap.totals.own_fraction(name).map(|fraction| fraction * joules);

    let Some(baselines) = baselines else { return energy };
    energy.idle_before_watts = idle_watts(rail, baselines.before);
    energy.idle_after_watts = idle_watts(rail, baselines.after);
    let Some((before_watts, after_watts)) = energy.idle_before_watts.zip(energy.idle_after_watts)
    else {
        return Energy { net_unreliable: Some("a baseline was not measured"), ..energy };
    };
    let idle_joules = before_watts.midpoint(after_watts) * seconds(lap.duration_ns());
    let net_joules = joules - idle_joules;
    energy.net_joules = Some(net_joules);
    energy.net_mean_watts = mean_watts(net_joules, lap);
    energy.net_joules_per_unit = per_unit(net_joules, units);

    let laps = [baselines.before, lap, baselines.after];
    if laps.iter().any(|lap| was_disturbed(lap, name, rail)) {
        energy.net_unreliable = Some("others used the GPU");
    } else if (before_watts - after_watts).abs() > baselines.limit_watts {
        energy.net_unreliable = Some("the two baselines differ");
    }
    energy
}

/// Whether other processes added to the rail's energy. For a device's rail that means using that
/// device. For a rail of the CPU it means using any device.
fn was_disturbed(lap: &Lap, name: &Text, rail: &Rail) -> bool {
    if rail.is_device { lap.totals.others_used(name) } else { lap.totals.others_used_any() }
}

fn idle_watts(rail: &Rail, baseline: &Lap) -> Option<f64> {
    let measured = rail.between(&baseline.span).ok()?;
    mean_watts(measured.joules, baseline)
}

fn mean_watts(joules: f64, lap: &Lap) -> Option<f64> {
    if lap.duration_ns() == 0 {
        return None;
    }
    Some(joules / seconds(lap.duration_ns()))
}

fn per_unit(joules: f64, units: Option<f64>) -> Option<f64> {
    let units = units.filter(|&units| units > 0.0)?;
    Some(joules / units)
}
