//! What was released of `otop::source` and `otop::drivers`.

use std::borrow::Cow;
use std::path::Path;
use std::path::PathBuf;
use std::time::Duration;

use otop::{drivers, sample, source};

fn has_these_items() {
    use otop::source::COLLECT_EVERY as _;
    use otop::source::EVENT_BUFFER_BYTES as _;

    fields! { source::Check {
        name: String, status: source::Status, detail: String,
    } }
    implements!(source::Check: Clone + Debug + PartialEq + Serialize);
    let _: fn(&source::Options) -> source::Machine = source::Machine::open;
    let _: fn(&mut source::Machine) -> sample::Sample = source::Machine::sample;
    let _: fn(&mut source::Machine, bool) = source::Machine::trace_jobs;
    let _: fn(&mut source::Machine, source::Tasks) = source::Machine::list_tasks;
    let _: fn(&source::Machine) -> bool = source::Machine::needs_tending;
    let _: fn(&mut source::Machine) -> bool = source::Machine::collect_events;
    let _: fn(&source::Machine) -> Vec<source::Check> = source::Machine::checks;
    fields! { source::Options {
        procfs: PathBuf, sysfs: PathBuf, ebpf: bool, nvml: bool, cuda: bool,
        event_buffer_bytes: Option<u32>, jobs_on_demand: bool, past_events: bool, rapl: bool,
        footprint: bool, ..
    } }
    implements!(source::Options: Clone + Debug + Default);
    let _: fn(&source::Remote) = source::Remote::sample_now;
    let _: fn(&source::Remote, source::Tasks) = source::Remote::list_tasks;
    let _: fn(&source::Remote, bool) = source::Remote::trace_jobs;
    implements!(source::Remote: Clone);
    let _ = |value: source::Status| {
        let (source::Status::Working | source::Status::Off | source::Status::Failed) = value;
    };
    implements!(source::Status: Copy + Debug + PartialEq + Serialize);
    let _ = |value: source::Tasks| {
        let (source::Tasks::None | source::Tasks::Processes | source::Tasks::Threads) = value;
    };
    implements!(source::Tasks: Copy + Debug + Default + PartialEq);
    let _: fn(&[u8]) -> Cow<str> = source::decode_text;
    let _: fn() -> u64 = source::monotonic_ns;
    let _: fn(&str, u64) -> sample::ClientInfo = source::parse_fdinfo;
    let _: fn(&Path, sample::ProcessId, _) -> Result<(), String> = source::send_signal;
    let _: fn(source::Options, Duration) -> _ = source::watch;
    let _: fn(source::Options, Duration) -> (_, source::Remote) = source::watch_steered;
    fields! { drivers::Driver {
        scheduling: drivers::Scheduling, marks_jobs: bool, submit_ioctls: &'static [u8],
        fdinfo_wakes_device: bool, traces_requests: bool, differs_from_fdinfo: &'static str, ..
    } }
    let _: fn(Option<&str>) -> &'static drivers::Driver = drivers::Driver::named;
    let _: fn(&drivers::Driver) -> bool = drivers::Driver::always_uses_scheduler;
    let _: fn(&drivers::Driver, &str) -> Option<&'static str> = drivers::Driver::engine_of;
    let _: fn(&drivers::Driver, &str) -> drivers::Scheduling = drivers::Driver::scheduling_of;
    let _: fn(&drivers::Driver, &str) -> bool = drivers::Driver::shares_hardware;
    implements!(drivers::Driver: Debug);
    let _ = |value: drivers::Scheduling| {
        let (drivers::Scheduling::InOrder
        | drivers::Scheduling::Firmware
        | drivers::Scheduling::Bypassed) = value;
    };
    implements!(drivers::Scheduling: Copy + Debug + PartialEq);
    let _: fn(&str) -> Option<&'static str> = drivers::by_ring;
    let _: fn(&str) -> bool = drivers::is_display_only;
    let _: fn(&str) -> Option<sample::Kind> = drivers::kind_of;
    let _: fn(&str) -> bool = drivers::uses_shaders;
}

fn takes_these_arguments(driver: &drivers::Driver) -> bool {
    driver.names_engines(["gfx"].into_iter())
}
