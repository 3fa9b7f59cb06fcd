//! One descriptor of a DRM client, and its fdinfo from tick to tick.

use std::collections::HashSet;
use std::sync::Arc;

use super::files::field;
use super::process::{Candidate, Procfs};
use super::sysfs::{Access, Sysfs};
use super::{fdinfo, monotonic_ns};
use crate::drivers::Driver;
use crate::sample::{ClientInfo, ClientReading, Freshness, ProcessId, Text};

pub struct Descriptor {
    candidate: Candidate,
    device: Text,
    /// The node's inode, to notice when the number is reused for another file.
    inode: Option<u64>,
    wakes_device: bool,
    info: Arc<ClientInfo>,
    freshness: Freshness,
}

/// Where to read, and what is known of the devices.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub procfs: &'a Procfs,
    pub sysfs: &'a Sysfs,
    /// The probes would have seen any use of an idle device.
    pub watched: bool,
}

impl Descriptor {
    pub fn open(
        context: Context,
        pid: u32,
        candidate: Candidate,
        freshness: Freshness,
    ) -> Option<Self> {
        let by_node = candidate.node.as_deref().and_then(|node| context.sysfs.device_of_node(node));
        let wakes = |driver: Option<&str>| Driver::named(driver).fdinfo_wakes_device;
        if let Some(device) = by_node.filter(|d| wakes(d.driver.as_deref()))
            && context.sysfs.access(&device.id) == Access::Suspended
        {
            return Some(Self {
                device: device.id.clone(),
                candidate,
                inode: None,
                wakes_device: true,
                info: Arc::default(),
                freshness: Freshness::Stale,
            });
        }

        let (inode, info) = read_fdinfo(context.procfs, pid, candidate.descriptor)?;
        let by_driver = || context.sysfs.device_of_driver(info.driver.as_deref()?);
        let device = match (&info.address, by_node.or_else(by_driver)) {
            (Some(address), _) if info.driver.is_some() => address.clone(),
            (_, Some(device)) => device.id.clone(),
            _ => info.driver.clone()?,
        };
        let wakes_device = wakes(info.driver.as_deref());
        Some(Self { candidate, device, inode, wakes_device, info: Arc::new(info), freshness })
    }

    pub fn number(&self) -> u32 {
        self.candidate.descriptor
    }

    /// The same for all descriptors of one open file, where the driver says so.
    pub fn client(&self) -> Option<(Text, u64)> {
        Some((self.device.clone(), self.info.id?))
    }

    pub fn reading(&self, process: ProcessId) -> ClientReading {
        ClientReading {
            process,
            descriptor: self.number(),
            device: self.device.clone(),
            info: self.info.clone(),
            freshness: self.freshness,
            resting: false,
            closed: false,
        }
    }

    /// Returns whether the descriptor is still the same client.
    pub fn refresh(&mut self, context: Context, pid: u32, active: &mut HashSet<Text>) -> bool {
        let number = self.number();
        let access = context.sysfs.access(&self.device);
        if self.wakes_device && access != Access::Allowed {
            if access == Access::Dozing && !context.watched {
                self.freshness = Freshness::Stale;
            } else if self.freshness == Freshness::New {
                self.freshness = Freshness::Current;
            }
            return context.procfs.has_descriptor(pid, number);
        }
        let Some((inode, info)) = read_fdinfo(context.procfs, pid, number) else { return false };
        // Without its keys, only a device that is still there makes it a client.
        let node = self.candidate.node.as_deref();
        let is_client = info.driver.is_some()
            || node.is_some_and(|node| context.sysfs.device_of_node(node).is_some());
        if !is_client || inode != self.inode || info.id != self.info.id {
            return false;
        }
        let work = |info: &ClientInfo| {
            let counters = info.engines.values().flat_map(|engine| [engine.busy_ns, engine.cycles]);
            counters.flatten().fold(0, u64::wrapping_add)
        };
        if work(&info) != work(&self.info) {
            active.insert(self.device.clone());
        }
        self.info = Arc::new(info);
        self.freshness = Freshness::Current;
        true
    }
}

fn read_fdinfo(procfs: &Procfs, pid: u32, descriptor: u32) -> Option<(Option<u64>, ClientInfo)> {
    let text = procfs.fdinfo(pid, descriptor).ok()?;
    let inode = field(&text, "ino", ':').and_then(|inode| inode.parse().ok());
    Some((inode, fdinfo::parse(&text, monotonic_ns())))
}
