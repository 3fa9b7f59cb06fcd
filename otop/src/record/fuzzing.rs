//! A way for a fuzzer to get past a block's checksums and compression, at which nearly every
//! changed file would otherwise be refused.

use super::{Encoded, columns, file_header};
use crate::sample::Sample;

/// A sample as the uncompressed payload of a block. It is a seed for [`recording_around`].
pub fn payload_of(sample: &Sample) -> Option<Vec<u8>> {
    columns::encode(sample).ok()
}

/// Decodes an uncompressed payload, and returns a whole recording that has it as its only
/// block. Returns `None` if the payload is not valid.
pub fn recording_around(payload: &[u8]) -> Option<Vec<u8>> {
    let sample = columns::decode(payload)?;
    let run = 0;
    let is_last = true;
    let mut bytes = file_header();
    bytes.extend(Encoded::new(&sample, run).ok()?.to_bytes(is_last));
    Some(bytes)
}
