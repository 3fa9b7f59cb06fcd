//! What `otop::export` had.

pub use crate::text::grid::grid;

pub mod api {
    pub use crate::text::api::{figures, line, sentence, word};
}

pub mod columns {
    pub use crate::text::columns::{COLUMNS, Column, workload};
}

pub mod figures {
    pub use crate::text::figures::{engine_rank, event, instance, main, others, state, throttle};
}

pub mod metrics {
    pub use crate::metrics::{Dialect, Label, Metrics, Page};
}

pub mod text {
    pub use crate::text::parse::{parse_duration, parse_interval};
    pub use crate::text::{
        UNKNOWN, bytes, celsius, duration, is_unprintable, joules, label, marked, memory, name,
        or_unknown, percent, printable, rate, sourced, watts,
    };
}

pub mod why {
    pub use crate::export::json::write_findings as write_json;
    pub use crate::text::why::verdict::{Verdict, verdict};
    pub use crate::text::why::{
        Comparison, Section, Severity, evidence, holder, party, timeline, write_report,
    };
}
