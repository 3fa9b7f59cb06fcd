//! What `otop::record` had.

pub use crate::playback::position::Position;
pub use crate::playback::triggers::Triggers;
pub use crate::playback::{DEMO, Reader, Recording, When};
pub use crate::record::files::FileOwner as Owner;
