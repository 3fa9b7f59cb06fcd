//! The process table's rows: filtered, grouped or as a tree, and sorted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::model::{Process, Snapshot};
use crate::sample::{ProcessId, Text};
use crate::text::columns::{Column, workload};
use crate::text::figures::engine_rank;
use crate::tui::settings::{Group, Settings};

const MOST_ENGINES: usize = 8;
const DEEPEST_TREE: usize = 16;

#[derive(Default)]
pub struct Rows {
    pub filter: String,
    pub search: String,
    pub user: Option<String>,
    /// The group that has been opened.
    pub inside: Option<(Group, String)>,
    pub list: Vec<Row>,
    pub selected: Option<usize>,
    pub offset: usize,
    /// The columns that have had something to show, so that the table keeps still.
    pub available: Vec<Column>,
    /// Those that fitted into the last frame.
    pub columns: Vec<Column>,
    filled: Vec<Column>,
    engines: Vec<Text>,
    snapshot: Option<Arc<Snapshot>>,
    /// Groups, and parents that use no GPU.
    made: Vec<Process>,
}

pub struct Row {
    /// Of the snapshot's processes, and then of `made`.
    index: usize,
    /// The tree's lines before the name.
    pub branch: String,
    /// How many processes a group has.
    pub members: Option<usize>,
}

fn group_of(group: Group, process: &Process) -> String {
    let own = match group {
        // The kernel and the unattributed keep their rows.
        _ if process.pid == 0 => process.name.as_deref().map(String::from),
        Group::User => process.user_or_uid(),
        Group::Container => workload(process).or(Some("[host]".into())),
        Group::Name | Group::None => process.name.as_deref().map(String::from),
    };
    own.unwrap_or("[unknown]".into())
}

/// `wanted` is in lower case.
fn matches(process: &Process, wanted: &str) -> bool {
    let has = |text: Option<&str>| text.is_some_and(|text| text.to_lowercase().contains(wanted));
    wanted.is_empty()
        || has(process.name.as_deref())
        || has(process.identity.command.as_deref())
        || has(process.user.as_deref())
        || has(workload(process).as_deref())
        || wanted.parse() == Ok(process.pid)
}

impl Rows {
    pub fn process(&self, row: &Row) -> &Process {
        let listed = self.snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.processes);
        listed.get(row.index).unwrap_or_else(|| &self.made[row.index - listed.len()])
    }

    /// The selected row, if it is one real process.
    pub fn chosen(&self) -> Option<&Process> {
        let row = self.list.get(self.selected?)?;
        self.snapshot.as_ref()?.processes.get(row.index).filter(|process| process.pid != 0)
    }

    pub fn is_narrowed(&self) -> bool {
        !self.filter.is_empty()
            || self.user.is_some()
            || self.inside.is_some()
            || self.selected.is_some()
    }

    pub fn widen(&mut self) {
        (self.filter, self.user, self.inside, self.selected) = Default::default();
    }

    pub fn select(&mut self, row: usize) {
        self.selected = self.list.len().checked_sub(1).map(|last| row.min(last));
    }

    pub fn step(&mut self, step: isize) {
        self.select(
            self.selected.map_or(-1, |row| row as isize).saturating_add(step).max(0) as usize
        );
    }

    /// Returns whether the selected row was a group.
    pub fn open_group(&mut self, settings: &Settings) -> bool {
        let row =
            self.selected.and_then(|row| self.list.get(row)).filter(|row| row.members.is_some());
        let Some(name) = row.and_then(|row| self.process(row).name.clone()) else { return false };
        (self.inside, self.selected) = (Some((settings.group, name.to_string())), None);
        true
    }

    /// Selects the first match from `skip` rows below the selected one on, and round again.
    pub fn find(&mut self, skip: usize) -> bool {
        let (wanted, first) =
            (self.search.to_lowercase(), self.selected.map_or(0, |row| row + skip));
        let mut rows = (first..first + self.list.len()).map(|row| row % self.list.len());
        let found = rows.find(|&row| matches(self.process(&self.list[row]), &wanted));
        self.selected = found.or(self.selected);
        found.is_some()
    }

    pub fn arrange(&mut self, snapshot: &Arc<Snapshot>, settings: &Settings) {
        let key = |process: &Process| {
            (process.id, process.device.clone(), process.name.clone().filter(|_| process.pid == 0))
        };
        let selected =
            self.selected.and_then(|row| self.list.get(row)).map(|row| key(self.process(row)));
        self.snapshot = Some(snapshot.clone());
        self.made.clear();
        self.find_columns(snapshot, settings);

        let (processes, wanted) = (&snapshot.processes, self.filter.to_lowercase());
        self.inside.take_if(|(group, _)| *group != settings.group);
        let mut order = settings.sort.order(processes, settings.descending);
        order.retain(|&index| {
            let process = &processes[index];
            matches(process, &wanted)
                && self
                    .user
                    .as_ref()
                    .is_none_or(|user| process.user_or_uid().as_ref() == Some(user))
                && self
                    .inside
                    .as_ref()
                    .is_none_or(|(group, name)| group_of(*group, process) == *name)
        });
        self.list = match settings.group {
            Group::None if settings.tree => self.tree(processes, &order),
            Group::User | Group::Container | Group::Name if self.inside.is_none() => {
                self.groups(processes, &order, settings)
            }
            _ => order
                .into_iter()
                .map(|index| Row { index, branch: String::new(), members: None })
                .collect(),
        };
        // The selection stays with its process, and never slides to another.
        self.selected = selected.and_then(|selected| {
            self.list.iter().position(|row| key(self.process(row)) == selected)
        });
    }

    fn find_columns(&mut self, snapshot: &Snapshot, settings: &Settings) {
        for (name, engine) in snapshot.devices.iter().flat_map(|device| &device.engines) {
            if engine.load.busy_percent > Some(0.0)
                && !self.engines.contains(name)
                && self.engines.len() < MOST_ENGINES
            {
                self.engines.push(name.clone());
                self.engines.sort_by_key(engine_rank);
            }
        }
        let is_new =
            |column: &&Column| !self.filled.contains(column) && column.has_content(snapshot);
        self.filled.extend(Vec::from_iter(settings.columns.iter().filter(is_new).cloned()));
        self.available.clear();
        for column in &settings.columns {
            match column {
                // One engine would only repeat the column of the busiest.
                Column::Engines
                    if self.engines.len() < 2 && settings.columns.contains(&Column::Busy) => {}
                Column::Engines => {
                    self.available.extend(self.engines.iter().cloned().map(Column::Load))
                }
                Column::Gpu if snapshot.devices.len() < 2 && settings.sort != Column::Gpu => {}
                _ if self.filled.contains(column) || *column == settings.sort => {
                    self.available.push(column.clone())
                }
                _ => {}
            }
        }
        if !self.available.contains(&settings.sort) {
            self.available.insert(self.available.len().saturating_sub(1), settings.sort.clone());
        }
    }

    fn groups(&mut self, processes: &[Process], order: &[usize], settings: &Settings) -> Vec<Row> {
        let mut groups: BTreeMap<(String, &Text), Vec<&Process>> = BTreeMap::new();
        for process in order.iter().map(|&index| &processes[index]) {
            groups
                .entry((group_of(settings.group, process), &process.device))
                .or_default()
                .push(process);
        }
        let counts: Vec<usize> = groups.values().map(Vec::len).collect();
        self.made = groups
            .into_iter()
            .map(|((name, _), members)| Process::sum(name.into(), &members))
            .collect();
        let row = |group: usize| Row {
            index: processes.len() + group,
            branch: String::new(),
            members: Some(counts[group]),
        };
        settings.sort.order(&self.made, settings.descending).into_iter().map(row).collect()
    }

    fn tree(&mut self, processes: &[Process], order: &[usize]) -> Vec<Row> {
        let listed = order.iter().rev().filter(|&&index| !processes[index].host_pid);
        let mut by_pid: HashMap<u32, usize> =
            listed.map(|&index| (processes[index].pid, index)).collect();
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for &index in order {
            let lineage = &processes[index].lineage;
            let mut parent = lineage.ancestors.iter().find_map(|pid| by_pid.get(pid)).copied();
            if let (None, Some(&pid)) = (parent, lineage.ancestors.first()) {
                let made = processes.len() + self.made.len();
                self.made.push(Process {
                    id: ProcessId { pid, ..ProcessId::KERNEL },
                    pid,
                    name: lineage.parent_name.clone(),
                    ..Process::default()
                });
                children.entry(None).or_default().push(made);
                parent = Some(*by_pid.entry(pid).or_insert(made));
            }
            children.entry(parent).or_default().push(index);
        }

        let mut rows = Vec::new();
        let mut pending: Vec<_> = children
            .remove(&None)
            .into_iter()
            .flatten()
            .rev()
            .map(|index| (index, String::new(), String::new()))
            .collect();
        loop {
            // Reused pids can make a circle, which no root leads to.
            if pending.is_empty() {
                let Some(strays) =
                    children.keys().min().copied().and_then(|parent| children.remove(&parent))
                else {
                    return rows;
                };
                pending
                    .extend(strays.into_iter().map(|index| (index, String::new(), String::new())));
            }
            let Some((index, branch, stem)) = pending.pop() else { continue };
            let stem: String = stem.chars().take(3 * DEEPEST_TREE).collect();
            for (place, child) in
                children.remove(&Some(index)).into_iter().flatten().rev().enumerate()
            {
                let (own, below) =
                    if place == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
                pending.push((child, format!("{stem}{own}"), format!("{stem}{below}")));
            }
            rows.push(Row { index, branch, members: None });
        }
    }
}
