//! The writers as the fuzz tests call them, with a raw sample for a block.

use std::io::{self, Write};
use std::sync::Arc;

use super::{JobWriter, PerfettoWriter};
use crate::model::Filter;
use crate::model::timeline::ResolvedTimeline;
use crate::sample::Sample;

impl JobWriter {
    pub(crate) fn write(
        self,
        out: &mut impl Write,
        block: &Arc<Sample>,
        filter: &Filter,
        is_last: bool,
    ) -> io::Result<()> {
        self.write_block(out, &ResolvedTimeline::new(block.clone(), filter), is_last)
    }
}

impl PerfettoWriter {
    pub(crate) fn survey(&mut self, block: &Arc<Sample>, is_last: bool) {
        let timeline = ResolvedTimeline::new(block.clone(), &Filter::default());
        self.collect_dependencies(&timeline, is_last);
    }

    pub(crate) fn write(
        &mut self,
        out: &mut impl Write,
        block: &Arc<Sample>,
        filter: &Filter,
        is_last: bool,
    ) -> io::Result<()> {
        self.write_block(out, &ResolvedTimeline::new(block.clone(), filter), is_last)
    }
}
