//! Asks Perfetto's own trace processor about a trace. It is the WebAssembly build, run by node.
//!
//! The messages and their tags are those of Perfetto's `trace_processor.proto`.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use prost::Message;
use serde_json::Value;

const RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cli/trace_processor.js");
const IMPORT_ERRORS: &str =
    "select name, value from stats where severity in ('error', 'data_loss') and value > 0";

// Values of `TraceProcessorMethod`.
const APPEND_TRACE_DATA: i32 = 1;
const FINALIZE_TRACE_DATA: i32 = 2;
const QUERY: i32 = 3;

// Values of `CellType`.
const CELL_NULL: i32 = 1;
const CELL_INTEGER: i32 = 2;
const CELL_FLOAT: i32 = 3;
const CELL_STRING: i32 = 4;

#[derive(Message)]
#[rustfmt::skip]
struct Stream {
    #[prost(message, repeated, tag = "1")] messages: Vec<Rpc>,
}

#[derive(Message)]
#[rustfmt::skip]
struct Rpc {
    #[prost(int32, optional, tag = "2")] request: Option<i32>,
    #[prost(string, optional, tag = "5")] fatal_error: Option<String>,
    #[prost(bytes = "vec", optional, tag = "101")] trace_data: Option<Vec<u8>>,
    #[prost(message, optional, tag = "103")] query: Option<Query>,
    #[prost(message, optional, tag = "201")] append_result: Option<AppendResult>,
    #[prost(message, optional, tag = "203")] query_result: Option<QueryResult>,
}

#[derive(Message)]
#[rustfmt::skip]
struct Query {
    #[prost(string, tag = "1")] sql: String,
}

#[derive(Message)]
#[rustfmt::skip]
struct AppendResult {
    #[prost(string, tag = "2")] error: String,
}

#[derive(Message)]
#[rustfmt::skip]
struct QueryResult {
    #[prost(string, repeated, tag = "1")] column_names: Vec<String>,
    #[prost(string, tag = "2")] error: String,
    #[prost(message, repeated, tag = "3")] batches: Vec<Batch>,
}

#[derive(Message)]
#[rustfmt::skip]
struct Batch {
    #[prost(int32, repeated, tag = "1")] cell_types: Vec<i32>,
    #[prost(int64, repeated, tag = "2")] integers: Vec<i64>,
    #[prost(double, repeated, tag = "3")] floats: Vec<f64>,
    /// Each string ends in a NUL.
    #[prost(string, tag = "5")] strings: String,
    #[prost(bool, tag = "6")] is_last: bool,
}

/// Loads a trace, which must import without any error, and returns the rows of a query. Without the
/// trace processor or node, this prints a line that says so and returns `None`.
pub fn query(trace: &Path, sql: &str) -> Option<Vec<Vec<Value>>> {
    let request = |method| Rpc { request: Some(method), ..Rpc::default() };
    let ask = |sql: &str| Rpc { query: Some(Query { sql: sql.into() }), ..request(QUERY) };
    let messages = vec![
        Rpc { trace_data: Some(std::fs::read(trace).unwrap()), ..request(APPEND_TRACE_DATA) },
        request(FINALIZE_TRACE_DATA),
        ask(IMPORT_ERRORS),
        ask(sql),
    ];
    let [import_errors, rows] = tables(exchange(&Stream { messages })?).try_into().unwrap();
    assert!(import_errors.is_empty(), "Perfetto's errors of import: {import_errors:?}");
    Some(rows)
}

fn exchange(requests: &Stream) -> Option<Stream> {
    let mut node = Command::new("node");
    node.arg(RUNNER).arg(crate::vendor::package("perfetto")?);
    node.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut node = match node.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let _ = writeln!(std::io::stderr(), "SKIPPED {test}: node is not installed");
            return None;
        }
        spawned => spawned.unwrap(),
    };
    // If node has failed, its own message below says more than this write's.
    let _ = node.stdin.take().unwrap().write_all(&requests.encode_to_vec());
    let output = node.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(Stream::decode(&output.stdout[..]).unwrap())
}

/// The rows of each query, in the order of the queries.
fn tables(replies: Stream) -> Vec<Vec<Vec<Value>>> {
    let mut tables = Vec::new();
    let mut cells = Vec::new();
    let mut columns = 1;
    for reply in replies.messages {
        assert_eq!(reply.fatal_error, None);
        assert_eq!(reply.append_result.unwrap_or_default().error, "");
        let Some(result) = reply.query_result else { continue };
        assert_eq!(result.error, "");
        if !result.column_names.is_empty() {
            columns = result.column_names.len();
        }
        for batch in &result.batches {
            cells.extend(cells_of(batch));
            if batch.is_last {
                tables.push(cells.chunks(columns).map(<[Value]>::to_vec).collect());
                cells.clear();
            }
        }
    }
    tables
}

fn cells_of(batch: &Batch) -> Vec<Value> {
    let mut integers = batch.integers.iter().copied();
    let mut floats = batch.floats.iter().copied();
    let mut strings = batch.strings.split('\0');
    let mut cells = Vec::new();
    for &cell_type in &batch.cell_types {
        cells.push(match cell_type {
            CELL_NULL => Value::Null,
            CELL_INTEGER => integers.next().unwrap().into(),
            CELL_FLOAT => floats.next().unwrap().into(),
            CELL_STRING => strings.next().unwrap().into(),
            other => panic!("a cell of type {other}"),
        });
    }
    cells
}
