//! The slices of jobs, and of threads that are blocked on fences.
//!
//! A ring has up to three tracks. A ring named `gfx` has these:
//!
//! - `gfx waits` shows the jobs that are waiting.
//! - `gfx` shows the jobs that are executing.
//! - `gfx (in flight)` shows the time for which it is not known whether a job waited or executed.

use std::ops::Range;

use super::arrows::Arrows;
use super::proto::TrackEvent;
use super::tracks::{Track, Tracks};
use crate::model::timeline::{ResolvedJob, ResolvedOwner, ResolvedTimeline, ResolvedWait};
use crate::sample::{Outcome, ProcessId};
use crate::text::printable;

/// Adds a slice for each part of a job's life that is known. A part that still lasts
/// is drawn up to the timeline's end.
pub fn add_job(
    tracks: &mut Tracks,
    arrows: &mut Arrows,
    job: ResolvedJob,
    timeline: &ResolvedTimeline,
) {
    let now_ns = timeline.span().end;
    if job.ring.is_stream {
        add_kernel(tracks, job, now_ns);
        return;
    }
    let device = tracks.device_group(&job.ring.key.device);
    let ring = printable(&job.ring.key.name);

    let wait = job.wait().map(|wait| wait.until(now_ns)).filter(|span| !span.is_empty());
    if let Some(span) = wait {
        add_wait(tracks, device.track(format!("{ring} waits")), job, span);
    }

    if let Some(execution) = job.execution() {
        let mut slice = job_event(job);
        arrows.attach(job, &mut slice);
        tracks.add_slice(device.track(ring), execution.until(now_ns), slice);
    } else if let Some(in_flight) = job.in_flight() {
        let mut slice = job_event(job);
        arrows.attach(job, &mut slice);
        let track = device.track(format!("{ring} (in flight)"));
        tracks.add_slice(track, in_flight.until(now_ns), slice);
    } else if !timeline.has_job_ends()
        && let Some(time_ns) = job.first_ns()
    {
        // The trace shows no ends, so any length would be made up. The job becomes an instant.
        tracks.add_instant(device.track(ring), time_ns, job_event(job));
    }
}

/// Each process has streams of its own. A stream holds hundreds of kernels at once, so their waits
/// get no slices.
fn add_kernel(tracks: &mut Tracks, job: ResolvedJob, now_ns: u64) {
    let Some(execution) = job.execution() else { return };
    let stream = format!("{} {}", owner_label(job.owner()), printable(&job.ring.key.name));
    let track = tracks.device_group(&job.ring.key.device).track(stream);
    let name = job.name().map(|name| printable(name).into_owned());
    tracks.add_slice(track, execution.until(now_ns), TrackEvent::named(name.unwrap_or_default()));
}

/// Adds the slices of a job's wait. If it is known when the job became ready, the wait is split
/// into the part for a dependency and the part for the ring.
fn add_wait(tracks: &mut Tracks, track: Track, job: ResolvedJob, span: Range<u64>) {
    let owner = owner_label(job.owner());
    let Some(ready_ns) = job.ready_ns() else {
        tracks.add_slice(track, span, TrackEvent::named(format!("{owner} waits")));
        return;
    };
    // A job without dependencies can only have been held up by earlier jobs of its own queue. Those
    // were waiting for the ring, so the whole wait counts as a wait for the ring.
    let ready_ns = if job.dependencies().is_empty() { span.start } else { ready_ns.min(span.end) };
    if span.start < ready_ns {
        let slice = TrackEvent::named(format!("{owner} waits for a dependency"));
        tracks.add_slice(track.clone(), span.start..ready_ns, slice);
    }
    if ready_ns < span.end {
        let slice = TrackEvent::named(format!("{owner} waits for the ring"));
        tracks.add_slice(track, ready_ns..span.end, slice);
    }
}

pub fn add_blocked_thread(tracks: &mut Tracks, wait: ResolvedWait) {
    let track = tracks.group("Threads blocked on fences").track(owner_label(wait.thread));
    let mut slice = TrackEvent::named("blocked");
    slice.annotate("fence", wait.fence.to_string());
    tracks.add_slice(track, wait.span, slice);
}

fn job_event(job: ResolvedJob) -> TrackEvent {
    let owner = job.owner();
    let mut event = TrackEvent::named(owner_label(owner));
    event.annotate("job", job.id().to_string());
    if job.outcome() != Outcome::Done {
        event.annotate("outcome", format!("{:?}", job.outcome()));
    }
    if let Some(thread) = &owner.thread {
        event.annotate("thread", printable(thread).into_owned());
    }
    event
}

/// Gives `blender (4410)`, `[kernel]` or `[unattributed]`.
fn owner_label(owner: &ResolvedOwner) -> String {
    let name = printable(owner.name.as_deref().unwrap_or("[unattributed]"));
    match owner.pid() {
        Some(pid) if pid != ProcessId::KERNEL.pid => format!("{name} ({pid})"),
        _ => name.into_owned(),
    }
}
