//! Feeding the TUI from the live machine.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc::{Sender, UnboundedReceiver};

use super::{BLAMED_NS, Control, HELD_NS, MOST_HELD_JOBS, Needs, Piece, Update};
use crate::model::why::{Analysis, Question};
use crate::model::{Filter, Model, Snapshot};
use crate::record::files::FileOwner;
use crate::record::{Destination, Recorder};
use crate::sample::Sample;
use crate::source::{EVENT_BUFFER_BYTES, Options, watch_steered};
use crate::text::duration;

struct Feed {
    filter: Filter,
    needs: Needs,
    model: Model,
    held: VecDeque<Arc<Piece>>,
}

/// Returns when the TUI has gone. `narrow` applies the filter, and `owner` gets what is saved.
pub async fn follow(
    mut options: Options,
    interval: Duration,
    (filter, narrow): (Filter, fn(Snapshot, &Filter) -> Snapshot),
    owner: Option<FileOwner>,
    mut controls: UnboundedReceiver<Control>,
    updates: Sender<Update>,
) -> Option<()> {
    (options.event_buffer_bytes, options.jobs_on_demand, options.footprint) =
        (Some(EVENT_BUFFER_BYTES), true, true);
    let (mut samples, remote) = watch_steered(options, interval);
    let mut feed =
        Feed { filter, needs: Needs::default(), model: Model::default(), held: VecDeque::new() };
    loop {
        let update = tokio::select! {
            sample = samples.recv() => {
                let snapshot = narrow(feed.add(sample?), &feed.filter);
                Update { snapshots: vec![snapshot], ..feed.extras() }
            }
            control = controls.recv() => match control? {
                Control::Need(needs) => {
                    let before = std::mem::replace(&mut feed.needs, needs);
                    if (needs.findings || needs.pieces) != (before.findings || before.pieces) {
                        remote.trace_jobs(needs.findings || needs.pieces);
                    }
                    if needs.tasks != before.tasks {
                        remote.list_tasks(needs.tasks);
                    }
                    feed.extras()
                }
                Control::SaveRecording => {
                    let message = feed.save(owner).unwrap_or_else(|error| format!("cannot save in this folder: {error}"));
                    Update { message: Some(message), ..Update::default() }
                }
                _ => continue,
            },
        };
        updates.send(update).await.ok()?;
    }
}

impl Feed {
    fn add(&mut self, sample: Sample) -> Snapshot {
        let mut block = Sample { rings: Vec::new(), tasks: Vec::new(), ..sample.clone() };
        // A recording's engine time comes from its jobs, or else from the drivers' counters.
        block.coverage.scheduler &= block.coverage.jobs;
        let oldest_ns = block.monotonic_ns.saturating_sub(HELD_NS);
        self.held.push_back(Arc::new(Piece::new(Arc::new(block), &self.filter)));
        let mut jobs: usize = self.held.iter().map(|piece| piece.block.timeline.jobs.len()).sum();
        while let Some(old) =
            self.held.pop_front_if(|piece| piece.span().end < oldest_ns || jobs > MOST_HELD_JOBS)
        {
            jobs -= old.block.timeline.jobs.len();
        }
        self.model.update(sample)
    }

    fn extras(&self) -> Update {
        let findings = self.needs.findings.then(|| {
            let newest = self.held.back().map(|piece| &piece.block);
            let (now_ns, has_jobs) =
                newest.map_or((0, false), |block| (block.monotonic_ns, block.coverage.jobs));
            let span = now_ns.saturating_sub(BLAMED_NS)..u64::MAX;
            let is_needed = |piece: &&Arc<Piece>| {
                piece.block.coverage.jobs == has_jobs && piece.span().end >= span.start
            };
            let count = self.held.iter().rev().take_while(is_needed).count();
            let mut analysis = Analysis::new(Question {
                filter: self.filter.clone(),
                span,
                ..Question::default()
            });
            self.held
                .range(self.held.len() - count..)
                .for_each(|piece| analysis.add(piece.block.clone()));
            Arc::new(analysis.finish())
        });
        let traced = self.held.iter().filter(|piece| piece.block.coverage.jobs);
        Update {
            findings,
            pieces: self.needs.pieces.then(|| traced.cloned().collect()),
            ..Update::default()
        }
    }

    fn save(&self, owner: Option<FileOwner>) -> io::Result<String> {
        let time = humantime::format_rfc3339_millis(SystemTime::now())
            .to_string()
            .replace(['-', ':', 'Z'], "");
        let path = PathBuf::from(format!("otop-{time}.otop"));
        let mut recorder = Recorder::create(Destination {
            path: path.clone(),
            owner,
            replace: false,
            max_bytes: None,
            keep: None,
        })?;
        self.held.iter().try_for_each(|piece| recorder.add(Sample::clone(&piece.block), false))?;
        recorder.close()?;
        let jobs = match recorder.written.jobs {
            0 => "no jobs (try view 4)".into(),
            jobs => format!("{jobs} jobs"),
        };
        Ok(format!("saved {}: {}, {jobs}", path.display(), duration(recorder.written.duration_ns)))
    }
}
