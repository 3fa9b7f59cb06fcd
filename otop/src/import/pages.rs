//! The kernel's trace buffer pages, and the format files that describe their events.

use std::collections::HashMap;

use super::event::{Fields, Kind, Trace};

/// An event's header has five bits of type or length, and 27 of time.
const DELTA_BITS: u32 = 27;
const PADDING: u64 = 29;
const TIME_EXTEND: u64 = 30;
const TIME_STAMP: u64 = 31;
const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_COUNT_STORED: u64 = 1 << 30;

/// Reads numbers in the file's byte order, and gives `None` past the end.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    pub big_endian: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], big_endian: bool) -> Self {
        Self { bytes, position: 0, big_endian }
    }

    pub fn over<'b>(&self, bytes: &'b [u8]) -> Cursor<'b> {
        Cursor::new(bytes, self.big_endian)
    }

    pub fn at(self, position: u64) -> Option<Self> {
        (position <= self.bytes.len() as u64)
            .then_some(Self { position: position as usize, ..self })
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let taken = self.rest().get(..usize::try_from(length).ok()?)?;
        self.position += taken.len();
        Some(taken)
    }

    pub fn number(&mut self, size: u64) -> Option<u64> {
        let (bytes, push) =
            (self.take(size)?.iter(), |value: u64, &byte: &u8| value << 8 | u64::from(byte));
        Some(if self.big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) })
    }

    /// Bytes that follow their own length.
    pub fn sized(&mut self, size: u64) -> Option<&'a [u8]> {
        let length = self.number(size)?;
        self.take(length)
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.rest().iter().position(|&byte| byte == 0)?;
        self.take(length as u64 + 1).map(|bytes| &bytes[..length])
    }
}

#[derive(Clone, Copy, Default)]
struct Field {
    offset: u64,
    size: u64,
    /// It holds where in the event a string is.
    points_at_text: bool,
}

type Layout = HashMap<String, Field>;

#[derive(Default)]
pub struct Formats {
    page: Layout,
    events: HashMap<u64, (Kind, Layout)>,
}

/// From lines such as `field:u64 id; offset:8; size:8; signed:0;`.
fn layout(format: &str) -> Layout {
    let field = |line: &str| {
        let mut parts = line.split(';').map(str::trim);
        let declaration = parts.next()?.strip_prefix("field:")?;
        let mut number = |key| parts.next()?.strip_prefix(key)?.parse().ok();
        let field = Field {
            offset: number("offset:")?,
            size: number("size:")?,
            points_at_text: declaration.contains("__data_loc"),
        };
        Some((declaration.rsplit([' ', '*']).next()?.to_owned(), field))
    };
    format.lines().filter_map(field).collect()
}

impl Formats {
    pub fn read_headers(&mut self, file: &mut Cursor) -> Option<()> {
        self.page = layout(&String::from_utf8_lossy(file.string().and_then(|_| file.sized(8))?));
        file.string().and_then(|_| file.sized(8)).map(drop)
    }

    pub fn read_systems(&mut self, file: &mut Cursor) -> Option<()> {
        for _ in 0..file.number(4)? {
            file.string()?;
            for _ in 0..file.number(4)? {
                let format = String::from_utf8_lossy(file.sized(8)?);
                let line = |key| format.lines().take(2).find_map(|line| line.strip_prefix(key));
                if let Some((kind, id)) = line("name: ")
                    .and_then(Kind::named)
                    .zip(line("ID: ").and_then(|id| id.parse().ok()))
                {
                    self.events.insert(id, (kind, layout(&format)));
                }
            }
        }
        Some(())
    }

    pub fn read_pages(
        &self,
        pages: Cursor,
        page_size: usize,
        cpu: u32,
        trace: &mut Trace,
    ) -> Result<(), String> {
        for page in pages.rest().chunks(page_size.max(1)) {
            let Some((mut time_ns, mut events)) = self.open_page(pages.over(page), trace) else {
                trace.is_cut = true;
                continue;
            };
            trace.on_cpu(cpu, time_ns);
            while !events.rest().is_empty() {
                let Some(data) = next_record(&mut events, &mut time_ns) else {
                    trace.is_cut = true;
                    break;
                };
                self.add(events.over(data), time_ns, trace)?;
            }
        }
        Ok(())
    }

    /// Its first time, and its events.
    fn open_page<'a>(&self, page: Cursor<'a>, trace: &mut Trace) -> Option<(u64, Cursor<'a>)> {
        let (commit, data) = (self.page.get("commit")?, self.page.get("data")?);
        let flags_and_length = page.at(commit.offset)?.number(commit.size)?;
        let mut body = page.at(data.offset)?;
        let events = body.take(flags_and_length & (MISSED_COUNT_STORED - 1))?;
        if flags_and_length & MISSED_EVENTS != 0 {
            let count =
                body.number(commit.size).filter(|_| flags_and_length & MISSED_COUNT_STORED != 0);
            trace.lost = trace.lost.saturating_add(count.unwrap_or(1));
        }
        Some((page.at(0)?.number(8)?, page.over(events)))
    }

    fn add(&self, data: Cursor, time_ns: u64, trace: &mut Trace) -> Result<(), String> {
        let Some(id) = data.at(0).and_then(|mut data| data.number(2)) else { return Ok(()) };
        let Some((kind, layout)) = self.events.get(&id) else {
            trace.skipped += 1;
            return Ok(());
        };
        let stored = Stored { layout, data };
        trace.add(time_ns, stored.number("common_pid").unwrap_or(0) as u32, *kind, &stored)
    }
}

/// An event's data; none for the records that only pad or keep time.
fn next_record<'a>(events: &mut Cursor<'a>, time_ns: &mut u64) -> Option<&'a [u8]> {
    let header = events.number(4)?;
    let (kind, delta) = if events.big_endian {
        (header >> DELTA_BITS, header & ((1 << DELTA_BITS) - 1))
    } else {
        (header & 31, header >> 5)
    };
    if kind == PADDING && delta == 0 {
        return events.take(events.rest().len() as u64).map(|_| &[][..]);
    }
    *time_ns = match kind {
        TIME_STAMP => events.number(4)? << DELTA_BITS | delta,
        TIME_EXTEND => time_ns.wrapping_add(events.number(4)? << DELTA_BITS | delta),
        _ => time_ns.wrapping_add(delta),
    };
    match kind {
        TIME_STAMP | TIME_EXTEND => Some(&[]),
        0 | PADDING => {
            let length = events.number(4)?.checked_sub(4)?.next_multiple_of(4);
            events.take(length).map(|data| if kind == 0 { data } else { &[] })
        }
        words => events.take(words * 4),
    }
}

struct Stored<'a> {
    layout: &'a Layout,
    data: Cursor<'a>,
}

impl Fields for Stored<'_> {
    fn number(&self, name: &str) -> Option<u64> {
        let field = self.layout.get(name).filter(|field| field.size <= 8)?;
        self.data.at(field.offset)?.number(field.size)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.layout.get(name).filter(|field| field.points_at_text)?;
        std::str::from_utf8(self.data.at(self.number(name)? & 0xffff)?.string()?).ok()
    }
}
