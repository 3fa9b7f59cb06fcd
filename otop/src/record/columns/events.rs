//! The columns of a block's fence waits and vblanks.

use super::Payload;
use super::differences::{DifferenceSeries, FenceSeries, before, difference};
use crate::sample::{Timeline, Vblank, Wait};

pub fn encode_waits(timeline: &Timeline, payload: &mut Payload) {
    let mut fences_by_owner = vec![FenceSeries::default(); timeline.owners.len()];
    let mut ends = DifferenceSeries::starting_at(timeline.start_ns);
    for wait in &timeline.waits {
        let fences = &mut fences_by_owner[wait.owner as usize];
        payload.wait_owner.push(wait.owner);
        payload.wait_context.push(fences.context.encode(wait.fence.context));
        payload.wait_seqno.push(fences.seqno.encode(wait.fence.seqno));
        payload.wait_end.push(ends.encode(wait.end_ns));
        payload.wait_length.push(difference(wait.start_ns, wait.end_ns));
    }
}

/// Returns `None` if a column is too short, or an owner is not one of the timeline's.
pub fn decode_waits(payload: &Payload, timeline: &Timeline) -> Option<Vec<Wait>> {
    let mut fences_by_owner = vec![FenceSeries::default(); timeline.owners.len()];
    let mut ends = DifferenceSeries::starting_at(timeline.start_ns);
    let mut waits = Vec::with_capacity(payload.wait_owner.len());
    for (row, &owner) in payload.wait_owner.iter().enumerate() {
        let fences = fences_by_owner.get_mut(owner as usize)?;
        let fence = fences.decode(*payload.wait_context.get(row)?, *payload.wait_seqno.get(row)?);
        let end_ns = ends.decode(*payload.wait_end.get(row)?);
        let start_ns = before(end_ns, *payload.wait_length.get(row)?);
        waits.push(Wait { owner, fence, start_ns, end_ns });
    }
    Some(waits)
}

pub fn encode_vblanks(timeline: &Timeline, payload: &mut Payload) {
    let mut times = DifferenceSeries::starting_at(timeline.start_ns);
    for vblank in &timeline.vblanks {
        payload.vblank_time.push(times.encode(vblank.time_ns));
        payload.vblank_crtc.push(vblank.crtc);
        payload.vblank_count.push(vblank.count);
    }
}

/// Returns `None` if the columns differ in length.
pub fn decode_vblanks(payload: &Payload, timeline: &Timeline) -> Option<Vec<Vblank>> {
    let mut times = DifferenceSeries::starting_at(timeline.start_ns);
    let rows = payload.vblank_time.len();
    if payload.vblank_crtc.len() != rows || payload.vblank_count.len() != rows {
        return None;
    }
    let mut vblanks = Vec::with_capacity(rows);
    for row in 0..rows {
        vblanks.push(Vblank {
            time_ns: times.decode(payload.vblank_time[row]),
            crtc: payload.vblank_crtc[row],
            count: payload.vblank_count[row],
        });
    }
    Some(vblanks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_column_is_damage_and_not_fewer_vblanks() {
        let decoded = |times: usize, screens: usize, counts: usize| {
            let payload = Payload {
                vblank_time: vec![1; times],
                vblank_crtc: vec![0; screens],
                vblank_count: vec![7; counts],
                ..Payload::default()
            };
            decode_vblanks(&payload, &Timeline::default()).map(|vblanks| vblanks.len())
        };
        assert_eq!(decoded(2, 2, 2), Some(2));
        assert_eq!(decoded(1, 2, 2), None);
        assert_eq!(decoded(2, 1, 2), None);
        assert_eq!(decoded(2, 2, 1), None);
    }
}
