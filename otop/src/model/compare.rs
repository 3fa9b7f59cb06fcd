//! Measures the same interval with eBPF and with fdinfo, so that each can check the other.

use std::collections::BTreeMap;

use serde::Serialize;

use super::numbers::is_positive;
use super::{Filter, Model, Snapshot, Source};
use crate::sample::{ProcessId, Sample, Text};

/// One process's time on one engine, by each of the two sources.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub pid: u32,
    pub name: Option<Text>,
    pub device: Text,
    pub engine: Text,
    pub ebpf_ns: Option<u64>,
    pub fdinfo_ns: Option<u64>,
    /// By how much eBPF's time exceeds fdinfo's.
    pub difference_percent: Option<f64>,
    /// Why the two times are expected to differ on this driver, in words.
    pub expected: &'static str,
}

/// One of the two sources that are compared.
#[derive(Clone, Copy)]
enum Side {
    Ebpf,
    Fdinfo,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    device: Text,
    process: ProcessId,
    engine: Text,
}

/// Returns an entry for each process and engine that either source saw at work.
pub fn compare(before: Sample, after: Sample, filter: &Filter) -> Vec<Comparison> {
    let mut rows = BTreeMap::new();
    for side in [Side::Ebpf, Side::Fdinfo] {
        // The raw times are compared, so those of rings that share hardware are not scaled down.
        let mut model = Model { keeps_overlap: true, ..Model::default() };
        model.update(side.view_of(&before));
        let mut snapshot = model.update(side.view_of(&after));
        filter.apply(&mut snapshot);
        add_times(&mut rows, &snapshot, side);
    }
    rows.into_values()
        .filter(|row| is_positive(row.ebpf_ns) || is_positive(row.fdinfo_ns))
        .map(|row| Comparison { difference_percent: difference_percent(&row), ..row })
        .collect()
}

impl Side {
    /// A copy of the sample without the other source's records.
    fn view_of(self, sample: &Sample) -> Sample {
        let mut sample = sample.clone();
        match self {
            Self::Ebpf => {
                sample.clients.clear();
                // fdinfo counts a job's whole time on its ring, even while another ring has the
                // hardware. `ring_doubts` is what lets the model take that part out of eBPF's
                // times. It is dropped, so that both sides count the same thing.
                sample.ring_doubts.clear();
            }
            Self::Fdinfo => {
                sample.rings.clear();
                // Otherwise the model would conclude from the missing rings that no job ran.
                sample.coverage.scheduler = false;
            }
        }
        sample
    }
}

fn add_times(rows: &mut BTreeMap<RowKey, Comparison>, snapshot: &Snapshot, side: Side) {
    for process in &snapshot.processes {
        // The only processes whose device is not listed are those on the unknown device. They have
        // no engines to compare.
        let Some(device) = snapshot.devices.iter().find(|device| device.id == process.device)
        else {
            continue;
        };
        for (name, engine) in &process.engines {
            // NVML's figures belong to neither side.
            if engine.load.source == Some(Source::Nvml) {
                continue;
            }
            let key =
                RowKey { device: device.id.clone(), process: process.id, engine: name.clone() };
            let row = rows.entry(key).or_insert_with(|| Comparison {
                pid: process.pid,
                name: process.name.clone(),
                device: device.id.clone(),
                engine: name.clone(),
                expected: device.driver_names.driver().differs_from_fdinfo,
                ..Comparison::default()
            });
            match side {
                Side::Ebpf => row.ebpf_ns = engine.load.busy_ns,
                Side::Fdinfo => row.fdinfo_ns = engine.load.busy_ns,
            }
        }
    }
}

fn difference_percent(row: &Comparison) -> Option<f64> {
    let ebpf_ns = row.ebpf_ns?;
    let fdinfo_ns = row.fdinfo_ns.filter(|&ns| ns > 0)?;
    Some((ebpf_ns as f64 / fdinfo_ns as f64 - 1.0) * 100.0)
}
