//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use otop::model::Filter;
use otop::source::Options;

use crate::{doctor, list};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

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
    /// Say what works on this machine, what does not, and the fix
    Doctor(doctor::Args),
}

#[derive(Args)]
pub struct Shared {
    /// Time between snapshots: 500ms, 2s, 1m, or seconds
    #[arg(long, global = true, default_value = "1s", value_name = "DURATION", value_parser = interval)]
    pub interval: Duration,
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
    /// Leave NVIDIA's library alone
    #[arg(long, global = true)]
    no_nvml: bool,
    /// Read processes from another tree than /proc
    #[arg(long, global = true, value_name = "DIR", value_parser = folder)]
    procfs: Option<PathBuf>,
    /// Read devices from another tree than /sys
    #[arg(long, global = true, value_name = "DIR", value_parser = folder)]
    sysfs: Option<PathBuf>,
}

impl Shared {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.ebpf = !self.no_ebpf;
        options.nvml = !self.no_nvml;
        options.procfs = self.procfs.clone().unwrap_or(options.procfs);
        options.sysfs = self.sysfs.clone().unwrap_or(options.sysfs);
        options
    }

    pub fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.devices = self.device.iter().map(|id| id.trim().to_owned()).collect();
        filter.pids = self.pid.clone();
        filter.uids = self.user.clone();
        filter
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    parsed.ok_or_else(|| "expected a duration such as 500ms, 2s or 1m".to_owned())
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|interval| (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(interval))
        .ok_or_else(|| "expected an interval from 10ms to 24h".to_owned())
}

fn user(text: &str) -> Result<u32, String> {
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
