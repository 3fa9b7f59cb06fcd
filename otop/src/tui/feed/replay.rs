//! Feeds the TUI from a recording, which the user can pause, step through and seek in.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::{
    Control, FINDINGS_SPAN_NS, HELD_SPAN_NS, MOST_HELD_JOBS, Needs, Playback, TimelinePiece, Update,
};
use crate::model::timeline::ResolvedTimeline;
use crate::model::why::{Findings, Question};
use crate::model::{Filter, Snapshot};
use crate::playback::Reader;
use crate::playback::position::{Position, around};

/// After a jump, the graphs are filled with up to this many of the slices before the target.
const MOST_BACKFILL_SLICES: u64 = 60;
/// They get fewer slices if reading them would take longer than this.
const LONGEST_BACKFILL: Duration = Duration::from_millis(50);
/// The backfill may move by about this many slices in order to start where a block does.
const BACKFILL_SNAP_SLICES: u64 = 5;
/// A replay whose slices are shorter than this starts in slow motion.
const SHORTEST_FRAME_SECONDS: f64 = 0.25;
const LOWEST_SPEED: f64 = 1.0 / 1024.0;
const HIGHEST_SPEED: f64 = 1024.0;
const NS_PER_SECOND: u64 = 1_000_000_000;

/// Plays a recording in slices of `interval`, until the TUI has gone.
///
/// `send` passes an update on, and returns whether the TUI is still there.
pub fn play(
    reader: Reader,
    interval: Duration,
    title: String,
    filter: Filter,
    controls: &Receiver<Control>,
    mut send: impl FnMut(Update) -> bool,
) {
    let mut player = Player::new(reader, interval, title, filter);
    let mut next_slice_due = Instant::now();
    loop {
        let timeout = if player.playback.paused {
            Duration::MAX
        } else {
            next_slice_due.saturating_duration_since(Instant::now())
        };
        let movement = match controls.recv_timeout(timeout) {
            Ok(control) => player.obey(control),
            Err(RecvTimeoutError::Timeout) => player.step(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        // A new slice stays for a whole frame. A higher speed cuts the current frame short.
        let frame_end = Instant::now() + interval.div_f64(player.playback.speed);
        if !movement.snapshots.is_empty() || frame_end < next_slice_due {
            next_slice_due = frame_end;
        }
        if !send(player.update_after(movement)) {
            return;
        }
    }
}

struct Player {
    reader: Reader,
    interval_ns: u64,
    playback: Playback,
    /// The wall clock at the current position, if the recording has one.
    unix_ns: Option<u64>,
    /// How long it took to read the latest slice.
    slice_cost: Duration,
    filter: Filter,
    needs: Needs,
    /// The latest update's pieces by the index of their block. The next one reuses most of them.
    pieces: BTreeMap<usize, CachedPiece>,
}

struct CachedPiece {
    piece: Arc<TimelinePiece>,
    jobs: usize,
}

/// The slices that the player has just read. The default is to have stayed in place.
#[derive(Default)]
struct Movement {
    snapshots: Vec<Snapshot>,
    jumped: bool,
}

/// Real time, or else the highest power of two at which a slice stays long enough to be read.
fn starting_speed(interval: Duration) -> f64 {
    let highest = (interval.as_secs_f64() / SHORTEST_FRAME_SECONDS).min(1.0);
    highest.log2().floor().exp2()
}

impl Player {
    fn new(reader: Reader, interval: Duration, title: String, filter: Filter) -> Self {
        let span = reader.recording.span();
        let playback = Playback {
            title,
            position_ns: 0,
            length_ns: span.end - span.start,
            speed: starting_speed(interval),
            paused: false,
            message: None,
        };
        Self {
            reader,
            interval_ns: interval.as_nanos() as u64,
            playback,
            unix_ns: None,
            slice_cost: Duration::ZERO,
            filter,
            needs: Needs::default(),
            pieces: BTreeMap::new(),
        }
    }

    fn obey(&mut self, control: Control) -> Movement {
        if let Control::Need(needs) = control {
            self.needs = needs;
            return Movement::default();
        }
        self.playback.message = None;
        if matches!(control, Control::StepBack | Control::StepForward | Control::NextMark) {
            self.playback.paused = true;
        }
        match control {
            Control::TogglePause => self.toggle_pause(),
            Control::Speed(factor) => {
                let speed = self.playback.speed * factor;
                self.playback.speed = speed.clamp(LOWEST_SPEED, HIGHEST_SPEED);
                Movement::default()
            }
            Control::StepForward => self.step(),
            Control::StepBack => {
                self.jump(self.reader.position_ns().saturating_sub(self.interval_ns))
            }
            Control::SeekTenths(tenths) => self.seek_tenths(tenths),
            Control::GoTo(Position::FromStart(offset)) => {
                let start_ns = self.reader.recording.span().start;
                self.jump(start_ns.saturating_add(offset.as_nanos() as u64))
            }
            Control::GoTo(Position::TimeOfDay(seconds)) => match self.find_time_of_day(seconds) {
                Some(time_ns) => self.jump(time_ns),
                None => self.refuse("that time is not in the recording"),
            },
            Control::NextMark => match self.reader.next_mark(self.reader.position_ns()) {
                Some(mark_ns) => self.jump(mark_ns + self.interval_ns / 2),
                None => self.refuse("no further mark"),
            },
            _ => Movement::default(),
        }
    }

    fn refuse(&mut self, reason: &'static str) -> Movement {
        self.playback.message = Some(reason);
        Movement::default()
    }

    fn is_at_end(&self) -> bool {
        self.reader.position_ns() == self.reader.recording.span().end
    }

    /// At the end of the recording, this starts it again.
    fn toggle_pause(&mut self) -> Movement {
        if self.is_at_end() {
            self.playback.paused = false;
            return self.jump(self.reader.recording.span().start);
        }
        self.playback.paused = !self.playback.paused;
        Movement::default()
    }

    fn seek_tenths(&mut self, tenths: i64) -> Movement {
        let tenth_ns = (self.playback.length_ns / 10).max(self.interval_ns);
        self.jump(self.reader.position_ns().saturating_add_signed(tenths * tenth_ns as i64))
    }

    /// When the clock next shows this time of day, or else when it last did.
    fn find_time_of_day(&self, seconds: u64) -> Option<u64> {
        let span = self.reader.recording.span();
        around(self.reader.position_ns(), self.unix_ns?, seconds * NS_PER_SECOND)
            .find(|time_ns| span.contains(time_ns))
    }

    fn step(&mut self) -> Movement {
        Movement { snapshots: self.read_slice().into_iter().collect(), jumped: false }
    }

    /// The last slice that this reads is the one with the moment just before the target.
    fn jump(&mut self, target_ns: u64) -> Movement {
        let span = self.reader.recording.span();
        let earliest_ns = span.start + 1;
        let latest_ns = span.end.max(earliest_ns);
        let target_ns = self.reader.snap(target_ns, self.interval_ns).clamp(earliest_ns, latest_ns);

        let slices_to_target = (target_ns - span.start).div_ceil(self.interval_ns);
        let skipped_slices = slices_to_target.saturating_sub(self.backfill_slices());
        let start_ns = span.start + skipped_slices * self.interval_ns;
        self.reader.seek(self.reader.snap(start_ns, BACKFILL_SNAP_SLICES * self.interval_ns));

        let mut snapshots = Vec::new();
        while let Some(snapshot) = self.read_slice() {
            snapshots.push(snapshot);
            if self.reader.position_ns() >= target_ns {
                break;
            }
        }
        Movement { snapshots, jumped: true }
    }

    fn backfill_slices(&self) -> u64 {
        let affordable = LONGEST_BACKFILL.as_nanos() / self.slice_cost.as_nanos().max(1);
        (affordable as u64).clamp(1, MOST_BACKFILL_SLICES)
    }

    fn read_slice(&mut self) -> Option<Snapshot> {
        let started = Instant::now();
        let snapshot = self.reader.next(Some(self.interval_ns));
        self.slice_cost = started.elapsed();
        if self.is_at_end() || snapshot.is_none() {
            self.playback.paused = true;
            self.playback.message = Some("the end");
        }
        snapshot
    }

    fn update_after(&mut self, movement: Movement) -> Update {
        let Movement { mut snapshots, jumped } = movement;
        for snapshot in &mut snapshots {
            self.filter.apply(snapshot);
        }
        if let Some(last) = snapshots.last() {
            self.unix_ns = unix_ns(last);
        }
        self.playback.position_ns = self.reader.position_ns() - self.reader.recording.span().start;
        Update {
            snapshots,
            jumped,
            playback: Some(self.playback.clone()),
            findings: self.needs.findings.then(|| Arc::new(self.findings())),
            pieces: self.needs.pieces.then(|| self.load_pieces()),
            message: None,
        }
    }

    fn findings(&self) -> Findings {
        let end_ns = self.reader.position_ns();
        self.reader.recording.why(Question {
            filter: self.filter.clone(),
            span: end_ns.saturating_sub(FINDINGS_SPAN_NS)..end_ns,
            ..Question::default()
        })
    }

    /// The timeline up to the current position, oldest first.
    fn load_pieces(&mut self) -> Vec<Arc<TimelinePiece>> {
        let end_ns = self.reader.position_ns();
        let span = end_ns.saturating_sub(HELD_SPAN_NS)..end_ns;
        let mut previous = mem::take(&mut self.pieces);
        let mut jobs = 0;
        // The newest blocks come first, since there may be too many jobs to take them all.
        for index in self.reader.recording.blocks_in(&span).rev() {
            if jobs >= MOST_HELD_JOBS {
                break;
            }
            if let Some(cached) = previous.remove(&index).or_else(|| self.read_piece(index)) {
                jobs += cached.jobs;
                self.pieces.insert(index, cached);
            }
        }
        self.pieces.values().map(|cached| cached.piece.clone()).collect()
    }

    /// Returns `None` if the block is damaged.
    fn read_piece(&self, index: usize) -> Option<CachedPiece> {
        let timeline = ResolvedTimeline::new(self.reader.recording.block(index)?, &self.filter);
        let jobs = timeline.jobs().len();
        Some(CachedPiece { piece: Arc::new(TimelinePiece::of(timeline)), jobs })
    }
}

fn unix_ns(snapshot: &Snapshot) -> Option<u64> {
    let since_epoch = snapshot.time?.duration_since(UNIX_EPOCH).ok()?;
    Some(since_epoch.as_nanos() as u64)
}
