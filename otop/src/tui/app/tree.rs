//! Arranges the rows of the process table as a tree of parents and children.

use std::collections::{BTreeMap, HashMap};

use super::rows::{Row, RowSource};
use crate::model::Process;
use crate::sample::ProcessId;

/// Deeper levels are indented no further.
const DEEPEST_LEVEL: usize = 16;
const CHARS_PER_LEVEL: usize = 3;

/// Which row goes below which. The roots, and the children of each row, keep their sorted order.
#[derive(Default)]
struct Hierarchy {
    roots: Vec<RowSource>,
    children: BTreeMap<RowSource, Vec<RowSource>>,
}

/// A row that has yet to be listed.
struct Pending {
    source: RowSource,
    /// The tree's lines in front of this row's name, such as `│  ├─ `.
    branch: String,
    /// What the branches of this row's children begin with, such as `│  │  `.
    stem: String,
}

impl Pending {
    fn root(source: RowSource) -> Self {
        Self { source, branch: String::new(), stem: String::new() }
    }
}

/// Makes the rows of the tree. `order` has the indexes of the processes to list, sorted.
///
/// If none of a process's ancestors is listed, a stand-in for its parent is added to `stand_ins`.
pub fn rows(processes: &[Process], order: &[usize], stand_ins: &mut Vec<Process>) -> Vec<Row> {
    let Hierarchy { roots, mut children } = find_hierarchy(processes, order, stand_ins);
    let mut rows = Vec::new();
    let stack = roots.into_iter().rev().map(Pending::root).collect();
    list_depth_first(stack, &mut children, &mut rows);
    // Reused pids can make processes seem to be each other's ancestors. No root leads to such a
    // cycle, so its rows are still in `children`.
    while let Some((_parent, strays)) = children.pop_first() {
        let stack = strays.into_iter().map(Pending::root).collect();
        list_depth_first(stack, &mut children, &mut rows);
    }
    rows
}

/// Puts each process below its nearest ancestor that is listed.
fn find_hierarchy(
    processes: &[Process],
    order: &[usize],
    stand_ins: &mut Vec<Process>,
) -> Hierarchy {
    let mut by_pid: HashMap<u32, RowSource> = HashMap::new();
    for &index in order {
        // A pid from the host's namespace is not comparable with the ancestors' pids.
        if !processes[index].host_pid {
            // A process has a row for each of its devices, and the first one gets the children.
            by_pid.entry(processes[index].pid).or_insert(RowSource::Snapshot(index));
        }
    }

    let mut hierarchy = Hierarchy::default();
    for &index in order {
        let source = RowSource::Snapshot(index);
        let lineage = &processes[index].lineage;
        if let Some(&ancestor) = lineage.ancestors.iter().find_map(|pid| by_pid.get(pid)) {
            hierarchy.children.entry(ancestor).or_default().push(source);
        } else if let Some(&pid) = lineage.ancestors.first() {
            let parent = RowSource::StandIn(stand_ins.len());
            stand_ins.push(Process {
                id: ProcessId { pid, ..ProcessId::KERNEL },
                pid,
                name: lineage.parent_name.clone(),
                ..Process::default()
            });
            by_pid.insert(pid, parent);
            hierarchy.roots.push(parent);
            hierarchy.children.insert(parent, vec![source]);
        } else {
            hierarchy.roots.push(source);
        }
    }
    hierarchy
}

/// Adds the rows on the stack to `rows`, from the top of the stack down. Each row is followed by
/// its descendants, which are removed from `children`.
fn list_depth_first(
    mut stack: Vec<Pending>,
    children: &mut BTreeMap<RowSource, Vec<RowSource>>,
    rows: &mut Vec<Row>,
) {
    while let Some(Pending { source, branch, stem }) = stack.pop() {
        rows.push(Row { source, branch, members: None });
        let Some(own_children) = children.remove(&source) else { continue };
        let stem: String = stem.chars().take(DEEPEST_LEVEL * CHARS_PER_LEVEL).collect();
        for (index, &child) in own_children.iter().enumerate().rev() {
            let is_last = index + 1 == own_children.len();
            let fork = if is_last { "└─ " } else { "├─ " };
            let below_fork = if is_last { "   " } else { "│  " };
            stack.push(Pending {
                source: child,
                branch: format!("{stem}{fork}"),
                stem: format!("{stem}{below_fork}"),
            });
        }
    }
}
