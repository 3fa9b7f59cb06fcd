//! Single numbers with their units, rounded to about three digits.

use super::or_unknown;

const NS_PER_SECOND: u64 = 1_000_000_000;
const SECONDS_PER_MINUTE: u64 = 60;
const MINUTES_PER_HOUR: u64 = 60;

/// Gives one decimal and no percent sign. A tiny load is shown as `<0.1`, never as `0.0`.
pub fn percent(value: f64) -> String {
    // The TUI's history stores loads as f32. Converting here makes a value round the same way
    // whether or not it has been through the history.
    let value = value as f32;
    if value > 0.0 && value < 0.05 { "<0.1".to_owned() } else { format!("{value:.1}") }
}

/// Gives one decimal for a positive value that rounds to less than 10, and none otherwise.
pub fn rate(value: f64) -> String {
    if value > 0.0 && value < 9.95 { format!("{value:.1}") } else { format!("{value:.0}") }
}

/// Gives the exact number.
pub fn count(value: u64) -> String {
    value.to_string()
}

pub fn bytes(value: u64) -> String {
    scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Gives `2.0 GiB / 24.0 GiB`, or only the used amount if the total is not known.
pub fn memory(used: Option<u64>, total: Option<u64>) -> String {
    let used = or_unknown(used, bytes);
    match total {
        Some(total) => format!("{used} / {}", bytes(total)),
        None => used,
    }
}

pub fn watts(value: f64) -> String {
    format!("{} W", rate(value))
}

/// The value may be negative, as net energy sometimes is.
pub fn joules(value: f64) -> String {
    let size = value.abs();
    if size >= 100_000.0 {
        format!("{:.0} kJ", value / 1e3)
    } else if size >= 100.0 {
        format!("{value:.0} J")
    } else if size >= 1.0 {
        format!("{value:.2} J")
    } else if size < 5e-6 {
        // This would round to zero millijoules, perhaps with a minus sign.
        "0.00 J".to_owned()
    } else {
        format!("{:.2} mJ", value * 1e3)
    }
}

pub fn celsius(value: f64) -> String {
    format!("{value:.0} C")
}

/// Gives `410 ms`, `12m05s` or `3h20m`.
pub fn duration(ns: u64) -> String {
    let seconds = ns / NS_PER_SECOND;
    let minutes = seconds / SECONDS_PER_MINUTE;
    if seconds < 100 {
        scaled(ns, 1000.0, &["ns", "us", "ms", "s"])
    } else if minutes < 100 {
        format!("{minutes}m{:02}s", seconds % SECONDS_PER_MINUTE)
    } else {
        format!("{}h{:02}m", minutes / MINUTES_PER_HOUR, minutes % MINUTES_PER_HOUR)
    }
}

/// Uses the first unit in which the value rounds to less than 1000. Each unit is `step`
/// times the one before it.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let mut value = value as f64;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    // The smallest unit is always whole. A value that rounds to 100 has three digits already.
    let decimals = if unit == 0 || value >= 99.95 { 0 } else { 1 };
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
    fn long_durations_are_in_minutes_or_hours() {
        let shown = [99, 100, 5_999, 6_000].map(|seconds| duration(seconds * NS_PER_SECOND));
        assert_eq!(shown, ["99.0 s", "1m40s", "99m59s", "1h40m"]);
    }
}
