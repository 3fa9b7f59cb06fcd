//! The answer of `otop why`. Like a snapshot's, these types are a JSON contract.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use otop_common::histogram::Histogram;
use serde::Serialize;

use crate::model::snapshot::{format_time, rfc3339};
use crate::model::timeline::Evidence;
use crate::sample::{Event, Sample, Text, Throttle};

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    pub schema: u32,
    pub start: Moment,
    /// The time that was looked at, without a recording's gaps.
    pub duration_ns: u64,
    pub lost_events: u64,
    /// Which parts of the time are fully known, and which have losses, damage or gaps.
    #[serde(skip)]
    pub evidence: Evidence,
    #[serde(skip)]
    pub has_vblanks: bool,
    pub notes: Vec<Text>,
    /// Worst first, and the circumstantial ones last.
    pub stalls: Vec<Stall>,
    /// The hardest hit first.
    pub processes: Vec<Waits>,
    pub worst: Vec<SingleWait>,
    pub hangs: Vec<Hang>,
    pub blocked: Vec<Blocked>,
    pub devices: Vec<DeviceUse>,
    /// With `--cuda`.
    pub callers: Vec<Caller>,
    pub leftovers: Vec<Leftover>,
    pub events: Vec<Incident>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Moment {
    #[serde(serialize_with = "rfc3339")]
    pub time: Option<SystemTime>,
    pub monotonic_ns: u64,
}

/// A process, or a family of brief ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Party {
    /// 0 for the kernel's own work, and `None` for a family.
    pub pid: Option<u32>,
    pub name: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<Family>,
}

/// Brief processes of one name and parent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Family {
    pub count: u64,
    pub parent_pid: u32,
    pub parent_name: Option<Text>,
}

/// What was in the way. Neither field is a guess, so both may be `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Holder {
    pub culprit: Option<Party>,
    /// A fence of no job that otop saw.
    pub fence: Option<Fence>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Fence {
    pub driver: Text,
    pub timeline: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    Contention,
    Dependency,
    Hang,
    Sharing,
    Eviction,
    Throttle,
    /// Behind the process's own work. Never a stall.
    Own,
    /// Nothing that otop saw was in the way. Never a stall.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stall {
    pub victim: Party,
    #[serde(flatten)]
    pub holder: Holder,
    pub cause: Cause,
    /// It coincided with the wait, and its time may be in another stall too.
    pub circumstantial: bool,
    pub device: Text,
    pub engine: Text,
    /// Summed over the victim's jobs.
    pub wait_ns: u64,
    pub jobs: Option<u64>,
    /// The culprit's longest job on this engine.
    pub culprit_run_max_ns: Option<u64>,
    /// Where the dependencies led, the longest first.
    pub chains: Vec<Chain>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// From the owner of the fence to the root.
    pub links: Vec<Holder>,
    pub wait_ns: u64,
}

/// One process on one engine. `wait_ns` is the sum of the three figures after it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Waits {
    #[serde(flatten)]
    pub party: Party,
    pub device: Text,
    pub engine: Text,
    pub jobs: u64,
    /// `None` where firmware schedules.
    pub busy_ns: Option<u64>,
    pub wait_ns: u64,
    pub stalled_ns: u64,
    pub own_ns: u64,
    pub unknown_ns: u64,
    /// For how long at least one of its jobs was stalled.
    pub lost_ns: u64,
    /// The percentiles are estimates from a histogram.
    pub wait_p50_ns: Option<u64>,
    pub wait_p99_ns: Option<u64>,
    pub wait_max_ns: Option<u64>,
    pub run_p50_ns: Option<u64>,
    pub run_max_ns: Option<u64>,
    /// The most that others held up one job.
    pub worst_stall: Option<Episode>,
    /// Vblanks before which a job would have been done but for its stall.
    pub missed_vblanks: Option<u64>,
    /// It broke its rhythm, and submitted nothing for this long.
    pub late: Option<Episode>,
    pub usual_pause_ns: Option<u64>,
    #[serde(skip)]
    pub waits: Histogram,
    #[serde(skip)]
    pub runs: Histogram,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Episode {
    #[serde(flatten)]
    pub start: Moment,
    pub length_ns: u64,
}

/// One job's wait.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SingleWait {
    pub victim: Party,
    pub device: Text,
    pub engine: Text,
    #[serde(flatten)]
    pub wait: Episode,
    pub stalled_ns: u64,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    #[serde(flatten)]
    pub holder: Holder,
    pub cause: Cause,
    pub wait_ns: u64,
    /// When, on the monotonic clock.
    #[serde(skip)]
    pub spans: Vec<Range<u64>>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hang {
    pub owner: Option<Party>,
    pub device: Text,
    pub engine: Text,
    #[serde(flatten)]
    pub run: Episode,
    /// It was running when otop first saw it, so `length_ns` is a lower bound.
    pub began_earlier: bool,
    /// Firmware may have run other work meanwhile, or only fdinfo showed it.
    pub estimate: bool,
    pub state: HangState,
    pub waiters: Vec<Party>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HangState {
    Running,
    TimedOut,
    Ended,
}

/// A CPU thread's waits for one party's fences.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Blocked {
    pub process: Party,
    pub tid: Option<u32>,
    #[serde(flatten)]
    pub holder: Holder,
    pub waits: u64,
    pub wait_ns: u64,
    pub longest_ns: u64,
    pub still_blocked: bool,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceUse {
    pub id: Text,
    pub driver: Option<Text>,
    pub name: Option<Text>,
    pub busy_percent: Option<f64>,
    /// Why waits on it are missing. Then `users` is all there is to go by.
    pub blind_spot: Option<&'static str>,
    pub users: Vec<User>,
    pub throttled: Vec<Throttled>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct User {
    #[serde(flatten)]
    pub party: Party,
    /// The mean of its busiest engine: an estimate.
    pub busy_percent: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// It is among the processes that were asked about.
    #[serde(skip)]
    pub wanted: bool,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Throttled {
    pub reason: Throttle,
    /// The share of the readings that showed it.
    pub percent: f64,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Caller {
    #[serde(flatten)]
    pub party: Party,
    pub duration_ns: u64,
    pub memory_bytes: Option<u64>,
    #[serde(flatten)]
    pub api: crate::model::Api,
}

/// GPU memory that outlives the job that it was for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Leftover {
    pub device: Text,
    pub memory_bytes: u64,
    /// The dead process, where the driver still names it.
    pub owner: Option<Party>,
    /// The orphans that have the driver open.
    pub holders: Vec<Party>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Incident {
    #[serde(serialize_with = "rfc3339")]
    pub time: Option<SystemTime>,
    #[serde(flatten)]
    pub event: Event,
    /// The kernel logged it before otop started.
    pub earlier: bool,
    #[serde(skip)]
    pub moment: Moment,
}

impl Moment {
    pub fn new(block: &Sample, monotonic_ns: u64) -> Self {
        let before = Duration::from_nanos(block.monotonic_ns.saturating_sub(monotonic_ns));
        Self { time: block.time.and_then(|end| end.checked_sub(before)), monotonic_ns }
    }

    pub fn rfc3339(&self) -> Option<String> {
        self.time.and_then(format_time)
    }

    /// `12:04:31.207`, in UTC; or else the trace's own time.
    pub fn clock(&self) -> String {
        let of_day = self.rfc3339().and_then(|time| Some(time.get(11..23)?.to_owned()));
        of_day.unwrap_or_else(|| format!("{:.3} s", self.monotonic_ns as f64 / 1e9))
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Contention => "contention",
            Self::Dependency => "dependency",
            Self::Hang => "hang",
            Self::Sharing => "sharing",
            Self::Eviction => "eviction",
            Self::Throttle => "throttle",
            Self::Own => "own work",
            Self::Unknown => "unknown",
        }
    }

    pub fn is_stall(self) -> bool {
        matches!(self, Self::Contention | Self::Dependency | Self::Hang)
    }
}

impl Waits {
    /// A hog loses time to its victims too, but little beside what it uses.
    pub fn harm(&self) -> f64 {
        let lost = self.lost_ns as f64;
        lost * lost / (lost + self.busy_ns.unwrap_or(0) as f64).max(1.0)
    }

    pub fn suffered(&self, stall: &Stall) -> bool {
        (&stall.victim, &stall.device, &stall.engine) == (&self.party, &self.device, &self.engine)
    }
}

impl DeviceUse {
    /// Why the waits of those asked about are missing, unless they had none to miss.
    pub fn doubt(&self) -> Option<&'static str> {
        let is_unexplained = self.users.is_empty() && self.busy_percent != Some(0.0);
        self.blind_spot.filter(|_| is_unexplained || self.users.iter().any(|user| user.wanted))
    }
}

impl Findings {
    /// The most that others held up any one job.
    pub fn worst_stall_ns(&self) -> u64 {
        let stalls = self.processes.iter().filter_map(|waits| waits.worst_stall);
        stalls.map(|stall| stall.length_ns).max().unwrap_or(0)
    }
}
