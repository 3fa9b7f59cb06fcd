//! The test driver's own account of every job and flip.

use std::ops::Range;

use anyhow::{Context, Result, bail};

/// Queueing a job takes less than this, unless the thread loses its CPU on the way.
const LONGEST_QUEUEING_NS: u64 = 50_000;

#[derive(Clone, Debug)]
pub struct Entry {
    pub pid: u64,
    pub process_start_ns: u64,
    pub card: usize,
    pub ring: usize,
    pub flags: u32,
    /// From just before the scheduler's queue event.
    pub queued_ns: u64,
    /// From just after that event. It is 0 on Linux 6.1, and if the scheduler never ran the job.
    pub accepted_ns: u64,
    /// 0 if it never executed.
    pub started_ns: u64,
    pub ended_ns: u64,
    pub busy_ns: u64,
    pub id: u64,
    /// The job that it depends on, or 0.
    pub after: u64,
    /// pending, done, cancelled, reset or dropped.
    pub outcome: String,
    /// Its fence as `context:seqno`, which is also otop's id for it.
    pub fence: String,
    /// The fences that it needed and that were unsignalled when it was queued.
    pub needs: Vec<String>,
    /// How many of those it reached through a timeline point, and through a fence array.
    pub needs_by_point: u64,
    pub needs_by_array: u64,
    pub name: String,
}

/// A frame that reached a screen.
#[derive(Clone, Debug)]
pub struct Flip {
    pub screen: u64,
    /// The process that committed it.
    pub pid: u64,
    /// The screen's count of vblanks.
    pub vblank: u64,
    pub committed_ns: u64,
    /// When its fences had signalled.
    pub ready_ns: u64,
    pub shown_ns: u64,
}

pub fn flips() -> Result<Vec<Flip>> {
    let mut flips = Vec::new();
    for line in std::fs::read_to_string("/proc/testgpu_flips")?.lines() {
        let numbers: Vec<u64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [screen, pid, vblank, committed_ns, ready_ns, shown_ns] = numbers[..] else {
            bail!("a strange flip: {line}");
        };
        flips.push(Flip { screen, pid, vblank, committed_ns, ready_ns, shown_ns });
    }
    Ok(flips)
}

pub fn read() -> Result<Vec<Entry>> {
    let text = std::fs::read_to_string("/proc/testgpu_ledger")?;
    text.lines()
        .map(|line| parse(line).with_context(|| format!("a strange ledger line: {line}")))
        .collect()
}

/// How far a wait that otop found is from the ledger's. It may rightly be shorter by `held_up_ns`,
/// which is the sum of the jobs' [`Entry::held_up_ns`].
pub fn wait_error_ns(found_ns: u64, ledger_ns: u64, held_up_ns: u64) -> u64 {
    let nearest_ns = found_ns.clamp(ledger_ns.saturating_sub(held_up_ns), ledger_ns);
    found_ns.abs_diff(nearest_ns)
}

fn parse(line: &str) -> Option<Entry> {
    let fields: Vec<&str> = line.splitn(17, ' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    let mut fences = fields.get(15)?.split(',').map(str::to_owned);
    Some(Entry {
        pid: number(0)?,
        process_start_ns: number(1)?,
        card: number(2)? as usize,
        ring: number(3)? as usize,
        flags: number(4)? as u32,
        queued_ns: number(5)?,
        started_ns: number(6)?,
        ended_ns: number(7)?,
        busy_ns: number(8)?,
        id: number(9)?,
        after: number(10)?,
        outcome: (*fields.get(11)?).to_owned(),
        accepted_ns: number(12)?,
        needs_by_point: number(13)?,
        needs_by_array: number(14)?,
        fence: fences.next()?,
        needs: fences.collect(),
        name: (*fields.get(16)?).to_owned(),
    })
}

impl Entry {
    /// How long its thread was held up while it queued the job, or 0. Any moment of that time is
    /// a true time of queueing, so the job's wait may be this much shorter than from `queued_ns`.
    pub fn held_up_ns(&self) -> u64 {
        let queueing_ns = self.accepted_ns.saturating_sub(self.queued_ns);
        if queueing_ns > LONGEST_QUEUEING_NS { queueing_ns } else { 0 }
    }

    /// How long it executed within a window, on a ring that does not time-slice.
    pub fn busy_within(&self, window: &Range<u64>) -> u64 {
        if self.started_ns == 0 {
            return 0;
        }
        let ended_ns = if self.ended_ns == 0 { u64::MAX } else { self.ended_ns };
        ended_ns.min(window.end).saturating_sub(self.started_ns.max(window.start))
    }
}
