//! The user behind sudo, for the commands that give files to that user.

use crate::record::files::FileOwner;
use crate::rights;
pub use crate::rights::hand_over;

/// Returns `None` unless otop is root by way of sudo.
pub fn sudo_user() -> Option<FileOwner> {
    let user = rights::sudo_user()?;
    Some(FileOwner { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
}
