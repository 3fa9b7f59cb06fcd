//! What was released of `otop::model` and the root of the crate.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::time::SystemTime;

use otop::{Mine, Share, busy, model, sample};

fn has_these_items() {
    use otop::model::SCHEMA as _;
    use otop::model::busy::Mine as _;
    use otop::model::busy::Share as _;
    use otop::model::energy::LONGEST_UPDATE_NS as _;
    use otop::model::stat::MOST_PHASES as _;
    use otop::model::why::HANG_AFTER_NS as _;

    fields! { model::Api {
        usage: sample::ApiUse, blocked_percent: Option<f64>, verdict: Option<model::Bound>, ..
    } }
    let _: fn(sample::ApiUse, u64, Option<f64>, Option<u64>, u64) -> model::Api = model::Api::judge;
    implements!(model::Api: Clone + Debug + Serialize);
    let _ = |value: model::Bound| {
        matches!(
            value,
            model::Bound::Gpu
                | model::Bound::Host
                | model::Bound::Copies
                | model::Bound::Idle
                | model::Bound::Stuck
        )
    };
    implements!(model::Bound: Copy + Debug + PartialEq + Serialize);
    fields! { model::Comparison {
        pid: u32, name: Option<sample::Text>, device: sample::Text, engine: sample::Text,
        ebpf_ns: Option<u64>, fdinfo_ns: Option<u64>, difference_percent: Option<f64>,
        expected: &'static str, ..
    } }
    implements!(model::Comparison: Clone + Debug + Default + Serialize);
    fields! { model::Device {
        id: sample::Text, driver: Option<sample::Text>, name: Option<sample::Text>,
        state: sample::State, integrated: bool, busy_percent: Option<f64>,
        source: Option<model::Source>, unattributed_percent: Option<f64>, load_percent: Option<f64>,
        oldest_job_ns: Option<u64>, executing_ns: Option<u64>, sensors: sample::Sensors,
        engines: BTreeMap<sample::Text, model::DeviceEngine>, ..
    } }
    let _: fn(&model::Device) -> Option<model::Process> = model::Device::unattributed;
    let _: fn(&model::Device) -> Option<u64> = model::Device::engine_time_ns;
    let _: fn(&model::Device, u64) -> u64 = model::Device::unseen_ns;
    implements!(model::Device: Clone + Debug + Default + Serialize);
    fields! { model::DeviceEngine {
        load: model::Load, unattributed_ns: Option<u64>, ..
    } }
    implements!(model::DeviceEngine: Clone + Debug + Default + Serialize);
    fields! { model::Engine {
        load: model::Load, jobs: model::Jobs, ..
    } }
    implements!(model::Engine: Clone + Debug + Default + Serialize);
    fields! { model::Filter {
        devices: Vec<String>, pids: Vec<u32>, uids: Vec<u32>, ..
    } }
    let _: fn(&model::Filter, &mut model::Snapshot) = model::Filter::apply;
    let _: for<'a> fn(&'a model::Filter, &model::Snapshot) -> Option<&'a str> =
        model::Filter::missing_device;
    let _: fn(&model::Filter, &str, Option<&str>, Option<&str>) -> bool =
        model::Filter::wants_device;
    let _: fn(&model::Filter, Option<u32>, Option<u32>) -> bool = model::Filter::wants_process;
    implements!(model::Filter: Clone + Debug + Default);
    fields! { model::Host {
        cpu_percent: Option<f64>, memory_bytes: Option<(u64, u64)>, own_cpu_percent: Option<f64>,
        own_memory_bytes: Option<u64>, ..
    } }
    implements!(model::Host: Copy + Debug + Default);
    fields! { model::Jobs {
        jobs: Option<u64>, finished_jobs: Option<u64>, wait_ns: Option<u64>,
        wait_p99_ns: Option<u64>, latency_p50_ns: Option<u64>, latency_p99_ns: Option<u64>, ..
    } }
    let _: fn(&model::Jobs) -> Option<u64> = model::Jobs::mean_wait_ns;
    implements!(model::Jobs: Copy + Debug + Default + Serialize);
    fields! { model::Load {
        busy_ns: Option<u64>, busy_percent: Option<f64>, source: Option<model::Source>,
        sampled: bool, ..
    } }
    let _: fn(&model::Load) -> bool = model::Load::is_estimate;
    implements!(model::Load: Copy + Debug + Default + Serialize);
    let _: fn(&mut model::Model, sample::Sample) -> model::Snapshot = model::Model::update;
    implements!(model::Model: Default);
    fields! { model::Process {
        id: sample::ProcessId, pid: u32, name: Option<sample::Text>, uid: Option<u32>,
        user: Option<sample::Text>, device: sample::Text, exited: bool, host_pid: bool,
        memory_bytes: Option<u64>, memory_regions: BTreeMap<sample::Text, sample::Region>,
        busy_percent: Option<f64>, source: Option<model::Source>, sampled: bool,
        total_busy_ns: Option<u64>, total_is_estimate: bool, estimated_watts: Option<f64>,
        estimated_joules: Option<f64>, jobs: model::Jobs, jobs_source: Option<model::Source>,
        engines: BTreeMap<sample::Text, model::Engine>, executing_ns: u64,
        kind: Option<sample::Kind>, cpu_wait_ns: Option<u64>, api: Option<_>,
        gpu_instance: Option<u32>, queues: Option<u32>, cpu_percent: Option<f64>,
        vitals: sample::Vitals, identity: Arc<sample::Identity>, lineage: Arc<sample::Lineage>, ..
    } }
    let _: fn(&model::Process) -> Option<u64> = model::Process::engine_time_ns;
    let _: fn(&model::Process) -> Option<String> = model::Process::user_or_uid;
    let _: fn(&model::Process) -> Option<String> = model::Process::container;
    let _: fn(&model::Process) -> bool = model::Process::is_estimate;
    let _: fn(sample::Text, &[&model::Process]) -> model::Process = model::Process::sum;
    implements!(model::Process: Clone + Debug + Default + Serialize);
    let _: fn(Range<u64>) -> model::Slice = model::Slice::new;
    let _: fn(&mut model::Slice, &sample::Sample) = model::Slice::add;
    let _: fn(model::Slice) -> sample::Sample = model::Slice::finish;
    fields! { model::Snapshot {
        schema: u32, time: Option<SystemTime>, monotonic_ns: u64, interval_ns: u64, missing_ns: u64,
        lost_events: u64, coverage: sample::Coverage, marks: Vec<sample::Mark>,
        notes: Vec<sample::Text>, events: Vec<sample::Event>, devices: Vec<model::Device>,
        processes: Vec<model::Process>, tasks: Vec<model::Process>, host: Option<model::Host>, ..
    } }
    let _: fn(&model::Snapshot) -> Option<String> = model::Snapshot::rfc3339_time;
    let _: fn(&model::Snapshot) -> String = model::Snapshot::moment;
    let _: fn(&model::Snapshot, Option<u64>) -> Option<f64> = model::Snapshot::per_second;
    implements!(model::Snapshot: Clone + Debug + Serialize);
    let _ = |value: model::Source| {
        matches!(
            value,
            model::Source::Ebpf
                | model::Source::Fdinfo
                | model::Source::Nvml
                | model::Source::Sysfs
                | model::Source::Estimate
        )
    };
    let _: fn(model::Source) -> &'static str = model::Source::name;
    implements!(model::Source: Copy + Debug + Ord + Serialize);
    let _: fn(sample::Sample, sample::Sample, &model::Filter) -> Vec<model::Comparison> =
        model::compare;
    fields! { model::energy::Measurement {
        joules: f64, method: model::energy::Method, period_ns: u64, ..
    } }
    implements!(model::energy::Measurement: Clone + Debug);
    let _ = |value: model::energy::Method| {
        matches!(value, model::energy::Method::Counter | model::energy::Method::Integrated)
    };
    implements!(model::energy::Method: Copy + Debug + PartialEq + Serialize);
    fields! { model::energy::Rail {
        covers: &'static str, is_device: bool, ..
    } }
    let _: fn(&model::energy::Rail) -> Option<f64> = model::energy::Rail::total_joules;
    let _: fn(
        &model::energy::Rail,
        &Range<u64>,
    ) -> Result<model::energy::Measurement, &'static str> = model::energy::Rail::between;
    implements!(model::energy::Rail: Default);
    fields! { model::energy::Rails {
        all: BTreeMap<sample::Text, model::energy::Rail>, ..
    } }
    let _: fn(&mut model::energy::Rails, u64) = model::energy::Rails::remember;
    let _: fn(&mut model::energy::Rails, &sample::Sample) = model::energy::Rails::add;
    let _: fn(&model::energy::Rails, u64) -> bool = model::energy::Rails::reach;
    implements!(model::energy::Rails: Default);
    fields! { model::stat::DeviceFigures {
        id: sample::Text, name: Option<sample::Text>, least_memory_bytes: Option<u64>,
        peak_memory_bytes: Option<u64>, least_load_percent: Option<f64>,
        mean_load_percent: Option<f64>, peak_load_percent: Option<f64>,
        own_peak_memory_bytes: Option<u64>, others_busy_ns: Option<u64>,
        engines: BTreeMap<sample::Text, model::stat::EngineFigures>, ..
    } }
    implements!(model::stat::DeviceFigures: Clone + Debug + Default + Serialize);
    fields! { model::stat::Energy {
        rail: sample::Text, covers: &'static str, method: Option<model::energy::Method>,
        not_measured: Option<&'static str>, shorter_than_update: bool, joules: Option<f64>,
        mean_watts: Option<f64>, joules_per_unit: Option<f64>, estimated_own_joules: Option<f64>,
        idle_before_watts: Option<f64>, idle_after_watts: Option<f64>, net_joules: Option<f64>,
        net_mean_watts: Option<f64>, net_joules_per_unit: Option<f64>,
        net_unreliable: Option<&'static str>, ..
    } }
    let _: fn(&model::stat::Energy) -> Option<&'static str> = model::stat::Energy::remark;
    implements!(model::stat::Energy: Clone + Debug + Default + Serialize);
    fields! { model::stat::EngineFigures {
        busy_ns: Option<u64>, busy_percent: Option<f64>, source: Option<model::Source>,
        sampled: bool, jobs: Option<u64>, wait_ns: Option<u64>, ..
    } }
    let _: fn(&model::stat::EngineFigures) -> bool = model::stat::EngineFigures::is_estimate;
    implements!(model::stat::EngineFigures: Clone + Debug + Default + Serialize);
    fields! { model::stat::Figure {
        label: model::stat::Label, value: Option<f64>, is_estimate: bool,
        remark: Option<&'static str>, ..
    } }
    implements!(model::stat::Figure: Clone + Debug);
    let _ = |value: model::stat::Instant| {
        matches!(
            value,
            model::stat::Instant::BaselineBegins
                | model::stat::Instant::RunBegins
                | model::stat::Instant::Phase(..)
                | model::stat::Instant::Units(..)
                | model::stat::Instant::End { .. }
        )
    };
    implements!(model::stat::Instant: Clone + Debug);
    fields! { model::stat::Label {
        phase: Option<String>, subject: String, figure: String, ..
    } }
    implements!(model::stat::Label: Clone + Debug + Eq + Hash + Serialize);
    fields! { model::stat::Other {
        pid: Option<u32>, name: Option<sample::Text>, device: sample::Text, busy_ns: Option<u64>,
        sampled: bool, peak_memory_bytes: Option<u64>, ..
    } }
    implements!(model::stat::Other: Clone + Debug + Default + Serialize);
    fields! { model::stat::Phase {
        name: String, window: model::stat::Window, ..
    } }
    implements!(model::stat::Phase: Clone + Debug + Serialize);
    fields! { model::stat::Plan {
        mine: Mine, filter: model::Filter, units: Option<f64>, baseline_limit_watts: f64,
        interval_ns: u64, ..
    } }
    implements!(model::stat::Plan: Clone + Debug + Default);
    fields! { model::stat::Report {
        schema: u32, command: Vec<String>, last: model::stat::Run, runs: Vec<model::stat::Run>,
        summary: Vec<model::stat::Spread>, lost_events: u64, notes: Vec<sample::Text>, ..
    } }
    implements!(model::stat::Report: Clone + Debug + Serialize);
    fields! { model::stat::Run {
        exit_code: i32, window: model::stat::Window, phases: Vec<model::stat::Phase>, ..
    } }
    let _: fn(&model::stat::Run) -> Vec<model::stat::Figure> = model::stat::Run::figures;
    implements!(model::stat::Run: Clone + Debug + Serialize);
    fields! { model::stat::Spread {
        label: model::stat::Label, count: u64, mean: f64, standard_deviation: Option<f64>,
        least: f64, most: f64, estimate: bool, ..
    } }
    implements!(model::stat::Spread: Clone + Debug + Serialize);
    let _: fn(model::stat::Plan) -> model::stat::Stopwatch = model::stat::Stopwatch::new;
    let _: fn(&mut model::stat::Stopwatch, u64, model::stat::Instant) = model::stat::Stopwatch::at;
    let _: fn(&mut model::stat::Stopwatch, u64, model::stat::Instant) =
        model::stat::Stopwatch::begin;
    let _: fn(&model::stat::Stopwatch) -> bool = model::stat::Stopwatch::has_units;
    let _: fn(&model::stat::Stopwatch) -> u64 = model::stat::Stopwatch::sampled_ns;
    let _: fn(&mut model::stat::Stopwatch, sample::Sample) = model::stat::Stopwatch::add;
    let _: fn(&mut model::stat::Stopwatch, sample::Text) = model::stat::Stopwatch::note;
    let _: fn(&model::stat::Stopwatch, u64) -> bool = model::stat::Stopwatch::reaches;
    let _: fn(model::stat::Stopwatch, Vec<String>) -> Option<model::stat::Report> =
        model::stat::Stopwatch::finish;
    implements!(model::stat::Stopwatch: Default);
    fields! { model::stat::Window {
        duration_ns: u64, complete: bool, processes: u64, jobs: Option<u64>, wait_ns: Option<u64>,
        peak_memory_bytes: Option<u64>, units: Option<f64>, api: Option<model::Api>,
        engines: BTreeMap<sample::Text, model::stat::EngineFigures>,
        devices: Vec<model::stat::DeviceFigures>, others: Vec<model::stat::Other>,
        energy: Vec<model::stat::Energy>, ..
    } }
    implements!(model::stat::Window: Clone + Debug + Default + Serialize);
    let _: fn(&[model::stat::Run]) -> Vec<model::stat::Spread> = model::stat::summarise;
    let _: fn(model::why::Question) -> model::why::Analysis = model::why::Analysis::new;
    let _: fn(&mut model::why::Analysis, Arc<sample::Sample>) = model::why::Analysis::add;
    let _: fn(&mut model::why::Analysis, sample::Text) = model::why::Analysis::note;
    let _: fn(model::why::Analysis) -> model::why::Findings = model::why::Analysis::finish;
    implements!(model::why::Analysis: Default);
    fields! { model::why::Blocked {
        process: model::why::Party, tid: Option<u32>, holder: model::why::Holder, waits: u64,
        wait_ns: u64, longest_ns: u64, still_blocked: bool, ..
    } }
    implements!(model::why::Blocked: Clone + Debug + Serialize);
    fields! { model::why::Caller {
        party: model::why::Party, duration_ns: u64, memory_bytes: Option<u64>, api: model::Api, ..
    } }
    implements!(model::why::Caller: Clone + Debug + Serialize);
    let _ = |value: model::why::Cause| {
        matches!(
            value,
            model::why::Cause::Contention
                | model::why::Cause::Dependency
                | model::why::Cause::Hang
                | model::why::Cause::Sharing
                | model::why::Cause::Eviction
                | model::why::Cause::Throttle
                | model::why::Cause::Own
                | model::why::Cause::Unknown
        )
    };
    let _: fn(model::why::Cause) -> &'static str = model::why::Cause::name;
    let _: fn(model::why::Cause) -> bool = model::why::Cause::is_stall;
    implements!(model::why::Cause: Copy + Debug + Hash + Ord + Serialize);
    fields! { model::why::Chain {
        links: Vec<model::why::Holder>, wait_ns: u64, ..
    } }
    implements!(model::why::Chain: Clone + Debug + Serialize);
    fields! { model::why::DeviceUse {
        id: sample::Text, driver: Option<sample::Text>, name: Option<sample::Text>,
        busy_percent: Option<f64>, blind_spot: Option<&'static str>, users: Vec<model::why::User>,
        throttled: Vec<model::why::Throttled>, ..
    } }
    let _: fn(&model::why::DeviceUse) -> Option<&'static str> = model::why::DeviceUse::doubt;
    implements!(model::why::DeviceUse: Clone + Debug + Serialize);
    fields! { model::why::Episode {
        start: model::why::Moment, length_ns: u64, ..
    } }
    implements!(model::why::Episode: Copy + Debug + Default + Serialize);
    fields! { model::why::Family {
        count: u64, parent_pid: u32, parent_name: Option<sample::Text>, ..
    } }
    implements!(model::why::Family: Clone + Debug + PartialEq + Serialize);
    fields! { model::why::Fence {
        driver: sample::Text, timeline: sample::Text, ..
    } }
    implements!(model::why::Fence: Clone + Debug + Eq + Hash + Serialize);
    fields! { model::why::Findings {
        schema: u32, start: model::why::Moment, duration_ns: u64, lost_events: u64,
        has_vblanks: bool, notes: Vec<sample::Text>, stalls: Vec<model::why::Stall>,
        processes: Vec<model::why::Waits>, worst: Vec<model::why::SingleWait>,
        hangs: Vec<model::why::Hang>, blocked: Vec<model::why::Blocked>,
        devices: Vec<model::why::DeviceUse>, callers: Vec<model::why::Caller>,
        leftovers: Vec<model::why::Leftover>, events: Vec<model::why::Incident>, ..
    } }
    let _: fn(&model::why::Findings) -> u64 = model::why::Findings::worst_stall_ns;
    implements!(model::why::Findings: Clone + Debug + Default + Serialize);
    fields! { model::why::Hang {
        owner: Option<model::why::Party>, device: sample::Text, engine: sample::Text,
        run: model::why::Episode, began_earlier: bool, estimate: bool, state: model::why::HangState,
        waiters: Vec<model::why::Party>, ..
    } }
    implements!(model::why::Hang: Clone + Debug + Serialize);
    let _ = |value: model::why::HangState| {
        matches!(
            value,
            model::why::HangState::Running
                | model::why::HangState::TimedOut
                | model::why::HangState::Ended
        )
    };
    implements!(model::why::HangState: Copy + Debug + PartialEq + Serialize);
    fields! { model::why::Holder {
        culprit: Option<model::why::Party>, fence: Option<model::why::Fence>, ..
    } }
    implements!(model::why::Holder: Clone + Debug + Default + PartialEq + Serialize);
    fields! { model::why::Incident {
        time: Option<SystemTime>, event: sample::Event, earlier: bool, moment: model::why::Moment,
        ..
    } }
    implements!(model::why::Incident: Clone + Debug + Serialize);
    fields! { model::why::Leftover {
        device: sample::Text, memory_bytes: u64, owner: Option<model::why::Party>,
        holders: Vec<model::why::Party>, ..
    } }
    implements!(model::why::Leftover: Clone + Debug + Serialize);
    fields! { model::why::Moment {
        time: Option<SystemTime>, monotonic_ns: u64, ..
    } }
    let _: fn(&sample::Sample, u64) -> model::why::Moment = model::why::Moment::new;
    let _: fn(&model::why::Moment) -> Option<String> = model::why::Moment::rfc3339;
    let _: fn(&model::why::Moment) -> String = model::why::Moment::clock;
    implements!(model::why::Moment: Copy + Debug + Default + Serialize);
    fields! { model::why::Part {
        holder: model::why::Holder, cause: model::why::Cause, wait_ns: u64, spans: Vec<Range<u64>>,
        ..
    } }
    implements!(model::why::Part: Clone + Debug + Serialize);
    fields! { model::why::Party {
        pid: Option<u32>, name: Option<sample::Text>, family: Option<model::why::Family>, ..
    } }
    implements!(model::why::Party: Clone + Debug + Default + PartialEq + Serialize);
    fields! { model::why::Question {
        filter: model::Filter, names: Vec<String>, span: Range<u64>, hang_after_ns: u64, ..
    } }
    let _: fn(&model::why::Question) -> u64 = model::why::Question::look_ahead_ns;
    implements!(model::why::Question: Clone + Debug + Default);
    fields! { model::why::SingleWait {
        victim: model::why::Party, device: sample::Text, engine: sample::Text,
        wait: model::why::Episode, stalled_ns: u64, parts: Vec<model::why::Part>, ..
    } }
    implements!(model::why::SingleWait: Clone + Debug + Serialize);
    fields! { model::why::Stall {
        victim: model::why::Party, holder: model::why::Holder, cause: model::why::Cause,
        circumstantial: bool, device: sample::Text, engine: sample::Text, wait_ns: u64,
        jobs: Option<u64>, culprit_run_max_ns: Option<u64>, chains: Vec<model::why::Chain>, ..
    } }
    implements!(model::why::Stall: Clone + Debug + Serialize);
    fields! { model::why::Throttled {
        reason: sample::Throttle, percent: f64, ..
    } }
    implements!(model::why::Throttled: Clone + Debug + Serialize);
    fields! { model::why::User {
        party: model::why::Party, busy_percent: Option<f64>, memory_bytes: Option<u64>,
        wanted: bool, ..
    } }
    implements!(model::why::User: Clone + Debug + Serialize);
    fields! { model::why::Waits {
        party: model::why::Party, device: sample::Text, engine: sample::Text, jobs: u64,
        busy_ns: Option<u64>, wait_ns: u64, stalled_ns: u64, own_ns: u64, unknown_ns: u64,
        lost_ns: u64, wait_p50_ns: Option<u64>, wait_p99_ns: Option<u64>, wait_max_ns: Option<u64>,
        run_p50_ns: Option<u64>, run_max_ns: Option<u64>, worst_stall: Option<model::why::Episode>,
        missed_vblanks: Option<u64>, late: Option<model::why::Episode>, usual_pause_ns: Option<u64>,
        waits: otop_common::histogram::Histogram, runs: otop_common::histogram::Histogram, ..
    } }
    let _: fn(&model::why::Waits) -> f64 = model::why::Waits::harm;
    let _: fn(&model::why::Waits, &model::why::Stall) -> bool = model::why::Waits::suffered;
    implements!(model::why::Waits: Clone + Debug + Serialize);
    let _: fn(
        &[Arc<sample::Sample>],
        otop_common::maps::FenceId,
    ) -> Option<model::why::SingleWait> = model::why::explain;
    fields! { Mine {
        pids: Vec<u32>, uids: Vec<u32>, cgroups: Vec<String>, all_engines: bool, ..
    } }
    let _: fn() -> Mine = Mine::this_process;
    let _: fn(&Mine, &model::Process) -> Option<bool> = Mine::includes;
    let _: fn(&Mine, &model::Snapshot) -> Vec<Share> = Mine::shares;
    implements!(Mine: Clone + Debug + Default);
    fields! { Share {
        id: sample::Text, mine_percent: Option<f64>, others_percent: Option<f64>,
        unknown_percent: Option<f64>, busy_percent: Option<f64>, ..
    } }
    let _: fn(&Share, f64) -> bool = Share::is_below;
    implements!(Share: Clone + Debug + PartialEq + Serialize);
    let _: fn(&Mine, Duration) -> Vec<Share> = busy;
}
