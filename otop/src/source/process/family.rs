//! Finds a process's ancestors, and finds orphans. An orphan here is a fork that has outlived its
//! parent, and has not started another program.

use std::iter::successors;
use std::path::PathBuf;

use otop_common::maps::MAX_ANCESTORS;

use super::Procfs;
use super::stat::Stat;
use crate::sample::{Lineage, ProcessId};

/// What /proc gives as the parent of a process that has none in this namespace.
pub const NO_PARENT: u32 = 0;
pub const INIT_PID: u32 = 1;

/// Lists the pids of a process's ancestors, starting with its parent.
pub fn lineage(procfs: &Procfs, stat: &Stat) -> Lineage {
    let ancestors = successors(stat.parent, |&pid| procfs.stat(pid)?.parent)
        .take_while(|&pid| pid != NO_PARENT)
        .take(MAX_ANCESTORS)
        .collect();
    Lineage { ancestors, parent_name: stat.parent.and_then(|pid| procfs.name(pid)) }
}

/// Whether a process is a fork whose parent has died, or `None` if that cannot be told.
///
/// A fork that has not called `exec` runs the same program as the parent that forked it. If its
/// present parent runs another program, the first parent must have died and this one adopted it.
pub fn is_orphaned(procfs: &Procfs, pid: u32, stat: &Stat) -> Option<bool> {
    if !stat.only_forked? {
        return Some(false);
    }
    let own_program = program(procfs, pid)?;
    let parent = stat.parent?;
    match program(procfs, parent) {
        Some(parents_program) => Some(parents_program != own_program),
        // Init's program may be hidden from this user. Init adopts orphans, so a fork whose parent
        // is init is taken to be one.
        None if parent == INIT_PID => Some(true),
        None => None,
    }
}

fn program(procfs: &Procfs, pid: u32) -> Option<PathBuf> {
    procfs.path(pid, "exe").read_link().ok()
}

/// Finds the orphans that have a compute driver open. This walks all of /proc.
pub fn heirs(procfs: &Procfs) -> Vec<ProcessId> {
    let mut heirs = Vec::new();
    for pid in procfs.pids() {
        if let Some(stat) = procfs.stat(pid)
            && is_orphaned(procfs, pid, &stat) == Some(true)
            && procfs.has_open(pid, is_compute_node)
            && let Some(id) = procfs.identify(pid)
        {
            heirs.push(id);
        }
    }
    heirs
}

fn is_compute_node(path: &str) -> bool {
    path.starts_with("/dev/nvidia") || path == "/dev/kfd"
}
