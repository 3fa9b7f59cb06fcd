//! Waiting for any of several signals.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// Once this exists, its signals no longer end the process, and each is kept until it is read.
pub struct Signals {
    listeners: Vec<(Signal, unix::Signal)>,
}

impl Signals {
    pub fn listen(wanted: &[Signal]) -> io::Result<Self> {
        let mut listeners = Vec::new();
        for &signal in wanted {
            listeners.push((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        }
        if wanted.contains(&Signal::CHILD) {
            unblock_sigchld();
        }
        Ok(Self { listeners })
    }

    /// If several have come, they are returned in the order that [`listen`](Self::listen) got.
    pub async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            for (signal, listener) in &mut self.listeners {
                if listener.poll_recv(context).is_ready() {
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// otop inherits the set of blocked signals from whatever started it. With SIGCHLD in that set,
/// it would never learn that its command has ended.
fn unblock_sigchld() {
    // SAFETY: the set is initialised before it is read, and the old mask is not asked for.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGCHLD);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const set, std::ptr::null_mut());
    }
}
