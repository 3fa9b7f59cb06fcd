//! Exporting a recording as a Perfetto trace.
//!
//! Perfetto shows rows that it calls tracks. A track holds slices, which are bars with a start and
//! an end, or instants, or the values of a counter. `tracks.rs` turns those into the messages of
//! `proto.rs`, and the other files decide what is shown.

mod arrows;
mod contexts;
mod frames;
mod jobs;
mod proto;
mod tracks;

use std::io::{self, Write};
use std::ops::Range;
use std::time::UNIX_EPOCH;

use arrows::Arrows;
use contexts::ContextCounters;
use proto::TrackEvent;
use tracks::{Track, Tracks};

use crate::model::frames::FrameTracker;
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{DeviceReading, Sample};
use crate::text::{figures, printable};

/// Writes a recording's blocks as a Perfetto trace, in two passes. The first pass collects the
/// dependencies, which the arrows need. The second pass writes.
///
/// In both passes, `is_last` says that a gap or the end of the recording follows the block. Only
/// then are its unfinished jobs and waits included, because otherwise the next block repeats them.
#[derive(Default)]
pub struct PerfettoWriter {
    tracks: Tracks,
    arrows: Arrows,
    contexts: ContextCounters,
    frames: FrameTracker,
    has_written_clocks: bool,
}

/// A sensor that gets a track of its own.
struct Counter {
    name: &'static str,
    unit: &'static str,
    value: Option<f64>,
}

impl PerfettoWriter {
    /// The first pass.
    pub(crate) fn collect_dependencies(&mut self, timeline: &ResolvedTimeline, is_last: bool) {
        for job in timeline.final_jobs(is_last) {
            self.arrows.collect_dependencies(job);
        }
    }

    /// The second pass.
    pub(crate) fn write_block(
        &mut self,
        out: &mut impl Write,
        timeline: &ResolvedTimeline,
        is_last: bool,
    ) -> io::Result<()> {
        self.set_clocks(timeline.sample());
        for job in timeline.final_jobs(is_last).filter(|job| job.is_wanted()) {
            jobs::add_job(&mut self.tracks, &mut self.arrows, job, timeline);
        }
        for frame in self.frames.add(timeline) {
            if timeline.wants_screen(&frame.screen) {
                frames::add_frame(&mut self.tracks, &frame);
            }
        }
        self.add_blocked_threads(timeline, is_last);
        self.add_instants(timeline);
        self.add_problems(timeline.sample());
        for device in timeline.wanted_devices() {
            self.add_counters(device, timeline.span());
        }
        self.contexts.add(&mut self.tracks, timeline);
        out.write_all(&self.tracks.take_bytes())
    }

    /// Adds an instant that says that a gap in the recording begins at this time. The instant is
    /// written with the next block.
    pub fn add_gap(&mut self, time_ns: u64) {
        self.add_problem(time_ns, "a gap in the recording".into());
    }

    fn set_clocks(&mut self, block: &Sample) {
        self.tracks.boottime_offset_ns = block.boottime_offset_ns;
        // An imported trace has no wall clock.
        if !self.has_written_clocks
            && let Some(time) = block.time
            && let Ok(since_epoch) = time.duration_since(UNIX_EPOCH)
        {
            self.tracks.add_clocks(block.monotonic_ns, since_epoch.as_nanos() as u64);
            self.has_written_clocks = true;
        }
    }

    fn add_blocked_threads(&mut self, timeline: &ResolvedTimeline, is_last: bool) {
        for wait in timeline.waits().filter(|wait| wait.thread.is_wanted) {
            jobs::add_blocked_thread(&mut self.tracks, wait);
        }
        if is_last {
            for wait in timeline.open_waits().filter(|wait| wait.thread.is_wanted) {
                jobs::add_blocked_thread(&mut self.tracks, wait);
            }
        }
    }

    fn add_instants(&mut self, timeline: &ResolvedTimeline) {
        for mark in &timeline.sample().timeline.marks {
            let event = TrackEvent::named(printable(&mark.text));
            self.tracks.add_instant(Track::at_top("Marks"), mark.monotonic_ns, event);
        }
        for vblank in timeline.vblanks() {
            let track = Track::at_top(format!("Vblanks of CRTC {}", vblank.crtc));
            self.tracks.add_instant(track, vblank.time_ns, TrackEvent::named("vblank"));
        }
        for eviction in timeline.evictions() {
            let track = Track::at_top("Evictions");
            self.tracks.add_instant(track, eviction.time_ns, TrackEvent::named("eviction"));
        }
    }

    /// A problem that has no time of its own is shown at the end of its block.
    fn add_problems(&mut self, block: &Sample) {
        for event in &block.events {
            let time_ns = event.monotonic_ns().unwrap_or(block.monotonic_ns);
            self.add_problem(time_ns, figures::event(event));
        }
        if block.lost_events > 0 {
            self.add_problem(block.monotonic_ns, format!("{} events lost", block.lost_events));
        }
    }

    fn add_problem(&mut self, time_ns: u64, description: String) {
        self.tracks.add_instant(Track::at_top("Problems"), time_ns, TrackEvent::named(description));
    }

    fn add_counters(&mut self, device: &DeviceReading, span: Range<u64>) {
        // Perfetto draws a value from its time onwards, and NVML's loads are means over the block.
        let loads_ns = if device.from_nvml { span.start } else { span.end };
        for counter in loads_of(device) {
            self.add_counter(device, &counter, loads_ns);
        }
        for counter in sensors_of(device) {
            self.add_counter(device, &counter, span.end);
        }
    }

    fn add_counter(&mut self, device: &DeviceReading, counter: &Counter, time_ns: u64) {
        if let Some(value) = counter.value {
            let track = self.tracks.device_group(&device.id).track(counter.name);
            self.tracks.add_counter_value(track, counter.unit, time_ns, value);
        }
    }
}

fn loads_of(device: &DeviceReading) -> [Counter; 3] {
    let sensors = &device.sensors;
    [
        Counter { name: "load", unit: "%", value: device.load_percent },
        Counter { name: "SM activity", unit: "%", value: sensors.sm_active_percent },
        Counter { name: "tensor activity", unit: "%", value: sensors.tensor_active_percent },
    ]
}

fn sensors_of(device: &DeviceReading) -> [Counter; 7] {
    let sensors = &device.sensors;
    let as_float = |value: Option<u64>| value.map(|value| value as f64);
    [
        Counter { name: "core clock", unit: "MHz", value: as_float(sensors.core_clock_mhz) },
        Counter { name: "memory clock", unit: "MHz", value: as_float(sensors.memory_clock_mhz) },
        Counter { name: "power", unit: "W", value: sensors.power_watts },
        Counter { name: "socket power", unit: "W", value: sensors.socket_power_watts },
        Counter { name: "energy", unit: "J", value: sensors.energy_joules },
        Counter { name: "temperature", unit: "C", value: sensors.temperature_celsius },
        Counter { name: "memory used", unit: "B", value: as_float(sensors.memory_used_bytes) },
    ]
}
