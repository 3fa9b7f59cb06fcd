//! Adds up the GPUs that the command used.

use super::{DeviceFigures, Energy, GpuTotal, Window};
use crate::model::energy::Method;
use crate::model::numbers::round_to_thousandths;

/// Returns `None` if the command was not seen to use a GPU.
pub fn total_of(window: &Window) -> Option<GpuTotal> {
    let used: Vec<&DeviceFigures> = window.devices.iter().filter(|device| device.used).collect();
    if used.is_empty() {
        return None;
    }
    let load_sum: Option<f64> = used.iter().map(|device| device.mean_load_percent).sum();
    let rails: Option<Vec<&Energy>> = used
        .iter()
        .map(|device| window.energy.iter().find(|energy| energy.rail == device.id))
        .collect();
    let energy = match rails {
        Some(rails) if rails.iter().all(|rail| rail.joules.is_some()) => sum_of(&rails),
        _ => Energy { not_measured: Some("a GPU was not measured"), ..Energy::default() },
    };
    Some(GpuTotal {
        gpus: used.len() as u64,
        mean_load_percent: load_sum.map(|sum| round_to_thousandths(sum / used.len() as f64)),
        energy: Energy { rail: "total".into(), covers: "the GPUs that the command used", ..energy },
    })
}

/// A sum is known only if every part of it is, and is in doubt if any part is.
fn sum_of(rails: &[&Energy]) -> Energy {
    let sum = |figure: fn(&Energy) -> Option<f64>| rails.iter().map(|rail| figure(rail)).sum();
    let has_only_counters = rails.iter().all(|rail| rail.method == Some(Method::Counter));
    Energy {
        method: Some(if has_only_counters { Method::Counter } else { Method::Integrated }),
        shorter_than_update: rails.iter().any(|rail| rail.shorter_than_update),
        joules: sum(|rail| rail.joules),
        mean_watts: sum(|rail| rail.mean_watts),
        joules_per_unit: sum(|rail| rail.joules_per_unit),
        estimated_own_joules: sum(|rail| rail.estimated_own_joules),
        idle_before_watts: sum(|rail| rail.idle_before_watts),
        idle_after_watts: sum(|rail| rail.idle_after_watts),
        net_joules: sum(|rail| rail.net_joules),
        net_mean_watts: sum(|rail| rail.net_mean_watts),
        net_joules_per_unit: sum(|rail| rail.net_joules_per_unit),
        net_unreliable: rails.iter().find_map(|rail| rail.net_unreliable),
        ..Energy::default()
    }
}
