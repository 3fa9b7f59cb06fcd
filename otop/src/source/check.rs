//! The record that says whether a source, probe or device works, and if not, why.

use serde::Serialize;

/// The outcome of a [`Check`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The source works.
    Working,
    /// The source is switched off, or is of no use on this machine.
    Off,
    /// The source should work here but does not, so some figures are missing.
    Failed,
}

/// The state of one source, probe or device. `otop doctor` prints these.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// What was checked, such as `ebpf`, `nvml` or `device 0000:03:00.0`.
    pub name: String,
    /// Whether it works.
    pub status: Status,
    /// A line for people to read. For a source that works, it says what the source gives.
    /// Otherwise it gives the cause, what is lost and how to fix it.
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
