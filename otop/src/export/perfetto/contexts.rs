//! The counters of the processes that work outside DRM, through NVIDIA's driver or ROCm.
//!
//! The kernel sees no jobs of theirs. So each gets a counter for its memory, and one for its load on
//! each engine that the driver samples.

use std::collections::HashMap;

use super::tracks::{Track, Tracks};
use crate::model::timeline::ResolvedTimeline;
use crate::sample::{ProcessId, Sample, Text};
use crate::text::printable;

/// The one engine that gets a counter even if the process never uses it.
const MAIN_ENGINE: &str = "sm";

#[derive(Default)]
pub struct ContextCounters {
    /// The processes of the previous block, by device.
    open: HashMap<(Text, ProcessId), Counters>,
}

/// The counters that one process has on one device.
struct Counters {
    /// A process may change its name, but its tracks keep the first one.
    label: String,
    units: HashMap<Track, &'static str>,
}

impl ContextCounters {
    /// Perfetto draws a value from its time onwards. A load is a mean over the block, so it is put
    /// at the block's start. The memory was read at the block's end.
    pub fn add(&mut self, tracks: &mut Tracks, timeline: &ResolvedTimeline) {
        let span = timeline.span();
        let mut earlier = std::mem::take(&mut self.open);
        for context in timeline.wanted_contexts() {
            let key = (context.device.clone(), context.process);
            let mut counters = earlier.remove(&key).unwrap_or_else(|| Counters {
                label: label(timeline.sample(), context.process),
                units: HashMap::new(),
            });
            let device = tracks.device_group(&context.device);
            for (engine, &percent) in context.sampled_percent.iter().flatten() {
                let name = format!("{} {}, sampled", counters.label, printable(engine));
                let track = device.track(name);
                let is_used = percent > 0.0
                    || &**engine == MAIN_ENGINE
                    || counters.units.contains_key(&track);
                if is_used && !span.is_empty() {
                    counters.add(tracks, track, "%", span.start, percent);
                }
            }
            if let Some(bytes) = context.memory_bytes {
                let track = device.track(format!("{} memory", counters.label));
                counters.add(tracks, track, "B", span.end, bytes as f64);
            }
            self.open.insert(key, counters);
        }

        // These have left the device. Their last values would be drawn up to the trace's end.
        for (track, unit) in earlier.into_values().flat_map(|counters| counters.units) {
            let time_ns = if unit == "%" { span.start } else { span.end };
            tracks.add_counter_value(track, unit, time_ns, 0.0);
        }
    }
}

impl Counters {
    fn add(&mut self, tracks: &mut Tracks, track: Track, unit: &'static str, ns: u64, value: f64) {
        self.units.insert(track.clone(), unit);
        tracks.add_counter_value(track, unit, ns, value);
    }
}

/// Gives `train (4410)`, or else `pid 4410`.
fn label(sample: &Sample, id: ProcessId) -> String {
    let reading = sample.processes.iter().find(|process| process.id == id);
    match reading.and_then(|process| process.name.as_deref()) {
        Some(name) => format!("{} ({})", printable(name), id.pid),
        None => format!("pid {}", id.pid),
    }
}
