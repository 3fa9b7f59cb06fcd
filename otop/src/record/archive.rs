//! The index of the blocks in a recording, or in a folder of recordings.
//!
//! Opening an [`Archive`] reads only the headers of the blocks, and skips over damage. A block's
//! payload is read and unpacked when [`Archive::read`] asks for it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use super::content::{FileContent, FoundHeader};
use super::folder::{segment_numbers, segment_path};
use super::frame::{self, BLOCK_HEADER_SIZE, BlockHeader, FILE_HEADER_SIZE, LARGEST_PAYLOAD};
use crate::sample::{LATEST_TIME_NS, Sample};

/// The blocks of one or more files, in the order of time. There is always at least one.
pub struct Archive {
    files: Vec<FileContent>,
    blocks: Vec<StoredBlock>,
    damaged_bytes: u64,
}

struct StoredBlock {
    /// An index into the archive's files.
    file: usize,
    payload_offset: u64,
    header: BlockHeader,
    /// This is added to the block's times, so that they follow on from earlier runs of the
    /// recorder.
    shift_ns: i64,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}

impl StoredBlock {
    fn span(&self) -> Range<u64> {
        let start_ns = self.header.start_ns.saturating_add_signed(self.shift_ns);
        let end_ns = self.header.end_ns.saturating_add_signed(self.shift_ns);
        start_ns..end_ns
    }

    /// The `shift_ns` for the block that follows this one.
    ///
    /// The monotonic clock starts anew at a reboot, so it cannot order two runs of the recorder.
    /// The wall clock says how long the pause between the runs was.
    fn shift_of_next(&self, next: BlockHeader) -> i64 {
        if next.run == self.header.run {
            return self.shift_ns;
        }
        let between_ends_ns = next.unix_ns.saturating_sub(self.header.unix_ns);
        let pause_ns = between_ends_ns.saturating_sub(next.end_ns - next.start_ns);
        // The counters of two runs are unrelated. A gap of at least 1 ns keeps a reader from
        // subtracting one from the other.
        let shifted_start_ns = self.span().end + pause_ns.max(1);
        shifted_start_ns as i64 - next.start_ns as i64
    }
}

impl Archive {
    pub fn open_folder(folder: &Path) -> io::Result<Self> {
        let mut files = Vec::new();
        for number in segment_numbers(folder)? {
            match File::open(segment_path(folder, number)) {
                Ok(file) => files.push(FileContent::OnDisk(file)),
                // The recorder may delete the oldest file at any moment.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Self::new(files)
    }

    pub fn new(files: Vec<FileContent>) -> io::Result<Self> {
        let mut archive = Self { files: Vec::new(), blocks: Vec::new(), damaged_bytes: 0 };
        for file in files {
            archive.add_file(file)?;
        }
        if archive.blocks.is_empty() {
            return Err(invalid(
                "it holds no whole block of a recording: nothing was saved, or it was cut short",
            ));
        }
        Ok(archive)
    }

    fn add_file(&mut self, file: FileContent) -> io::Result<()> {
        let size = file.size()?;
        match frame::file_version(&file.read(0, FILE_HEADER_SIZE)?) {
            Some(frame::VERSION) => {}
            Some(version) => {
                let message = format!("it is in format {version}: a newer otop can read it");
                return Err(invalid(message));
            }
            None => self.damaged_bytes += size.min(FILE_HEADER_SIZE as u64),
        }
        let mut expected_offset = FILE_HEADER_SIZE as u64;
        while let Some(FoundHeader { offset, header }) = file.find_header(expected_offset)? {
            if header.packed_size.max(header.unpacked_size) > LARGEST_PAYLOAD {
                return Err(invalid(format!(
                    "a block at byte {offset} claims more than the {} MiB that one can have",
                    LARGEST_PAYLOAD >> 20
                )));
            }
            let payload_offset = offset + BLOCK_HEADER_SIZE as u64;
            let end_offset = payload_offset + u64::from(header.packed_size);
            // The file may end in the middle of a block.
            if end_offset > size {
                break;
            }
            self.damaged_bytes += offset - expected_offset;
            expected_offset = end_offset;
            self.add_block(payload_offset, header);
        }
        self.damaged_bytes += size.saturating_sub(expected_offset);
        self.files.push(file);
        Ok(())
    }

    /// Adds a block of the file that is being read. A block with impossible times counts as damage.
    fn add_block(&mut self, payload_offset: u64, header: BlockHeader) {
        // `add_file` pushes the file afterwards, so its index will be the current length.
        let mut block = StoredBlock { file: self.files.len(), payload_offset, header, shift_ns: 0 };
        let mut earliest_start_ns = 0;
        if let Some(previous) = self.blocks.last() {
            block.shift_ns = previous.shift_of_next(header);
            earliest_start_ns = previous.span().end;
        }
        let span = block.span();
        if span.start >= earliest_start_ns && span.end < LATEST_TIME_NS {
            self.blocks.push(block);
        } else {
            self.damaged_bytes += BLOCK_HEADER_SIZE as u64 + u64::from(header.packed_size);
        }
    }

    /// The time that each block covers. The spans never overlap.
    pub fn spans(&self) -> Vec<Range<u64>> {
        self.blocks.iter().map(StoredBlock::span).collect()
    }

    /// How many bytes belong to no whole block.
    pub fn damaged_bytes(&self) -> u64 {
        self.damaged_bytes
    }

    /// Whether the recorder ended in good order, so that nothing is missing at the end.
    pub fn is_closed(&self) -> bool {
        self.blocks.last().is_some_and(|block| block.header.is_last())
    }

    pub fn has_marks(&self, index: usize) -> bool {
        self.blocks[index].header.has_marks()
    }

    /// Reads and unpacks a block. Returns `None` if the block is damaged.
    pub fn read(&self, index: usize) -> Option<Sample> {
        let block = self.blocks.get(index)?;
        let length = block.header.packed_size as usize;
        let payload = self.files[block.file].read(block.payload_offset, length).ok()?;
        let mut sample = block.header.unpack(&payload)?;
        if block.shift_ns != 0 {
            sample.shift(block.shift_ns);
        }
        Some(sample)
    }
}
