//! A thread for calls into a driver, which may be slow or never return.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

/// How long a tick waits for an answer. One that takes longer is the next tick's.
const PATIENCE: Duration = Duration::from_millis(200);
const STUCK_AFTER: Duration = Duration::from_secs(3);

/// Dropping it ends the thread, without waiting for that.
pub struct Worker<A> {
    requests: Sender<()>,
    answers: Receiver<A>,
    asked: Option<Instant>,
    has_answered: bool,
}

/// The thread's end.
pub struct Port<A> {
    requests: Receiver<()>,
    answers: Sender<A>,
}

pub enum Answer<A> {
    Fresh(A),
    Late,
    Stuck,
}

impl<A> Port<A> {
    pub fn serve(self, mut answer: impl FnMut() -> A) {
        while self.requests.recv().is_ok() && self.answers.send(answer()).is_ok() {}
    }
}

impl<A: Send + 'static> Worker<A> {
    pub fn spawn(name: &str, work: impl FnOnce(Port<A>) + Send + 'static) -> Self {
        let ((requests, requests_end), (answers_end, answers)) = (channel(), channel());
        let port = Port { requests: requests_end, answers: answers_end };
        // A thread that cannot start never answers, and so counts as stuck.
        let _ = std::thread::Builder::new().name(name.into()).spawn(move || work(port));
        Self { requests, answers, asked: None, has_answered: false }
    }

    /// Does nothing while the previous request is open.
    pub fn ask(&mut self) {
        if self.asked.is_none() {
            self.asked = Some(Instant::now());
            let _ = self.requests.send(());
        }
    }

    /// The first answer is waited for in full: there is nothing to show without it.
    pub fn answer(&mut self) -> Answer<A> {
        let Some(asked) = self.asked else { return Answer::Late };
        let patience = if self.has_answered { PATIENCE } else { STUCK_AFTER };
        match self.answers.recv_timeout(patience.saturating_sub(asked.elapsed())) {
            Ok(answer) => {
                (self.asked, self.has_answered) = (None, true);
                Answer::Fresh(answer)
            }
            Err(RecvTimeoutError::Timeout) if asked.elapsed() < STUCK_AFTER => Answer::Late,
            Err(_) => Answer::Stuck,
        }
    }
}
