//! A sample's records, grouped by device.

use std::collections::BTreeMap;

use super::numbering::assign_indexes;
use crate::sample::{
    Calls, ClientReading, ContextReading, DeviceReading, RingDoubt, RingUsage, Sample, Text, Visit,
};

/// A sample's records for one device.
#[derive(Default)]
pub struct Records<'a> {
    /// See [`Device::index`](super::Device::index).
    pub index: u32,
    /// `None` if neither sysfs nor NVML lists the device.
    pub reading: Option<&'a DeviceReading>,
    pub clients: Vec<&'a ClientReading>,
    pub contexts: Vec<&'a ContextReading>,
    pub rings: Vec<&'a RingUsage>,
    pub ring_doubts: Vec<&'a RingDoubt>,
    pub calls: Vec<&'a Calls>,
    pub visits: Vec<&'a Visit>,
}

/// Groups a sample's records by the id of their device.
pub fn by_device(sample: &Sample) -> BTreeMap<&Text, Records<'_>> {
    let mut devices: BTreeMap<&Text, Records> = BTreeMap::new();
    for reading in &sample.devices {
        devices.entry(&reading.id).or_default().reading = Some(reading);
    }

    // A client, a context or a job shows that a device exists, even if sysfs does not list it.
    for client in &sample.clients {
        devices.entry(&client.device).or_default().clients.push(client);
    }
    for context in &sample.contexts {
        devices.entry(&context.device).or_default().contexts.push(context);
    }
    for ring in &sample.rings {
        devices.entry(&ring.device).or_default().rings.push(ring);
    }

    // The other records only add to a device that is known already.
    for doubt in &sample.ring_doubts {
        if let Some(records) = devices.get_mut(&doubt.device) {
            records.ring_doubts.push(doubt);
        }
    }
    for calls in &sample.calls {
        if let Some(records) = devices.get_mut(&calls.device) {
            records.calls.push(calls);
        }
    }
    for visit in &sample.visits {
        if let Some(records) = devices.get_mut(&visit.device) {
            records.visits.push(visit);
        }
    }
    assign_indexes(&mut devices);
    devices
}
