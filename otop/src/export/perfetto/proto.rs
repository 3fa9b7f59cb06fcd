//! The part of Perfetto's trace schema that otop writes.
//!
//! The messages and their tags are Perfetto's own, from `perfetto_trace.proto`. So `Trace`
//! here is a Perfetto file, and has nothing to do with the kernel's traces that otop imports.

use prost::Message;

// Values of the schema's `BuiltinClock`.
pub const BUILTIN_CLOCK_REALTIME: u32 = 1;
pub const BUILTIN_CLOCK_MONOTONIC: u32 = 3;
pub const BUILTIN_CLOCK_BOOTTIME: u32 = 6;

// Values of the schema's `TrackEvent.Type`.
pub const TYPE_SLICE_BEGIN: i32 = 1;
pub const TYPE_SLICE_END: i32 = 2;
pub const TYPE_INSTANT: i32 = 3;
pub const TYPE_COUNTER: i32 = 4;

/// A whole file, or a part of one. Protobuf reads concatenated messages as one, so a file can be
/// written in parts.
#[derive(Message)]
#[rustfmt::skip]
pub struct Trace {
    #[prost(message, repeated, tag = "1")] pub packet: Vec<TracePacket>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct TracePacket {
    #[prost(message, optional, tag = "6")] pub clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint64, optional, tag = "8")] pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = "10")] pub trusted_packet_sequence_id: Option<u32>,
    #[prost(message, optional, tag = "11")] pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")] pub track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")] pub clocks: Vec<Clock>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct Clock {
    #[prost(uint32, required, tag = "1")] pub clock_id: u32,
    #[prost(uint64, required, tag = "2")] pub timestamp: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct TrackDescriptor {
    #[prost(uint64, required, tag = "1")] pub uuid: u64,
    #[prost(string, required, tag = "2")] pub name: String,
    #[prost(uint64, optional, tag = "5")] pub parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")] pub counter: Option<CounterDescriptor>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct CounterDescriptor {
    #[prost(string, required, tag = "6")] pub unit_name: String,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")] pub debug_annotations: Vec<DebugAnnotation>,
    /// One of the `TYPE_` constants. The schema calls this field `type`.
    #[prost(int32, required, tag = "9")] pub kind: i32,
    #[prost(uint64, required, tag = "11")] pub track_uuid: u64,
    #[prost(string, optional, tag = "23")] pub name: Option<String>,
    #[prost(double, optional, tag = "44")] pub double_counter_value: Option<f64>,
    /// The arrows that start at this event.
    #[prost(fixed64, repeated, packed = "false", tag = "47")] pub flow_ids: Vec<u64>,
    /// The arrows that end at this event.
    #[prost(fixed64, repeated, packed = "false", tag = "48")] pub terminating_flow_ids: Vec<u64>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct DebugAnnotation {
    #[prost(string, required, tag = "6")] pub string_value: String,
    #[prost(string, required, tag = "10")] pub name: String,
}

impl TrackEvent {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Adds a detail that Perfetto shows when the event is selected.
    pub fn annotate(&mut self, name: &str, value: String) {
        self.debug_annotations.push(DebugAnnotation { name: name.into(), string_value: value });
    }
}
