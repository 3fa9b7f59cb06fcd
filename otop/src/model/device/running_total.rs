//! What a process has done on a device so far, over all intervals.

use super::activity::Activity;
use crate::drivers::kind_of;
use crate::model::Process;
use crate::model::numbers::add_known;
use crate::sample::Kind;

#[derive(Default)]
pub struct RunningTotal {
    /// Its time on all engines. It stays unknown while no work has been seen, since that says
    /// nothing of the time before otop began.
    busy_ns: Option<u64>,
    is_estimate: bool,
    /// The time that its jobs have yielded to other rings.
    yielded_ns: u64,
    kind: Option<Kind>,
    pub joules: Option<f64>,
}

impl RunningTotal {
    /// Adds one interval.
    pub fn add(&mut self, row: &Process, activity: &Activity) {
        for (name, engine) in &row.engines {
            if engine.load.has_time() {
                add_known(&mut self.busy_ns, engine.load.busy_ns);
                self.is_estimate |= engine.load.is_estimate();
                self.learn_kind(name);
            }
        }

        let yielded_ns = activity.rings.yielded_ns.get(&row.id).copied().unwrap_or(0);
        self.yielded_ns = self.yielded_ns.saturating_add(yielded_ns);
        // The clients' own counters reach back further, but they include the yielded time.
        if let Some(owner) = activity.clients.owners.get(&row.id)
            && let Some(lifetime_ns) = owner.lifetime_ns
        {
            let counted_ns = lifetime_ns.saturating_sub(self.yielded_ns);
            self.busy_ns = Some(counted_ns.max(self.busy_ns.unwrap_or(0)));
        }
    }

    fn learn_kind(&mut self, used_engine: &str) {
        let Some(kind) = kind_of(used_engine) else { return };
        self.kind = match self.kind {
            Some(known) if known != kind => Some(Kind::Both),
            _ => Some(kind),
        };
    }

    pub fn show_in(&self, row: &mut Process) {
        // The time of ROCm's queues is not known, so any total would be too low.
        row.total_busy_ns = if row.has_rocm_queues() { None } else { self.busy_ns };
        row.total_is_estimate = self.is_estimate;
        row.estimated_joules = self.joules;
        row.kind = row.kind.or(self.kind);
    }
}
