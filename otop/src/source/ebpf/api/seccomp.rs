//! Whether a return probe can kill a process that runs under seccomp.
//!
//! On x86-64, newer kernels end such a probe with a system call, which the
//! process's filter may forbid. Still newer ones let that call past every filter.

use rustix::process::{Pid, WaitOptions, waitpid};

use super::super::offsets::addresses;

const URETPROBE: u32 = 335;

pub fn return_probes_are_safe() -> bool {
    !cfg!(target_arch = "x86_64")
        || addresses(["__x64_sys_uretprobe"]) == [None]
        || passes_filters(URETPROBE)
}

extern "C" fn reached_the_kernel(_: libc::c_int) {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}

/// Makes the call in a child whose filter refuses it. Outside a probe, the kernel answers it with SIGILL.
fn passes_filters(call: u32) -> bool {
    let step = |code: u32, skip_if_not: u8, k: u32| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_not,
        k,
    };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EDOM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the child makes only system calls, on its own copy of the memory, and never returns.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::signal(libc::SIGILL, reached_the_kernel as *const () as libc::sighandler_t);
            let passed = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
                && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
                    == 0
                && (libc::syscall(call.into()) != -1 || *libc::__errno_location() != libc::EDOM);
            libc::_exit((!passed).into());
        }
        child
    };
    let status = Pid::from_raw(child.max(0)).and_then(|child| {
        rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok()?
    });
    status.is_some_and(|(_, status)| status.exit_status() == Some(0))
}

#[test]
fn a_call_that_the_kernel_does_not_exempt_is_found_out() {
    assert!(!passes_filters(libc::SYS_getppid as u32));
}
