//! trace-cmd's files, formats 6 and 7: finding the event formats, the names of
//! tasks and each CPU's pages.

use std::borrow::Cow;
use std::collections::HashSet;

use super::event::Trace;
use super::pages::{Cursor, Formats};

pub const MAGIC: &[u8] = b"\x17\x08Dtracing";

const LARGEST_CHUNK: usize = 64 << 20;
/// Real traces unpack to some twenty times their size.
const MOST_EXPANSION: usize = 200;

const OPTION_DONE: u64 = 0;
const OPTION_BUFFER: u64 = 3;
/// The number of CPUs; in gpuvis's old captures, which process each thread is of.
const OPTION_CPUS: u64 = 8;
const OPTION_TSC: u64 = 14;
const OPTION_HEADERS: u64 = 16;
const OPTION_FORMATS: u64 = 18;
const OPTION_NAMES: u64 = 21;

/// Where one CPU's pages are.
struct Buffer {
    offset: u64,
    size: u64,
    page_size: usize,
    packed: bool,
}

struct Dat<'a> {
    file: Cursor<'a>,
    formats: Formats,
    buffers: Vec<Buffer>,
    trace: Trace,
    counts_cycles: bool,
    /// How many more bytes may be unpacked or walked.
    budget: usize,
}

pub fn read(bytes: &[u8]) -> Result<Trace, String> {
    let damaged = || "this trace-cmd file is cut short or damaged before its events".to_owned();
    let mut file = Cursor::new(bytes, false);
    let version = file.take(MAGIC.len() as u64).and_then(|_| file.string()).ok_or_else(damaged)?;
    file.big_endian = file.take(2).ok_or_else(damaged)?[0] != 0;
    let page_size = file.number(4).ok_or_else(damaged)? as usize;
    let budget = LARGEST_CHUNK + bytes.len() * MOST_EXPANSION;
    let mut dat = Dat {
        file,
        formats: Formats::default(),
        buffers: Vec::new(),
        trace: Trace::default(),
        counts_cycles: false,
        budget,
    };
    match version {
        b"6" => dat.read_v6(page_size),
        b"7" => {
            match dat.file.string().ok_or_else(damaged)? {
                b"none" | b"zstd" => dat.read_v7(),
                _ => return Err(
                    "its compression is not zstd: run `trace-cmd convert --compression zstd` on it"
                        .into(),
                ),
            }
        }
        _ => return Err(
            "otop reads trace-cmd's formats 6 and 7: pass it the text from `trace-cmd report -t`"
                .into(),
        ),
    }
    .ok_or_else(damaged)?;
    if dat.counts_cycles {
        return Err("its clock does not count nanoseconds: record with `-C mono`".into());
    }
    for (cpu, buffer) in (0..).zip(std::mem::take(&mut dat.buffers)) {
        dat.read_buffer(cpu, &buffer)?;
    }
    if dat.trace.is_cut && dat.trace.events.is_empty() {
        return Err(damaged());
    }
    Ok(dat.trace)
}

impl<'a> Dat<'a> {
    fn read_v6(&mut self, page_size: usize) -> Option<()> {
        let mut file = self.file;
        self.formats.read_headers(&mut file)?;
        for _ in 0..file.number(4)? {
            file.sized(8)?;
        }
        self.formats.read_systems(&mut file)?;
        // The kernel's symbols and its printk formats.
        file.sized(4).and_then(|_| file.sized(4))?;
        self.add_names(file.sized(8)?);
        let cpus = file.number(4)?;

        let mut instances = Vec::new();
        let mut label = file.take(10)?;
        if label.starts_with(b"options") {
            while let Some(id) = file.number(2).filter(|&id| id != OPTION_DONE) {
                let mut option = file.sized(4).map(|bytes| file.over(bytes))?;
                match id {
                    OPTION_BUFFER => instances.push(option.number(8)?),
                    OPTION_CPUS => self.add_processes(option.rest()),
                    _ => self.counts_cycles |= id == OPTION_TSC,
                }
            }
            label = file.take(10)?;
        }
        label.starts_with(b"flyrecord").then_some(())?;
        self.add_v6_buffers(&mut file, cpus, page_size)?;
        let clocks = file.sized(8).map(String::from_utf8_lossy).unwrap_or_default();
        self.check_clock(clocks.split(['[', ']']).nth(1).unwrap_or_default().as_bytes());
        for offset in instances {
            let mut instance = self.file.at(offset.checked_add(10)?)?;
            self.add_v6_buffers(&mut instance, cpus, page_size)?;
        }
        Some(())
    }

    fn add_v6_buffers(&mut self, table: &mut Cursor, cpus: u64, page_size: usize) -> Option<()> {
        for _ in 0..cpus {
            self.budget = self.budget.checked_sub(page_size.max(4096))?;
            self.buffers.push(Buffer {
                offset: table.number(8)?,
                size: table.number(8)?,
                page_size,
                packed: false,
            });
        }
        Some(())
    }

    fn read_v7(&mut self) -> Option<()> {
        self.file.string()?;
        let (mut next, mut seen) = (self.file.number(8)?, HashSet::new());
        while next != 0 && seen.insert(next) {
            let section = self.section(std::mem::take(&mut next))?;
            let mut options = self.file.over(&section);
            while let Some(id) = options.number(2) {
                let mut option = options.sized(4).map(|bytes| options.over(bytes))?;
                match id {
                    OPTION_DONE => next = option.number(8)?,
                    OPTION_BUFFER => self.add_v7_buffers(&mut option)?,
                    OPTION_HEADERS | OPTION_FORMATS | OPTION_NAMES => {
                        self.read_section(id, option.number(8)?)?
                    }
                    _ => self.counts_cycles |= id == OPTION_TSC,
                }
            }
        }
        Some(())
    }

    fn read_section(&mut self, id: u64, offset: u64) -> Option<()> {
        let section = self.section(offset)?;
        let mut section = self.file.over(&section);
        match id {
            OPTION_HEADERS => self.formats.read_headers(&mut section),
            OPTION_FORMATS => self.formats.read_systems(&mut section),
            _ => section.sized(8).map(|names| self.add_names(names)),
        }
    }

    fn add_v7_buffers(&mut self, option: &mut Cursor) -> Option<()> {
        let packed = self.file.at(option.number(8)?.checked_add(2)?)?.number(2)? & 1 != 0;
        option.string()?;
        self.check_clock(option.string()?);
        let page_size = option.number(4)? as usize;
        for _ in 0..option.number(4)? {
            option.number(4)?;
            self.buffers.push(Buffer {
                offset: option.number(8)?,
                size: option.number(8)?,
                page_size,
                packed,
            });
        }
        Some(())
    }

    fn section(&mut self, offset: u64) -> Option<Cow<'a, [u8]>> {
        let mut header = self.file.at(offset.checked_add(2)?)?;
        let packed = header.number(2)? & 1 != 0;
        let bytes = header.take(4).and_then(|_| header.sized(8))?;
        self.budget = self.budget.checked_sub(bytes.len())?;
        if packed {
            self.unpack(&mut header.over(bytes)).map(Cow::Owned)
        } else {
            Some(bytes.into())
        }
    }

    fn unpack(&mut self, chunks: &mut Cursor) -> Option<Vec<u8>> {
        let (packed, size) = (chunks.number(4)?, chunks.number(4)? as usize);
        self.budget =
            self.budget.checked_sub(size.max(packed as usize)).filter(|_| size <= LARGEST_CHUNK)?;
        zstd::bulk::decompress(chunks.take(packed)?, size).ok()
    }

    fn read_buffer(&mut self, cpu: u32, buffer: &Buffer) -> Result<(), String> {
        let mut data = self.file.at(buffer.offset).unwrap_or(self.file.over(&[]));
        let mut is_whole;
        if buffer.packed && buffer.size > 0 {
            let chunks = data.number(4);
            is_whole = chunks.is_some();
            for _ in 0..chunks.unwrap_or(0) {
                let Some(pages) = self.unpack(&mut data) else {
                    is_whole = false;
                    break;
                };
                self.formats.read_pages(
                    data.over(&pages),
                    buffer.page_size,
                    cpu,
                    &mut self.trace,
                )?;
            }
        } else {
            let size = (buffer.size as usize).min(data.rest().len()).min(self.budget);
            (self.budget, is_whole) = (self.budget - size, size as u64 == buffer.size);
            self.formats.read_pages(
                data.over(&data.rest()[..size]),
                buffer.page_size,
                cpu,
                &mut self.trace,
            )?;
        }
        self.trace.is_cut |= !is_whole;
        Ok(())
    }

    fn check_clock(&mut self, clock: &[u8]) {
        self.counts_cycles |= [&b"counter"[..], b"uptime", b"x86-tsc", b"ppc-tb"].contains(&clock);
    }

    /// Lines of `tid name`.
    fn add_names(&mut self, list: &[u8]) {
        let list = String::from_utf8_lossy(list);
        let pairs = list.lines().filter_map(|line| line.split_once(' '));
        self.trace
            .names
            .extend(pairs.filter_map(|(tid, name)| Some((tid.parse::<u32>().ok()?, name.into()))));
    }

    /// Lines of `tid tgid`.
    fn add_processes(&mut self, list: &[u8]) {
        let list = String::from_utf8_lossy(list);
        let pairs = list.lines().filter_map(|line| line.split_once(' '));
        self.trace.processes.extend(
            pairs.filter_map(|(tid, tgid)| tid.parse::<u32>().ok().zip(tgid.parse::<u32>().ok())),
        );
    }
}
