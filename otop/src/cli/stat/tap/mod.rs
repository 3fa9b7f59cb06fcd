//! Reading a command's output on its way to stdout and stderr, without changing it.

mod copy;

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::process::Command;
use std::sync::{Arc, Weak};
use std::thread;

use copy::{Outcome, Stream, copy};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{
    OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::cli::child::{inherited, leave_relay};
use crate::cli::say;
use crate::rights;

pub struct Tap {
    /// Whether a stream was left alone, because nothing can be written to it.
    pub skips_a_stream: bool,
    /// Closing this pipe tells the threads that the command has ended.
    end_notice: PipeWriter,
    outcomes: UnboundedReceiver<Outcome>,
    terminals: Vec<TerminalPair>,
}

struct TerminalPair {
    real: OwnedFd,
    /// This is otop's end of the pseudo-terminal that the command writes to. Its thread owns it, so
    /// that it is closed when the real terminal hangs up.
    stand_in: Weak<File>,
}

/// A pipe or a pseudo-terminal from the command to otop.
struct Channel {
    otops_end: OwnedFd,
    commands_end: OwnedFd,
}

/// Starts the threads of a tap.
struct Builder<F> {
    on_line: F,
    ended: PipeReader,
    outcomes: UnboundedSender<Outcome>,
    terminals: Vec<TerminalPair>,
}

impl Tap {
    /// Redirects the command's output, so that `on_line` sees each line of it.
    ///
    /// The command keeps a stream that takes no writes, so that it gets the error itself.
    pub fn attach(
        command: &mut Command,
        on_line: impl Fn(&str) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (ended, end_notice) = io::pipe()?;
        let (sender, outcomes) = unbounded_channel();
        let mut builder = Builder { on_line, ended, outcomes: sender, terminals: Vec::new() };
        let stdout = io::stdout();
        let stderr = io::stderr();
        let taps_stdout = takes_writes(stdout.as_fd());
        let taps_stderr = takes_writes(stderr.as_fd());
        if taps_stdout && taps_stderr && is_same_file(stdout.as_fd(), stderr.as_fd()) {
            // One channel for both keeps their lines in order.
            let both = builder.intercept(stdout.as_fd())?;
            command.stdout(both.try_clone()?).stderr(both);
        } else {
            if taps_stdout {
                command.stdout(builder.intercept(stdout.as_fd())?);
            }
            if taps_stderr {
                command.stderr(builder.intercept(stderr.as_fd())?);
            }
        }
        let skips_a_stream = !taps_stdout || !taps_stderr;
        Ok(Self { skips_a_stream, end_notice, outcomes, terminals: builder.terminals })
    }

    /// Gives the command's terminals the size of the real ones. Returns whether it has any.
    pub fn resize(&self) -> bool {
        for pair in &self.terminals {
            if let Ok(size) = tcgetwinsize(&pair.real)
                && let Some(stand_in) = pair.stand_in.upgrade()
            {
                let _ = tcsetwinsize(stand_in, size);
            }
        }
        !self.terminals.is_empty()
    }

    /// Waits until the command's last output has been passed on, and returns whether any was lost.
    pub async fn close(mut self) -> bool {
        drop(self.end_notice);
        let mut has_lost_output = false;
        while let Some(outcome) = self.outcomes.recv().await {
            has_lost_output |= outcome.has_lost_output;
            if let Some(Stream { source, sink }) = outcome.still_open
                && let Err(error) = source.try_clone().and_then(|source| leave_relay(source, sink))
            {
                say(&format!(
                    "what the command left running loses its output, because cat cannot run: \
                     {error}; use --no-phases"
                ));
            }
        }
        has_lost_output
    }
}

impl<F: Fn(&str) + Clone + Send + 'static> Builder<F> {
    /// Starts a thread that copies to `real`, and returns what the command should write to.
    fn intercept(&mut self, real: BorrowedFd) -> io::Result<OwnedFd> {
        let channel = open_channel(real)?;
        // Only its owner may open the channel again, which is what writing to /dev/stderr does.
        if let Some(user) = rights::sudo_user() {
            let _ = fchown(&channel.commands_end, Some(user.uid.as_raw()), None);
        }
        let source = Arc::new(File::from(channel.otops_end));
        if channel.commands_end.is_terminal() {
            let stand_in = Arc::downgrade(&source);
            self.terminals.push(TerminalPair { real: real.try_clone_to_owned()?, stand_in });
        }
        let stream = Stream { source, sink: File::from(real.try_clone_to_owned()?) };
        let ended = self.ended.try_clone()?;
        let on_line = self.on_line.clone();
        let outcomes = self.outcomes.clone();
        thread::Builder::new().spawn(move || {
            let _ = outcomes.send(copy(stream, &ended, on_line));
        })?;
        Ok(channel.commands_end)
    }
}

/// A terminal is replaced by a terminal, so that the command keeps its colours and flushes each
/// line.
fn open_channel(real: BorrowedFd) -> io::Result<Channel> {
    if real.is_terminal()
        && let Ok(channel) = terminal_like(real)
    {
        return Ok(channel);
    }
    let (reader, writer) = io::pipe()?;
    Ok(Channel { otops_end: reader.into(), commands_end: writer.into() })
}

/// This is false for a stream that is closed, is open only for reading, has lost its reader, or is
/// a device such as /dev/full.
fn takes_writes(stream: BorrowedFd) -> bool {
    let is_writable =
        fcntl_getfl(stream).is_ok_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR));
    if !is_writable || inherited().was_closed(stream.as_raw_fd()) {
        return false;
    }
    let mut polled = [PollFd::new(&stream, PollFlags::empty())];
    if poll(&mut polled, Some(&Timespec::default())).is_ok_and(|count| count > 0) {
        return false;
    }
    let is_device = fstat(stream)
        .is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::CharacterDevice);
    // Even an empty write would send a packet to a socket, or stop otop at a terminal.
    !is_device || stream.is_terminal() || rustix::io::write(stream, &[]).is_ok()
}

fn is_same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |stream| fstat(stream).map(|file| (file.st_dev, file.st_ino));
    identity(one) == identity(other)
}

fn terminal_like(real: BorrowedFd) -> io::Result<Channel> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let otops_end = openpt(flags)?;
    unlockpt(&otops_end)?;
    let commands_end = ioctl_tiocgptpeer(&otops_end, flags)?;
    let mut modes = tcgetattr(real)?;
    // The real terminal adds the carriage returns, and they must not be added twice.
    modes.output_modes.remove(OutputModes::OPOST);
    tcsetattr(&commands_end, OptionalActions::Now, &modes)?;
    tcsetwinsize(&commands_end, tcgetwinsize(real)?)?;
    Ok(Channel { otops_end, commands_end })
}
