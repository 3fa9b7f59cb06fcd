//! `otop mark`: a note for every running recording, and the recorder's end of it.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use crate::sample::Mark;
use crate::source::monotonic_ns;
use anyhow::{Result, ensure};
use tokio::sync::mpsc::Sender;

/// Each recorder takes the first free one. The names have no file, so none is left behind.
const SLOTS: u32 = 16;
const LONGEST_MARK: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(5);
const TAKEN: &[u8] = b"ok";

#[derive(clap::Args)]
pub struct Args {
    /// What happened
    #[arg(required = true)]
    text: Vec<String>,
}

fn address(slot: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("otop-mark-{slot}"))
}

pub fn run(args: &Args) -> Result<()> {
    let text = args.text.join(" ");
    ensure!(text.len() <= LONGEST_MARK, "a mark may have {LONGEST_MARK} bytes: shorten it");
    let recorders: Vec<_> =
        (0..SLOTS).filter_map(|slot| UnixStream::connect_addr(&address(slot).ok()?).ok()).collect();
    ensure!(!recorders.is_empty(), "no recording is running: start one with `otop record`");
    let taken = recorders
        .iter()
        .filter(|recorder| send(recorder, &text).is_ok_and(|reply| reply == TAKEN))
        .count();
    ensure!(taken > 0, "the recording is another user's: use sudo, or start it with --marks-from");
    Ok(())
}

fn send(mut recorder: &UnixStream, text: &str) -> io::Result<Vec<u8>> {
    // Anyone can take a name, so only root's and this user's recorders are told.
    let (theirs, own) =
        (rustix::net::sockopt::socket_peercred(recorder)?.uid, rustix::process::geteuid());
    let mut reply = Vec::new();
    if theirs.is_root() || theirs == own || own.is_root() {
        recorder.set_read_timeout(Some(PATIENCE))?;
        recorder.write_all(text.as_bytes())?;
        recorder.shutdown(std::net::Shutdown::Write)?;
        recorder.take(TAKEN.len() as u64).read_to_end(&mut reply)?;
    }
    Ok(reply)
}

/// Passes on the marks of some users, from a thread of its own so that their
/// times do not depend on what the recorder is doing.
pub fn listen(users: Vec<u32>, marks: Sender<Mark>) -> io::Result<()> {
    let listener = (0..SLOTS).find_map(|slot| UnixListener::bind_addr(&address(slot).ok()?).ok());
    let listener = listener.ok_or_else(|| io::Error::other("too many recordings are running"))?;
    std::thread::Builder::new().spawn(move || {
        for sender in listener.incoming().flatten() {
            let _ = receive(&sender, &users, &marks);
        }
    })?;
    Ok(())
}

fn receive(mut sender: &UnixStream, users: &[u32], marks: &Sender<Mark>) -> io::Result<()> {
    let (monotonic_ns, mut text) = (monotonic_ns(), Vec::new());
    if users.contains(&rustix::net::sockopt::socket_peercred(sender)?.uid.as_raw()) {
        sender.set_read_timeout(Some(PATIENCE))?;
        sender.take(LONGEST_MARK as u64).read_to_end(&mut text)?;
        let mark = Mark { monotonic_ns, text: String::from_utf8_lossy(&text).into() };
        marks.blocking_send(mark).map_err(io::Error::other)?;
        sender.write_all(TAKEN)?;
    }
    Ok(())
}
