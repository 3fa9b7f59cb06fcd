//! Tells which processes belong together, so that they can share a colour and a line of a legend.

use crate::model::Process;
use crate::sample::Text;

/// The name of these programs says nothing of the work, so their script counts too. A version may
/// follow the name, as in `python3.12`.
const INTERPRETERS: [&str; 7] = ["python", "pypy", "julia", "node", "perl", "ruby", "Rscript"];
/// After this option comes the code itself, and no script.
const INLINE_CODE: &str = "-c";
/// These options of Python take the next word as their value.
const OPTIONS_WITH_VALUE: [&str; 2] = ["-W", "-X"];

/// One user's processes of one name and script, such as the ranks of a training job or many short
/// runs of a thumbnailer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub name: Text,
    script: Option<Text>,
    uid: Option<u32>,
}

impl Program {
    /// `None` for the kernel and the unattributed load, which have pid 0. A process without a name,
    /// such as one outside otop's container, is a program of its own.
    pub fn of(process: &Process) -> Option<Self> {
        if process.pid == 0 {
            return None;
        }
        let script = process.identity.command.as_deref().and_then(script).map(Text::from);
        let name = process.name.clone().unwrap_or_else(|| format!("pid {}", process.pid).into());
        Some(Self { name, script, uid: process.uid })
    }

    /// What a legend calls it. This comes from outside, and is not yet printable.
    pub fn label(&self) -> &str {
        self.script.as_deref().unwrap_or(&self.name)
    }
}

/// The file or module that an interpreter runs.
fn script(command: &str) -> Option<&str> {
    let mut words = command.split_whitespace();
    let program = file_name(words.next()?);
    let unversioned = program.trim_end_matches(|end: char| end.is_ascii_digit() || end == '.');
    if !INTERPRETERS.contains(&unversioned) {
        return None;
    }
    loop {
        let word = words.next()?;
        if word == INLINE_CODE {
            return None;
        } else if OPTIONS_WITH_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') {
            return Some(file_name(word));
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interpreter_has_a_script() {
        for (command, expected) in [
            ("/opt/env/bin/python3.12 -u src/train.py --rank 3", Some("train.py")),
            ("python -W ignore -m vllm.serve", Some("vllm.serve")),
            ("python -c print(1)", None),
            ("python", None),
            ("blender scene.blend", None),
            ("", None),
        ] {
            assert_eq!(script(command), expected, "{command}");
        }
    }
}
