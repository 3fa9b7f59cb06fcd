//! Traces and recordings that were packed with gzip or zstd.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{case, is_complete, refusal, row, whole};
use crate::import::fixture;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 0).unwrap()
}

type Packer = fn(&[u8]) -> Vec<u8>;
const PACKERS: [Packer; 2] = [gzip, zstd];

fn assert_reads_the_same_when_packed(bytes: &[u8]) {
    let expected = whole(bytes);
    let (start, rest) = bytes.split_at(bytes.len() / 3);
    for pack in PACKERS {
        assert_eq!(whole(pack(bytes)), expected);
        assert_eq!(whole([pack(start), pack(b""), pack(rest)].concat()), expected);
    }
    assert_eq!(whole([gzip(bytes), vec![0; 512]].concat()), expected);
    let skippable_frame = b"\x50\x2a\x4d\x18\x04\0\0\0size".to_vec();
    assert_eq!(whole([skippable_frame, zstd(bytes)].concat()), expected);
}

#[test]
fn a_packed_trace_reads_like_the_plain_one() {
    for file in ["trace.txt", "trace-6.dat", "trace-7.dat"] {
        assert_reads_the_same_when_packed(&std::fs::read(fixture(file)).unwrap());
    }
}

#[test]
fn a_cut_stream_gives_its_whole_lines_and_is_not_complete() {
    let trace = case("perf-script.txt");
    // The first part stops within the number of the last line, which must not be read as 2.
    let longer = format!("{}5\n", trace.trim_end());
    let (start, rest) = longer.as_bytes().split_at(longer.len() - 2);
    for pack in PACKERS {
        let cut = [pack(start), pack(rest)[..6].to_vec()].concat();
        assert_eq!(row(&whole(&cut), 3100)["finished_jobs"], 1);
        assert!(!is_complete(&cut));
        assert!(refusal(&pack(start)[..6]).contains("cut short"));
    }
}

#[test]
fn a_stream_that_fails_its_checksum_is_refused() {
    let mut packed = gzip(case("perf-script.txt").as_bytes());
    // A member ends with its checksum and its size, of four bytes each.
    let checksum_offset = packed.len() - 8;
    packed[checksum_offset] ^= 1;
    assert!(refusal(packed).contains("gzip packing is damaged"));
}

#[test]
fn the_limit_is_on_the_unpacked_size() {
    let frame = zstd(&vec![0; 16 << 20]);
    assert!(refusal(frame.repeat(129)).contains("2 GiB"));
}

#[test]
fn other_packings_are_refused_with_the_command_that_unpacks_them() {
    let tar = [vec![0; 257], b"ustar".to_vec()].concat();
    assert!(refusal(gzip(&tar)).contains("tar -xf"));
    assert!(refusal(b"\xfd7zXZ\0\0").contains("xz -d"));
    assert!(refusal(b"BZh91AY&SY").contains("bzip2 -d"));
    assert!(refusal(b"PK\x03\x04").contains("unzip"));
}

#[test]
fn a_packed_recording_reads_like_the_plain_one() {
    assert_reads_the_same_when_packed(&std::fs::read(fixture("format-1.otop")).unwrap());
}
