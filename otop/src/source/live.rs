//! The sampling loop. Every command that watches the machine gets its samples from here.
//!
//! The loop has a thread of its own, so that the kernel's buffer is emptied on time
//! whatever the reader of the samples is doing.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::mpsc;

use super::{COLLECT_EVERY, Machine, Options, Tasks, monotonic_ns};
use crate::sample::Sample;

/// A running sampling loop. It sends a sample at once and then one each interval,
/// until it is stopped or dropped.
pub(crate) struct Watch {
    samples: mpsc::Receiver<Sample>,
    pub remote: Remote,
    thread: Option<JoinHandle<()>>,
}

/// Steers a running watch.
#[derive(Clone)]
pub struct Remote {
    requests: Sender<Request>,
}

enum Request {
    Sample,
    TraceJobs(bool),
    ListTasks(Tasks),
    MeasureEveryLoad,
    StopAfter(Duration),
}

impl Watch {
    pub fn start(options: Options, interval: Duration) -> Self {
        let (sample_sender, samples) = mpsc::channel(1);
        let (request_sender, requests) = channel();
        let remote = Remote { requests: request_sender };
        // The loop waits on the channel of requests, so that must stay open without a caller.
        let spare_remote = remote.clone();
        let thread = std::thread::spawn(move || {
            sample_until_stopped(&options, interval, &requests, &sample_sender);
            drop(spare_remote);
        });
        Self { samples, remote, thread: Some(thread) }
    }

    /// Returns `None` after the last sample of a watch that was told to stop.
    pub async fn next(&mut self) -> Result<Option<Sample>> {
        let sample = self.samples.recv().await;
        if sample.is_none()
            && let Some(thread) = self.thread.take()
        {
            ensure!(thread.join().is_ok(), "sampling stopped");
        }
        Ok(sample)
    }
}

/// Sends a sample at once and then one each interval, until the receiver is dropped.
pub fn watch(options: Options, interval: Duration) -> mpsc::Receiver<Sample> {
    Watch::start(options, interval).samples
}

/// Does the same as [`watch`], and also returns a way to steer it.
pub fn watch_steered(options: Options, interval: Duration) -> (mpsc::Receiver<Sample>, Remote) {
    let watch = Watch::start(options, interval);
    (watch.samples, watch.remote)
}

impl Remote {
    /// Ends the current interval at once.
    pub fn sample_now(&self) {
        self.send(Request::Sample);
    }

    /// See [`Machine::list_tasks`].
    pub fn list_tasks(&self, wanted: Tasks) {
        self.send(Request::ListTasks(wanted));
    }

    /// See [`Machine::trace_jobs`].
    pub fn trace_jobs(&self, wanted: bool) {
        self.send(Request::TraceJobs(wanted));
    }

    /// See [`Machine::measure_every_load`].
    pub(crate) fn measure_every_load(&self) {
        self.send(Request::MeasureEveryLoad);
    }

    /// Has the watch take its last sample this long after its first one.
    pub(crate) fn stop_after(&self, length: Duration) {
        self.send(Request::StopAfter(length));
    }

    /// Has the watch take its last sample now.
    pub(crate) fn stop(&self) {
        self.stop_after(Duration::ZERO);
    }

    fn send(&self, request: Request) {
        // A watch that has ended needs no steering.
        let _ = self.requests.send(request);
    }
}

fn sample_until_stopped(
    options: &Options,
    interval: Duration,
    requests: &Receiver<Request>,
    samples: &mpsc::Sender<Sample>,
) {
    let mut machine = Machine::open(options);
    let first = machine.sample();
    log::info!("sampling has started");
    let age = Duration::from_nanos(monotonic_ns().saturating_sub(first.monotonic_ns));
    let mut schedule = Schedule::new(Instant::now() - age, interval);
    if samples.blocking_send(first).is_err() {
        return;
    }
    loop {
        schedule.advance(Instant::now());
        wait_for_next_sample(&mut machine, &mut schedule, requests);
        let is_last = schedule.is_over(Instant::now());
        if samples.blocking_send(machine.sample()).is_err() || is_last {
            return;
        }
    }
}

/// Empties the kernel's buffer and obeys requests meanwhile.
fn wait_for_next_sample(
    machine: &mut Machine,
    schedule: &mut Schedule,
    requests: &Receiver<Request>,
) {
    loop {
        let mut timeout = schedule.next().saturating_duration_since(Instant::now());
        if machine.needs_tending() {
            timeout = timeout.min(COLLECT_EVERY);
        }
        match requests.recv_timeout(timeout) {
            Ok(Request::Sample) => return,
            Ok(Request::ListTasks(wanted)) => return machine.list_tasks(wanted),
            Ok(Request::TraceJobs(wanted)) => return machine.trace_jobs(wanted),
            Ok(Request::MeasureEveryLoad) => machine.measure_every_load(),
            Ok(Request::StopAfter(length)) => schedule.stop_after(length),
            Err(_) => {
                let holds_too_much = machine.collect_events();
                if holds_too_much || Instant::now() >= schedule.next() {
                    return;
                }
            }
        }
    }
}

/// When samples are due. A sample that is taken early does not move the later ones.
struct Schedule {
    start: Instant,
    interval: Duration,
    due: Instant,
    end: Option<Instant>,
}

impl Schedule {
    fn new(start: Instant, interval: Duration) -> Self {
        Self { start, interval, due: start, end: None }
    }

    fn advance(&mut self, now: Instant) {
        if self.due > now {
            return;
        }
        self.due += self.interval;
        if self.due <= now {
            // After a stall, one long interval is better than a burst of empty ones.
            self.due = now + self.interval;
        }
    }

    fn stop_after(&mut self, length: Duration) {
        // A length that overflows the clock means never.
        self.end = self.start.checked_add(length);
    }

    fn next(&self) -> Instant {
        match self.end {
            Some(end) => self.due.min(end),
            None => self.due,
        }
    }

    fn is_over(&self, now: Instant) -> bool {
        self.end.is_some_and(|end| end <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_its_beat_through_early_samples_and_stalls() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let mut schedule = Schedule::new(start, Duration::from_secs(1));
        let mut next_after = |ms| {
            schedule.advance(at(ms));
            schedule.next()
        };
        assert_eq!(next_after(20), at(1_000));
        assert_eq!(next_after(400), at(1_000), "an early sample");
        assert_eq!(next_after(1_030), at(2_000), "a slow sample");
        assert_eq!(next_after(5_500), at(6_500), "a stall");
    }

    #[test]
    fn a_whole_number_of_intervals_leaves_no_sliver_at_the_end() {
        let start = Instant::now();
        let mut schedule = Schedule::new(start, Duration::from_millis(300));
        schedule.stop_after(Duration::from_millis(900));
        let mut now = start;
        let mut times_ms = Vec::new();
        while !schedule.is_over(now) {
            schedule.advance(now);
            now = schedule.next();
            times_ms.push((now - start).as_millis());
        }
        assert_eq!(times_ms, [300, 600, 900]);
    }
}
