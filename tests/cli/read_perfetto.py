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
    names: dict[int, str] = {}
    for track in (p.track_descriptor for p in trace.packet if p.HasField("track_descriptor")):
        parent = names[track.parent_uuid] + "/" if track.parent_uuid else ""
        names[track.uuid] = parent + track.name
    return names


def summarise(trace: schema.Trace) -> dict[str, Any]:
    names = track_names(trace)
    summary: dict[str, Any] = {"slices": {}, "instants": {}, "counters": {}, "arrows": []}
    summary["clocks"] = [
        schema.BuiltinClock.Name(clock.clock_id).removeprefix("BUILTIN_CLOCK_")
        for packet in trace.packet
        for clock in packet.clock_snapshot.clocks
    ]
    begun: dict[int, tuple[str, int]] = {}
    arrow_starts: dict[int, str] = {}
    # As Perfetto does: by time, and then as in the file.
    for packet in sorted(trace.packet, key=lambda packet: packet.timestamp):
        if not packet.HasField("track_event"):
            continue
        event = packet.track_event
        track = names[event.track_uuid]
        assert packet.trusted_packet_sequence_id
        if event.type == Event.TYPE_SLICE_BEGIN:
            assert event.track_uuid not in begun, f"slices overlap on {track}"
            begun[event.track_uuid] = (event.name, packet.timestamp)
            arrow_starts.update(dict.fromkeys(event.flow_ids, event.name))
            summary["arrows"] += [(arrow_starts.get(i), event.name) for i in event.terminating_flow_ids]
        elif event.type == Event.TYPE_SLICE_END:
            name, start = begun.pop(event.track_uuid)
            total = summary["slices"].setdefault(track, {}).setdefault(name, {"count": 0, "ns": 0})
            total["count"] += 1
            total["ns"] += packet.timestamp - start
        elif event.type == Event.TYPE_INSTANT:
            summary["instants"].setdefault(track, []).append(event.name)
        else:
            assert event.type == Event.TYPE_COUNTER
            summary["counters"][track] = event.double_counter_value
    assert not begun, "a slice has no end"
    return summary


if __name__ == "__main__":
    print(json.dumps(summarise(load(Path(sys.argv[1])))))
