//! Finds reports of GPU trouble, such as hangs and resets, in the kernel's log.
//!
//! Each read of `/dev/kmsg` gives one record, which is a line of text with a header. At each tick,
//! otop reads the new records, and makes an event of each line that matches one of [`TOPICS`].

use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::Check;
use super::clock::NS_PER_MICROSECOND;
use crate::sample::{Event, EventKind, Text, Topic, UNKNOWN_DEVICE};

/// A sample keeps only this many lines, because a faulting GPU can write thousands a second.
const MOST_LINES_A_TICK: usize = 32;
const LONGEST_RECORD: usize = 8192;
/// A record's priority has the level in its low three bits, and the syslog facility above them. The
/// kernel's facility is 0, so from this value up, a process wrote the record.
const LOG_USER: u64 = 1 << 3;

/// An entry matches a line that contains all of the entry's phrases. The first match gives the
/// topic.
const TOPICS: &[(&[&str], Topic)] = &[
    (&["NVRM: Xid"], Topic::Xid),
    (&["ring ", " timeout, "], Topic::Timeout),
    (&["Timedout job"], Topic::Timeout),
    (&["GPU HANG"], Topic::Timeout),
    (&["gpu sched timeout"], Topic::Timeout),
    (&["hangcheck detected gpu lockup"], Topic::Timeout),
    (&["GPU reset begin"], Topic::Reset),
    (&["Starting ", " ring reset"], Topic::Reset),
    (&["[drm", "Resetting ", " for "], Topic::Reset),
    (&["[drm", "Engine reset"], Topic::Reset),
    (&["[drm", "reset started"], Topic::Reset),
    (&["device wedged, needs recovery"], Topic::Wedged),
    (&["has declared device", "as wedged"], Topic::Wedged),
    (&["GPU has fallen off the bus"], Topic::Wedged),
    (&["page fault (src_id"], Topic::Fault),
    (&["device wedged"], Topic::Detail),
    // This matches both "Process" and "process".
    (&["rocess ", " pid ", " thread "], Topic::Detail),
    (&["Ring ", " reset "], Topic::Detail),
    (&["GPU reset("], Topic::Detail),
    (&["VRAM is lost"], Topic::Detail),
];

/// A line that names no known device is kept only if it contains one of these strings.
const GPU_DRIVER_SIGNS: [&str; 3] = ["[drm", "amdgpu", "NVRM"];

/// Where in the log the first read starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// At the oldest line that the kernel still has.
    Oldest,
    Now,
}

pub struct KernelLog {
    /// The open `/dev/kmsg`, or the reason why it could not be opened.
    kmsg: Result<OwnedFd, Errno>,
}

impl KernelLog {
    pub fn open(start: Start) -> Self {
        Self { kmsg: open_kmsg(start) }
    }

    pub fn is_open(&self) -> bool {
        self.kmsg.is_ok()
    }

    pub fn check(&self) -> Check {
        match &self.kmsg {
            Ok(_) => Check::working("kernel-log", "the drivers' lines on hangs, resets and Xids"),
            Err(error) => {
                let detail = format!("cannot read /dev/kmsg ({error}): run otop with sudo");
                Check::off("kernel-log", detail)
            }
        }
    }

    /// Returns the lines on GPU trouble that were logged since the previous call.
    ///
    /// `devices` has the ids of the known GPUs. `span` is the sample's interval. The log's clock
    /// drifts from the monotonic clock, so each line's time is clamped to `span`.
    pub fn read(&self, devices: &[Text], span: RangeInclusive<u64>) -> Vec<Event> {
        let Ok(kmsg) = &self.kmsg else { return Vec::new() };
        let mut events = Vec::new();
        let mut buffer = [0; LONGEST_RECORD];
        loop {
            let length = match rustix::io::read(kmsg, &mut buffer) {
                // Some lines were overwritten before they were read. The next read skips them.
                Err(Errno::PIPE) => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => length,
            };
            let record = String::from_utf8_lossy(&buffer[..length]);
            if let Some(event) = parse(&record, devices, &span) {
                events.push(event);
            }
        }
        drop_excess(events)
    }
}

fn open_kmsg(start: Start) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let kmsg = rustix::fs::open("/dev/kmsg", flags, Mode::empty())?;
    if start == Start::Now {
        rustix::fs::seek(&kmsg, SeekFrom::End(0))?;
    }
    Ok(kmsg)
}

/// Cuts the list down to [`MOST_LINES_A_TICK`] lines. Faults and details are dropped first, oldest
/// first. If that is not enough, the oldest of the other lines are dropped too.
fn drop_excess(mut events: Vec<Event>) -> Vec<Event> {
    let mut excess = events.len().saturating_sub(MOST_LINES_A_TICK);
    events.retain(|event| {
        let is_minor =
            matches!(event.kind, EventKind::Log { topic: Topic::Fault | Topic::Detail, .. });
        if is_minor && excess > 0 {
            excess -= 1;
            return false;
        }
        true
    });
    events.split_off(excess)
}

/// Makes an Xid event of a line such as `NVRM: Xid (PCI:0000:01:00): 31, pid=77`.
pub fn xid(line: &Event) -> Option<Event> {
    let EventKind::Log { topic: Topic::Xid, text, .. } = &line.kind else { return None };
    let (_, after_address) = text.split_once("): ")?;
    let code = after_address.split(',').next()?.trim().parse().ok();
    Some(Event { device: line.device.clone(), kind: EventKind::xid(code) })
}

/// Makes an event of a record, if the kernel wrote it and it is about GPU trouble.
///
/// A record is `priority,sequence,microseconds,flags;text`, followed by lines of properties.
fn parse(record: &str, devices: &[Text], span: &RangeInclusive<u64>) -> Option<Event> {
    let (header, body) = record.split_once(';')?;
    let mut header = header.split(',');
    let priority: u64 = header.next()?.parse().ok()?;
    let _sequence = header.next()?;
    let microseconds: u64 = header.next()?.parse().ok()?;
    if priority >= LOG_USER {
        return None;
    }

    let text = body.lines().next()?.trim();
    let topic = topic_of(text)?;
    // The device may be named only in the properties, so the whole body is searched.
    let device = match devices.iter().find(|id| body.contains(without_pci_function(id))) {
        Some(device) => device.clone(),
        None if GPU_DRIVER_SIGNS.iter().any(|sign| text.contains(sign)) => UNKNOWN_DEVICE.into(),
        None => return None,
    };
    let logged_ns = microseconds.saturating_mul(NS_PER_MICROSECOND);
    let monotonic_ns = logged_ns.max(*span.start()).min(*span.end());
    Some(Event { device, kind: EventKind::Log { topic, text: text.into(), monotonic_ns } })
}

fn topic_of(text: &str) -> Option<Topic> {
    for &(phrases, topic) in TOPICS {
        if phrases.iter().all(|phrase| text.contains(phrase)) {
            return Some(topic);
        }
    }
    None
}

/// Shortens `0000:01:00.0` to `0000:01:00`, which is how NVIDIA's driver writes an address.
/// The id of a device that is not on PCI stays as it is.
fn without_pci_function(id: &str) -> &str {
    match id.rsplit_once('.') {
        Some((slot, _function)) if id.contains(':') => slot,
        _ => id,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wordings are those of the drivers' format strings.
    #[test]
    fn lines_get_their_topic_and_device() {
        let devices = ["0000:01:00.0".into(), "0000:03:00.0".into()];
        let found = |line: &str| match parse(line, &devices, &(0..=u64::MAX))? {
            Event { device, kind: EventKind::Log { topic, monotonic_ns, .. } } => {
                Some(format!("{device} {topic:?} {monotonic_ns}"))
            }
            _ => None,
        };
        for (line, expected) in [
            (
                "3,9,7,-;amdgpu 0000:03:00.0: ring gfx_0.0.0 timeout, signaled seq=5, emitted seq=7",
                Some("0000:03:00.0 Timeout 7000"),
            ),
            (
                "3,9,7,-;[drm:amdgpu_job_timedout [amdgpu]] *ERROR* Process information: process a pid 4 thread b pid 5",
                Some("unknown Detail 7000"),
            ),
            (
                "6,9,7,-;amdgpu: GPU reset begin!\n SUBSYSTEM=pci\n DEVICE=+pci:0000:03:00.0",
                Some("0000:03:00.0 Reset 7000"),
            ),
            (
                "4,9,7,-;NVRM: Xid (PCI:0000:01:00): 31, pid=77, name=python, Ch 00000008",
                Some("0000:01:00.0 Xid 7000"),
            ),
            (
                "6,9,7,-;xe 0000:03:00.0: [drm] device wedged, needs recovery",
                Some("0000:03:00.0 Wedged 7000"),
            ),
            (
                "6,9,7,-;amdgpu 0000:03:00.0: [drm] device wedged, but no recovery needed",
                Some("0000:03:00.0 Detail 7000"),
            ),
            ("3,9,7,-;igb 0000:05:00.0: Tx ring 2 timeout, resetting", None),
            ("11,9,7,-;amdgpu 0000:03:00.0: GPU reset begin!", None),
            ("nonsense", None),
        ] {
            assert_eq!(found(line).as_deref(), expected, "{line}");
        }
    }
}
