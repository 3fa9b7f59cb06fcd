//! What raises the banner. It goes by the totals, so it works without single jobs.

use super::history::History;
use crate::model::why::{Findings, HANG_AFTER_NS};
use crate::model::{Bound, Process, Snapshot};
use crate::text::why::{Severity, verdict};
use crate::text::{api, figures};
use crate::text::{duration, label, printable};

const SERIOUS_WAIT_NS: u64 = 100_000_000;
const SHOWN_FOR_NS: u64 = 10_000_000_000;

#[derive(Clone, Default)]
pub struct Alerts {
    /// The latest of the device's own reports. It stays until it is dismissed.
    pub event: Option<String>,
    /// With the time at which it was last true.
    pub stall: Option<(String, u64)>,
    now_ns: u64,
}

impl Alerts {
    pub fn look(&mut self, snapshot: &Snapshot, history: &History) {
        self.now_ns = snapshot.monotonic_ns;
        if let Some(event) = snapshot.events.last() {
            self.event = Some(format!("{} at {}", figures::event(event), snapshot.moment()));
        }
        self.stall.take_if(|(_, ns)| *ns + SHOWN_FOR_NS < self.now_ns);
        self.stall = hang(snapshot)
            .or_else(|| stuck(snapshot))
            .or_else(|| stall(snapshot, history))
            .map(|text| (text, self.now_ns))
            .or(self.stall.take());
    }

    /// Findings know better.
    pub fn hear(&mut self, findings: &Findings) {
        let mut verdict = verdict(findings);
        if verdict.severity == Severity::Serious {
            self.stall = Some((
                verdict.sentences.swap_remove(0),
                self.now_ns.saturating_sub(SHOWN_FOR_NS / 2),
            ));
        }
    }

    pub fn dismiss(&mut self) {
        (self.event, self.stall) = (None, None);
    }
}

fn hang(snapshot: &Snapshot) -> Option<String> {
    let device =
        snapshot.devices.iter().find(|device| device.executing_ns >= Some(HANG_AFTER_NS))?;
    let owner = snapshot.processes.iter().find(|process| {
        process.device == device.id && Some(process.executing_ns) == device.executing_ns
    });
    let (owner, length) =
        (owner.map_or("an unknown process".into(), label), duration(device.executing_ns?));
    Some(format!("A job of {owner} has run for {length} on {}.", printable(&device.id)))
}

fn stuck(snapshot: &Snapshot) -> Option<String> {
    snapshot.processes.iter().find_map(|process| {
        api::sentence(
            &label(process),
            process.api.as_ref().filter(|api| api.verdict == Some(Bound::Stuck))?,
            None,
        )
    })
}

/// A wait that is longer than all of the process's own recent work is somebody else's doing.
fn stall(snapshot: &Snapshot, history: &History) -> Option<String> {
    let is_stalled = |process: &&Process| {
        let recent_percent = || {
            process.busy_percent.unwrap_or(0.0)
                + f64::from(history.loads(process).next().flatten().unwrap_or(0.0))
        };
        process.jobs.wait_p99_ns.is_some_and(|wait_ns| {
            wait_ns >= SERIOUS_WAIT_NS
                && recent_percent() < 90.0
                && wait_ns as f64 > 1.5 * recent_percent() / 100.0 * snapshot.interval_ns as f64
        })
    };
    let victim = snapshot
        .processes
        .iter()
        .filter(is_stalled)
        .max_by_key(|process| process.jobs.wait_p99_ns)?;
    Some(format!(
        "A job of {} waited ~{} for the GPU.",
        label(victim),
        duration(victim.jobs.wait_p99_ns?)
    ))
}
