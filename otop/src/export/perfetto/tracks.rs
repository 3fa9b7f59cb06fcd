//! Packets, and the tracks that they are on.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::proto::*;

/// Far from the small numbers of a CPU trace that this may be joined with.
const SEQUENCE: u32 = 0x6f74_6f70;
const FIRST_UUID: u64 = (SEQUENCE as u64) << 32;

/// When each lane is free again, and its number.
type Lanes = BTreeSet<(u64, u64)>;

#[derive(Default)]
pub struct Tracks {
    pub trace: Trace,
    /// From the recording's clock to the one that CPU traces use, which counts suspend too.
    pub boottime_offset_ns: u64,
    /// By parent, name, and a number that tells those of one name apart.
    uuids: HashMap<(Option<u64>, String, u64), u64>,
    lanes: HashMap<(Option<u64>, String), Lanes>,
}

impl Tracks {
    fn push(&mut self, packet: Packet) {
        self.trace.packet.push(Packet { trusted_packet_sequence_id: Some(SEQUENCE), ..packet });
    }

    fn describe(&mut self, key: (Option<u64>, String, u64), unit: Option<&str>) -> u64 {
        if let Some(&uuid) = self.uuids.get(&key) {
            return uuid;
        }
        let uuid = FIRST_UUID + self.uuids.len() as u64;
        let counter = unit.map(|unit| CounterDescriptor { unit_name: unit.into() });
        let track = TrackDescriptor { uuid, name: key.1.clone(), parent_uuid: key.0, counter };
        self.push(Packet { track_descriptor: Some(track), ..Packet::default() });
        self.uuids.insert(key, uuid);
        uuid
    }

    pub fn track(&mut self, parent: Option<u64>, name: &str) -> u64 {
        self.describe((parent, name.into(), 0), None)
    }

    fn event(&mut self, time_ns: u64, event: TrackEvent) {
        let timestamp = Some(time_ns.saturating_add(self.boottime_offset_ns));
        self.push(Packet { timestamp, track_event: Some(event), ..Packet::default() });
    }

    /// Slices on a track must not overlap, so one that would gets another lane.
    /// Perfetto shows lanes of one name together.
    pub fn slice(&mut self, parent: Option<u64>, track: &str, span: Range<u64>, begin: TrackEvent) {
        let lanes = self.lanes.entry((parent, track.into())).or_default();
        let free = lanes.range(..=(span.start, u64::MAX)).next_back().copied();
        let lane = free
            .inspect(|free| _ = lanes.remove(free))
            .map_or(lanes.len() as u64, |(_, lane)| lane);
        let end_ns = span.end.max(span.start);
        lanes.insert((end_ns, lane));
        let track_uuid = self.describe((parent, track.into(), lane), None);
        self.event(span.start, TrackEvent { kind: SLICE_BEGIN, track_uuid, ..begin });
        self.event(end_ns, TrackEvent { kind: SLICE_END, track_uuid, ..TrackEvent::default() });
    }

    pub fn instant(&mut self, parent: Option<u64>, track: &str, time_ns: u64, name: String) {
        let track_uuid = self.track(parent, track);
        self.event(
            time_ns,
            TrackEvent { kind: INSTANT, track_uuid, name: Some(name), ..TrackEvent::default() },
        );
    }

    pub fn counter(&mut self, parent: u64, (name, unit): (&str, &str), time_ns: u64, value: f64) {
        let track_uuid = self.describe((Some(parent), name.into(), 0), Some(unit));
        self.event(
            time_ns,
            TrackEvent {
                kind: COUNTER,
                track_uuid,
                double_counter_value: Some(value),
                ..TrackEvent::default()
            },
        );
    }

    pub fn clocks(&mut self, monotonic_ns: u64, unix_ns: u64) {
        let boottime_ns = monotonic_ns.saturating_add(self.boottime_offset_ns);
        let clocks = [
            (CLOCK_BOOTTIME, boottime_ns),
            (CLOCK_MONOTONIC, monotonic_ns),
            (CLOCK_REALTIME, unix_ns),
        ];
        let clocks = clocks.map(|(clock_id, timestamp)| Clock { clock_id, timestamp }).into();
        self.push(Packet { clock_snapshot: Some(ClockSnapshot { clocks }), ..Packet::default() });
    }
}
