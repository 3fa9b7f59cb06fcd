//! Saying whether a later run is better or worse than an earlier one. It goes by their episodes.

use super::episodes::frames;
use super::names::short;
use crate::model::why::{BlamedEpisode, Findings};
use crate::text::duration;

/// Two runs differ by chance too, so a change counts only beyond these factors.
const CHANCE_IN_LOSS: f64 = 1.2;
const CHANCE_IN_WORST: f64 = 1.5;

/// What one victim lost in one run.
#[derive(Default)]
struct Loss {
    episodes: u64,
    dropped: u64,
    lost_ns: u64,
    worst_ns: u64,
    /// The length of the run.
    whole_ns: u64,
}

pub fn trend(before: &Findings, after: &Findings) -> String {
    // The sentence is about whoever suffered most, in either run.
    let candidates = [before, after].into_iter().filter_map(|run| {
        let worst = run.episodes.first()?;
        Some((worst, Loss::of(run, worst).share()))
    });
    let by_harm = |a: &(&BlamedEpisode, f64), b: &(&BlamedEpisode, f64)| {
        a.0.screen.is_some().cmp(&b.0.screen.is_some()).then(a.1.total_cmp(&b.1))
    };
    let Some((subject, _)) = candidates.max_by(by_harm) else {
        return "About the same: neither run has a stutter or a long stall.".into();
    };
    let earlier = Loss::of(before, subject);
    let later = Loss::of(after, subject);

    let word = if earlier.is_clearly_more_than(&later) {
        "Better"
    } else if later.is_clearly_more_than(&earlier) {
        "Worse"
    } else {
        "About the same"
    };
    let has_screens = !before.screens.is_empty() && !after.screens.is_empty();
    let mut sentence = if has_screens && subject.dropped_frames.is_some_and(|count| count > 0) {
        format!("{word}: the screen dropped {} before and {} after", earlier.drops(), later.drops())
    } else {
        let victim = short(&subject.victim);
        format!("{word}: {victim} lost {} before and {} after", earlier.time(), later.time())
    };
    if earlier.episodes > 0 && later.episodes > 0 {
        let [from, to] = [earlier.worst_ns, later.worst_ns].map(duration);
        sentence += &format!("; its worst stall went from {from} to {to}");
    }
    sentence.push('.');
    if later.episodes == 0 && earlier.is_rarer_than_once_in(later.whole_ns) {
        sentence += " The later run is so short that it could have missed such a stall.";
    }
    sentence
}

impl Loss {
    /// Pids change between runs, so victims are matched by name. All screens count as one.
    fn of(run: &Findings, subject: &BlamedEpisode) -> Self {
        let mut loss = Self { whole_ns: run.traced_ns(), ..Self::default() };
        for episode in &run.episodes {
            let mut victims = episode.other_victims.iter().chain([&episode.victim]);
            let is_on_screen_too = episode.screen.is_some() && subject.screen.is_some();
            if is_on_screen_too || victims.any(|victim| victim.name == subject.victim.name) {
                loss.episodes += 1;
                loss.dropped = loss.dropped.saturating_add(episode.dropped_frames.unwrap_or(0));
                loss.lost_ns = loss.lost_ns.saturating_add(episode.lost_ns);
                loss.worst_ns = loss.worst_ns.max(episode.worst_ns);
            }
        }
        loss
    }

    fn share(&self) -> f64 {
        self.lost_ns as f64 / self.whole_ns.max(1) as f64
    }

    fn is_clearly_more_than(&self, other: &Self) -> bool {
        let is_clearly_less = other.share() > self.share() * CHANCE_IN_LOSS;
        self.share() > other.share() * CHANCE_IN_LOSS
            || (!is_clearly_less && self.worst_ns as f64 > other.worst_ns as f64 * CHANCE_IN_WORST)
    }

    fn is_rarer_than_once_in(&self, length_ns: u64) -> bool {
        let is_rare = self.lost_ns < self.whole_ns / 10;
        is_rare && self.episodes > 0 && self.whole_ns / self.episodes > length_ns.saturating_mul(2)
    }

    fn drops(&self) -> String {
        let count = if self.dropped == 0 { "none".into() } else { frames(self.dropped) };
        format!("{count} in {}", duration(self.whole_ns))
    }

    fn time(&self) -> String {
        let lost = if self.lost_ns == 0 { "nothing".into() } else { duration(self.lost_ns) };
        format!("{lost} in {}", duration(self.whole_ns))
    }
}
