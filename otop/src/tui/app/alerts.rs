//! Decides when a banner warns of a hang, a stall or a device's error.
//!
//! The decision uses the totals in the snapshots, so it also works while single jobs are not
//! traced. If there are findings, they can replace the banner's text.

use super::history::GraphHistory;
use crate::model::why::{Findings, HANG_AFTER_NS};
use crate::model::{Bound, Process, Snapshot};
use crate::text::why::{Severity, verdict};
use crate::text::{api, duration, figures, label, printable};

/// A shorter wait gets no banner from the totals.
const SERIOUS_WAIT_NS: u64 = 100_000_000;
/// If a process's loads in the last two intervals add up to this, any wait is put down to its own
/// jobs.
const SATURATED_PERCENT: f64 = 90.0;
/// A wait must be this many times as long as the process's own work to count as a stall.
const STALL_MARGIN: f64 = 1.5;
/// A stall's banner stays for this long after the stall was last seen.
const STALL_SHOWN_NS: u64 = 10_000_000_000;

#[derive(Clone, Default)]
pub struct Alerts {
    /// The latest error that a device reported. It stays until it is dismissed.
    event: Option<String>,
    /// The latest hang, stuck call or long wait.
    stall: Option<StallAlert>,
    /// The time of the latest snapshot.
    now_ns: u64,
}

#[derive(Clone)]
struct StallAlert {
    text: String,
    last_seen_ns: u64,
}

impl Alerts {
    pub fn event(&self) -> Option<&str> {
        self.event.as_deref()
    }

    pub fn stall(&self) -> Option<&str> {
        self.stall.as_ref().map(|stall| stall.text.as_str())
    }

    /// Looks for trouble in a snapshot. `history` must not have recorded this snapshot yet.
    pub fn check_snapshot(&mut self, snapshot: &Snapshot, history: &GraphHistory) {
        self.now_ns = snapshot.monotonic_ns;
        if let Some(event) = snapshot.events.last() {
            self.event = Some(format!("{} at {}", figures::event(event), snapshot.moment()));
        }
        self.stall.take_if(|stall| stall.last_seen_ns + STALL_SHOWN_NS < self.now_ns);
        let trouble = hung_job(snapshot)
            .or_else(|| stuck_call(snapshot))
            .or_else(|| long_wait(snapshot, history));
        if let Some(text) = trouble {
            self.stall = Some(StallAlert { text, last_seen_ns: self.now_ns });
        }
    }

    /// A serious verdict replaces the banner that the totals gave. The verdict is more reliable,
    /// because it is based on single jobs.
    pub fn check_findings(&mut self, findings: &Findings) {
        let verdict = verdict(findings);
        if verdict.severity == Severity::Serious
            && let Some(text) = verdict.sentences.into_iter().next()
        {
            // A stall stays in the findings for several seconds after it ends. Backdating it halves
            // the time for which the banner stays after that.
            let last_seen_ns = self.now_ns.saturating_sub(STALL_SHOWN_NS / 2);
            self.stall = Some(StallAlert { text, last_seen_ns });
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

/// Whether a process waited for longer than its own work in the last two intervals can explain.
/// Another process must then have been in its way.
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
