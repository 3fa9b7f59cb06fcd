//! Durations as people type them, in options, in the settings and in a replay.

use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
/// With this limit, a duration in nanoseconds fits into 64 bits with room to spare.
const MOST_SECONDS: u64 = u32::MAX as u64;

/// Takes a number of seconds, or numbers with units, such as `500ms` or `1m30s`. Case does not
/// matter, so `1M` is a minute.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let seconds = text.parse().ok().or_else(|| sum_in_seconds(&text));
    match seconds.map(Duration::try_from_secs_f64) {
        Some(Ok(duration)) if duration.as_secs() <= MOST_SECONDS => Ok(duration),
        _ => Err("expected a duration such as 500ms, 2s or 1m".to_owned()),
    }
}

/// Adds up numbers with units. humantime is asked only for the units, because its own sum can
/// overflow and panic.
fn sum_in_seconds(text: &str) -> Option<f64> {
    let mut seconds = 0.0;
    let mut rest = text;
    loop {
        let (number, after_number) = rest.split_at(rest.find(char::is_alphabetic)?);
        let unit_end = after_number.find(|c: char| !c.is_alphabetic());
        let (unit, after_unit) = after_number.split_at(unit_end.unwrap_or(after_number.len()));
        let count: f64 = number.trim().parse().ok()?;
        if count.is_sign_negative() {
            return None;
        }
        seconds += count * humantime::parse_duration(&format!("1{unit}")).ok()?.as_secs_f64();
        if after_unit.is_empty() {
            return Some(seconds);
        }
        rest = after_unit;
    }
}

/// Takes a duration that makes sense as the time between two samples.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&interval) {
        Ok(interval)
    } else {
        Err("expected an interval from 10ms to 24h".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_add_up_in_any_case_and_spacing() {
        for (text, nanoseconds) in [
            ("1M30S", 90_000_000_000),
            ("1M", 60_000_000_000),
            (" 1 Min 30 sec ", 90_000_000_000),
            ("1H1m1s1ms1us1ns", 3_661_001_001_001),
            ("33MS", 33_000_000),
            ("16.7ms", 16_700_000),
            ("250µs", 250_000),
            ("2days", 172_800_000_000_000),
            ("0.1", 100_000_000),
            ("0", 0),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanoseconds)), "{text}");
        }
    }

    #[test]
    fn nonsense_and_huge_sums_are_refused() {
        let huge = "18446744073709551615s 999999999ns 1ns";
        for text in [huge, "999y", "1e99", "nan", "", "s", "-1", "-1s", "2m -30s", "1m30", "1,5s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
