//! A thread for calls into a driver, which may be slow or never return.
//!
//! The sampling thread calls [`Worker::ask`] early in a tick and [`Worker::answer`] late in the
//! tick, so that all workers run at the same time. A request stays open until its answer is taken,
//! which may be several ticks later. A worker has at most one open request.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

/// A tick waits for an answer until this long after the request. A later tick takes an answer that
/// comes after that.
const PATIENCE: Duration = Duration::from_millis(200);
/// A worker counts as stuck once its request has been open for this long.
const STUCK_AFTER: Duration = Duration::from_secs(3);

/// A handle on a thread that gives answers of type `A`. Dropping the handle makes the thread end,
/// but does not wait for that.
pub struct Worker<A> {
    requests: Sender<()>,
    answers: Receiver<A>,
    /// When the open request was made, or `None` if no request is open.
    asked_at: Option<Instant>,
    /// Whether the thread has ever answered.
    has_answered: bool,
}

/// The worker thread's side of the two channels.
pub struct Port<A> {
    requests: Receiver<()>,
    answers: Sender<A>,
}

/// The outcome of waiting for a worker.
pub enum Answer<A> {
    Fresh(A),
    /// There is no answer yet, or nothing was asked. The previous answer is still good enough.
    Late,
    /// The thread has not answered for seconds, or has died. The previous answer is out of date.
    Stuck,
}

impl<A> Port<A> {
    /// Calls `answer` once for each request, until the [`Worker`] is dropped.
    pub fn serve(self, mut answer: impl FnMut() -> A) {
        while self.requests.recv().is_ok() {
            if self.answers.send(answer()).is_err() {
                break;
            }
        }
    }
}

impl<A: Send + 'static> Worker<A> {
    /// Starts a thread that runs `work`, which prepares what it needs and calls [`Port::serve`].
    pub fn spawn(name: &str, work: impl FnOnce(Port<A>) + Send + 'static) -> Self {
        let (request_sender, request_receiver) = channel();
        let (answer_sender, answer_receiver) = channel();
        let port = Port { requests: request_receiver, answers: answer_sender };
        // A thread that cannot start never answers, and so counts as stuck.
        let _ = thread::Builder::new().name(name.into()).spawn(move || work(port));
        Self {
            requests: request_sender,
            answers: answer_receiver,
            asked_at: None,
            has_answered: false,
        }
    }

    /// Makes a request, unless the previous one is still open.
    pub fn ask(&mut self) {
        if self.asked_at.is_none() {
            self.asked_at = Some(Instant::now());
            let _ = self.requests.send(());
        }
    }

    /// Waits for the answer to the open request. The time limit counts from the request, so waiting
    /// for several workers in a row takes no longer than waiting for the slowest.
    pub fn answer(&mut self) -> Answer<A> {
        // The first answer gets more time, because there is nothing to show without it.
        let patience = if self.has_answered { PATIENCE } else { STUCK_AFTER };
        self.answer_within(patience)
    }

    /// Takes the answer to the open request if it is there, and does not wait.
    pub fn poll(&mut self) -> Answer<A> {
        self.answer_within(Duration::ZERO)
    }

    /// Waits for the answer until the request has been open for this long.
    pub fn answer_within(&mut self, patience: Duration) -> Answer<A> {
        let Some(asked_at) = self.asked_at else { return Answer::Late };
        match self.answers.recv_timeout(patience.saturating_sub(asked_at.elapsed())) {
            Ok(answer) => {
                self.asked_at = None;
                self.has_answered = true;
                Answer::Fresh(answer)
            }
            Err(RecvTimeoutError::Timeout) if asked_at.elapsed() < STUCK_AFTER => Answer::Late,
            Err(_) => Answer::Stuck,
        }
    }
}
