//! The menus. Each is a list of labels with an action for each.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::episodes::culprit_of;
use super::{Action, App, TableChange};
use crate::model::Process;
use crate::model::why::BlamedEpisode;
use crate::sample::ProcessId;
use crate::text::columns::{COLUMNS, Column};
use crate::text::{label, printable, why};
use crate::tui::Control;

const SIGNALS: [SignalChoice; 8] = [
    SignalChoice { signal: Signal::TERM, name: "SIGTERM", effect: "ask it to end" },
    SignalChoice { signal: Signal::KILL, name: "SIGKILL", effect: "end it at once" },
    SignalChoice { signal: Signal::INT, name: "SIGINT", effect: "as Ctrl-C" },
    SignalChoice { signal: Signal::HUP, name: "SIGHUP", effect: "" },
    SignalChoice { signal: Signal::STOP, name: "SIGSTOP", effect: "freeze it" },
    SignalChoice { signal: Signal::CONT, name: "SIGCONT", effect: "let it go on" },
    SignalChoice { signal: Signal::USR1, name: "SIGUSR1", effect: "" },
    SignalChoice { signal: Signal::USR2, name: "SIGUSR2", effect: "" },
];

#[derive(Clone, Debug, PartialEq)]
pub enum Menu {
    Setup,
    Sort,
    User,
    ChooseSignal(Recipient),
    ConfirmSignal(Recipient, SignalChoice),
}

/// The process that is to get a signal. It is fixed when the menu opens, because the table
/// goes on changing behind the menu.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipient {
    id: ProcessId,
    label: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SignalChoice {
    signal: Signal,
    name: &'static str,
    effect: &'static str,
}

/// The menu that is on screen.
pub struct OpenMenu {
    pub menu: Menu,
    /// The index of the highlighted item.
    pub selected: usize,
}

pub struct MenuItem {
    pub label: String,
    pub action: Action,
}

impl Menu {
    /// What a yes does, if the menu asks a question.
    pub(super) fn confirmed_action(&self) -> Option<Action> {
        let Self::ConfirmSignal(recipient, choice) = self else { return None };
        Some(Action::Control(Control::Signal(recipient.id, choice.signal)))
    }

    pub fn title(&self) -> String {
        match self {
            Self::Setup => "Columns and settings".into(),
            Self::Sort => "Sort by".into(),
            Self::User => "Show the processes of".into(),
            Self::ChooseSignal(recipient) => format!("Signal {}", recipient.label),
            Self::ConfirmSignal(recipient, choice) => {
                format!("Send {} to {}?", choice.name, recipient.label)
            }
        }
    }
}

impl OpenMenu {
    pub(super) fn is_closed_by(&self, action: &Action) -> bool {
        match action {
            Action::Back => true,
            Action::Move(_) | Action::Page(_) => false,
            // The setup stays open, so that several things can be switched in a row.
            _ => self.menu != Menu::Setup,
        }
    }
}

impl MenuItem {
    fn new(label: impl Into<String>, action: Action) -> Self {
        Self { label: label.into(), action }
    }

    fn checkbox(label: &str, is_on: bool, action: Action) -> Self {
        let check = if is_on { 'x' } else { ' ' };
        Self::new(format!("[{check}] {label}"), action)
    }
}

impl App {
    pub(super) fn open_signal_menu(&mut self) {
        if let Some(episode) = self.selected_episode().cloned() {
            self.offer_to_signal_culprit(&episode);
            return;
        }
        match self.detail.as_ref().or(self.rows.selected_process()) {
            Some(process) if process.exited => self.message = Some("it has ended".into()),
            Some(process) => {
                let recipient = Recipient { id: process.id, label: label(process) };
                self.open_menu(Menu::ChooseSignal(recipient));
            }
            None => self.message = Some("select a process first".into()),
        }
    }

    fn offer_to_signal_culprit(&mut self, episode: &BlamedEpisode) {
        match culprit_of(episode, &self.data.timeline.pieces) {
            Ok(id) => {
                let label = episode.culprit.as_ref().map(why::party).unwrap_or_default();
                self.open_menu(Menu::ChooseSignal(Recipient { id, label }));
            }
            Err(reason) => self.message = Some(reason.into()),
        }
    }

    pub(super) fn move_in_menu(&mut self, steps: isize) {
        let Some(mut open) = self.menu.take() else { return };
        let last = self.menu_items(&open.menu).len().saturating_sub(1);
        open.selected = open.selected.saturating_add_signed(steps).min(last);
        self.menu = Some(open);
    }

    pub(crate) fn menu_items(&self, menu: &Menu) -> Vec<MenuItem> {
        match menu {
            Menu::Setup => self.setup_items(),
            Menu::Sort => self.rows.columns.available.iter().map(sort_item).collect(),
            Menu::User => self.user_items(),
            Menu::ChooseSignal(recipient) => {
                SIGNALS.into_iter().map(|choice| signal_item(recipient, choice)).collect()
            }
            Menu::ConfirmSignal(..) => {
                let yes =
                    menu.confirmed_action().map(|send| MenuItem::new("y  Yes, send it", send));
                [MenuItem::new("n  No", Action::Back)].into_iter().chain(yes).collect()
            }
        }
    }

    fn setup_items(&self) -> Vec<MenuItem> {
        let settings = &self.settings;
        let mut items = Vec::new();
        for (column, ..) in COLUMNS {
            let is_shown = settings.columns.contains(&column);
            let toggle = Action::Table(TableChange::ToggleColumn(column.clone()));
            items.push(MenuItem::checkbox(&column.title(), is_shown, toggle));
        }
        items.extend([
            MenuItem::checkbox("colour", settings.color, Action::ToggleColor),
            MenuItem::checkbox("ASCII only", settings.ascii, Action::ToggleAscii),
            MenuItem::checkbox("mouse", settings.mouse, Action::ToggleMouse),
            MenuItem::new("Save the settings (F12)", Action::SaveSettings),
        ]);
        items
    }

    fn user_items(&self) -> Vec<MenuItem> {
        let processes = self.data.snapshot.iter().flat_map(|snapshot| &snapshot.processes);
        let users: BTreeSet<String> = processes.filter_map(Process::user_or_uid).collect();
        let mut items =
            vec![MenuItem::new("all users", Action::Table(TableChange::ShowUser(None)))];
        for user in users {
            let show = Action::Table(TableChange::ShowUser(Some(user.clone())));
            items.push(MenuItem::new(printable(&user), show));
        }
        items
    }
}

fn sort_item(column: &Column) -> MenuItem {
    MenuItem::new(column.title(), Action::Table(TableChange::SortBy(column.clone())))
}

fn signal_item(recipient: &Recipient, choice: SignalChoice) -> MenuItem {
    let confirm = Action::OpenMenu(Menu::ConfirmSignal(recipient.clone(), choice));
    MenuItem::new(format!("{:<8} {}", choice.name, choice.effect), confirm)
}
