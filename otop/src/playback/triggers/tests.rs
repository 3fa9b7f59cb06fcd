//! Made-up samples, and the reasons to save that they must give.

use super::*;
use crate::sample::{
    DeviceReading, Event, EventKind, FenceId, Flip, Job, Mark, Outcome, Owner, ProcessReading,
    Ring, Sample, Screen, Submitter, Timeline,
};

const MS: u64 = 1_000_000;
const ON_WAIT: Triggers = Triggers { wait: Some(Duration::from_millis(50)), run: None };
const ON_RUN: Triggers = Triggers { wait: None, run: Some(Duration::from_millis(50)) };

fn reason(triggers: Triggers, sample: &Sample) -> Option<String> {
    triggers.reason_in(&ResolvedTimeline::new(Arc::new(sample.clone()), &Filter::default()), &[])
}

/// The interval from 1 s to 2 s, with one job.
fn sample(driver: &str, ring: &str, job: Job) -> Sample {
    let device =
        DeviceReading { id: "card".into(), driver: Some(driver.into()), ..Default::default() };
    let timeline = Timeline {
        start_ns: 1_000 * MS,
        rings: vec![Ring { device: "card".into(), name: ring.into(), id: 1 }],
        owners: vec![Owner { submitter: Submitter::Kernel, tid: None, thread: None }],
        jobs: vec![job],
        ..Timeline::default()
    };
    Sample { monotonic_ns: 2_000 * MS, devices: vec![device], timeline, ..Sample::default() }
}

/// A job that is handed to its ring as soon as it is queued.
fn job(queued_ms: u64, started_ms: u64, done_ms: u64) -> Job {
    Job {
        queued_ns: Some(queued_ms * MS),
        run_ns: Some(queued_ms * MS),
        started_ns: Some(started_ms * MS),
        done_ns: Some(done_ms * MS),
        ..Job::default()
    }
}

#[test]
fn each_limit_goes_by_its_own_part_of_a_job() {
    let waiting = sample("amdgpu", "gfx", job(1_100, 1_200, 1_210));
    assert_eq!(
        reason(ON_WAIT, &waiting).unwrap(),
        "a job waited for over 50.0 ms on gfx: at 1.100 s, [kernel] waited 100 ms"
    );
    assert_eq!(reason(ON_RUN, &waiting), None);

    let running = sample("amdgpu", "gfx", job(1_100, 1_110, 1_210));
    assert_eq!(reason(ON_WAIT, &running), None);
    assert_eq!(
        reason(ON_RUN, &running).unwrap(),
        "a job ran for over 50.0 ms on gfx: at 1.110 s, [kernel] ran 100 ms"
    );
}

#[test]
fn the_execution_of_an_i915_job_is_no_wait() {
    // i915 has no event for a job's start.
    let ended = Job { started_ns: None, ..job(1_100, 0, 1_900) };
    let in_flight = Job { done_ns: None, ..ended.clone() };
    for job in [ended, in_flight] {
        assert_eq!(reason(ON_WAIT, &sample("i915", "rcs0", job.clone())), None);
        assert!(reason(ON_WAIT, &sample("amdgpu", "gfx", job)).is_some());
    }
}

#[test]
fn where_firmware_schedules_a_wait_ends_at_the_hand_over() {
    let handed_over_at_once = job(1_100, 1_200, 1_210);
    let held_back = Job { run_ns: Some(1_200 * MS), ..handed_over_at_once.clone() };
    assert_eq!(reason(ON_WAIT, &sample("xe", "rcs0", handed_over_at_once)), None);
    assert!(reason(ON_WAIT, &sample("xe", "rcs0", held_back)).is_some());
}

#[test]
fn a_hung_job_counts_only_in_the_interval_in_which_it_passes_the_limit() {
    let fires = |started_ms| {
        let hung = Job { done_ns: None, ..job(0, started_ms, 0) };
        reason(ON_RUN, &sample("amdgpu", "gfx", hung)).is_some()
    };
    assert!(!fires(900));
    assert!(fires(960));
    assert!(!fires(1_960));
}

#[test]
fn a_mark_needs_no_limit() {
    let mut sample = sample("amdgpu", "gfx", job(1_100, 1_200, 1_210));
    assert_eq!(reason(Triggers::default(), &sample), None);
    sample.timeline.marks.push(Mark { monotonic_ns: 1_500 * MS, text: "here".into() });
    assert_eq!(reason(Triggers::default(), &sample).unwrap(), "a mark at 1.500 s: here");
}

/// Adds a process with one job on the first ring.
fn add_job_of(sample: &mut Sample, pid: u32, name: &str, job: Job) {
    let id = ProcessId { pid, ..ProcessId::default() };
    sample.processes.push(ProcessReading { id, name: Some(name.into()), ..Default::default() });
    let timeline = &mut sample.timeline;
    timeline.jobs.push(Job {
        owner: timeline.owners.len() as u32,
        id: FenceId { context: 2 * u64::from(pid), seqno: job.queued_ns.unwrap_or(0) },
        outcome: if job.done_ns.is_some() { Outcome::Done } else { Outcome::InFlight },
        ..job
    });
    let submitter = Submitter::Process { id, marked: true };
    timeline.owners.push(Owner { submitter, tid: None, thread: None });
}

fn without_jobs(start_ms: u64) -> Sample {
    let mut sample = sample("amdgpu", "gfx_0.0.0", Job::default());
    sample.timeline.jobs.clear();
    sample.timeline.start_ns = start_ms * MS;
    sample.monotonic_ns = (start_ms + 1_000) * MS;
    sample.coverage.scheduler = true;
    sample
}

fn compositor_behind_hog() -> Sample {
    let mut sample = without_jobs(1_000);
    add_job_of(&mut sample, 20, "hog", job(1_100, 1_100, 1_200));
    add_job_of(&mut sample, 10, "weston", job(1_120, 1_200, 1_201));
    sample
}

#[test]
fn a_reason_says_when_who_and_behind_whom() {
    let mut sample = compositor_behind_hog();
    assert_eq!(
        reason(ON_WAIT, &sample).unwrap(),
        "a job waited for over 50.0 ms on gfx_0.0.0: at 1.120 s, weston (10) waited 80.0 ms, \
         80.0 ms of it behind hog (20)"
    );
    assert_eq!(
        reason(ON_RUN, &sample).unwrap(),
        "a job ran for over 50.0 ms on gfx_0.0.0: at 1.100 s, hog (20) ran 100 ms, with weston (10) \
         behind it"
    );

    let kind = EventKind::Timeout { ring: "gfx_0.0.0".into(), monotonic_ns: 1_199 * MS };
    sample.events.push(Event { device: "card".into(), kind });
    let said = reason(Triggers::default(), &sample).unwrap();
    assert!(
        said.ends_with("at 1.199 s, in a job of hog (20), with weston (10) behind it"),
        "{said}"
    );
}

#[test]
fn a_wait_that_began_in_an_earlier_sample_is_explained_from_its_start() {
    let waiting = Job { started_ns: None, done_ns: None, ..job(1_960, 0, 0) };
    let mut first = without_jobs(1_000);
    add_job_of(&mut first, 20, "hog", job(1_950, 1_950, 1_999));
    add_job_of(&mut first, 30, "other", Job { done_ns: None, ..job(1_955, 1_999, 0) });
    add_job_of(&mut first, 10, "weston", waiting);
    let mut second = without_jobs(2_000);
    add_job_of(&mut second, 30, "other", Job { carried: true, ..job(1_955, 1_999, 2_020) });
    add_job_of(&mut second, 10, "weston", Job { carried: true, ..job(1_960, 2_020, 2_021) });

    let mut watch = TriggerWatch::new(ON_WAIT, None);
    assert_eq!(watch.add(&Arc::new(first)), [""; 0]);
    let said = watch.add(&Arc::new(second)).concat();
    assert!(said.ends_with("weston (10) waited 60.0 ms, 39.0 ms of it behind hog (20)"), "{said}");
}

#[test]
fn the_wait_of_a_page_table_job_is_no_reason() {
    let from_worker = sample("amdgpu", "sdma0", job(1_100, 1_200, 1_210));
    assert_eq!(reason(ON_WAIT, &from_worker), None);

    let mut from_process = compositor_behind_hog();
    from_process.coverage.marks = true;
    assert!(reason(ON_WAIT, &from_process).is_some());
    let id = from_process.processes[1].id;
    from_process.timeline.owners[2].submitter = Submitter::Process { id, marked: false };
    assert_eq!(reason(ON_WAIT, &from_process), None);
}

/// A second of a screen at 100 Hz. At each of the `hogged` vblanks, a job of 32 ms gets ahead of
/// the compositor's, and the screen drops three frames.
fn second_of_desktop(start_ms: u64, hogged: &[u64]) -> Arc<Sample> {
    let mut sample = without_jobs(start_ms);
    sample.coverage.frames = true;
    let name = Some("DP-1".into());
    let screen = Screen { device: "card".into(), crtc: 0, name, period_ns: Some(10 * MS) };
    sample.timeline.screens.push(screen);
    let mut vblank = 0;
    while vblank < 100 {
        let begin_ms = start_ms + vblank * 10 + 2;
        let mut started_ms = begin_ms;
        if hogged.contains(&vblank) {
            add_job_of(&mut sample, 20, "hog", job(begin_ms - 1, begin_ms - 1, begin_ms + 31));
            started_ms += 31;
            vblank += 3;
        }
        add_job_of(&mut sample, 10, "weston", job(begin_ms, started_ms, started_ms + 1));
        let drawn = sample.timeline.jobs.last().unwrap();
        sample.timeline.flips.push(Flip {
            owner: drawn.owner,
            committed_ns: begin_ms * MS,
            fences: vec![drawn.id],
            ready_ns: drawn.done_ns,
            shown_ns: Some((start_ms + vblank * 10 + 9) * MS),
            vblank: (start_ms / 10 + vblank) as u32,
            ..Flip::default()
        });
        vblank += 1;
    }
    Arc::new(sample)
}

#[test]
fn a_stutter_is_saved_once_when_it_has_dropped_enough() {
    let seconds = [
        second_of_desktop(1_000, &[20]),
        second_of_desktop(2_000, &[80, 90]),
        // This goes on with the stutter before it.
        second_of_desktop(3_000, &[5, 15, 25]),
        second_of_desktop(4_000, &[50, 60]),
    ];
    let reasons_with = |least_dropped| {
        let mut watch = TriggerWatch::new(Triggers::default(), least_dropped);
        seconds.each_ref().map(|sample| watch.add(sample))
    };
    let saves_with = |least_dropped| reasons_with(least_dropped).map(|reasons| reasons.len());
    assert_eq!(saves_with(None), [0, 0, 0, 0]);
    assert_eq!(saves_with(Some(1)), [1, 1, 0, 1]);
    assert_eq!(saves_with(Some(4)), [0, 1, 0, 1]);
    assert_eq!(saves_with(Some(7)), [0, 0, 1, 0]);
    assert_eq!(
        reasons_with(Some(3))[0],
        ["DP-1 dropped 3 frames: at 1.199 s, weston (10) showed nothing new for 40.0 ms, behind \
          hog (20) (contention)"]
    );
}
