//! The menus, each a list of labels and actions.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::{Action, App};
use crate::sample::ProcessId;
use crate::text::columns::{COLUMNS, Column};
use crate::text::{label, printable};
use crate::tui::Control;

const SIGNALS: [(Signal, &str, &str); 8] = [
    (Signal::TERM, "SIGTERM", "ask it to end"),
    (Signal::KILL, "SIGKILL", "end it at once"),
    (Signal::INT, "SIGINT", "as Ctrl-C"),
    (Signal::HUP, "SIGHUP", ""),
    (Signal::STOP, "SIGSTOP", "freeze it"),
    (Signal::CONT, "SIGCONT", "let it go on"),
    (Signal::USR1, "SIGUSR1", ""),
    (Signal::USR2, "SIGUSR2", ""),
];

/// The process is fixed when the menu opens, however the table moves behind it.
#[derive(Clone, Debug, PartialEq)]
pub enum Menu {
    Setup,
    Sort,
    User,
    Signal(ProcessId, String),
    Confirm(ProcessId, String, usize),
}

impl Menu {
    pub fn title(&self) -> String {
        match self {
            Self::Setup => "Columns and settings".into(),
            Self::Sort => "Sort by".into(),
            Self::User => "Show the processes of".into(),
            Self::Signal(_, label) => format!("Signal {label}"),
            Self::Confirm(_, label, signal) => format!("Send {} to {label}?", SIGNALS[*signal].1),
        }
    }
}

impl App {
    pub(super) fn offer_signals(&mut self) {
        match self.detail.as_ref().or(self.rows.chosen()) {
            Some(process) if process.exited => self.message = Some("it has ended".into()),
            Some(process) => self.menu = Some((Menu::Signal(process.id, label(process)), 0)),
            None => self.message = Some("select a process first".into()),
        }
    }

    pub fn items(&self, menu: &Menu) -> Vec<(String, Action)> {
        let settings = &self.settings;
        let switch = |is_on: bool, label: &str, action| {
            (format!("[{}] {label}", if is_on { 'x' } else { ' ' }), action)
        };
        match menu {
            Menu::Setup => {
                let column = |(column, _, title, _): (Column, _, _, _)| {
                    switch(settings.columns.contains(&column), title, Action::ToggleColumn(column))
                };
                let others = [
                    switch(settings.color, "colour", Action::ToggleColor),
                    switch(settings.ascii, "ASCII only", Action::ToggleAscii),
                    switch(settings.mouse, "mouse", Action::ToggleMouse),
                    ("Save the settings (F12)".into(), Action::SaveSettings),
                ];
                COLUMNS.into_iter().map(column).chain(others).collect()
            }
            Menu::Sort => self
                .rows
                .available
                .iter()
                .map(|column| (column.title(), Action::Sort(column.clone())))
                .collect(),
            Menu::User => {
                let processes = self.data.snapshot.iter().flat_map(|snapshot| &snapshot.processes);
                let users: BTreeSet<String> =
                    processes.filter_map(|process| process.user_or_uid()).collect();
                let users = users
                    .into_iter()
                    .map(|user| (printable(&user).into(), Action::User(Some(user))));
                [("all users".into(), Action::User(None))].into_iter().chain(users).collect()
            }
            Menu::Signal(id, label) => {
                let item = |(index, (_, name, effect))| {
                    (
                        format!("{name:<8} {effect}"),
                        Action::Menu(Menu::Confirm(*id, label.clone(), index)),
                    )
                };
                SIGNALS.into_iter().enumerate().map(item).collect()
            }
            Menu::Confirm(id, _, signal) => {
                vec![
                    ("No".into(), Action::Back),
                    (
                        "Yes, send it".into(),
                        Action::Control(Control::Signal(*id, SIGNALS[*signal].0)),
                    ),
                ]
            }
        }
    }
}
