//! The ways in which the user can sort, group and narrow the process table.

use super::App;
use crate::source::Tasks;
use crate::text::columns::{COLUMNS, Column};
use crate::tui::settings::Group;

#[derive(Clone, Debug, PartialEq)]
pub enum TableChange {
    SortBy(Column),
    /// Sorts by the column that is this many places to the right of the current sort column. A
    /// negative number goes to the left.
    SortByNeighbour(isize),
    InvertOrder,
    ToggleTree,
    CycleGroup,
    /// `None` shows every user's processes.
    ShowUser(Option<String>),
    /// Also lists all processes or all threads, or stops doing so.
    ToggleTasks(Tasks),
    ToggleColumn(Column),
}

impl App {
    pub(super) fn change_table(&mut self, change: TableChange) {
        match change {
            TableChange::SortBy(column) => self.sort_by(column),
            TableChange::SortByNeighbour(offset) => self.sort_by_neighbour(offset),
            TableChange::InvertOrder => self.settings.descending = !self.settings.descending,
            // The table cannot be a tree and have groups at once.
            TableChange::ToggleTree => {
                self.settings.tree = !self.settings.tree;
                self.settings.group = Group::None;
            }
            TableChange::CycleGroup => {
                self.settings.tree = false;
                self.settings.group = self.settings.group.next();
            }
            TableChange::ShowUser(user) => self.rows.user = user,
            TableChange::ToggleTasks(tasks) if tasks == self.tasks => self.tasks = Tasks::None,
            TableChange::ToggleTasks(tasks) => self.tasks = tasks,
            TableChange::ToggleColumn(column) => toggle_column(&mut self.settings.columns, column),
        }
    }

    fn sort_by(&mut self, column: Column) {
        self.settings.descending = column.starts_descending();
        self.settings.sort = column;
    }

    /// Only columns that are on screen count, and the choice wraps around at either edge.
    fn sort_by_neighbour(&mut self, offset: isize) {
        let columns = &self.rows.columns.on_screen;
        if columns.is_empty() {
            return;
        }
        let current = columns.iter().position(|column| *column == self.settings.sort).unwrap_or(0);
        let neighbour = (current as isize + offset).rem_euclid(columns.len() as isize);
        self.sort_by(columns[neighbour as usize].clone());
    }
}

/// Shows or hides a column. A new column goes to its usual place. The name cannot be hidden.
fn toggle_column(shown: &mut Vec<Column>, column: Column) {
    if !shown.contains(&column) {
        let place = shown.iter().position(|other| usual_place(other) > usual_place(&column));
        shown.insert(place.unwrap_or(shown.len()), column);
    } else if column != Column::Name {
        shown.retain(|other| *other != column);
    }
}

fn usual_place(column: &Column) -> Option<usize> {
    COLUMNS.iter().position(|(other, ..)| other == column)
}
