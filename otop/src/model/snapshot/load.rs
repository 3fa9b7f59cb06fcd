//! The figures that devices, processes and their engines have in common.

use serde::Serialize;

use crate::model::numbers::is_positive;

/// Where a figure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// The kernel's events for single jobs, from otop's probes or from a trace.
    Ebpf,
    /// The driver's own counters for each client, in `/proc/PID/fdinfo`.
    Fdinfo,
    /// NVIDIA's management library, which samples the load.
    Nvml,
    /// The device's own load sensor.
    Sysfs,
    /// The figure was worked out from incomplete evidence, or is only a bound.
    Estimate,
}

/// How busy an engine was in one interval.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Load {
    /// The engine time in nanoseconds. Separate units of the engine add up, and rings that
    /// share one unit count once. `None` if nothing measured it.
    pub busy_ns: Option<u64>,
    /// That time as a share of the interval and of all the engine's units, from 0 to 100.
    /// `None` if nothing measured it.
    pub busy_percent: Option<f64>,
    /// Where the figures come from. `None` if there are none.
    pub source: Option<Source>,
    /// Whether the driver only looked now and then, and did not measure.
    pub sampled: bool,
}

/// The jobs of one interval. Every figure is `None` in the first snapshot.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Jobs {
    /// How many jobs were submitted. `None` if nothing counts them.
    pub jobs: Option<u64>,
    /// How many jobs ended. `None` if their ends are not watched.
    pub finished_jobs: Option<u64>,
    /// The nanoseconds from queued to started, summed over the jobs that ended. `None` if their
    /// starts are not seen, as where jobs bypass the kernel's scheduler.
    pub wait_ns: Option<u64>,
    /// The 99th percentile of the time from queued to started, in nanoseconds. It comes from
    /// a histogram, and is within 6.25 % from 8 µs to 64 s. `None` if no such time is known,
    /// or if it is longer than that.
    pub wait_p99_ns: Option<u64>,
    /// The median time from queued to done, in nanoseconds. It is as exact as `wait_p99_ns`,
    /// and `None` if no such time is known or if it is too long.
    pub latency_p50_ns: Option<u64>,
    /// The 99th percentile of the time from queued to done, in nanoseconds. It is as exact as
    /// `wait_p99_ns`, and `None` if no such time is known or if it is too long.
    pub latency_p99_ns: Option<u64>,
}

impl Source {
    /// The source's name for use in a sentence, such as `eBPF` or `estimates`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ebpf => "eBPF",
            Self::Fdinfo => "fdinfo",
            Self::Nvml => "NVML",
            Self::Sysfs => "sysfs",
            Self::Estimate => "estimates",
        }
    }

    /// The higher the number, the less exact the source.
    fn roughness(self) -> u8 {
        match self {
            Self::Ebpf => 0,
            Self::Fdinfo => 1,
            Self::Nvml => 2,
            Self::Sysfs => 3,
            Self::Estimate => 4,
        }
    }

    /// The source of a sum, which is only as exact as the rougher of its two parts.
    pub(in crate::model) fn less_exact(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        [a, b].into_iter().flatten().max_by_key(|source| source.roughness())
    }
}

impl Load {
    /// Whether the figures are sampled or estimated, and not measured.
    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }

    /// A percentage that NVML sampled in an interval.
    pub(in crate::model) fn from_nvml(percent: f64, interval_ns: Option<u64>) -> Self {
        Self {
            busy_ns: interval_ns.map(|ns| (ns as f64 * percent / 100.0) as u64),
            busy_percent: Some(percent),
            source: Some(Source::Nvml),
            sampled: true,
        }
    }

    /// Whether the engine is known to have worked.
    pub(in crate::model) fn has_time(&self) -> bool {
        is_positive(self.busy_ns)
    }

    /// The highest of the known loads, and of equal ones the most exact. It stands for a whole
    /// process or device, since engines run side by side and their sum would mean nothing.
    pub(in crate::model) fn busiest(loads: impl Iterator<Item = Self>) -> Self {
        let percent = |load: &Self| load.busy_percent.unwrap_or(0.0);
        let roughness = |load: &Self| load.source.map(Source::roughness);
        loads
            .filter(|load| load.busy_percent.is_some())
            .max_by(|a, b| percent(a).total_cmp(&percent(b)).then(roughness(b).cmp(&roughness(a))))
            .unwrap_or_default()
    }

    /// The sum of the loads' times. `None` if there are no loads, or if any time is unknown.
    pub(super) fn total_ns(loads: impl Iterator<Item = Self>) -> Option<u64> {
        let mut total_ns: Option<u64> = None;
        for load in loads {
            total_ns = Some(total_ns.unwrap_or(0).saturating_add(load.busy_ns?));
        }
        total_ns
    }
}

impl Jobs {
    /// The mean time from queued to started, in nanoseconds. `None` if no job ended, or if
    /// the waits are not known.
    pub fn mean_wait_ns(&self) -> Option<u64> {
        self.wait_ns?.checked_div(self.finished_jobs?)
    }
}
