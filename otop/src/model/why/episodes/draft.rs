//! An episode while it is being worked out. It has party ids, since families are known only later.

use std::ops::Range;

use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::{BlamedEpisode, Cause, Moment};
use crate::sample::Text;

/// A report has at most this many episodes. The worst are kept.
pub const MOST_EPISODES: usize = 1000;
/// Two episodes of one victim and reason are one if less than this passes between them.
const LONGEST_CALM_NS: u64 = 500_000_000;

/// The fields are those of a [`BlamedEpisode`].
#[derive(Clone)]
pub struct Draft {
    pub victim: PartyId,
    pub reason: Reason,
    pub device: Text,
    pub start: Moment,
    pub end_ns: u64,
    pub lost_ns: u64,
    pub worst_start: Moment,
    pub worst_ns: u64,
    pub dropped: Option<u64>,
    pub screen: Option<Text>,
    /// How long the victim's own jobs take. The shorter they are, the more a wait is felt.
    pub usual_run_ns: u64,
    pub others: Vec<PartyId>,
}

#[derive(Clone)]
pub struct Reason {
    pub cause: Cause,
    pub culprit: PartyId,
    pub held_up: PartyId,
    pub evicted: PartyId,
    pub engine: Option<Text>,
    pub culprit_run_ns: Option<u64>,
}

#[derive(Default)]
pub struct Drafts {
    pub list: Vec<Draft>,
    pub is_cut: bool,
}

impl Drafts {
    pub fn add(&mut self, draft: Draft) {
        self.list.push(draft);
        if self.list.len() >= 2 * MOST_EPISODES {
            sort_worst_first(&mut self.list);
            self.list.truncate(MOST_EPISODES);
            self.is_cut = true;
        }
    }
}

/// A hang comes first, then what was seen on a screen, and then the rest.
pub fn sort_worst_first(drafts: &mut [Draft]) {
    let class = |draft: &Draft| (draft.reason.cause == Cause::Hang, draft.screen.is_some());
    drafts.sort_by(|a, b| class(b).cmp(&class(a)).then(b.harm().total_cmp(&a.harm())));
}

impl Draft {
    pub fn span(&self) -> Range<u64> {
        self.start.monotonic_ns..self.end_ns
    }

    /// The lost time, scaled down for a victim whose own jobs are long beside its waits. One long
    /// freeze is felt more than several short ones, so the worst counts twice.
    fn harm(&self) -> f64 {
        let worst_ns = self.worst_ns as f64;
        let felt_share = worst_ns / (worst_ns + self.usual_run_ns as f64).max(1.0);
        (self.lost_ns as f64 + worst_ns) * felt_share
    }

    /// Whether `next`, which begins no earlier, is more of the same.
    pub fn is_continued_by(&self, next: &Self) -> bool {
        self.victim == next.victim
            && self.screen == next.screen
            && self.device == next.device
            && self.goes_on_with(&next.reason, next.start.monotonic_ns)
    }

    /// Whether a delay for this reason, at this time, is more of the same.
    pub fn goes_on_with(&self, reason: &Reason, time_ns: u64) -> bool {
        self.reason.cause == reason.cause
            && self.reason.culprit == reason.culprit
            && time_ns.saturating_sub(self.end_ns) < LONGEST_CALM_NS
    }

    pub fn extend(&mut self, next: Self) {
        // A lasting loss and the long waits within it are the same time, and count once.
        let overlaps = next.start.monotonic_ns < self.end_ns && self.screen.is_none();
        self.lost_ns = if overlaps {
            self.lost_ns.max(next.lost_ns)
        } else {
            self.lost_ns.saturating_add(next.lost_ns)
        };
        self.end_ns = self.end_ns.max(next.end_ns);
        self.dropped = self.dropped.map(|count| count.saturating_add(next.dropped.unwrap_or(0)));
        if next.worst_ns > self.worst_ns {
            self.worst_ns = next.worst_ns;
            self.worst_start = next.worst_start;
            self.reason = next.reason;
        }
    }

    /// Returns `None` if the victim is not known.
    pub fn describe(self, parties: &Parties) -> Option<BlamedEpisode> {
        Some(BlamedEpisode {
            start: self.start,
            length_ns: self.end_ns.saturating_sub(self.start.monotonic_ns),
            victim: parties.describe(self.victim)?,
            culprit: parties.describe(self.reason.culprit),
            cause: self.reason.cause,
            dropped_frames: self.dropped,
            screen: self.screen,
            held_up: parties.describe(self.reason.held_up),
            evicted: parties.describe(self.reason.evicted),
            other_victims: self.others.iter().filter_map(|&id| parties.describe(id)).collect(),
            device: self.device,
            engine: self.reason.engine,
            lost_ns: self.lost_ns,
            worst_start: self.worst_start,
            worst_ns: self.worst_ns,
            culprit_run_ns: self.reason.culprit_run_ns,
        })
    }
}
