//! The same interval by eBPF and by fdinfo, so that one can check the other.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Filter, Model, Snapshot, Source};
use crate::drivers::Driver;
use crate::sample::{ProcessId, Sample, Text};

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub pid: u32,
    pub name: Option<Text>,
    pub device: Text,
    pub engine: Text,
    pub ebpf_ns: Option<u64>,
    pub fdinfo_ns: Option<u64>,
    /// How much more eBPF says.
    pub difference_percent: Option<f64>,
    /// Why the two may differ on this driver.
    pub expected: &'static str,
}

/// One entry for each process and engine that either source saw at work.
pub fn compare(before: Sample, after: Sample, filter: &Filter) -> Vec<Comparison> {
    let by = |strip: fn(&mut Sample)| {
        let (mut model, mut samples) = (Model::default(), [before.clone(), after.clone()]);
        samples.iter_mut().for_each(strip);
        model.keeps_overlap = true;
        let [_, mut snapshot] = samples.map(|sample| model.update(sample));
        filter.apply(&mut snapshot);
        snapshot
    };
    // fdinfo counts a job's whole time on its ring, so that is what eBPF's side must show too.
    let ebpf = by(|sample| {
        sample.clients.clear();
        sample.ring_doubts.clear();
    });
    let fdinfo = by(|sample| (sample.rings, sample.coverage.scheduler) = (Vec::new(), false));

    let mut rows = BTreeMap::new();
    add(&mut rows, &ebpf, |row| &mut row.ebpf_ns);
    add(&mut rows, &fdinfo, |row| &mut row.fdinfo_ns);
    let finish = |row: Comparison| {
        let both = row.ebpf_ns.zip(row.fdinfo_ns.filter(|&ns| ns > 0));
        let difference = |(ebpf, fdinfo): (u64, u64)| (ebpf as f64 / fdinfo as f64 - 1.0) * 100.0;
        Comparison { difference_percent: both.map(difference), ..row }
    };
    rows.into_values().filter(|row| row.ebpf_ns.max(row.fdinfo_ns) > Some(0)).map(finish).collect()
}

type Rows = BTreeMap<(Text, ProcessId, Text), Comparison>;

fn add(rows: &mut Rows, snapshot: &Snapshot, field: fn(&mut Comparison) -> &mut Option<u64>) {
    for process in &snapshot.processes {
        let device = snapshot.devices.iter().find(|device| device.id == process.device);
        let driver = Driver::named(device.and_then(|device| device.driver.as_deref()));
        for (name, engine) in
            process.engines.iter().filter(|(_, engine)| engine.load.source != Some(Source::Nvml))
        {
            let row = rows.entry((process.device.clone(), process.id, name.clone()));
            let row = row.or_insert_with(|| Comparison {
                pid: process.pid,
                name: process.name.clone(),
                device: process.device.clone(),
                engine: name.clone(),
                expected: driver.differs_from_fdinfo,
                ..Comparison::default()
            });
            *field(row) = engine.load.busy_ns;
        }
    }
}
