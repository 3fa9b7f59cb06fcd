//! ftrace text, from tracefs or `trace-cmd report`:
//!
//! ```text
//! game-4242 (   4240) [003] d.h2. 8.119358: drm_sched_job_done: fence=32:1 signaled
//! ```
//!
//! The columns between the task and the time are optional. Other lines are passed over.

use super::event::{Fields, Kind, Trace};
use crate::source::decode_text;

/// No event that matters comes near this.
const LONGEST_LINE: usize = 4096;

pub fn read(bytes: &[u8]) -> Result<Trace, String> {
    let mut trace = Trace::default();
    let text = decode_text(bytes);
    for line in text
        .split(['\n', '\r'])
        .map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'))
    {
        let line = &line[..line.floor_char_boundary(LONGEST_LINE)];
        match split(line) {
            Some((head, time_ns, name, body)) => {
                add(&mut trace, head, time_ns, &name.to_ascii_lowercase(), body)?
            }
            None if line.starts_with("CPU:")
                && (line.contains("LOST") || line.contains("DROPPED")) =>
            {
                let count = line.split(['[', ' ']).find_map(|word| word.parse().ok());
                trace.lost = trace.lost.saturating_add(count.unwrap_or(1));
            }
            // An event that has lost its columns, as when a mail program wraps lines.
            None => {
                trace.unreadable += u64::from(
                    words(line)
                        .any(|(_, word)| word.strip_suffix(':').and_then(Kind::named).is_some()),
                )
            }
        }
    }
    Ok(trace)
}

/// With their offsets.
fn words(text: &str) -> impl DoubleEndedIterator<Item = (usize, &str)> {
    text.split_whitespace().map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// What comes before the time, the time, the event's name and its fields.
fn split(line: &str) -> Option<(&str, u64, &str, &str)> {
    words(line).skip(1).find_map(|(at, word)| {
        let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
        let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
        let time_ns = seconds
            .parse::<u64>()
            .ok()?
            .checked_mul(1_000_000_000)?
            .checked_add(fraction.parse::<u64>().ok()? * scale)?;
        let (name, body) = line[at + word.len()..].split_once(':')?;
        Some((&line[..at], time_ns, name.trim(), body))
    })
}

fn add(trace: &mut Trace, head: &str, time_ns: u64, name: &str, body: &str) -> Result<(), String> {
    // The task's name may itself hold spaces, dashes and digits.
    let task = words(head).rev().find_map(|(at, word)| {
        let (start, tid) = word.rsplit_once('-')?;
        Some((&head[..at + start.len()], tid.parse::<u32>().ok()?, &head[at + word.len()..]))
    });
    let Some((comm, tid, columns)) = task else {
        *if Kind::named(name).is_some() { &mut trace.unreadable } else { &mut trace.skipped } += 1;
        return Ok(());
    };
    // Mails quote with `> `.
    let comm = comm.trim_start_matches(['>', ' ']);
    if comm != "<...>" && trace.names.get(&tid).is_none_or(|known| **known != *comm) {
        trace.names.insert(tid, comm.into());
    }
    let tgid =
        columns.split_once('(').and_then(|(_, rest)| rest.split_once(')')?.0.trim().parse().ok());
    trace.processes.extend(tgid.map(|tgid| (tid, tgid)));
    let cpu = columns.split_once('[').and_then(|(_, rest)| rest.split_once(']')?.0.parse().ok());
    trace.on_cpu(cpu.unwrap_or(0), time_ns);
    match Kind::named(name) {
        Some(kind) => {
            trace.add(time_ns, tid, kind, &Printed { body: body.to_ascii_lowercase(), kind })?
        }
        None => trace.skipped += 1,
    }
    Ok(())
}

/// Fields as the kernel prints them, which is under other names than it stores them.
struct Printed {
    body: String,
    kind: Kind,
}

impl Printed {
    /// The text after the nth `key=`.
    fn after(&self, key: &str, nth: usize) -> Option<&str> {
        let is_whole_word =
            |at: usize| !self.body[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let places = self.body.match_indices(key).filter(|(at, _)| is_whole_word(*at));
        places
            .filter_map(|(at, _)| self.body[at + key.len()..].trim_start().strip_prefix('='))
            .nth(nth)
            .map(str::trim_start)
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.after(key, 0)?.split([',', ' ', '\t']).next()
    }

    /// A part of `fence=32:1`, or of `fence=(context:32, seqno:1)`.
    fn fence_part(&self, nth: usize, part: usize) -> Option<u64> {
        let text = self.after("fence", nth)?;
        let mut parts = match text.strip_prefix("(context:") {
            Some(inner) => inner.split(')').next()?.split("seqno:"),
            None => {
                text.split([',', ' ', '\t']).next().filter(|word| word.contains(':'))?.split(":")
            }
        };
        parts.nth(part)?.trim_matches([',', ' ']).parse().ok()
    }
}

impl Fields for Printed {
    fn number(&self, name: &str) -> Option<u64> {
        let plain = |key| self.value(key)?.parse().ok();
        match name {
            "fence" | "entity" => {
                u64::from_str_radix(self.value(name)?.trim_start_matches("0x"), 16).ok()
            }
            "fence_context" => self.fence_part(0, 0),
            "fence_seqno" => self.fence_part(0, 1),
            "ctx" => self.fence_part(1, 0).or_else(|| plain("context")),
            "seqno" if self.kind == Kind::Dependency => {
                self.fence_part(1, 1).or_else(|| plain("seq"))
            }
            "old_placement" => plain("from"),
            // A buffer that is freed goes to -1.
            "new_placement" => self.value("to")?.parse::<i64>().ok().map(|to| to as u64),
            _ => plain(name),
        }
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.value(if name == "name" { "ring" } else { name })
    }
}
