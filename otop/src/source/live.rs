//! Sampling the machine on a thread of its own, away from whoever shows the result.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::{COLLECT_EVERY, Machine, Options, Tasks};
use crate::sample::Sample;

enum Request {
    Sample,
    TraceJobs(bool),
    ListTasks(Tasks),
}

/// Steers a running watch.
#[derive(Clone)]
pub struct Remote(Sender<Request>);

impl Remote {
    /// Ends the current interval at once.
    pub fn sample_now(&self) {
        let _ = self.0.send(Request::Sample);
    }

    pub fn list_tasks(&self, wanted: Tasks) {
        let _ = self.0.send(Request::ListTasks(wanted));
    }

    /// See [`Machine::trace_jobs`].
    pub fn trace_jobs(&self, wanted: bool) {
        let _ = self.0.send(Request::TraceJobs(wanted));
    }
}

/// Sends a sample at once and then one an interval, until the receiver is dropped.
pub fn watch(options: Options, interval: Duration) -> mpsc::Receiver<Sample> {
    watch_steered(options, interval).0
}

pub fn watch_steered(options: Options, interval: Duration) -> (mpsc::Receiver<Sample>, Remote) {
    let ((sender, samples), (remote, requests)) = (mpsc::channel(1), channel());
    let kept_open = remote.clone();
    std::thread::spawn(move || {
        run(&options, interval, &requests, |sample| sender.blocking_send(sample).is_ok());
        drop(kept_open);
    });
    (samples, Remote(remote))
}

fn run(
    options: &Options,
    interval: Duration,
    requests: &Receiver<Request>,
    send: impl Fn(Sample) -> bool,
) {
    let mut machine = Machine::open(options);
    let mut due = Instant::now();
    while send(machine.sample()) {
        let now = Instant::now();
        if due <= now {
            // After a stall, one long interval is better than a burst of empty ones.
            due = if due + interval > now { due + interval } else { now + interval };
        }
        loop {
            let left = due.saturating_duration_since(Instant::now());
            match requests.recv_timeout(if machine.needs_tending() {
                left.min(COLLECT_EVERY)
            } else {
                left
            }) {
                Ok(Request::Sample) => break,
                Ok(Request::ListTasks(wanted)) => {
                    machine.list_tasks(wanted);
                    break;
                }
                Ok(Request::TraceJobs(wanted)) => {
                    machine.trace_jobs(wanted);
                    break;
                }
                Err(RecvTimeoutError::Timeout)
                    if !machine.collect_events() && Instant::now() < due => {}
                Err(_) => break,
            }
        }
    }
}
