//! Durations as people type them, in options and in the settings.

use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            humantime::parse_duration(&text.trim().replace("MS", "ms").replace('S', "s")).ok()
        }
    };
    // A longer one would overflow a count of nanoseconds.
    parsed
        .filter(|parsed| parsed.as_secs() <= u32::MAX.into())
        .ok_or_else(|| "expected a duration such as 500ms, 2s or 1m".to_owned())
}

pub fn parse_interval(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|interval| (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(interval))
        .ok_or_else(|| "expected an interval from 10ms to 24h".to_owned())
}
