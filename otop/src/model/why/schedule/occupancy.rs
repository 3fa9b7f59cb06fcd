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
    /// The hang that kept it there, if its job hung.
    pub hang: Option<HangId>,
}

/// What a ring does at some time.
pub struct RingState<'a> {
    /// `None` if the ring is free.
    pub tenure: Option<&'a Tenure>,
    /// When that changes.
    pub until_ns: u64,
}

impl Occupancy {
    /// Takes a tenure for each job, in any order. A party's tenures that follow each other
    /// are joined, and of two that overlap, the later one is cut short.
    pub(super) fn new(mut tenures: Vec<Tenure>) -> Self {
        tenures.sort_by_key(|tenure| tenure.span.start);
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
