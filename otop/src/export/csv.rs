//! What all of otop's CSV has in common. A row is a struct, whose fields are the columns.
//! An unknown value is an empty cell.

use std::io::{self, Write};

use csv::{IntoInnerError, Writer, WriterBuilder};
use serde::Serialize;

use crate::text::printable;

/// A spreadsheet treats a cell as a formula if it starts with one of these.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// Writes the names of the columns, which are needed even if no row follows.
pub fn write_header<Row: Default + Serialize>(out: &mut impl Write) -> io::Result<()> {
    // The csv crate writes a header only together with a row. So write a default row to memory, and
    // keep only the first line.
    let mut writer = Writer::from_writer(Vec::new());
    writer.serialize(Row::default())?;
    let text = writer.into_inner().map_err(IntoInnerError::into_error)?;
    let first_line = text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    out.write_all(first_line)
}

/// Writes rows without a header.
pub fn write_rows(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = impl Serialize>,
) -> io::Result<()> {
    // The caller must be able to recognize a closed pipe, but the csv crate hides the kind of an
    // I/O error. So the crate writes to memory, and this function writes to `out`.
    let mut writer = WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    for row in rows {
        writer.serialize(row)?;
    }
    let text = writer.into_inner().map_err(IntoInnerError::into_error)?;
    out.write_all(&text)
}

/// Escapes untrusted text, such as a process's name, so that neither a terminal nor a spreadsheet
/// will act on it.
pub fn safe_cell(text: &str) -> String {
    if text.trim_start().starts_with(FORMULA_STARTS) {
        format!("'{}", printable(text))
    } else {
        printable(text).into_owned()
    }
}
