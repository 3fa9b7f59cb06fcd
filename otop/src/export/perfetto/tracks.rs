//! Turns slices, instants and counters into packets, and describes each track at its first use.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::ops::Range;

use prost::Message;

use super::proto::{
    BUILTIN_CLOCK_BOOTTIME, BUILTIN_CLOCK_MONOTONIC, BUILTIN_CLOCK_REALTIME, Clock, ClockSnapshot,
    CounterDescriptor, TYPE_COUNTER, TYPE_INSTANT, TYPE_SLICE_BEGIN, TYPE_SLICE_END, Trace,
    TracePacket, TrackDescriptor, TrackEvent,
};
use crate::text::printable;

/// Identifies otop as the writer of a packet. Users may concatenate the file with a CPU trace,
/// whose ids are small numbers. So this id and the tracks' uuids are large, to avoid a clash.
const SEQUENCE_ID: u32 = u32::from_be_bytes(*b"otop");
const FIRST_UUID: u64 = (SEQUENCE_ID as u64) << 32;

const FIRST_LANE: usize = 0;

/// A row in Perfetto's view.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Track {
    parent_uuid: Option<u64>,
    name: String,
}

/// A track that has others under it.
#[derive(Clone, Copy)]
pub struct TrackGroup {
    uuid: u64,
}

/// The packets that are still to be written, and the tracks of the whole file.
#[derive(Default)]
pub struct Tracks {
    /// The time that the machine has spent suspended. Adding it turns the recording's monotonic
    /// clock into the boot clock, which CPU traces use.
    pub boottime_offset_ns: u64,
    unwritten: Trace,
    /// The uuid of each track and lane number that has been described so far.
    uuids: HashMap<(Track, usize), u64>,
    lanes: HashMap<Track, Lanes>,
}

/// The lanes of one track. Perfetto does not allow the slices on a track to overlap, so overlapping
/// slices go into different lanes. In the file, each lane is a separate track with the same name,
/// and Perfetto shows those together.
#[derive(Default)]
struct Lanes(BTreeSet<Lane>);

/// Lanes are sorted by when they become free.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    free_from_ns: u64,
    number: usize,
}

impl Track {
    pub fn at_top(name: impl Into<String>) -> Self {
        Self { parent_uuid: None, name: name.into() }
    }
}

impl TrackGroup {
    pub fn track(self, name: impl Into<String>) -> Track {
        Track { parent_uuid: Some(self.uuid), name: name.into() }
    }
}

impl Lanes {
    /// Reserves a lane for a span, and returns the lane's number. Of the lanes that are free at the
    /// span's start, it picks the one that became free last. If none is free, it adds a lane.
    fn occupy(&mut self, span: &Range<u64>) -> usize {
        let limit = Lane { free_from_ns: span.start, number: usize::MAX };
        let number = match self.0.range(..=limit).next_back().copied() {
            Some(free) => {
                self.0.remove(&free);
                free.number
            }
            None => self.0.len(),
        };
        self.0.insert(Lane { free_from_ns: span.end, number });
        number
    }
}

impl Tracks {
    pub fn group(&mut self, name: impl Into<String>) -> TrackGroup {
        TrackGroup { uuid: self.uuid_of(Track::at_top(name), FIRST_LANE, None) }
    }

    /// The group that has a device's rings and counters.
    pub fn device_group(&mut self, id: &str) -> TrackGroup {
        self.group(format!("GPU {}", printable(id)))
    }

    pub fn add_slice(&mut self, track: Track, span: Range<u64>, event: TrackEvent) {
        let span = span.start..span.end.max(span.start);
        let lane = self.lanes.entry(track.clone()).or_default().occupy(&span);
        let track_uuid = self.uuid_of(track, lane, None);
        let begin = TrackEvent { kind: TYPE_SLICE_BEGIN, track_uuid, ..event };
        let end = TrackEvent { kind: TYPE_SLICE_END, track_uuid, ..TrackEvent::default() };
        self.add_event(span.start, begin);
        self.add_event(span.end, end);
    }

    pub fn add_instant(&mut self, track: Track, time_ns: u64, event: TrackEvent) {
        let track_uuid = self.uuid_of(track, FIRST_LANE, None);
        self.add_event(time_ns, TrackEvent { kind: TYPE_INSTANT, track_uuid, ..event });
    }

    pub fn add_counter_value(&mut self, track: Track, unit: &str, time_ns: u64, value: f64) {
        let event = TrackEvent {
            kind: TYPE_COUNTER,
            track_uuid: self.uuid_of(track, FIRST_LANE, Some(unit)),
            double_counter_value: Some(value),
            ..TrackEvent::default()
        };
        self.add_event(time_ns, event);
    }

    /// Gives one moment on every clock, so that Perfetto can convert between them.
    pub fn add_clocks(&mut self, monotonic_ns: u64, unix_ns: u64) {
        let clocks = vec![
            Clock { clock_id: BUILTIN_CLOCK_BOOTTIME, timestamp: self.boottime_ns(monotonic_ns) },
            Clock { clock_id: BUILTIN_CLOCK_MONOTONIC, timestamp: monotonic_ns },
            Clock { clock_id: BUILTIN_CLOCK_REALTIME, timestamp: unix_ns },
        ];
        let clock_snapshot = Some(ClockSnapshot { clocks });
        self.add_packet(TracePacket { clock_snapshot, ..TracePacket::default() });
    }

    /// Encodes the packets that were added since the last call.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        mem::take(&mut self.unwritten).encode_to_vec()
    }

    /// The uuid of one lane of a track. At the first use, this also adds the packet that describes
    /// the lane. `unit` is set for a counter's track only.
    fn uuid_of(&mut self, track: Track, lane: usize, unit: Option<&str>) -> u64 {
        let key = (track, lane);
        if let Some(&uuid) = self.uuids.get(&key) {
            return uuid;
        }
        let uuid = FIRST_UUID + self.uuids.len() as u64;
        let (track, _) = &key;
        let track_descriptor = Some(TrackDescriptor {
            uuid,
            name: track.name.clone(),
            parent_uuid: track.parent_uuid,
            counter: unit.map(|unit| CounterDescriptor { unit_name: unit.into() }),
        });
        self.add_packet(TracePacket { track_descriptor, ..TracePacket::default() });
        self.uuids.insert(key, uuid);
        uuid
    }

    fn add_event(&mut self, time_ns: u64, event: TrackEvent) {
        self.add_packet(TracePacket {
            timestamp: Some(self.boottime_ns(time_ns)),
            track_event: Some(event),
            ..TracePacket::default()
        });
    }

    fn add_packet(&mut self, mut packet: TracePacket) {
        packet.trusted_packet_sequence_id = Some(SEQUENCE_ID);
        self.unwritten.packet.push(packet);
    }

    fn boottime_ns(&self, monotonic_ns: u64) -> u64 {
        monotonic_ns.saturating_add(self.boottime_offset_ns)
    }
}
