//! Feeds the TUI from the live machine.
//!
//! Each sample goes through the model and becomes a snapshot. The feed also holds the latest
//! samples, from which it makes the findings, the frames, the timeline and a saved recording.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc::{Sender, UnboundedReceiver};

use super::suspicion::is_suspicious;
use super::{
    Control, FramePiece, HELD_SPAN_NS, MOST_HELD_JOBS, Needs, RECENT_SPAN_NS, TimelinePiece,
    Update, findings_span_ns,
};
use crate::model::frames::FrameTracker;
use crate::model::timeline::ResolvedTimeline;
use crate::model::why::{Analysis, BlamedEpisode, Findings, Question};
use crate::model::{Filter, Model, Snapshot};
use crate::record::files::FileOwner;
use crate::record::{Destination, Recorder};
use crate::rights;
use crate::sample::Sample;
use crate::sample::recent::{Limits, Recent};
use crate::source::{EVENT_BUFFER_BYTES, Options, Remote, monotonic_ns, watch_steered};
use crate::text::duration;

/// A saved recording may lack this much of the latest past. With a longer interval, the feed takes
/// a sample before it saves.
const MOST_UNSAVED: Duration = Duration::from_secs(1);
/// The search for the banner's episodes runs at most once in this time, whatever the interval.
const SEARCH_EVERY_NS: u64 = 900_000_000;
/// While no view shows single jobs, the feed holds no more than this many jobs and other events.
const MOST_HELD_UNSEEN: u64 = 200_000;

/// Samples the machine and sends updates, until the TUI or the sampling thread ends. The result is
/// always `None`.
///
/// `narrow` applies `filter` to a snapshot. If the user saves a recording, its file belongs to
/// `owner`.
pub async fn follow(
    mut options: Options,
    interval: Duration,
    (filter, narrow): (Filter, fn(Snapshot, &Filter) -> Snapshot),
    owner: Option<FileOwner>,
    mut controls: UnboundedReceiver<Control>,
    updates: Sender<Update>,
) -> Option<()> {
    options.event_buffer_bytes = Some(EVENT_BUFFER_BYTES);
    options.jobs_on_demand = true;
    options.frames = true;
    options.footprint = true;
    let (mut samples, sampler) = watch_steered(options, interval);
    let mut feed = LiveFeed::new(filter);
    // When the user asked to save, until the sample that covers that moment has come.
    let mut save_request_ns = None;
    loop {
        let update = tokio::select! {
            sample = samples.recv() => {
                let snapshot = narrow(feed.add(sample?), &feed.filter);
                let end_ns = snapshot.monotonic_ns;
                let mut update = feed.update_with(vec![snapshot]);
                if save_request_ns.take_if(|request_ns| *request_ns <= end_ns).is_some() {
                    update.message = Some(feed.save_and_report(owner));
                }
                update
            }
            control = controls.recv() => match control? {
                Control::Need(needs) => {
                    steer(&sampler, feed.needs, needs);
                    feed.needs = needs;
                    feed.update_with(Vec::new())
                }
                Control::SaveRecording if interval > MOST_UNSAVED => {
                    save_request_ns = Some(monotonic_ns());
                    sampler.sample_now();
                    continue;
                }
                Control::SaveRecording => {
                    Update { message: Some(feed.save_and_report(owner)), ..Update::default() }
                }
                // The other controls are for a replay.
                _ => continue,
            },
        };
        updates.send(update).await.ok()?;
    }
}

/// Tells the sampler what has changed in the needs.
fn steer(sampler: &Remote, old: Needs, new: Needs) {
    if new.requires_tracing() != old.requires_tracing() {
        sampler.trace_jobs(new.requires_tracing());
    }
    if new.tasks != old.tasks {
        sampler.list_tasks(new.tasks);
    }
}

pub(crate) struct LiveFeed {
    filter: Filter,
    pub needs: Needs,
    model: Model,
    tracker: FrameTracker,
    /// Whether there has been a sign of an episode since the latest search for one.
    has_suspicion: bool,
    searched_ns: u64,
    /// The latest samples, oldest first. The weight of each is its number of jobs and other events.
    held: Recent<HeldSample>,
    /// The sample before those. A recording needs it for the counters' starting values.
    before_held: Option<Arc<Sample>>,
}

struct HeldSample {
    jobs: Arc<TimelinePiece>,
    frames: Option<Arc<FramePiece>>,
}

impl LiveFeed {
    pub fn new(filter: Filter) -> Self {
        Self {
            filter,
            needs: Needs::default(),
            model: Model::default(),
            tracker: FrameTracker::default(),
            has_suspicion: false,
            searched_ns: 0,
            held: Recent::new(Limits { age_ns: HELD_SPAN_NS, weight: MOST_HELD_JOBS as u64 }),
            before_held: None,
        }
    }

    /// Holds a copy of the sample, and returns the sample's snapshot.
    pub fn add(&mut self, sample: Sample) -> Snapshot {
        let timeline = ResolvedTimeline::new(Arc::new(as_block(&sample)), &self.filter);
        let weight = count_events(&timeline);
        let frames = FramePiece::new(&mut self.tracker, &timeline).map(Arc::new);
        let jobs = Arc::new(TimelinePiece::of(timeline));
        self.held.push(HeldSample { jobs, frames }, sample.monotonic_ns, weight);
        self.forget_the_oldest();
        self.model.update(sample)
    }

    fn forget_the_oldest(&mut self) {
        let mut forgotten = self.held.trim();
        // On a machine with a screen, jobs are traced all day. The overview should stay small then.
        while !self.needs.requires_tracing() && self.held.weight() > MOST_HELD_UNSEEN {
            forgotten = self.held.pop_oldest();
        }
        if let Some(forgotten) = forgotten {
            self.before_held = Some(forgotten.jobs.block.clone());
        }
    }

    fn pieces(&self) -> impl DoubleEndedIterator<Item = &Arc<TimelinePiece>> {
        self.held.iter().map(|held| &held.jobs)
    }

    /// Makes an update of the snapshots and of whatever else the open view needs.
    pub fn update_with(&mut self, snapshots: Vec<Snapshot>) -> Update {
        let frames: Vec<_> = self.held.iter().filter_map(|held| held.frames.clone()).collect();
        let mut update = Update::default();
        if self.needs.findings {
            update.findings = Some(Arc::new(self.findings(findings_span_ns(&frames))));
        }
        if self.needs.pieces {
            let traced = self.pieces().filter(|piece| piece.block.coverage.jobs);
            update.pieces = Some(traced.cloned().collect());
        }
        if let Some(snapshot) = snapshots.last()
            && (snapshot.coverage.jobs || snapshot.coverage.frames)
        {
            update.episodes = Some(match &update.findings {
                Some(findings) => findings.episodes.clone(),
                None => self.search_if_suspicious(snapshot, &frames),
            });
        }
        Update { snapshots, frames: Some(frames), ..update }
    }

    /// Returns the recent episodes, or none if there was no reason to search for them.
    fn search_if_suspicious(
        &mut self,
        snapshot: &Snapshot,
        frames: &[Arc<FramePiece>],
    ) -> Vec<BlamedEpisode> {
        self.has_suspicion |= is_suspicious(snapshot, frames);
        let is_due = snapshot.monotonic_ns.saturating_sub(self.searched_ns) >= SEARCH_EVERY_NS;
        if !self.has_suspicion || !is_due {
            return Vec::new();
        }
        self.has_suspicion = false;
        self.searched_ns = snapshot.monotonic_ns;
        self.findings(RECENT_SPAN_NS).episodes
    }

    fn findings(&self, length_ns: u64) -> Findings {
        let newest = self.pieces().next_back().map(|piece| &piece.block);
        let now_ns = newest.map_or(0, |block| block.monotonic_ns);
        let is_tracing = newest.is_some_and(|block| block.coverage.jobs);
        let start_ns = now_ns.saturating_sub(length_ns);
        let lead_in_ns = start_ns.saturating_sub(Question::LEAD_IN_NS);

        // The analysis must not mix traced and untraced samples, so it stops at the point where
        // tracing was last switched on or off.
        let mut newest_first = Vec::new();
        for piece in self.pieces().rev() {
            if piece.block.coverage.jobs != is_tracing || piece.span().end < lead_in_ns {
                break;
            }
            newest_first.push(piece.block.clone());
        }

        let mut analysis = Analysis::new(Question {
            filter: self.filter.clone(),
            span: start_ns..u64::MAX,
            ..Question::default()
        });
        for block in newest_first.into_iter().rev() {
            analysis.add(block);
        }
        analysis.finish()
    }

    fn save_and_report(&self, owner: Option<FileOwner>) -> String {
        match rights::as_user(|| self.save(owner)) {
            Ok(summary) => summary,
            Err(error) => format!("cannot save in this folder: {error}"),
        }
    }

    /// Writes the held samples to a new file in the current folder, and describes that file.
    fn save(&self, owner: Option<FileOwner>) -> io::Result<String> {
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let path = PathBuf::from(format!("otop-{}.otop", now.replace(['-', ':', 'Z'], "")));
        let mut recorder = Recorder::create(Destination {
            path: path.clone(),
            owner,
            replace: false,
            max_bytes: None,
            keep: None,
        })?;
        // Triggers matter only to a flight recorder, and this is a plain one.
        let is_triggered = false;
        for block in self.before_held.iter().chain(self.pieces().map(|piece| &piece.block)) {
            recorder.add(Sample::clone(block), is_triggered)?;
        }
        recorder.close()?;

        let length = duration(recorder.written.duration_ns);
        let jobs = match recorder.written.jobs {
            0 => "no jobs (try view 4)".into(),
            count => format!("{count} jobs"),
        };
        Ok(format!("saved {}: {length}, {jobs}", path.display()))
    }
}

/// A wait or a reading takes less memory than a job, but nothing else limits their number.
fn count_events(timeline: &ResolvedTimeline) -> u64 {
    let raw = &timeline.sample().timeline;
    let others = raw.waits.len() + raw.flips.len() + raw.cpu_readings.len() + raw.evictions.len();
    (timeline.jobs().len() + others) as u64
}

/// Copies a live sample in the form of a block, which is a sample as a recording stores it.
fn as_block(sample: &Sample) -> Sample {
    let mut block = Sample { rings: Vec::new(), tasks: Vec::new(), ..sample.clone() };
    // A recording has no totals for the rings, so a replay sums the jobs to get engine time. If the
    // jobs were not traced, clearing this flag makes it use the drivers' counters instead.
    if !block.coverage.jobs {
        block.coverage.scheduler = false;
    }
    block
}
