//! Waiting for any of several signals.
//!
//! tokio's listeners do not tell who sent a signal or when, and passing signals on to a command
//! needs both. So the handler here writes that to a pipe.

use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem, ptr};

use bytemuck::{Pod, Zeroable};
use libc::{c_int, c_void, siginfo_t, sigset_t};
use rustix::io::ioctl_fionbio;
use rustix::process::Signal;
use tokio::net::unix::pipe;

use crate::source::monotonic_ns;

/// The descriptor that the handler writes to.
static NOTICE_PIPE: AtomicI32 = AtomicI32::new(-1);

/// Once this exists, its signals no longer end the process, and each is kept until it is read.
/// A process can have only one.
pub struct Signals {
    notices: pipe::Receiver,
}

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    pub sender: Sender,
    pub time_ns: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    AnotherProcess,
    /// A terminal, a timer or a limit.
    Kernel,
    /// A write of otop's own raised it.
    Otop,
}

/// What the handler writes for each signal.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    time_ns: u64,
    signal: c_int,
    code: c_int,
    sender_pid: i64,
}

impl Signals {
    pub fn listen(wanted: &[Signal]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&writer, true)?;
        // Both ends stay open for good, because the handler outlives this object.
        mem::forget(reader.try_clone()?);
        NOTICE_PIPE.store(writer.into_raw_fd(), Ordering::SeqCst);
        for &signal in wanted {
            catch(signal);
        }
        // otop inherits the set of blocked signals from whatever started it. With SIGCHLD in that
        // set, it would never learn that its command has ended.
        change_mask(libc::SIG_UNBLOCK, &set_of(wanted));
        Ok(Self { notices: pipe::Receiver::from_owned_fd(reader.into())? })
    }

    /// Returns the signals in the order in which they came.
    pub async fn next(&mut self) -> Received {
        let mut notice = Notice::default();
        loop {
            // The writing end is never closed, so a read fails only while the pipe is empty.
            let _ = self.notices.readable().await;
            if self.notices.try_read(bytemuck::bytes_of_mut(&mut notice)).is_ok() {
                return notice.received();
            }
        }
    }
}

impl Notice {
    fn received(self) -> Received {
        // The codes with which a process sends a signal are all 0 or less.
        let sender = if self.code > libc::SI_USER {
            Sender::Kernel
        } else if self.sender_pid == i64::from(std::process::id()) {
            Sender::Otop
        } else {
            Sender::AnotherProcess
        };
        // SAFETY: the handler is installed only for signals that came as a `Signal`.
        let signal = unsafe { Signal::from_raw_unchecked(self.signal) };
        Received { signal, sender, time_ns: self.time_ns }
    }
}

fn catch(signal: Signal) {
    // SAFETY: zeros are a valid action, and the handler does only what a handler may do.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = write_notice as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        // One handler must not overtake another, or a stop could be read after its SIGCONT.
        action.sa_mask = full_set();
        libc::sigaction(signal.as_raw(), &raw const action, ptr::null_mut());
    }
}

extern "C" fn write_notice(signal: c_int, info: *mut siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`. Reading the clock and writing are safe in a
    // handler, and the interrupted code gets its errno back.
    unsafe {
        let errno = *libc::__errno_location();
        let notice = Notice {
            time_ns: monotonic_ns(),
            signal,
            code: (*info).si_code,
            sender_pid: (*info).si_pid().into(),
        };
        let pipe = NOTICE_PIPE.load(Ordering::SeqCst);
        libc::write(pipe, (&raw const notice).cast(), size_of::<Notice>());
        *libc::__errno_location() = errno;
    }
}

/// Lets a signal end or stop otop again, as it does when nothing listens for it.
pub fn restore_default(signal: Signal) {
    // SAFETY: this function has no preconditions.
    unsafe { libc::signal(signal.as_raw(), libc::SIG_DFL) };
}

/// Lets a signal end or stop otop now. After a stop, this returns when otop is continued.
pub fn succumb_to(signal: Signal) {
    restore_default(signal);
    // SAFETY: this function has no preconditions.
    unsafe { libc::raise(signal.as_raw()) };
    catch(signal);
}

/// Does some work with every signal blocked in this thread, and so in a process that it forks.
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_SETMASK, &full_set());
    let result = work();
    change_mask(libc::SIG_SETMASK, &before);
    result
}

/// Changes the calling thread's set of blocked signals, and returns the set from before.
pub fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut before = set_of(&[]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(how, set, &raw mut before) };
    before
}

pub fn set_of(signals: &[Signal]) -> sigset_t {
    // SAFETY: zeros are the empty set.
    let mut set: sigset_t = unsafe { mem::zeroed() };
    for signal in signals {
        // SAFETY: the set is valid.
        unsafe { libc::sigaddset(&raw mut set, signal.as_raw()) };
    }
    set
}

fn full_set() -> sigset_t {
    let mut set = set_of(&[]);
    // SAFETY: the set is valid.
    unsafe { libc::sigfillset(&raw mut set) };
    set
}
