//! Fits a table that is lines of text already into a narrow screen, without losing a column.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// This separates the columns.
const GAP: &str = "  ";

/// Splits a table into parts that are at most `room` wide. Each part repeats the first column.
pub fn fold(lines: &[String], room: usize) -> Vec<Vec<String>> {
    let is_gap = |width: &usize| lines.iter().all(|line| has_gap_at(line, *width));
    let first_column = (1..room).find(is_gap).unwrap_or(room);
    let mut rest = lines.to_vec();
    let mut parts = Vec::new();
    loop {
        let width = width_of_whole_columns(&rest, room);
        let has_progress = width > first_column + GAP.len();
        if has_progress || parts.is_empty() {
            parts.push(rest.iter().map(|line| cut(line, width).to_owned()).collect());
        }
        rest.retain(|line| !is_footer(line));
        // A column that does not fit even beside the first one ends the table.
        if !has_progress || rest.iter().all(|line| line.width() <= width) {
            return parts;
        }
        for line in &mut rest {
            *line = format!("{}{}", cut(line, first_column), &line[cut(line, width).len()..]);
        }
    }
}

/// The cells of a line that lie beyond `width`.
pub fn cells_after(line: &str, width: usize) -> impl Iterator<Item = &str> {
    line[cut(line, width).len()..].split(GAP).map(str::trim).filter(|cell| !cell.is_empty())
}

/// The longest start of a line that fits into `width` cells.
pub fn cut(line: &str, width: usize) -> &str {
    let mut used = 0;
    for (offset, character) in line.char_indices() {
        used += character.width().unwrap_or(0);
        if used > width {
            return &line[..offset];
        }
    }
    line
}

/// The greatest width up to `room` at which a table can be cut between two of its columns. A cut
/// within a column could make a figure look like a different number.
pub fn width_of_whole_columns(lines: &[String], room: usize) -> usize {
    let can_cut = |width: &usize| lines.iter().all(|line| has_gap_at(line, *width));
    (0..=room).rev().find(can_cut).unwrap_or(room)
}

/// Whether a cut after `width` cells falls between two columns, or after the end of the line.
fn has_gap_at(line: &str, width: usize) -> bool {
    if is_footer(line) {
        return true;
    }
    let rest = &line[cut(line, width).len()..];
    rest.chars().take(GAP.len()).all(|character| character == ' ')
}

/// A last line such as "and 3 more" has no columns.
fn is_footer(line: &str) -> bool {
    line.starts_with("and ")
}
