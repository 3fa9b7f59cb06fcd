//! The test GPU's load generator.

use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use otop_rig::gpu::{self, Gpu, Job};
use otop_rig::load::Load;

/// Keeps a ring of the test GPU busy.
#[derive(Parser)]
struct Args {
    /// The process's name
    #[arg(long, default_value = "gpu-load")]
    name: String,
    #[arg(long, default_value_t = 0)]
    card: u32,
    #[arg(long, default_value_t = 0)]
    ring: u32,
    /// Each job's length
    #[arg(long, default_value = "5ms", value_parser = humantime::parse_duration)]
    job: Duration,
    /// Idle time after each job
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    pause: Duration,
    /// How many jobs to keep in flight
    #[arg(long, default_value_t = 1)]
    depth: usize,
    /// How many jobs to submit (default: no end)
    #[arg(long)]
    count: Option<u64>,
    /// MiB for fdinfo to report
    #[arg(long, default_value_t = 0)]
    memory: u32,
    /// At the end, leave this many idle forks behind with the device open
    #[arg(long, default_value_t = 0)]
    orphans: u32,
    /// The jobs never finish
    #[arg(long)]
    hang: bool,
    /// The driver refuses the jobs
    #[arg(long, conflicts_with = "hang")]
    cancel: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    otop_rig::process::set_name(&args.name)?;
    let gpu = Gpu::open(args.card)?;
    gpu.set_memory(u64::from(args.memory) << 20)?;
    let flags = (u32::from(args.hang) * gpu::HANG) | (u32::from(args.cancel) * gpu::CANCEL);
    let job = Job::new(args.job).ring(args.ring).flags(flags);
    Load::new(job, args.count.unwrap_or(u64::MAX)).depth(args.depth).pause(args.pause).run(&gpu)?;
    for _ in 0..args.orphans {
        otop_rig::process::spawn(&args.name, || {
            loop {
                std::thread::park();
            }
        })?;
    }
    Ok(())
}
