//! Taking a record of `/dev/kmsg` apart.
//!
//! ```text
//! 3,912,7000000,-;xe 0000:03:00.0: [drm] *ERROR* GT0: reset failed (-EIO)
//! \__ header ___/ \___ sender ___/ \_____ tags _____/ \____ message ____/
//!  DEVICE=+pci:0000:03:00.0
//! ```

use crate::source::clock::NS_PER_MICROSECOND;

/// A record's priority has the level in its low three bits, and the syslog facility above them. The
/// kernel's facility is 0, and a process cannot write with it. So from this value up, a process
/// wrote the record.
const LOG_USER: u64 = 1 << 3;

/// What the drivers' macros put before a message.
const PLAIN_TAGS: [&str; 5] = ["[drm] ", "*ERROR* ", "amdgpu: ", "[nvidia-drm] ", "GUC: "];
/// The tags that go on with a number, as in `GT0: `.
const NUMBERED_TAGS: [&str; 2] = ["Tile", "GT"];
/// A device without a driver is logged under the name of its bus.
const DRIVERLESS: &str = "platform";

/// A line that the kernel wrote.
pub struct Line<'a> {
    pub logged_ns: u64,
    /// The driver of the device that the line was logged for.
    pub driver: Option<&'a str>,
    /// The kernel's name for that device.
    pub device: Option<&'a str>,
    /// The part that comes from the driver's format string.
    pub message: &'a str,
    /// Whether it has a tag that only GPUs' drivers write.
    pub is_tagged: bool,
    text: &'a str,
}

impl<'a> Line<'a> {
    /// Returns `None` for a malformed record, and for one that a process wrote.
    pub fn parse(record: &'a str) -> Option<Self> {
        let (header, body) = record.split_once(';')?;
        let mut header = header.split(',');
        let priority: u64 = header.next()?.parse().ok()?;
        let _sequence = header.next()?;
        let microseconds: u64 = header.next()?.parse().ok()?;
        if priority >= LOG_USER {
            return None;
        }

        let mut rows = body.lines();
        let text = rows.next()?.trim();
        let mut line = Self {
            logged_ns: microseconds.saturating_mul(NS_PER_MICROSECOND),
            driver: None,
            device: rows.find_map(device_in_property),
            message: text,
            is_tagged: false,
            text,
        };
        line.take_sender();
        while let Some(rest) = after_tag(line.message) {
            line.is_tagged = true;
            line.message = rest.trim_start();
        }
        Some(line)
    }

    /// The whole text on one line. The kernel escapes the line breaks and tabs in a message.
    pub fn readable_text(&self) -> String {
        self.text.replace("\\x0a", " ").replace("\\x09", " ").trim().to_owned()
    }

    /// Moves a leading `driver device: ` out of the message.
    fn take_sender(&mut self) {
        let Some((sender, rest)) = self.message.split_once(": ") else { return };
        let Some((driver, device)) = sender.split_once(' ') else { return };
        if !is_name(driver) || !is_name(device) {
            return;
        }
        // Some lines without a sender begin with two words and a colon too. A device's name
        // nearly always has a digit or a colon, which such words lack.
        let is_device = self.device == Some(device)
            || device.contains(|character: char| character.is_ascii_digit() || character == ':')
            || rest.starts_with("[drm");
        if !is_device || driver.ends_with(':') {
            return;
        }
        self.message = rest.trim_start();
        self.device = Some(device);
        if driver != DRIVERLESS {
            self.driver = Some(driver);
        }
    }
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric()) && !word.contains(' ')
}

/// Reads a property such as ` DEVICE=+pci:0000:03:00.0`.
fn device_in_property(row: &str) -> Option<&str> {
    let (_bus, name) = row.strip_prefix(" DEVICE=+")?.split_once(':')?;
    Some(name)
}

/// What follows the tag that the text begins with, if it begins with one.
fn after_tag(text: &str) -> Option<&str> {
    if let Some(rest) = PLAIN_TAGS.iter().find_map(|tag| text.strip_prefix(tag)) {
        return Some(rest);
    }
    // This tag names the caller, as in `[drm:amdgpu_job_timedout [amdgpu]] `.
    if text.starts_with("[drm:") {
        let (_caller, rest) = text.split_once("] ")?;
        return Some(rest);
    }
    let numbered = NUMBERED_TAGS.iter().find_map(|tag| text.strip_prefix(tag))?;
    numbered.trim_start_matches(|character: char| character.is_ascii_digit()).strip_prefix(": ")
}
