//! Adding up the time that was lost, by cause and culprit.

use crate::model::path::{Blame, History};
use crate::model::why::episodes::draft::Reason;
use crate::model::why::parties::Parties;
use crate::model::why::spans::add_time;

/// Further reasons count only in the total, so that a crowd of culprits costs little.
const MOST_REASONS: usize = 64;

/// The time that one job did not spend on its own work.
#[derive(Default)]
pub struct JobDelays {
    /// Others' work that the job did not need was in its way.
    pub hold_ups: Delays,
    /// It waited for work that it needed.
    pub inputs: Delays,
}

#[derive(Default)]
pub struct Delays {
    reasons: Vec<(Reason, u64)>,
    pub total_ns: u64,
}

impl Delays {
    pub fn add_blame(
        &mut self,
        blame: &Blame,
        length_ns: u64,
        history: &History,
        parties: &mut Parties,
    ) {
        let reason = Reason {
            cause: blame.cause,
            culprit: parties.of_process(blame.culprit),
            held_up: parties.of_process(blame.held_up),
            evicted: parties.of_process(blame.evicted),
            engine: blame.job.map(|job| history.engine(job).clone()),
            culprit_run_ns: blame.job.map(|job| job.run_ns()),
        };
        self.add(&reason, length_ns);
        add_time(&mut self.total_ns, length_ns);
    }

    pub fn add_all(&mut self, other: &Self) {
        for (reason, length_ns) in &other.reasons {
            self.add(reason, *length_ns);
        }
        add_time(&mut self.total_ns, other.total_ns);
    }

    /// The reason that cost the most time.
    pub fn main_reason(&self) -> Option<&Reason> {
        self.reasons.iter().max_by_key(|(_, length_ns)| *length_ns).map(|(reason, _)| reason)
    }

    fn add(&mut self, reason: &Reason, length_ns: u64) {
        for (known, known_ns) in &mut self.reasons {
            if known.cause == reason.cause && known.culprit == reason.culprit {
                known.culprit_run_ns = known.culprit_run_ns.max(reason.culprit_run_ns);
                add_time(known_ns, length_ns);
                return;
            }
        }
        if self.reasons.len() < MOST_REASONS {
            self.reasons.push((reason.clone(), length_ns));
        }
    }
}
