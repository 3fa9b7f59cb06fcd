//! `otop replay`.

use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::playback::{DEMO, Reader, Recording};
use crate::tui::feed::play;
use anyhow::{Context, Result, ensure};
use tokio::sync::{mpsc, oneshot};

use crate::cli::args::Shared;

/// A short trace is cut finer than a second, so that there is something to watch.
const FEWEST_SLICES: u64 = 10;
const SLICE_MS: [u64; 3] = [1_000, 100, 10];

#[derive(clap::Args)]
pub struct Args {
    /// A recording or its folder, a trace-cmd file or ftrace text
    #[arg(required_unless_present = "demo")]
    file: Option<PathBuf>,
    /// Play a built-in recording of the test GPU
    #[arg(long, conflicts_with = "file")]
    demo: bool,
}

pub fn open(path: &Path) -> Result<Recording> {
    Recording::open(path).with_context(|| format!("cannot read {}", path.display()))
}

pub async fn run(shared: &Shared, args: Args) -> Result<()> {
    let config = crate::cli::config::Config::load(shared)?;
    let (controls, requests) = std::sync::mpsc::channel();
    let ((updates, frames), (opened, is_open)) = (mpsc::channel(1), oneshot::channel());
    let (interval, filter) = (shared.interval, shared.filter());
    // Reading has a thread of its own, so that no seek delays a key.
    std::thread::spawn(move || {
        let (recording, title) = match &args.file {
            Some(path) => {
                (open(path), path.file_name().unwrap_or(path.as_os_str()).display().to_string())
            }
            None => (Recording::from_bytes(DEMO).map_err(Into::into), "DEMO of a test GPU".into()),
        };
        let recording = match recording {
            Ok(recording) => recording,
            Err(error) => return drop(opened.send(Err(error))),
        };
        let _ = opened.send(Ok(()));
        let length_ms = recording.span().count() as u64 / 1_000_000;
        let fitting_ms =
            SLICE_MS.into_iter().find(|ms| length_ms / ms >= FEWEST_SLICES).unwrap_or(1);
        let interval = interval.unwrap_or(Duration::from_millis(fitting_ms));
        play(Reader::new(recording), interval, title, filter, &requests, |update| {
            updates.blocking_send(update).is_ok()
        });
    });
    is_open.await??;
    ensure!(stdout().is_terminal(), "replay needs a terminal: `otop list --from FILE` needs none");
    crate::cli::top::show(shared, &config, frames, |control| _ = controls.send(control)).await
}
