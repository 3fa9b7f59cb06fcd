//! The notes that say which time a snapshot lacks, and why.

use super::Recording;
use crate::model::timeline::{Quality, Stretch};
use crate::sample::Text;
use crate::text::duration;

/// A folder may have thousands of gaps. Those after the first few get one note together.
const MOST_NAMED: usize = 10;

pub fn notes(recording: &Recording, stretches: &[Stretch]) -> Vec<Text> {
    let mut missing = stretches.iter().filter(|stretch| {
        matches!(stretch.quality, Quality::Gap | Quality::Damaged) && !stretch.span.is_empty()
    });
    let mut notes = Vec::new();
    for stretch in missing.by_ref().take(MOST_NAMED) {
        let length = duration(length_ns(stretch));
        let offset = duration(stretch.span.start - recording.span().start);
        let cause = cause(recording, stretch);
        notes.push(format!("{length} are missing after {offset}: {cause}").into());
    }
    let rest_ns: u64 = missing.map(length_ns).sum();
    if rest_ns > 0 {
        notes.push(format!("another {} are missing after that", duration(rest_ns)).into());
    }
    notes
}

fn length_ns(stretch: &Stretch) -> u64 {
    stretch.span.end - stretch.span.start
}

fn cause(recording: &Recording, stretch: &Stretch) -> &'static str {
    if stretch.quality == Quality::Gap {
        "a gap in the recording"
    } else if recording.has_lost_block_at(stretch.span.start) {
        "its file has been deleted"
    } else {
        "a damaged block"
    }
}
