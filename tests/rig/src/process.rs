//! Processes that run a closure.

use std::ffi::CString;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

pub struct Child(pub Pid);

pub fn set_name(name: &str) -> Result<()> {
    Ok(rustix::thread::set_name(&CString::new(name)?)?)
}

/// Forks, so the caller must have no other threads.
pub fn spawn(name: &str, work: impl FnOnce() -> Result<()>) -> Result<Child> {
    // SAFETY: with one thread, the child may do whatever the parent could.
    let pid = unsafe { libc::fork() };
    if pid != 0 {
        return Pid::from_raw(pid.max(0)).map(Child).context("cannot fork");
    }
    let work = std::panic::AssertUnwindSafe(|| set_name(name).and_then(|()| work()));
    let result = std::panic::catch_unwind(work);
    if let Ok(Err(error)) = &result {
        println!("    {name}: {error:#}");
    }
    std::process::exit(i32::from(!matches!(result, Ok(Ok(())))))
}

impl Child {
    pub fn pid(&self) -> u64 {
        self.0.as_raw_pid() as u64
    }

    pub fn wait(self) -> Result<()> {
        let (_, status) = waitpid(Some(self.0), WaitOptions::empty())?.context("no status")?;
        ensure!(status.exit_status() == Some(0), "process {} ended with {status:?}", self.pid());
        Ok(())
    }

    pub fn kill(self) -> Result<()> {
        kill_process(self.0, Signal::KILL)?;
        Ok(waitpid(Some(self.0), WaitOptions::empty()).map(drop)?)
    }
}

pub fn wait_all(children: impl IntoIterator<Item = Child>) -> Result<()> {
    children.into_iter().try_for_each(Child::wait)
}
