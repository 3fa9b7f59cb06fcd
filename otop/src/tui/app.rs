//! What is on screen, and how keys and snapshots change it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;

use super::history::History;
use super::keys::{self, Action, Change};
use super::{Control, Playback, Position, Update};
use crate::export::columns::Column;
use crate::model::Snapshot;

#[derive(Clone, Default)]
pub struct Data {
    pub snapshot: Option<Snapshot>,
    pub history: History,
}

pub struct App {
    live: Data,
    /// What stays on screen during a pause, while `live` goes on.
    frozen: Option<Data>,
    pub table: Table,
    pub help: bool,
    pub playback: Option<Playback>,
    /// What has been typed of a time to go to.
    pub prompt: Option<String>,
}

pub struct Table {
    pub sort: Column,
    pub descending: bool,
    pub state: TableState,
    /// The columns and the number of rows that fitted in the last frame.
    pub columns: Vec<Column>,
    pub page: u16,
    pub empty_columns: Vec<Column>,
}

impl Default for App {
    fn default() -> Self {
        let table = Table {
            sort: Column::Busy,
            descending: true,
            state: TableState::default(),
            columns: Column::ALL.into(),
            page: 1,
            empty_columns: Column::ALL.into(),
        };
        Self {
            live: Data::default(),
            frozen: None,
            table,
            help: false,
            playback: None,
            prompt: None,
        }
    }
}

impl App {
    pub fn update(&mut self, update: Update) {
        if update.jumped {
            self.live.history = History::default();
        }
        for snapshot in update.snapshots {
            self.live.history.record(&snapshot);
            self.live.snapshot = Some(snapshot);
        }
        self.playback = update.playback;
    }

    pub fn action(&mut self, key: KeyEvent) -> Option<Action> {
        let Some(typed) =
            self.prompt.as_mut().filter(|_| !key.modifiers.contains(KeyModifiers::CONTROL))
        else {
            return self
                .playback
                .as_ref()
                .and_then(|_| keys::replay_action(key))
                .or_else(|| keys::action(key));
        };
        match key.code {
            KeyCode::Char(character) => typed.push(character),
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Esc => self.prompt = None,
            KeyCode::Enter => {
                let position = Position::parse(typed)?;
                self.prompt = None;
                return Some(Action::Control(Control::GoTo(position)));
            }
            _ => {}
        }
        None
    }

    pub fn is_paused(&self) -> bool {
        self.frozen.is_some()
    }

    pub fn shown(&mut self) -> (&Data, &mut Table) {
        (self.frozen.as_ref().unwrap_or(&self.live), &mut self.table)
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::MoveRows(rows) => self.table.move_by(rows),
            Change::MovePages(pages) => self.table.move_by(pages * self.table.page as isize),
            Change::SortBy(column) => self.table.sort_by(column),
            Change::SortByNeighbour(step) => self.table.sort_by_neighbour(step),
            Change::InvertSort => self.table.descending ^= true,
            Change::TogglePause if self.is_paused() => self.frozen = None,
            Change::TogglePause => self.frozen = Some(self.live.clone()),
            Change::ToggleHelp => self.help ^= true,
            Change::AskForTime => self.prompt = Some(String::new()),
            Change::CloseHelp => self.help = false,
        }
    }
}

impl Table {
    /// Drawing brings a row past the end back to the last one.
    fn move_by(&mut self, rows: isize) {
        let from = self.state.selected().map_or(-1, |row| row as isize);
        self.state.select(Some(from.saturating_add(rows).max(0) as usize));
    }

    fn sort_by(&mut self, column: Column) {
        self.sort = column;
        self.descending = column.starts_descending();
    }

    fn sort_by_neighbour(&mut self, step: isize) {
        let at = self.columns.iter().position(|&column| column == self.sort).unwrap_or(0);
        let next = (at as isize + step).checked_rem_euclid(self.columns.len() as isize);
        if let Some(next) = next {
            self.sort_by(self.columns[next as usize]);
        }
    }
}
