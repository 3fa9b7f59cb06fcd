//! Shares an area among cards or plots, so that none of it stays blank.

use ratatui::layout::{Rect, Size};

const LEAST_CARD: Size = Size { width: 36, height: 7 };
/// A card looks best with about this many columns for each of its lines.
const CARD_SHAPE: f64 = 4.5;
/// A shorter last row counts as much against a grid as a shape that is off by this factor.
const UNEVEN_ROW_PENALTY: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct Grid {
    count: u16,
    columns: u16,
}

impl Grid {
    pub fn new(count: u16, most_columns: u16) -> Self {
        let rows = count.div_ceil(most_columns.max(1));
        // With as few columns as those rows need, the last row is as full as it can be.
        Self { count, columns: count.div_ceil(rows.max(1)).max(1) }
    }

    /// The grid in which cards have the best shape. `None` if they do not fit.
    pub fn of_cards(count: usize, width: u16, height: u16) -> Option<Self> {
        let count = u16::try_from(count).ok()?;
        let most_columns = count.min(width / LEAST_CARD.width);
        let grids = (1..=most_columns).map(|columns| Self::new(count, columns));
        grids
            .filter(|grid| height / grid.rows() >= LEAST_CARD.height)
            .min_by(|one, other| one.misfit(width, height).total_cmp(&other.misfit(width, height)))
    }

    /// The factor by which its cards are too wide or too tall.
    fn misfit(self, width: u16, height: u16) -> f64 {
        let shape = f64::from(width / self.columns) / f64::from(height / self.rows());
        let factor = (shape / CARD_SHAPE).max(CARD_SHAPE / shape);
        if self.count.is_multiple_of(self.columns) { factor } else { factor * UNEVEN_ROW_PENALTY }
    }

    pub fn rows(self) -> u16 {
        self.count.div_ceil(self.columns)
    }

    /// The places in reading order. Those of a shorter last row are wider.
    pub fn places(self, area: Rect) -> Vec<Rect> {
        let mut places = Vec::new();
        for row in 0..self.rows() {
            let (y, height) = part(area.y, area.height, row, self.rows());
            let columns = self.columns.min(self.count - row * self.columns);
            for column in 0..columns {
                let (x, width) = part(area.x, area.width, column, columns);
                places.push(Rect { x, y, width, height });
            }
        }
        places
    }
}

/// The start and the length of one of several parts. The first parts get what is left over.
fn part(start: u16, length: u16, index: u16, parts: u16) -> (u16, u16) {
    let each = length / parts;
    let left_over = length % parts;
    (start + index * each + index.min(left_over), each + u16::from(index < left_over))
}
