//! The old public paths of `otop::export`.

use std::io::{self, Write};
use std::sync::Arc;

use crate::export::{JobWriter, PerfettoWriter};
use crate::model::Filter;
use crate::model::timeline::ResolvedTimeline;
use crate::sample::Sample;
use crate::text::grid::{Heading, align};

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

/// Lays rows out in aligned columns. Each column is given as its title and whether it is flush
/// left.
pub fn grid(columns: &[(&str, bool)], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut headings = Vec::new();
    for &(title, is_flush_left) in columns {
        headings.push(if is_flush_left { Heading::left(title) } else { Heading::right(title) });
    }
    align(&headings, rows)
}

impl JobWriter {
    /// Writes a block's jobs. Set `with_in_flight` to include the unfinished jobs, which is right
    /// if no later block repeats them.
    pub fn write(
        self,
        out: &mut impl Write,
        block: &Sample,
        filter: &Filter,
        with_in_flight: bool,
    ) -> io::Result<()> {
        self.write_block(out, &resolve(block, filter), with_in_flight)
    }
}

impl PerfettoWriter {
    /// Collects a block's dependencies. Call it for every block before writing any.
    pub fn survey(&mut self, block: &Sample, with_in_flight: bool) {
        self.collect_dependencies(&resolve(block, &Filter::default()), with_in_flight);
    }

    /// Writes a block. Set `with_in_flight` to include the unfinished jobs, which is right if no
    /// later block repeats them.
    pub fn write(
        &mut self,
        out: &mut impl Write,
        block: &Sample,
        filter: &Filter,
        with_in_flight: bool,
    ) -> io::Result<()> {
        self.write_block(out, &resolve(block, filter), with_in_flight)
    }
}

fn resolve(block: &Sample, filter: &Filter) -> ResolvedTimeline {
    ResolvedTimeline::new(Arc::new(block.clone()), filter)
}
