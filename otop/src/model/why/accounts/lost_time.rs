//! Working out "lost time": the time for which at least one of an account's jobs was stalled.
//!
//! An account can have several queues. If two of them are stalled at once, that time counts once.

use std::ops::Range;

use super::AccountId;
use crate::model::why::spans::length;

/// Collects the stalls of one sample.
#[derive(Default)]
pub struct LostTime {
    stalls: Vec<StalledSpan>,
}

struct StalledSpan {
    account: AccountId,
    span: Range<u64>,
}

impl LostTime {
    pub fn add(&mut self, account: AccountId, span: Range<u64>) {
        // Most spans continue the one before. Joining them leaves less to sort.
        match self.stalls.last_mut() {
            Some(last) if last.account == account && last.span.end == span.start => {
                last.span.end = span.end;
            }
            _ => self.stalls.push(StalledSpan { account, span }),
        }
    }

    /// Returns each account that lost time, and how many nanoseconds.
    pub fn by_account(mut self) -> Vec<(AccountId, u64)> {
        self.stalls.sort_unstable_by_key(|stall| (stall.account, stall.span.start));
        let groups = self.stalls.chunk_by(|one, next| one.account == next.account);
        groups.map(|stalls| (stalls[0].account, covered_ns(stalls))).collect()
    }
}

/// The length of the union of the spans, which must be sorted by their starts.
fn covered_ns(stalls: &[StalledSpan]) -> u64 {
    let mut total_ns = 0;
    let mut counted_to_ns = 0;
    for StalledSpan { span, .. } in stalls {
        total_ns += length(&(span.start.max(counted_to_ns)..span.end));
        counted_to_ns = counted_to_ns.max(span.end);
    }
    total_ns
}
