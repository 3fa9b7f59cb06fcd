//! What each key and click does. The keys follow htop's.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

use super::menus;
use super::timeline::Motion;
use super::{App, Prompt, VIEWS, View};
use crate::playback::position::Position;
use crate::source::Tasks;
use crate::text::columns::Column;
use crate::tui::Control;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Only draws a frame.
    Nothing,
    Quit,
    Suspend,
    Redraw,
    Show(View),
    Back,
    Open,
    Help,
    Pause,
    Move(isize),
    Page(isize),
    Select(usize),
    Menu(menus::Menu),
    SignalMenu,
    Ask(Prompt),
    Type(KeyCode),
    SearchAgain,
    Sort(Column),
    SortByNeighbour(isize),
    Invert,
    Tree,
    CycleGroup,
    User(Option<String>),
    Tasks(Tasks),
    ToggleColumn(Column),
    ToggleColor,
    ToggleAscii,
    ToggleMouse,
    SaveSettings,
    ZoomGraphs(isize),
    CycleZoom,
    Timeline(Motion),
    Control(Control),
}

/// Titles have no key.
#[rustfmt::skip]
pub const HELP: &[(&str, &str)] = &[
    ("", "Everywhere"),
    ("1 2 3 4 Tab", "overview, processes, stalls, timeline"),
    ("Up Down j k", "move; also PgUp, PgDn, Home, End"),
    ("Enter Esc", "open; go back"),
    ("Z Space", "pause"),
    ("s", "live: save the last 30 s as a recording"),
    ("F2 c  F12", "columns and settings; save them"),
    ("q F10", "quit"),
    ("", "Processes"),
    ("< > F6", "sort by a neighbouring column; choose"),
    ("P M N T J W", "by load, memory, pid, time, jobs, wait"),
    ("I", "invert the order"),
    ("/ F3  n", "search; the next match"),
    ("\\ F4  u", "filter by text; by user"),
    ("t F5  G", "tree; group by user, container, name"),
    ("a  H", "all processes; all threads"),
    ("F9", "send a signal"),
    ("z + -", "zoom the graphs"),
    ("", "Timeline"),
    ("+ -", "zoom"),
    ("Left Right", "pan; End follows the newest"),
    ("< >", "select the previous, next job"),
    ("w", "go to the worst stall"),
    ("", "Replay"),
    ("[ ]", "step back, forward"),
    ("Left Right", "seek by a tenth; 0 goes to the start"),
    ("- +", "halve, double the speed"),
    ("g  m", "go to 1m30s or 12:04:31 UTC; next mark"),
    ("", "Figures"),
    ("-  ~", "unknown; an estimate"),
    ("WAIT P99", "from queued to started, 99th percentile"),
    ("KIND", "G graphics, C compute"),
];

impl App {
    /// `None` if it means nothing here.
    pub fn action(&self, event: &Event) -> Option<Action> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key_action(*key),
            Event::Mouse(mouse) => self.mouse_action(*mouse),
            _ => None,
        }
    }

    fn mouse_action(&self, mouse: MouseEvent) -> Option<Action> {
        let zooms = self.view == View::Timeline && self.menu.is_none() && !self.help;
        match mouse.kind {
            MouseEventKind::ScrollUp => {
                Some(if zooms { Action::Timeline(Motion::Zoom(-1)) } else { Action::Move(-3) })
            }
            MouseEventKind::ScrollDown => {
                Some(if zooms { Action::Timeline(Motion::Zoom(1)) } else { Action::Move(3) })
            }
            MouseEventKind::Down(MouseButton::Left) => {
                let (area, action) = self
                    .targets
                    .iter()
                    .rfind(|(area, _)| area.contains((mouse.column, mouse.row).into()))?;
                Some(match action {
                    Action::Timeline(Motion::Pick(lane, _)) => {
                        Action::Timeline(Motion::Pick(*lane, mouse.column - area.x))
                    }
                    action => action.clone(),
                })
            }
            _ => None,
        }
    }

    fn key_action(&self, key: KeyEvent) -> Option<Action> {
        use KeyCode::*;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                Char('c') => Some(Action::Quit),
                Char('z') => Some(Action::Suspend),
                Char('l') => Some(Action::Redraw),
                _ => None,
            };
        }
        if self.prompt.is_some() {
            return Some(Action::Type(key.code));
        }
        let is_covered = self.menu.is_some() || self.help;
        let movement = match key.code {
            Up | Char('k') => Some(Action::Move(-1)),
            Down | Char('j') => Some(Action::Move(1)),
            PageUp => Some(Action::Page(-1)),
            PageDown => Some(Action::Page(1)),
            Home => Some(Action::Move(isize::MIN)),
            End => Some(Action::Move(isize::MAX)),
            Esc => Some(Action::Back),
            _ => None,
        };
        if let Some((menu, at)) = &self.menu {
            return match key.code {
                Enter | Char(' ') => {
                    self.items(menu).into_iter().nth(*at).map(|(_, action)| action)
                }
                Char('q') | F(10) | F(2) => Some(Action::Back),
                F(12) => Some(Action::SaveSettings),
                _ => movement,
            };
        }
        let in_timeline =
            (self.view == View::Timeline && !is_covered).then(|| timeline_key(key.code)).flatten();
        let in_replay = self.playback.as_ref().and_then(|_| replay_key(key.code));
        let in_table =
            || (self.shows_table() && !is_covered).then(|| self.table_key(key.code)).flatten();
        in_timeline
            .or(in_replay)
            .or(movement)
            .or_else(in_table)
            .or_else(|| self.general_key(key.code))
    }

    fn general_key(&self, key: KeyCode) -> Option<Action> {
        use KeyCode::*;
        let view = |step: usize| Action::Show(VIEWS[(self.view as usize + step) % VIEWS.len()].0);
        Some(match key {
            Char('q') | F(10) => Action::Quit,
            Char(digit @ '1'..='4') => Action::Show(VIEWS[digit as usize - '1' as usize].0),
            Tab => view(1),
            BackTab => view(VIEWS.len() - 1),
            Enter if self.help => Action::Help,
            Enter => Action::Open,
            Char('?' | 'h') | F(1) => Action::Help,
            Char('Z' | ' ') => Action::Pause,
            Char('c') | F(2) => Action::Menu(menus::Menu::Setup),
            F(12) => Action::SaveSettings,
            Char('s') if self.playback.is_none() => Action::Control(Control::SaveRecording),
            _ => return None,
        })
    }

    fn table_key(&self, key: KeyCode) -> Option<Action> {
        use KeyCode::*;
        Some(match key {
            F(9) if self.can_signal() => Action::SignalMenu,
            Char('z') => Action::CycleZoom,
            Char('+' | '=') => Action::ZoomGraphs(-1),
            Char('-') => Action::ZoomGraphs(1),
            _ if self.detail.is_some() => return None,
            Char('<' | ',') | Left => Action::SortByNeighbour(-1),
            Char('>' | '.') | Right => Action::SortByNeighbour(1),
            F(6) => Action::Menu(menus::Menu::Sort),
            Char('P') => Action::Sort(Column::Busy),
            Char('M') => Action::Sort(Column::Memory),
            Char('N') => Action::Sort(Column::Pid),
            Char('T') => Action::Sort(Column::Time),
            Char('J') => Action::Sort(Column::Jobs),
            Char('W') => Action::Sort(Column::WaitP99),
            Char('I') => Action::Invert,
            Char('/') | F(3) => Action::Ask(Prompt::Search),
            Char('n') => Action::SearchAgain,
            Char('\\') | F(4) => Action::Ask(Prompt::Filter),
            Char('u') => Action::Menu(menus::Menu::User),
            Char('t') | F(5) => Action::Tree,
            Char('G') => Action::CycleGroup,
            Char('a') if self.playback.is_none() => Action::Tasks(Tasks::Processes),
            Char('H') if self.playback.is_none() => Action::Tasks(Tasks::Threads),
            _ => return None,
        })
    }

    /// The keys on the bar, most wanted first, each with its label. Help and Quit always fit.
    pub fn bar(&self) -> Vec<(&'static str, &'static str, Action)> {
        use KeyCode::*;
        let own: &[_] = match self.view {
            _ if self.menu.is_some() => &[("Enter", "Choose", Enter), ("Esc", "Close", Esc)],
            _ if self.detail.is_some() || self.help => {
                &[("Esc", "Back", Esc), ("F9", "Signal", F(9))]
            }
            View::Stalls => &[("Enter", "Worst on timeline", Enter), ("s", "Save", Char('s'))],
            View::Timeline => &[
                ("+", "In", Char('+')),
                ("-", "Out", Char('-')),
                ("<", "Job", Char('<')),
                (">", "Job", Char('>')),
                ("w", "Worst", Char('w')),
                ("End", "Follow", End),
                ("s", "Save", Char('s')),
            ],
            _ => &[
                ("F2", "Setup", F(2)),
                ("F3", "Search", F(3)),
                ("F4", "Filter", F(4)),
                ("F5", "Tree", F(5)),
                ("F6", "Sort", F(6)),
                ("F9", "Signal", F(9)),
                ("Enter", "Detail", Enter),
                ("G", "Group", Char('G')),
                ("a", "All", Char('a')),
                ("z", "Zoom", Char('z')),
                ("s", "Save", Char('s')),
            ],
        };
        let pause = [("Space", "Pause", Char(' '))];
        let replay = [
            pause[0],
            ("[", "Back", Char('[')),
            ("]", "Step", Char(']')),
            ("g", "Go to", Char('g')),
            ("m", "Mark", Char('m')),
        ];
        let keys = match (&self.menu, &self.playback) {
            (Some(_), _) => own.to_vec(),
            (_, Some(_)) if self.shows_table() && self.detail.is_none() => [&replay, own].concat(),
            _ => [own, &pause].concat(),
        };
        let keys = keys
            .into_iter()
            .filter_map(|(key, label, code)| Some((key, label, self.key_action(code.into())?)));
        [("?", "Help", Action::Help)]
            .into_iter()
            .chain(keys)
            .chain([("q", "Quit", Action::Quit)])
            .collect()
    }
}

fn timeline_key(key: KeyCode) -> Option<Action> {
    use KeyCode::*;
    Some(Action::Timeline(match key {
        Char('+' | '=') => Motion::Zoom(-1),
        Char('-') => Motion::Zoom(1),
        Left => Motion::Pan(-1),
        Right => Motion::Pan(1),
        PageUp => Motion::Pan(-4),
        PageDown => Motion::Pan(4),
        Home => Motion::Pan(isize::MIN),
        End => Motion::Follow,
        Char('<' | ',') => Motion::Job(-1),
        Char('>' | '.') => Motion::Job(1),
        Char('w') => Motion::Worst,
        _ => return None,
    }))
}

fn replay_key(key: KeyCode) -> Option<Action> {
    use KeyCode::*;
    Some(Action::Control(match key {
        Char('[') => Control::StepBack,
        Char(']') => Control::StepForward,
        Char('-') => Control::Speed(0.5),
        Char('+' | '=') => Control::Speed(2.0),
        Left => Control::SeekTenths(-1),
        Right => Control::SeekTenths(1),
        Char('0') => Control::GoTo(Position::FromStart(Default::default())),
        Char('m') => Control::NextMark,
        Char('g') => return Some(Action::Ask(Prompt::GoTo)),
        _ => return None,
    }))
}
