//! Columns of coloured cells, of which the least important give way on a narrow terminal.

use crate::text::UNKNOWN;
use crate::text::grid::Heading;
use crate::text::paint::{FAINT, Look, PLAIN, Painted, STRONG};

const GAP: &str = "  ";

struct TableColumn {
    title: String,
    is_flush_left: bool,
    cells: Vec<Painted>,
}

impl TableColumn {
    fn width(&self) -> usize {
        self.cells.iter().map(Painted::width).fold(self.title.len(), usize::max)
    }
}

#[derive(Default)]
pub struct Columns {
    columns: Vec<TableColumn>,
}

impl Columns {
    /// Every column must have as many cells as the others.
    pub fn add(&mut self, heading: Heading, cells: impl IntoIterator<Item = Painted>) {
        self.columns.push(TableColumn {
            title: heading.title.to_owned(),
            is_flush_left: heading.is_flush_left,
            cells: cells.into_iter().collect(),
        });
    }

    /// The width of all columns, with a gap after each.
    pub fn width_with_gap(&self) -> usize {
        self.columns.iter().map(|column| column.width() + GAP.len()).sum()
    }

    /// Removes the columns with these titles, one by one, until the others fit into `width`.
    pub fn give_way(&mut self, titles: &[impl AsRef<str>], width: usize) {
        for title in titles {
            if self.width_with_gap() <= width.saturating_add(GAP.len()) {
                return;
            }
            self.columns.retain(|column| column.title != title.as_ref());
        }
    }

    /// The line of titles, and then a line for each row.
    pub fn lines(self, look: Look) -> Vec<String> {
        let rows = self.columns.first().map_or(0, |column| column.cells.len());
        let mut lines = vec![Painted::default(); rows + 1];
        for column in self.columns {
            let width = column.width();
            let cells = std::iter::once(Painted::new(STRONG, column.title)).chain(column.cells);
            for (line, cell) in lines.iter_mut().zip(cells) {
                line.append(if column.is_flush_left {
                    cell.flush_left(width)
                } else {
                    cell.flush_right(width)
                });
                line.append(Painted::new(PLAIN, GAP));
            }
        }
        lines.into_iter().map(|line| line.render(look)).collect()
    }
}

/// A figure that is unknown or zero is faint, so that the eye finds the others.
pub fn figure(text: String, style: anstyle::Style) -> Painted {
    let is_dull = [UNKNOWN, "0", "0.0", "~0.0"].contains(&text.as_str());
    Painted::new(if is_dull { FAINT } else { style }, text)
}
