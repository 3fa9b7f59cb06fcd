//! The traces that people attach to bug reports, as the samples of a recording.

mod blocks;
mod dat;
mod event;
mod jobs;
mod pages;
mod text;

use crate::sample::{Sample, Text};
use event::Trace;

/// A trace is read into memory, unlike a recording.
pub const LARGEST_TRACE: u64 = 2 << 30;

const ENABLE: &str = "record it with `trace-cmd record -e gpu_scheduler -e dma_fence -e drm:drm_vblank_event`, \
                      and on AMD also `-e amdgpu:amdgpu_cs_ioctl`";

pub fn check_size(bytes: u64) -> Result<(), String> {
    if bytes > LARGEST_TRACE {
        return Err(format!(
            "a trace may have {} GiB: cut it with `trace-cmd split`",
            LARGEST_TRACE >> 30
        ));
    }
    Ok(())
}

/// Returns at least one sample, and what the reader should be told.
pub fn read(bytes: &[u8]) -> Result<(Vec<Sample>, Vec<Text>), String> {
    let mut trace =
        if bytes.starts_with(dat::MAGIC) { dat::read(bytes)? } else { text::read(bytes)? };
    if trace.events.is_empty() {
        return Err(match (trace.skipped, trace.unreadable) {
            (0, 0) => "it is no otop recording, trace-cmd file or ftrace text".into(),
            (skipped, 0) => format!("none of its {skipped} events is a GPU's: {ENABLE}"),
            (_, unreadable) => {
                format!("its {unreadable} GPU events lack the fields that otop needs: {ENABLE}")
            }
        });
    }
    trace.events.sort_by_key(|event| event.time_ns);
    let history = jobs::assemble(&trace);
    let notes = notes(&trace, &history);
    Ok((blocks::split(&trace, history), notes))
}

fn notes(trace: &Trace, history: &jobs::History) -> Vec<Text> {
    let has_jobs = !history.timeline.jobs.is_empty();
    let counts = [
        (trace.skipped, "events of other kinds were skipped"),
        (trace.unreadable, "GPU events could not be read, and their jobs are missing"),
        (trace.lost, "events or more were lost while tracing"),
        (history.incomplete, "jobs have no end in the trace, and are charged no time"),
    ];
    let counts = counts
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    let remarks = [
        (!has_jobs).then(|| format!("the trace has no GPU jobs: {ENABLE}")),
        (has_jobs && !history.has_ends).then(|| format!("no job ends in the trace, so engine time is unknown: {ENABLE}")),
        history.may_mix_cards.then(|| "jobs end out of order; these events cannot tell two cards apart, so times may be wrong".into()),
        trace.is_cut.then(|| "the trace is cut short or damaged, and a part of it is missing".into()),
    ];
    counts.chain(remarks.into_iter().flatten()).map(Text::from).collect()
}
