//! The load of a Raspberry Pi's GPU, which any user may read from v3d's `gpu_stats`.
//!
//! After a heading, the file has a line for each queue. The line has the queue's name, the present
//! time, the number of its jobs and its busy time.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;

use super::busy_time::{BusyTime, store_load};
use crate::source::sysfs::sensor_files::SensorFiles;
use crate::source::sysfs::values;

/// The jobs of this queue run on the CPU.
const CPU_QUEUE: &str = "cpu";

type Queues = BTreeMap<String, BusyTime>;

pub fn add_counts(files: &mut SensorFiles, device: &Path) {
    let previous = Cell::new(Queues::new());
    files.add_with(device.join("gpu_stats"), move |reading, text| {
        let now: Queues = text.lines().filter_map(parse_queue).collect();
        store_load(reading, busiest_percent(&previous.take(), &now));
        previous.set(now);
    });
}

fn parse_queue(line: &str) -> Option<(String, BusyTime)> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [name, timestamp, _jobs, runtime] = words[..] else { return None };
    if name == CPU_QUEUE {
        return None;
    }
    let time = BusyTime { busy_ns: values::number(runtime)?, read_ns: values::number(timestamp)? };
    Some((name.to_owned(), time))
}

/// The queues work side by side, so their loads do not add up.
fn busiest_percent(before: &Queues, now: &Queues) -> Option<f64> {
    let mut loads = Vec::new();
    for (name, time) in now {
        loads.push(time.percent_since(*before.get(name)?)?);
    }
    loads.into_iter().reduce(f64::max)
}
