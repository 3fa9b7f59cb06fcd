//! Whether a source or probe works, and why not.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Working,
    /// Switched off, or of no use on this machine.
    Off,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// What it gives; or the cause, what is lost and the fix.
    pub detail: String,
}

impl Check {
    pub(super) fn working(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Working, detail: detail.into() }
    }

    pub(super) fn off(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Off, detail: detail.into() }
    }

    pub(super) fn failed(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Failed, detail: detail.into() }
    }
}
