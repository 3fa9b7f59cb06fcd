//! Where a fence tracepoint's record has its fields, as tracefs describes it. The probe that learns
//! the names of fences reads that record.

use std::path::Path;

use crate::source::files::read_text;

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
/// The other fence tracepoints have the same format.
const FORMAT_FILE: &str = "events/dma_fence/dma_fence_signaled/format";

/// The offsets in bytes of a record's fields.
#[derive(Default)]
pub struct FenceRecord {
    pub driver: u32,
    pub timeline: u32,
    pub context: u32,
}

/// `None` if tracefs is not mounted, or the record lacks one of the fields.
pub fn fence_record() -> Option<FenceRecord> {
    let format = MOUNT_POINTS
        .into_iter()
        .find_map(|mount_point| read_text(&Path::new(mount_point).join(FORMAT_FILE)).ok())?;
    Some(FenceRecord {
        driver: field_offset(&format, "driver")?,
        timeline: field_offset(&format, "timeline")?,
        context: field_offset(&format, "context")?,
    })
}

/// A field's line reads like `field:unsigned int context;\toffset:16;\tsize:4;`.
fn field_offset(format: &str, field: &str) -> Option<u32> {
    let (_, after) = format.split_once(&format!(" {field};\toffset:"))?;
    after.split(';').next()?.parse().ok()
}
