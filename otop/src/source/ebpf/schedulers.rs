//! Which of the kernel's GPU schedulers the probes reach.
//!
//! AMD's own DKMS driver brings a copy of the scheduler, whose tracepoints have the same names as
//! the kernel's. A probe is attached by the tracepoint's name alone. So if both schedulers are
//! loaded, the probes reach only one of them, and the other one's GPUs go unwatched.

use std::path::Path;

use super::catalogue::JOB_QUEUED;
use super::kallsyms;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scheduler {
    /// The one that comes with the kernel, as a module or built in.
    #[default]
    InTree,
    /// The copy in AMD's DKMS driver, which serves amdgpu and nothing else.
    Dkms,
}

impl Scheduler {
    pub fn module(self) -> &'static str {
        match self {
            Self::InTree => "gpu_sched",
            Self::Dkms => "amd_sched",
        }
    }

    pub fn is_loaded(self) -> bool {
        Path::new("/sys/module").join(self.module()).exists()
    }

    /// The scheduler that a probe would reach if it were attached now.
    pub fn reachable() -> Self {
        if !Self::Dkms.is_loaded() {
            return Self::InTree;
        }
        // Each tracepoint has a function whose name is the tracepoint's with this prefix.
        let symbols = kallsyms::lines_with(" __traceiter_drm_sched_job");
        let modules = std::fs::read_to_string("/proc/modules").unwrap_or_default();
        Self::reached(&symbols, &modules)
    }

    /// Predicts which scheduler the kernel picks. otop tries the names in [`JOB_QUEUED`] in order.
    /// For each name, the kernel searches its built-in tracepoints first. It then searches the
    /// modules from the newest to the oldest, which is the order of `/proc/modules`.
    fn reached(kallsyms_lines: &[String], proc_modules: &str) -> Self {
        for tracepoint in JOB_QUEUED {
            let places = places_of(&format!("__traceiter_{tracepoint}"), kallsyms_lines);
            if places.contains(&SymbolPlace::Kernel) {
                return Self::InTree;
            }
            let mut modules = proc_modules.lines().filter_map(|line| line.split(' ').next());
            if let Some(newest) = modules.find(|name| places.contains(&SymbolPlace::Module(name))) {
                return if newest == Self::Dkms.module() { Self::Dkms } else { Self::InTree };
            }
        }
        // The symbols do not tell, and the DKMS scheduler is the one that is known to be loaded.
        Self::Dkms
    }
}

/// Where a symbol is defined.
#[derive(PartialEq)]
enum SymbolPlace<'a> {
    Kernel,
    Module(&'a str),
}

fn places_of<'a>(symbol: &str, kallsyms_lines: &'a [String]) -> Vec<SymbolPlace<'a>> {
    let mut places = Vec::new();
    for line in kallsyms_lines {
        let words: Vec<&str> = line.split_whitespace().collect();
        match words[..] {
            [_address, _kind, name] if name == symbol => places.push(SymbolPlace::Kernel),
            [_address, _kind, name, module, ..] if name == symbol => {
                places.push(SymbolPlace::Module(module.trim_matches(['[', ']'])));
            }
            _ => {}
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached(symbols: &[&str], modules: &str) -> Scheduler {
        let line = |symbol| format!("0000000000000000 t __traceiter_drm_sched_{symbol}");
        let lines: Vec<String> = symbols.iter().map(line).collect();
        Scheduler::reached(&lines, modules)
    }

    const AMD_LOADED_LAST: &str = "amd_sched 61440 1 amdgpu, Live\ngpu_sched 65536 1 xe, Live\n";
    const AMD_LOADED_FIRST: &str = "gpu_sched 65536 1 xe, Live\namd_sched 61440 1 amdgpu, Live\n";

    #[test]
    fn of_two_modules_with_the_same_names_the_newer_is_reached() {
        let both = ["job\t[gpu_sched]", "job\t[amd_sched]"];
        assert_eq!(reached(&both, AMD_LOADED_LAST), Scheduler::Dkms);
        assert_eq!(reached(&both, AMD_LOADED_FIRST), Scheduler::InTree);
    }

    #[test]
    fn the_newer_name_comes_before_the_order_of_loading() {
        let both = ["job\t[gpu_sched]", "job_queue\t[amd_sched]"];
        assert_eq!(reached(&both, AMD_LOADED_FIRST), Scheduler::Dkms);
    }

    #[test]
    fn a_scheduler_that_is_built_in_comes_before_any_module() {
        assert_eq!(reached(&["job", "job\t[amd_sched]"], AMD_LOADED_LAST), Scheduler::InTree);
    }
}
