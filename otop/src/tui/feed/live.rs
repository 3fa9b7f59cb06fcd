//! Feeds the TUI from the live machine.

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
use crate::sample::Sample;
use crate::sample::recent::{Limits, Recent};
use crate::source::{EVENT_BUFFER_BYTES, Options, Remote, watch_steered};
use crate::text::duration;

/// Samples the machine and sends updates, until the TUI or the sampling thread has gone.
///
/// `narrow` applies the filter to a snapshot. A saved recording belongs to `owner`.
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
    loop {
        let update = tokio::select! {
            sample = samples.recv() => {
                let snapshot = narrow(feed.add(sample?), &feed.filter);
                feed.update_with(vec![snapshot])
            }
            control = controls.recv() => match control? {
                Control::Need(needs) => {
                    feed.set_needs(needs);
                    feed.update_with(Vec::new())
                }
                Control::SaveRecording => feed.save_and_report(owner),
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
    /// The latest samples, each weighed by its number of jobs.
    held: Recent<Arc<TimelinePiece>>,
}

impl LiveFeed {
    fn new(filter: Filter, sampler: Remote) -> Self {
        let held = Recent::new(Limits { age_ns: HELD_SPAN_NS, weight: MOST_HELD_JOBS as u64 });
        Self { filter, sampler, needs: Needs::default(), model: Model::default(), held }
    }

    fn set_needs(&mut self, needs: Needs) {
        if needs.jobs() != self.needs.jobs() {
            self.sampler.trace_jobs(needs.jobs());
        }
        if needs.tasks != self.needs.tasks {
            self.sampler.list_tasks(needs.tasks);
        }
        self.needs = needs;
    }

    fn add(&mut self, sample: Sample) -> Snapshot {
        let timeline = ResolvedTimeline::new(Arc::new(as_block(&sample)), &self.filter);
        let jobs = timeline.jobs().len() as u64;
        self.held.push(Arc::new(TimelinePiece::of(timeline)), sample.monotonic_ns, jobs);
        self.held.trim();
        self.model.update(sample)
    }

    /// Adds whatever else the open view needs to the snapshots.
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

        // The analysis goes back no further than to where tracing was switched on or off.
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

    fn save_and_report(&self, owner: Option<FileOwner>) -> Update {
        let message = match self.save(owner) {
            Ok(summary) => summary,
            Err(error) => format!("cannot save in this folder: {error}"),
        };
        Update { message: Some(message), ..Update::default() }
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
        // Only a flight recorder heeds a trigger.
        let is_triggered = false;
        for piece in self.held.iter() {
            recorder.add(Sample::clone(&piece.block), is_triggered)?;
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

/// A copy of a live sample as a recording would hold it.
fn as_block(sample: &Sample) -> Sample {
    let mut block = Sample { rings: Vec::new(), tasks: Vec::new(), ..sample.clone() };
    // A recording has no totals for the rings. Its engine time comes from its jobs, and where
    // those were not traced, it must come from the drivers' counters.
    if !block.coverage.jobs {
        block.coverage.scheduler = false;
    }
    block
}
