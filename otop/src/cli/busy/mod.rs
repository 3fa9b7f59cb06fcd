//! `otop busy`: how busy the GPU is with other people's work.

mod pick;

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::args::{SharedArgs, TableOrJson, duration, size_between, user};
use super::claims::LONGEST_CLAIM;
use super::live::{NO_GPU, Snapshots};
use super::{CONDITION_NOT_MET, SUCCESS, say};
use crate::export::write_json;
use crate::model::{Device, SCHEMA, Snapshot};
use crate::sample::State;
use crate::text::{marked, printable};
use crate::{Mine, Share};

/// This is over a century, and still fits the clock.
const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(clap::Args)]
#[command(group = ArgGroup::new("condition").args(["wait_below", "pick"]).multiple(true))]
pub struct Args {
    /// Leave out the work of these processes and their descendants
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    exclude_pid: Vec<u32>,
    /// Leave out the work of these users
    #[arg(long, value_name = "USER", value_delimiter = ',', value_parser = user)]
    exclude_user: Vec<u32>,
    /// Leave out the work of this cgroup and those below it
    #[arg(long, value_name = "PATH", value_parser = cgroup)]
    exclude_cgroup: Vec<String>,
    /// Count copy and video engines too
    #[arg(long)]
    all_engines: bool,
    /// Print the best N free GPUs, as CUDA_VISIBLE_DEVICES takes them, or exit with 3
    #[arg(long, value_name = "N", value_parser = count, conflicts_with = "follow")]
    pick: Option<usize>,
    /// With --pick: take a GPU with this much memory free, even if idle processes are on it
    #[arg(long, value_name = "SIZE", value_parser = memory, requires = "pick")]
    free_memory: Option<u64>,
    /// With --pick: wait until enough GPUs are free
    #[arg(long, requires = "pick")]
    wait: bool,
    /// With --pick: keep other picks off these GPUs for this long, while the job starts [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = hold, requires = "pick")]
    hold: Option<Duration>,
    /// Wait until every device, or with --pick enough of them, is less busy than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    wait_below: Option<f64>,
    /// With --wait-below or --pick: a GPU must have stayed free for this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration, requires = "condition")]
    free_for: Option<Duration>,
    /// With --wait-below or --pick: wait for at most this long, and exit with 3
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "condition")]
    timeout: Option<Duration>,
    /// With --wait-below or --pick: go by the load that can be seen, even if some may be hidden
    #[arg(long, requires = "condition")]
    visible_only: bool,
    /// Print a line each interval, until stopped
    #[arg(long)]
    follow: bool,
    /// JSON has one object on each line
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: TableOrJson,
}

impl Args {
    /// Whether the timeout must come before the GPU can have been free for long enough.
    pub fn must_time_out(&self) -> bool {
        match (self.free_for, self.timeout) {
            (Some(free_for), Some(timeout)) => free_for > timeout,
            _ => false,
        }
    }

    /// Whether `--pick` goes on while too few GPUs are free.
    fn waits(&self) -> bool {
        self.wait || self.wait_below.is_some() || self.timeout.is_some()
    }

    fn mine(&self) -> Mine {
        Mine {
            pids: self.exclude_pid.clone(),
            uids: self.exclude_user.clone(),
            cgroups: self.exclude_cgroup.clone(),
            all_engines: self.all_engines,
        }
    }

    /// Whether a device counts as free for `--wait-below`.
    fn is_free(&self, device: &Device, share: &Share) -> bool {
        let Some(limit) = self.wait_below else { return false };
        // A device that does not answer shows no load, but can take no work either.
        if device.state.is_silent() {
            return false;
        }
        let visible_percent = share.busy_percent.unwrap_or(0.0);
        share.is_below(limit) || (self.visible_only && visible_percent < limit)
    }

    /// Whether the command is done, now that every device has been free for `free_ns`.
    fn is_done(&self, free_ns: u64) -> bool {
        if self.wait_below.is_none() {
            return !self.follow;
        }
        free_ns > 0 && Duration::from_nanos(free_ns) >= self.free_for.unwrap_or_default()
    }
}

fn count(text: &str) -> Result<usize, &'static str> {
    match text.trim().parse() {
        Ok(count @ 1..) => Ok(count),
        _ => Err("expected how many GPUs, from 1 up"),
    }
}

/// A smaller size is surely a number of MiB or GiB that lacks its unit.
fn memory(text: &str) -> Result<u64, String> {
    size_between(text, 1 << 20, 1 << 50)
        .map_err(|cause| format!("{cause}; write the unit, as in 40G"))
}

fn hold(text: &str) -> Result<Duration, String> {
    let length = duration(text)?;
    if length > LONGEST_CLAIM {
        return Err(format!("expected {} or less", humantime::format_duration(LONGEST_CLAIM)));
    }
    Ok(length)
}

fn percent(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_end_matches('%').trim_end().parse() {
        Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok(percent),
        _ => Err("expected a percentage above 0, up to 100"),
    }
}

/// Also takes a path as it is pasted from /proc/PID/cgroup or from the cgroup file system.
fn cgroup(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if text.is_empty() {
        return Err("expected a path such as /system.slice/backup.service");
    }
    let path = text.trim_start_matches("0::").trim_start_matches("/sys/fs/cgroup");
    Ok(format!("/{}", path.trim_matches('/')))
}

/// Returns the exit code.
pub async fn run(shared: &SharedArgs, args: &Args) -> Result<i32> {
    let mine = args.mine().with_pids_of(&shared.options().procfs);
    if mine.pids.len() < args.exclude_pid.len() {
        say("a pid of --exclude-pid is not in otop's pid namespace, and excludes nothing");
    }
    if let Some(count) = args.pick {
        return pick::run(shared, args, mine, count).await;
    }
    let deadline = Instant::now() + args.timeout.unwrap_or(FOREVER);
    let mut snapshots = Snapshots::start(shared, shared.options());
    // An idle GPU that something else keeps awake would doze again and again, and so never be
    // seen free for long enough.
    if args.wait_below.is_some() {
        snapshots.measure_every_load();
    }
    let mut free_ns = 0;
    let mut has_warned = false;
    // Without `--follow`, only the last interval is printed.
    let mut unprinted = Vec::new();

    while let Ok(snapshot) = timeout_at(deadline, snapshots.next()).await {
        let snapshot = snapshot?;
        if snapshot.devices.is_empty() {
            return report_no_device(&snapshot, args);
        }
        let shares = mine.shares(&snapshot);
        let devices = || snapshot.devices.iter().zip(&shares);
        if !has_warned
            && !args.visible_only
            && let Some((device, _)) = devices().find(|(_, share)| may_hide_load(share))
        {
            say(&why_load_is_unknown(device, args));
            has_warned = true;
        }
        if devices().all(|(device, share)| args.is_free(device, share)) {
            free_ns += snapshot.interval_ns;
        } else {
            free_ns = 0;
        }

        unprinted = render(&snapshot, &shares, args.format)?;
        let is_done = args.is_done(free_ns);
        if args.follow || is_done {
            print(&unprinted)?;
            unprinted.clear();
        }
        if is_done {
            return Ok(SUCCESS);
        }
    }

    if free_ns > 0 {
        say("the GPU had not been free for long enough in time");
    } else {
        say("the GPU did not become free in time");
    }
    // A reader that has closed the pipe must not hide the timeout.
    let _ = print(&unprinted);
    Ok(CONDITION_NOT_MET)
}

/// A script that only asks for JSON gets an empty list. Anything else is an error.
fn report_no_device(snapshot: &Snapshot, args: &Args) -> Result<i32> {
    let cause = snapshot.notes.first().map_or(NO_GPU, |note| note);
    if args.format != TableOrJson::Json || args.wait_below.is_some() {
        bail!("{cause}");
    }
    print(&render(snapshot, &[], args.format)?)?;
    say(cause);
    Ok(SUCCESS)
}

/// Where otop cannot see all load, it cannot say how much has an unknown owner.
fn may_hide_load(share: &Share) -> bool {
    share.unknown_percent.is_none()
}

fn why_load_is_unknown(device: &Device, args: &Args) -> String {
    let id = format!("GPU {} ({})", device.index, printable(&device.id));
    match device.state {
        State::Stale | State::Lost => {
            format!("{id} does not answer, so its load is unknown: see dmesg")
        }
        State::Dozing => {
            format!("{id} is left unread so that it can sleep; until then its load is unknown")
        }
        State::Active | State::Suspended => {
            let mut warning = format!("some load on {id} may be hidden from this user");
            if args.wait_below.is_some() {
                warning += ", so it never counts as free without --visible-only";
            }
            format!("{warning}; `otop doctor` says why")
        }
    }
}

fn render(snapshot: &Snapshot, shares: &[Share], format: TableOrJson) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    match format {
        TableOrJson::Json => {
            let report = json!({
                "schema": SCHEMA,
                "time": snapshot.rfc3339_time(),
                "interval_ns": snapshot.interval_ns,
                "devices": shares,
            });
            write_json(&mut out, &report)?;
        }
        TableOrJson::Table => {
            for share in shares {
                let one_decimal = |percent| format!("{percent:.1}");
                let figure = marked(share.busy_percent, may_hide_load(share), one_decimal);
                writeln!(out, "{} {figure}", printable(&share.id))?;
            }
        }
    }
    Ok(out)
}

fn print(bytes: &[u8]) -> Result<()> {
    stdout().write_all(bytes).and_then(|()| stdout().flush()).context("cannot write the output")
}
