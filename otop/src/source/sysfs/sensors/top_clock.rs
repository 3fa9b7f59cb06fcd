//! The highest clock of a device's shaders or memory.
//!
//! It does not change, but an idle card may list it as 0 or too low. So its file is read until it
//! gives a clock, and again whenever the present clock is higher.

use std::cell::Cell;
use std::path::PathBuf;

use crate::sample::plausible;
use crate::source::files::read_text;

/// A function that gets megahertz from a file's text.
type Parse = fn(&str) -> Option<u64>;

#[derive(Default)]
pub struct TopClock {
    file: Option<(PathBuf, Parse)>,
    known_mhz: Cell<Option<u64>>,
}

impl TopClock {
    /// Takes the first of `paths` that exists.
    pub fn look_in(&mut self, paths: impl IntoIterator<Item = PathBuf>, parse: Parse) {
        if let Some(path) = paths.into_iter().find(|path| path.exists()) {
            self.file = Some((path, parse));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.file.is_none()
    }

    /// This can block in the driver, so it is for worker threads.
    pub fn mhz(&self, present_mhz: Option<u64>) -> Option<u64> {
        let (path, parse) = self.file.as_ref()?;
        if plausible::top_clock(self.known_mhz.get(), present_mhz).is_none() {
            let listed_mhz = read_text(path).ok().and_then(|text| parse(&text));
            self.known_mhz.set(listed_mhz);
        }
        self.known_mhz.get()
    }
}
