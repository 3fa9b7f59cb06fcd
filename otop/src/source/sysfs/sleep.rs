//! Letting a GPU sleep. Reading its sensors wakes it, or restarts the timer
//! that would suspend it, so an idle one is left alone for longer than that.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::source::files::{field, read_text, text_of};
use crate::source::reader::{Contents, Reader};

/// Time for the driver to notice that the delay is over, and suspend.
const MARGIN_NS: u64 = 2_000_000_000;
/// NVIDIA's driver has an idle timer of its own, which it does not publish.
const NVIDIA_DELAY_NS: u64 = 30_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Access {
    #[default]
    Allowed,
    /// Awake but idle: leave it alone, so that it can suspend.
    Dozing,
    Suspended,
}

pub struct SleepGuard {
    /// The device's folder in sysfs, and that of its card if it has one.
    device: PathBuf,
    card: Option<PathBuf>,
    /// Where NVIDIA's driver says whether it ever suspends this device.
    nvidia_power: Option<PathBuf>,
    /// What that file said last. Until it has answered, otop assumes that the device can sleep.
    nvidia_suspends: bool,
    /// When otop last touched the device.
    touched_ns: Option<u64>,
    /// When it was last seen at work.
    active_ns: u64,
}

impl SleepGuard {
    pub fn new(device: &Path, card: Option<&Path>, nvidia_power: Option<PathBuf>) -> Self {
        let (device, card) = (device.to_owned(), card.map(Path::to_owned));
        Self { device, card, nvidia_power, nvidia_suspends: true, touched_ns: None, active_ns: 0 }
    }

    pub fn saw_activity(&mut self, now_ns: u64) {
        self.active_ns = now_ns;
    }

    /// NVIDIA's driver takes its global lock to write this file.
    pub fn ask_nvidia(&mut self, reader: &mut Reader) {
        if let Some(path) = &self.nvidia_power
            && self.may_suspend()
            && let Contents::Read { bytes, .. } = reader.read_one(path.clone())
        {
            let text = text_of(&bytes);
            let status = field(&text, "Runtime D3 status", ':');
            self.nvidia_suspends = status.is_none_or(|status| status.starts_with("Enabled"));
        }
    }

    fn may_suspend(&self) -> bool {
        self.power("control").is_some_and(|control| control == "auto")
    }

    /// Asks only files that wake nothing.
    pub fn access(&mut self, now_ns: u64) -> Access {
        if self.power("runtime_status").is_some_and(|status| status.starts_with("suspend")) {
            // Whatever wakes it has work for it.
            self.touched_ns = None;
            return Access::Suspended;
        }
        match self.touched_ns {
            // Two readings in a row are needed to tell that it is idle.
            None => self.active_ns = now_ns,
            Some(touched_ns) if self.active_ns < touched_ns => {
                let pause_ns = self.suspend_delay_ns().map_or(0, |delay| delay + MARGIN_NS);
                if now_ns - touched_ns < pause_ns
                    && !self.card.as_deref().is_some_and(lights_a_screen)
                {
                    return Access::Dozing;
                }
            }
            Some(_) => {}
        }
        self.touched_ns = Some(now_ns);
        Access::Allowed
    }

    /// `None` if the device never suspends by itself.
    pub fn suspend_delay_ns(&self) -> Option<u64> {
        if !self.may_suspend() {
            return None;
        }
        if self.nvidia_power.is_some() {
            return self.nvidia_suspends.then_some(NVIDIA_DELAY_NS);
        }
        let delay_ms = self.power("autosuspend_delay_ms").and_then(|text| text.parse::<u32>().ok());
        Some(u64::from(delay_ms.unwrap_or(0)) * 1_000_000)
    }

    fn power(&self, file: &str) -> Option<String> {
        read_text(&self.device.join("power").join(file)).ok()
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
        let mut guard = SleepGuard::new(&card.path().join("device"), Some(card.path()), None);
        let mut touched = |&second: &u64| {
            if active(second) {
                guard.saw_activity(second * 1_000_000_000);
            }
            guard.access(second * 1_000_000_000) == Access::Allowed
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
