//! Converting the traces that people attach to bug reports into the samples of a recording.
//!
//! 1. `packed` takes off gzip or zstd.
//! 2. `dat` reads a trace-cmd file, or `text` reads what ftrace or perf printed. Both give a
//!    `ParsedTrace`, which is a list of events.
//! 3. `jobs` puts the events together into jobs on one long timeline, the `AssembledJobs`. It also
//!    finds the `gaps`, from which events are missing.
//! 4. `blocks` cuts the time between the gaps into samples.

mod blocks;
mod buffers;
mod cursor;
mod dat;
mod event;
mod formats;
mod gaps;
mod i915;
mod jobs;
mod packed;
mod pages;
mod text;
mod threads;
mod trace;

use std::time::Duration;

use self::jobs::AssembledJobs;
pub use self::packed::unpack_if_starts_with;
use self::trace::ParsedTrace;
use crate::sample::{Sample, Text};

/// The most bytes that a trace may have. A trace, unlike a recording, is read into memory whole.
pub const LARGEST_TRACE: u64 = 2 << 30;

const HOW_TO_RECORD: &str = "record it with `trace-cmd record -e gpu_scheduler -e dma_fence \
                             -e drm:drm_vblank_event`, on AMD also `-e amdgpu:amdgpu_cs_ioctl`, \
                             and on i915 `-e 'i915:i915_request_*'`";

/// A kind of file that people take for a trace, and that otop does not read.
struct OtherFormat {
    offset: usize,
    magic: &'static [u8],
    advice: &'static str,
}

const OTHER_FORMATS: [OtherFormat; 5] = [
    OtherFormat {
        offset: 0,
        magic: b"PERFILE2",
        advice: "it is perf's own file: pass otop the text from \
                 `perf script --ns -F +pid --show-lost-events`",
    },
    OtherFormat { offset: 0, magic: b"\xfd7zXZ\0", advice: "unpack it with `xz -d` first" },
    OtherFormat { offset: 4, magic: b"1AY&SY", advice: "unpack it with `bzip2 -d` first" },
    OtherFormat { offset: 0, magic: b"PK\x03\x04", advice: "unpack it with `unzip` first" },
    OtherFormat { offset: 257, magic: b"ustar", advice: "unpack it with `tar -xf` first" },
];

pub(crate) struct ImportedTrace {
    /// There is at least one sample.
    pub samples: Vec<Sample>,
    /// What the user should be told about the trace. Each note is one line.
    pub notes: Vec<Text>,
    /// Whether some jobs, or their ends, may be missing or mixed up.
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

/// Converts a trace-cmd file or text, which may be packed. An error is a sentence for the user.
pub(crate) fn convert(bytes: &[u8]) -> Result<ImportedTrace, String> {
    let mut trace = parse(bytes)?;
    if trace.events.is_empty() {
        return Err(explain_lack_of_events(&trace));
    }
    trace.events.sort_by_key(|event| event.time_ns);
    let jobs = jobs::assemble(&trace);
    let samples = blocks::split(&trace, &jobs);
    let mut notes = notes(&trace, &jobs);
    let coverage_note = explain_coverage(&trace, &jobs, &samples);
    let has_losses = trace.has_losses()
        || jobs.missed_ends > 0
        || jobs.missed_queueings > 0
        || jobs.may_mix_cards
        || coverage_note.is_some();
    notes.extend(coverage_note.map(Text::from));
    Ok(ImportedTrace { samples, notes, has_losses })
}

fn parse(bytes: &[u8]) -> Result<ParsedTrace, String> {
    let packed::Unpacked { bytes, is_cut } = packed::unpack(bytes)?;
    if bytes.starts_with(dat::MAGIC) {
        let mut trace = dat::read(&bytes)?;
        trace.is_cut |= is_cut;
        return Ok(trace);
    }
    for format in &OTHER_FORMATS {
        if bytes.get(format.offset..).is_some_and(|rest| rest.starts_with(format.magic)) {
            return Err(format.advice.into());
        }
    }
    text::read(&bytes, is_cut)
}

/// Says how much of the trace counts, unless all of it does.
fn explain_coverage(
    trace: &ParsedTrace,
    jobs: &AssembledJobs,
    samples: &[Sample],
) -> Option<String> {
    let whole = trace.span();
    if jobs.gaps.covered_parts(&whole).is_empty() {
        return Some("events are missing throughout the trace, so engine time is unknown".into());
    }
    let whole_ns = whole.end - whole.start;
    let covered_ns: u64 = samples.iter().map(Sample::span).map(|span| span.end - span.start).sum();
    if covered_ns == whole_ns {
        return None;
    }
    let seconds = |ns: u64| Duration::from_nanos(ns).as_secs_f64();
    Some(format!(
        "only {:.3} s of the trace's {:.3} s count, because events are missing from the rest: \
         record with a larger buffer",
        seconds(covered_ns),
        seconds(whole_ns)
    ))
}

fn explain_lack_of_events(trace: &ParsedTrace) -> String {
    let ParsedTrace { skipped, unreadable, .. } = *trace;
    if unreadable > 0 {
        format!("its {unreadable} GPU events lack the fields that otop needs: {HOW_TO_RECORD}")
    } else if skipped > 0 {
        format!("none of its {skipped} events is a GPU's: {HOW_TO_RECORD}")
    } else {
        "it is no otop recording, trace-cmd file, ftrace text or `perf script` text".into()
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
    note_count(trace.lost_events(), "events or more were lost while tracing");
    note_count(jobs.missed_ends, "jobs have no end in the trace, and their time is left out");
    note_count(jobs.missed_queueings, "jobs have no queue event, and so no owner and no wait");

    if jobs.timeline.jobs.is_empty() {
        notes.push(format!("the trace has no GPU jobs: {HOW_TO_RECORD}"));
    } else if !jobs.has_ends {
        let lack = "no job ends in the trace after it was seen to run, so engine time is unknown";
        notes.push(format!("{lack}: {HOW_TO_RECORD}"));
    } else if jobs.timeline.jobs.iter().all(|job| job.queued_ns.is_none()) {
        let lack = "no job is queued in the trace, so owners and waits are unknown";
        notes.push(format!("{lack}: {HOW_TO_RECORD}"));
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
