//! JSON, one object a line.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::why::{Findings, Status};
use crate::text::is_unprintable;
use crate::text::why::verdict;

/// The only control character in ASCII that serde_json does not escape.
const DELETE: char = '\x7f';

/// Writes one line of JSON. It escapes every character that a terminal would obey,
/// which is more than JSON demands.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    // In the usual case, serde_json has already escaped everything.
    if json.is_ascii() && !json.contains(DELETE) {
        return writeln!(out, "{json}");
    }
    for character in json.chars() {
        if is_unprintable(character) {
            // JSON's escape has four digits, which is enough for every unprintable character.
            write!(out, "\\u{:04x}", u32::from(character))?;
        } else {
            write!(out, "{character}")?;
        }
    }
    writeln!(out)
}

/// Writes the answer of `otop why`: the findings, with the verdict as more fields.
pub fn write_findings(out: &mut impl Write, findings: &Findings) -> io::Result<()> {
    #[derive(Serialize)]
    struct Answer<'a> {
        #[serde(flatten)]
        findings: &'a Findings,
        verdict: String,
        status: Status,
    }
    let verdict = verdict(findings);
    let sentences = verdict.sentences.join(" ");
    write_json(out, &Answer { findings, verdict: sentences, status: verdict.status })
}
