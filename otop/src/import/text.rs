//! The lines of ftrace text, as tracefs and `trace-cmd report` print them:
//!
//! ```text
//! game-4242 (   4240) [003] d.h2. 8.119358: drm_sched_job_done: fence=32:1 signaled
//! name-tid  (pid)     [cpu] flags time:     event:              fields
//! ```
//!
//! The columns between the thread and the time are optional. Other lines are passed over,
//! since people paste traces into mails and bug reports.

use super::event::Tracepoint;
use super::printed::PrintedFields;
use super::trace::ParsedTrace;

/// A line is cut off after this many bytes. No event that otop uses is nearly so long.
const LONGEST_LINE: usize = 4096;
const SECOND_NS: u64 = 1_000_000_000;
const DIGITS_OF_NS: u32 = 9;
const BYTE_ORDER_MARK: char = '\u{feff}';
/// What ftrace prints for a thread whose name it has forgotten.
const UNKNOWN_NAME: &str = "<...>";

/// Reads UTF-8, or UTF-16 with a byte order mark. It fails only if there are too many events.
pub fn read(bytes: &[u8]) -> Result<ParsedTrace, String> {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    let mut trace = ParsedTrace::default();
    for line in text.split(['\n', '\r']) {
        // Files that were joined have a byte order mark at the start of each part.
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
        let line = &line[..line.floor_char_boundary(LONGEST_LINE)];
        if let Some(event) = EventLine::parse(line) {
            add_event(&mut trace, &event)?;
        } else if reports_loss(line) {
            // The count is the only word of the line that is a number.
            trace.add_lost(line.split(['[', ' ']).find_map(|word| word.parse().ok()));
        } else if names_gpu_event(line) {
            // The event has lost its columns, as happens when a mail program wraps lines.
            trace.unreadable += 1;
        }
    }
    Ok(trace)
}

/// tracefs prints `CPU:1 [LOST 5 EVENTS]`, and trace-cmd `CPU:1 [5 EVENTS DROPPED]`.
fn reports_loss(line: &str) -> bool {
    line.starts_with("CPU:") && (line.contains("LOST") || line.contains("DROPPED"))
}

/// Whether a line contains the name of an event that otop uses, followed by a colon.
fn names_gpu_event(line: &str) -> bool {
    let mut labels = line.split_whitespace().filter_map(|word| word.strip_suffix(':'));
    labels.any(|label| Tracepoint::named(label).is_some())
}

fn add_event(trace: &mut ParsedTrace, line: &EventLine) -> Result<(), String> {
    let tracepoint = Tracepoint::named(&line.event_name.to_ascii_lowercase());
    let Some(thread) = Thread::parse(line.before_time) else {
        match tracepoint {
            Some(_) => trace.unreadable += 1,
            None => trace.skipped += 1,
        }
        return Ok(());
    };

    let known_name = trace.thread_names.get(&thread.tid).map(|name| &**name);
    if thread.name != UNKNOWN_NAME && known_name != Some(thread.name) {
        trace.thread_names.insert(thread.tid, thread.name.into());
    }
    if let Some(pid) = thread.pid {
        trace.pids.insert(thread.tid, pid);
    }
    trace.switch_to_cpu(thread.cpu.unwrap_or(0), line.time_ns);

    let Some(tracepoint) = tracepoint else {
        trace.skipped += 1;
        return Ok(());
    };
    trace.add(line.time_ns, thread.tid, tracepoint, &PrintedFields::new(tracepoint, line.fields))
}

/// A line that has been split at its time, which is the one column that is easy to recognize.
struct EventLine<'a> {
    before_time: &'a str,
    time_ns: u64,
    event_name: &'a str,
    fields: &'a str,
}

impl<'a> EventLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        // The first word is part of the thread's name, even if it looks like a time.
        for word in words(line).skip(1) {
            if let Some(time_ns) = parse_time(word.text)
                && let Some((event_name, fields)) = line[word.end()..].split_once(':')
            {
                let before_time = &line[..word.start];
                return Some(Self { before_time, time_ns, event_name: event_name.trim(), fields });
            }
        }
        None
    }
}

/// Reads a time in seconds such as `8.119358:`, and returns it in nanoseconds.
fn parse_time(word: &str) -> Option<u64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let missing_digits = DIGITS_OF_NS.checked_sub(fraction.len() as u32)?;
    let fraction_ns = fraction.parse::<u64>().ok()? * 10u64.pow(missing_digits);
    seconds.parse::<u64>().ok()?.checked_mul(SECOND_NS)?.checked_add(fraction_ns)
}

/// What the columns before the time say of the thread that was running.
struct Thread<'a> {
    name: &'a str,
    tid: u32,
    pid: Option<u32>,
    cpu: Option<u32>,
}

impl<'a> Thread<'a> {
    fn parse(columns: &'a str) -> Option<Self> {
        // The name may itself hold spaces, dashes and digits, so the search begins at the end.
        for word in words(columns).rev() {
            let Some((end_of_name, tid)) = word.text.rsplit_once('-') else { continue };
            let Ok(tid) = tid.parse() else { continue };
            let name = &columns[..word.start + end_of_name.len()];
            let rest = &columns[word.end()..];
            return Some(Self {
                // Mails quote with `> `.
                name: name.trim_start_matches(['>', ' ']),
                tid,
                pid: between(rest, '(', ')').and_then(|pid| pid.trim().parse().ok()),
                cpu: between(rest, '[', ']').and_then(|cpu| cpu.parse().ok()),
            });
        }
        None
    }
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    let (_, after_open) = text.split_once(open)?;
    let (inside, _) = after_open.split_once(close)?;
    Some(inside)
}

/// A word, and the offset in its line at which it starts.
struct Word<'a> {
    start: usize,
    text: &'a str,
}

impl Word<'_> {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

fn words(line: &str) -> impl DoubleEndedIterator<Item = Word<'_>> {
    let line_address = line.as_ptr().addr();
    line.split_whitespace()
        .map(move |text| Word { start: text.as_ptr().addr() - line_address, text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_decides_the_encoding() {
        let line = "\u{feff}é-7 [000] 1.5: drm_sched_job_done: fence=8:1 signaled\r\n";
        let utf_8 = line.as_bytes().to_vec();
        let utf_16_le = line.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let utf_16_be = line.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [utf_8, utf_16_le, utf_16_be] {
            let trace = read(&bytes).unwrap();
            assert_eq!(trace.events[0].time_ns, 1_500_000_000);
            assert_eq!(&*trace.thread_names[&7], "é");
        }
    }
}
