//! Coloured lines for a terminal.
//!
//! Only the eight basic colours are used. They follow the terminal's theme, and `watch -c` passes
//! them on.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ALERT: Style = AnsiColor::Red.on_default().bold();
pub const LOAD: Style = AnsiColor::Blue.on_default();
pub const MEMORY: Style = AnsiColor::Magenta.on_default();
pub const USER: Style = AnsiColor::Cyan.on_default();

/// What the output can show. The default is plain text of any width.
#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub width: Option<usize>,
    pub has_colour: bool,
    pub has_unicode: bool,
}

impl Look {
    /// The sign for text that was left out.
    pub fn ellipsis(self) -> &'static str {
        if self.has_unicode { "…" } else { ".." }
    }
}

/// Text in several styles. Whatever comes from outside must have been through
/// [`printable`](super::printable).
#[derive(Clone, Debug, Default)]
pub struct Painted {
    spans: Vec<(Style, String)>,
}

impl Painted {
    pub fn new(style: Style, text: impl Into<String>) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: impl Into<String>) -> Self {
        self.spans.push((style, text.into()));
        self
    }

    pub fn append(&mut self, other: Self) {
        self.spans.extend(other.spans);
    }

    /// Puts `separator` between those of the parts that are not empty.
    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let mut joined = Self::default();
        for part in parts.into_iter().filter(|part| part.width() > 0) {
            if !joined.spans.is_empty() {
                joined.spans.push((PLAIN, separator.to_owned()));
            }
            joined.append(part);
        }
        joined
    }

    /// How many columns of a terminal it takes.
    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn flush_left(self, width: usize) -> Self {
        let padding = " ".repeat(width.saturating_sub(self.width()));
        self.and(PLAIN, padding)
    }

    pub fn flush_right(self, width: usize) -> Self {
        let mut padded = Self::new(PLAIN, " ".repeat(width.saturating_sub(self.width())));
        padded.append(self);
        padded
    }

    /// Shortens it to `width`, and ends it with an ellipsis if that takes anything away.
    pub fn cut(self, width: usize, look: Look) -> Self {
        if self.width() <= width {
            return self;
        }
        let Some(mut room) = width.checked_sub(look.ellipsis().width()) else {
            return Self::default();
        };
        let mut kept = Self::default();
        for (style, text) in self.spans {
            let start = start_of(&text, room);
            room -= start.width();
            kept = kept.and(style, start);
            if start.len() < text.len() {
                break;
            }
        }
        kept.and(FAINT, look.ellipsis())
    }

    /// The line as it is written, within the look's width and without spaces at its end.
    pub fn render(mut self, look: Look) -> String {
        while let Some((_, last)) = self.spans.last_mut() {
            last.truncate(last.trim_end_matches(' ').len());
            if !last.is_empty() {
                break;
            }
            self.spans.pop();
        }
        let mut line = String::new();
        for (style, text) in self.cut(look.width.unwrap_or(usize::MAX), look).spans {
            let style = if look.has_colour && !text.is_empty() { style } else { PLAIN };
            // Writing to a string cannot fail.
            let _ = write!(line, "{style}{text}{style:#}");
        }
        line
    }
}

/// The longest start of a text that fits into `width` columns.
pub fn start_of(text: &str, width: usize) -> &str {
    let mut taken = 0;
    let mut end = text.len();
    for (place, character) in text.char_indices() {
        taken += character.width().unwrap_or(0);
        if taken > width {
            end = place;
            break;
        }
    }
    // Some sequences, such as an emoji with its selector, are wider than their characters' sum.
    while text[..end].width() > width {
        end = text.floor_char_boundary(end - 1);
    }
    &text[..end]
}

#[cfg(test)]
mod tests {
    use proptest::proptest;

    use super::*;

    #[test]
    fn colour_is_written_as_ecma_48_has_it_and_only_if_wanted() {
        let line = || Painted::new(GOOD, "free").and(PLAIN, "  ");
        let coloured = Look { has_colour: true, ..Look::default() };
        assert_eq!(line().render(coloured), "\x1b[32mfree\x1b[0m");
        assert_eq!(line().render(Look::default()), "free");
    }

    proptest! {
        #[test]
        fn a_line_never_exceeds_its_width(text in "[a 学☺\u{fe0f}\u{301}]{0,12}", width in 0..12_usize) {
            let look = Look { width: Some(width), ..Look::default() };
            assert!(Painted::new(PLAIN, text).and(USER, "bob").render(look).width() <= width);
        }
    }
}
