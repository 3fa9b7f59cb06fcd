//! A seeded fuzzer for the three readers and all that reads after them. It goes
//! behind a recording's checksums. `OTOP_FUZZ_ROUNDS` makes it run for longer.

use super::{Reader, Recording};
use crate::export::{Format, JobWriter, PerfettoWriter, Writer};
use crate::model::Filter;
use crate::record::{Encoded, columns, file_header};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures");
const WORDS: [&[u8]; 8] = [
    b"0",
    b"9",
    b"18446744073709551615",
    b"4611686018",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"\n",
    "é".as_bytes(),
];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit.max(1)
    }

    /// Mostly keeps the length, on which binary formats depend.
    fn mutate(&mut self, seed: &[u8]) -> Vec<u8> {
        let mut bytes = seed.to_vec();
        for _ in 0..=self.below(4) {
            let (at, from, word) =
                (self.below(bytes.len()), self.below(seed.len()), WORDS[self.below(WORDS.len())]);
            let piece = &seed[from..seed.len().min(from + self.below(200))];
            let (new, replaced) = match self.below(8) {
                0 | 1 => (&[self.below(256) as u8][..], 1),
                2 | 3 => (&[b'0' + self.below(10) as u8][..], 1),
                4 => (word, word.len()),
                5 => (word, self.below(4)),
                6 => (piece, piece.len()),
                _ => (piece, self.below(200)),
            };
            bytes.splice(at..bytes.len().min(at + replaced), new.to_vec());
        }
        bytes
    }
}

/// Returns whether it opened.
fn read_everything(bytes: Vec<u8>) -> bool {
    let Ok(recording) = Recording::from_bytes(bytes) else { return false };
    let (mut sink, mut perfetto, filter) =
        (std::io::sink(), PerfettoWriter::default(), Filter::default());
    for block in (0..recording.blocks()).filter_map(|block| recording.block(block)) {
        perfetto.survey(&block, true);
        perfetto.write(&mut sink, &block, &filter, true).unwrap();
        JobWriter::Csv.write(&mut sink, &block, &filter, true).unwrap();
    }
    let findings = recording.why(Default::default());
    crate::text::why::write_report(&mut sink, &findings).unwrap();
    crate::export::json::write_findings(&mut sink, &findings).unwrap();
    let third_ns = recording.span().count() as u64 / 3;
    let mut reader = Reader::new(recording);
    for interval_ns in [Some(third_ns), None] {
        let Some(snapshot) = reader.next(interval_ns) else { break };
        let engines = snapshot.processes.iter().flat_map(|process| process.engines.values());
        assert!(
            engines
                .filter_map(|engine| engine.load.busy_percent)
                .all(|load| (0.0..=100.0).contains(&load))
        );
        [Format::Table, Format::Json]
            .into_iter()
            .for_each(|format| Writer::new(&mut sink, format).write(&snapshot).unwrap());
    }
    true
}

fn fuzz(seed: &[u8], wrap: impl Fn(Vec<u8>) -> Option<Vec<u8>>) {
    let rounds = std::env::var("OTOP_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut random = Random(1);
    let opened =
        (0..rounds).filter(|_| wrap(random.mutate(seed)).is_some_and(read_everything)).count();
    assert!(opened > rounds / 50, "only {opened} got past the first check");
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FIXTURES}/{name}")).unwrap()
}

#[test]
fn recordings() {
    let block = Recording::from_bytes(fixture("format-1.otop")).unwrap().block(2).unwrap();
    let sealed = |payload: Vec<u8>| {
        let block = Encoded::new(&columns::decode(&payload)?, 0).ok()?;
        Some([file_header(), block.to_bytes(true)].concat())
    };
    fuzz(&columns::encode(&block).unwrap(), sealed);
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
