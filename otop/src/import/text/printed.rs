//! An event's fields as the kernel prints them in text.
//!
//! The kernel prints many fields under a different name from the one in its format files. This file
//! translates between the two, so the rest of the importer needs only the format files' names.
//! `trace-cmd report -R` prints those names themselves.

use crate::import::event::{Fields, Tracepoint};
use crate::sample::FenceId;

/// The characters that end a printed value.
const VALUE_ENDS: [char; 3] = [',', ' ', '\t'];

pub struct PrintedFields {
    tracepoint: Tracepoint,
    /// What the line has after the event's name, in lower case. It is mostly `key=value` pairs.
    text: String,
}

impl Fields for PrintedFields {
    fn number(&self, name: &str) -> Option<u64> {
        match name {
            "fence" | "entity" => self.hexadecimal(name),
            _ => self.decimal(name).or_else(|| self.renamed_number(name)),
        }
    }

    fn text(&self, name: &str) -> Option<&str> {
        match name {
            "name" => self.value(name).or_else(|| self.value("ring")),
            _ => self.value(name),
        }
    }
}

impl PrintedFields {
    pub fn new(tracepoint: Tracepoint, text: &str) -> Self {
        Self { tracepoint, text: text.to_ascii_lowercase() }
    }

    /// A number that the kernel prints under another name, or as a part of another value.
    fn renamed_number(&self, name: &str) -> Option<u64> {
        match name {
            "fence_context" => self.own_fence().map(|fence| fence.context),
            "fence_seqno" => self.own_fence().map(|fence| fence.seqno),
            // A dependency event has the fence that is waited for in `ctx` and `seqno`. Newer
            // kernels print the two as a fence, and older ones as `context` and `seq`.
            "ctx" if self.tracepoint == Tracepoint::JobDependency => match self.fence_depended_on()
            {
                Some(fence) => Some(fence.context),
                None => self.decimal("context"),
            },
            "seqno" if self.tracepoint == Tracepoint::JobDependency => {
                match self.fence_depended_on() {
                    Some(fence) => Some(fence.seqno),
                    None => self.decimal("seq"),
                }
            }
            // i915 prints `engine=class:instance`.
            "class" => self.value("engine")?.split_once(':')?.0.parse().ok(),
            "instance" => self.value("engine")?.split_once(':')?.1.parse().ok(),
            "completed" => self.decimal("completed?"),
            "old_placement" => self.decimal("from"),
            // The new placement of a buffer that is freed is printed as -1.
            "new_placement" => self.value("to")?.parse::<i64>().ok().map(|to| to as u64),
            _ => None,
        }
    }

    fn decimal(&self, key: &str) -> Option<u64> {
        self.value(key)?.parse().ok()
    }

    fn hexadecimal(&self, key: &str) -> Option<u64> {
        u64::from_str_radix(self.value(key)?.trim_start_matches("0x"), 16).ok()
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.texts_after(key).next()?.split(VALUE_ENDS).next()
    }

    /// The fence of the job that the event is about.
    fn own_fence(&self) -> Option<FenceId> {
        parse_fence(self.texts_after("fence").next()?)
    }

    /// A dependency event prints `fence=` twice. The second is the fence that the job waits for.
    fn fence_depended_on(&self) -> Option<FenceId> {
        parse_fence(self.texts_after("fence").nth(1)?)
    }

    /// For each place where `key=` occurs, all the text from there to the end of the line.
    fn texts_after(&self, key: &str) -> impl Iterator<Item = &str> {
        self.text.match_indices(key).filter_map(move |(start, _)| {
            let is_end_of_longer_key =
                self.text[..start].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
            if is_end_of_longer_key {
                return None;
            }
            let after_key = self.text[start + key.len()..].trim_start();
            Some(after_key.strip_prefix('=')?.trim_start())
        })
    }
}

/// Reads the fence at the start of a text: `32:1`, or `(context:32, seqno:1)`.
fn parse_fence(text: &str) -> Option<FenceId> {
    let mut parts = match text.strip_prefix("(context:") {
        Some(rest) => rest.split(')').next()?.split("seqno:"),
        None => text.split(VALUE_ENDS).next()?.split(":"),
    };
    let mut next_number = || parts.next()?.trim_matches([',', ' ']).parse().ok();
    Some(FenceId { context: next_number()?, seqno: next_number()? })
}
