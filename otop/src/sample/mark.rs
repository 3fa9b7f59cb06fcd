//! The marks by which a user labels moments in a recording.

use serde::{Deserialize, Serialize};

/// A note that a user put into a recording with `otop mark`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// When it was set, in nanoseconds on the monotonic clock.
    pub monotonic_ns: u64,
    /// What the user wrote.
    pub text: String,
}
