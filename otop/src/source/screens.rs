//! Finds out from sysfs whether a screen is on. The files that it reads wake no device.

use std::path::{Path, PathBuf};

use super::files::{entries, read_text};

/// The drivers of a server's management chip, and of the picture that the firmware set up. Nearly
/// every server has such a screen, with a text console that no one looks at.
const CONSOLE_DRIVERS: [&str; 6] =
    ["ast", "efi-framebuffer", "hibmc-drm", "mgag200", "simple-framebuffer", "vesa-framebuffer"];

/// A card's connectors appear just after the card, so one search that finds none is not enough.
const MOST_SEARCHES_IN_VAIN: u32 = 3;

pub struct Screens {
    /// The folder `class/drm`, which has cards such as `card0` and connectors such as `card0-DP-1`.
    folder: PathBuf,
    /// How many searches in a row have found no connector to which a screen could be attached.
    searches_in_vain: u32,
}

impl Screens {
    pub fn new(sysfs: &Path) -> Self {
        Self { folder: sysfs.join("class/drm"), searches_in_vain: 0 }
    }

    /// Call this when a card has come or gone. Until then, a machine without connectors is not
    /// searched again.
    pub fn expect_new_cards(&mut self) {
        self.searches_in_vain = 0;
    }

    /// Whether a screen is on, other than a server's console.
    ///
    /// This reads the file `dpms` of every screen that is on. A probe on that read describes the
    /// screen, so the search must not stop at the first.
    pub fn is_any_on(&mut self) -> bool {
        if self.searches_in_vain == MOST_SEARCHES_IN_VAIN {
            return false;
        }
        let mut has_connector = false;
        let mut is_any_on = false;
        for entry in entries(&self.folder) {
            let name = entry.file_name();
            let Some((card, _)) = name.to_str().and_then(|name| name.split_once('-')) else {
                continue;
            };
            let is_lit = is_lit(&entry.path());
            // Finding a card's driver takes a system call, so that is done only where it matters.
            if (is_lit || !has_connector) && !self.is_console(card) {
                has_connector = true;
                is_any_on |= is_lit;
            }
        }
        self.searches_in_vain = if has_connector { 0 } else { self.searches_in_vain + 1 };
        is_any_on
    }

    /// Whether the latest search found a connector, other than a server's console.
    pub fn has_connector(&self) -> bool {
        self.searches_in_vain == 0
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

    #[test]
    fn a_machine_without_connectors_is_searched_again_only_for_a_new_card() {
        let sysfs = tempfile::tempdir().unwrap();
        let mut screens = Screens::new(sysfs.path());
        for _ in 0..MOST_SEARCHES_IN_VAIN {
            assert!(!screens.is_any_on());
        }
        let connector = sysfs.path().join("class/drm/card1-DP-1");
        std::fs::create_dir_all(&connector).unwrap();
        std::fs::write(connector.join("enabled"), "enabled\n").unwrap();
        std::fs::write(connector.join("dpms"), "On\n").unwrap();
        assert!(!screens.is_any_on());
        screens.expect_new_cards();
        assert!(screens.is_any_on());
    }
}
