//! Storing a number as its difference from an earlier one, which is small and so takes
//! few bytes. The arithmetic wraps, so that any two numbers come back exactly.

use crate::sample::FenceId;

pub fn difference(from: u64, to: u64) -> i64 {
    to.wrapping_sub(from) as i64
}

/// Undoes [`difference`]: returns `from`, given `to`.
pub fn before(to: u64, difference: i64) -> u64 {
    to.wrapping_sub(difference as u64)
}

/// Undoes [`difference`]: returns `to`, given `from`.
pub fn after(from: u64, difference: i64) -> u64 {
    from.wrapping_add_signed(difference)
}

/// Encodes or decodes a series of numbers, each as its difference from the one before.
#[derive(Clone, Copy, Default)]
pub struct DifferenceSeries {
    latest: u64,
}

impl DifferenceSeries {
    pub fn starting_at(first: u64) -> Self {
        Self { latest: first }
    }

    pub fn encode(&mut self, number: u64) -> i64 {
        let step = difference(self.latest, number);
        self.latest = number;
        step
    }

    pub fn decode(&mut self, step: i64) -> u64 {
        self.latest = after(self.latest, step);
        self.latest
    }
}

/// A series of fences. One owner's fences mostly keep their context and count up by one.
#[derive(Clone, Copy, Default)]
pub struct FenceSeries {
    pub context: DifferenceSeries,
    pub seqno: DifferenceSeries,
}

impl FenceSeries {
    pub fn decode(&mut self, context_step: i64, seqno_step: i64) -> FenceId {
        FenceId { context: self.context.decode(context_step), seqno: self.seqno.decode(seqno_step) }
    }
}
