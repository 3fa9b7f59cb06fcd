//! `--kernels`: the true start and end of each CUDA kernel and copy of a command.
//!
//! NVIDIA's driver loads a small library of otop's into each of the command's processes. The library
//! is in `otop/injection`. It gets the times from CUPTI, NVIDIA's tracing interface, and sends them
//! to a socket.
//!
//! `folder` holds the library and the socket, and `inbox` receives the messages of `protocol`.
//! `backlog` holds samples until their kernels have arrived, and `streams` makes jobs of those.

mod backlog;
mod folder;
mod inbox;
mod names;
mod protocol;
mod streams;

use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backlog::Backlog;
use folder::Folder;
use inbox::SharedInbox;
use rustix::event::{PollFd, PollFlags, poll};

use super::{Procfs, monotonic_ns};
use crate::sample::Sample;

const VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// A sample must not be longer than this, or a million kernels a second would not fit into it.
pub const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
/// At a command's end, otop waits for this long at most for its last kernels.
const LONGEST_SETTLING: Duration = Duration::from_secs(1);
const SETTLING_POLL: Duration = Duration::from_millis(1);

/// Adds a command's kernels to the samples that pass through it.
pub struct KernelTracer {
    folder: Folder,
    listener: Arc<UnixListener>,
    procfs: Arc<Procfs>,
    inbox: SharedInbox,
    backlog: Backlog,
    is_running: bool,
}

impl KernelTracer {
    pub fn start(procfs: Procfs) -> Result<Self> {
        ensure!(
            std::env::var_os(VARIABLE).is_none_or(|path| path.is_empty()),
            "--kernels needs {VARIABLE}, which another tool has set: run otop without that tool"
        );
        let (folder, listener) = Folder::create().context(
            "--kernels cannot put its library where the command can load it: set TMPDIR",
        )?;
        listener.set_nonblocking(true)?;
        let tracer = Self {
            folder,
            listener: Arc::new(listener),
            backlog: Backlog::new(procfs.own_pid()),
            procfs: Arc::new(procfs),
            inbox: SharedInbox::default(),
            is_running: false,
        };
        tracer.accept_in_background()?;
        Ok(tracer)
    }

    /// A brief process must be identified while it is still there, so this cannot wait for a sample.
    fn accept_in_background(&self) -> Result<()> {
        let listener = self.listener.clone();
        let procfs = self.procfs.clone();
        let inbox = self.inbox.clone();
        std::thread::Builder::new().name("otop-kernels".into()).spawn(move || {
            loop {
                // If this is interrupted, there is just nothing to accept.
                let _ = poll(&mut [PollFd::new(&listener, PollFlags::IN)], None);
                inbox.accept_waiting(&listener, &procfs);
                // Without a free descriptor, a connection stays waiting and ends each poll at once.
                std::thread::sleep(SETTLING_POLL);
            }
        })?;
        Ok(())
    }

    /// Has a command traced. Samples are held back from now until [`Self::settle`].
    pub fn prepare(&mut self, command: &mut Command) {
        command.env(VARIABLE, &self.folder.library);
        self.backlog.begin_run();
        self.is_running = true;
    }

    /// Takes the newest sample. [`Self::next_sample`] gives it back, at once or later.
    pub fn add(&mut self, sample: Sample) {
        self.backlog.take_from(&mut self.inbox.lock());
        self.backlog.hold(sample);
    }

    /// Returns the oldest sample that has its kernels.
    pub fn next_sample(&mut self) -> Option<Sample> {
        if self.is_running { self.backlog.next_ready() } else { self.backlog.next() }
    }

    /// Waits a moment for the kernels up to now, and stops holding samples back.
    pub fn settle(&mut self) {
        let now_ns = monotonic_ns();
        let deadline = Instant::now() + LONGEST_SETTLING;
        self.inbox.accept_waiting(&self.listener, &self.procfs);
        let has_all = || {
            let inbox = self.inbox.lock();
            inbox.tracees.values().all(|one| one.ended_ns.is_some() || one.sent_until_ns >= now_ns)
        };
        while !has_all() && Instant::now() < deadline {
            std::thread::sleep(SETTLING_POLL);
        }

        if !has_all() {
            self.inbox.lock().note("the last kernels are missing, since they had not ended".into());
        }
        let mut inbox = self.inbox.lock();
        if inbox.connections_ever == 0 {
            inbox.note(format!(
                "there are no kernels, since no process of the command started CUDA with {VARIABLE} \
                 set; a container does not inherit that, so run otop inside it"
            ));
        }
        self.backlog.take_from(&mut inbox);
        self.backlog.sort_in_early();
        self.is_running = false;
    }
}

impl Drop for KernelTracer {
    fn drop(&mut self) {
        self.inbox.lock().hang_up();
    }
}
