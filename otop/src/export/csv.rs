//! What all of otop's CSV has in common. A row is a struct, whose fields are the columns.
//! An unknown value is an empty cell.

use std::io::{self, Write};

use csv::{IntoInnerError, Writer, WriterBuilder};
use serde::Serialize;

use crate::text::printable;

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// Writes the names of the columns, which are needed even if no row follows.
pub fn write_header<Row: Default + Serialize>(out: &mut impl Write) -> io::Result<()> {
    // The csv crate writes a header only above a row, so it is given a made-up one.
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
    // The csv crate would hide the kind of an error from `out`, and the caller must be
    // able to tell a closed pipe. So the crate writes to memory.
    let mut writer = WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    for row in rows {
        writer.serialize(row)?;
    }
    let text = writer.into_inner().map_err(IntoInnerError::into_error)?;
    out.write_all(&text)
}

/// Escapes text from outside, so that neither a terminal nor a spreadsheet will run it.
pub fn safe_cell(text: &str) -> String {
    if text.trim_start().starts_with(FORMULA_STARTS) {
        format!("'{}", printable(text))
    } else {
        printable(text).into_owned()
    }
}
