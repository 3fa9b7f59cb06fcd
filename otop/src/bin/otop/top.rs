//! `otop`: the live view.

use std::io::{IsTerminal, stdout};

use anyhow::{Context, Result};
use futures_util::StreamExt;

use crate::args::Shared;
use crate::{list, live};

pub async fn run(shared: &Shared) -> Result<()> {
    if !stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return list::run(shared, &list::Args::ONE_TABLE).await;
    }
    let shown = otop::tui::run(live::snapshots(shared).map(Into::into), None).await;
    shown.context("cannot use the terminal (`otop list` needs none)")
}
