//! GPU memory that is still taken although the process that it was for has ended.

use crate::model::Process;
use crate::model::why::Leftover;
use crate::model::why::parties::{Parties, PartyId};
use crate::sample::{ContextReading, Text};

/// A [`Leftover`] whose parties have not been described yet.
pub struct LeftoverMemory {
    device: Text,
    bytes: u64,
    dead_owner: PartyId,
    holders: Vec<PartyId>,
}

impl LeftoverMemory {
    /// A fork of a process that has ended keeps that process's DRM client, and so its memory.
    pub fn of_idle_process(process: &Process, party: PartyId) -> Option<Self> {
        let is_living_orphan = process.vitals.orphaned == Some(true) && !process.exited;
        let bytes = process.memory_bytes?;
        if !is_living_orphan || bytes == 0 {
            return None;
        }
        let device = process.device.clone();
        Some(Self { device, bytes, dead_owner: PartyId::UNKNOWN, holders: vec![party] })
    }

    /// NVML and ROCm go on listing the memory under the pid that is gone.
    pub fn of_context(context: &ContextReading, parties: &mut Parties) -> Option<Self> {
        // Only the context of a dead process has a list of heirs.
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
