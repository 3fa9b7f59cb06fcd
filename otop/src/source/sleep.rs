//! Letting a GPU sleep. Reading its sensors wakes it, or restarts the timer
//! that would suspend it, so an idle one is left alone for longer than that.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::{read_text, read_value};

/// Time for the driver to notice that the delay is over, and suspend.
const MARGIN_NS: u64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Access {
    #[default]
    Allowed,
    /// Awake but idle: leave it alone, so that it can suspend.
    Dozing,
    Suspended,
}

#[derive(Default)]
pub struct SleepGuard {
    /// When otop last touched the device.
    touched_ns: Option<u64>,
    /// When it was last seen at work.
    active_ns: u64,
}

impl SleepGuard {
    pub fn saw_activity(&mut self, now_ns: u64) {
        self.active_ns = now_ns;
    }

    /// Asks only files that wake nothing. `card` is the device's node in sysfs.
    pub fn access(&mut self, card: &Path, now_ns: u64) -> Access {
        let power = &card.join("device/power");
        let status = read_text(&power.join("runtime_status")).unwrap_or_default();
        if status.starts_with("suspend") {
            return Access::Suspended;
        }
        // Two readings in a row are needed to tell that it is idle.
        let Some(touched_ns) = self.touched_ns else {
            self.active_ns = now_ns;
            self.touched_ns = Some(now_ns);
            return Access::Allowed;
        };
        let idle = self.active_ns < touched_ns;
        if idle
            && suspend_delay_ns(power).is_some_and(|delay| now_ns - touched_ns < delay)
            && !lights_a_screen(card)
        {
            return Access::Dozing;
        }
        self.touched_ns = Some(now_ns);
        Access::Allowed
    }
}

/// Such a card stays awake whatever otop does.
fn lights_a_screen(card: &Path) -> bool {
    let is = |path: PathBuf, value: &str| read_text(&path).is_ok_and(|text| text == value);
    let entries = card.read_dir().into_iter().flatten().flatten();
    let mut connectors = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"card"));
    connectors.any(|connector| {
        is(connector.path().join("enabled"), "enabled") && is(connector.path().join("dpms"), "On")
    })
}

/// `None` if the device never suspends by itself.
fn suspend_delay_ns(power: &Path) -> Option<u64> {
    read_text(&power.join("control")).ok().filter(|control| control == "auto")?;
    let delay_ms: u32 = read_value(&power.join("autosuspend_delay_ms")).unwrap_or(0);
    Some(u64::from(delay_ms) * 1_000_000 + MARGIN_NS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_touched(files: &[(&str, &str)], active: impl Fn(u64) -> bool) -> Vec<u64> {
        let card = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let folder = if name.contains('/') { "" } else { "device/power" };
            let path = card.path().join(folder).join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mut guard = SleepGuard::default();
        let mut touched = |&second: &u64| {
            if active(second) {
                guard.saw_activity(second * 1_000_000_000);
            }
            guard.access(card.path(), second * 1_000_000_000) == Access::Allowed
        };
        (1..=16).filter(&mut touched).collect()
    }

    const LAPTOP: &[(&str, &str)] = &[
        ("runtime_status", "active\n"),
        ("control", "auto\n"),
        ("autosuspend_delay_ms", "5000\n"),
    ];

    #[test]
    fn an_idle_card_gets_longer_pauses_than_its_delay() {
        assert_eq!(seconds_touched(LAPTOP, |_| false), [1, 2, 9, 16]);
    }

    #[test]
    fn work_ends_the_pause() {
        assert_eq!(seconds_touched(LAPTOP, |second| second == 5), [1, 2, 5, 6, 13]);
    }

    #[test]
    fn a_card_that_never_sleeps_is_always_read() {
        assert_eq!(seconds_touched(&[("control", "on\n")], |_| false).len(), 16);
        let screen = [("card0-DP-1/enabled", "enabled\n"), ("card0-DP-1/dpms", "On\n")];
        assert_eq!(seconds_touched(&[LAPTOP, &screen].concat(), |_| false).len(), 16);
    }

    #[test]
    fn a_suspended_card_is_never_read() {
        assert_eq!(seconds_touched(&[("runtime_status", "suspended\n")], |_| true), [0; 0]);
    }
}
