//! Rings that take turns on one piece of hardware.
//!
//! While several of these rings are busy, no event says which one executes. That time goes to the
//! busy rings of the highest priority, in equal parts. The part of a ring's busy time that goes to
//! other rings is called the time that it has "yielded". If each ring's yielded time is taken from
//! its busy time, the results add up to the time for which the hardware was busy.

use bytemuck::{Pod, Zeroable};

/// How many priorities are told apart. A ring's rank is its priority, and 0 is the highest.
pub const RANKS: usize = 4;
pub const MAX_RULES: usize = 16;
/// The limit is for all devices together. A driver that is loaded again takes new entries.
pub const MAX_SHARED_HARDWARE: u32 = 512;
/// A rule looks at this many bytes of a ring's name. It compares them as two words.
pub const PREFIX_BYTES: usize = 16;

/// Says that the rings whose names begin with a certain prefix feed one piece of hardware.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Rule {
    /// The bytes of the prefix, padded with zeros.
    prefix: [u64; 2],
    /// All ones in the bytes that the prefix takes up.
    mask: [u64; 2],
    /// Tells a device's pieces of hardware apart. It is 0 in an unused rule.
    pub hardware: u32,
    /// The priority of the matching rings, where 0 is the highest.
    pub rank: u32,
}

impl Rule {
    /// Only the first [`PREFIX_BYTES`] of the prefix count.
    pub fn new(prefix: &str, hardware: u32, rank: u32) -> Self {
        let mut prefix_bytes = [0u8; PREFIX_BYTES];
        let mut mask_bytes = [0u8; PREFIX_BYTES];
        for (index, byte) in prefix.bytes().take(PREFIX_BYTES).enumerate() {
            prefix_bytes[index] = byte;
            mask_bytes[index] = u8::MAX;
        }
        let prefix = bytemuck::cast(prefix_bytes);
        Self { prefix, mask: bytemuck::cast(mask_bytes), hardware, rank }
    }

    /// `name` is the start of a ring's name, padded with zeros.
    #[inline(always)]
    pub fn matches(&self, name: [u64; 2]) -> bool {
        let first_differs = (name[0] & self.mask[0]) ^ self.prefix[0];
        let second_differs = (name[1] & self.mask[1]) ^ self.prefix[1];
        // A single comparison leaves the BPF verifier fewer branches to follow.
        (first_differs | second_differs) == 0
    }
}

/// One piece of hardware that several rings feed.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct SharedHardware {
    /// A digest of its device and its [`Rule::hardware`]. It is 0 in an unused entry.
    pub key: u64,
    /// The time up to which `yielded_ns` is complete.
    pub settled_ns: u64,
    /// How many rings of each rank are busy.
    pub busy_rings: [u32; RANKS],
    /// For each rank, what a ring would have yielded if it had been busy all along.
    /// A job has yielded the rise of this figure between its start and its end.
    pub yielded_ns: [u64; RANKS],
}

impl SharedHardware {
    /// Whether more than one ring is busy.
    #[inline(always)]
    pub fn has_overlap(&self) -> bool {
        // The probes change the counts without a lock, so one can be below zero for an instant.
        let busy_rings = self.busy_rings.into_iter().fold(0, u32::wrapping_add);
        busy_rings > 1
    }

    /// Returns, for each rank, how much of a span one busy ring of that rank yields. The same rings
    /// must be busy throughout the span.
    #[inline(always)]
    pub fn yields(&self, span_ns: u64) -> [u64; RANKS] {
        // The rings of the highest busy rank share the span, and all others yield the whole of it.
        let mut yields = [span_ns; RANKS];
        for (rank, &count) in self.busy_rings.iter().enumerate() {
            if count > 0 {
                yields[rank] = span_ns - span_ns / u64::from(count);
                break;
            }
        }
        yields
    }

    /// Brings `yielded_ns` up to date. The probes do the same in atomic steps.
    pub fn settle(&mut self, now_ns: u64) {
        if self.has_overlap() {
            let yields = self.yields(now_ns.saturating_sub(self.settled_ns));
            for (total_ns, more_ns) in self.yielded_ns.iter_mut().zip(yields) {
                *total_ns = total_ns.wrapping_add(more_ns);
            }
        }
        self.settled_ns = self.settled_ns.max(now_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_busy_rank_shares_the_time_and_lower_ranks_get_none() {
        let hardware = SharedHardware { busy_rings: [0, 3, 1, 0], ..SharedHardware::default() };
        let [_, of_three, below, _] = hardware.yields(900);
        assert_eq!(of_three, 600);
        assert_eq!(below, 900);
    }

    #[test]
    fn a_ring_that_is_busy_alone_yields_nothing() {
        let mut hardware = SharedHardware { busy_rings: [0, 0, 1, 0], ..SharedHardware::default() };
        hardware.settle(900);
        assert_eq!(hardware.yielded_ns, [0; RANKS]);
    }

    #[test]
    fn a_rule_matches_the_start_of_a_name() {
        let rule = Rule::new("vcn_enc_1.", 1, 0);
        assert!(rule.matches(bytemuck::cast(*b"vcn_enc_1.0\0\0\0\0\0")));
        assert!(!rule.matches(bytemuck::cast(*b"vcn_enc_0.1\0\0\0\0\0")));
        assert!(!rule.matches(bytemuck::cast(*b"vcn_enc\0\0\0\0\0\0\0\0\0")));
    }
}
