//! Keeps two scripts from picking the same GPU.
//!
//! A job needs a while to show on its GPU, so `otop busy --pick` leaves a claim for that time. A
//! claim is an empty file in a folder that all users share. Its name says which GPU it is for, and
//! its time of modification says when it ends.
//!
//! Anyone can put anything into that folder. So otop makes only new files there, with the user's
//! own rights, and never opens a file that it finds.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{env, io, thread};

use rustix::fs::{Mode, OFlags, statfs};
use rustix::process::geteuid;

use crate::model::{Device, Snapshot};
use crate::sample::Text;

/// Every Linux has it, it is empty after a boot, and containers can share it with `--ipc=host`.
const USUAL_FOLDER: &str = "/dev/shm";
pub const FOLDER_VARIABLE: &str = "OTOP_CLAIMS";
const PREFIX: &str = "otop-claim.";
/// A claim that ends later than this from now is not otop's, or the clock has been set back.
pub const LONGEST_CLAIM: Duration = Duration::from_secs(3600);
/// A pick holds the lock for a millisecond or so.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const LOCK_RETRY: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct Claim {
    pub uid: u32,
    pub remaining: Duration,
}

pub struct Claims {
    pub folder: PathBuf,
    /// How the names of this machine's claims start.
    prefix: String,
}

/// While this lives, no other otop picks a GPU.
pub struct Lock {
    _folder: File,
}

impl Claims {
    /// The methods must run with the user's own rights.
    pub fn new(sysfs: &Path) -> Self {
        let folder = env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
        let mut prefix = PREFIX.to_owned();
        // The GPUs in a copy of sysfs are not this machine's, even if they have the same addresses.
        if !statfs(sysfs).is_ok_and(|found| found.f_type as u64 == libc::SYSFS_MAGIC as u64) {
            prefix += &format!("copy-{:08x}.", crc32fast::hash(sysfs.as_os_str().as_bytes()));
        }
        Self { folder: folder.unwrap_or(USUAL_FOLDER.into()).into(), prefix }
    }

    /// The lock is on the folder itself, so that it needs no file that all users can write.
    pub fn lock(&self) -> io::Result<Lock> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(&self.folder, flags, Mode::empty())?);
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Lock { _folder: folder }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    thread::sleep(LOCK_RETRY);
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another process keeps the folder locked"));
                }
            }
        }
    }

    /// The claims that hold now, by the ids of their devices.
    pub fn on(&self, snapshot: &Snapshot) -> io::Result<BTreeMap<Text, Claim>> {
        let mut claims = BTreeMap::new();
        for (name, file) in self.files()? {
            let Some(remaining) = remaining(&file) else { continue };
            for device in &snapshot.devices {
                if name.starts_with(&self.start_of_name(device)) {
                    claims.insert(device.id.clone(), Claim { uid: file.uid(), remaining });
                }
            }
        }
        Ok(claims)
    }

    /// Claims all the devices, or none.
    pub fn make(&self, _lock: &Lock, devices: &[&Device], length: Duration) -> io::Result<()> {
        self.remove_own_ended()?;
        let mut files = Vec::new();
        for device in devices {
            let start = self.start_of_name(device);
            let file = tempfile::Builder::new().prefix(&start).tempfile_in(&self.folder)?;
            file.as_file().set_modified(SystemTime::now() + length)?;
            files.push(file);
        }
        for file in files {
            file.keep()?;
        }
        Ok(())
    }

    fn remove_own_ended(&self) -> io::Result<()> {
        for (name, file) in self.files()? {
            if file.uid() == geteuid().as_raw() && remaining(&file).is_none() {
                // A claim that has ended does no harm if it stays.
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
        Ok(())
    }

    /// The files that look like claims, on this machine or on a copy. Links are not followed.
    fn files(&self) -> io::Result<Vec<(String, fs::Metadata)>> {
        let mut files = Vec::new();
        for entry in self.folder.read_dir()?.flatten() {
            if let Ok(name) = entry.file_name().into_string()
                && name.starts_with(PREFIX)
                && let Ok(file) = entry.metadata()
                && file.is_file()
                && file.len() == 0
            {
                files.push((name, file));
            }
        }
        Ok(files)
    }

    /// A GPU has the same id in every container, and also while it sleeps and gives no UUID.
    fn start_of_name(&self, device: &Device) -> String {
        let id = device.id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("{}{id}.", self.prefix)
    }
}

/// Returns `None` if the claim has ended.
fn remaining(file: &fs::Metadata) -> Option<Duration> {
    let remaining = file.modified().ok()?.duration_since(SystemTime::now()).ok()?;
    (remaining <= LONGEST_CLAIM).then_some(remaining)
}
