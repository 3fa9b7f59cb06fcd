//! A list of sensor files, each with the code that puts its value into a device's reading.
//!
//! The `sensors` module fills these lists. Files are read in the order in which they were added. If
//! two files give the same figure, the later one overwrites the earlier.

use std::path::PathBuf;

use crate::sample::{DeviceReading, Sensors};
use crate::source::files::{read_text, text_of};
use crate::source::reader::{Contents, Reader};

/// A function that parses a file's text, and puts the value into a reading.
type Store = Box<dyn Fn(&mut DeviceReading, &str) + Send>;

#[derive(Default)]
pub struct SensorFiles {
    files: Vec<SensorFile>,
}

struct SensorFile {
    path: PathBuf,
    store: Store,
}

impl SensorFiles {
    /// Adds a file if it exists. `parse` gets the value from its text, and `figure` chooses where
    /// the value goes. A text that does not parse leaves the figure as it was.
    pub fn add<T: 'static>(
        &mut self,
        path: PathBuf,
        parse: fn(&str) -> Option<T>,
        figure: fn(&mut Sensors) -> &mut Option<T>,
    ) {
        self.add_first_of([path], parse, figure);
    }

    /// Like [`add`](Self::add), but adds only the first of `paths` that exists.
    pub fn add_first_of<T: 'static>(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
        parse: fn(&str) -> Option<T>,
        figure: fn(&mut Sensors) -> &mut Option<T>,
    ) {
        let Some(path) = paths.into_iter().find(|path| path.exists()) else { return };
        let store = move |reading: &mut DeviceReading, text: &str| {
            if let Some(value) = parse(text) {
                *figure(&mut reading.sensors) = Some(value);
            }
        };
        self.files.push(SensorFile { path, store: Box::new(store) });
    }

    /// Adds a file if it exists. `store` gets the file's text, and may change any part of the
    /// reading.
    pub fn add_with(
        &mut self,
        path: PathBuf,
        store: impl Fn(&mut DeviceReading, &str) + Send + 'static,
    ) {
        if path.exists() {
            self.files.push(SensorFile { path, store: Box::new(store) });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Reads every file. This can block in the driver, so it is for worker threads.
    pub fn read(&self, reading: &mut DeviceReading) {
        for file in &self.files {
            if let Ok(text) = read_text(&file.path) {
                (file.store)(reading, &text);
            }
        }
    }

    /// Reads every file that answers in time. This is for the sampling thread.
    pub fn read_without_blocking(&self, reader: &mut Reader, reading: &mut DeviceReading) {
        let paths: Vec<PathBuf> = self.files.iter().map(|file| file.path.clone()).collect();
        for (file, contents) in self.files.iter().zip(reader.read_all(&paths)) {
            if let Contents::Read { bytes, .. } = contents {
                (file.store)(reading, &text_of(&bytes));
            }
        }
    }
}
