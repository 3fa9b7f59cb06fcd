//! The kernel's statistics of each buffer, which trace-cmd stores as text.

use std::collections::HashMap;

use crate::import::buffers::{BufferId, Buffers, Statistics};

/// Reads lines of `key: value`. `Buffer: name` begins an instance other than the main one, and
/// `CPU: 0` begins the figures of one buffer.
pub fn parse(text: &str, buffers: &mut Buffers) -> HashMap<BufferId, Statistics> {
    let mut all: HashMap<BufferId, Statistics> = HashMap::new();
    let mut buffer = BufferId { instance: buffers.instance(""), cpu: 0 };
    // Each option's text ends with a zero.
    for line in text.split(['\n', '\0']) {
        let Some((key, value)) = line.split_once(": ") else { continue };
        if key == "Buffer" {
            buffer.instance = buffers.instance(value);
            continue;
        }
        let Ok(number) = value.trim().parse::<u64>() else { continue };
        if key == "CPU" {
            buffer.cpu = number as u32;
            continue;
        }
        let statistics = all.entry(buffer).or_default();
        match key {
            "entries" => statistics.unread = number,
            "overrun" => statistics.overwritten = number,
            "commit overrun" => statistics.commit_overruns = number,
            "dropped events" => statistics.dropped = number,
            "read events" => statistics.read = Some(number),
            _ => {}
        }
    }
    all
}
