//! The old public paths of `otop::record`.

use std::sync::Arc;

use crate::model::Filter;
use crate::model::timeline::ResolvedTimeline;
pub use crate::playback::position::Position;
pub use crate::playback::triggers::Triggers;
pub use crate::playback::{DEMO, Reader, Recording, When};
pub use crate::record::files::FileOwner as Owner;
use crate::sample::Sample;

impl Triggers {
    /// Says why a sample is worth saving, if it is.
    pub fn reason(&self, sample: &Sample) -> Option<String> {
        self.reason_in(&ResolvedTimeline::new(Arc::new(sample.clone()), &Filter::default()), &[])
    }
}
