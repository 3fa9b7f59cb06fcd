//! Durations as people type them, in options and in the settings.

use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
/// With this limit, a duration in nanoseconds fits into 64 bits with room to spare.
const MOST_SECONDS: u64 = u32::MAX as u64;

/// Takes a number of seconds, or a number with a unit, such as `500ms`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            // `S` and `MS` are accepted in capitals. A lone `M` is not changed, because humantime
            // reads it as months.
            let text = text.replace("MS", "ms").replace('S', "s");
            humantime::parse_duration(&text).ok()
        }
    };
    match duration {
        Some(duration) if duration.as_secs() <= MOST_SECONDS => Ok(duration),
        _ => Err("expected a duration such as 500ms, 2s or 1m".to_owned()),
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
