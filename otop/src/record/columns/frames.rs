//! The columns of a block's flips and CPU readings.

use std::collections::HashMap;

use super::Payload;
use super::differences::{DifferenceSeries, FenceSeries, after, difference};
use crate::sample::{CpuReading, Flip, Pacing, Timeline};

// The bits of the `flip_flags` column. The pacing's code is in the bits above these.
const HAS_READY: u32 = 1 << 0;
const HAS_SHOWN: u32 = 1 << 1;
const PACING_SHIFT: u32 = 2;

/// The values from a screen's previous flip that the next one's differences are taken from.
#[derive(Clone)]
struct ScreenSeries {
    commits: DifferenceSeries,
    shown: DifferenceSeries,
    vblanks: DifferenceSeries,
    fences: FenceSeries,
}

fn series_by_screen(timeline: &Timeline) -> Vec<ScreenSeries> {
    let series = ScreenSeries {
        commits: DifferenceSeries::starting_at(timeline.start_ns),
        shown: DifferenceSeries::starting_at(timeline.start_ns),
        vblanks: DifferenceSeries::default(),
        fences: FenceSeries::default(),
    };
    vec![series; timeline.screens.len()]
}

pub fn encode_flips(timeline: &Timeline, payload: &mut Payload) {
    let mut by_screen = series_by_screen(timeline);
    for flip in &timeline.flips {
        let series = &mut by_screen[flip.screen as usize];
        let ready_ns = flip.ready_ns.unwrap_or(flip.committed_ns);
        payload.flip_screen.push(flip.screen);
        payload.flip_owner.push(flip.owner);
        payload.flip_flags.push(flags_of(flip));
        payload.flip_committed.push(series.commits.encode(flip.committed_ns));
        payload.flip_ready.push(difference(flip.committed_ns, ready_ns));
        payload.flip_shown.push(series.shown.encode(flip.shown_ns.unwrap_or(ready_ns)));
        payload.flip_vblank.push(series.vblanks.encode(flip.vblank.into()));
        payload.flip_fence_count.push(flip.fences.len() as u32);
        for fence in &flip.fences {
            payload.flip_fence_context.push(series.fences.context.encode(fence.context));
            payload.flip_fence_seqno.push(series.fences.seqno.encode(fence.seqno));
        }
    }
}

/// Returns `None` if a column is too short, or a screen is not one of the timeline's.
pub fn decode_flips(payload: &Payload, timeline: &Timeline) -> Option<Vec<Flip>> {
    let mut by_screen = series_by_screen(timeline);
    let mut fence_steps = payload.flip_fence_context.iter().zip(&payload.flip_fence_seqno);
    let mut flips = Vec::with_capacity(payload.flip_screen.len());
    for (row, &screen) in payload.flip_screen.iter().enumerate() {
        let series = by_screen.get_mut(screen as usize)?;
        let flags = *payload.flip_flags.get(row)?;
        let committed_ns = series.commits.decode(*payload.flip_committed.get(row)?);
        let ready_ns = after(committed_ns, *payload.flip_ready.get(row)?);
        let shown_ns = series.shown.decode(*payload.flip_shown.get(row)?);
        let mut fences = Vec::new();
        for _ in 0..*payload.flip_fence_count.get(row)? {
            let (&context_step, &seqno_step) = fence_steps.next()?;
            fences.push(series.fences.decode(context_step, seqno_step));
        }
        flips.push(Flip {
            screen,
            owner: *payload.flip_owner.get(row)?,
            committed_ns,
            fences,
            ready_ns: (flags & HAS_READY != 0).then_some(ready_ns),
            shown_ns: (flags & HAS_SHOWN != 0).then_some(shown_ns),
            vblank: series.vblanks.decode(*payload.flip_vblank.get(row)?) as u32,
            pacing: pacing_of(flags >> PACING_SHIFT)?,
        });
    }
    Some(flips)
}

fn flags_of(flip: &Flip) -> u32 {
    let pacing_code = match flip.pacing {
        Pacing::Fixed => 0,
        Pacing::Variable => 1,
        Pacing::Tearing => 2,
        Pacing::Modeset => 3,
    };
    let mut flags = pacing_code << PACING_SHIFT;
    if flip.ready_ns.is_some() {
        flags |= HAS_READY;
    }
    if flip.shown_ns.is_some() {
        flags |= HAS_SHOWN;
    }
    flags
}

fn pacing_of(code: u32) -> Option<Pacing> {
    match code {
        0 => Some(Pacing::Fixed),
        1 => Some(Pacing::Variable),
        2 => Some(Pacing::Tearing),
        3 => Some(Pacing::Modeset),
        _ => None,
    }
}

/// The values from a thread's previous reading that the next one's differences are taken from.
#[derive(Default)]
struct ThreadSeries {
    ran: DifferenceSeries,
    waited: DifferenceSeries,
}

pub fn encode_cpu_readings(timeline: &Timeline, payload: &mut Payload) {
    let mut times = DifferenceSeries::starting_at(timeline.start_ns);
    let mut by_thread: HashMap<u32, ThreadSeries> = HashMap::new();
    for reading in &timeline.cpu_readings {
        let series = by_thread.entry(reading.tid).or_default();
        payload.cpu_time.push(times.encode(reading.time_ns));
        payload.cpu_owner.push(reading.owner);
        payload.cpu_tid.push(reading.tid);
        payload.cpu_ran.push(series.ran.encode(reading.ran_ns));
        payload.cpu_has_waited.push(reading.waited_ns.is_some());
        payload.cpu_waited.push(series.waited.encode(reading.waited_ns.unwrap_or(0)));
    }
}

/// Returns `None` if a column is too short.
pub fn decode_cpu_readings(payload: &Payload, timeline: &Timeline) -> Option<Vec<CpuReading>> {
    let mut times = DifferenceSeries::starting_at(timeline.start_ns);
    let mut by_thread: HashMap<u32, ThreadSeries> = HashMap::new();
    let mut readings = Vec::with_capacity(payload.cpu_tid.len());
    for (row, &tid) in payload.cpu_tid.iter().enumerate() {
        let series = by_thread.entry(tid).or_default();
        let waited_ns = series.waited.decode(*payload.cpu_waited.get(row)?);
        readings.push(CpuReading {
            time_ns: times.decode(*payload.cpu_time.get(row)?),
            owner: *payload.cpu_owner.get(row)?,
            tid,
            ran_ns: series.ran.decode(*payload.cpu_ran.get(row)?),
            waited_ns: payload.cpu_has_waited.get(row)?.then_some(waited_ns),
        });
    }
    Some(readings)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::super::{decode, encode};
    use super::*;
    use crate::sample::{FenceId, Owner, Sample, Screen, Submitter};

    const PACINGS: [Pacing; 4] =
        [Pacing::Fixed, Pacing::Variable, Pacing::Tearing, Pacing::Modeset];

    prop_compose! {
        fn any_flip()(
            screen in 0..2u32,
            (committed_ns, ready_ns, shown_ns, vblank) in any::<(u64, Option<u64>, Option<u64>, u32)>(),
            fences in vec(any::<(u64, u64)>(), 0..3),
            pacing in proptest::sample::select(&PACINGS[..]),
        ) -> Flip {
            let fences = fences.iter().map(|&(context, seqno)| FenceId { context, seqno }).collect();
            Flip { screen, owner: 0, committed_ns, fences, ready_ns, shown_ns, vblank, pacing }
        }
    }

    prop_compose! {
        fn any_reading()(
            tid in 0..3u32,
            (time_ns, ran_ns, waited_ns) in any::<(u64, u64, Option<u64>)>(),
        ) -> CpuReading {
            CpuReading { time_ns, owner: 0, tid, ran_ns, waited_ns }
        }
    }

    fn sample(flips: Vec<Flip>, cpu_readings: Vec<CpuReading>) -> Sample {
        let screen = |crtc| Screen { device: "card".into(), crtc, name: None, period_ns: Some(9) };
        let timeline = Timeline {
            start_ns: 1_000,
            owners: vec![Owner { submitter: Submitter::Kernel, tid: None, thread: None }],
            screens: vec![screen(0), screen(1)],
            flips,
            cpu_readings,
            ..Timeline::default()
        };
        Sample { timeline, ..Sample::default() }
    }

    proptest! {
        #[test]
        fn flips_and_readings_come_back_exactly(
            flips in vec(any_flip(), 0..8),
            readings in vec(any_reading(), 0..8),
        ) {
            let sample = sample(flips, readings);
            prop_assert_eq!(decode(&encode(&sample).unwrap()).unwrap().timeline, sample.timeline);
        }
    }

    #[test]
    fn a_screen_beyond_the_list_or_a_missing_fence_is_damage() {
        let flip = Flip { screen: 1, fences: vec![FenceId::default()], ..Flip::default() };
        let mut timeline = sample(vec![flip], Vec::new()).timeline;
        let mut payload = Payload::default();
        encode_flips(&timeline, &mut payload);
        assert!(decode_flips(&payload, &timeline).is_some());
        payload.flip_fence_count[0] = u32::MAX;
        assert!(decode_flips(&payload, &timeline).is_none());
        payload.flip_fence_count[0] = 1;
        timeline.screens.pop();
        assert!(decode_flips(&payload, &timeline).is_none());
    }
}
