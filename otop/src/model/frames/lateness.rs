//! Deciding whether a frame was late, how many vblanks it missed, and why.
//!
//! A vblank without a flip is not yet a dropped frame: a screen at rest, a film and a capped game
//! all leave vblanks out on purpose. A frame is late only if its path shows one of two things:
//!
//! - It was held up, and would have been shown earlier without that.
//! - Its own work took longer than a refresh. The client must have been drawing as fast as it
//!   could, or this frame's work must have been far more than usual.

use super::habits::Habits;
use super::{Actor, Delay};
use crate::model::cause::Cause;
use crate::model::path::{Activity, BRIEF_NS, Blame, Gap, History, Segment, Share, Shares, Trail};
use crate::sample::{Flip, Pacing, ProcessId};

/// A hold-up that is shorter than this never counts as the reason for a late frame.
const SHORTEST_HOLD_UP_NS: u64 = 1_000_000;
/// A process that works for this long on every frame is not trying to animate anything.
const SLOWEST_ANIMATION_NS: u64 = 250_000_000;
/// With variable refresh, a frame is late only if it lost this much, and twice its usual time.
const SHORTEST_VARIABLE_DELAY_NS: u64 = 30_000_000;
/// A shorter rest in a steady rhythm is not listed as a pause.
const SHORTEST_PAUSE_NS: u64 = 100_000_000;
/// The frame times of the common caps of 30 and 60 frames a second.
const COMMON_CAPS_NS: [u64; 2] = [33_333_333, 16_666_667];

/// A frame, with all that is known of the time since the frame before.
pub struct Case<'a> {
    pub history: &'a History,
    pub flip: &'a Flip,
    pub shown_ns: u64,
    pub gap: &'a Gap<'a>,
    /// The recent times at which the compositor began a frame, committed one or saw one shown.
    /// Those are the times at which it asks its clients for their next frames.
    pub prompts_ns: &'a [u64],
}

pub struct Judgement {
    /// It is `None` if it cannot be said yet whether the client wanted more frames.
    pub dropped: Option<u64>,
    pub delay: Option<Delay>,
    pub ends_pause: bool,
}

/// A frame's path, added up.
#[derive(Default)]
struct Tally<'a> {
    hold_ups: Shares<'a>,
    work: Shares<'a>,
    /// The longest wait that a compositor or a screen makes just to keep to its rhythm.
    pacing_ns: u64,
    /// The whole refreshes in which no one worked on the frame.
    idle_refreshes: u64,
}

impl Case<'_> {
    /// Judges the frame, and adds it to the screen's habits.
    pub fn judge(&self, habits: &mut Habits) -> Judgement {
        let period_ns = self.gap.period_ns;
        let refreshes = refreshes_in(self.frame_time_ns(), period_ns);
        let trail = self.history.path_of_frame(self.flip, self.gap);
        let tally = self.add_up(&trail, habits);
        let work = tally.work.largest();

        let mut judgement = Judgement { dropped: Some(0), delay: None, ends_pause: false };
        let mut missed = 0;
        if refreshes > 1 {
            let excess_ns = match work {
                Some(work) => self.excess_work_ns(&work, &tally, &trail, habits),
                None => Some(0),
            };
            missed = self.missed_vblanks(refreshes, &tally, excess_ns.unwrap_or(0), habits);
            if missed > 0 {
                let counted_work = if excess_ns.unwrap_or(0) > 0 { work } else { None };
                judgement.delay = self.main_delay(&trail, &tally, counted_work);
            }
            if self.flip.pacing == Pacing::Fixed {
                let is_open =
                    excess_ns.is_none() || trail.is_cut_short || habits.may_follow_another();
                judgement.dropped = if is_open && missed == 0 { None } else { Some(missed) };
            }
            judgement.ends_pause = self.is_pause(refreshes - missed, &tally, habits);
        }
        // A frame that could not be judged says nothing about the rhythm that was intended.
        if judgement.dropped.is_some() {
            habits.add_frame(refreshes - missed, work.map_or(0, |work| work.length_ns));
        }
        judgement
    }

    fn frame_time_ns(&self) -> u64 {
        self.shown_ns.saturating_sub(self.gap.previous_shown_ns)
    }

    fn add_up<'a>(&'a self, trail: &Trail<'a>, habits: &Habits) -> Tally<'a> {
        let Gap { period_ns, previous_shown_ns, committer, .. } = *self.gap;
        let mut tally = Tally::default();
        let is_held_back = |segment: &&Segment| matches!(segment.activity, Activity::HeldBack);
        let held_back_ns = trail.segments.iter().find(is_held_back).map_or(0, Segment::length_ns);
        tally.pacing_ns = held_back_ns % period_ns;
        // A compositor that holds a frame back for a refresh has to begin it that much earlier.
        let turn_ns = previous_shown_ns.saturating_sub(held_back_ns - tally.pacing_ns);

        // A client's sleep ends the path, so all the time before the path is idle too.
        let is_idle = |segment: &&Segment| matches!(segment.activity, Activity::Idle(_));
        let busy_starts = trail.segments.iter().filter(|segment| !is_idle(segment));
        let begun_ns = busy_starts.map(|segment| segment.span.start).min();
        let begun_ns = begun_ns.unwrap_or(self.flip.committed_ns);
        tally.idle_refreshes = begun_ns.saturating_sub(turn_ns) / period_ns;
        for segment in trail.segments.iter().filter(is_idle) {
            if segment.span.start >= begun_ns {
                tally.idle_refreshes += segment.length_after_ns(previous_shown_ns) / period_ns;
                if matches!(segment.activity, Activity::Idle(process) if process == committer) {
                    tally.pacing_ns = tally.pacing_ns.max(segment.length_ns() % period_ns);
                }
            }
        }

        // In a long rest, the totals do not say that a wait for a CPU had to do with this frame.
        let has_rested = tally.idle_refreshes > habits.usual_gap();
        for segment in &trail.segments {
            let Some(blame) = self.history.blame(segment.activity, Some(period_ns)) else {
                continue;
            };
            if blame.is_work {
                tally.work.add(blame, segment.length_ns());
            } else if !(has_rested && blame.cause == Cause::CpuStarved) {
                tally.hold_ups.add(blame, segment.length_ns());
            }
        }
        self.add_wait_for_screen(&mut tally, has_rested);
        tally
    }

    /// A finished frame waits for the next vblank. One that waits for much longer was held up in
    /// the display's driver, unless the screen first had to wake from a rest.
    fn add_wait_for_screen(&self, tally: &mut Tally, has_rested: bool) {
        let Some(ready_ns) = self.flip.ready_ns else { return };
        let period_ns = self.gap.period_ns;
        let waited_ns = self.shown_ns.saturating_sub(ready_ns.max(self.gap.previous_shown_ns));
        tally.pacing_ns = tally.pacing_ns.max(waited_ns.min(period_ns));
        let late_ns = waited_ns.saturating_sub(period_ns);
        if late_ns > period_ns / 4 && !has_rested && self.flip.pacing == Pacing::Fixed {
            let blame = Blame {
                cause: Cause::Unknown,
                culprit: None,
                held_up: None,
                evicted: None,
                job: None,
                is_work: false,
            };
            tally.hold_ups.add(blame, late_ns);
        }
    }

    /// How much of a process's own work on the frame counts as a delay. Returns `None` while too
    /// few frames have shown whether the process is drawing as fast as it can.
    fn excess_work_ns(
        &self,
        work: &Share,
        tally: &Tally,
        trail: &Trail,
        habits: &mut Habits,
    ) -> Option<u64> {
        let period_ns = self.gap.period_ns;
        // The compositor's work and the display's lead take some of each refresh too.
        if work.length_ns < period_ns / 4 * 3 {
            return Some(0);
        }
        let usual_ns = habits.usual_work_ns();
        let is_spike = habits.is_steady(period_ns)
            && tally.idle_refreshes <= habits.usual_gap()
            && work.length_ns >= period_ns.max(usual_ns.saturating_mul(2));
        habits.eagerness.add(self.is_eager(work, tally, trail));
        let never_slept = trail.wake_ns.is_none() && self.is_eager(work, tally, trail);
        let is_eager = if never_slept { Some(true) } else { habits.eagerness.outcome() };
        if is_eager == Some(true) && work.length_ns < SLOWEST_ANIMATION_NS {
            Some(work.length_ns)
        } else if is_spike {
            Some(work.length_ns - usual_ns)
        } else {
            is_eager.map(|_| 0)
        }
    }

    /// Whether the frame was begun as soon as it could be, and not at a time of the client's own
    /// choosing.
    fn is_eager(&self, work: &Share, tally: &Tally, trail: &Trail) -> bool {
        if tally.idle_refreshes > 0 {
            return false;
        }
        if work.blame.cause == Cause::CpuBound && is_spinning_to_a_cap(trail) {
            return false;
        }
        let Some(wake_ns) = trail.wake_ns else { return true };
        self.prompts_ns.iter().any(|&prompt_ns| wake_ns.abs_diff(prompt_ns) <= BRIEF_NS)
    }

    /// How many refreshes earlier the frame would have been shown without its delays.
    fn missed_vblanks(
        &self,
        refreshes: u64,
        tally: &Tally,
        excess_ns: u64,
        habits: &Habits,
    ) -> u64 {
        let period_ns = self.gap.period_ns;
        let usual_gap = habits.usual_gap();
        let delay_ns = tally.hold_ups.total_ns().saturating_add(excess_ns);
        let most = (refreshes - 1).saturating_sub(tally.idle_refreshes);
        if self.flip.pacing != Pacing::Fixed {
            // Such a screen waits for a slow client by design, so only a break in the rhythm counts.
            let usual_ns = usual_gap.saturating_mul(period_ns);
            let least_ns = SHORTEST_VARIABLE_DELAY_NS.max(usual_ns.saturating_mul(2));
            let is_late = habits.is_steady(period_ns)
                && delay_ns >= least_ns
                && self.frame_time_ns() >= least_ns.saturating_add(usual_ns);
            return if is_late { (delay_ns / period_ns).min(most) } else { 0 };
        }

        // A short delay costs a whole refresh if it makes the frame just miss its turn.
        let gained = delay_ns.saturating_add(tally.pacing_ns) / period_ns;
        let breaks_rhythm = refreshes > usual_gap && delay_ns >= SHORTEST_HOLD_UP_NS;
        if gained == 0 || !(breaks_rhythm || delay_ns >= period_ns) {
            0
        } else if usual_gap == 1 {
            most
        } else {
            most.min(gained)
        }
    }

    /// The cause that took the most time since the frame before was shown.
    fn main_delay(&self, trail: &Trail, tally: &Tally, work: Option<Share>) -> Option<Delay> {
        let mut shares = Shares::default();
        for segment in &trail.segments {
            let period_ns = Some(self.gap.period_ns);
            let Some(blame) = self.history.blame(segment.activity, period_ns) else { continue };
            let is_counted_work = work.is_some_and(|work| {
                work.blame.cause == blame.cause && work.blame.culprit == blame.culprit
            });
            if !blame.is_work || is_counted_work {
                shares.add(blame, segment.length_after_ns(self.gap.previous_shown_ns));
            }
        }
        // The wait for the screen has no segment, and a hold-up may lie before the frame before.
        let main = match (shares.largest(), tally.hold_ups.largest()) {
            (Some(share), Some(hold_up)) if hold_up.blame.job.is_none() => {
                if hold_up.length_ns > share.length_ns { hold_up } else { share }
            }
            (Some(share), _) if share.length_ns >= SHORTEST_HOLD_UP_NS => share,
            // So may nearly all the work, if the compositor held the frame back for a refresh.
            (share, hold_up) => {
                hold_up.into_iter().chain(work).max_by_key(|whole| whole.length_ns).or(share)?
            }
        };
        Some(self.describe(main, trail))
    }

    fn describe(&self, share: Share, trail: &Trail) -> Delay {
        let history = self.history;
        let mut blame = share.blame;
        // A job that ran beside another process's may have been slow only because of that.
        if blame.is_work
            && let Some(job) = blame.job
            && let Some(company) = history.company_of(job)
        {
            blame.cause = Cause::Sharing;
            blame.held_up = job.process;
            blame.culprit = company.process;
        }
        let actor = |process: Option<ProcessId>| {
            process.map(|process| Actor { process, name: history.name(process) })
        };
        let culprit_run_ns = match blame.cause {
            Cause::CpuBound => Some(longest_computing_ns(trail)),
            Cause::Unknown | Cause::Sharing => None,
            _ => blame.job.map(|job| job.run_ns()),
        };
        Delay {
            cause: blame.cause,
            culprit: actor(blame.culprit),
            held_up: actor(blame.held_up),
            evicted: actor(blame.evicted),
            engine: blame.job.map(|job| history.engine(job).clone()),
            length_ns: share.length_ns,
            culprit_run_ns,
        }
    }

    fn is_pause(&self, intended_gap: u64, tally: &Tally, habits: &Habits) -> bool {
        let period_ns = self.gap.period_ns;
        habits.is_steady(period_ns)
            && intended_gap > habits.usual_gap().saturating_mul(3)
            && (tally.idle_refreshes + 1).saturating_mul(period_ns) >= SHORTEST_PAUSE_NS
    }
}

/// How many refreshes a frame took, to the nearest whole one.
pub fn refreshes_in(frame_time_ns: u64, period_ns: u64) -> u64 {
    (frame_time_ns.saturating_add(period_ns / 2) / period_ns).max(1)
}

/// Some games keep to a cap by spinning, which looks like computing. Their frames then take just the
/// time of a common cap.
fn is_spinning_to_a_cap(trail: &Trail) -> bool {
    let longest_ns = longest_computing_ns(trail);
    COMMON_CAPS_NS.iter().any(|&cap_ns| longest_ns.abs_diff(cap_ns) < cap_ns / 50)
}

fn longest_computing_ns(trail: &Trail) -> u64 {
    let is_computing = |segment: &&Segment| matches!(segment.activity, Activity::Computing(_));
    trail.segments.iter().filter(is_computing).map(Segment::length_ns).max().unwrap_or(0)
}
