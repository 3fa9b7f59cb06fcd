//! Finds out from sysfs whether a screen is on. The files that it reads wake no device.

use std::path::{Path, PathBuf};

use super::files::{entries, read_text};

/// The drivers of a server's management chip, and of the picture that the firmware set up. Nearly
/// every server has such a screen, with a text console that no one looks at.
const CONSOLE_DRIVERS: [&str; 6] =
    ["ast", "efi-framebuffer", "hibmc-drm", "mgag200", "simple-framebuffer", "vesa-framebuffer"];

pub struct Screens {
    /// The folder `class/drm`, which has cards such as `card0` and connectors such as `card0-DP-1`.
    folder: PathBuf,
}

impl Screens {
    pub fn new(sysfs: &Path) -> Self {
        Self { folder: sysfs.join("class/drm") }
    }

    /// Whether a screen is on, other than a server's console.
    ///
    /// This reads the file `dpms` of every screen that is on. A probe on that read describes the
    /// screen, so the search must not stop at the first.
    pub fn is_any_on(&self) -> bool {
        let mut is_any_on = false;
        for entry in entries(&self.folder) {
            let name = entry.file_name();
            let Some((card, _)) = name.to_str().and_then(|name| name.split_once('-')) else {
                continue;
            };
            if is_lit(&entry.path()) && !self.is_console(card) {
                is_any_on = true;
            }
        }
        is_any_on
    }

    fn is_console(&self, card: &str) -> bool {
        let Ok(driver) = self.folder.join(card).join("device/driver").read_link() else {
            return false;
        };
        CONSOLE_DRIVERS.iter().any(|name| driver.ends_with(name))
    }
}

/// Whether the connector with this folder has a screen that is on.
pub fn is_lit(connector: &Path) -> bool {
    read_text(&connector.join("enabled")).is_ok_and(|text| text == "enabled")
        && read_text(&connector.join("dpms")).is_ok_and(|text| text == "On")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_any_on(driver: &str, enabled: &str, dpms: &str) -> bool {
        let sysfs = tempfile::tempdir().unwrap();
        let device = sysfs.path().join("class/drm/card1/device");
        let connector = sysfs.path().join("class/drm/card1-HDMI-A-1");
        std::fs::create_dir_all(&device).unwrap();
        std::fs::create_dir_all(&connector).unwrap();
        std::os::unix::fs::symlink(format!("../drivers/{driver}"), device.join("driver")).unwrap();
        std::fs::write(connector.join("enabled"), enabled).unwrap();
        std::fs::write(connector.join("dpms"), dpms).unwrap();
        Screens::new(sysfs.path()).is_any_on()
    }

    #[test]
    fn a_screen_counts_if_it_is_lit_and_is_no_servers_console() {
        assert!(is_any_on("i915", "enabled\n", "On\n"));
        assert!(!is_any_on("i915", "disabled\n", "On\n"));
        assert!(!is_any_on("i915", "enabled\n", "Off\n"));
        assert!(!is_any_on("ast", "enabled\n", "On\n"));
    }
}
