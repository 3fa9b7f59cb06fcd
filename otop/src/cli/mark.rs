//! `otop mark` sends a note to every running recording. The recorder's end is here too.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

use crate::sample::Mark;
use crate::source::monotonic_ns;

/// Each recorder listens on the first free one of this many socket names.
const SLOTS: u32 = 16;
const LONGEST_MARK: usize = 1024;
/// How many marks may wait for the recorder's next sample.
const BACKLOG: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// A recorder's reply when it has taken a mark.
const TAKEN: &[u8] = b"ok";

#[derive(clap::Args)]
pub struct Args {
    /// What happened
    #[arg(required = true)]
    text: Vec<String>,
}

/// An abstract name has no file, so a recorder that crashes leaves nothing behind.
fn address(slot: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("otop-mark-{slot}"))
}

pub fn run(args: &Args) -> Result<()> {
    let text = args.text.join(" ");
    ensure!(text.len() <= LONGEST_MARK, "a mark may have {LONGEST_MARK} bytes: shorten it");
    let mut recorders = Vec::new();
    for slot in 0..SLOTS {
        if let Ok(recorder) = UnixStream::connect_addr(&address(slot)?) {
            recorders.push(recorder);
        }
    }
    ensure!(!recorders.is_empty(), "no recording is running: start one with `otop record`");
    let mut was_taken = false;
    for recorder in &recorders {
        was_taken |= send(recorder, &text).unwrap_or(false);
    }
    ensure!(was_taken, "the recording is another user's: use sudo, or start it with --marks-from");
    Ok(())
}

/// Returns whether the recorder took the mark.
fn send(mut recorder: &UnixStream, text: &str) -> io::Result<bool> {
    // Anyone can take a socket name, so a user tells only root's recorders and their own.
    let their_uid = socket_peercred(recorder)?.uid;
    let own_uid = geteuid();
    if !(their_uid.is_root() || their_uid == own_uid || own_uid.is_root()) {
        return Ok(false);
    }
    recorder.set_read_timeout(Some(READ_TIMEOUT))?;
    recorder.write_all(text.as_bytes())?;
    recorder.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    recorder.take(TAKEN.len() as u64).read_to_end(&mut reply)?;
    Ok(reply == TAKEN)
}

/// The marks that a recorder has been sent.
pub struct Inbox {
    incoming: Receiver<Mark>,
    /// These came after the latest sample ended, and so belong to the next one.
    waiting: Vec<Mark>,
}

impl Inbox {
    /// Listens on a thread of its own, so that a mark's time does not depend on what
    /// the recorder is doing.
    pub fn open(allowed_uids: Vec<u32>) -> io::Result<Self> {
        let listener = bind_free_slot()?;
        let (marks, incoming) = sync_channel(BACKLOG);
        std::thread::Builder::new().spawn(move || {
            for connection in listener.incoming().flatten() {
                // A sender that fails learns of it from the missing reply.
                let _ = receive(&connection, &allowed_uids, &marks);
            }
        })?;
        Ok(Self { incoming, waiting: Vec::new() })
    }

    pub fn take_before(&mut self, time_ns: u64) -> Vec<Mark> {
        self.waiting.extend(self.incoming.try_iter());
        self.waiting.extract_if(.., |mark| mark.monotonic_ns < time_ns).collect()
    }
}

fn bind_free_slot() -> io::Result<UnixListener> {
    for slot in 0..SLOTS {
        if let Ok(listener) = UnixListener::bind_addr(&address(slot)?) {
            return Ok(listener);
        }
    }
    Err(io::Error::other("too many recordings are running"))
}

fn receive(
    mut connection: &UnixStream,
    allowed_uids: &[u32],
    marks: &SyncSender<Mark>,
) -> io::Result<()> {
    let monotonic_ns = monotonic_ns();
    if !allowed_uids.contains(&socket_peercred(connection)?.uid.as_raw()) {
        return Ok(());
    }
    connection.set_read_timeout(Some(READ_TIMEOUT))?;
    let mut text = Vec::new();
    connection.take(LONGEST_MARK as u64).read_to_end(&mut text)?;
    let mark = Mark { monotonic_ns, text: String::from_utf8_lossy(&text).into() };
    marks.send(mark).map_err(io::Error::other)?;
    connection.write_all(TAKEN)
}
