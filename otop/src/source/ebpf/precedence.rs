//! Keeps a compositor from preempting otop in the middle of a call on an eBPF map.
//!
//! During such a call the kernel skips every kprobe on that CPU, even in a task that has preempted
//! the caller. A compositor with a real-time priority would then commit a frame unseen. So while
//! frames are followed, otop has a higher priority for the moment in which it reads its maps. The
//! scheduler moves a compositor that wakes meanwhile to another CPU.

use std::io;

use rustix::process::{Resource, getrlimit};

/// Compositors ask for 1 or 2. Sound servers ask for 20 or more, and must not be delayed.
const REAL_TIME_PRIORITY: libc::c_int = 10;

#[derive(Clone, Copy)]
pub struct Precedence {
    is_wanted: bool,
}

impl Precedence {
    pub fn new(follows_frames: bool) -> Self {
        // A user who has chosen a policy keeps it. A limit on real time is enforced by a kill.
        let is_wanted = follows_frames
            && policy() == libc::SCHED_OTHER
            && getrlimit(Resource::Rttime).current.is_none();
        Self { is_wanted }
    }

    /// Runs `map_calls`, which must be brief. Without `CAP_SYS_NICE` the priority stays as it is.
    pub fn during<T>(self, map_calls: impl FnOnce() -> T) -> T {
        let is_raised = self.is_wanted && set_policy(libc::SCHED_FIFO, REAL_TIME_PRIORITY).is_ok();
        let result = map_calls();
        if is_raised && let Err(error) = set_policy(libc::SCHED_OTHER, 0) {
            log::error!("cannot give up the real-time priority: {error}");
        }
        result
    }

    /// Within [`during`](Self::during), runs something that may be slow at the usual priority.
    pub fn apart_from<T>(self, slow_work: impl FnOnce() -> T) -> T {
        let was_raised = self.is_wanted
            && policy() == libc::SCHED_FIFO
            && set_policy(libc::SCHED_OTHER, 0).is_ok();
        let result = slow_work();
        if was_raised && let Err(error) = set_policy(libc::SCHED_FIFO, REAL_TIME_PRIORITY) {
            log::error!("cannot take the real-time priority again: {error}");
        }
        result
    }
}

/// The calling thread's policy. musl has only stubs for this call and the next.
fn policy() -> libc::c_int {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) as libc::c_int }
}

/// Sets the calling thread's policy. Its nice value is kept.
fn set_policy(policy: libc::c_int, priority: libc::c_int) -> io::Result<()> {
    // SAFETY: the kernel's `sched_param` is one `int`, and `priority` is live.
    let status =
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
