//! Converting the traces that people attach to bug reports into the samples of a recording.
//!
//! 1. `dat` reads a trace-cmd file, or `text` reads ftrace text. Both give a `ParsedTrace`,
//!    which is a list of events.
//! 2. `jobs` puts the events together into jobs on one long timeline, the `AssembledJobs`.
//! 3. `blocks` cuts that timeline into samples.

mod blocks;
mod cursor;
mod dat;
mod event;
mod formats;
mod jobs;
mod pages;
mod printed;
mod text;
mod trace;

use self::jobs::AssembledJobs;
use self::trace::ParsedTrace;
use crate::sample::{Sample, Text};

/// The most bytes that a trace may have. A trace, unlike a recording, is read into memory whole.
pub const LARGEST_TRACE: u64 = 2 << 30;

const HOW_TO_RECORD: &str = "record it with `trace-cmd record -e gpu_scheduler -e dma_fence \
                             -e drm:drm_vblank_event`, and on AMD also `-e amdgpu:amdgpu_cs_ioctl`";

pub(crate) struct ImportedTrace {
    /// There is at least one sample.
    pub samples: Vec<Sample>,
    /// What the user should be told about the trace. Each note is one line.
    pub notes: Vec<Text>,
    /// Whether some jobs, or their ends, may be missing.
    pub has_losses: bool,
}

/// Refuses a trace of more than [`LARGEST_TRACE`] bytes, with advice for the user.
pub fn check_size(bytes: u64) -> Result<(), String> {
    if bytes > LARGEST_TRACE {
        let gibibytes = LARGEST_TRACE >> 30;
        return Err(format!("a trace may have {gibibytes} GiB: cut it with `trace-cmd split`"));
    }
    Ok(())
}

/// Returns a trace's samples, of which there is at least one, and the notes about it.
pub fn read(bytes: &[u8]) -> Result<(Vec<Sample>, Vec<Text>), String> {
    let trace = convert(bytes)?;
    Ok((trace.samples, trace.notes))
}

/// Converts a trace-cmd file or ftrace text. An error is a sentence for the user.
pub(crate) fn convert(bytes: &[u8]) -> Result<ImportedTrace, String> {
    let mut trace =
        if bytes.starts_with(dat::MAGIC) { dat::read(bytes)? } else { text::read(bytes)? };
    if trace.events.is_empty() {
        return Err(explain_lack_of_events(&trace));
    }
    trace.events.sort_by_key(|event| event.time_ns);
    let jobs = jobs::assemble(&trace);
    Ok(ImportedTrace {
        samples: blocks::split(&trace, &jobs),
        notes: notes(&trace, &jobs),
        has_losses: trace.has_losses() || jobs.missed_ends > 0,
    })
}

fn explain_lack_of_events(trace: &ParsedTrace) -> String {
    let ParsedTrace { skipped, unreadable, .. } = *trace;
    if unreadable > 0 {
        format!("its {unreadable} GPU events lack the fields that otop needs: {HOW_TO_RECORD}")
    } else if skipped > 0 {
        format!("none of its {skipped} events is a GPU's: {HOW_TO_RECORD}")
    } else {
        "it is no otop recording, trace-cmd file or ftrace text".into()
    }
}

fn notes(trace: &ParsedTrace, jobs: &AssembledJobs) -> Vec<Text> {
    let mut notes: Vec<String> = Vec::new();
    let mut note_count = |count: u64, what: &str| {
        if count > 0 {
            notes.push(format!("{count} {what}"));
        }
    };
    note_count(trace.skipped, "events of other kinds were skipped");
    note_count(trace.unreadable, "GPU events could not be read, and their jobs are missing");
    note_count(trace.lost, "events or more were lost while tracing");
    note_count(jobs.missed_ends, "jobs have no end in the trace, and are charged no time");

    if jobs.timeline.jobs.is_empty() {
        notes.push(format!("the trace has no GPU jobs: {HOW_TO_RECORD}"));
    } else if !jobs.has_ends {
        notes.push(format!("no job ends in the trace, so engine time is unknown: {HOW_TO_RECORD}"));
    }
    if jobs.may_mix_cards {
        let note = "jobs end out of order; these events cannot tell two cards apart, \
                    so times may be wrong";
        notes.push(note.into());
    }
    if trace.is_cut {
        notes.push("the trace is cut short or damaged, and a part of it is missing".into());
    }
    notes.into_iter().map(Text::from).collect()
}
