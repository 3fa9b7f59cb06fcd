//! Opening a recording, a folder of them or an imported trace, by content.
//! Only the headers are read, from one to the next.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::files::{segment_path, segments};
use super::frame::{
    self, BLOCK_HEADER, BLOCK_MAGIC, FILE_HEADER, FILE_MAGIC, Header, LARGEST_BLOCK,
};
use crate::import;
use crate::sample::{Sample, Text};

const SEARCH_WINDOW: usize = 1 << 20;

enum Bytes {
    File(File),
    Memory(Cow<'static, [u8]>),
}

enum Content {
    Stored { file: usize, offset: u64, header: Header, shift_ns: i64 },
    Imported(Arc<Sample>),
}

pub struct Entry {
    pub start_ns: u64,
    pub end_ns: u64,
    content: Content,
}

#[derive(Default)]
pub struct Recording {
    files: Vec<Bytes>,
    /// In order, never overlapping, and never none.
    pub(super) entries: Vec<Entry>,
    /// What a reader should be told of the whole.
    pub notes: Vec<Text>,
    damaged_bytes: u64,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

impl Bytes {
    fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Shorter at the end of the file.
    fn read(&self, offset: u64, length: usize) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::File(file) => {
                let (mut bytes, mut filled) = (vec![0; length], 0);
                while filled < length {
                    match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
                        0 => break,
                        count => filled += count,
                    }
                }
                bytes.truncate(filled);
                Ok(bytes.into())
            }
            Self::Memory(bytes) => {
                let rest = bytes.get(offset as usize..).unwrap_or_default();
                Ok(rest[..length.min(rest.len())].into())
            }
        }
    }

    /// By its first block too, in case the file's own header is damaged.
    fn is_recording(&self) -> io::Result<bool> {
        let start = self.read(0, FILE_HEADER + BLOCK_HEADER)?;
        Ok(start.starts_with(FILE_MAGIC)
            || start.get(FILE_HEADER..).and_then(Header::parse).is_some())
    }

    /// The first whole header at or after an offset.
    fn find_header(&self, mut offset: u64) -> io::Result<Option<(u64, Header)>> {
        let mut window = BLOCK_HEADER;
        loop {
            let bytes = self.read(offset, window)?;
            let mut candidates = bytes
                .windows(BLOCK_HEADER)
                .zip(offset..)
                .filter(|(bytes, _)| bytes.starts_with(BLOCK_MAGIC));
            let found = candidates.find_map(|(bytes, at)| Some((at, Header::parse(bytes)?)));
            if found.is_some() || bytes.len() < window {
                return Ok(found);
            }
            offset += (window - BLOCK_HEADER + 1) as u64;
            window = SEARCH_WINDOW.min(window * 4);
        }
    }
}

impl Recording {
    pub fn open(path: &Path) -> io::Result<Self> {
        if path.is_dir() {
            // The recorder may delete the oldest at any moment.
            let files =
                segments(path)?.into_iter().map(|number| File::open(segment_path(path, number)));
            let files = files.filter(|file| {
                !file.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
            });
            return Self::index(files.map(|file| file.map(Bytes::File)).collect::<Result<_, _>>()?);
        }
        let file = File::open(path)?;
        let size = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        if let Some(size) = size {
            let bytes = Bytes::File(file.try_clone()?);
            if bytes.is_recording()? {
                return Self::index(vec![bytes]);
            }
            import::check_size(size).map_err(invalid)?;
        }
        let mut bytes = Vec::new();
        file.take(import::LARGEST_TRACE + 1).read_to_end(&mut bytes)?;
        import::check_size(bytes.len() as u64).map_err(invalid)?;
        Self::from_bytes(bytes)
    }

    pub fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> io::Result<Self> {
        let bytes = Bytes::Memory(bytes.into());
        if bytes.is_recording()? {
            return Self::index(vec![bytes]);
        }
        let (samples, notes) = import::read(&bytes.read(0, usize::MAX)?).map_err(invalid)?;
        let entry = |sample: Sample| Entry {
            start_ns: sample.timeline.start_ns,
            end_ns: sample.monotonic_ns,
            content: Content::Imported(Arc::new(sample)),
        };
        Ok(Self { entries: samples.into_iter().map(entry).collect(), notes, ..Self::default() })
    }

    fn index(files: Vec<Bytes>) -> io::Result<Self> {
        let mut recording = Self::default();
        for (number, bytes) in files.iter().enumerate() {
            recording.index_file(number, bytes)?;
        }
        recording.files = files;
        let Some(Content::Stored { header: last, .. }) =
            recording.entries.last().map(|entry| &entry.content)
        else {
            return Err(invalid(
                "it holds no whole block of a recording: nothing was saved, or it was cut short",
            ));
        };
        if !last.is_last() {
            recording.notes.push(
                "the recording was not closed: it is still being written, or its end is missing"
                    .into(),
            );
        }
        if recording.damaged_bytes > 0 {
            recording.notes.push(
                format!(
                    "{} damaged bytes were skipped, with whatever they held",
                    recording.damaged_bytes
                )
                .into(),
            );
        }
        Ok(recording)
    }

    fn index_file(&mut self, file: usize, bytes: &Bytes) -> io::Result<()> {
        let size = bytes.size()?;
        match frame::file_version(&bytes.read(0, FILE_HEADER)?) {
            Some(frame::VERSION) => {}
            Some(version) => {
                return Err(invalid(format!(
                    "it is in format {version}: a newer otop can read it"
                )));
            }
            None => self.damaged_bytes += size.min(FILE_HEADER as u64),
        }
        let mut expected = FILE_HEADER as u64;
        while let Some((at, header)) = bytes.find_header(expected)? {
            if header.packed.max(header.unpacked) > LARGEST_BLOCK {
                return Err(invalid(format!(
                    "a block at byte {at} claims more than the {} MiB that one can have",
                    LARGEST_BLOCK >> 20
                )));
            }
            let offset = at + BLOCK_HEADER as u64;
            if offset + u64::from(header.packed) > size {
                break;
            }
            self.damaged_bytes += at - expected;
            expected = offset + u64::from(header.packed);
            self.add(file, offset, header);
        }
        self.damaged_bytes += size.saturating_sub(expected);
        Ok(())
    }

    /// The monotonic clock starts anew at a reboot, so each run of the recorder
    /// is placed after the one before by the wall clock.
    fn add(&mut self, file: usize, offset: u64, header: Header) {
        let (shift_ns, earliest_ns) = match self.entries.last() {
            Some(&Entry {
                end_ns,
                content: Content::Stored { header: before, shift_ns, .. },
                ..
            }) => {
                let pause_ns = header
                    .unix_ns
                    .saturating_sub(before.unix_ns)
                    .saturating_sub(header.end_ns - header.start_ns);
                let anew_ns = (end_ns + pause_ns.max(1)) as i64 - header.start_ns as i64;
                (if before.run == header.run { shift_ns } else { anew_ns }, end_ns)
            }
            _ => (0, 0),
        };
        let [start_ns, end_ns] =
            [header.start_ns, header.end_ns].map(|ns| ns.saturating_add_signed(shift_ns));
        if start_ns < earliest_ns || end_ns >= 1 << 62 {
            self.damaged_bytes += u64::from(header.packed) + BLOCK_HEADER as u64;
            return;
        }
        self.entries.push(Entry {
            start_ns,
            end_ns,
            content: Content::Stored { file, offset, header, shift_ns },
        });
    }

    pub fn span(&self) -> std::ops::Range<u64> {
        self.entries.first().map_or(0, |entry| entry.start_ns)
            ..self.entries.last().map_or(0, |entry| entry.end_ns)
    }

    pub fn blocks(&self) -> usize {
        self.entries.len()
    }

    /// The blocks that touch a span.
    pub fn blocks_in(&self, span: &std::ops::Range<u64>) -> std::ops::Range<usize> {
        self.entries.partition_point(|entry| entry.end_ns < span.start)
            ..self.entries.partition_point(|entry| entry.start_ns < span.end)
    }

    /// Whether the recording ends, or has a gap, after a block. The empty
    /// blocks that open and close a file do not count.
    pub fn breaks_after(&self, block: usize) -> bool {
        let mut following = self.entries[block + 1..]
            .iter()
            .take(3)
            .take_while(|next| next.start_ns == self.entries[block].end_ns);
        !following.any(|next| next.end_ns > next.start_ns)
    }

    pub(super) fn is_imported(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn has_marks(&self, block: usize) -> bool {
        matches!(&self.entries[block].content, Content::Stored { header, .. } if header.has_marks())
    }

    /// `None` if it is damaged.
    pub fn block(&self, block: usize) -> Option<Arc<Sample>> {
        match &self.entries.get(block)?.content {
            Content::Imported(sample) => Some(sample.clone()),
            &Content::Stored { file, offset, header, shift_ns } => {
                let mut sample =
                    header.unpack(&self.files[file].read(offset, header.packed as usize).ok()?)?;
                if shift_ns != 0 {
                    sample.shift(shift_ns);
                }
                Some(Arc::new(sample))
            }
        }
    }
}
