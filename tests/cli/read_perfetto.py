"""Reads a trace with Perfetto's own schema, checks it, and prints a summary as JSON."""

import json
import sys
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

Event = schema.TrackEvent


def load(path: Path) -> schema.Trace:
    trace = schema.Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "the trace has fields that Perfetto does not know"
    return trace


def track_names(trace: schema.Trace) -> dict[int, str]:
    """Returns each track's name by its uuid, as "parent/name" if it has a parent."""
    names: dict[int, str] = {}
    for packet in trace.packet:
        if not packet.HasField("track_descriptor"):
            continue
        track = packet.track_descriptor
        if track.parent_uuid:
            names[track.uuid] = f"{names[track.parent_uuid]}/{track.name}"
        else:
            names[track.uuid] = track.name
    return names


def clock_names(trace: schema.Trace) -> list[str]:
    return [
        schema.BuiltinClock.Name(clock.clock_id).removeprefix("BUILTIN_CLOCK_")
        for packet in trace.packet
        for clock in packet.clock_snapshot.clocks
    ]


def event_packets(trace: schema.Trace) -> list[schema.TracePacket]:
    """Returns them in the order in which Perfetto takes them: by time, and then as in the file."""
    packets = [packet for packet in trace.packet if packet.HasField("track_event")]
    return sorted(packets, key=lambda packet: packet.timestamp)


def summarise(trace: schema.Trace) -> dict[str, Any]:
    names = track_names(trace)
    # By track and name, the number of slices and their total time.
    slices: dict[str, dict[str, dict[str, int]]] = {}
    # By track, the names of the instants, or a counter's last value.
    instants: dict[str, list[str]] = {}
    counters: dict[str, float] = {}
    # The names of the slices at each arrow's start and end.
    arrows: list[tuple[str | None, str]] = []
    arrow_starts: dict[int, str] = {}
    # By the uuid of its track, the name and the start of a slice that has not ended.
    open_slices: dict[int, tuple[str, int]] = {}

    for packet in event_packets(trace):
        event = packet.track_event
        track = names[event.track_uuid]
        assert packet.trusted_packet_sequence_id
        if event.type == Event.TYPE_SLICE_BEGIN:
            assert event.track_uuid not in open_slices, f"slices overlap on {track}"
            open_slices[event.track_uuid] = (event.name, packet.timestamp)
            for arrow in event.flow_ids:
                arrow_starts[arrow] = event.name
            for arrow in event.terminating_flow_ids:
                arrows.append((arrow_starts.get(arrow), event.name))
        elif event.type == Event.TYPE_SLICE_END:
            name, start = open_slices.pop(event.track_uuid)
            total = slices.setdefault(track, {}).setdefault(name, {"count": 0, "ns": 0})
            total["count"] += 1
            total["ns"] += packet.timestamp - start
        elif event.type == Event.TYPE_INSTANT:
            instants.setdefault(track, []).append(event.name)
        else:
            assert event.type == Event.TYPE_COUNTER
            counters[track] = event.double_counter_value
    assert not open_slices, "a slice has no end"

    return {
        "slices": slices,
        "instants": instants,
        "counters": counters,
        "arrows": arrows,
        "clocks": clock_names(trace),
    }


if __name__ == "__main__":
    print(json.dumps(summarise(load(Path(sys.argv[1])))))
