//! Resolving each ring's engine and scheduling, from the table of drivers.

use crate::drivers::{Scheduling, SharedRings, streams};
use crate::model::drivers::DriverNames;
use crate::model::{Filter, by_device};
use crate::sample::{Ring, Sample, Text};

pub struct ResolvedRing {
    /// Its place among the timeline's rings.
    pub index: usize,
    /// Its device, name and id. Unlike `index`, this identifies the ring across samples too.
    pub key: Ring,
    /// The [`index`](crate::model::Device::index) of its device, if the sample lists that.
    pub device_index: Option<u32>,
    /// Its engine's name in fdinfo, or its own name where the table has none.
    pub engine: Text,
    pub scheduling: Scheduling,
    /// Whether the driver as a whole schedules in order, so that engine time comes from its jobs.
    /// Unlike `is_in_order`, this is true for amdgpu's user queues too, whose jobs have no time.
    pub has_timed_engine: bool,
    /// Whether it is one of CUDA's streams.
    pub is_stream: bool,
    /// The hardware on which it takes turns with other rings, if it does.
    pub sharing: Option<&'static SharedRings>,
    /// Whether the filter lets its device through.
    pub is_wanted: bool,
    /// Whether jobs that the driver did not mark count as the kernel's. See `owners.rs`.
    pub(super) goes_by_marks: bool,
}

impl ResolvedRing {
    /// Whether it executes one job after another, so that a job's time on it is engine time.
    pub fn is_in_order(&self) -> bool {
        self.scheduling == Scheduling::InOrder
    }
}

/// Returns an entry for each of the sample's rings, in their order.
pub fn resolve_rings(sample: &Sample, filter: &Filter) -> Vec<ResolvedRing> {
    let devices = by_device(sample);
    let mut rings = Vec::new();
    for (index, ring) in sample.timeline.rings.iter().enumerate() {
        let records = devices.get(&ring.device);
        let names = records.map(DriverNames::of).unwrap_or_default();
        let driver = names.driver();
        let is_stream = streams::of_ring(&ring.name).is_some();
        rings.push(ResolvedRing {
            index,
            key: ring.clone(),
            device_index: records.map(|records| records.index),
            engine: driver.engine_or_ring(&ring.name),
            scheduling: driver.scheduling_of(&ring.name),
            has_timed_engine: driver.scheduling == Scheduling::InOrder || is_stream,
            is_stream,
            sharing: driver.sharing(&ring.name),
            is_wanted: match records {
                Some(records) => filter.wants_records(&ring.device, records),
                None => filter.wants_device(&ring.device, None, None),
            },
            goes_by_marks: driver.goes_by_marks(sample.coverage),
        });
    }
    rings
}
