//! The options of `otop gpus`, which include those that scripts pass to `nvidia-smi`.

use std::time::Duration;

use clap::ValueEnum;

use crate::cli::args::{SharedArgs, exit_for_wrong_usage, interval};
use crate::cli::look::ColorArg;
use crate::export::Format;
use crate::export::query::{Query, Rows, Style};

const ENDLESS: u64 = u64::MAX;
/// `nvidia-smi --loop` waits this long if it is given no time.
const DEFAULT_LOOP: &str = "5";

#[derive(clap::Args)]
#[group(id = "gpus")]
pub struct Args {
    /// Print these fields of each GPU, by otop's names or by nvidia-smi's
    #[arg(long, value_name = "FIELDS", group = "fields")]
    query: Option<String>,
    /// Print these fields of each GPU, as nvidia-smi would
    #[arg(long, value_name = "FIELDS", group = "fields")]
    query_gpu: Option<String>,
    /// Print these fields of each process that computes, as nvidia-smi would
    #[arg(long, value_name = "FIELDS", group = "fields")]
    query_compute_apps: Option<String>,
    /// List the fields that can be asked for
    #[arg(long, group = "fields", alias = "help-query-gpu", alias = "help-query-compute-apps")]
    pub help_query: bool,
    /// One format, and after a comma noheader or nounits [default: table, or csv as nvidia-smi]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    format: Vec<FormatWord>,
    /// How many times to print, once each --interval; 0 goes on until stopped [default: 1]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Print at once, and then again after each such time, until stopped
    #[arg(
        long = "loop",
        short = 'l',
        value_name = "SECONDS",
        value_parser = interval,
        num_args = 0..=1,
        default_missing_value = DEFAULT_LOOP
    )]
    loop_time: Option<Duration>,
    /// The same as --loop, in milliseconds
    #[arg(long, value_name = "MS", value_parser = milliseconds, conflicts_with = "loop_time")]
    loop_ms: Option<Duration>,
    #[command(flatten)]
    pub color: ColorArg,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "lower")]
enum FormatWord {
    Table,
    Json,
    Csv,
    NoHeader,
    NoUnits,
}

/// What to print of each snapshot.
pub enum Output {
    Glance,
    /// All that is known of each device.
    Json,
    Query(Query, Style),
}

impl Args {
    /// Wrong usage ends otop.
    pub fn output(&self) -> Output {
        let has = |word| self.format.contains(&word);
        let formats = [
            (FormatWord::Table, Format::Table),
            (FormatWord::Json, Format::Json),
            (FormatWord::Csv, Format::Csv),
        ];
        let mut named = formats.into_iter().filter(|(word, _)| has(*word));
        let format = named.next().map(|(_, format)| format);
        if named.next().is_some() {
            exit_for_wrong_usage("--format takes only one of table, json and csv");
        }

        let query = match (self.query(has(FormatWord::NoUnits)), format) {
            (Some(Ok(query)), _) => query,
            (Some(Err(cause)), _) => exit_for_wrong_usage(&cause),
            (None, Some(Format::Csv)) => Query::usual(),
            (None, _) if has(FormatWord::NoHeader) || has(FormatWord::NoUnits) => {
                exit_for_wrong_usage("noheader and nounits need fields: name them with --query")
            }
            (None, Some(Format::Json)) => return Output::Json,
            (None, _) => return Output::Glance,
        };
        let default_format = if query.is_nvidia_smis() { Format::Csv } else { Format::Table };
        let style = Style {
            format: format.unwrap_or(default_format),
            has_header: !has(FormatWord::NoHeader),
            has_units: !has(FormatWord::NoUnits),
        };
        Output::Query(query, style)
    }

    /// `nounits` is only nvidia-smi's word, so it shows which of the two tools a script expects.
    fn query(&self, has_nounits: bool) -> Option<Result<Query, String>> {
        if let Some(fields) = &self.query_gpu {
            return Some(Query::as_nvidia_smi(fields, Rows::Gpus));
        }
        if let Some(fields) = &self.query_compute_apps {
            return Some(Query::as_nvidia_smi(fields, Rows::ComputeApps));
        }
        Some(Query::by_its_names(self.query.as_ref()?, has_nounits))
    }

    pub fn count(&self) -> u64 {
        match self.count {
            None if self.loop_time().is_none() => 1,
            None | Some(0) => ENDLESS,
            Some(count) => count,
        }
    }

    pub fn interval(&self, shared: &SharedArgs) -> Duration {
        self.loop_time().unwrap_or(shared.interval())
    }

    /// Someone who names an interval wants every figure to be measured over that long.
    pub fn starts_at_once(&self, shared: &SharedArgs) -> bool {
        shared.interval.is_none() || self.loop_time().is_some()
    }

    fn loop_time(&self) -> Option<Duration> {
        self.loop_time.or(self.loop_ms)
    }
}

fn milliseconds(text: &str) -> Result<Duration, String> {
    let number: u32 = text.parse().map_err(|_| "expected a whole number of milliseconds")?;
    interval(&format!("{number}ms"))
}
