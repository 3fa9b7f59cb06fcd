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
    /// The hardware's load sensor, as sysfs shows it. It covers the whole device, and says nothing
    /// about processes.
    Sysfs,
    /// The figure was worked out from incomplete evidence, or is only a bound.
    Estimate,
    /// The counters of AMD's compute driver for each of ROCm's processes.
    Kfd,
    /// The start and end of each CUDA kernel and copy, from NVIDIA's tracing interface.
    Cupti,
}

/// How busy an engine was in one interval.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Load {
    /// The time for which the engine was busy, in nanoseconds. The times of separate units are
    /// added up, so this can exceed the interval. A moment in which several rings of one unit were
    /// busy counts once. `None` if nothing measured it.
    pub busy_ns: Option<u64>,
    /// `busy_ns` as a percentage, where 100 means that all the engine's units were busy for the
    /// whole interval. `None` if nothing measured it.
    pub busy_percent: Option<f64>,
    /// Where the figures come from. `None` if there are none.
    pub source: Option<Source>,
    /// Whether the driver took spot checks of the load, as NVML does, instead of measuring time.
    pub sampled: bool,
}

/// The number of jobs in one interval, and how long they took. Every figure is `None` in the first
/// snapshot.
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
    /// The 99th percentile of the time from queued to started, in nanoseconds. It comes from a
    /// histogram, and is accurate to 6.25 % for times from 8 µs to 64 s. `None` if no job's wait is
    /// known, or if the percentile is over 64 s.
    pub wait_p99_ns: Option<u64>,
    /// The median time from queued to done, in nanoseconds. It has the same accuracy as
    /// `wait_p99_ns`. `None` if no job's latency is known, or if the median is over 64 s.
    pub latency_p50_ns: Option<u64>,
    /// The 99th percentile of the time from queued to done, in nanoseconds. It has the same
    /// accuracy as `wait_p99_ns`. `None` if no job's latency is known, or if the percentile is over
    /// 64 s.
    pub latency_p99_ns: Option<u64>,
}

impl Source {
    /// The source's name for use in a sentence, such as `eBPF` or `estimates`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ebpf => "eBPF",
            Self::Fdinfo => "fdinfo",
            Self::Kfd => "KFD",
            Self::Cupti => "CUPTI",
            Self::Nvml => "NVML",
            Self::Sysfs => "sysfs",
            Self::Estimate => "estimates",
        }
    }

    /// The higher the number, the less exact the source.
    fn roughness(self) -> u8 {
        match self {
            Self::Ebpf | Self::Cupti => 0,
            Self::Fdinfo | Self::Kfd => 1,
            Self::Nvml => 2,
            Self::Sysfs => 3,
            Self::Estimate => 4,
        }
    }

    /// The less exact of two sources. It is the source to give for a sum of two figures.
    pub(in crate::model) fn less_exact(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        [a, b].into_iter().flatten().max_by_key(|source| source.roughness())
    }
}

impl Load {
    /// Whether the figures are sampled or estimated, and not measured.
    pub fn is_estimate(&self) -> bool {
        self.sampled || self.source == Some(Source::Estimate)
    }

    /// The load for a percentage that NVML sampled. The busy time is derived from the percentage.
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

    /// The highest of the known loads. In a tie, the more exact source wins.
    ///
    /// This load stands for a whole process or device. Engines run side by side, so the sum of
    /// their loads would mean nothing.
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
