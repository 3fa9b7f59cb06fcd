//! Reading trace-cmd's binary files, which are usually named `trace.dat`.
//!
//! 1. `v6.rs` or `v7.rs` reads the file's metadata: the formats of the events, the names of
//!    threads, and where each CPU's buffer is.
//! 2. This file unpacks each buffer, and has a `PageReader` add its events to the trace.
//!
//! In this folder, a function that returns an `Option` gives `None` if the file is cut short or
//! damaged.

mod v6;
mod v7;

use super::cursor::{ByteOrder, Cursor};
use super::formats::Formats;
use super::pages::PageReader;
use super::trace::ParsedTrace;

pub const MAGIC: &[u8] = b"\x17\x08Dtracing";

/// The most that one compressed chunk may unpack to.
const LARGEST_CHUNK: usize = 64 << 20;
/// The most that a file may unpack to, as a multiple of its size. Real traces reach about 20.
const MOST_EXPANSION: usize = 200;

// An option is a piece of metadata that begins with an id. Both versions have these options.
const TRACECMD_OPTION_DONE: u16 = 0;
const TRACECMD_OPTION_BUFFER: u16 = 3;
/// The file's times are counts of the CPU's time-stamp counter, which otop does not convert.
const TRACECMD_OPTION_TSC2NSEC: u16 = 14;

/// The kernel's trace clocks that do not count nanoseconds.
const UNUSABLE_CLOCKS: [&[u8]; 4] = [b"counter", b"uptime", b"x86-tsc", b"ppc-tb"];

const DAMAGED: &str = "this trace-cmd file is cut short or damaged before its events";
const UNKNOWN_VERSION: &str =
    "otop reads trace-cmd's formats 6 and 7: pass it the text from `trace-cmd report -t`";
const UNKNOWN_COMPRESSION: &str =
    "its compression is not zstd: run `trace-cmd convert --compression zstd` on it";
const UNUSABLE_CLOCK: &str = "its clock does not count nanoseconds: record with `-C mono`";

/// Reads a file that begins with [`MAGIC`]. An error is a sentence for the user.
pub fn read(bytes: &[u8]) -> Result<ParsedTrace, String> {
    let FileHeader { version, page_size, mut rest } = FileHeader::read(bytes).ok_or(DAMAGED)?;
    let mut reader = DatReader {
        file: Cursor::new(bytes, rest.order),
        formats: Formats::default(),
        buffers: Vec::new(),
        trace: ParsedTrace::default(),
        has_unusable_clock: false,
        budget: LARGEST_CHUNK + bytes.len() * MOST_EXPANSION,
    };
    match version {
        b"6" => reader.read_v6(rest, page_size).ok_or(DAMAGED)?,
        b"7" => {
            let compression = rest.string().ok_or(DAMAGED)?;
            if !matches!(compression, b"none" | b"zstd") {
                return Err(UNKNOWN_COMPRESSION.into());
            }
            reader.read_v7(rest).ok_or(DAMAGED)?;
        }
        _ => return Err(UNKNOWN_VERSION.into()),
    }
    if reader.has_unusable_clock {
        return Err(UNUSABLE_CLOCK.into());
    }
    reader.read_events()
}

/// What both versions begin with.
struct FileHeader<'a> {
    version: &'a [u8],
    page_size: usize,
    /// A cursor at the first byte after the header.
    rest: Cursor<'a>,
}

impl<'a> FileHeader<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Cursor::new(bytes, ByteOrder::Little);
        rest.take(MAGIC.len() as u64)?;
        let version = rest.string()?;
        let &[is_big_endian, _size_of_long] = rest.take(2)? else { return None };
        if is_big_endian != 0 {
            rest.order = ByteOrder::Big;
        }
        let page_size = rest.u32()? as usize;
        Some(Self { version, page_size, rest })
    }
}

/// Where one CPU's pages are.
struct CpuBuffer {
    offset: u64,
    size: u64,
    page_size: usize,
    is_compressed: bool,
}

struct DatReader<'a> {
    /// The whole file, for going to the offsets that it names.
    file: Cursor<'a>,
    formats: Formats,
    buffers: Vec<CpuBuffer>,
    trace: ParsedTrace,
    has_unusable_clock: bool,
    /// How many more bytes may be unpacked or read. Without this limit, a small file could
    /// take any time and memory by pointing at the same bytes again and again.
    budget: usize,
}

impl DatReader<'_> {
    /// Reads the events from all the buffers that the metadata named. If a buffer is damaged, the
    /// other buffers are still read.
    fn read_events(mut self) -> Result<ParsedTrace, String> {
        let buffers = std::mem::take(&mut self.buffers);
        let formats = std::mem::take(&mut self.formats);
        for (cpu, buffer) in buffers.iter().enumerate() {
            let pages =
                PageReader { formats: &formats, page_size: buffer.page_size, cpu: cpu as u32 };
            let data = self.file.at(buffer.offset).unwrap_or(self.file.over(&[]));
            if buffer.is_compressed && buffer.size > 0 {
                self.read_compressed_buffer(data, &pages)?;
            } else {
                self.read_plain_buffer(data, buffer.size, &pages)?;
            }
        }
        if self.trace.is_cut && self.trace.events.is_empty() {
            return Err(DAMAGED.into());
        }
        Ok(self.trace)
    }

    fn read_compressed_buffer(
        &mut self,
        mut data: Cursor,
        pages: &PageReader,
    ) -> Result<(), String> {
        let Some(chunk_count) = data.u32() else {
            self.trace.is_cut = true;
            return Ok(());
        };
        for _ in 0..chunk_count {
            let Some(chunk) = self.unpack_chunk(&mut data) else {
                self.trace.is_cut = true;
                break;
            };
            pages.read(data.over(&chunk), &mut self.trace)?;
        }
        Ok(())
    }

    fn read_plain_buffer(
        &mut self,
        data: Cursor,
        size: u64,
        pages: &PageReader,
    ) -> Result<(), String> {
        let readable_size = (size as usize).min(data.rest().len()).min(self.budget);
        self.budget -= readable_size;
        if (readable_size as u64) < size {
            self.trace.is_cut = true;
        }
        pages.read(data.over(&data.rest()[..readable_size]), &mut self.trace)
    }

    /// Reads and decompresses one chunk, which is its two sizes followed by zstd's data.
    fn unpack_chunk(&mut self, chunks: &mut Cursor) -> Option<Vec<u8>> {
        let packed_size = chunks.u32()? as usize;
        let unpacked_size = chunks.u32()? as usize;
        if unpacked_size > LARGEST_CHUNK {
            return None;
        }
        self.spend(unpacked_size.max(packed_size))?;
        zstd::bulk::decompress(chunks.take(packed_size as u64)?, unpacked_size).ok()
    }

    /// Takes some bytes from the budget, or returns `None` if it has too few.
    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(bytes)?;
        Some(())
    }

    fn check_clock(&mut self, clock: &[u8]) {
        self.has_unusable_clock |= UNUSABLE_CLOCKS.contains(&clock);
    }

    /// Reads lines of `tid name`.
    fn add_thread_names(&mut self, list: &[u8]) {
        for line in String::from_utf8_lossy(list).lines() {
            if let Some((tid, name)) = line.split_once(' ')
                && let Ok(tid) = tid.parse()
            {
                self.trace.thread_names.insert(tid, name.into());
            }
        }
    }
}
