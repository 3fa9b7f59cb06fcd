//! Who owns a job, and whether the filter lets the job through.

use std::sync::Arc;

use super::{job, owner, resolve, sample};
use crate::model::Filter;
use crate::model::tests::id;
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{Eviction, FenceId, Job, ProcessReading, Sample, Submitter, Wait};

/// The index of the job that the driver did not mark. That job's owner has the same index.
const UNMARKED: u32 = 1;

/// A sample with four jobs, in this order: a marked job of process 10, an unmarked job of process
/// 10, a job of the kernel, and a job without a known owner. Process 10 is called blender, and
/// belongs to user 1000.
fn four_jobs(driver: &str, ring: &str) -> Sample {
    let mut sample = sample(driver, &[ring]);
    let unmarked = Submitter::Process { id: id(10), marked: false };
    sample.timeline.owners.extend([unmarked, Submitter::Kernel, Submitter::Unknown].map(owner));
    for owner in 0..4 {
        sample.timeline.jobs.push(Job { owner, ..job(10, 20, 30, 70) });
    }
    sample.processes.push(ProcessReading {
        id: id(10),
        name: Some("blender".into()),
        uid: Some(1000),
        ..ProcessReading::default()
    });
    sample
}

fn on_amdgpu() -> Sample {
    four_jobs("amdgpu", "gfx_0.0.0")
}

fn owner_pids(sample: Sample) -> Vec<Option<u32>> {
    resolve(sample).jobs().map(|job| job.owner().pid()).collect()
}

fn wanted_jobs(sample: Sample, filter: &Filter) -> Vec<bool> {
    ResolvedTimeline::new(Arc::new(sample), filter).jobs().map(|job| job.is_wanted()).collect()
}

fn only_device(name: &str) -> Filter {
    Filter { devices: vec![name.into()], ..Filter::default() }
}

#[test]
fn a_job_without_the_drivers_mark_is_the_kernels() {
    assert_eq!(owner_pids(on_amdgpu()), [Some(10), Some(0), Some(0), None]);

    let timeline = resolve(on_amdgpu());
    let names: Vec<_> = timeline.jobs().map(|job| job.owner().name.as_deref()).collect();
    assert_eq!(names, [Some("blender"), Some("[kernel]"), Some("[kernel]"), None]);
    assert_eq!(timeline.job(UNMARKED as usize).submitter().pid(), Some(10));
}

#[test]
fn marks_count_only_where_the_driver_makes_them_and_they_were_watched() {
    let as_submitted = [Some(10), Some(10), Some(0), None];
    assert_eq!(owner_pids(four_jobs("v3d", "v3d_bin")), as_submitted);

    let mut unwatched = on_amdgpu();
    unwatched.coverage.marks = false;
    assert_eq!(owner_pids(unwatched), as_submitted);
}

#[test]
fn waits_and_evictions_need_no_mark() {
    let mut sample = on_amdgpu();
    let wait = Wait { owner: UNMARKED, fence: FenceId::default(), start_ns: 5, end_ns: 9 };
    let eviction = Eviction { time_ns: 7, owner: UNMARKED, device: None, bytes: None };
    sample.timeline.waits.push(wait);
    sample.timeline.evictions.push(eviction);

    let timeline = resolve(sample);
    let wait = timeline.waits().next().unwrap();
    assert_eq!(wait.thread.pid(), Some(10));
    assert_eq!(wait.span, 5..9);
    assert_eq!(timeline.evictions().next().unwrap().mover.pid(), Some(10));
}

#[test]
fn the_filter_goes_by_a_jobs_owner_and_removes_no_job() {
    let by_pid = |pid| Filter { pids: vec![pid], ..Filter::default() };
    let by_uid = |uid| Filter { uids: vec![uid], ..Filter::default() };
    assert_eq!(wanted_jobs(on_amdgpu(), &Filter::default()), [true; 4]);
    assert_eq!(wanted_jobs(on_amdgpu(), &by_pid(10)), [true, false, false, false]);
    assert_eq!(wanted_jobs(on_amdgpu(), &by_pid(0)), [false, true, true, false]);
    assert_eq!(wanted_jobs(on_amdgpu(), &by_uid(1000)), [true, false, false, false]);
    assert_eq!(wanted_jobs(on_amdgpu(), &by_uid(1001)), [false; 4]);
}

#[test]
fn a_device_is_matched_by_its_id_its_uuid_or_its_driver() {
    let mut sample = on_amdgpu();
    sample.devices[0].sensors.uuid = Some("GPU-1234".into());
    for name in ["0000:03:00.0", "03:00.0", "gpu-1234", "amdgpu"] {
        assert_eq!(wanted_jobs(sample.clone(), &only_device(name)), [true; 4], "{name}");
    }
    for name in ["04:00.0", "xe"] {
        assert_eq!(wanted_jobs(sample.clone(), &only_device(name)), [false; 4], "{name}");
    }
}

#[test]
fn a_traces_device_is_matched_by_the_driver_that_its_rings_point_to() {
    let mut sample = on_amdgpu();
    sample.devices[0].resembles = sample.devices[0].driver.take();
    let sample = Arc::new(sample);

    let timeline = ResolvedTimeline::new(sample.clone(), &only_device("amdgpu"));
    assert_eq!(&*timeline.rings()[0].engine, "gfx");
    assert!(timeline.rings()[0].is_wanted);
    assert_eq!(timeline.wanted_devices().count(), 1);

    let timeline = ResolvedTimeline::new(sample, &only_device("xe"));
    assert!(!timeline.rings()[0].is_wanted);
    assert_eq!(timeline.wanted_devices().count(), 0);
}
