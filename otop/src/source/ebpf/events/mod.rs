//! Collects the single events that the probes send, and makes a timeline of them at each tick.
//!
//! 1. Between ticks, [`Events::collect`] moves messages from the kernel's buffer to a pending list.
//! 2. At a tick, [`Events::timeline`] gives the interval's messages to a [`Builder`].
//! 3. The [`Carryover`] keeps what the next timeline needs to know about unfinished jobs and
//!    frames.

mod builder;
mod carryover;
mod commit;
mod frames;
mod places;
mod polls;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use otop_common::events::{FenceName, FenceSignalled, JobEnded, ThreadWait};
use otop_common::message::AnyMessage;

use super::maps::{MapContents, table};
use super::precedence::Precedence;
use super::roster::Roster;
use super::syscall::Table;
use super::{STALE_OBJECT, is_filled_in, text};
use crate::sample::{self, FenceId, Timeline};
use crate::source::files::read_text;
use crate::source::process::Procfs;
use builder::Builder;
use carryover::Carryover;

/// The most messages that one tick takes from the kernel, so that a flood cannot hold the tick up
/// for ever. Even the largest buffer holds fewer, unless nearly all are vblanks, which are short.
const MOST_MESSAGES_A_TICK: usize = 420_000;
/// An open wait is one that is still under way at a tick. It is reported only if it has lasted this
/// long. A shorter one appears only in the timeline in which it ends.
const SHORTEST_OPEN_WAIT_NS: u64 = 100_000_000;

/// The reading end of the probes' single events.
pub struct Events {
    buffer: RingBuf<MapData>,
    /// The latest wait of each thread, by its id.
    waits: Table<u32, ThreadWait>,
    /// The fences whose signals the probes will report. The values mean nothing.
    awaited: Table<FenceId, u8>,
    /// The names of fences, by the low 32 bits of their context.
    fence_names: Table<u32, FenceName>,
    /// The messages that have been taken from the buffer and are in no timeline yet.
    pending: Vec<AnyMessage>,
    carryover: Carryover,
}

impl Events {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self, String> {
        let buffer = ebpf.take_map("EVENTS").ok_or(STALE_OBJECT)?;
        Ok(Self {
            buffer: RingBuf::try_from(buffer)
                .map_err(|error| format!("cannot map eBPF's buffer: {error}"))?,
            waits: table(ebpf, "WAITS").ok_or(STALE_OBJECT)?,
            awaited: table(ebpf, "AWAITED").ok_or(STALE_OBJECT)?,
            fence_names: table(ebpf, "FENCE_NAMES").ok_or(STALE_OBJECT)?,
            pending: Vec::new(),
            carryover: Carryover::default(),
        })
    }

    /// Discards the unread messages, the waits, and what is known about unfinished jobs.
    pub fn reset(&mut self) {
        while self.buffer.next().is_some() {}
        let _ = self.waits.drain();
        self.pending = Vec::new();
        self.carryover.reset();
    }

    /// Discards what is known about screens and their frames.
    pub fn forget_frames(&mut self) {
        self.carryover.frames.reset();
    }

    /// See [`Frames::take_lost`](frames::Frames::take_lost).
    pub fn take_lost_frames(&mut self, skipped_commits: u64) -> u64 {
        self.carryover.frames.take_lost(skipped_commits)
    }

    /// Moves messages from the kernel's buffer to `pending`, until the buffer is empty or `limit`
    /// messages are pending. Returns how many are pending.
    pub fn collect(&mut self, limit: usize) -> usize {
        while self.pending.len() < limit
            && let Some(bytes) = self.buffer.next()
        {
            match AnyMessage::parse(&bytes) {
                Some(message) => self.pending.push(message),
                None => log::warn!("skipped {} bytes from eBPF that are no event", bytes.len()),
            }
        }
        self.pending.len()
    }

    /// Returns the timeline of the interval that ended when the maps were read, and its timeouts.
    pub fn timeline(
        &mut self,
        contents: &MapContents,
        roster: &Roster,
        procfs: &Procfs,
        precedence: Precedence,
    ) -> (Timeline, Vec<sample::Event>) {
        let now_ns = contents.now_ns;
        let messages = self.take_messages_before(now_ns);
        let open_waits = self.open_waits(now_ns, roster, procfs, precedence);
        let ending_later = self.pending_job_ends();
        let signalled_later = self.pending_signals();

        let mut builder = Builder::new(contents, roster, &mut self.carryover);
        for message in messages {
            if builder.add(&message).is_none() {
                log::warn!("skipped an unreadable event from eBPF, with tag {}", message.tag());
            }
        }
        builder.add_jobs_in_flight(&ending_later);
        for wait in &open_waits {
            builder.add_open_wait(wait);
        }
        builder.add_open_polls(now_ns.saturating_sub(SHORTEST_OPEN_WAIT_NS), |fence| {
            signalled_later.contains(&fence)
                || precedence.during(|| self.awaited.get(&fence)).is_some()
        });
        let (mut timeline, timeouts) = builder.finish();
        timeline.name_fences(|context| precedence.during(|| self.fence_name(context)));
        (timeline, timeouts)
    }

    /// Returns the messages from before `end_ns`, sorted by time. Later messages stay pending.
    fn take_messages_before(&mut self, end_ns: u64) -> Vec<AnyMessage> {
        self.collect(self.pending.len() + MOST_MESSAGES_A_TICK);
        self.pending.sort_by_key(AnyMessage::time_ns);
        let earlier = self.pending.partition_point(|message| message.time_ns() < end_ns);
        let later = self.pending.split_off(earlier);
        std::mem::replace(&mut self.pending, later)
    }

    /// Returns the jobs whose ends are left for the next timeline.
    fn pending_job_ends(&self) -> HashSet<FenceId> {
        let ends = self.pending.iter().filter_map(AnyMessage::payload::<JobEnded>);
        ends.map(|end| end.job.id).collect()
    }

    /// Returns the fences whose signals are left for the next timeline.
    fn pending_signals(&self) -> HashSet<FenceId> {
        let signals = self.pending.iter().filter_map(AnyMessage::payload::<FenceSignalled>);
        signals.map(|signal| signal.fence).collect()
    }

    /// Returns the long waits that are still under way.
    fn open_waits(
        &self,
        now_ns: u64,
        roster: &Roster,
        procfs: &Procfs,
        precedence: Precedence,
    ) -> Vec<ThreadWait> {
        // Each wait has to be confirmed in /proc. The probes give the host's thread ids, which do
        // not match /proc in another pid namespace.
        if !roster.in_host_namespace {
            return Vec::new();
        }
        let mut open = Vec::new();
        for (_, wait) in precedence.during(|| self.waits.entries()).unwrap_or_default() {
            let is_over = wait.start_ns == 0;
            let is_long = now_ns.saturating_sub(wait.start_ns) >= SHORTEST_OPEN_WAIT_NS;
            if !is_over && is_long && is_still_asleep(&wait, procfs) {
                open.push(wait);
            }
        }
        open
    }

    fn fence_name(&self, context: u64) -> Option<sample::FenceName> {
        let name = self.fence_names.get(&(context as u32))?;
        if !is_filled_in(&name.driver) {
            return None;
        }
        Some(sample::FenceName {
            context,
            driver: text(&name.driver),
            timeline: text(&name.timeline),
        })
    }
}

/// Whether the thread is really still waiting, judged by the kernel function in which it sleeps.
/// The map alone cannot be trusted, because the kernel may skip the probe on a wait's end.
fn is_still_asleep(wait: &ThreadWait, procfs: &Procfs) -> bool {
    let part_of_name = if wait.is_for_syncobj == 0 { "wait" } else { "syncobj" };
    let path = procfs.path(wait.process.pid as u32, format_args!("task/{}/wchan", wait.tid));
    read_text(&path).is_ok_and(|function| function.contains(part_of_name))
}
