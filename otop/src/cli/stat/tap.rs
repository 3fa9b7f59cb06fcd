//! Reading a command's output on its way to where it was going.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Command;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{
    OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};

/// The rest of a longer line is passed on unread.
const LONGEST_LINE: usize = 4096;
/// More than a pipe holds. A descendant that lives on may write for ever.
const MOST_AFTER_THE_END: usize = 2 << 20;

pub struct Tap {
    /// Closing it says that the command has ended.
    running: io::PipeWriter,
    threads: Vec<JoinHandle<()>>,
    /// Each real terminal, and the one that stands in for it.
    terminals: Vec<(OwnedFd, OwnedFd)>,
}

impl Tap {
    pub fn new(
        command: &mut Command,
        on_line: impl Fn(&str) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (ended, running) = io::pipe()?;
        let mut tap = Self { running, threads: Vec::new(), terminals: Vec::new() };
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let identity =
            |stream: BorrowedFd| rustix::fs::fstat(stream).map(|file| (file.st_dev, file.st_ino));
        let out = tap.intercept(stdout.as_fd(), ended.try_clone()?, on_line.clone())?;
        // One stream for both keeps their order.
        let err = match identity(stdout.as_fd()) == identity(stderr.as_fd()) {
            true => out.try_clone()?,
            false => tap.intercept(stderr.as_fd(), ended, on_line)?,
        };
        command.stdout(out).stderr(err);
        Ok(tap)
    }

    /// Returns the command's end: a terminal for a terminal, so that it keeps its colours and lines.
    fn intercept(
        &mut self,
        real: BorrowedFd,
        ended: io::PipeReader,
        on_line: impl Fn(&str) + Send + 'static,
    ) -> io::Result<OwnedFd> {
        let (source, theirs) = match real.is_terminal().then(|| terminal_like(real).ok()).flatten()
        {
            Some((source, theirs)) => {
                self.terminals.push((real.try_clone_to_owned()?, theirs.try_clone()?));
                (source, theirs)
            }
            None => io::pipe().map(|(source, theirs)| (source.into(), theirs.into()))?,
        };
        let sink = File::from(real.try_clone_to_owned()?);
        self.threads
            .push(std::thread::spawn(move || _ = copy(source.into(), sink, &ended, on_line)));
        Ok(theirs)
    }

    pub fn resize(&self) {
        for (real, theirs) in &self.terminals {
            let _ = tcgetwinsize(real).and_then(|size| tcsetwinsize(theirs, size));
        }
    }

    /// Passes on what the command left behind.
    pub fn close(self) {
        drop(self.running);
        self.threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

fn terminal_like(real: BorrowedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let source = openpt(flags)?;
    unlockpt(&source)?;
    let theirs = ioctl_tiocgptpeer(&source, flags)?;
    let mut modes = tcgetattr(real)?;
    // The real terminal will do that.
    modes.output_modes.remove(OutputModes::OPOST);
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    tcsetwinsize(&theirs, tcgetwinsize(real)?)?;
    Ok((source, theirs))
}

/// Ends when the sink fails, so that the command meets a closed pipe as it would have.
fn copy(
    mut source: File,
    mut sink: File,
    ended: &io::PipeReader,
    on_line: impl Fn(&str),
) -> io::Result<()> {
    let (mut buffer, mut line, mut left) = (vec![0; 64 << 10], Vec::new(), MOST_AFTER_THE_END);
    loop {
        let mut waits = [PollFd::new(&source, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut waits, None))?;
        let [has_more, is_over] = waits.map(|wait| !wait.revents().is_empty());
        let count = if has_more && left > 0 { source.read(&mut buffer).unwrap_or(0) } else { 0 };
        if count == 0 {
            on_line(&String::from_utf8_lossy(&line));
            return Ok(());
        }
        left = left.saturating_sub(if is_over { count } else { 0 });
        // A progress bar ends its lines with a carriage return.
        for piece in buffer[..count].split_inclusive(|byte| b"\n\r".contains(byte)) {
            line.extend(piece.iter().take(LONGEST_LINE - line.len()));
            if piece.ends_with(b"\n") || piece.ends_with(b"\r") {
                on_line(String::from_utf8_lossy(&line).trim_end());
                line.clear();
            }
        }
        sink.write_all(&buffer[..count])?;
    }
}
