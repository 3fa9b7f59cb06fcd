//! What was released of `otop::record` and `otop::import`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use otop::{import, model, record, sample};

fn has_these_items() {
    use otop::import::LARGEST_TRACE as _;
    use otop::record::DEMO as _;

    fields! { record::Destination {
        path: PathBuf, owner: Option<record::Owner>, replace: bool, max_bytes: Option<u64>,
        keep: Option<Duration>,
    } }
    let _: fn(&sample::Sample, u32) -> io::Result<record::Encoded> = record::Encoded::new;
    let _: fn(&record::Encoded, bool) -> Vec<u8> = record::Encoded::to_bytes;
    implements!(record::Encoded: Clone);
    fields! { record::Owner {
        uid: u32, gid: u32,
    } }
    implements!(record::Owner: Copy + Debug);
    let _ = |value: record::Position| {
        let (record::Position::FromStart(..) | record::Position::TimeOfDay(..)) = value;
    };
    let _: fn(&str) -> Option<record::Position> = record::Position::parse;
    implements!(record::Position: Copy + Debug + PartialEq);
    fields! { record::Reader {
        recording: record::Recording, ..
    } }
    let _: fn(record::Recording) -> record::Reader = record::Reader::new;
    let _: fn(&record::Reader) -> u64 = record::Reader::position_ns;
    let _: fn(&mut record::Reader, u64) = record::Reader::seek;
    let _: fn(&record::Reader, u64, u64) -> u64 = record::Reader::snap;
    let _: fn(&mut record::Reader, Option<u64>) -> Option<model::Snapshot> = record::Reader::next;
    let _: fn(&record::Reader, u64) -> Option<u64> = record::Reader::next_mark;
    fields! { record::Recorder {
        written: record::Written, ..
    } }
    let _: fn(record::Destination) -> io::Result<record::Recorder> = record::Recorder::create;
    let _: fn(&mut record::Recorder, sample::Sample, bool) -> io::Result<()> =
        record::Recorder::add;
    let _: fn(&mut record::Recorder) -> io::Result<()> = record::Recorder::close;
    fields! { record::Recording {
        notes: Vec<sample::Text>, ..
    } }
    let _: fn(&Path) -> io::Result<record::Recording> = record::Recording::open;
    let _: fn(&record::Recording) -> Range<u64> = record::Recording::span;
    let _: fn(&record::Recording) -> usize = record::Recording::blocks;
    let _: fn(&record::Recording, &Range<u64>) -> Range<usize> = record::Recording::blocks_in;
    let _: fn(&record::Recording, usize) -> bool = record::Recording::breaks_after;
    let _: fn(&record::Recording, usize) -> Option<Arc<sample::Sample>> = record::Recording::block;
    let _: fn(&record::Recording, model::why::Question) -> model::why::Findings =
        record::Recording::why;
    let _: fn(&record::Recording, &record::When) -> Result<u64, String> = record::Recording::locate;
    implements!(record::Recording: Default);
    fields! { record::Triggers {
        wait: Option<Duration>, run: Option<Duration>, ..
    } }
    let _: fn(&record::Triggers, &sample::Sample) -> Option<String> = record::Triggers::reason;
    implements!(record::Triggers: Copy + Debug + Default);
    let _ = |value: record::When| {
        matches!(
            value,
            record::When::Offset(..)
                | record::When::OfDay(..)
                | record::When::Date(..)
                | record::When::LastMark
        )
    };
    let _: fn(&str) -> Option<record::When> = record::When::parse;
    implements!(record::When: Clone + Debug + PartialEq);
    fields! { record::Written {
        bytes: u64, duration_ns: u64, jobs: u64, lost_events: u64, ..
    } }
    implements!(record::Written: Copy + Debug + Default);
    let _: fn(&Path, Option<record::Owner>, bool) -> io::Result<File> = record::create;
    let _: fn() -> Vec<u8> = record::file_header;
    let _: fn(u64) -> Result<(), String> = import::check_size;
    let _: fn(&[u8]) -> Result<(Vec<sample::Sample>, Vec<sample::Text>), String> = import::read;
}

#[test]
fn triggers_take_a_plain_sample() {
    let block = record::Recording::from_bytes(record::DEMO).unwrap().block(2).unwrap();
    let on_run = |limit| record::Triggers { wait: None, run: Some(limit) }.reason(&block);
    assert!(on_run(Duration::from_micros(1)).unwrap().starts_with("a job ran for over"));
    assert_eq!(on_run(Duration::from_secs(3_600)), None);
}
