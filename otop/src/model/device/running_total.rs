//! What a process has done on a device so far, over all intervals.

use super::activity::Activity;
use crate::drivers::kind_of;
use crate::model::Process;
use crate::model::numbers::add_known;
use crate::sample::Kind;

#[derive(Clone, Default)]
pub struct RunningTotal {
    /// The process's time on all engines. It stays `None` until otop sees work or reads a counter,
    /// because the process may have worked before otop began.
    busy_ns: Option<u64>,
    /// Some of `busy_ns` is sampled or estimated.
    is_estimate: bool,
    /// The time for which its jobs were on a ring while other rings had the hardware.
    yielded_ns: u64,
    /// What the engines that it has used say about its kind of work.
    kind: Option<Kind>,
    /// Its estimated energy. `DeviceModel::share_power` keeps this up to date.
    pub joules: Option<f64>,
    /// A snapshot has shown that the process has ended.
    pub has_exited: bool,
}

impl RunningTotal {
    /// Adds one interval.
    pub fn add(&mut self, row: &Process, activity: &Activity) {
        self.has_exited = row.exited;
        for (name, engine) in &row.engines {
            if engine.load.has_time() {
                add_known(&mut self.busy_ns, engine.load.busy_ns);
                self.is_estimate |= engine.load.is_estimate();
                self.learn_kind(name);
            }
        }

        let yielded_ns = activity.rings.yielded_ns.get(&row.id).copied().unwrap_or(0);
        self.yielded_ns = self.yielded_ns.saturating_add(yielded_ns);
        // fdinfo's counters also cover the time before otop began, so they may give a higher total.
        // They include the yielded time, which must be taken off.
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

    /// Copies the totals into the process's row.
    pub fn show_in(&self, row: &mut Process) {
        // The time of ROCm's queues is not known, so any total would be too low.
        row.total_busy_ns = if row.has_rocm_queues() { None } else { self.busy_ns };
        row.total_is_estimate = self.is_estimate;
        row.estimated_joules = self.joules;
        row.kind = row.kind.or(self.kind);
    }
}
