//! GPU memory that is still taken although the process that it was for has ended.

use crate::model::Process;
use crate::model::why::Leftover;
use crate::model::why::parties::{Parties, PartyId};
use crate::sample::{ContextReading, Text};

/// A [`Leftover`] whose parties have not been described yet.
pub struct LeftoverMemory {
    device: Text,
    bytes: u64,
    /// It is `PartyId::UNKNOWN` where the driver does not name the process that ended.
    dead_owner: PartyId,
    /// The living processes that keep the memory from being freed.
    holders: Vec<PartyId>,
}

impl LeftoverMemory {
    /// Returns the memory of an idle process, if it is a fork of a process that has ended. The fork
    /// inherited the dead process's DRM client, which keeps the memory allocated.
    pub fn of_idle_process(process: &Process, party: PartyId) -> Option<Self> {
        let is_living_orphan = process.vitals.orphaned == Some(true) && !process.exited;
        let bytes = process.memory_bytes?;
        if !is_living_orphan || bytes == 0 {
            return None;
        }
        let device = process.device.clone();
        Some(Self { device, bytes, dead_owner: PartyId::UNKNOWN, holders: vec![party] })
    }

    /// Returns the memory that NVML or ROCm still lists under a pid that is gone, if there is any.
    pub fn of_context(context: &ContextReading, parties: &mut Parties) -> Option<Self> {
        // Heirs are the orphans that still have the driver open. The list is `None` for as long as
        // the context's own process lives.
        let heirs = context.heirs.as_ref()?;
        let bytes = context.memory_bytes?;
        if bytes == 0 {
            return None;
        }
        let holders = heirs.iter().map(|&heir| parties.of_process(Some(heir))).collect();
        let dead_owner = parties.of_process(Some(context.process));
        Some(Self { device: context.device.clone(), bytes, dead_owner, holders })
    }

    pub fn describe(&self, parties: &Parties) -> Leftover {
        Leftover {
            device: self.device.clone(),
            memory_bytes: self.bytes,
            owner: parties.describe(self.dead_owner),
            holders: self.holders.iter().filter_map(|&holder| parties.describe(holder)).collect(),
        }
    }
}
