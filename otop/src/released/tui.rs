//! The old public paths of `otop::tui`.

use crate::tui::App;
use crate::tui::app::Action;
use crate::tui::app::menus::Menu;

impl App {
    /// Each entry of the key bar as its key, its label and its action.
    pub fn bar(&self) -> Vec<(&'static str, &'static str, Action)> {
        self.key_bar().into_iter().map(|hint| (hint.key, hint.label, hint.action)).collect()
    }

    /// Each item of a menu as its label and its action.
    pub fn items(&self, menu: &Menu) -> Vec<(String, Action)> {
        self.menu_items(menu).into_iter().map(|item| (item.label, item.action)).collect()
    }
}

/// The old public paths of `otop::tui::feed`.
pub mod feed {
    use std::ops::Range;

    use crate::sample::Job;
    use crate::tui::feed::{Bar, Track};
    pub use crate::tui::feed::{OwnerLabel as Owner, TimelinePiece as Piece};

    impl Piece {
        pub fn job(&self, bar: &Bar) -> &Job {
            &self.block.timeline.jobs[bar.job as usize]
        }
    }

    impl Track {
        /// The bars that end after a time.
        pub fn from(&self, ns: u64) -> &[Bar] {
            self.bars_ending_after(ns)
        }

        /// The bars that touch a span, and how much of it they cover.
        pub fn within(&self, span: &Range<u64>) -> (&[Bar], u64) {
            let overlap = self.overlap(span);
            (overlap.bars, overlap.covered_ns)
        }
    }
}
