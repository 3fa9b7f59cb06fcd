//! The options of `otop record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::cli::args::{duration, size_between, user};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or the folder if --max-size is given
    #[arg(long, short, value_name = "FILE")]
    pub output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
    /// Stop after this long
    #[arg(long, value_parser = duration)]
    pub duration: Option<Duration>,
    /// Hold the last DURATION in memory. Write it only on SIGUSR1, `otop mark`, a GPU
    /// timeout or error report, --on-wait, --on-run or --on-drop, and at the end
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub keep: Option<Duration>,
    /// With --keep: write when a job waits for longer than this
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "keep")]
    pub on_wait: Option<Duration>,
    /// With --keep: write when a job runs for longer than this
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "keep")]
    pub on_run: Option<Duration>,
    /// With --keep: write when a screen has dropped this many frames in one stutter
    #[arg(long, value_name = "N", value_parser = frame_count, requires = "keep")]
    pub on_drop: Option<u64>,
    /// Write to a folder, and delete its oldest files to stay under this size, such as 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = folder_size)]
    pub max_size: Option<u64>,
    /// The size of the kernel's buffer for events, from 4K to 16M
    #[arg(long, value_name = "SIZE", default_value = "4M", value_parser = buffer_size)]
    pub buffer: u64,
    /// Let these users set marks, besides root and whoever started the recording
    #[arg(long, value_name = "USER", value_delimiter = ',', value_parser = user)]
    pub marks_from: Vec<u32>,
    /// Record each CUDA kernel and copy of the command as a job. This needs no root
    #[arg(long, requires = "command")]
    pub kernels: bool,
    /// Run this command, and record until it ends
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

fn frame_count(text: &str) -> Result<u64, &'static str> {
    match text.trim().parse() {
        Ok(0) | Err(_) => Err("expected a number of frames, from 1 up"),
        Ok(count) => Ok(count),
    }
}

fn folder_size(text: &str) -> Result<u64, String> {
    size_between(text, 64 * KIB, u64::MAX)
}

fn buffer_size(text: &str) -> Result<u64, String> {
    size_between(text, 4 * KIB, 16 * MIB)
}
