//! Sampling the machine on a timer, away from whoever shows the result.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::{Machine, Options};
use crate::sample::Sample;

/// Sends a sample at once and then one an interval, until the receiver is
/// dropped. Must be called within a tokio runtime.
pub fn watch(options: Options, interval: Duration) -> mpsc::Receiver<Sample> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(run(options, interval, sender));
    receiver
}

async fn run(options: Options, interval: Duration, sender: mpsc::Sender<Sample>) -> Option<()> {
    let mut machine = spawn_blocking(move || Machine::open(&options)).await.ok()?;
    let mut due = Instant::now();
    loop {
        let sample;
        (sample, machine) = spawn_blocking(move || (machine.sample(), machine)).await.ok()?;
        sender.send(sample).await.ok()?;
        due += interval;
        // After a stall, one long interval is better than a burst of empty ones.
        if due < Instant::now() {
            due = Instant::now() + interval;
        }
        sleep_until(due).await;
    }
}
