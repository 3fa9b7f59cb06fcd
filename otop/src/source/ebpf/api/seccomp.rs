//! Finds out whether a return probe can kill a process that runs under seccomp.
//!
//! On x86-64, newer kernels make the probed process call `uretprobe`, a system call, when the
//! probed function returns. The process's seccomp filter may forbid that call. Still newer kernels
//! let the call past every filter. So otop tests the kernel with a filter of its own.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::source::ebpf::kallsyms;

/// The number of the `uretprobe` system call on x86-64.
const NR_URETPROBE: u32 = 335;
/// The error with which the test's filter refuses a call. The call itself never gives it.
const REFUSED: i32 = libc::EDOM;

/// The exit codes of the child that makes the test. They say whether the call got past the filter.
const EXIT_PASSED: i32 = 0;
const EXIT_NOT_PASSED: i32 = 1;

pub fn return_probes_are_safe() -> bool {
    !cfg!(target_arch = "x86_64")
        || kallsyms::lacks("__x64_sys_uretprobe")
        || passes_filters(NR_URETPROBE)
}

/// Whether a system call reaches the kernel in spite of a filter that refuses it. A filter cannot
/// be removed, so this is tried in a child process.
fn passes_filters(call: u32) -> bool {
    let mut filter = filter_that_refuses(call);
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the child makes only system calls, on its own copy of the memory, and never returns.
    match unsafe { libc::fork() } {
        0 => call_under_filter_and_exit(call, &program),
        child if child > 0 => exit_code(child) == Some(EXIT_PASSED),
        _ => false,
    }
}

fn filter_that_refuses(call: u32) -> [sock_filter; 4] {
    let call_number_offset = std::mem::offset_of!(libc::seccomp_data, nr) as u32;
    let statement = |code: u32, k: u32| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    [
        statement(BPF_LD | BPF_W | BPF_ABS, call_number_offset),
        // Any other call jumps over the next statement.
        sock_filter { jf: 1, ..statement(BPF_JMP | BPF_JEQ | BPF_K, call) },
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | REFUSED as u32),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW),
    ]
}

/// This runs in the child of a process that has threads, so it must not allocate or take a lock.
fn call_under_filter_and_exit(call: u32, program: &sock_fprog) -> ! {
    let program = std::ptr::from_ref(program);
    // SAFETY: `program` points at a live filter, and the signal's handler only exits.
    unsafe {
        // Outside a probe, the kernel answers the uretprobe call with SIGILL.
        libc::signal(libc::SIGILL, exit_as_passed as *const () as libc::sighandler_t);
        let is_filtered = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, program) == 0;
        if !is_filtered {
            libc::_exit(EXIT_NOT_PASSED);
        }
        let was_refused = libc::syscall(call.into()) == -1 && *libc::__errno_location() == REFUSED;
        libc::_exit(if was_refused { EXIT_NOT_PASSED } else { EXIT_PASSED })
    }
}

extern "C" fn exit_as_passed(_signal: libc::c_int) {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(EXIT_PASSED) }
}

/// Waits for a child. `None` if that fails, or if a signal ended the child.
fn exit_code(child: libc::pid_t) -> Option<i32> {
    let child = Pid::from_raw(child)?;
    let waited = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok()?;
    let (_, status) = waited?;
    status.exit_status()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_the_kernel_does_not_exempt_is_found_out() {
        assert!(!passes_filters(libc::SYS_getppid as u32));
    }
}
