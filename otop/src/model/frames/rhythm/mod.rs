//! Estimating which of a process's jobs make up one frame.
//!
//! No event says that a windowed client has finished a frame. There are two kinds of evidence:
//!
//! - Its rhythm. A client submits a frame's jobs close together, in a "burst", and then waits for
//!   its next turn.
//! - Its consumers. Another process depends on, or waits for, the last job of a frame.
//!
//! A process that submits more as soon as the GPU has finished something has no rhythm of its own.
//! It may be a GPU-bound game or a computation. It is taken for a game only if it has consumers, or
//! keeps time with a screen or a compositor.

#[cfg(test)]
mod tests;

use super::screens::LONGEST_STEP_NS;

/// Fewer bursts than this are no evidence of a rhythm.
const FEWEST_BURSTS: usize = 6;
/// Fewer consumed bursts than this are no evidence of a consumer.
const FEWEST_CONSUMED: usize = 4;
/// A longer gap ends a burst, however slow the process is.
const LONGEST_GAP_IN_BURST_NS: u64 = 6_000_000;
/// A burst follows the end of a job "at once" if it comes this soon after it.
const AT_ONCE_NS: u64 = 1_500_000;
/// The longest pattern of bursts that is looked for, and the longest frame that it may amount to.
const MOST_BURSTS_A_FRAME: usize = 8;
const LONGEST_PATTERN_NS: u64 = 35_000_000;

/// A job on a graphics engine that has ended.
#[derive(Clone, Copy)]
pub struct Submission {
    pub queued_ns: u64,
    pub done_ns: u64,
    /// For how long it executed, without the time for which it was preempted, if that is known.
    pub run_ns: Option<u64>,
    /// Whether another process depended on it, waited for it or showed it.
    pub is_consumed: bool,
    /// Whether its own process waited for it.
    pub is_awaited: bool,
    /// Whether it was queued right after a job of another process that draws frames. That happens
    /// when a compositor draws, and then tells its clients to draw.
    pub is_prompted: bool,
}

/// What is known of the screens.
pub struct Surroundings<'a> {
    /// The time between two vblanks of each screen.
    pub periods_ns: &'a [u64],
    /// Whether a screen shows the process's own buffers.
    pub is_scanned_out: bool,
}

/// How a process's jobs divide into frames.
pub struct Rhythm {
    /// A job begins a burst if it is queued at least this long after the job before it.
    pub burst_gap_ns: u64,
    /// This is an average, and so need not be whole.
    pub bursts_a_frame: f64,
}

#[derive(Clone, Copy)]
struct Burst {
    queued_ns: u64,
    run_ns: Option<u64>,
    is_consumed: bool,
    is_awaited: bool,
    is_prompted: bool,
}

impl Rhythm {
    /// Takes a process's recent jobs in the order in which they were queued. Returns `None` if they
    /// are not evidently frames.
    pub fn of(jobs: &[Submission], surroundings: &Surroundings) -> Option<Self> {
        if are_whole_frames(jobs) {
            return Some(Self { burst_gap_ns: 0, bursts_a_frame: 1.0 });
        }
        // A client that draws whenever the compositor tells it to needs no rhythm. Its frames can be
        // very uneven while a hog holds it up.
        let answers = bursts_of(jobs, AT_ONCE_NS);
        if answers.len() >= FEWEST_BURSTS && holds_for_most(&answers, |burst| burst.is_prompted) {
            return Some(Self { burst_gap_ns: AT_ONCE_NS, bursts_a_frame: 1.0 });
        }

        let mut burst_gap_ns = burst_gap_ns(jobs)?;
        let mut bursts = bursts_of(jobs, burst_gap_ns);
        // A client that was held up submits two frames in a row to catch up. That shows if it
        // otherwise has one job in a burst, and all its jobs are alike.
        if bursts.len() * 4 >= jobs.len() * 3 && are_alike(jobs.iter().map(|job| job.run_ns)) {
            burst_gap_ns = 0;
            bursts = bursts_of(jobs, burst_gap_ns);
        }
        if bursts.len() < FEWEST_BURSTS {
            return None;
        }
        let gaps: Vec<u64> =
            bursts.array_windows().map(|[a, b]| b.queued_ns - a.queued_ns).collect();
        let usual_gap_ns = median(&gaps)?;

        let has_rhythm = holds_for_most(&bursts, |burst| burst.is_prompted)
            || surroundings.has_refresh_like(usual_gap_ns)
            || !(follows_gpu(jobs, &bursts, usual_gap_ns)
                || surroundings.suggests_computing(&bursts));
        let is_all_consumed = holds_for_most(&bursts, |burst| burst.is_consumed);
        let bursts_a_frame = if has_rhythm && !is_all_consumed && !surroundings.is_scanned_out {
            by_rhythm(&gaps, usual_gap_ns).or_else(|| by_consumers(&bursts))?
        } else {
            by_consumers(&bursts)?
        };
        Some(Self { burst_gap_ns, bursts_a_frame })
    }
}

impl Surroundings<'_> {
    /// Whether a gap is one or two refreshes of a screen.
    fn has_refresh_like(&self, gap_ns: u64) -> bool {
        let is_like = |period_ns: u64| {
            is_within(gap_ns, period_ns, 0.005) || is_within(gap_ns / 2, period_ns, 0.005)
        };
        self.periods_ns.iter().copied().any(is_like)
    }

    /// Whether a process on a machine with screens waits for the result of all its bursts. A
    /// computation does that, and then pauses. A client leaves the waiting to the compositor.
    fn suggests_computing(&self, bursts: &[Burst]) -> bool {
        !self.periods_ns.is_empty() && holds_for_most(bursts, |burst| burst.is_awaited)
    }
}

/// A compositor uses the last job of a frame, and a client waits for that job so that it does not get
/// too far ahead. Jobs that are all alike, and all of that kind, are whole frames however they come.
fn are_whole_frames(jobs: &[Submission]) -> bool {
    jobs.iter().filter(|job| job.is_consumed).count() >= FEWEST_CONSUMED
        && holds_for_most(jobs, |job| job.is_consumed || job.is_awaited)
        && are_alike(jobs.iter().map(|job| job.run_ns))
}

/// Most of a client's time passes between its frames, and not within them. So the gap between two
/// frames is the one in which the middle of all time falls, when the gaps are sorted by length.
fn burst_gap_ns(jobs: &[Submission]) -> Option<u64> {
    let all_gaps = jobs.array_windows().map(|[a, b]| b.queued_ns - a.queued_ns);
    let mut gaps: Vec<u64> = all_gaps.filter(|&ns| ns <= LONGEST_STEP_NS).collect();
    gaps.sort_unstable();
    let half_ns = gaps.iter().sum::<u64>() / 2;
    let mut passed_ns = 0;
    for gap_ns in gaps {
        passed_ns += gap_ns;
        if passed_ns > half_ns {
            return Some((gap_ns / 3).min(LONGEST_GAP_IN_BURST_NS));
        }
    }
    None
}

fn bursts_of(jobs: &[Submission], burst_gap_ns: u64) -> Vec<Burst> {
    let mut bursts = Vec::new();
    for group in jobs.chunk_by(|a, b| b.queued_ns - a.queued_ns < burst_gap_ns) {
        let run_ns = group.iter().try_fold(0u64, |sum, job| Some(sum.saturating_add(job.run_ns?)));
        bursts.push(Burst {
            queued_ns: group[0].queued_ns,
            run_ns,
            is_consumed: group.iter().any(|job| job.is_consumed),
            is_awaited: group.iter().any(|job| job.is_awaited),
            is_prompted: group[0].is_prompted,
        });
    }
    bursts
}

/// Whether most bursts come at once after the end of one of the process's own jobs.
fn follows_gpu(jobs: &[Submission], bursts: &[Burst], usual_gap_ns: u64) -> bool {
    let mut ends: Vec<u64> = jobs.iter().map(|job| job.done_ns).collect();
    ends.sort_unstable();
    let soon_ns = AT_ONCE_NS.max(usual_gap_ns / 8);
    let mut followers = 0;
    for burst in bursts {
        let earlier_ends = &ends[..ends.partition_point(|&end_ns| end_ns <= burst.queued_ns)];
        if earlier_ends.last().is_some_and(|end_ns| burst.queued_ns - end_ns <= soon_ns) {
            followers += 1;
        }
    }
    followers > bursts.len() / 2
}

/// How many bursts make a frame, going by the gaps between them.
fn by_rhythm(gaps: &[u64], usual_gap_ns: u64) -> Option<f64> {
    if usual_gap_ns > LONGEST_STEP_NS {
        return None;
    }
    // Another process that runs at a steady rate gives even frames a slight pattern.
    if holds_for_most(gaps, |ns| is_within(ns, usual_gap_ns, 0.35)) {
        return Some(1.0);
    }
    // Frames that keep time with a screen are uneven too, if the two rates differ. Their gaps are
    // all whole numbers of refreshes.
    let shortest_ns = gaps.iter().copied().min()?.max(1);
    let is_on_grid = |ns: u64| {
        let steps = ns as f64 / shortest_ns as f64;
        steps < 3.5 && (steps - steps.round()).abs() < 0.05
    };
    if !holds_for_most(gaps, is_on_grid)
        && let Some(length) = pattern_length(gaps)
    {
        return Some(length as f64);
    }
    // A late frame makes one gap twice as long, and the next one may be half as long.
    let is_usual = |ns: u64| (0.45..2.2).contains(&(ns as f64 / usual_gap_ns as f64));
    let usual_count = gaps.iter().filter(|&&ns| is_usual(ns)).count();
    if usual_count * 4 >= gaps.len() * 3 { Some(1.0) } else { None }
}

/// The fewest gaps in a row that always add up to the same time. This finds a game that spreads the
/// jobs of each frame over that frame in the same way.
fn pattern_length(gaps: &[u64]) -> Option<usize> {
    for length in 2..=MOST_BURSTS_A_FRAME.min(gaps.len() / FEWEST_BURSTS) {
        let sums: Vec<u64> = gaps.windows(length).map(|window| window.iter().sum()).collect();
        let usual_ns = median(&sums)?;
        if usual_ns <= LONGEST_PATTERN_NS
            && holds_for_most(&sums, |ns| is_within(ns, usual_ns, 0.1))
        {
            return Some(length);
        }
    }
    None
}

/// How many bursts make a frame, going by which of them were consumed. A consumer skips frames if
/// the process is faster than it is.
fn by_consumers(bursts: &[Burst]) -> Option<f64> {
    let consumed: Vec<usize> =
        (0..bursts.len()).filter(|&index| bursts[index].is_consumed).collect();
    if consumed.len() < FEWEST_CONSUMED {
        return None;
    }
    let distances: Vec<u64> = consumed.array_windows().map(|[a, b]| (b - a) as u64).collect();
    let shortest = distances.iter().copied().min()?;

    // The parts of one frame differ in length, and whole frames are alike. A game also waits for
    // the GPU once a frame, so that it does not get too far ahead.
    let are_alike = are_alike(bursts.iter().map(|burst| burst.run_ns));
    if are_alike && holds_for_most(bursts, |burst| burst.is_awaited) {
        return Some(1.0);
    }
    // If every frame has the same number of bursts, each distance is a multiple of that number.
    let divides_most = |&count: &u64| holds_for_most(&distances, |distance| distance % count == 0);
    if let Some(count) = (2..=median(&distances)?).rev().find(divides_most) {
        return Some(count as f64);
    }
    if are_alike {
        return Some(1.0);
    }
    let frames: u64 = distances.iter().map(|distance| (distance + shortest / 2) / shortest).sum();
    Some(distances.iter().sum::<u64>() as f64 / frames as f64)
}

/// Whether times on the GPU are known, and about the same.
fn are_alike(runs_ns: impl Iterator<Item = Option<u64>>) -> bool {
    let known: Vec<u64> = runs_ns.flatten().collect();
    median(&known)
        .is_some_and(|usual_ns| holds_for_most(&known, |ns| is_within(ns, usual_ns, 0.25)))
}

/// Whether something is true of nine values in ten.
fn holds_for_most<T: Copy>(values: &[T], is_true: impl Fn(T) -> bool) -> bool {
    values.iter().filter(|&&value| is_true(value)).count() * 10 >= values.len() * 9
}

fn is_within(value: u64, expected: u64, share: f64) -> bool {
    value.abs_diff(expected) as f64 <= expected as f64 * share
}

fn median(values: &[u64]) -> Option<u64> {
    if values.is_empty() {
        return None;
    }
    let mut values = values.to_vec();
    let middle = values.len() / 2;
    Some(*values.select_nth_unstable(middle).1)
}
