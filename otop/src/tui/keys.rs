//! What each key does. They follow htop's.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Control, Position};
use crate::export::columns::Column;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Quit,
    Suspend,
    Redraw,
    Change(Change),
    Control(Control),
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    MoveRows(isize),
    MovePages(isize),
    SortBy(Column),
    SortByNeighbour(isize),
    InvertSort,
    TogglePause,
    ToggleHelp,
    CloseHelp,
    AskForTime,
}

pub const BAR: [(&str, &str); 5] =
    [("?", "Help"), ("< >", "Sort"), ("I", "Invert"), ("Z", "Pause"), ("q", "Quit")];

pub const HELP: [(&str, &str); 10] = [
    ("Up Down j k", "move; also PgUp, PgDn, Home, End"),
    ("< > F6", "sort by the previous or next column"),
    ("P M N", "sort by load, memory, pid"),
    ("J W", "sort by jobs a second, wait"),
    ("I", "invert the order"),
    ("Z Space", "pause the screen"),
    ("q F10", "quit"),
    ("WAIT", "mean time from queued to started"),
    ("LAT P99", "time from queued to done, 99th percentile"),
    ("- ~", "unknown; an estimate"),
];

pub const REPLAY_BAR: [(&str, &str); 7] = [
    ("?", "Help"),
    ("Space", "Pause"),
    ("[ ]", "Step"),
    ("- +", "Speed"),
    ("g", "Go to"),
    ("m", "Mark"),
    ("q", "Quit"),
];

pub const REPLAY_HELP: [(&str, &str); 5] = [
    ("[ ]", "step back, forward"),
    ("Left Right", "seek by a tenth; 0 goes to the start"),
    ("- +", "halve, double the speed"),
    ("g", "go to 1m30s, or to 12:04:31 UTC"),
    ("m", "go to the next mark"),
];

/// In a replay these come before the others.
pub fn replay_action(key: KeyEvent) -> Option<Action> {
    Some(Action::Control(match key.code {
        KeyCode::Char(' ' | 'Z') => Control::TogglePause,
        KeyCode::Char('[') => Control::StepBack,
        KeyCode::Char(']') => Control::StepForward,
        KeyCode::Char('-') => Control::Speed(0.5),
        KeyCode::Char('+' | '=') => Control::Speed(2.0),
        KeyCode::Left => Control::SeekTenths(-1),
        KeyCode::Right => Control::SeekTenths(1),
        KeyCode::Char('0') => Control::GoTo(Position::FromStart(Default::default())),
        KeyCode::Char('m') => Control::NextMark,
        KeyCode::Char('g') => return Some(Action::Change(Change::AskForTime)),
        _ => return None,
    }))
}

pub fn action(key: KeyEvent) -> Option<Action> {
    use KeyCode::{Char, Down, End, Esc, F, Home, Left, PageDown, PageUp, Right, Up};
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return match key.code {
            Char('c') => Some(Action::Quit),
            Char('z') => Some(Action::Suspend),
            Char('l') => Some(Action::Redraw),
            _ => None,
        };
    }
    Some(Action::Change(match key.code {
        Char('q') | F(10) => return Some(Action::Quit),
        Up | Char('k') => Change::MoveRows(-1),
        Down | Char('j') => Change::MoveRows(1),
        PageUp => Change::MovePages(-1),
        PageDown => Change::MovePages(1),
        Home => Change::MoveRows(isize::MIN),
        End => Change::MoveRows(isize::MAX),
        Char('<' | ',') | Left => Change::SortByNeighbour(-1),
        Char('>' | '.') | Right | F(6) => Change::SortByNeighbour(1),
        Char('P') => Change::SortBy(Column::Busy),
        Char('M') => Change::SortBy(Column::Memory),
        Char('N') => Change::SortBy(Column::Pid),
        Char('J') => Change::SortBy(Column::Jobs),
        Char('W') => Change::SortBy(Column::Wait),
        Char('I') => Change::InvertSort,
        Char('Z' | ' ') => Change::TogglePause,
        Char('?' | 'h') | F(1) => Change::ToggleHelp,
        Esc => Change::CloseHelp,
        _ => return None,
    }))
}
