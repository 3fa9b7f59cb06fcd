//! Rows of cells, set in columns.

use unicode_width::UnicodeWidthStr;

/// Lines with their columns aligned, the titles first.
pub fn grid(columns: &[(&str, bool)], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let titles = columns.iter().map(|(title, _)| (*title).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(titles).chain(rows).collect();
    let widest = |index: usize| rows.iter().map(|row| row[index].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns.len()).map(widest).collect();
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for ((cell, width), &(_, is_text)) in row.iter().zip(&widths).zip(columns) {
            let padding = " ".repeat(width - cell.width());
            line.extend(if is_text { [cell, &padding, "  "] } else { [&padding, cell, "  "] });
        }
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
