//! The work of a tap's thread: passing one stream on, and splitting it into lines.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};

use crate::cli::say;
use crate::cli::stat::patterns::split_lines;

const BUFFER_BYTES: usize = 64 << 10;
/// How much is still searched after the command has ended. It is more than a pipe holds.
/// There must be a limit, because a descendant that lives on may write for ever.
const MOST_AFTER_THE_END: usize = 2 << 20;
/// A pipe cannot tell the command that a disk is full. Closing it would kill a command that could
/// have gone on, and never closing it would keep `yes` running for ever. So it is closed when this
/// much has been lost in a row.
const MOST_LOST_IN_A_ROW: usize = 1 << 20;

pub struct Stream {
    /// otop's end of the pipe or pseudo-terminal that the command writes to.
    pub source: Arc<File>,
    /// Where the command would write without otop.
    pub sink: File,
}

#[derive(Default)]
pub struct Outcome {
    pub has_lost_output: bool,
    /// The stream, if a process that the command left behind can still write to it.
    pub still_open: Option<Stream>,
}

/// Copies until the stream ends, or until `ended` is closed and the stream has run dry. Whenever
/// this drops the stream early, the command meets a closed pipe.
pub fn copy(mut stream: Stream, ended: &PipeReader, on_line: impl Fn(&str)) -> Outcome {
    let mut outcome = Outcome::default();
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut line = Vec::new();
    let mut bytes_after_the_end = 0;
    let mut lost_in_a_row = 0;
    while lost_in_a_row < MOST_LOST_IN_A_ROW
        && let Ok(ready) = wait_for_news(&stream, ended)
    {
        if !ready.has_output && ready.reader_is_gone {
            break;
        }
        if !ready.has_output || bytes_after_the_end >= MOST_AFTER_THE_END {
            outcome.still_open = Some(stream);
            break;
        }
        // A terminal reports its end as an error, and a pipe as zero bytes.
        let count = stream.source.read(&mut buffer).unwrap_or(0);
        if count == 0 {
            break;
        }
        if ready.has_ended {
            bytes_after_the_end += count;
        }
        split_lines(&buffer[..count], &mut line, &on_line);
        let Err(error) = write_all(&stream.sink, &buffer[..count]) else {
            lost_in_a_row = 0;
            continue;
        };
        if ready.reader_is_gone || error.kind() == ErrorKind::BrokenPipe {
            break;
        }
        if !outcome.has_lost_output {
            say(&format!("cannot write the command's output: {error}"));
            outcome.has_lost_output = true;
        }
        // Without otop, a file that is over its limit would end the command too.
        if Errno::from_io_error(&error) == Some(Errno::FBIG) {
            break;
        }
        lost_in_a_row += count;
    }
    on_line(&String::from_utf8_lossy(&line));
    outcome
}

struct Ready {
    /// This is also true at the end of the stream.
    has_output: bool,
    reader_is_gone: bool,
    has_ended: bool,
}

fn wait_for_news(stream: &Stream, ended: &PipeReader) -> io::Result<Ready> {
    let mut polled = [
        PollFd::new(&stream.source, PollFlags::IN),
        // A pipe without a reader and a terminal that has hung up are reported unasked.
        PollFd::new(&stream.sink, PollFlags::empty()),
        PollFd::new(ended, PollFlags::IN),
    ];
    retry_on_intr(|| poll(&mut polled, None))?;
    let [has_output, reader_is_gone, has_ended] = polled.map(|fd| !fd.revents().is_empty());
    Ok(Ready { has_output, reader_is_gone, has_ended })
}

/// This also waits for a sink that another program has made non-blocking.
fn write_all(mut sink: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                retry_on_intr(|| poll(&mut [PollFd::new(sink, PollFlags::OUT)], None))?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
