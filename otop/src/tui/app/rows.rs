//! The rows of the process table, and which of them is selected.
//!
//! [`Rows::arrange`] makes the rows again after an update or an action. It sorts and filters the
//! snapshot's processes, and then may group them or arrange them as a tree.

use std::sync::Arc;

use super::columns::TableColumns;
use super::groups::{self, Members};
use super::tree;
use crate::model::{Process, Snapshot};
use crate::sample::{ProcessId, Text};
use crate::text::columns::workload;
use crate::tui::settings::{Group, Settings};

/// The table keeps the room that it has needed for this long. Otherwise all cards would change
/// their size whenever a brief process comes or goes.
const ROOM_KEPT_NS: u64 = 30_000_000_000;

#[derive(Default)]
pub struct Rows {
    /// Only processes that match this text are listed.
    pub filter: String,
    /// The text that was last searched for.
    pub search: String,
    /// Only this user's processes are listed.
    pub user: Option<String>,
    /// Only this group's processes are listed.
    pub open_group: Option<OpenGroup>,
    /// Only this device's processes are listed, because its page is open.
    pub device: Option<Text>,
    pub list: Vec<Row>,
    /// The greatest length that `list` has had lately, and when it last had it.
    pub most_rows: usize,
    most_rows_ns: u64,
    /// An index into `list`.
    pub selected: Option<usize>,
    /// The index of the first row on screen.
    pub first_shown: usize,
    pub columns: TableColumns,
    /// The snapshot that `list` was made from.
    snapshot: Option<Arc<Snapshot>>,
    /// Made-up processes for the rows that the snapshot lacks: groups, and the tree's parents that
    /// are not listed themselves.
    stand_ins: Vec<Process>,
}

/// A group that the user has opened, so that the table lists its members.
pub struct OpenGroup {
    grouped_by: Group,
    pub name: String,
}

pub struct Row {
    pub(super) source: RowSource,
    /// The lines of the tree that come before the name.
    pub branch: String,
    /// This is set only for a group.
    pub members: Option<Members>,
}

/// Which list a row's process is in, and its index there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowSource {
    Snapshot(usize),
    StandIn(usize),
}

/// Identifies a row from one snapshot to the next.
#[derive(PartialEq)]
struct RowKey {
    id: ProcessId,
    device: Text,
    /// This is set only for rows with pid 0, such as groups, whose ids cannot tell them apart.
    name: Option<Text>,
}

impl Row {
    fn plain(index: usize) -> Self {
        Self { source: RowSource::Snapshot(index), branch: String::new(), members: None }
    }
}

impl Rows {
    pub fn process(&self, row: &Row) -> &Process {
        match row.source {
            RowSource::Snapshot(index) => {
                &self.snapshot.as_ref().expect("rows come from a snapshot").processes[index]
            }
            RowSource::StandIn(index) => &self.stand_ins[index],
        }
    }

    fn selected_row(&self) -> Option<&Row> {
        self.list.get(self.selected?)
    }

    /// Returns `None` unless the selected row is one real process. The rows of the kernel and of
    /// the unattributed load have pid 0, and do not count.
    pub fn selected_process(&self) -> Option<&Process> {
        let row = self.selected_row()?;
        let process = self.process(row);
        let is_real = matches!(row.source, RowSource::Snapshot(_)) && process.pid != 0;
        is_real.then_some(process)
    }

    /// Whether there is a filter, a chosen user, an open group or a selection.
    pub fn is_narrowed(&self) -> bool {
        !self.filter.is_empty()
            || self.user.is_some()
            || self.open_group.is_some()
            || self.selected.is_some()
    }

    /// Lists all processes again, and clears the selection.
    pub fn widen(&mut self) {
        self.filter.clear();
        self.user = None;
        self.open_group = None;
        self.selected = None;
    }

    /// An index past the end selects the last row.
    pub fn select(&mut self, index: usize) {
        self.selected = self.list.len().checked_sub(1).map(|last| index.min(last));
    }

    pub fn move_selection(&mut self, steps: isize) {
        // Without a selection, one step down leads to the first row.
        let from = self.selected.map_or(-1, |index| index as isize);
        self.select(from.saturating_add(steps).max(0) as usize);
    }

    /// Scrolls just far enough to show the selected row. It also scrolls back if that fills empty
    /// lines at the bottom.
    pub fn scroll_to_selection(&mut self, rows_on_screen: usize) {
        if let Some(selected) = self.selected {
            let earliest = (selected + 1).saturating_sub(rows_on_screen.max(1));
            self.first_shown = self.first_shown.clamp(earliest, selected);
        }
        self.first_shown = self.first_shown.min(self.list.len().saturating_sub(rows_on_screen));
    }

    /// Lists the members of the selected group. Returns `false` if the selected row is not a group.
    pub fn open_selected_group(&mut self, settings: &Settings) -> bool {
        if let Some(row) = self.selected_row()
            && row.members.is_some()
            && let Some(name) = &self.process(row).name
        {
            self.open_group =
                Some(OpenGroup { grouped_by: settings.group, name: name.to_string() });
            self.selected = None;
            return true;
        }
        false
    }

    /// The first row from `start` on that matches the search. It wraps around at the end.
    pub fn find_match(&self, start: usize) -> Option<usize> {
        let wanted = self.search.to_lowercase();
        let count = self.list.len();
        (start..start + count)
            .map(|index| index % count)
            .find(|&index| matches_text(self.process(&self.list[index]), &wanted))
    }

    /// Makes the rows afresh.
    pub fn arrange(&mut self, snapshot: &Arc<Snapshot>, settings: &Settings) {
        let selected_key = self.selected_row().map(|row| self.key(row));
        let previous_length = self.list.len();
        let is_same_snapshot = self.snapshot.as_ref().is_some_and(|old| Arc::ptr_eq(old, snapshot));
        self.snapshot = Some(snapshot.clone());
        self.stand_ins.clear();
        self.columns.update(snapshot, settings);
        self.open_group.take_if(|open| open.grouped_by != settings.group);

        let processes = &snapshot.processes;
        let filter = self.filter.to_lowercase();
        let mut order = settings.sort.order(processes, settings.descending);
        order.retain(|&index| self.is_listed(&processes[index], &filter));

        self.list = if settings.group == Group::None && settings.tree {
            tree::rows(processes, &order, &mut self.stand_ins)
        } else if settings.group != Group::None && self.open_group.is_none() {
            self.group_rows(snapshot, &order, settings)
        } else {
            order.into_iter().map(Row::plain).collect()
        };

        let has_user_changed_it = is_same_snapshot && self.list.len() != previous_length;
        let has_expired = snapshot.monotonic_ns.abs_diff(self.most_rows_ns) >= ROOM_KEPT_NS;
        if has_user_changed_it || has_expired || self.list.len() >= self.most_rows {
            self.most_rows = self.list.len();
            self.most_rows_ns = snapshot.monotonic_ns;
        }

        // The selection follows its process to the new row. If it kept its row number instead,
        // the user could send a signal to the wrong process.
        self.selected =
            selected_key.and_then(|key| self.list.iter().position(|row| self.key(row) == key));
    }

    fn key(&self, row: &Row) -> RowKey {
        let process = self.process(row);
        let name = if process.pid == 0 { process.name.clone() } else { None };
        // A group stays the same when it moves to other devices.
        let device = if row.members.is_some() { Text::default() } else { process.device.clone() };
        RowKey { id: process.id, device, name }
    }

    fn is_listed(&self, process: &Process, lowercase_filter: &str) -> bool {
        if self.device.as_ref().is_some_and(|device| *device != process.device) {
            return false;
        }
        if self.user.is_some() && process.user_or_uid() != self.user {
            return false;
        }
        if let Some(open) = &self.open_group
            && groups::name(open.grouped_by, process) != open.name
        {
            return false;
        }
        matches_text(process, lowercase_filter)
    }

    /// Makes a row for each group. The row shows the sum of the group's members.
    fn group_rows(
        &mut self,
        snapshot: &Snapshot,
        order: &[usize],
        settings: &Settings,
    ) -> Vec<Row> {
        let mut members_of_each = Vec::new();
        for (total, members) in groups::totals(snapshot, order, settings.group) {
            self.stand_ins.push(total);
            members_of_each.push(Some(members));
        }

        let mut rows = Vec::new();
        for index in settings.sort.order(&self.stand_ins, settings.descending) {
            let members = members_of_each[index].take();
            rows.push(Row { source: RowSource::StandIn(index), branch: String::new(), members });
        }
        rows
    }
}

/// Whether a process's name, command, user or workload contains `wanted`, or its pid equals it.
/// `wanted` must be in lower case.
fn matches_text(process: &Process, wanted: &str) -> bool {
    let has = |text: Option<&str>| text.is_some_and(|text| text.to_lowercase().contains(wanted));
    wanted.is_empty()
        || has(process.name.as_deref())
        || has(process.identity.command.as_deref())
        || has(process.user.as_deref())
        || has(workload(process).as_deref())
        || wanted.parse() == Ok(process.pid)
}
