//! `otop gpus --query`: chosen fields, with a row for each GPU or each process that computes.
//!
//! A field has otop's name, which is its name in JSON, or nvidia-smi's. A query in nvidia-smi's
//! terms is answered in that tool's format too, so that its scripts go on working.

mod app_fields;
mod field;
mod gpu_fields;
mod output;
mod value;

use field::Field;
pub use field::help;
pub use output::Style;

use crate::model::{Device, Process, Snapshot};

/// The fields of `--format csv` without a query. New ones go at the end.
const USUAL_FIELDS: &str = "time,index,id,name,state,busy_percent,memory_used_bytes,\
                            memory_total_bytes,power_watts,temperature_celsius";

/// What each row stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Gpus,
    ComputeApps,
}

pub struct Query {
    rows: Rows,
    fields: Vec<Field>,
    is_nvidia_smis: bool,
}

/// What a row's fields are read from.
#[derive(Clone, Copy)]
struct Subject<'a> {
    snapshot: &'a Snapshot,
    device: &'a Device,
    /// `None` in the row of a GPU.
    process: Option<&'a Process>,
}

impl Query {
    pub fn usual() -> Self {
        let fields = USUAL_FIELDS.split(',').map(|name| Field::Own(name.to_owned())).collect();
        Self { rows: Rows::Gpus, fields, is_nvidia_smis: false }
    }

    /// Parses names with commas between them. A name that both tools have is taken as nvidia-smi's.
    pub fn as_nvidia_smi(list: &str, rows: Rows) -> Result<Self, String> {
        let mut fields = Vec::new();
        for name in names(list) {
            let field = Field::of_nvidia_smi(name, rows).or_else(|| Field::own(name, rows));
            fields.push(field.ok_or_else(|| field::unknown(name, rows))?);
        }
        Ok(Self { rows, fields, is_nvidia_smis: true })
    }

    /// Parses names with commas between them, and tells from them whose they are, and of what.
    pub fn by_its_names(list: &str, expects_nvidia_smi: bool) -> Result<Self, String> {
        let is_known = |name, rows| Field::of_nvidia_smi(name, rows).is_some();
        if names(list).any(|name| is_known(name, Rows::ComputeApps) && !is_known(name, Rows::Gpus))
        {
            return Self::as_nvidia_smi(list, Rows::ComputeApps);
        }
        match names(list).map(|name| Field::own(name, Rows::Gpus)).collect() {
            Some(fields) if !expects_nvidia_smi => {
                Ok(Self { rows: Rows::Gpus, fields, is_nvidia_smis: false })
            }
            _ => Self::as_nvidia_smi(list, Rows::Gpus),
        }
    }

    pub fn rows(&self) -> Rows {
        self.rows
    }

    pub fn is_nvidia_smis(&self) -> bool {
        self.is_nvidia_smis
    }

    /// Whether a field is worked out from two samples, even on NVIDIA's GPUs.
    pub fn needs_interval(&self) -> bool {
        self.own_names().any(|name| {
            name.ends_with("_active_percent") || name.ends_with("_ns") || name == "cpu_percent"
        })
    }

    /// Whether it asks for the traffic over PCIe, which takes a while to measure.
    pub fn has_throughput(&self) -> bool {
        self.own_names().any(|name| name.ends_with("_bytes_per_second"))
    }

    /// Names the fields that nvidia-smi has and otop does not read.
    pub fn warning(&self) -> Option<String> {
        let unread = self.fields.iter().filter(|field| matches!(field, Field::Unread(_)));
        let names: Vec<&str> = unread.map(Field::name).collect();
        if names.is_empty() {
            return None;
        }
        Some(format!("otop does not read these, so they are always [N/A]: {}", names.join(", ")))
    }

    fn own_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(|field| matches!(field, Field::Own(_))).map(Field::name)
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
