//! One job's wait as a small drawing.
//!
//! ```text
//! 00:00:00.002Z  player (13) waited 45.0 ms on gfx
//!   |###############################.|  43.0 ms  dependency: decoder (12)
//!   |..............................##|   2.0 ms  contention: compositor (10)
//! ```

use super::names::{holder, party};
use crate::model::why::{Episode, Part, SingleWait};
use crate::text::{duration, printable, time_of_day};

/// Only the longest parts of the wait are drawn.
const MOST_PARTS: usize = 4;
/// The whole wait is drawn as this many characters.
const WIDTH: usize = 32;

/// Returns a title, and then a line for each part of the wait.
pub fn timeline(single: &SingleWait) -> Vec<String> {
    let title = format!(
        "{}  {} waited {} on {}",
        time_of_day(single.wait.start),
        party(&single.victim),
        duration(single.wait.length_ns),
        printable(&single.engine)
    );
    let mut lines = vec![title];
    for part in single.parts.iter().take(MOST_PARTS) {
        let bar = bar(part, &single.wait);
        let mut line = format!("  |{bar}| {:>8}  {}", duration(part.wait_ns), part.cause.name());
        if part.cause.is_stall() {
            line += &format!(": {}", holder(&part.holder));
        }
        lines.push(line);
    }
    lines
}

/// Draws the whole wait, with a `#` in every cell that the part touches, however briefly.
fn bar(part: &Part, wait: &Episode) -> String {
    let mut cells = ['.'; WIDTH];
    for span in &part.spans {
        let first = cell_at(span.start, wait);
        let last = cell_at(span.end - 1, wait).min(WIDTH - 1);
        if first <= last {
            cells[first..=last].fill('#');
        }
    }
    cells.iter().collect()
}

/// The index of the cell in which a time falls. It may lie beyond the end of the bar.
fn cell_at(time_ns: u64, wait: &Episode) -> usize {
    let offset_ns = u128::from(time_ns.saturating_sub(wait.start.monotonic_ns));
    (offset_ns * WIDTH as u128 / u128::from(wait.length_ns.max(1))) as usize
}
