//! Decides when a banner warns of a hang, a stall or a device's error.
//!
//! It goes by the totals in the snapshots, so it works while single jobs are not traced.

use super::history::GraphHistory;
use crate::model::why::{Findings, HANG_AFTER_NS};
use crate::model::{Bound, Process, Snapshot};
use crate::text::why::{Severity, verdict};
use crate::text::{api, duration, figures, label, printable};

const SERIOUS_WAIT_NS: u64 = 100_000_000;
/// A process that is this busy waits for its own jobs, however long the wait is.
const SATURATED_PERCENT: f64 = 90.0;
/// A wait must be this many times as long as the process's own work to count as a stall.
const STALL_MARGIN: f64 = 1.5;
/// A stall's banner stays for this long after it was last true.
const STALL_SHOWN_NS: u64 = 10_000_000_000;

#[derive(Clone, Default)]
pub struct Alerts {
    /// The latest error that a device reported. It stays until it is dismissed.
    event: Option<String>,
    stall: Option<StallAlert>,
    now_ns: u64,
}

#[derive(Clone)]
struct StallAlert {
    text: String,
    last_true_ns: u64,
}

impl Alerts {
    pub fn event(&self) -> Option<&str> {
        self.event.as_deref()
    }

    pub fn stall(&self) -> Option<&str> {
        self.stall.as_ref().map(|stall| stall.text.as_str())
    }

    /// The history must end with the snapshot before this one.
    pub fn check_snapshot(&mut self, snapshot: &Snapshot, history: &GraphHistory) {
        self.now_ns = snapshot.monotonic_ns;
        if let Some(event) = snapshot.events.last() {
            self.event = Some(format!("{} at {}", figures::event(event), snapshot.moment()));
        }
        self.stall.take_if(|stall| stall.last_true_ns + STALL_SHOWN_NS < self.now_ns);
        let trouble = hung_job(snapshot)
            .or_else(|| stuck_call(snapshot))
            .or_else(|| long_wait(snapshot, history));
        if let Some(text) = trouble {
            self.stall = Some(StallAlert { text, last_true_ns: self.now_ns });
        }
    }

    /// A serious verdict replaces what the totals suggested, because it rests on single jobs.
    pub fn check_findings(&mut self, findings: &Findings) {
        let verdict = verdict(findings);
        if verdict.severity == Severity::Serious
            && let Some(text) = verdict.sentences.into_iter().next()
        {
            // Findings look back over several seconds, so their banner gets less time.
            let last_true_ns = self.now_ns.saturating_sub(STALL_SHOWN_NS / 2);
            self.stall = Some(StallAlert { text, last_true_ns });
        }
    }

    pub fn dismiss(&mut self) {
        self.event = None;
        self.stall = None;
    }
}

fn hung_job(snapshot: &Snapshot) -> Option<String> {
    for device in &snapshot.devices {
        let Some(executing_ns) = device.executing_ns else { continue };
        if executing_ns < HANG_AFTER_NS {
            continue;
        }
        let owns_job = |process: &&Process| {
            process.device == device.id && process.executing_ns == executing_ns
        };
        let owner = match snapshot.processes.iter().find(owns_job) {
            Some(process) => label(process),
            None => "an unknown process".into(),
        };
        let length = duration(executing_ns);
        return Some(format!(
            "A job of {owner} has run for {length} on {}.",
            printable(&device.id)
        ));
    }
    None
}

fn stuck_call(snapshot: &Snapshot) -> Option<String> {
    snapshot.processes.iter().find_map(|process| {
        let calls = process.api.as_ref().filter(|api| api.verdict == Some(Bound::Stuck))?;
        api::sentence(&label(process), calls, None)
    })
}

fn long_wait(snapshot: &Snapshot, history: &GraphHistory) -> Option<String> {
    let stalled =
        snapshot.processes.iter().filter(|process| is_stalled(process, snapshot, history));
    let victim = stalled.max_by_key(|process| process.jobs.wait_p99_ns)?;
    let wait = duration(victim.jobs.wait_p99_ns?);
    Some(format!("A job of {} waited ~{wait} for the GPU.", label(victim)))
}

/// Whether a process waited for longer than its own work in the last two intervals explains.
/// Somebody else must then have been in its way.
fn is_stalled(process: &Process, snapshot: &Snapshot, history: &GraphHistory) -> bool {
    let Some(wait_ns) = process.jobs.wait_p99_ns else { return false };
    if wait_ns < SERIOUS_WAIT_NS {
        return false;
    }
    let previous_percent = history.loads(process).next().flatten().unwrap_or(0.0);
    let own_percent = process.busy_percent.unwrap_or(0.0) + f64::from(previous_percent);
    let own_work_ns = own_percent / 100.0 * snapshot.interval_ns as f64;
    own_percent < SATURATED_PERCENT && wait_ns as f64 > STALL_MARGIN * own_work_ns
}
