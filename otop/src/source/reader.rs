//! Reading files that can block, without blocking the sampling thread.
//!
//! A driver writes a client's fdinfo under locks that a hung submission can hold for ever.
//! A helper thread reads such files. When it gets stuck in one, it is left to that file,
//! and a new helper reads the others.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::files::read_bytes;
use super::monotonic_ns;

/// A file that takes longer than this counts as blocked.
const PATIENCE: Duration = Duration::from_millis(100);
/// After this many newly blocked files, the rest are left for the next tick.
const MOST_BLOCKED_AT_ONCE: usize = 2;
/// Each blocked file keeps a thread.
const MOST_BLOCKED: usize = 64;

pub enum Contents {
    Read {
        bytes: Vec<u8>,
        read_ns: u64,
    },
    Failed,
    /// Its driver does not answer, or the file's turn did not come because of one that does not.
    Blocked,
}

pub struct Reader {
    read: fn(&Path) -> io::Result<Vec<u8>>,
    /// The files of a copied tree enter no driver, and are read in place.
    can_block: bool,
    helper: Option<Helper>,
    /// The helpers that were left behind, by the file that each is stuck in.
    blocked: HashMap<PathBuf, JoinHandle<()>>,
}

struct Helper {
    thread: JoinHandle<()>,
    batches: Sender<Vec<PathBuf>>,
    /// It sends on this once for each batch, so that a tick is woken once.
    finished: Receiver<()>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    contents: Vec<Contents>,
    abandoned: bool,
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_now(read: fn(&Path) -> io::Result<Vec<u8>>, path: &Path) -> Contents {
    match read(path) {
        Ok(bytes) => Contents::Read { bytes, read_ns: monotonic_ns() },
        Err(_) => Contents::Failed,
    }
}

impl Reader {
    pub fn new(can_block: bool) -> Self {
        Self { read: read_bytes, can_block, helper: None, blocked: HashMap::new() }
    }

    pub fn read_one(&mut self, path: PathBuf) -> Contents {
        self.read_all(&[path]).pop().unwrap_or(Contents::Failed)
    }

    /// Returns the contents of each file, in the same order.
    pub fn read_all(&mut self, paths: &[PathBuf]) -> Vec<Contents> {
        if !self.can_block {
            return paths.iter().map(|path| read_now(self.read, path)).collect();
        }
        self.blocked.retain(|_, helper| !helper.is_finished());
        let mut all = Vec::from_iter(paths.iter().map(|_| Contents::Blocked));
        let mut unread = Vec::from_iter(0..paths.len());
        for _ in 0..MOST_BLOCKED_AT_ONCE {
            unread.retain(|&index| !self.blocked.contains_key(&paths[index]));
            if unread.is_empty() || self.blocked.len() >= MOST_BLOCKED {
                break;
            }
            let read = self.read_batch(unread.iter().map(|&index| paths[index].clone()).collect());
            for (index, contents) in unread.drain(..read.len()).zip(read) {
                all[index] = contents;
            }
        }
        all
    }

    /// Returns the contents up to the first file that blocks.
    fn read_batch(&mut self, paths: Vec<PathBuf>) -> Vec<Contents> {
        let Some(helper) = self.helper.take().or_else(|| Helper::spawn(self.read)) else {
            return Vec::new();
        };
        let _ = helper.batches.send(paths.clone());
        let mut count_before = 0;
        while helper.finished.recv_timeout(PATIENCE).is_err() {
            let mut progress = lock(&helper.progress);
            let count = progress.contents.len();
            if count == count_before {
                progress.abandoned = true;
                let read = std::mem::take(&mut progress.contents);
                drop(progress);
                self.blocked.extend(paths.into_iter().nth(count).map(|path| (path, helper.thread)));
                return read;
            }
            count_before = count;
        }
        let read = std::mem::take(&mut lock(&helper.progress).contents);
        self.helper = Some(helper);
        read
    }
}

impl Helper {
    /// The thread ends when its helper is dropped and its current read returns.
    fn spawn(read: fn(&Path) -> io::Result<Vec<u8>>) -> Option<Self> {
        let (batches, received_batches) = channel::<Vec<PathBuf>>();
        let (report_finished, finished) = channel();
        let progress = Arc::new(Mutex::new(Progress::default()));
        let shared = progress.clone();
        let work = move || {
            for paths in received_batches {
                for path in &paths {
                    let contents = read_now(read, path);
                    let mut progress = lock(&shared);
                    if progress.abandoned {
                        return;
                    }
                    progress.contents.push(contents);
                }
                let _ = report_finished.send(());
            }
        };
        let thread = std::thread::Builder::new().name("otop-files".into()).spawn(work).ok()?;
        Some(Self { thread, batches, finished, progress })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    static DRIVER_LOCK: Mutex<()> = Mutex::new(());
    static HUNG_READS: AtomicUsize = AtomicUsize::new(0);

    /// Each file holds its own name.
    fn read(path: &Path) -> io::Result<Vec<u8>> {
        if path == Path::new("hung") {
            HUNG_READS.fetch_add(1, Ordering::SeqCst);
            drop(DRIVER_LOCK.lock());
        }
        Ok(path.as_os_str().as_encoded_bytes().to_vec())
    }

    /// A starved helper looks blocked for a moment, so this asks until it gets the answer.
    fn expect(reader: &mut Reader, expected: [&str; 3]) {
        let paths = ["before", "hung", "after"].map(PathBuf::from);
        let text = |contents| match contents {
            Contents::Read { bytes, .. } => String::from_utf8(bytes).unwrap(),
            Contents::Failed => "failed".into(),
            Contents::Blocked => "blocked".into(),
        };
        for _ in 0..1_000 {
            if Vec::from_iter(reader.read_all(&paths).into_iter().map(text)) == expected {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("the reader never gave {expected:?}");
    }

    #[test]
    fn a_blocked_file_holds_up_no_other_and_is_tried_again_only_once_it_has_answered() {
        let mut reader = Reader { read, ..Reader::new(true) };
        let hang = DRIVER_LOCK.lock();
        for _ in 0..5 {
            expect(&mut reader, ["before", "blocked", "after"]);
        }
        assert_eq!(HUNG_READS.load(Ordering::SeqCst), 1);
        drop(hang);
        expect(&mut reader, ["before", "hung", "after"]);
    }
}
