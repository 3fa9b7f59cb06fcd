//! Finding phases and counts of units in a command's output.

use regex_lite::Regex;

/// This matches `__name__` on a line of its own, and `__NAME__` anywhere. Lower case is
/// not enough within a line, because Python's output is full of `__init__`.
pub const DEFAULT_PHASE: &str = r"^\s*__(\S+)__$|__([A-Z0-9][A-Z0-9_]*)__";
/// The rest of a longer line is not searched.
const LONGEST_LINE: usize = 4096;

#[derive(Clone, Default)]
pub struct Patterns {
    pub phase: Option<Regex>,
    pub units: Option<Regex>,
}

impl Patterns {
    /// Returns the name of the phase that a line starts.
    pub fn phase_in<'a>(&self, line: &'a str) -> Option<&'a str> {
        let pattern = self.phase.as_ref()?;
        // Most lines have no marker, and this search is many times faster than the pattern.
        if pattern.as_str() == DEFAULT_PHASE && !line.contains("__") {
            return None;
        }
        first_group(pattern, line)
    }

    /// A pattern with a group finds a number of units. Without one, a line that matches is one unit.
    pub fn units_in(&self, line: &str) -> Option<f64> {
        let pattern = self.units.as_ref()?;
        // The whole match counts as one capture.
        if pattern.captures_len() > 1 {
            return parse_number(first_group(pattern, line)?);
        }
        // A terminal ends each line twice, with \r\n, which leaves an empty line between the two.
        if !line.is_empty() && pattern.is_match(line) { Some(1.0) } else { None }
    }
}

/// `line` carries an unfinished line from one call to the next.
pub fn split_lines(bytes: &[u8], line: &mut Vec<u8>, on_line: impl Fn(&str)) {
    // A progress bar ends its lines with a carriage return.
    let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
    for piece in bytes.split_inclusive(ends_line) {
        line.extend(piece.iter().take(LONGEST_LINE - line.len()));
        if piece.last().is_some_and(ends_line) {
            on_line(String::from_utf8_lossy(line).trim_end());
            line.clear();
        }
    }
}

/// Returns the first group that took part in the match, or else the whole match.
fn first_group<'a>(pattern: &Regex, line: &'a str) -> Option<&'a str> {
    let captures = pattern.captures(line)?;
    let group = captures.iter().skip(1).flatten().next();
    Some(group.or(captures.get(0))?.as_str())
}

/// Takes `1,234.5` and `1_234.5` too. It refuses `1,5`, where the comma may be a decimal one.
pub fn parse_number(text: &str) -> Option<f64> {
    for after_comma in text.split(',').skip(1) {
        let digits = after_comma.split('.').next()?;
        if digits.len() != 3 {
            return None;
        }
    }
    let number: f64 = text.trim().replace([',', '_'], "").parse().ok()?;
    number.is_finite().then_some(number)
}
