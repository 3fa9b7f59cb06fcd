//! Engine time and jobs from the probes' totals, and how they combine with the other sources.

use super::Source::{Ebpf, Estimate, Fdinfo, Sysfs};
use super::*;

/// The submitter of a job that the driver did not mark as the process's own.
fn unmarked(pid: u32) -> Submitter {
    Submitter::Process { id: id(pid), marked: false }
}

#[test]
fn amdgpus_unmarked_jobs_are_the_kernels() {
    let mut bench = Bench::running("amdgpu");
    bench.ring(7, "gfx_0.0.0", 410, 240);
    bench.ring(7, "sdma0", 20, 5);
    bench.ring(7, "sdma0", 30, 60).submitter = unmarked(7);
    bench.ring(0, "sdma1", 40, 2).submitter = Submitter::Kernel;
    let snapshot = bench.tick();
    assert_eq!(load(&snapshot, 7, "gfx"), (Some(41.0), Some(Ebpf)));
    assert_eq!(load(&snapshot, 7, "dma"), (Some(1.0), Some(Ebpf)), "of two copy engines");
    assert_eq!(load(&snapshot, 0, "dma"), (Some(3.5), Some(Ebpf)));
    assert_eq!((row(&snapshot, 7).jobs.jobs, row(&snapshot, 0).jobs.jobs), (Some(245), Some(62)));
    assert_eq!(row(&snapshot, 0).name.as_deref(), Some("[kernel]"));
    assert_eq!(snapshot.devices[0].engines["dma"].load.busy_ns, Some(90 * MS));
}

#[test]
fn a_missing_mark_means_nothing_on_other_drivers_or_without_its_probe() {
    for (driver, marks) in [("lima", true), ("amdgpu", false)] {
        let mut bench = Bench::running(driver);
        bench.sample.coverage.marks = marks;
        bench.ring(7, "gfx", 100, 1).submitter = unmarked(7);
        assert_eq!(pids(&bench.tick()), [7]);
    }
}

#[test]
fn sources_are_never_added_up() {
    let mut bench = Bench::new("amdgpu");
    bench.client(7, "client-id: 1, engine-gfx: 0 ns, engine-dec: 0 ns");
    bench.tick();
    bench.client(7, "client-id: 1, engine-gfx: 390000000 ns, engine-dec: 50000000 ns");
    bench.ring(7, "gfx", 400, 1);
    let snapshot = bench.tick();
    assert_eq!(load(&snapshot, 7, "gfx"), (Some(40.0), Some(Ebpf)));
    assert_eq!(load(&snapshot, 7, "dec"), (Some(5.0), Some(Fdinfo)));
}

#[test]
fn an_unlisted_drivers_rings_replace_fdinfos_engines() {
    let mut bench = Bench::running("novel");
    bench.client(7, "client-id: 1, engine-shader: 400000000 ns");
    bench.ring(7, "queue0", 400, 1);
    let snapshot = bench.tick();
    let engines: Vec<&str> = row(&snapshot, 7).engines.keys().map(|name| &**name).collect();
    assert_eq!(engines, ["queue0"]);
}

#[test]
fn time_in_flight_is_not_engine_time_where_firmware_schedules() {
    let mut bench = Bench::running("panthor");
    bench.ring(7, "panthor-queue-1-0-0", 900, 60);
    let snapshot = bench.tick();
    assert_eq!((row(&snapshot, 7).busy_percent, row(&snapshot, 7).jobs.jobs), (None, Some(60)));
}

#[test]
fn slots_of_one_name_make_an_estimate() {
    let mut bench = Bench::running("panfrost");
    bench.ring(7, "pan_js", 700, 1).ring_id = 1;
    bench.ring(7, "pan_js", 600, 1).ring_id = 2;
    assert_eq!(load(&bench.tick(), 7, "pan_js"), (Some(100.0), Some(Estimate)));
}

#[test]
fn time_without_an_owner_is_unattributed() {
    let mut bench = Bench::running("lima");
    bench.ring(7, "pp", 100, 1);
    bench.ring(0, "pp", 700, 0).submitter = Submitter::Unknown;
    let snapshot = bench.tick();
    let device = &snapshot.devices[0];
    assert_eq!(pids(&snapshot), [7]);
    assert_eq!((device.busy_percent, device.unattributed_percent), (Some(80.0), Some(70.0)));
}

/// Process 7's job began before otop, and ends with the interval. Process 8's job then runs for
/// the half millisecond until fdinfo is read.
#[test]
fn work_after_the_sample_is_not_taken_for_work_without_an_owner() {
    let mut bench = Bench::new("amdgpu");
    bench.client(7, "client-id: 1, engine-gfx: 0 ns");
    bench.client(8, "client-id: 2, engine-gfx: 0 ns");
    bench.tick();
    bench.client(7, "client-id: 1, engine-gfx: 1000000000 ns");
    let next = bench.client(8, "client-id: 2, engine-gfx: 500000 ns");
    Arc::make_mut(&mut next.info).read_ns += MS / 2;
    bench.ring(0, "gfx", 1_000, 0).submitter = Submitter::Unknown;
    let snapshot = bench.tick();
    assert_eq!(load(&snapshot, 7, "gfx"), (Some(100.0), Some(Fdinfo)));
    assert_eq!(load(&snapshot, 8, "gfx"), (Some(0.0), Some(Ebpf)));
}

#[test]
fn load_that_only_the_hardware_sees_is_unattributed() {
    let mut bench = Bench::running("amdgpu");
    bench.sample.devices[0].load_percent = Some(95.0);
    bench.ring(7, "gfx", 50, 60);
    let device = &bench.tick().devices[0];
    assert_eq!((device.busy_percent, device.source), (Some(95.0), Some(Sysfs)));
    assert_eq!(device.unattributed_percent, Some(90.0));
}

/// The card is 80 % busy: 20 % for process 7, 30 % for nobody known, and 30 % that only the sensor
/// sees.
#[test]
fn time_without_an_owner_counts_once_in_the_share_of_power() {
    let mut bench = Bench::running("amdgpu");
    bench.sample.devices[0].load_percent = Some(80.0);
    bench.sample.devices[0].sensors.power_watts = Some(200.0);
    bench.ring(7, "gfx", 200, 1);
    bench.ring(0, "gfx", 300, 0).submitter = Submitter::Unknown;
    let snapshot = bench.tick();
    assert_eq!(snapshot.devices[0].unattributed_percent, Some(60.0));
    assert_eq!(row(&snapshot, 7).estimated_watts, Some(50.0));
}

#[test]
fn a_process_that_ended_is_listed_once_more() {
    let mut bench = Bench::running("amdgpu");
    bench.process(7, "game");
    bench.client(7, "client-id: 1");
    assert!(!row(&bench.tick(), 7).exited);
    bench.process(7, "game").exited = true;
    assert!(row(&bench.tick(), 7).exited);
    assert!(pids(&bench.tick()).is_empty());
}

#[test]
fn the_first_snapshot_knows_memory_and_no_load() {
    let mut bench = Bench::new("amdgpu");
    bench.client(7, "client-id: 1, engine-gfx: 5 ns, memory-vram: 2 KiB");
    bench.ring(7, "gfx", 50, 60);
    let snapshot = bench.tick();
    let process = row(&snapshot, 7);
    assert_eq!(
        (process.memory_bytes, process.busy_percent, process.jobs.jobs),
        (Some(2048), None, None)
    );
}

#[test]
fn a_time_is_an_estimate_once_more_of_it_is_guessed_than_the_stated_accuracy() {
    let source = |busy_ms, jobs, guessed_ns| {
        let mut bench = Bench::running("lima");
        let RingUsage { submitter, device, ring_id, .. } =
            bench.ring(7, "pp", busy_ms, jobs).clone();
        let doubt = RingDoubt { submitter, device, ring_id, yielded_ns: 0, guessed_ns };
        bench.sample.ring_doubts.push(doubt);
        let snapshot = bench.tick();
        assert_eq!(snapshot.devices[0].source, row(&snapshot, 7).source);
        row(&snapshot, 7).source.unwrap()
    };
    assert_eq!([source(900, 10, MS / 2), source(900, 10, MS)], [Ebpf, Estimate]);
    assert_eq!([source(50, 1_000, 4 * MS), source(50, 1_000, 6 * MS)], [Ebpf, Estimate]);
}

#[test]
fn a_driver_whose_scheduler_is_not_the_watched_one_has_no_job_counts() {
    let jobs = |driver, coverage| {
        let mut bench = Bench::running(driver);
        bench.sample.coverage = coverage;
        bench.client(7, "client-id: 1");
        row(&bench.tick(), 7).jobs.jobs
    };
    let only_amdgpu = Coverage { scheduler: true, only_amdgpu: true, ..Coverage::default() };
    let without_amdgpu = Coverage { scheduler: true, without_amdgpu: true, ..Coverage::default() };
    assert_eq!(jobs("amdgpu", only_amdgpu), Some(0));
    assert_eq!(jobs("amdgpu", without_amdgpu), None);
    assert_eq!(jobs("v3d", only_amdgpu), None);
    assert_eq!(jobs("v3d", without_amdgpu), Some(0));
}
