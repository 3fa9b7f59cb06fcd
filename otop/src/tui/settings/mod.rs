//! The user's settings for the TUI. The `file` module reads and writes them as TOML.

mod file;

use std::time::Duration;

use crate::text::columns::Column;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The time between samples, or `None` if the settings leave that open.
    pub interval: Option<Duration>,
    /// The column that the process table is sorted by.
    pub sort: Column,
    pub descending: bool,
    pub columns: Vec<Column>,
    pub tree: bool,
    pub group: Group,
    pub color: bool,
    pub ascii: bool,
    pub mouse: bool,
    /// Whether sending signals is forbidden.
    pub readonly: bool,
}

/// What the process table's rows are grouped by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    None,
    User,
    Container,
    Name,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            interval: None,
            sort: Column::Busy,
            descending: true,
            columns: vec![
                Column::Pid,
                Column::User,
                Column::Gpu,
                Column::Kind,
                Column::Busy,
                Column::Fps,
                Column::Engines,
                Column::Memory,
                Column::Jobs,
                Column::WaitP99,
                Column::Launches,
                Column::Copies,
                Column::Blocked,
                Column::Bound,
                Column::Time,
                Column::Power,
                Column::Cpu,
                Column::HostMemory,
                Column::Workload,
                Column::Name,
            ],
            tree: false,
            group: Group::None,
            color: true,
            ascii: false,
            mouse: true,
            readonly: false,
        }
    }
}

impl Group {
    const ALL: [Self; 4] = [Self::None, Self::User, Self::Container, Self::Name];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::User => "user",
            Self::Container => "container",
            Self::Name => "name",
        }
    }

    /// The grouping that the `G` key switches to from this one.
    pub(super) fn next(self) -> Self {
        match self {
            Self::None => Self::User,
            Self::User => Self::Container,
            Self::Container => Self::Name,
            Self::Name => Self::None,
        }
    }
}
