//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::Filter;
use crate::source::Options;
pub use crate::text::parse::{parse_duration as duration, parse_interval as interval};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::cli::{busy, doctor, export, list, mark, record, replay, serve, stat, why};

/// Shows who uses the GPU. Without a command: the live view, or a plain table
/// when the output is no terminal.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print snapshots of devices and processes
    List(list::Args),
    /// Say which process makes which other one wait
    Why(why::Args),
    /// Write every job and all readings to a file
    Record(record::Args),
    /// Show a recording or a trace in the live view
    Replay(replay::Args),
    /// Put a note into every running recording
    Mark(mark::Args),
    /// Turn a recording or a trace into Perfetto's format, JSON or CSV
    Export(export::Args),
    /// Run a command, and report its GPU time, memory and energy
    Stat(stat::Args),
    /// Say how busy the GPU is with other people's work, or wait until it is free
    Busy(busy::Args),
    /// Serve metrics for Prometheus
    Serve(serve::Args),
    /// Say what works on this machine, what does not, and the fix
    Doctor(doctor::Args),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Report {
    #[default]
    Table,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

impl From<Format> for crate::export::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Json => Self::Json,
            Format::Csv => Self::Csv,
        }
    }
}

#[derive(Args)]
pub struct Shared {
    /// Time between snapshots: 500ms, 2s, 1m, or seconds [default: 1s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = interval)]
    pub interval: Option<Duration>,
    /// Only these devices, by id (0000:03:00.0), UUID or driver
    #[arg(long, global = true, value_delimiter = ',', value_name = "ID")]
    device: Vec<String>,
    /// Only these processes
    #[arg(long, short, global = true, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these users' processes, by name or uid
    #[arg(long, short, global = true, value_delimiter = ',', value_parser = user)]
    user: Vec<u32>,
    /// Use only the sources that need no privileges
    #[arg(long, global = true)]
    no_ebpf: bool,
    /// Count calls into CUDA and HIP; costs the calling programs a microsecond or two each
    #[arg(long, global = true, visible_alias = "hip", conflicts_with = "no_ebpf")]
    cuda: bool,
    /// Leave NVIDIA's library alone
    #[arg(long, global = true)]
    no_nvml: bool,
    /// Read processes from another tree than /proc
    #[arg(long, global = true, value_name = "DIR", value_parser = folder)]
    procfs: Option<PathBuf>,
    /// Read devices from another tree than /sys
    #[arg(long, global = true, value_name = "DIR", value_parser = folder)]
    sysfs: Option<PathBuf>,
    #[command(flatten)]
    pub look: Look,
}

/// For the live view and replays.
#[derive(Args)]
#[command(next_help_heading = "View")]
pub struct Look {
    /// Offer no way to signal processes
    #[arg(long, global = true)]
    pub readonly: bool,
    /// Draw without colour, as with NO_COLOR
    #[arg(long, short = 'C', global = true)]
    pub no_color: bool,
    /// Draw with ASCII only
    #[arg(long, short = 'U', global = true)]
    pub ascii: bool,
    /// The settings file [default: ~/.config/otop/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Shared {
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(1))
    }

    pub fn is_filtered(&self) -> bool {
        !self.device.is_empty() || self.picks_processes()
    }

    pub fn picks_processes(&self) -> bool {
        !(self.pid.is_empty() && self.user.is_empty())
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.ebpf = !self.no_ebpf;
        options.nvml = !self.no_nvml;
        options.cuda = self.cuda;
        options.procfs = self.procfs.clone().unwrap_or(options.procfs);
        options.sysfs = self.sysfs.clone().unwrap_or(options.sysfs);
        options
    }

    pub fn filter(&self) -> Filter {
        Filter {
            devices: self.device.iter().map(|id| id.trim().to_owned()).collect(),
            pids: self.pid.clone(),
            uids: self.user.clone(),
        }
    }
}

/// Bytes, or `64K`, `500MB`, `1.5GiB`: all in powers of 1024.
pub fn size<const LEAST: u64, const MOST: u64>(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|&known| known == unit.trim_end_matches('B').trim_end_matches('I'));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| (number * 1024f64.powi(power as i32)) as u64);
    match bytes {
        None => Err("expected a size such as 64K, 500M or 2G".into()),
        Some(bytes) if bytes < LEAST => {
            Err(format!("expected {} or more", crate::text::bytes(LEAST)))
        }
        Some(bytes) if bytes > MOST => {
            Err(format!("expected {} or less", crate::text::bytes(MOST)))
        }
        Some(bytes) => Ok(bytes),
    }
}

pub fn user(text: &str) -> Result<u32, String> {
    let by_name = uzers::get_user_by_name(text).map(|user| user.uid());
    by_name
        .or(text.parse().ok())
        .ok_or_else(|| "no such user: give a login name or a uid".to_owned())
}

fn folder(text: &str) -> Result<PathBuf, String> {
    match std::fs::read_dir(text) {
        Ok(_) => Ok(text.into()),
        Err(error) => Err(format!("expected a folder that can be read: {error}")),
    }
}
