//! The options that choose which sources a `Machine` reads.

use std::path::PathBuf;

/// A size for [`Options::event_buffer_bytes`] that is enough for some 200,000 jobs a second.
pub const EVENT_BUFFER_BYTES: u32 = 4 << 20;

/// Chooses what a [`Machine`](super::Machine) reads.
///
/// Start from [`Options::default`] and change the fields that matter. The default reads the totals
/// of every GPU and process, and leaves everything else off.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where procfs is mounted, by default `/proc`. This may also be a copy made of plain files,
    /// in which case neither eBPF nor the kernel's log is used.
    pub procfs: PathBuf,
    /// Where sysfs is mounted, by default `/sys`. This may also be a copy made of plain files.
    pub sysfs: PathBuf,
    /// Whether to load the eBPF probes, which see short-lived processes, job counts and waits.
    /// This is on by default.
    pub ebpf: bool,
    /// Whether to read NVIDIA's GPUs through NVIDIA's management library. This is on by default.
    pub nvml: bool,
    /// Whether to count calls into CUDA and HIP. This needs eBPF, and slows the calling programs
    /// a little.
    pub cuda: bool,
    /// The size of the kernel buffer for single jobs. With a buffer, samples carry every job as
    /// well as the totals. 4 MiB is enough for some 200,000 jobs a second.
    pub event_buffer_bytes: Option<u32>,
    /// Whether to leave single jobs out until [`Machine::trace_jobs`](super::Machine::trace_jobs)
    /// asks for them. This has no effect without a buffer.
    pub jobs_on_demand: bool,
    /// Whether samples carry frames, and the single jobs that explain them, whenever a screen is
    /// on. This needs no buffer to be set, and while no screen is on it traces nothing. Samples
    /// that carry single jobs for another reason have frames even without this.
    pub frames: bool,
    /// Whether the first sample includes GPU trouble that the kernel logged before the machine was
    /// opened. Only the most recent lines are included.
    pub past_events: bool,
    /// Whether to read the CPU's energy counters.
    pub rapl: bool,
    /// Whether to read the host's load, and this process's own CPU time and memory.
    pub footprint: bool,
    pub(crate) nvml_extras: NvmlExtras,
    /// Whether to do without the search of `/proc` for DRM clients if all GPUs are NVIDIA's. NVML
    /// lists their processes, and on a large server the search is slow.
    pub(crate) nvml_suffices: bool,
}

/// What of NVML's is worth waiting for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NvmlExtras {
    /// A driver that is slow to start holds up the first sample. That suits a command that answers
    /// only once.
    pub awaits_start: bool,
    /// The traffic over PCIe.
    pub throughput: bool,
    /// See [`GpuInventory`](crate::sample::GpuInventory).
    pub inventory: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            procfs: "/proc".into(),
            sysfs: "/sys".into(),
            ebpf: true,
            nvml: true,
            cuda: false,
            event_buffer_bytes: None,
            jobs_on_demand: false,
            frames: false,
            past_events: false,
            rapl: false,
            footprint: false,
            nvml_extras: NvmlExtras { awaits_start: false, throughput: true, inventory: false },
            nvml_suffices: false,
        }
    }
}
