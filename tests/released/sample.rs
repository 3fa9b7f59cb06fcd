//! What was released of `otop::sample`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use otop::sample;

fn has_these_items() {
    use otop::sample::FenceId as _;
    use otop::sample::Text as _;
    use otop::sample::UNKNOWN_DEVICE as _;

    fields! { sample::Ages {
        oldest_ns: u64, executing_ns: u64, ..
    } }
    let _: fn(&mut sample::Ages, sample::Ages) = sample::Ages::add;
    implements!(sample::Ages: Copy + Debug + Default + PartialEq);
    fields! { sample::ApiReading {
        process: sample::ProcessId, usage: sample::ApiUse,
    } }
    implements!(sample::ApiReading: Clone + Debug + Serialize);
    fields! { sample::ApiUse {
        runtime: sample::Runtime, launches: u64, graph_launches: u64, bytes_to_device: u64,
        bytes_to_host: u64, bytes_on_device: u64, bytes_any_way: u64, allocations: u64,
        allocated_bytes: u64, frees: u64, syncs: u64, sync_ns: Option<u64>, copy_ns: Option<u64>,
        blocked_ns: Option<u64>, in_call_ns: Option<u64>, in_call_tid: Option<u32>, idle_ns: u64, ..
    } }
    let _: fn(&sample::ApiUse) -> u64 = sample::ApiUse::all_launches;
    let _: fn(&sample::ApiUse) -> u64 = sample::ApiUse::transferred_bytes;
    let _: fn(&sample::ApiUse) -> bool = sample::ApiUse::gave_work;
    let _: fn(&sample::ApiUse) -> bool = sample::ApiUse::made_calls;
    let _: fn(&mut sample::ApiUse, &sample::ApiUse) = sample::ApiUse::add_thread;
    let _: fn(&mut sample::ApiUse, &sample::ApiUse) = sample::ApiUse::add_later;
    implements!(sample::ApiUse: Clone + Debug + Default + Serialize);
    fields! { sample::Calls {
        process: sample::ProcessId, device: sample::Text, driver: sample::Text,
        counts: Vec<(u8, u32)>,
    } }
    implements!(sample::Calls: Clone + Debug + Serialize);
    fields! { sample::ClientInfo {
        read_ns: u64, driver: Option<sample::Text>, address: Option<sample::Text>, id: Option<u64>,
        engines: BTreeMap<sample::Text, sample::EngineCounters>,
        memory: BTreeMap<sample::Text, sample::Region>, ..
    } }
    implements!(sample::ClientInfo: Clone + Debug + Default + PartialEq + Serialize);
    fields! { sample::ClientReading {
        process: sample::ProcessId, descriptor: u32, device: sample::Text,
        info: Arc<sample::ClientInfo>, freshness: sample::Freshness, ..
    } }
    implements!(sample::ClientReading: Clone + Debug + Default + Serialize);
    fields! { sample::ContextReading {
        process: sample::ProcessId, device: sample::Text, kind: sample::Kind,
        memory_bytes: Option<u64>, sampled_percent: Option<BTreeMap<sample::Text, f64>>,
        queues: Option<u32>, gpu_instance: Option<u32>, evicted_ns: Option<u64>,
        heirs: Option<Vec<sample::ProcessId>>, ..
    } }
    implements!(sample::ContextReading: Clone + Debug + Default + Serialize);
    fields! { sample::Coverage {
        scheduler: bool, marks: bool, calls: bool, all_processes: bool, untimed: bool,
        requests: bool, api: bool, nvidia_calls: bool, xids: bool, kernel_log: bool, jobs: bool, ..
    } }
    let _: fn(sample::Coverage, sample::Coverage) -> sample::Coverage = sample::Coverage::and;
    implements!(sample::Coverage: Copy + Debug + Default + Serialize);
    fields! { sample::DeviceReading {
        id: sample::Text, driver: Option<sample::Text>, resembles: Option<sample::Text>,
        name: Option<sample::Text>, state: sample::State, integrated: bool, from_nvml: bool,
        minor: Option<u32>, read_ns: u64, load_percent: Option<f64>,
        sampled_percent: BTreeMap<sample::Text, f64>, power_ceiling_watts: Option<f64>,
        sensors: sample::Sensors, ..
    } }
    implements!(sample::DeviceReading: Clone + Debug + Default + Serialize);
    fields! { sample::EngineCounters {
        busy_ns: Option<u64>, cycles: Option<u64>, total_cycles: Option<u64>,
        max_hertz: Option<u64>, capacity: Option<u64>, ..
    } }
    implements!(sample::EngineCounters: Copy + Debug + Default + PartialEq + Serialize);
    fields! { sample::Event {
        device: sample::Text, kind: sample::EventKind, ..
    } }
    let _: fn(&sample::Event) -> Option<u64> = sample::Event::monotonic_ns;
    implements!(sample::Event: Clone + Debug + PartialEq + Serialize);
    let _ = |value: sample::EventKind| {
        matches!(
            value,
            sample::EventKind::Xid { .. }
                | sample::EventKind::Timeout { .. }
                | sample::EventKind::Log { .. }
        )
    };
    let _: fn(Option<u64>) -> sample::EventKind = sample::EventKind::xid;
    implements!(sample::EventKind: Clone + Debug + PartialEq + Serialize);
    fields! { sample::Eviction {
        time_ns: u64, owner: u32, device: Option<sample::Text>, bytes: Option<u64>,
    } }
    implements!(sample::Eviction: Clone + Debug + PartialEq + Serialize);
    fields! { sample::FenceName {
        context: u64, driver: sample::Text, timeline: sample::Text,
    } }
    implements!(sample::FenceName: Clone + Debug + Eq + Hash + Serialize);
    fields! { sample::Footprint {
        cpu_ns: u64, resident_bytes: Option<u64>, host_cpu: Option<(u64, u64)>,
        host_memory_bytes: Option<(u64, u64)>, ..
    } }
    implements!(sample::Footprint: Copy + Debug + Default);
    let _ = |value: sample::Freshness| {
        let (sample::Freshness::Current | sample::Freshness::New | sample::Freshness::Stale) =
            value;
    };
    implements!(sample::Freshness: Copy + Debug + Default + PartialEq + Serialize);
    fields! { sample::Identity {
        command: Option<String>, namespace_pid: Option<u32>, cgroup: Option<String>,
        container_runtime: Option<String>, container_id: Option<String>,
        container_name: Option<String>, pod_uid: Option<String>, pod_name: Option<String>,
        slurm_job: Option<u64>, unit: Option<String>, ..
    } }
    implements!(sample::Identity: Clone + Debug + Default + PartialEq + Serialize);
    fields! { sample::Indexer<Vec<u8>> {
        list: Vec<Vec<u8>>, ..
    } }
    let _: fn(&mut sample::Indexer<Vec<u8>>, Vec<u8>) -> u32 = sample::Indexer::<Vec<u8>>::place;
    implements!(sample::Indexer<Vec<u8>>: Default);
    fields! { sample::Instance {
        gpu_instance: Option<u32>, compute_instance: Option<u32>, name: Option<sample::Text>,
        uuid: Option<sample::Text>, memory_used_bytes: Option<u64>, memory_total_bytes: Option<u64>,
        sm_active_percent: Option<f64>, tensor_active_percent: Option<f64>, ..
    } }
    implements!(sample::Instance: Clone + Debug + Default + PartialEq + Serialize);
    fields! { sample::Job {
        ring: u32, owner: u32, id: otop_common::maps::FenceId, outcome: sample::Outcome,
        carried: bool, queued_ns: Option<u64>, ready_ns: Option<u64>, run_ns: Option<u64>,
        started_ns: Option<u64>, done_ns: Option<u64>,
        dependencies: Vec<otop_common::maps::FenceId>, ..
    } }
    let _: fn(&sample::Job) -> [Option<u64>; 5] = sample::Job::times;
    let _: fn(&sample::Job) -> Option<u64> = sample::Job::first_ns;
    implements!(sample::Job: Clone + Debug + Default + PartialEq);
    fields! { sample::JobTotals {
        submitted: u64, finished: u64, wait_ns: u64, latency: otop_common::histogram::Histogram,
        waits: otop_common::histogram::Histogram, ..
    } }
    let _: fn(&mut sample::JobTotals, &sample::JobTotals) = sample::JobTotals::add;
    implements!(sample::JobTotals: Clone + Debug + Default + PartialEq);
    let _ = |value: sample::Kind| {
        matches!(
            value,
            sample::Kind::Compute | sample::Kind::Graphics | sample::Kind::Both | sample::Kind::Mps
        )
    };
    implements!(sample::Kind: Copy + Debug + Default + PartialEq + Serialize);
    fields! { sample::Lineage {
        ancestors: Vec<u32>, parent_name: Option<sample::Text>, ..
    } }
    implements!(sample::Lineage: Clone + Debug + Default + PartialEq + Serialize);
    fields! { sample::Mark {
        monotonic_ns: u64, text: String,
    } }
    implements!(sample::Mark: Clone + Debug + PartialEq + Serialize);
    let _ = |value: sample::Outcome| {
        matches!(
            value,
            sample::Outcome::InFlight
                | sample::Outcome::Done
                | sample::Outcome::Cancelled
                | sample::Outcome::Unsignalled
                | sample::Outcome::Vanished
        )
    };
    implements!(sample::Outcome: Copy + Debug + Default + PartialEq + Serialize);
    fields! { sample::Owner {
        submitter: sample::Submitter, tid: Option<u32>, thread: Option<sample::Text>,
    } }
    implements!(sample::Owner: Clone + Debug + Eq + Hash + Serialize);
    fields! { sample::ProcessId {
        pid: u32, start: u64, outside: bool, ..
    } }
    let _ = sample::ProcessId::KERNEL;
    implements!(sample::ProcessId: Copy + Debug + Default + Hash + Ord + Serialize);
    fields! { sample::ProcessReading {
        id: sample::ProcessId, name: Option<sample::Text>, uid: Option<u32>,
        user: Option<sample::Text>, exited: bool, identity: Arc<sample::Identity>,
        vitals: sample::Vitals, cpu_ns: Option<u64>, lineage: Arc<sample::Lineage>, ..
    } }
    implements!(sample::ProcessReading: Clone + Debug + Default + Serialize);
    fields! { sample::RailReading {
        name: sample::Text, read_ns: u64, joules: Option<f64>, range_joules: Option<f64>, ..
    } }
    implements!(sample::RailReading: Clone + Debug + Default);
    let _: fn(&mut sample::Readiness, otop_common::maps::FenceId, u64) =
        sample::Readiness::signalled;
    let _: fn(&mut sample::Readiness, &mut sample::Job, u64) = sample::Readiness::finish;
    implements!(sample::Readiness: Default);
    fields! { sample::Region {
        total_bytes: Option<u64>, resident_bytes: Option<u64>, shared_bytes: Option<u64>,
        active_bytes: Option<u64>, purgeable_bytes: Option<u64>, ..
    } }
    implements!(sample::Region: Copy + Debug + Default + PartialEq + Serialize);
    fields! { sample::Ring {
        device: sample::Text, name: sample::Text, id: u64,
    } }
    implements!(sample::Ring: Clone + Debug + Eq + Hash + Serialize);
    fields! { sample::RingUsage {
        submitter: sample::Submitter, device: sample::Text, ring_id: u64, ring: sample::Text,
        busy_ns: u64, jobs: sample::JobTotals, ages: sample::Ages,
    } }
    implements!(sample::RingUsage: Clone + Debug);
    let _ = |value: sample::Runtime| matches!(value, sample::Runtime::Cuda | sample::Runtime::Hip);
    implements!(sample::Runtime: Copy + Debug + Default + PartialEq + Serialize);
    fields! { sample::Sample {
        time: Option<SystemTime>, monotonic_ns: u64, boottime_offset_ns: u64, missing_ns: u64,
        devices: Vec<sample::DeviceReading>, processes: Vec<sample::ProcessReading>,
        tasks: Vec<sample::ProcessReading>, clients: Vec<sample::ClientReading>,
        contexts: Vec<sample::ContextReading>, events: Vec<sample::Event>,
        rings: Vec<sample::RingUsage>, timeline: sample::Timeline, calls: Vec<sample::Calls>,
        visits: Vec<sample::Visit>, api: Vec<sample::ApiReading>, rails: Vec<sample::RailReading>,
        footprint: Option<sample::Footprint>, coverage: sample::Coverage, lost_events: u64,
        notes: Vec<sample::Text>, ..
    } }
    let _: fn(&mut sample::Sample, i64) = sample::Sample::shift;
    implements!(sample::Sample: Clone + Debug + Default + Serialize);
    fields! { sample::Sensors {
        uuid: Option<sample::Text>, driver_version: Option<sample::Text>,
        cuda_version: Option<sample::Text>, memory_used_bytes: Option<u64>,
        memory_total_bytes: Option<u64>, gtt_used_bytes: Option<u64>, gtt_total_bytes: Option<u64>,
        memory_busy_percent: Option<f64>, encoder_percent: Option<f64>,
        decoder_percent: Option<f64>, video_percent: Option<f64>, sm_active_percent: Option<f64>,
        tensor_active_percent: Option<f64>, temperature_celsius: Option<f64>,
        temperatures_celsius: BTreeMap<sample::Text, f64>, power_watts: Option<f64>,
        socket_power_watts: Option<f64>, power_limit_watts: Option<f64>, energy_joules: Option<f64>,
        fan_rpm: Option<u64>, fan_percent: Option<f64>, core_clock_mhz: Option<u64>,
        core_clock_max_mhz: Option<u64>, memory_clock_mhz: Option<u64>,
        memory_clock_max_mhz: Option<u64>, pcie_generation: Option<u64>,
        pcie_max_generation: Option<u64>, pcie_width: Option<u64>, pcie_max_width: Option<u64>,
        pcie_tx_bytes_per_second: Option<u64>, pcie_rx_bytes_per_second: Option<u64>,
        performance_state: Option<sample::Text>, throttle_reasons: Option<Vec<sample::Throttle>>,
        ecc_corrected_errors: Option<u64>, ecc_uncorrected_errors: Option<u64>,
        instances: Vec<sample::Instance>, ..
    } }
    implements!(sample::Sensors: Clone + Debug + Default + PartialEq + Serialize);
    fields! { sample::Signal {
        fence: otop_common::maps::FenceId, time_ns: Option<u64>,
    } }
    implements!(sample::Signal: Clone + Debug + PartialEq + Serialize);
    let _ = |value: sample::State| {
        matches!(
            value,
            sample::State::Active
                | sample::State::Dozing
                | sample::State::Suspended
                | sample::State::Stale
                | sample::State::Lost
        )
    };
    implements!(sample::State: Copy + Debug + Default + PartialEq + Serialize);
    let _ = |value: sample::Submitter| {
        let (sample::Submitter::Process { .. }
        | sample::Submitter::Kernel
        | sample::Submitter::Unknown) = value;
    };
    let _: fn(sample::Submitter, bool) -> Option<sample::ProcessId> = sample::Submitter::account;
    implements!(sample::Submitter: Copy + Debug + Eq + Hash + Serialize);
    let _ = |value: sample::Throttle| {
        matches!(
            value,
            sample::Throttle::Power
                | sample::Throttle::Current
                | sample::Throttle::Thermal
                | sample::Throttle::Hardware
                | sample::Throttle::Setting
        )
    };
    implements!(sample::Throttle: Copy + Debug + Ord + Serialize);
    fields! { sample::Timeline {
        start_ns: u64, rings: Vec<sample::Ring>, owners: Vec<sample::Owner>,
        marks: Vec<sample::Mark>, signals: Vec<sample::Signal>, fence_names: Vec<sample::FenceName>,
        open_waits: Vec<sample::Wait>, evictions: Vec<sample::Eviction>, jobs: Vec<sample::Job>,
        waits: Vec<sample::Wait>, vblanks: Vec<sample::Vblank>, ..
    } }
    let _: fn(&sample::Timeline) -> Vec<otop_common::maps::FenceId> =
        sample::Timeline::outside_dependencies;
    let _: fn(&mut sample::Timeline, i64) = sample::Timeline::shift;
    implements!(sample::Timeline: Clone + Debug + Default + PartialEq + Serialize);
    let _ = |value: sample::Topic| {
        matches!(
            value,
            sample::Topic::Timeout
                | sample::Topic::Reset
                | sample::Topic::Wedged
                | sample::Topic::Xid
                | sample::Topic::Fault
                | sample::Topic::Detail
        )
    };
    implements!(sample::Topic: Copy + Debug + PartialEq + Serialize);
    fields! { sample::Vblank {
        time_ns: u64, crtc: u32, count: u32,
    } }
    implements!(sample::Vblank: Clone + Debug + PartialEq);
    fields! { sample::Visit {
        process: sample::ProcessId, device: sample::Text, cpu_wait_ns: u64,
    } }
    implements!(sample::Visit: Clone + Debug + Serialize);
    fields! { sample::Vitals {
        parent_pid: Option<u32>, orphaned: Option<bool>, threads: Option<u32>, age_ns: Option<u64>,
        host_memory_bytes: Option<u64>, host_memory_percent: Option<f64>, ..
    } }
    implements!(sample::Vitals: Copy + Debug + Default + Serialize);
    fields! { sample::Wait {
        owner: u32, fence: otop_common::maps::FenceId, start_ns: u64, end_ns: u64,
    } }
    implements!(sample::Wait: Clone + Debug + PartialEq + Serialize);
    let _: fn(&mut Vec<otop_common::maps::FenceId>, otop_common::maps::FenceId) = sample::depend_on;
    let _: fn(otop_common::maps::FenceId) -> [otop_common::maps::FenceId; 2] = sample::job_ids;
}

fn takes_these_arguments(timeline: &mut sample::Timeline) {
    timeline.name_fences(|_context: u64| None::<sample::FenceName>);
}
