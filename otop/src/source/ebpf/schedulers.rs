//! Which of the kernel's GPU schedulers the probes reach.
//!
//! AMD's own DKMS driver brings a copy of the scheduler, whose tracepoints have the same
//! names as the kernel's. A probe names only its tracepoint, so where both are loaded it
//! reaches just one of them, and the other one's GPUs go unwatched.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::catalogue::QUEUE;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scheduler {
    #[default]
    Kernels,
    /// It serves amdgpu and nothing else.
    Amds,
}

impl Scheduler {
    pub fn module(self) -> &'static str {
        match self {
            Self::Kernels => "gpu_sched",
            Self::Amds => "amd_sched",
        }
    }

    pub fn is_loaded(self) -> bool {
        Path::new("/sys/module").join(self.module()).exists()
    }

    /// The one that a probe would reach if it were attached now.
    pub fn reachable() -> Self {
        if !Self::Amds.is_loaded() {
            return Self::Kernels;
        }
        let mut tracepoints = Vec::new();
        if let Ok(symbols) = std::fs::File::open("/proc/kallsyms") {
            let lines = BufReader::new(symbols).lines().map_while(Result::ok);
            tracepoints.extend(lines.filter(|line| line.contains(" __traceiter_drm_sched_job")));
        }
        let modules = std::fs::read_to_string("/proc/modules").unwrap_or_default();
        Self::reached(&tracepoints, &modules)
    }

    /// The probes try a tracepoint's names in order. For each name, the kernel looks into
    /// itself first, and then into its modules from the newest to the oldest.
    fn reached(symbols: &[String], modules_newest_first: &str) -> Self {
        for name in QUEUE {
            let symbol = format!("__traceiter_{name}");
            let mut owners = Vec::new();
            for line in symbols {
                let mut words = line.split_whitespace().skip(2);
                if words.next() == Some(&symbol) {
                    owners.push(words.next().map(|module| module.trim_matches(['[', ']'])));
                }
            }
            if owners.contains(&None) {
                return Self::Kernels;
            }
            let mut loaded = modules_newest_first.lines().map(|line| line.split(' ').next());
            match loaded.find(|module| owners.contains(module)).flatten() {
                Some(module) if module == Self::Amds.module() => return Self::Amds,
                Some(_) => return Self::Kernels,
                None => {}
            }
        }
        Self::Amds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached(symbols: &[&str], modules: &str) -> Scheduler {
        let line = |symbol| format!("0000000000000000 t __traceiter_drm_sched_{symbol}");
        Scheduler::reached(&Vec::from_iter(symbols.iter().map(line)), modules)
    }

    const AMD_LAST: &str = "amd_sched 61440 1 amdgpu, Live\ngpu_sched 65536 1 xe, Live\n";
    const AMD_FIRST: &str = "gpu_sched 65536 1 xe, Live\namd_sched 61440 1 amdgpu, Live\n";

    #[test]
    fn of_two_modules_with_the_same_names_the_newer_is_reached() {
        let both = ["job\t[gpu_sched]", "job\t[amd_sched]"];
        assert_eq!(reached(&both, AMD_LAST), Scheduler::Amds);
        assert_eq!(reached(&both, AMD_FIRST), Scheduler::Kernels);
    }

    #[test]
    fn the_newer_name_comes_before_the_order_of_loading() {
        let both = ["job\t[gpu_sched]", "job_queue\t[amd_sched]"];
        assert_eq!(reached(&both, AMD_FIRST), Scheduler::Amds);
    }

    #[test]
    fn a_scheduler_that_is_built_in_comes_before_any_module() {
        assert_eq!(reached(&["job", "job\t[amd_sched]"], AMD_LAST), Scheduler::Kernels);
    }
}
