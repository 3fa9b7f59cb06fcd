//! Short forms of a process's command line.
//!
//! A job's interpreter and its folders take most of the room and say least, so they go first.

use super::printable;
use crate::model::Process;

/// What these run says more than their own name. A version may follow, as in `python3.12`.
const INTERPRETERS: [&str; 8] =
    ["python", "pypy", "julia", "node", "ruby", "perl", "bash", "Rscript"];
/// Python's options that take the next word as their value.
const OPTIONS_WITH_A_VALUE: [&str; 2] = ["-X", "-W"];

/// The words of its command line, with the program's folder left out. Without a command line, it is
/// the process's name alone.
pub fn words(process: &Process) -> Vec<String> {
    let Some(command) = &process.identity.command else {
        return vec![super::name(process.name.as_deref())];
    };
    let mut words: Vec<String> =
        printable(command).split(' ').filter(|word| !word.is_empty()).map(String::from).collect();
    if let Some(program) = words.first_mut() {
        *program = without_folder(program).to_owned();
    }
    words
}

/// One word for what it runs, such as `train.py` for `/opt/conda/bin/python -u src/train.py`.
pub fn job_name(process: &Process) -> String {
    let words = words(process);
    match words.get(place_of_job(&words)) {
        Some(word) => without_folder(word).to_owned(),
        None => super::name(process.name.as_deref()),
    }
}

/// The place of the script or module that an interpreter runs, or else 0 for the program itself.
pub fn place_of_job(words: &[String]) -> usize {
    let Some(program) = words.first() else { return 0 };
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !INTERPRETERS.contains(&unversioned) {
        return 0;
    }
    let mut place = 1;
    while let Some(word) = words.get(place) {
        match word.as_str() {
            // What follows is code, and not a name.
            "-c" | "-e" => return 0,
            option if OPTIONS_WITH_A_VALUE.contains(&option) => place += 2,
            option if option.starts_with('-') => place += 1,
            _ => return place,
        }
    }
    0
}

pub fn without_folder(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::sample::Identity;

    #[test]
    fn a_job_is_named_after_what_its_interpreter_runs() {
        for (command, expected) in [
            ("/opt/conda/bin/python3.12 -u -X dev src/train.py --lr 3e-4", "train.py"),
            ("python -m ipykernel_launcher -f /tmp/k.json", "ipykernel_launcher"),
            ("python -c import torch", "python"),
            ("/usr/bin/blender scene.blend", "blender"),
            ("python \x1b[2J.py", "\\u{1b}[2J.py"),
        ] {
            let identity = Identity { command: Some(command.into()), ..Identity::default() };
            let process = Process { identity: Arc::new(identity), ..Process::default() };
            assert_eq!(job_name(&process), expected);
        }
    }
}
