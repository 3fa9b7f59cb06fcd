//! The private folder in which a command finds the library and otop's socket.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

use crate::rights;

/// `build.rs` compiles this from `otop/injection`.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libotop-kernels.so"));
const LIBRARY_NAME: &str = "libotop-kernels.so";
/// The library looks for this name in its own folder.
const SOCKET_NAME: &str = "socket";

/// The folder belongs to the user who runs the command. It is removed when this is dropped.
pub struct Folder {
    /// This is `None` only while it is being removed.
    temporary: Option<TempDir>,
    pub library: PathBuf,
}

impl Folder {
    /// Takes the first place for temporary files that works. Hardened systems often forbid running
    /// code from /tmp.
    pub fn create() -> io::Result<(Self, UnixListener)> {
        rights::as_user(|| {
            Self::create_in(&std::env::temp_dir())
                .or_else(|error| Self::create_in(Path::new("/var/tmp")).map_err(|_| error))
                .or_else(|error| Self::create_in(Path::new("/dev/shm")).map_err(|_| error))
        })
    }

    fn create_in(parent: &Path) -> io::Result<(Self, UnixListener)> {
        // The command may change its working directory.
        let parent = std::path::absolute(parent)?;
        if statvfs(&parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            return Err(io::Error::other(format!("{} is mounted noexec", parent.display())));
        }
        let private = Permissions::from_mode(0o700);
        let temporary =
            tempfile::Builder::new().prefix("otop-").permissions(private).tempdir_in(parent)?;
        let library = temporary.path().join(LIBRARY_NAME);
        std::fs::write(&library, LIBRARY)?;
        let listener = UnixListener::bind(temporary.path().join(SOCKET_NAME))?;
        Ok((Self { temporary: Some(temporary), library }, listener))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some(temporary) = self.temporary.take() {
            // The user can change what is in the folder, so root must not be the one to remove it.
            let _ = rights::as_user(|| temporary.close());
        }
    }
}
