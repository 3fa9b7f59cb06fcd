//! Playing a recording to the TUI, which sends back what the user asks for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{BLAMED_NS, Control, HELD_NS, MOST_HELD_JOBS, Needs, Piece, Playback, Update};
use crate::model::why::Question;
use crate::model::{Filter, Snapshot};
use crate::playback::Reader;
use crate::playback::position::{Position, around};

/// After a jump the graphs are filled with what came before, as far as is quick.
const BACKFILL_SLICES: u64 = 60;
const BACKFILL_TIME: Duration = Duration::from_millis(50);
/// Finer slices start in slow motion.
const SHORTEST_FRAME_SECONDS: f64 = 0.25;
const SPEEDS: (f64, f64) = (1.0 / 1024.0, 1024.0);

struct Player<S> {
    reader: Reader,
    interval_ns: u64,
    playback: Playback,
    /// The wall clock at the position, where the recording has one.
    unix_ns: Option<u64>,
    slice_cost: Duration,
    filter: Filter,
    needs: Needs,
    /// By block.
    pieces: BTreeMap<usize, Arc<Piece>>,
    send: S,
}

/// Returns when the TUI has gone. `send` says whether it is still there.
pub fn play(
    reader: Reader,
    interval: Duration,
    title: String,
    filter: Filter,
    controls: &Receiver<Control>,
    send: impl FnMut(Update) -> bool,
) {
    let span = reader.recording.span();
    let speed = (interval.as_secs_f64() / SHORTEST_FRAME_SECONDS).min(1.0).log2().floor().exp2();
    let playback = Playback {
        title,
        position_ns: 0,
        length_ns: span.end - span.start,
        speed,
        paused: false,
        message: None,
    };
    let mut player = Player {
        reader,
        interval_ns: interval.as_nanos() as u64,
        playback,
        unix_ns: None,
        slice_cost: Duration::ZERO,
        filter,
        needs: Needs::default(),
        pieces: BTreeMap::new(),
        send,
    };
    let mut due = Instant::now();
    loop {
        let patience = if player.playback.paused {
            Duration::MAX
        } else {
            due.saturating_duration_since(Instant::now())
        };
        let snapshots = match controls.recv_timeout(patience) {
            Ok(control) => player.obey(control),
            Err(RecvTimeoutError::Timeout) => (Vec::from_iter(player.advance()), false),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if !snapshots.0.is_empty() {
            due = Instant::now() + interval.div_f64(player.playback.speed);
        }
        due = due.min(Instant::now() + interval.div_f64(player.playback.speed));
        if !player.show(snapshots) {
            return;
        }
    }
}

impl<S: FnMut(Update) -> bool> Player<S> {
    fn advance(&mut self) -> Option<Snapshot> {
        let started = Instant::now();
        let snapshot = self.reader.next(Some(self.interval_ns));
        self.slice_cost = started.elapsed();
        if self.reader.position_ns() == self.reader.recording.span().end || snapshot.is_none() {
            (self.playback.paused, self.playback.message) = (true, Some("the end"));
        }
        snapshot
    }

    /// Returns the snapshots to show, and whether they follow a jump.
    fn obey(&mut self, control: Control) -> (Vec<Snapshot>, bool) {
        let (span, here_ns) = (self.reader.recording.span(), self.reader.position_ns());
        let back = |ns: u64| here_ns.saturating_sub(ns);
        if let Control::Need(needs) = control {
            self.needs = needs;
            return (Vec::new(), false);
        }
        self.playback.message = None;
        self.playback.paused |=
            matches!(control, Control::StepBack | Control::StepForward | Control::NextMark);
        let target_ns = match control {
            Control::TogglePause if here_ns == span.end => {
                self.playback.paused = false;
                Some(span.start)
            }
            Control::TogglePause => {
                self.playback.paused ^= true;
                None
            }
            Control::Speed(factor) => {
                self.playback.speed = (self.playback.speed * factor).clamp(SPEEDS.0, SPEEDS.1);
                None
            }
            Control::StepForward => return (Vec::from_iter(self.advance()), false),
            Control::StepBack => Some(back(self.interval_ns)),
            Control::SeekTenths(tenths) => Some(here_ns.saturating_add_signed(
                tenths * (self.playback.length_ns / 10).max(self.interval_ns) as i64,
            )),
            Control::GoTo(Position::FromStart(offset)) => {
                Some(span.start.saturating_add(offset.as_nanos() as u64))
            }
            Control::GoTo(Position::TimeOfDay(seconds)) => {
                self.or_say(self.time_of_day(seconds), "that time is not in the recording")
            }
            Control::NextMark => {
                let mark = self.reader.next_mark(here_ns).map(|ns| ns + self.interval_ns / 2);
                self.or_say(mark, "no further mark")
            }
            _ => None,
        };
        target_ns.map_or((Vec::new(), false), |target_ns| (self.jump(target_ns), true))
    }

    fn or_say(&mut self, found: Option<u64>, message: &'static str) -> Option<u64> {
        self.playback.message = found.is_none().then_some(message);
        found
    }

    /// The next such time from the position on, or else the last before it.
    fn time_of_day(&self, seconds: u64) -> Option<u64> {
        around(self.reader.position_ns(), self.unix_ns?, seconds * 1_000_000_000)
            .find(|ns| self.reader.recording.span().contains(ns))
    }

    /// Ends with the slice that holds the moment just before the target.
    fn jump(&mut self, target_ns: u64) -> Vec<Snapshot> {
        let (span, interval_ns) = (self.reader.recording.span(), self.interval_ns);
        let target_ns = self
            .reader
            .snap(target_ns, interval_ns)
            .clamp(span.start + 1, span.end.max(span.start + 1));
        let affordable = BACKFILL_TIME.as_nanos() / self.slice_cost.as_nanos().max(1);
        let slices = (target_ns - span.start)
            .div_ceil(interval_ns)
            .saturating_sub(BACKFILL_SLICES.min(affordable as u64).max(1));
        self.reader.seek(self.reader.snap(span.start + slices * interval_ns, interval_ns * 5));
        let mut snapshots = Vec::new();
        while snapshots.is_empty() || self.reader.position_ns() < target_ns {
            let Some(snapshot) = self.advance() else { break };
            snapshots.push(snapshot);
        }
        snapshots
    }

    fn show(&mut self, (mut snapshots, jumped): (Vec<Snapshot>, bool)) -> bool {
        snapshots.iter_mut().for_each(|snapshot| self.filter.apply(snapshot));
        if let Some(last) = snapshots.last() {
            self.unix_ns = last
                .time
                .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
                .map(|since| since.as_nanos() as u64);
        }
        self.playback.position_ns = self.reader.position_ns() - self.reader.recording.span().start;
        let end_ns = self.reader.position_ns();
        let question = Question {
            filter: self.filter.clone(),
            span: end_ns.saturating_sub(BLAMED_NS)..end_ns,
            ..Question::default()
        };
        let findings = self.needs.findings.then(|| Arc::new(self.reader.recording.why(question)));
        let pieces = self.needs.pieces.then(|| self.pieces(end_ns));
        (self.send)(Update {
            snapshots,
            jumped,
            playback: Some(self.playback.clone()),
            findings,
            pieces,
            message: None,
        })
    }

    fn pieces(&mut self, end_ns: u64) -> Vec<Arc<Piece>> {
        let (recording, mut before, mut jobs) =
            (&self.reader.recording, std::mem::take(&mut self.pieces), 0);
        for index in recording.blocks_in(&(end_ns.saturating_sub(HELD_NS)..end_ns)).rev() {
            let read = || Some(Arc::new(Piece::new(recording.block(index)?, &self.filter)));
            let Some(piece) =
                (jobs < MOST_HELD_JOBS).then(|| before.remove(&index).or_else(read)).flatten()
            else {
                continue;
            };
            jobs += piece.block.timeline.jobs.len();
            self.pieces.insert(index, piece);
        }
        self.pieces.values().cloned().collect()
    }
}
