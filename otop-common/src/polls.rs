//! The event for a thread that asks to be told of a fence's signal, and the offsets that it needs.

use bytemuck::{Pod, Zeroable};

use crate::maps::{FenceId, ProcessKey};
use crate::message::Payload;

/// A request waits for a plain fence. A `FenceSignalled` will follow.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SignalAsked {
    pub asker: Asker,
    pub fence: FenceId,
}

impl Payload for SignalAsked {
    const TAG: u64 = 14;
}

/// Who made a request, and when. This also tells one request from all others.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Asker {
    pub process: ProcessKey,
    /// The thread's id in the initial pid namespace, which is the host's.
    pub tid: u64,
    pub start_ns: u64,
}

/// Sync files, shared buffers and syncobjs. Each figure is the byte offset of the field it names.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct PollLayout {
    /// `sync_file.fence`
    pub sync_file_fence: u32,
    /// `dma_buf.resv`
    pub buffer_reservation: u32,
    /// `poll_table_struct._key`
    pub table_events: u32,
    /// `drm_syncobj.fence`
    pub syncobj_fence: u32,
    /// `dma_fence_chain.prev_seqno`
    pub chain_previous_point: u32,
    /// `syncobj_eventfd_entry.point`, or 0 on a kernel whose syncobjs have no eventfds.
    pub entry_point: u32,
    /// `syncobj_eventfd_entry.syncobj`
    pub entry_syncobj: u32,
    /// `syncobj_eventfd_entry.flags`
    pub entry_flags: u32,
}
