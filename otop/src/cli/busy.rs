//! `otop busy`: how busy the GPU is with other people's work.

use std::io::{Write, stdout};
use std::time::Duration;

use crate::export::write_json;
use crate::model::{SCHEMA, Snapshot};
use crate::text::{marked, printable};
use crate::{Mine, Share};
use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use crate::cli::args::{Shared, TableOrJson, duration, user};
use crate::cli::{CONDITION_NOT_MET, live, say};

#[derive(clap::Args)]
pub struct Args {
    /// These processes and their descendants are mine
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    exclude_pid: Vec<u32>,
    /// These users' processes are mine
    #[arg(long, value_name = "USER", value_delimiter = ',', value_parser = user)]
    exclude_user: Vec<u32>,
    /// The processes in this cgroup and below it are mine
    #[arg(long, value_name = "PATH", value_parser = cgroup)]
    exclude_cgroup: Vec<String>,
    /// Count copy and video engines too
    #[arg(long)]
    all_engines: bool,
    /// Block until every device is less busy than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    wait_below: Option<f64>,
    /// With --wait-below: and has been for this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration, requires = "wait_below")]
    calm: Option<Duration>,
    /// With --wait-below: give up after this long, and exit with 3
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "wait_below")]
    timeout: Option<Duration>,
    /// With --wait-below: go by the load that can be seen, even if some may be hidden
    #[arg(long, requires = "wait_below")]
    visible_only: bool,
    /// Print every interval, until stopped
    #[arg(long)]
    follow: bool,
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: TableOrJson,
}

impl Args {
    pub fn cannot_pass(&self) -> bool {
        self.calm.zip(self.timeout).is_some_and(|(calm, timeout)| calm > timeout)
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|&percent| percent > 0.0 && percent <= 100.0)
        .ok_or("expected a percentage above 0, up to 100")
}

/// Also as /proc/PID/cgroup and the cgroup file system write it.
fn cgroup(text: &str) -> Result<String, &'static str> {
    let path = text
        .trim()
        .trim_start_matches("0::")
        .trim_start_matches("/sys/fs/cgroup")
        .trim_matches('/');
    if text.trim().is_empty() {
        Err("expected a path such as /system.slice/backup.service")
    } else {
        Ok(format!("/{path}"))
    }
}

/// Returns the exit code.
pub async fn run(shared: &Shared, args: &Args) -> Result<i32> {
    let mut mine = Mine::default();
    (mine.pids, mine.uids) = (args.exclude_pid.clone(), args.exclude_user.clone());
    (mine.cgroups, mine.all_engines) = (args.exclude_cgroup.clone(), args.all_engines);
    let deadline = Instant::now() + args.timeout.unwrap_or(Duration::from_secs(u32::MAX.into()));
    let mut snapshots = live::snapshots(shared).skip(1);
    let (mut calm_ns, mut latest, mut has_warned) = (0, None, false);
    let status = loop {
        let Ok(snapshot) = timeout_at(deadline, snapshots.next()).await else {
            say(if calm_ns > 0 {
                "the GPU had not been free for long enough in time"
            } else {
                "the GPU did not become free in time"
            });
            break CONDITION_NOT_MET;
        };
        let snapshot = snapshot.context("sampling stopped")?;
        if snapshot.devices.is_empty() {
            let cause = snapshot.notes.first().map_or(live::NO_GPU, |note| note);
            if args.format == TableOrJson::Json && args.wait_below.is_none() {
                print(&snapshot, &[], args.format)?;
                say(cause);
                return Ok(0);
            }
            bail!("{cause}");
        }
        let shares = mine.shares(&snapshot);
        let hidden =
            shares.iter().find(|share| share.unknown_percent.is_none() && !args.visible_only);
        if let Some(share) = hidden.filter(|_| !std::mem::replace(&mut has_warned, true)) {
            let fix = if args.wait_below.is_some() {
                ", so it never counts as free without --visible-only"
            } else {
                ""
            };
            say(&format!(
                "some load on {} may be hidden from this user{fix}; `otop doctor` says why",
                share.id
            ));
        }
        if args.follow {
            print(&snapshot, &shares, args.format)?;
        }
        let is_calm = |limit: f64| {
            shares.iter().all(|share| {
                share.is_below(limit)
                    || (args.visible_only && share.busy_percent.unwrap_or(0.0) < limit)
            })
        };
        calm_ns =
            if args.wait_below.is_some_and(is_calm) { calm_ns + snapshot.interval_ns } else { 0 };
        latest = Some((snapshot, shares));
        let is_free = u128::from(calm_ns) >= args.calm.unwrap_or_default().as_nanos().max(1);
        if is_free || (args.wait_below.is_none() && !args.follow) {
            break 0;
        }
    };
    if let Some((snapshot, shares)) = latest.filter(|_| !args.follow) {
        print(&snapshot, &shares, args.format)
            .or_else(|error| if status == 0 { Err(error) } else { Ok(()) })?;
    }
    Ok(status)
}

fn print(snapshot: &Snapshot, shares: &[Share], format: TableOrJson) -> Result<()> {
    let mut out = Vec::new();
    if format == TableOrJson::Json {
        let (time, interval_ns) = (snapshot.rfc3339_time(), snapshot.interval_ns);
        write_json(
            &mut out,
            &serde_json::json!({"schema": SCHEMA, "time": time, "interval_ns": interval_ns, "devices": shares}),
        )?;
    } else {
        for share in shares {
            let figure = marked(share.busy_percent, share.unknown_percent.is_none(), |percent| {
                format!("{percent:.1}")
            });
            writeln!(out, "{} {figure}", printable(&share.id))?;
        }
    }
    stdout().write_all(&out).and_then(|()| stdout().flush()).context("cannot write the output")
}
