//! What is on screen, and how updates and actions change it.

pub mod alerts;
pub mod history;
pub mod keys;
pub mod menus;
pub mod rows;
pub mod timeline;

use std::sync::Arc;

use alerts::Alerts;
use history::History;
pub use keys::Action;
use menus::Menu;
use ratatui::layout::Rect;
use rows::Rows;
use timeline::Timeline;

use super::feed::{Control, Needs, Piece, Playback, Update};
use super::settings::{GROUPS, Group, Settings};
use crate::model::why::Findings;
use crate::model::{Process, Snapshot};
use crate::playback::position::Position;
use crate::source::Tasks;
use crate::text::columns::{COLUMNS, Column};

/// Intervals in one column of a graph.
const ZOOMS: [usize; 6] = [1, 2, 5, 10, 20, 60];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum View {
    #[default]
    Overview,
    Processes,
    Stalls,
    Timeline,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prompt {
    Search,
    Filter,
    GoTo,
}

/// All that has come from the feed.
#[derive(Clone, Default)]
pub struct Data {
    /// Its processes include those that linger, the unattributed, and the tasks.
    pub snapshot: Option<Arc<Snapshot>>,
    pub history: History,
    pub alerts: Alerts,
    pub findings: Option<Arc<Findings>>,
    pub pieces: Vec<Arc<Piece>>,
}

#[derive(Default)]
pub struct App {
    pub settings: Settings,
    pub message: Option<String>,
    pub(super) data: Data,
    /// Goes on while `data` stands still.
    pub(super) behind_pause: Option<Data>,
    pub(super) playback: Option<Playback>,
    pub(super) view: View,
    pub(super) detail: Option<Process>,
    pub(super) help: bool,
    pub(super) menu: Option<(Menu, usize)>,
    pub(super) prompt: Option<(Prompt, String)>,
    pub(super) rows: Rows,
    pub(super) timeline: Timeline,
    pub(super) tasks: Tasks,
    zoom: usize,
    /// Of the stalls, the detail or the help.
    pub(super) scroll: usize,
    /// From the last frame: what a click does where, and how many lines a page has.
    pub(super) targets: Vec<(Rect, Action)>,
    pub(super) page: usize,
    needs: Needs,
    controls: Vec<Control>,
}

pub const VIEWS: [(View, &str); 4] = [
    (View::Overview, "Overview"),
    (View::Processes, "Processes"),
    (View::Stalls, "Stalls"),
    (View::Timeline, "Timeline"),
];

impl App {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn update(&mut self, update: Update) {
        let data = self.behind_pause.as_mut().unwrap_or(&mut self.data);
        if update.jumped {
            (data.history, data.alerts) = Default::default();
            self.timeline.follow();
        }
        for mut snapshot in update.snapshots {
            snapshot
                .processes
                .extend(snapshot.devices.iter().filter_map(|device| device.unattributed()));
            data.alerts.look(&snapshot, &data.history);
            data.history.record(&snapshot);
            snapshot
                .processes
                .extend(data.history.lingering().chain(std::mem::take(&mut snapshot.tasks)));
            data.snapshot = Some(Arc::new(snapshot));
        }
        if let Some(findings) = update.findings {
            data.alerts.hear(&findings);
            data.findings = Some(findings);
        }
        data.pieces = update.pieces.unwrap_or(std::mem::take(&mut data.pieces));
        self.playback = update.playback.or(self.playback.take());
        self.message = update.message.or(self.message.take());
        // A view that is opened during a pause has nothing yet.
        if let Some(behind) = &self.behind_pause {
            self.data.findings = self.data.findings.take().or(behind.findings.clone());
            if self.data.pieces.is_empty() {
                self.data.pieces = behind.pieces.clone();
            }
        }
        self.arrange();
    }

    /// What the feed and the world outside have been asked for since the last call.
    pub fn take_controls(&mut self) -> Vec<Control> {
        // A key goes from a stall straight to its job.
        let pieces = matches!(self.view, View::Stalls | View::Timeline);
        let needs = Needs {
            findings: self.detail.is_some() || pieces,
            pieces,
            tasks: if self.shows_table() { self.tasks } else { Tasks::None },
        };
        if std::mem::replace(&mut self.needs, needs) != needs {
            self.controls.push(Control::Need(needs));
            self.data.findings.take_if(|_| !needs.findings);
        }
        std::mem::take(&mut self.controls)
    }

    pub(super) fn shows_table(&self) -> bool {
        matches!(self.view, View::Overview | View::Processes)
    }

    pub(super) fn ticks_a_column(&self) -> usize {
        ZOOMS[self.zoom]
    }

    pub(super) fn can_signal(&self) -> bool {
        !self.settings.readonly && self.playback.is_none()
    }

    fn arrange(&mut self) {
        let Some(snapshot) = &self.data.snapshot else { return };
        self.rows.arrange(snapshot, &self.settings);
        if let Some(shown) = &mut self.detail {
            let now = snapshot
                .processes
                .iter()
                .find(|process| (process.id, &process.device) == (shown.id, &shown.device));
            *shown = now.cloned().unwrap_or_else(|| history::at_rest(shown));
        }
    }

    pub fn apply(&mut self, action: Action) {
        if action == Action::Nothing {
            return;
        }
        self.message = None;
        let keeps_menu = matches!(action, Action::Move(_) | Action::Page(_))
            || matches!(self.menu, Some((Menu::Setup, _)));
        let had_menu = self.menu.take_if(|_| !keeps_menu || action == Action::Back).is_some();
        match action {
            Action::Show(view) => {
                (self.view, self.detail, self.help, self.scroll) = (view, None, false, 0)
            }
            Action::Back if !had_menu => self.back(),
            Action::Move(step) => self.step(step),
            Action::Page(pages) => self.step(pages * self.page.max(1) as isize),
            Action::Select(row) if self.rows.selected != Some(row) => self.rows.select(row),
            Action::Select(_) | Action::Open => self.open(),
            Action::Help => (self.help, self.scroll) = (!self.help, 0),
            Action::Menu(menu) => self.menu = Some((menu, 0)),
            Action::SignalMenu => self.offer_signals(),
            Action::Ask(prompt) => {
                self.prompt = Some((
                    prompt,
                    if prompt == Prompt::Filter { self.rows.filter.clone() } else { String::new() },
                ))
            }
            Action::Type(key) => self.type_in(key),
            Action::SearchAgain => self.search(1),
            Action::Pause if self.playback.is_some() => self.controls.push(Control::TogglePause),
            Action::Pause => match self.behind_pause.take() {
                Some(data) => self.data = data,
                None => self.behind_pause = Some(self.data.clone()),
            },
            Action::ZoomGraphs(step) => {
                self.zoom = self.zoom.saturating_add_signed(step).min(ZOOMS.len() - 1)
            }
            Action::CycleZoom => self.zoom = (self.zoom + 1) % ZOOMS.len(),
            // It leaves the table as it is.
            Action::Timeline(motion) => return self.timeline.apply(motion, &self.data),
            Action::SaveSettings => {
                self.controls.push(Control::SaveSettings(self.settings.clone()))
            }
            Action::Control(control) => self.controls.push(control),
            action => self.change_table(action),
        }
        self.arrange();
    }

    fn change_table(&mut self, action: Action) {
        let settings = &mut self.settings;
        match action {
            Action::Sort(column) => {
                (settings.descending, settings.sort) = (column.starts_descending(), column)
            }
            Action::SortByNeighbour(step) => {
                let at = self
                    .rows
                    .columns
                    .iter()
                    .position(|column| *column == settings.sort)
                    .unwrap_or(0);
                let next =
                    (at as isize + step).checked_rem_euclid(self.rows.columns.len() as isize);
                next.into_iter().for_each(|next| {
                    self.change_table(Action::Sort(self.rows.columns[next as usize].clone()))
                });
            }
            Action::Invert => settings.descending ^= true,
            Action::Tree => (settings.tree, settings.group) = (!settings.tree, Group::None),
            Action::CycleGroup => {
                let at = GROUPS.iter().position(|(_, group)| *group == settings.group).unwrap_or(0);
                (settings.tree, settings.group) = (false, GROUPS[(at + 1) % GROUPS.len()].1);
            }
            Action::User(user) => self.rows.user = user,
            Action::Tasks(tasks) => {
                self.tasks = if self.tasks == tasks { Tasks::None } else { tasks }
            }
            Action::ToggleColumn(column) if settings.columns.contains(&column) => {
                settings.columns.retain(|shown| *shown != column || column == Column::Name);
            }
            Action::ToggleColumn(column) => {
                let rank = |column: &Column| COLUMNS.iter().position(|entry| entry.0 == *column);
                let at = settings.columns.iter().position(|shown| rank(shown) > rank(&column));
                settings.columns.insert(at.unwrap_or(settings.columns.len()), column);
            }
            Action::ToggleColor => settings.color ^= true,
            Action::ToggleAscii => settings.ascii ^= true,
            Action::ToggleMouse => settings.mouse ^= true,
            _ => {}
        }
    }

    /// Undoes the innermost thing that is open.
    fn back(&mut self) {
        self.scroll = 0;
        if std::mem::take(&mut self.help) || self.detail.take().is_some() {
            return;
        }
        match self.view {
            View::Timeline if self.timeline.is_anchored() => self.timeline.follow(),
            View::Timeline | View::Stalls => self.view = View::Overview,
            _ if self.rows.is_narrowed() => self.rows.widen(),
            _ => self.data.alerts.dismiss(),
        }
    }

    fn step(&mut self, step: isize) {
        let items = self.menu.as_ref().map(|(menu, _)| self.items(menu).len());
        match (&mut self.menu, self.view) {
            (Some((_, at)), _) => {
                *at = at.saturating_add_signed(step).min(items.unwrap_or(1).saturating_sub(1))
            }
            (_, view) if self.help || self.detail.is_some() || view == View::Stalls => {
                self.scroll = self.scroll.saturating_add_signed(step)
            }
            (_, View::Timeline) => self.timeline.apply(timeline::Motion::Lane(step), &self.data),
            _ => self.rows.step(step),
        }
    }

    fn open(&mut self) {
        match self.view {
            View::Stalls | View::Timeline => {
                self.view = View::Timeline;
                self.timeline.apply(timeline::Motion::Worst, &self.data);
            }
            _ if self.detail.is_some() => self.detail = None,
            _ => {
                self.rows.select(self.rows.selected.unwrap_or(0));
                if !self.rows.open_group(&self.settings) {
                    (self.detail, self.scroll) = (self.rows.chosen().cloned(), 0);
                }
            }
        }
    }

    fn type_in(&mut self, key: crossterm::event::KeyCode) {
        use crossterm::event::KeyCode::{Backspace, Char, Enter, Esc, F};
        let Some((prompt, mut typed)) = self.prompt.take() else { return };
        match key {
            Char(character) if typed.len() < 200 => typed.push(character),
            Backspace => _ = typed.pop(),
            Esc => typed.clear(),
            _ => {}
        }
        let position = Position::parse(&typed).filter(|_| key == Enter);
        match prompt {
            Prompt::Filter => self.rows.filter = typed.clone(),
            Prompt::Search => {
                self.rows.search = typed.clone();
                self.search(usize::from(key == F(3)));
            }
            Prompt::GoTo => self.controls.extend(position.map(Control::GoTo)),
        }
        let is_done =
            key == Esc || (key == Enter && (prompt != Prompt::GoTo || position.is_some()));
        self.prompt = (!is_done).then_some((prompt, typed));
    }

    fn search(&mut self, skip: usize) {
        if !self.rows.find(skip) {
            self.message = Some("no process matches".into());
        }
    }
}
