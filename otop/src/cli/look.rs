//! Finds out how wide standard output is, and whether it should have colour.

use std::env;
use std::io::stdout;

use anstream::{AutoStream, ColorChoice};
use rustix::termios::tcgetwinsize;

use super::args::SharedArgs;
use super::config::locale_lacks_unicode;
use crate::text::paint::Look;

#[derive(clap::Args)]
pub struct ColorArg {
    /// Use colour even in a pipe, as for `watch -c`. NO_COLOR and CLICOLOR_FORCE work too
    #[arg(
        long,
        value_name = "WHEN",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "always"
    )]
    color: Option<clap::ColorChoice>,
}

impl ColorArg {
    pub const AUTO: Self = Self { color: None };

    /// Call this anew for each table, since a terminal's size can change.
    pub fn look(&self, shared: &SharedArgs) -> Look {
        let has_colour = match self.color {
            _ if shared.view.no_color => false,
            Some(clap::ColorChoice::Always) => true,
            Some(clap::ColorChoice::Never) => false,
            Some(clap::ColorChoice::Auto) | None => {
                AutoStream::choice(&stdout()) != ColorChoice::Never
            }
        };
        Look {
            width: width(),
            has_colour,
            has_unicode: !shared.view.ascii && !locale_lacks_unicode(),
        }
    }
}

/// `watch` gives its command a pipe, and tells it the width in `COLUMNS`.
fn width() -> Option<usize> {
    let width = match tcgetwinsize(stdout()) {
        Ok(size) if size.ws_col > 0 => size.ws_col,
        _ => env::var("COLUMNS").ok()?.parse().ok()?,
    };
    (width > 0).then_some(width.into())
}
