//! Feeds the TUI from the live machine.
//!
//! Each sample goes through the model and becomes a snapshot. The feed also holds the latest
//! samples, from which it makes the findings, the timeline and a saved recording.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc::{Sender, UnboundedReceiver};

use super::{
    Control, FINDINGS_SPAN_NS, HELD_SPAN_NS, MOST_HELD_JOBS, Needs, TimelinePiece, Update,
};
use crate::model::timeline::ResolvedTimeline;
use crate::model::why::{Analysis, Findings, Question};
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
    options.footprint = true;
    let (mut samples, sampler) = watch_steered(options, interval);
    let mut feed = LiveFeed::new(filter, sampler);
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
                    feed.set_needs(needs);
                    feed.update_with(Vec::new())
                }
                Control::SaveRecording if interval > MOST_UNSAVED => {
                    save_request_ns = Some(monotonic_ns());
                    feed.sampler.sample_now();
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

struct LiveFeed {
    filter: Filter,
    sampler: Remote,
    needs: Needs,
    model: Model,
    /// The latest samples, oldest first. The weight of each is its number of jobs.
    held: Recent<Arc<TimelinePiece>>,
    /// The sample before those. A recording needs it for the counters' starting values.
    before_held: Option<Arc<Sample>>,
}

impl LiveFeed {
    fn new(filter: Filter, sampler: Remote) -> Self {
        let held = Recent::new(Limits { age_ns: HELD_SPAN_NS, weight: MOST_HELD_JOBS as u64 });
        let model = Model::default();
        Self { filter, sampler, needs: Needs::default(), model, held, before_held: None }
    }

    fn set_needs(&mut self, needs: Needs) {
        if needs.requires_tracing() != self.needs.requires_tracing() {
            self.sampler.trace_jobs(needs.requires_tracing());
        }
        if needs.tasks != self.needs.tasks {
            self.sampler.list_tasks(needs.tasks);
        }
        self.needs = needs;
    }

    /// Holds a copy of the sample, and returns the sample's snapshot.
    fn add(&mut self, sample: Sample) -> Snapshot {
        let timeline = ResolvedTimeline::new(Arc::new(as_block(&sample)), &self.filter);
        let jobs = timeline.jobs().len() as u64;
        self.held.push(Arc::new(TimelinePiece::of(timeline)), sample.monotonic_ns, jobs);
        if let Some(forgotten) = self.held.trim() {
            self.before_held = Some(forgotten.block.clone());
        }
        self.model.update(sample)
    }

    /// Makes an update of the snapshots and of whatever else the open view needs.
    fn update_with(&self, snapshots: Vec<Snapshot>) -> Update {
        let mut update = Update { snapshots, ..Update::default() };
        if self.needs.findings {
            update.findings = Some(Arc::new(self.findings()));
        }
        if self.needs.pieces {
            let traced = self.held.iter().filter(|piece| piece.block.coverage.jobs);
            update.pieces = Some(traced.cloned().collect());
        }
        update
    }

    fn findings(&self) -> Findings {
        let newest = self.held.iter().next_back().map(|piece| &piece.block);
        let now_ns = newest.map_or(0, |block| block.monotonic_ns);
        let is_tracing = newest.is_some_and(|block| block.coverage.jobs);
        let start_ns = now_ns.saturating_sub(FINDINGS_SPAN_NS);

        // The analysis must not mix traced and untraced samples, so it stops at the point where
        // tracing was last switched on or off.
        let mut newest_first = Vec::new();
        for piece in self.held.iter().rev() {
            if piece.block.coverage.jobs != is_tracing || piece.span().end < start_ns {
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
        for block in self.before_held.iter().chain(self.held.iter().map(|piece| &piece.block)) {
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
