//! Who had a ring at which time.

use std::ops::Range;

use crate::model::why::hangs::HangId;
use crate::model::why::parties::PartyId;
use crate::model::why::spans::NOT_YET;

/// One ring's tenures. They are in the order of time, and never overlap.
pub struct Occupancy {
    tenures: Vec<Tenure>,
}

/// A span of time for which one party had the ring.
pub struct Tenure {
    pub span: Range<u64>,
    pub party: PartyId,
    /// It is set if the party's job hung during this span.
    pub hang: Option<HangId>,
}

/// Who has a ring at one instant.
pub struct RingState<'a> {
    /// `None` if the ring is free.
    pub tenure: Option<&'a Tenure>,
    /// When the tenure ends, or the next one begins. It is `NOT_YET` if the sample shows neither.
    pub until_ns: u64,
}

impl Occupancy {
    /// Takes a tenure for each job, in any order. Tenures of one party that follow each other
    /// without a gap are joined. If two overlap, the later one starts where the earlier one ends.
    pub(super) fn new(mut tenures: Vec<Tenure>) -> Self {
        tenures.sort_by_key(|tenure| tenure.span.start);
        // The closure may change both tenures, and returns true to remove `next`.
        tenures.dedup_by(|next, kept| {
            next.span.start = next.span.start.max(kept.span.end);
            let is_joined = next.continues(kept);
            if is_joined {
                kept.span.end = kept.span.end.max(next.span.end);
            }
            is_joined || next.span.is_empty()
        });
        Self { tenures }
    }

    pub fn at(&self, time_ns: u64) -> RingState<'_> {
        let ended = self.tenures.partition_point(|tenure| tenure.span.end <= time_ns);
        match self.tenures.get(ended) {
            Some(tenure) if tenure.span.start <= time_ns => {
                RingState { tenure: Some(tenure), until_ns: tenure.span.end }
            }
            Some(next) => RingState { tenure: None, until_ns: next.span.start },
            None => RingState { tenure: None, until_ns: NOT_YET },
        }
    }
}

impl Tenure {
    fn continues(&self, earlier: &Self) -> bool {
        self.span.start == earlier.span.end
            && self.party == earlier.party
            && self.hang == earlier.hang
    }
}
