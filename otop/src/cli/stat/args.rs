//! The options of `otop stat`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use regex_lite::Regex;

use super::patterns::{DEFAULT_PHASE, Patterns, parse_number};
use crate::cli::args::{FormatArg, SharedArgs, duration, positive_duration};

#[derive(clap::Args)]
#[command(
    override_usage = "otop stat [OPTIONS] -- <COMMAND>...\n       otop stat [OPTIONS] --pid <PID>"
)]
pub struct Args {
    /// JSON is one object. CSV has one row for each figure
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub format: FormatArg,
    /// Write the report to this file; - means stdout [default: stderr]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
    /// Start a phase at each line of output that matches. The first group is its name [default: __NAME__]
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    phase_pattern: Option<Regex>,
    /// Do not look for phases. The command's output is then read only for --units
    #[arg(long, conflicts_with = "phase_pattern")]
    no_phases: bool,
    /// Measure idle power for this long before and after, and report the energy above it
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub baseline: Option<Duration>,
    /// Call the net energy unreliable if the two baselines differ by more than this
    #[arg(long, value_name = "WATTS", default_value = "0.2", value_parser = watts)]
    pub baseline_limit: f64,
    /// Report speed and joules per unit of work. Give the number of units, a pattern whose matching
    /// lines are counted, or a pattern whose group finds numbers, which are added up
    #[arg(long, value_name = "N|REGEX", value_parser = units)]
    pub units: Option<Units>,
    /// Time each CUDA kernel and copy of the command, and list the top ones. This needs no root
    #[arg(long)]
    pub kernels: bool,
    /// Run the command this many times, and report the mean and the spread
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000))]
    pub repeat: u32,
    /// With --pid: stop after this long [default: when the job ends, or at Ctrl-C]
    #[arg(long, value_parser = positive_duration, conflicts_with = "command")]
    pub duration: Option<Duration>,
    /// With --pid: look for phases and units in the lines that the job adds to this file
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub log: Option<PathBuf>,
    /// The command to run and measure
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

/// The amount of work that the command did, for the figure of joules per unit.
#[derive(Clone)]
pub enum Units {
    Given(f64),
    /// This pattern finds them in the command's output.
    Found(Regex),
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| format!("expected a regular expression: {error}"))
}

fn watts(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_end_matches(['W', 'w']).trim_end().parse() {
        Ok(watts) if watts >= 0.0 => Ok(watts),
        _ => Err("expected watts, such as 0.5"),
    }
}

fn units(text: &str) -> Result<Units, String> {
    if let Some(count) = parse_number(text).filter(|&count| count > 0.0) {
        return Ok(Units::Given(count));
    }
    // Taken as a pattern, a mistyped number such as `1,5` or `10k` would count the wrong thing.
    if pattern(r"^[-+\d.,_ ]*$|^[\d.,_]+[kKmMgG]$")?.is_match(text) {
        let forms = r"a number above 0, or a pattern such as 'step \d+' or 'tokens: (\d+)'";
        return Err(format!("expected {forms}"));
    }
    pattern(text).map(Units::Found)
}

impl Args {
    /// Says what is wrong with the choice between a command and a running job, if anything is.
    pub fn conflict(&self, shared: &SharedArgs) -> Option<&'static str> {
        if !self.command.is_empty() {
            return shared.picks_processes().then_some(
                "stat measures its command: leave out --pid and --user, or leave out the command \
                 to measure a running job",
            );
        }
        let needs_output =
            self.phase_pattern.is_some() || matches!(self.units, Some(Units::Found(_)));
        if shared.pids().is_empty() {
            Some("give a command, as in `otop stat -- python train.py`, or a running job's --pid")
        } else if shared.picks_users() {
            Some("stat measures the processes of --pid: leave out --user")
        } else if self.baseline.is_some() {
            Some("a running job leaves no idle time to measure: leave out --baseline")
        } else if self.kernels || self.repeat > 1 {
            Some("--kernels and --repeat work only on a command that otop starts")
        } else if needs_output && self.log.is_none() {
            Some("otop does not see a running job's output: name the file it goes to with --log")
        } else {
            None
        }
    }

    pub fn given_units(&self) -> Option<f64> {
        match self.units {
            Some(Units::Given(count)) => Some(count),
            _ => None,
        }
    }

    /// Returns `None` if there is nothing to look for in the command's output.
    pub fn patterns(&self) -> Option<Patterns> {
        let mut patterns = Patterns::default();
        if !self.no_phases {
            patterns.phase = self.phase_pattern.clone().or_else(|| Regex::new(DEFAULT_PHASE).ok());
        }
        if let Some(Units::Found(pattern)) = &self.units {
            patterns.units = Some(pattern.clone());
        }
        if patterns.phase.is_none() && patterns.units.is_none() {
            return None;
        }
        Some(patterns)
    }
}
