//! The headers of a file and of a block. Numbers are little-endian.

use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use super::columns;
use crate::sample::{LATEST_TIME_NS, Sample};

pub const VERSION: u32 = 1;
pub const FILE_MAGIC: &[u8; 8] = b"\x89otop\r\n\x1a";
pub const FILE_HEADER: usize = 16;
pub const BLOCK_MAGIC: &[u8; 4] = b"\xb1otb";
pub const BLOCK_HEADER: usize = 52;
/// Packed or unpacked.
pub const LARGEST_BLOCK: u32 = 16 << 20;

const COMPRESSION_LEVEL: i32 = 3;
const LONG_COLUMN: usize = 512;
const LAST: u32 = 1;
const HAS_MARKS: u32 = 2;

fn checksummed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(body)
}

pub fn file_header() -> Vec<u8> {
    checksummed([&FILE_MAGIC[..], &VERSION.to_le_bytes()].concat())
}

/// `None` if the header is damaged.
pub fn file_version(header: &[u8]) -> Option<u32> {
    let version = verified(header.get(..FILE_HEADER)?)?.strip_prefix(FILE_MAGIC)?;
    Some(u32::from_le_bytes(version.try_into().ok()?))
}

/// What a reader can know of a block without unpacking it.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub packed: u32,
    pub unpacked: u32,
    checksum: u32,
    flags: u32,
    /// The same in all blocks from one run of the recorder.
    pub run: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    /// The wall clock at its end.
    pub unix_ns: u64,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let body = verified(bytes.get(..BLOCK_HEADER)?)?.strip_prefix(BLOCK_MAGIC)?;
        let (words, longs) = body.split_at(20);
        let word = |index: usize| u32::from_le_bytes(words.as_chunks().0[index]);
        let long = |index: usize| u64::from_le_bytes(longs.as_chunks().0[index]);
        let (start_ns, end_ns, unix_ns) = (long(0), long(1), long(2));
        let [packed, unpacked, checksum, flags, run] = std::array::from_fn(word);
        (start_ns <= end_ns && end_ns.max(unix_ns) < LATEST_TIME_NS).then_some(Self {
            packed,
            unpacked,
            checksum,
            flags,
            run,
            start_ns,
            end_ns,
            unix_ns,
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        let words =
            [self.packed, self.unpacked, self.checksum, self.flags, self.run].map(u32::to_le_bytes);
        let longs = [self.start_ns, self.end_ns, self.unix_ns].map(u64::to_le_bytes);
        checksummed([BLOCK_MAGIC, words.as_flattened(), longs.as_flattened()].concat())
    }

    /// The recorder closed the file after this block.
    pub fn is_last(self) -> bool {
        self.flags & LAST != 0
    }

    pub fn has_marks(self) -> bool {
        self.flags & HAS_MARKS != 0
    }

    /// `None` if the payload is damaged.
    pub fn unpack(self, payload: &[u8]) -> Option<Sample> {
        (crc32fast::hash(payload) == self.checksum).then_some(())?;
        let sample =
            columns::decode(&zstd::bulk::decompress(payload, self.unpacked as usize).ok()?)?;
        ((sample.timeline.start_ns, sample.monotonic_ns) == (self.start_ns, self.end_ns))
            .then_some(sample)
    }
}

/// Each long column ends a part of the frame, and so gets a code that fits its own numbers.
fn compress(unpacked: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
    encoder.set_pledged_src_size(Some(unpacked.len() as u64))?;
    for field in columns::fields(unpacked) {
        encoder.write_all(field)?;
        if field.len() >= LONG_COLUMN {
            encoder.flush()?;
        }
    }
    encoder.finish()
}

/// A block that is ready to be written.
#[derive(Clone)]
pub struct Encoded {
    pub(super) header: Header,
    payload: Vec<u8>,
}

impl Encoded {
    pub fn new(sample: &Sample, run: u32) -> io::Result<Self> {
        let unpacked = columns::encode(sample)?;
        let payload = compress(&unpacked)?;
        let timeline = &sample.timeline;
        let dependencies = timeline.jobs.iter().map(|job| job.dependencies.len()).sum();
        let rows =
            [timeline.jobs.len(), timeline.waits.len(), timeline.vblanks.len(), dependencies];
        if unpacked.len().max(payload.len()) > LARGEST_BLOCK as usize
            || rows.iter().any(|&rows| rows > columns::MOST_ROWS)
        {
            return Err(io::Error::other(
                "one interval holds more than a block can: use a shorter --interval",
            ));
        }
        let since_epoch = sample.time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let header = Header {
            packed: payload.len() as u32,
            unpacked: unpacked.len() as u32,
            checksum: crc32fast::hash(&payload),
            flags: if timeline.marks.is_empty() { 0 } else { HAS_MARKS },
            run,
            start_ns: timeline.start_ns,
            end_ns: sample.monotonic_ns,
            unix_ns: since_epoch.map_or(0, |since| since.as_nanos() as u64),
        };
        Ok(Self { header, payload })
    }

    pub fn to_bytes(&self, is_last: bool) -> Vec<u8> {
        let flags = self.header.flags | if is_last { LAST } else { 0 };
        [&Header { flags, ..self.header }.to_bytes()[..], &self.payload].concat()
    }

    pub(super) fn size(&self) -> u64 {
        (BLOCK_HEADER + self.payload.len()) as u64
    }
}
