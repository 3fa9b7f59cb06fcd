//! The wording that people read, shared by the plain tables and the TUI.
//!
//! This file has single figures and names. The modules build lines and tables from them.

pub mod api;
pub mod columns;
pub mod figures;
pub mod grid;
pub mod parse;
pub mod stat;
pub mod table;
pub mod why;

use std::borrow::Cow;

use crate::model::{Process, Source};

pub const UNKNOWN: &str = "-";

/// Control characters, and those that reorder or break the text around them.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from outside, in a form that no terminal takes for a command.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), show)
}

pub fn name(text: Option<&str>) -> String {
    or_unknown(text, |text| printable(text).into_owned())
}

/// `blender (4410)`
pub fn label(process: &Process) -> String {
    format!("{} ({})", name(process.name.as_deref()), process.pid)
}

/// An estimate starts with a tilde.
pub fn sourced(value: Option<f64>, source: Option<Source>, show: fn(f64) -> String) -> String {
    marked(value, source == Some(Source::Estimate), show)
}

pub fn marked<T>(value: Option<T>, is_estimate: bool, show: fn(T) -> String) -> String {
    or_unknown(value, |value| format!("{}{}", if is_estimate { "~" } else { "" }, show(value)))
}

/// A little is never rounded down to nothing.
pub fn percent(value: f64) -> String {
    // The TUI's history has only this precision, and must round a tie the same way.
    let value = value as f32;
    if value > 0.0 && value < 0.05 { "<0.1".to_owned() } else { format!("{value:.1}") }
}

pub fn rate(value: f64) -> String {
    let decimals = usize::from(value > 0.0 && value < 9.95);
    format!("{value:.decimals$}")
}

pub fn bytes(value: u64) -> String {
    scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub fn memory(used: Option<u64>, total: Option<u64>) -> String {
    match total {
        Some(total) => format!("{} / {}", or_unknown(used, bytes), bytes(total)),
        None => or_unknown(used, bytes),
    }
}

pub fn watts(value: f64) -> String {
    format!("{} W", rate(value))
}

pub fn joules(value: f64) -> String {
    match value.abs() {
        1e5.. => format!("{:.0} kJ", value / 1e3),
        100.0.. => format!("{value:.0} J"),
        1.0.. => format!("{value:.2} J"),
        ..5e-6 => "0.00 J".into(),
        _ => format!("{:.2} mJ", value * 1e3),
    }
}

pub fn celsius(value: f64) -> String {
    format!("{value:.0} C")
}

pub fn duration(ns: u64) -> String {
    match ns / 1_000_000_000 {
        0..100 => scaled(ns, 1000.0, &["ns", "us", "ms", "s"]),
        seconds @ 100..6_000 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = usize::from(unit > 0 && value < 99.95);
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_or_so() {
        assert_eq!(
            [0, 1023, 5 << 20, 25_753_026_560].map(bytes),
            ["0 B", "1.0 KiB", "5.0 MiB", "24.0 GiB"]
        );
        assert_eq!([950, 999_700, 410_000_000].map(duration), ["950 ns", "1.0 ms", "410 ms"]);
        assert_eq!([0.0, 0.01, 41.04].map(percent), ["0.0", "<0.1", "41.0"]);
    }

    #[test]
    fn names_cannot_command_a_terminal() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é");
    }
}
