//! The DRM usage keys of `/proc/PID/fdinfo/N`, as the kernel's
//! `drm-usage-stats.rst` specifies them.

use std::borrow::Cow;

use crate::sample::{ClientInfo, EngineCounters, Region};

type Units = &'static [(&'static str, u64)];
type Key<T> = (&'static str, Units, fn(&mut T) -> &mut Option<u64>);

const PLAIN: Units = &[];
const NANOSECONDS: Units = &[("ns", 1)];
const HERTZ: Units = &[("Hz", 1), ("KHz", 1_000), ("MHz", 1_000_000)];
const BYTES: Units = &[("KiB", 1 << 10), ("kB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];

/// A key that begins with another comes before it.
const ENGINE_KEYS: &[Key<EngineCounters>] = &[
    ("engine-capacity-", PLAIN, |engine| &mut engine.capacity),
    ("engine-", NANOSECONDS, |engine| &mut engine.busy_ns),
    ("cycles-", PLAIN, |engine| &mut engine.cycles),
    ("total-cycles-", PLAIN, |engine| &mut engine.total_cycles),
    ("maxfreq-", HERTZ, |engine| &mut engine.max_hertz),
];

const MEMORY_KEYS: &[Key<Region>] = &[
    ("total-", BYTES, |region| &mut region.total_bytes),
    ("resident-", BYTES, |region| &mut region.resident_bytes),
    ("memory-", BYTES, |region| &mut region.resident_bytes),
    ("shared-", BYTES, |region| &mut region.shared_bytes),
    ("active-", BYTES, |region| &mut region.active_bytes),
    ("purgeable-", BYTES, |region| &mut region.purgeable_bytes),
];

/// Where a key repeats, its first value counts. Anything that is not a DRM
/// client comes back without a `driver`.
pub fn parse(text: &str, read_ns: u64) -> ClientInfo {
    let mut info = ClientInfo { read_ns, ..ClientInfo::default() };
    for (key, value) in text.split(['\n', '\r']).filter_map(|line| line.split_once(':')) {
        let (key, value) = (lowercase(key.trim()), value.trim());
        match key.strip_prefix("drm-") {
            _ if value.is_empty() => {}
            Some("driver") => _ = info.driver.get_or_insert_with(|| lowercase(value).into()),
            Some("pdev") => _ = info.address.get_or_insert_with(|| lowercase(value).into()),
            Some("client-id") => info.id = info.id.or(value.parse().ok()),
            Some(key) => _ = parse_counter(&mut info, key, value),
            None => {}
        }
    }
    info.engines.retain(|_, engine| engine.busy_ns.or(engine.cycles).is_some());
    info
}

fn parse_counter(info: &mut ClientInfo, key: &str, value: &str) -> Option<()> {
    if let Some((name, (_, units, field))) = find(ENGINE_KEYS, key) {
        let number = quantity(value, units)?;
        field(info.engines.entry(name.into()).or_default()).get_or_insert(number);
    } else if let Some((name, (_, units, field))) = find(MEMORY_KEYS, key) {
        let number = quantity(value, units)?;
        field(info.memory.entry(name.into()).or_default()).get_or_insert(number);
    }
    Some(())
}

fn find<'a, T>(keys: &'static [Key<T>], key: &'a str) -> Option<(&'a str, &'static Key<T>)> {
    keys.iter().find_map(|entry| Some((key.strip_prefix(entry.0)?, entry)))
}

/// A number in a unit that is not known is no number.
fn quantity(value: &str, units: Units) -> Option<u64> {
    let digits = value.find(|c: char| !c.is_ascii_digit()).unwrap_or(value.len());
    let (number, unit) = value.split_at(digits);
    let scale = match unit.trim() {
        "" => 1,
        unit => units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?.1,
    };
    number.parse::<u64>().ok()?.checked_mul(scale)
}

fn lowercase(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn keys_that_look_alike_are_told_apart() {
        let info = parse(
            "drm-driver:\txe\ndrm-total-cycles-vcs:\t90\ndrm-cycles-vcs:\t9\n\
             drm-engine-capacity-vcs:\t2\ndrm-total-vram0:\t3 MiB\n",
            0,
        );
        let expected = EngineCounters {
            cycles: Some(9),
            total_cycles: Some(90),
            capacity: Some(2),
            ..EngineCounters::default()
        };
        assert_eq!(Vec::from_iter(info.engines), [("vcs".into(), expected)]);
        assert_eq!(info.memory.len(), 1);
        assert_eq!(info.memory["vram0"].total_bytes, Some(3 << 20));
    }

    #[test]
    fn strange_units_and_huge_numbers_are_unknown() {
        let info = parse(
            "drm-engine-gfx: 12.5%\ndrm-engine-dma: 5 ms\n\
             drm-resident-vram: 18446744073709551615 KiB\n",
            0,
        );
        assert_eq!(info, ClientInfo::default());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn other_lines_change_nothing(
            noise in "((drm-(engine-|total-|cycles-)?)?[^\n\rgG]{0,6}:\\PC{0,24}\n){0,8}",
        ) {
            let info = parse(&format!("{noise}drm-engine-gfx:\t7 ns\n{noise}"), 0);
            prop_assert_eq!(info.engines["gfx"].busy_ns, Some(7));
        }
    }
}
