//! The tracks of a screen.
//!
//! - `frames` has a slice for each frame, from its commit until the screen began to show it.
//! - `drops` has a slice for the time in which a late frame was missing, named after the cause.
//! - `frame time` is a counter.

use super::proto::TrackEvent;
use super::tracks::Tracks;
use crate::model::frames::{Frame, frame_time_without_rest_ns, late_ns};
use crate::text::frames::{actor_label, delay};
use crate::text::printable;

const NS_PER_MS: f64 = 1e6;

pub fn add_frame(tracks: &mut Tracks, frame: &Frame) {
    let device = printable(&frame.screen.device);
    let screen = tracks.group(format!("Screen {} on {device}", printable(&frame.screen.label())));

    let mut event = TrackEvent::named("frame");
    if let Some(committer) = &frame.committer {
        event.annotate("committed by", actor_label(committer));
    }
    if let Some(drawer) = &frame.drawer {
        event.annotate("drawn by", actor_label(drawer));
    }
    tracks.add_slice(screen.track("frames"), frame.committed_ns..frame.shown_ns, event);

    if let Some(ns) = frame_time_without_rest_ns(frame) {
        let track = screen.track("frame time");
        tracks.add_counter_value(track, "ms", frame.shown_ns, ns as f64 / NS_PER_MS);
    }
    if late_ns(frame) > 0 {
        let due_ns = frame.shown_ns.saturating_sub(late_ns(frame));
        tracks.add_slice(screen.track("drops"), due_ns..frame.shown_ns, drop_event(frame));
    }
}

fn drop_event(frame: &Frame) -> TrackEvent {
    let mut name = match frame.dropped {
        Some(count) if count > 0 => format!("{count} dropped"),
        _ => "late".to_owned(),
    };
    if let Some(reason) = &frame.delay {
        name += &format!(", {}", delay(reason));
    }
    let mut event = TrackEvent::named(name);
    if let Some(held_up) = frame.delay.as_ref().and_then(|reason| reason.held_up.as_ref()) {
        event.annotate("held up", actor_label(held_up));
    }
    event
}
