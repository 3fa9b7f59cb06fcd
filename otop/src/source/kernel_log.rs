//! What the GPU drivers write into the kernel's log when something goes wrong.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::Check;
use crate::sample::{Event, EventKind, Text, Topic, UNKNOWN_DEVICE};

/// A faulting GPU can write thousands a second.
const MOST_LINES_A_TICK: usize = 32;
const LONGEST_RECORD: usize = 8192;

/// The first entry of which a line has all parts gives its topic.
#[rustfmt::skip]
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
    (&["rocess ", " pid ", " thread "], Topic::Detail),
    (&["Ring ", " reset "], Topic::Detail),
    (&["GPU reset("], Topic::Detail),
    (&["VRAM is lost"], Topic::Detail),
];

pub struct KernelLog(Result<OwnedFd, Errno>);

impl KernelLog {
    /// `with_past`: the first read has the last lines from before now too.
    pub fn open(with_past: bool) -> Self {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self(rustix::fs::open("/dev/kmsg", flags, Mode::empty()).and_then(|log| {
            if !with_past {
                rustix::fs::seek(&log, SeekFrom::End(0))?;
            }
            Ok(log)
        }))
    }

    pub fn is_open(&self) -> bool {
        self.0.is_ok()
    }

    pub fn check(&self) -> Check {
        match &self.0 {
            Ok(_) => Check::working("kernel-log", "the drivers' lines on hangs, resets and Xids"),
            Err(error) => Check::off(
                "kernel-log",
                format!("cannot read /dev/kmsg ({error}): run otop with sudo"),
            ),
        }
    }

    /// The log's clock drifts from the monotonic one, so times are kept within `span`.
    pub fn read(&self, devices: &[Text], span: std::ops::RangeInclusive<u64>) -> Vec<Event> {
        let (Ok(log), mut events) = (&self.0, Vec::new()) else { return Vec::new() };
        let mut record = [0; LONGEST_RECORD];
        loop {
            match rustix::io::read(log, &mut record) {
                // Lines were overwritten before they were read.
                Err(Errno::PIPE) => {}
                Ok(0) | Err(_) => break,
                Ok(length) => events.extend(parse(
                    &String::from_utf8_lossy(&record[..length]),
                    devices,
                    &span,
                )),
            }
        }
        let is_minor = |event: &Event| {
            matches!(event.kind, EventKind::Log { topic: Topic::Fault | Topic::Detail, .. })
        };
        let mut excess = events.len().saturating_sub(MOST_LINES_A_TICK);
        events.retain(|event| {
            let drops = excess > 0 && is_minor(event);
            excess -= usize::from(drops);
            !drops
        });
        events.split_off(excess)
    }
}

/// From `NVRM: Xid (PCI:0000:01:00): 31, pid=77`, for when nothing else reports them.
pub fn xid(line: &Event) -> Option<Event> {
    let EventKind::Log { topic: Topic::Xid, text, .. } = &line.kind else { return None };
    let code = text.split_once("): ")?.1.split(',').next()?.trim().parse().ok();
    Some(Event { device: line.device.clone(), kind: EventKind::xid(code) })
}

/// A record is `priority,number,microseconds,flags;text`, and then lines of properties.
fn parse(record: &str, devices: &[Text], span: &std::ops::RangeInclusive<u64>) -> Option<Event> {
    let (head, rest) = record.split_once(';')?;
    let mut numbers = head.split(',').map(|number| number.parse::<u64>().ok());
    // From 8 up it is a process that wrote it.
    numbers.next()?.filter(|&priority| priority < 8)?;
    let monotonic_ns = numbers.nth(1)??.saturating_mul(1000).max(*span.start()).min(*span.end());
    let text = rest.lines().next()?.trim();
    let &(_, topic) =
        TOPICS.iter().find(|(parts, _)| parts.iter().all(|part| text.contains(part)))?;
    // NVIDIA leaves out the address's function.
    let is_named = |id: &&Text| {
        rest.contains(
            id.rsplit_once('.').filter(|_| id.contains(':')).map_or(&***id, |(slot, _)| slot),
        )
    };
    let is_graphics = ["[drm", "amdgpu", "NVRM"].iter().any(|sign| text.contains(sign));
    let device = match devices.iter().find(is_named) {
        Some(device) => device.clone(),
        None if is_graphics => UNKNOWN_DEVICE.into(),
        None => return None,
    };
    Some(Event { device, kind: EventKind::Log { topic, text: text.into(), monotonic_ns } })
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
