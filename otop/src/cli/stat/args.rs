//! The options of `otop stat`, and what they look for in the command's output.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::model::stat::Instant;
use regex_lite::Regex;

use crate::cli::args::{Format, duration};

/// In any case on a line of its own, or in capitals anywhere: Python is full of `__init__`.
const PHASE: &str = r"^\s*__(\S+)__$|__([A-Z0-9][A-Z0-9_]*)__";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub format: Format,
    /// Write the report to this file, or with - to stdout [default: stderr]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
    /// A line of output that matches starts a phase, named by the first group [default: __NAME__]
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    phase_pattern: Option<Regex>,
    /// Leave the command's output alone, unless --units is a pattern
    #[arg(long, conflicts_with = "phase_pattern")]
    no_phases: bool,
    /// Measure idle power for this long before and after, and give net energy
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub baseline: Option<Duration>,
    /// Net energy is unreliable if the two baselines differ by more
    #[arg(long, value_name = "WATTS", default_value = "0.2", value_parser = watts)]
    pub baseline_limit: f64,
    /// Give joules per unit: a number, or a pattern whose group finds numbers to add up in the output
    #[arg(long, value_name = "N|REGEX", value_parser = units)]
    pub units: Option<Units>,
    /// Run it this many times, and give mean and spread
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000))]
    pub repeat: u32,
    /// The command, after --
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone)]
pub enum Units {
    Given(f64),
    Found(Regex),
}

#[derive(Clone)]
pub struct Patterns {
    phase: Option<Regex>,
    units: Option<Regex>,
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| format!("expected a regular expression: {error}"))
}

fn watts(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches(['W', 'w']).trim_end().parse().ok();
    number.filter(|&watts: &f64| watts >= 0.0).ok_or("expected watts, such as 0.5")
}

/// Also with separators between thousands.
fn number(text: &str) -> Option<f64> {
    let is_grouped = text
        .split(',')
        .skip(1)
        .all(|group| group.split('.').next().is_some_and(|digits| digits.len() == 3));
    text.trim()
        .replace([',', '_'], "")
        .parse()
        .ok()
        .filter(|number: &f64| is_grouped && number.is_finite())
}

fn units(text: &str) -> Result<Units, String> {
    match number(text) {
        Some(count) if count > 0.0 => Ok(Units::Given(count)),
        None if pattern(text)?.captures_len() > 1 => pattern(text).map(Units::Found),
        _ => {
            Err(r"expected a number above 0, or a pattern with a group such as 'tokens: (\d+)'"
                .into())
        }
    }
}

impl Args {
    pub fn given_units(&self) -> Option<f64> {
        if let Some(Units::Given(count)) = self.units { Some(count) } else { None }
    }

    /// `None` if the output need not be read.
    pub fn patterns(&self) -> Option<Patterns> {
        let phase = self
            .phase_pattern
            .clone()
            .or_else(|| Regex::new(PHASE).ok())
            .filter(|_| !self.no_phases);
        let units = if let Some(Units::Found(pattern)) = &self.units {
            Some(pattern.clone())
        } else {
            None
        };
        (phase.is_some() || units.is_some()).then_some(Patterns { phase, units })
    }
}

impl Patterns {
    pub fn find(&self, line: &str) -> impl Iterator<Item = Instant> {
        let first_group = |pattern: &Regex| {
            // Most lines have no marker, and this is many times faster than the pattern.
            let found = (pattern.as_str() != PHASE || line.contains("__"))
                .then(|| pattern.captures(line))??;
            Some(found.iter().skip(1).flatten().next().or(found.get(0))?.as_str())
        };
        let units = self.units.as_ref().and_then(first_group).and_then(number).map(Instant::Units);
        units.into_iter().chain(
            self.phase.as_ref().and_then(first_group).map(|name| Instant::Phase(name.into())),
        )
    }
}
