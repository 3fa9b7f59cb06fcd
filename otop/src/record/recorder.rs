//! Writing blocks: to a file or a rotating folder, at once or when asked.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{FileOwner, create, segment_path, segments};
use super::frame::{Encoded, file_header};
use crate::sample::{Sample, Timeline};

/// A folder is given up an eighth at a time.
const SEGMENTS: u64 = 8;
const MOST_HELD_BYTES: u64 = 256 << 20;

pub struct Destination {
    pub path: PathBuf,
    pub owner: Option<FileOwner>,
    pub replace: bool,
    /// Makes `path` a folder that is kept to about this size.
    pub max_bytes: Option<u64>,
    /// Holds this much of the past in memory, and writes only when asked.
    pub keep: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub bytes: u64,
    pub duration_ns: u64,
    pub jobs: u64,
    pub lost_events: u64,
}

struct Block {
    encoded: Encoded,
    /// The counters at its start, for when the block before it is not in the file.
    baseline: Option<Encoded>,
    jobs: u64,
    lost_events: u64,
}

pub struct Recorder {
    destination: Destination,
    run: u32,
    file: File,
    file_bytes: u64,
    /// Where the file's last block ends.
    file_end_ns: Option<u64>,
    /// An empty block with the latest counters.
    baseline: Option<Sample>,
    held: VecDeque<Block>,
    held_bytes: u64,
    pub written: Written,
}

impl Recorder {
    pub fn create(destination: Destination) -> io::Result<Self> {
        let file = open(&destination)?;
        let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self {
            destination,
            run: crc32fast::hash(&since_epoch.as_nanos().to_le_bytes()),
            file,
            file_bytes: 0,
            file_end_ns: None,
            baseline: None,
            held: VecDeque::new(),
            held_bytes: 0,
            written: Written::default(),
        })
    }

    /// `save`: write what a flight recorder holds.
    pub fn add(&mut self, sample: Sample, save: bool) -> io::Result<()> {
        let (jobs, lost_events) = (
            sample.timeline.jobs.iter().filter(|job| !job.carried).count() as u64,
            sample.lost_events,
        );
        let encoded = Encoded::new(&sample, self.run)?;
        let timeline = Timeline { start_ns: sample.monotonic_ns, ..Timeline::default() };
        let empty = Sample {
            timeline,
            events: Vec::new(),
            calls: Vec::new(),
            visits: Vec::new(),
            api: Vec::new(),
            lost_events: 0,
            ..sample
        };
        let end_ns = empty.monotonic_ns;
        // What came before the first sample has no start, and is not kept.
        let Some(before) = self.baseline.replace(empty) else { return Ok(()) };
        let follows_on = self.held.is_empty() && self.file_end_ns == Some(before.monotonic_ns);
        let may_lead = !follows_on || self.is_full() || self.destination.keep.is_some();
        let baseline = may_lead.then(|| Encoded::new(&before, self.run)).transpose()?;
        self.held_bytes += encoded.size();
        self.held.push_back(Block { encoded, baseline, jobs, lost_events });
        match self.destination.keep.filter(|_| !save) {
            Some(keep) => self.forget_before(end_ns.saturating_sub(keep.as_nanos() as u64)),
            None => self.save()?,
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.destination.max_bytes.is_some_and(|max| self.file_bytes >= max / SEGMENTS)
    }

    fn forget_before(&mut self, time_ns: u64) {
        while let Some(oldest) = self.held.pop_front_if(|block| {
            block.encoded.header.end_ns < time_ns || self.held_bytes > MOST_HELD_BYTES
        }) {
            self.held_bytes -= oldest.encoded.size();
        }
    }

    fn save(&mut self) -> io::Result<()> {
        self.held_bytes = 0;
        while let Some(block) = self.held.pop_front() {
            let header = block.encoded.header;
            if self.is_full() {
                self.file.sync_data()?;
                (self.file, self.file_bytes, self.file_end_ns) =
                    (open(&self.destination)?, 0, None);
            }
            if let Some(baseline) =
                block.baseline.filter(|_| self.file_end_ns != Some(header.start_ns))
            {
                self.write(&baseline, false)?;
            }
            self.write(&block.encoded, false)?;
            self.written.duration_ns += header.end_ns - header.start_ns;
            self.written.jobs += block.jobs;
            self.written.lost_events += block.lost_events;
        }
        self.file.sync_data()
    }

    fn write(&mut self, block: &Encoded, is_last: bool) -> io::Result<()> {
        self.file.write_all(&block.to_bytes(is_last))?;
        self.file_end_ns = Some(block.header.end_ns);
        self.file_bytes += block.size();
        self.written.bytes += block.size();
        Ok(())
    }

    /// Writes what is held, and the block that says that nothing is missing after it.
    pub fn close(&mut self) -> io::Result<()> {
        self.save()?;
        if let Some(last) = self.baseline.take() {
            self.write(&Encoded::new(&last, self.run)?, true)?;
        }
        self.file.sync_data()
    }
}

fn open(destination: &Destination) -> io::Result<File> {
    let Destination { path, owner, replace, max_bytes, .. } = destination;
    let path = match max_bytes {
        Some(max_bytes) => next_segment(path, *owner, *max_bytes)?,
        None => path.clone(),
    };
    let mut file = create(&path, *owner, *replace)?;
    file.write_all(&file_header())?;
    // The name must survive a power cut as well. Not every folder allows this.
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(file)
}

/// Makes room for one more file, and returns its name.
fn next_segment(folder: &Path, owner: Option<FileOwner>, max_bytes: u64) -> io::Result<PathBuf> {
    match folder.symlink_metadata() {
        Ok(found) if found.is_dir() => {}
        Ok(_) => return Err(io::Error::other("with --max-size it must be a folder, and no link")),
        Err(_) => {
            std::fs::DirBuilder::new().mode(0o700).create(folder)?;
            let _ = std::os::unix::fs::lchown(
                folder,
                owner.map(|owner| owner.uid),
                owner.map(|owner| owner.gid),
            );
        }
    }
    let numbers = segments(folder)?;
    let mut bytes = max_bytes / SEGMENTS;
    for (age, &number) in numbers.iter().rev().enumerate() {
        let path = segment_path(folder, number);
        bytes += path.symlink_metadata()?.len();
        if bytes > max_bytes && age > 0 {
            std::fs::remove_file(path)?;
        }
    }
    Ok(segment_path(folder, numbers.last().map_or(1, |last| last.saturating_add(1))))
}
