//! Reading a command's output on its way to stdout and stderr, without changing it.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Command;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::fstat;
use rustix::io::retry_on_intr;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{
    OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};

const BUFFER_BYTES: usize = 64 << 10;
/// The rest of a longer line is passed on, but not searched.
const LONGEST_LINE: usize = 4096;
/// How much is still passed on after the command has ended. It is more than a pipe holds.
/// There must be a limit, because a descendant that lives on may write for ever.
const MOST_AFTER_THE_END: usize = 2 << 20;

pub struct Tap {
    /// Closing this pipe tells the threads that the command has ended.
    end_notice: PipeWriter,
    threads: Vec<JoinHandle<()>>,
    terminals: Vec<TerminalPair>,
}

struct TerminalPair {
    real: OwnedFd,
    /// This is the pseudo-terminal that the command writes to.
    stand_in: OwnedFd,
}

/// A pipe or a pseudo-terminal from the command to otop.
struct Channel {
    otops_end: OwnedFd,
    commands_end: OwnedFd,
}

impl Tap {
    /// Redirects the command's output, so that `on_line` sees each line of it.
    pub fn attach(
        command: &mut Command,
        on_line: impl Fn(&str) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (ended, end_notice) = io::pipe()?;
        let mut tap = Self { end_notice, threads: Vec::new(), terminals: Vec::new() };
        let stdout = io::stdout();
        let stderr = io::stderr();
        let new_stdout = tap.intercept(stdout.as_fd(), ended.try_clone()?, on_line.clone())?;
        let new_stderr = if is_same_file(stdout.as_fd(), stderr.as_fd()) {
            // One channel for both keeps their lines in order.
            new_stdout.try_clone()?
        } else {
            tap.intercept(stderr.as_fd(), ended, on_line)?
        };
        command.stdout(new_stdout).stderr(new_stderr);
        Ok(tap)
    }

    /// Starts a thread that copies to `real`, and returns what the command should write to.
    fn intercept(
        &mut self,
        real: BorrowedFd,
        ended: PipeReader,
        on_line: impl Fn(&str) + Send + 'static,
    ) -> io::Result<OwnedFd> {
        let channel = self.open_channel(real)?;
        let source = File::from(channel.otops_end);
        let sink = File::from(real.try_clone_to_owned()?);
        self.threads.push(thread::spawn(move || {
            // If the sink fails, the command meets a closed pipe, as it would without otop.
            let _ = copy(source, sink, &ended, on_line);
        }));
        Ok(channel.commands_end)
    }

    /// A terminal is replaced by a terminal, so that the command keeps its colours
    /// and flushes each line.
    fn open_channel(&mut self, real: BorrowedFd) -> io::Result<Channel> {
        if real.is_terminal()
            && let Ok(channel) = terminal_like(real)
        {
            let stand_in = channel.commands_end.try_clone()?;
            self.terminals.push(TerminalPair { real: real.try_clone_to_owned()?, stand_in });
            return Ok(channel);
        }
        let (reader, writer) = io::pipe()?;
        Ok(Channel { otops_end: reader.into(), commands_end: writer.into() })
    }

    /// Gives the command's terminals the size of the real ones.
    pub fn resize(&self) {
        for pair in &self.terminals {
            if let Ok(size) = tcgetwinsize(&pair.real) {
                let _ = tcsetwinsize(&pair.stand_in, size);
            }
        }
    }

    /// Waits until the command's last output has been passed on.
    pub fn close(self) {
        drop(self.end_notice);
        for thread in self.threads {
            let _ = thread.join();
        }
    }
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

fn copy(
    mut source: File,
    mut sink: File,
    ended: &PipeReader,
    on_line: impl Fn(&str),
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut line = Vec::new();
    let mut bytes_after_the_end = 0;
    while bytes_after_the_end < MOST_AFTER_THE_END {
        let mut polled = [PollFd::new(&source, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        retry_on_intr(|| poll(&mut polled, None))?;
        let [has_output, has_ended] = polled.map(|fd| !fd.revents().is_empty());
        if !has_output {
            break;
        }
        // A terminal reports its end as an error, and a pipe as zero bytes.
        let count = source.read(&mut buffer).unwrap_or(0);
        if count == 0 {
            break;
        }
        if has_ended {
            bytes_after_the_end += count;
        }
        split_lines(&buffer[..count], &mut line, &on_line);
        sink.write_all(&buffer[..count])?;
    }
    on_line(&String::from_utf8_lossy(&line));
    Ok(())
}

/// `line` carries an unfinished line from one call to the next.
fn split_lines(bytes: &[u8], line: &mut Vec<u8>, on_line: impl Fn(&str)) {
    // A progress bar ends its lines with a carriage return.
    let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
    for piece in bytes.split_inclusive(ends_line) {
        line.extend(piece.iter().take(LONGEST_LINE - line.len()));
        if piece.last().is_some_and(ends_line) {
            on_line(String::from_utf8_lossy(line).trim_end());
            line.clear();
        }
    }
}
