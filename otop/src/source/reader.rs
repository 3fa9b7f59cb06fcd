//! Reading files that can block, without blocking the sampling thread.
//!
//! A driver writes a client's fdinfo under locks that a hung submission can hold for ever.
//! A helper thread therefore reads such files. When it gets stuck in one, it is abandoned there,
//! and a new helper reads the other files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use super::clock::monotonic_ns;
use super::files::read_bytes;

/// A file that takes longer than this counts as blocked.
const PATIENCE: Duration = Duration::from_millis(100);
/// After this many newly blocked files, the rest are left for the next tick.
const MOST_BLOCKED_AT_ONCE: usize = 2;
/// Each blocked file keeps a thread, so nothing more is read while this many are blocked.
const MOST_BLOCKED: usize = 64;

/// The function that reads one file. Tests put in one that hangs.
type ReadFn = fn(&Path) -> io::Result<Vec<u8>>;

/// The outcome of reading one file.
pub enum Contents {
    Read {
        bytes: Vec<u8>,
        read_ns: u64,
    },
    Failed,
    /// The file's driver does not answer, or other blocked files kept it from being tried.
    Blocked,
}

pub struct Reader {
    read: ReadFn,
    /// The files of a copied tree cannot block, so the calling thread reads them itself.
    can_block: bool,
    helper: Option<Helper>,
    /// The threads of abandoned helpers, by the file that each is stuck in.
    blocked: HashMap<PathBuf, JoinHandle<()>>,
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
        // A thread that has ended got its answer after all, so its file may be tried again.
        self.blocked.retain(|_, thread| !thread.is_finished());

        let mut results: Vec<Contents> = paths.iter().map(|_| Contents::Blocked).collect();
        let mut unread: Vec<usize> = (0..paths.len()).collect();
        for _ in 0..MOST_BLOCKED_AT_ONCE {
            unread.retain(|&index| !self.blocked.contains_key(&paths[index]));
            if unread.is_empty() || self.blocked.len() >= MOST_BLOCKED {
                break;
            }
            let batch: Vec<PathBuf> = unread.iter().map(|&index| paths[index].clone()).collect();
            let answers = self.read_batch(&batch);
            for (index, contents) in unread.drain(..answers.len()).zip(answers) {
                results[index] = contents;
            }
        }
        results
    }

    /// Returns the contents of the files that come before the first one that blocks.
    fn read_batch(&mut self, paths: &[PathBuf]) -> Vec<Contents> {
        let Some(helper) = self.helper.take().or_else(|| Helper::spawn(self.read)) else {
            return Vec::new();
        };
        match helper.read(paths) {
            Batch::Complete(contents) => {
                self.helper = Some(helper);
                contents
            }
            Batch::Abandoned(contents) => {
                if let Some(stuck_in) = paths.get(contents.len()) {
                    self.blocked.insert(stuck_in.clone(), helper.thread);
                }
                contents
            }
        }
    }
}

/// A thread that reads batches of files. It ends once this is dropped and its read has returned.
struct Helper {
    thread: JoinHandle<()>,
    batches: Sender<Vec<PathBuf>>,
    /// The thread sends on this once for each batch, so that the caller is not woken for each file.
    finished: Receiver<()>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    /// What the thread has read of the current batch.
    contents: Vec<Contents>,
    /// Tells the thread to read no further files.
    abandoned: bool,
}

enum Batch {
    Complete(Vec<Contents>),
    /// The helper got stuck after reading these, and cannot be used again.
    Abandoned(Vec<Contents>),
}

impl Helper {
    fn spawn(read: ReadFn) -> Option<Self> {
        let (batches, batch_receiver) = channel();
        let (finished_sender, finished) = channel();
        let progress = Arc::new(Mutex::new(Progress::default()));
        let shared_progress = Arc::clone(&progress);
        let thread = thread::Builder::new()
            .name("otop-files".into())
            .spawn(move || serve(read, &batch_receiver, &finished_sender, &shared_progress))
            .ok()?;
        Some(Self { thread, batches, finished, progress })
    }

    /// Waits for as long as the thread finishes at least one file in each [`PATIENCE`].
    fn read(&self, paths: &[PathBuf]) -> Batch {
        let _ = self.batches.send(paths.to_vec());
        let mut count_before = 0;
        while self.finished.recv_timeout(PATIENCE).is_err() {
            let mut progress = lock(&self.progress);
            if progress.contents.len() == count_before {
                progress.abandoned = true;
                return Batch::Abandoned(mem::take(&mut progress.contents));
            }
            count_before = progress.contents.len();
        }
        Batch::Complete(mem::take(&mut lock(&self.progress).contents))
    }
}

/// The body of a helper's thread.
fn serve(
    read: ReadFn,
    batches: &Receiver<Vec<PathBuf>>,
    finished: &Sender<()>,
    progress: &Mutex<Progress>,
) {
    for paths in batches {
        for path in &paths {
            let contents = read_now(read, path);
            let mut progress = lock(progress);
            if progress.abandoned {
                return;
            }
            progress.contents.push(contents);
        }
        let _ = finished.send(());
    }
}

fn read_now(read: ReadFn, path: &Path) -> Contents {
    match read(path) {
        Ok(bytes) => Contents::Read { bytes, read_ns: monotonic_ns() },
        Err(_) => Contents::Failed,
    }
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    static DRIVER_LOCK: Mutex<()> = Mutex::new(());
    static HUNG_READS: AtomicUsize = AtomicUsize::new(0);

    /// Each file holds its own name. Reading `hung` blocks while the test holds the lock.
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
            let texts: Vec<String> = reader.read_all(&paths).into_iter().map(text).collect();
            if texts == expected {
                return;
            }
            thread::sleep(Duration::from_millis(10));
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
