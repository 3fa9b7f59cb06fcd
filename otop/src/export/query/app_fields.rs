//! The fields of `nvidia-smi --query-compute-apps`.

use super::Subject;
use super::gpu_fields::{bus_id, serial, uuid};
use super::value::{SmiField, Value, field, mebibytes, number, timestamp, with_unit, words};

pub const APP_FIELDS: &[SmiField] = &[
    field(&["timestamp"], timestamp),
    field(&["gpu_name"], |app| words(app.device.name.as_ref())),
    field(&["gpu_bus_id"], bus_id),
    field(&["gpu_serial"], serial),
    field(&["gpu_uuid"], uuid),
    field(&["pid"], |app| number(Some(app.process?.pid))),
    field(&["process_name", "name"], process_name),
    with_unit("MiB", &["used_gpu_memory", "used_memory"], |app| {
        mebibytes(app.process?.memory_bytes, app.device)
    }),
];

/// The first argument of its command line.
fn process_name(app: Subject) -> Option<Value> {
    let process = app.process?;
    words(process.identity.program.as_deref().or(process.name.as_deref()))
}
