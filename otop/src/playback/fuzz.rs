//! A seeded fuzzer for the three readers, and for everything that reads after them.
//! Set `OTOP_FUZZ_ROUNDS` to make it run for longer.

use std::io;
use std::ops::Range;

use super::{Reader, Recording};
use crate::export::json::write_findings;
use crate::export::{Format, JobWriter, PerfettoWriter, Writer};
use crate::model::why::Question;
use crate::model::{Filter, Snapshot};
use crate::record::fuzzing::{payload_of, recording_around};
use crate::text::why::write_report;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures");
const DEFAULT_ROUNDS: usize = 300;
const MOST_CHANGES: usize = 4;
const LONGEST_PIECE: usize = 200;
/// Values at the limits of the readers' numbers and strings.
const AWKWARD_WORDS: [&[u8]; 8] = [
    b"0",
    b"9",
    b"18446744073709551615",
    b"4611686018",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\n",
    "é".as_bytes(),
];

/// A linear congruential generator, so that every run is the same.
struct Random {
    state: u64,
}

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % limit.max(1)
    }

    /// Most changes keep the length, on which the binary formats depend.
    fn mutate(&mut self, seed: &[u8]) -> Vec<u8> {
        let mut bytes = seed.to_vec();
        for _ in 0..=self.below(MOST_CHANGES) {
            let at = self.below(bytes.len());
            let piece_start = self.below(seed.len());
            let word = AWKWARD_WORDS[self.below(AWKWARD_WORDS.len())];
            let piece = &seed[up_to(piece_start, self.below(LONGEST_PIECE), seed)];
            let mut replace = |length: usize, new: &[u8]| {
                bytes.splice(up_to(at, length, &bytes), new.iter().copied());
            };
            match self.below(8) {
                0 | 1 => replace(1, &[self.below(256) as u8]),
                2 | 3 => replace(1, &[b'0' + self.below(10) as u8]),
                4 => replace(word.len(), word),
                5 => replace(self.below(4), word),
                6 => replace(piece.len(), piece),
                _ => replace(self.below(LONGEST_PIECE), piece),
            }
        }
        bytes
    }
}

/// A range of `length` bytes, or of fewer at the end.
fn up_to(start: usize, length: usize, bytes: &[u8]) -> Range<usize> {
    start..bytes.len().min(start + length)
}

fn export_jobs(recording: &Recording) {
    let mut sink = io::sink();
    let mut perfetto = PerfettoWriter::default();
    let filter = Filter::default();
    let with_in_flight = true;
    for block in (0..recording.blocks()).filter_map(|index| recording.block(index)) {
        perfetto.survey(&block, with_in_flight);
        perfetto.write(&mut sink, &block, &filter, with_in_flight).unwrap();
        JobWriter::Csv.write(&mut sink, &block, &filter, with_in_flight).unwrap();
    }
}

fn ask_why(recording: &Recording) {
    let findings = recording.why(Question::default());
    write_report(&mut io::sink(), &findings).unwrap();
    write_findings(&mut io::sink(), &findings).unwrap();
}

fn play(recording: Recording) {
    let span = recording.span();
    let third_ns = (span.end - span.start) / 3;
    let mut reader = Reader::new(recording);
    for interval_ns in [Some(third_ns), None] {
        let Some(snapshot) = reader.next(interval_ns) else { break };
        assert_loads_are_percentages(&snapshot);
        for format in [Format::Table, Format::Json] {
            Writer::new(&mut io::sink(), format).write(&snapshot).unwrap();
        }
    }
}

fn assert_loads_are_percentages(snapshot: &Snapshot) {
    let engines = snapshot.processes.iter().flat_map(|process| process.engines.values());
    for percent in engines.filter_map(|engine| engine.load.busy_percent) {
        assert!((0.0..=100.0).contains(&percent), "{percent}");
    }
}

/// `to_file` makes the bytes of a file from a changed seed.
fn fuzz(seed: &[u8], to_file: impl Fn(Vec<u8>) -> Option<Vec<u8>>) {
    let rounds = match std::env::var("OTOP_FUZZ_ROUNDS") {
        Ok(rounds) => rounds.parse().unwrap(),
        Err(_) => DEFAULT_ROUNDS,
    };
    let mut random = Random { state: 1 };
    let mut opened = 0;
    for _ in 0..rounds {
        if let Some(file) = to_file(random.mutate(seed))
            && let Ok(recording) = Recording::from_bytes(file)
        {
            opened += 1;
            export_jobs(&recording);
            ask_why(&recording);
            play(recording);
        }
    }
    assert!(opened > rounds / 50, "only {opened} got past the first check");
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FIXTURES}/{name}")).unwrap()
}

#[test]
fn recordings() {
    let block = Recording::from_bytes(fixture("format-1.otop")).unwrap().block(2).unwrap();
    fuzz(&payload_of(&block).unwrap(), |payload| recording_around(&payload));
}

#[test]
fn text() {
    fuzz(&fixture("trace.txt"), Some);
}

#[test]
fn trace_cmd_6() {
    fuzz(&fixture("trace-6.dat"), Some);
}

#[test]
fn trace_cmd_7() {
    fuzz(&fixture("trace-7.dat"), Some);
}
