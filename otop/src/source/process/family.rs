//! A process's ancestors, and the forks that outlive theirs.

use otop_common::maps::MAX_ANCESTORS;

use super::procfs::{Procfs, Stat};
use crate::sample::{Lineage, ProcessId};

pub fn lineage(procfs: &Procfs, stat: &Stat) -> Lineage {
    let parents = std::iter::successors(stat.parent, |&pid| procfs.stat(pid)?.parent);
    Lineage {
        ancestors: parents.take_while(|&pid| pid != 0).take(MAX_ANCESTORS).collect(),
        parent_name: stat.parent.and_then(|pid| procfs.name(pid)),
    }
}

/// A fork runs its parent's program. If its parent now runs another, it was adopted.
pub fn is_orphaned(procfs: &Procfs, pid: u32, stat: &Stat) -> Option<bool> {
    if !stat.only_forked? {
        return Some(false);
    }
    let program = |pid| procfs.path(pid, "exe").read_link().ok();
    let (own, parent) = (program(pid)?, stat.parent?);
    program(parent).map(|parents| parents != own).or((parent == 1).then_some(true))
}

/// The orphans that have a compute driver open. This walks /proc.
pub fn heirs(procfs: &Procfs) -> Vec<ProcessId> {
    let is_compute = |path: &str| path.starts_with("/dev/nvidia") || path == "/dev/kfd";
    let is_heir = |&pid: &u32| {
        procfs.stat(pid).and_then(|stat| is_orphaned(procfs, pid, &stat)) == Some(true)
            && procfs.has_open(pid, is_compute)
    };
    procfs.pids().into_iter().filter(is_heir).filter_map(|pid| procfs.identify(pid)).collect()
}
