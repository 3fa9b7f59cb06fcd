//! A buffer that keeps the last few seconds of items, for the flight recorder and the live view.

use std::collections::VecDeque;

/// Holds items in the order of time. It forgets the oldest when they are too old, or when all the
/// items together weigh too much.
pub struct Recent<T> {
    limits: Limits,
    entries: VecDeque<WeighedItem<T>>,
    total_weight: u64,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// An item is dropped if it ended more than this long before the newest item ended.
    pub age_ns: u64,
    /// The most that all items may weigh together, in a unit of the caller's choice.
    pub weight: u64,
}

struct WeighedItem<T> {
    item: T,
    end_ns: u64,
    weight: u64,
}

impl<T> Recent<T> {
    pub fn new(limits: Limits) -> Self {
        Self { limits, entries: VecDeque::new(), total_weight: 0 }
    }

    /// Adds the newest item. Nothing is forgotten until [`trim`](Self::trim) is called.
    pub fn push(&mut self, item: T, end_ns: u64, weight: u64) {
        self.total_weight += weight;
        self.entries.push_back(WeighedItem { item, end_ns, weight });
    }

    /// Forgets the oldest items until the rest are within the limits. Returns the last one that it
    /// forgot, which is the one just before the rest.
    pub fn trim(&mut self) -> Option<T> {
        let earliest_ns = self.entries.back()?.end_ns.saturating_sub(self.limits.age_ns);
        let mut forgotten = None;
        while let Some(oldest) = self.entries.front() {
            if oldest.end_ns >= earliest_ns && self.total_weight <= self.limits.weight {
                break;
            }
            forgotten = self.pop_oldest();
        }
        forgotten
    }

    pub fn pop_oldest(&mut self) -> Option<T> {
        let oldest = self.entries.pop_front()?;
        self.total_weight -= oldest.weight;
        Some(oldest.item)
    }

    /// The oldest comes first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        self.entries.iter().map(|entry| &entry.item)
    }

    /// What all items weigh together.
    pub fn weight(&self) -> u64 {
        self.total_weight
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_by_age_and_by_weight() {
        let mut recent = Recent::new(Limits { age_ns: 20, weight: 10 });
        let mut add = |name: char, end_ns, weight| {
            recent.push(name, end_ns, weight);
            recent.trim();
            recent.iter().collect::<String>()
        };
        assert_eq!(add('a', 10, 1), "a");
        assert_eq!(add('b', 30, 1), "ab", "exactly as old as allowed");
        assert_eq!(add('c', 31, 1), "bc");
        assert_eq!(add('d', 32, 9), "cd", "exactly as heavy as allowed");
        assert_eq!(add('e', 33, 11), "", "too heavy by itself");
        assert_eq!(add('f', 34, 10), "f");
    }

    #[test]
    fn trimming_returns_the_item_just_before_the_rest() {
        let mut recent = Recent::new(Limits { age_ns: 30, weight: 10 });
        recent.push('a', 0, 1);
        assert_eq!(recent.trim(), None);
        recent.push('b', 60, 1);
        recent.push('c', 120, 1);
        assert_eq!(recent.trim(), Some('b'));
    }
}
