//! What the tracer tells the user about itself: which probes work, and what is missing without
//! the others.

use super::Tracer;
use crate::source::{Check, Status};

impl Tracer {
    pub fn checks(&self) -> Vec<Check> {
        let mut checks = vec![Check::working("ebpf", "the kernel program is loaded")];
        checks.extend(self.probes.checks().cloned());
        checks.extend(self.frames_check());
        checks.extend(self.second_scheduler_check());
        checks.extend(self.api_check());
        checks
    }

    /// The most important failure, for places that have room for only one. A failure of `--cuda`
    /// comes first, because the user asked for that option.
    pub fn first_failure(&self) -> Option<Check> {
        if let Some(check) = self.api_check()
            && check.status == Status::Failed
        {
            return Some(check);
        }
        if let Some(check) = self.probes.first_complaint() {
            return Some(check.clone());
        }
        self.second_scheduler_check()
    }

    /// Sums up the probes on frames. There is no such check unless frames were asked for.
    fn frames_check(&self) -> Option<Check> {
        if !self.wants_frames {
            return None;
        }
        let check = if self.probes.see_frames() {
            Check::working("frames", "each screen's frames, and why one is dropped")
        } else if self.has_screen {
            Check::failed("frames", "a screen is on, but its probes do not work: see their checks")
        } else {
            Check::off("frames", "no screen is on, other than a server's console")
        };
        Some(check)
    }

    /// A failure if two GPU schedulers are loaded. `schedulers.rs` explains why that matters.
    fn second_scheduler_check(&self) -> Option<Check> {
        let detail = if self.coverage.without_amdgpu {
            "amdgpu's jobs are not traced, because AMD's DKMS driver has a scheduler of its own \
             and the probes reach only one; its engine time comes from fdinfo, without waits. \
             Unload the other GPU driver, or load it before amdgpu, and start otop again"
        } else if self.coverage.only_amdgpu {
            "only amdgpu's jobs are traced, because AMD's DKMS driver has a scheduler of its own \
             and the probes reach only one; other GPUs' engine time comes from fdinfo"
        } else {
            return None;
        };
        Some(Check::failed("second-scheduler", detail))
    }

    fn api_check(&self) -> Option<Check> {
        match self.api.as_ref()? {
            Ok(api) => Some(api.check()),
            Err(cause) => {
                Some(Check::failed("cuda", format!("cannot count CUDA's calls: {cause}")))
            }
        }
    }
}

/// The check for a failure that leaves otop without eBPF altogether.
pub fn failure(cause: String) -> Check {
    let lost = "without it, short-lived processes, job counts and waits are missing";
    Check::failed("ebpf", format!("{cause}; {lost}"))
}
