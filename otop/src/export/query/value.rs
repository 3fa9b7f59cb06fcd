//! A field's value, and the ways in which nvidia-smi writes values.

use serde_json::{Value as Json, json};

use super::Subject;
use crate::model::Device;
use crate::text::time::LocalTime;

const MIB: u64 = 1 << 20;
/// In the captures of drivers up to 536, nvidia-smi rounds MiB down, and in those from 590 on it
/// rounds up. The change is taken to have come with this driver, whose idle GPUs show `1MiB`.
const FIRST_DRIVER_TO_ROUND_UP: u32 = 550;

/// One of nvidia-smi's fields.
pub struct SmiField {
    /// The name in its header, and then the others that it takes.
    pub names: &'static [&'static str],
    pub unit: Option<&'static str>,
    pub(super) read: fn(Subject) -> Option<Value>,
}

pub enum Value {
    Json(Json),
    /// A number that is written with two decimals.
    Watts(f64),
}

impl Value {
    pub const UNKNOWN: Self = Self::Json(Json::Null);

    pub fn into_json(self) -> Json {
        match self {
            Self::Json(json) => json,
            Self::Watts(watts) => json!(watts),
        }
    }

    /// Returns `None` if it is unknown. The text is not yet safe to print.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Json(Json::Null) => None,
            Self::Json(json) => Some(plain(json)),
            Self::Watts(watts) => Some(format!("{watts:.2}")),
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Json(Json::Number(_)) | Self::Watts(_))
    }
}

/// A list of words, such as the reasons to throttle, has spaces between them.
fn plain(json: &Json) -> String {
    match json {
        Json::String(text) => text.clone(),
        Json::Array(items) if items.iter().all(Json::is_string) => {
            items.iter().map(plain).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

pub(super) const fn field(
    names: &'static [&'static str],
    read: fn(Subject) -> Option<Value>,
) -> SmiField {
    SmiField { names, unit: None, read }
}

pub(super) const fn with_unit(
    unit: &'static str,
    names: &'static [&'static str],
    read: fn(Subject) -> Option<Value>,
) -> SmiField {
    SmiField { names, unit: Some(unit), read }
}

pub fn words(text: Option<impl AsRef<str>>) -> Option<Value> {
    Some(Value::Json(json!(text?.as_ref())))
}

pub fn number(number: Option<impl Into<u64>>) -> Option<Value> {
    Some(Value::Json(json!(number?.into())))
}

pub fn rounded(number: Option<f64>) -> Option<Value> {
    Some(Value::Json(json!(number?.round() as i64)))
}

pub fn watts(watts: Option<f64>) -> Option<Value> {
    watts.map(Value::Watts)
}

pub fn enabled(is_on: Option<bool>) -> Option<Value> {
    words(Some(if is_on? { "Enabled" } else { "Disabled" }))
}

pub fn yes(is_so: Option<bool>) -> Option<Value> {
    words(Some(if is_so? { "Yes" } else { "No" }))
}

pub fn hexadecimal(number: Option<impl Into<u64>>, digits: usize) -> Option<Value> {
    words(Some(format!("0x{:0digits$X}", number?.into())))
}

/// Rounds as the nvidia-smi of the device's driver does.
pub fn mebibytes(bytes: Option<u64>, device: &Device) -> Option<Value> {
    let version = device.sensors.driver_version.as_deref().unwrap_or_default();
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let rounds_up = major.is_some_and(|major| major >= FIRST_DRIVER_TO_ROUND_UP);
    number(Some(if rounds_up { bytes?.div_ceil(MIB) } else { bytes? / MIB }))
}

/// The local time, as in `2026/07/03 22:22:27.218`.
pub(super) fn timestamp(subject: Subject) -> Option<Value> {
    let local = LocalTime::new(subject.snapshot.time?)?;
    words(Some(format!("{} {}", local.date.replace('-', "/"), local.time)))
}
