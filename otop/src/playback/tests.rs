use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::Snapshot;
use crate::record::frame::{BLOCK_HEADER, FILE_HEADER};
use crate::record::{Destination, Recorder, columns};
use crate::sample::{self, *};

const SECOND: u64 = 1_000_000_000;

/// The second that ends at `second`, in which process 7 has one job of 100 ms.
fn block(second: u64) -> Sample {
    let (start_ns, id) = ((second - 1) * SECOND, ProcessId { pid: 7, ..ProcessId::default() });
    let [queued_ns, started_ns, done_ns] = [0, 1, 101].map(|ms| Some(start_ns + ms * 1_000_000));
    let timeline = Timeline {
        start_ns,
        rings: vec![Ring { device: "card".into(), name: "gfx".into(), id: 1 }],
        owners: vec![sample::Owner {
            submitter: Submitter::Process { id, marked: true },
            tid: None,
            thread: None,
        }],
        jobs: vec![Job {
            outcome: Outcome::Done,
            queued_ns,
            started_ns,
            done_ns,
            ..Job::default()
        }],
        ..Timeline::default()
    };
    let coverage = Coverage { scheduler: true, ..Coverage::default() };
    Sample {
        time: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second)),
        monotonic_ns: second * SECOND,
        timeline,
        coverage,
        ..Sample::default()
    }
}

fn record(path: &std::path::Path, max_bytes: Option<u64>, samples: impl Iterator<Item = Sample>) {
    let destination =
        Destination { path: path.into(), owner: None, replace: false, max_bytes, keep: None };
    let mut recorder = Recorder::create(destination).unwrap();
    samples.for_each(|sample| recorder.add(sample, false).unwrap());
    recorder.close().unwrap();
}

/// Three seconds, after the baseline.
fn three_seconds() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("file"), None, (1..=4).map(block));
    std::fs::read(folder.path().join("file")).unwrap()
}

fn whole(bytes: &[u8]) -> Option<Snapshot> {
    Reader::new(Recording::from_bytes(bytes.to_vec()).ok()?).next(None)
}

fn busy_ms(snapshot: &Snapshot) -> u64 {
    snapshot.processes.iter().filter_map(|process| process.engines["gfx"].load.busy_ns).sum::<u64>()
        / 1_000_000
}

#[test]
fn a_cut_at_any_byte_keeps_the_blocks_before_it_and_is_told() {
    let bytes = three_seconds();
    let intact = whole(&bytes).unwrap();
    assert_eq!((busy_ms(&intact), intact.notes.len()), (300, 0));
    let opened: Vec<_> = (0..bytes.len()).filter_map(|length| whole(&bytes[..length])).collect();
    assert!(
        opened
            .iter()
            .all(|cut| !cut.notes.is_empty() && busy_ms(cut) == cut.interval_ns / SECOND * 100)
    );
    let mut totals: Vec<_> = opened.iter().map(busy_ms).collect();
    totals.dedup();
    assert_eq!(totals, [100, 200, 300]);
}

#[test]
fn a_changed_byte_costs_one_block_at_most_and_is_told() {
    let bytes = three_seconds();
    for (at, flip) in (0..bytes.len()).flat_map(|at| [(at, 0x01), (at, 0x80)]) {
        let mut changed = bytes.clone();
        changed[at] ^= flip;
        let found = whole(&changed).unwrap();
        assert!(
            busy_ms(&found) == 300 || (busy_ms(&found) == 200 && !found.notes.is_empty()),
            "byte {at}"
        );
        assert_eq!(found.interval_ns, busy_ms(&found) / 100 * SECOND, "byte {at}");
    }
}

#[test]
fn a_huge_block_and_a_newer_format_are_refused() {
    let refusal = |at: usize, header: std::ops::Range<usize>| {
        let mut bytes = three_seconds();
        bytes[at..at + 4].copy_from_slice(&(1u32 << 31).to_le_bytes());
        let checksum = crc32fast::hash(&bytes[header.start..header.end - 4]);
        bytes[header.end - 4..header.end].copy_from_slice(&checksum.to_le_bytes());
        Recording::from_bytes(bytes).err().unwrap().to_string()
    };
    assert!(
        refusal(FILE_HEADER + 8, FILE_HEADER..FILE_HEADER + BLOCK_HEADER).contains("claims more")
    );
    assert!(refusal(8, 0..FILE_HEADER).contains("a newer otop"));
}

#[test]
fn a_folder_keeps_its_size_and_reads_as_one_across_a_reboot() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("otop");
    record(&folder, Some(20_000), (1_000..1_200).map(block));
    std::fs::write(folder.join("notes.txt"), "not otop's").unwrap();
    let rebooted = |second| Sample { time: block(second + 1_300).time, ..block(second) };
    record(&folder, Some(20_000), (1..=6).map(rebooted));

    let size: u64 =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
    assert!((14_000..21_000).contains(&size) && folder.join("notes.txt").exists(), "{size}");
    let mut reader = Reader::new(Recording::open(&folder).unwrap());
    let slices: Vec<_> = std::iter::from_fn(|| reader.next(Some(SECOND))).collect();
    assert!(
        slices.len() > 20
            && slices.iter().all(|slice| (busy_ms(slice), slice.interval_ns) == (100, SECOND))
    );
    let notes: Vec<_> = slices.iter().flat_map(|slice| &slice.notes).collect();
    assert!(notes.len() == 1 && notes[0].starts_with("1m42s are missing"), "{notes:?}");
}

#[test]
fn counters_are_known_only_for_slices_that_end_where_they_were_read() {
    let with_client = |second: u64| {
        let text = format!("drm-client-id: 1\ndrm-engine-video: {} ns", second * SECOND / 4);
        let info = crate::source::parse_fdinfo(&text, second * SECOND).into();
        let client = ClientReading {
            process: ProcessId { pid: 9, ..ProcessId::default() },
            device: "other".into(),
            info,
            ..Default::default()
        };
        Sample { clients: vec![client], ..block(second) }
    };
    let folder = tempfile::tempdir().unwrap();
    record(&folder.path().join("file"), None, (1..=5).map(with_client));
    for (interval_ns, expected) in
        [(None, Some(25.0)), (Some(2 * SECOND + 9_000), Some(25.0)), (Some(SECOND / 2), None)]
    {
        let mut reader = Reader::new(Recording::open(&folder.path().join("file")).unwrap());
        while let Some(slice) = reader.next(interval_ns) {
            assert_eq!(slice.processes.last().unwrap().busy_percent, expected);
        }
    }
}

fn any_job() -> impl Strategy<Value = Job> {
    let fence = || any::<(u64, u64)>().prop_map(|(context, seqno)| FenceId { context, seqno });
    (any::<[Option<u64>; 5]>(), fence(), prop::collection::vec(fence(), 0..3), any::<bool>())
        .prop_map(|(times, id, dependencies, carried)| {
            let [queued_ns, ready_ns, run_ns, started_ns, done_ns] = times;
            Job {
                id,
                carried,
                queued_ns,
                ready_ns,
                run_ns,
                started_ns,
                done_ns,
                dependencies,
                ..Job::default()
            }
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_timeline_comes_back_as_it_was(jobs in prop::collection::vec(any_job(), 0..9), times: [u64; 3]) {
        let mut sample = block(1);
        sample.timeline.jobs = jobs;
        sample.timeline.waits = vec![Wait { owner: 0, fence: FenceId { context: 3, seqno: 4 }, start_ns: times[0], end_ns: times[1] }];
        sample.timeline.vblanks = vec![Vblank { time_ns: times[2], crtc: 1, count: 2 }];
        prop_assert_eq!(columns::decode(&columns::encode(&sample).unwrap()).unwrap().timeline, sample.timeline);
    }
}

#[test]
fn only_a_guessed_job_is_read_back_as_one() {
    let mut sample = block(2);
    let job = |guessed_ns| Job { guessed_ns, ..sample.timeline.jobs[0].clone() };
    sample.timeline.jobs = Vec::from([0, 700, 0].map(job));
    let read_back = columns::decode(&columns::encode(&sample).unwrap()).unwrap();
    assert_eq!(read_back.timeline.jobs, sample.timeline.jobs);
}
