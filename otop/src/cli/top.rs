//! `otop`: the live view, and what it shares with a replay.

use std::io::{IsTerminal, stdout};

use crate::source::send_signal;
use crate::tui::{App, Control, Update, feed};
use anyhow::{Context, Result};
use tokio::sync::mpsc::{Receiver, channel, unbounded_channel};

use crate::cli::args::Shared;
use crate::cli::config::Config;
use crate::cli::{list, live, sudo_user};

pub async fn run(shared: &Shared) -> Result<()> {
    if !stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return list::run(shared, &list::Args::ONE_TABLE).await;
    }
    let config = Config::load(shared)?;
    let interval = shared.interval.or(config.settings.interval).unwrap_or(shared.interval());
    let ((controls, requests), (sender, updates)) = (unbounded_channel(), channel(1));
    let feed = feed::follow(
        shared.options(),
        interval,
        (shared.filter(), live::narrow),
        sudo_user::sudo_user(),
        requests,
        sender,
    );
    // The feed has a thread of its own, so that no source delays a key.
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    std::thread::spawn(move || runtime.block_on(feed));
    show(shared, &config, updates, |control| _ = controls.send(control)).await
}

pub async fn show(
    shared: &Shared,
    config: &Config,
    updates: Receiver<Update>,
    tell_feed: impl Fn(Control),
) -> Result<()> {
    let obey = |control| match control {
        Control::SaveSettings(settings) => {
            Some(config.save(&settings).unwrap_or_else(|error| format!("{error:#}")))
        }
        Control::Signal(id, signal) => {
            Some(match send_signal(&shared.options().procfs, id, signal) {
                Ok(()) => format!("sent the signal to {}", id.pid),
                Err(cause) => format!("cannot signal {}: {cause}", id.pid),
            })
        }
        control => {
            tell_feed(control);
            None
        }
    };
    let shown = crate::tui::run(App::new(config.settings.clone()), updates, obey).await;
    shown.context("cannot use the terminal (`otop list` needs none)")
}
