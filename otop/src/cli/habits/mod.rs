//! Parsing the command line, with patience for short cuts and for the habits of other tools.
//!
//! Only a line that the parser has refused is looked at here, so no habit can change what a valid
//! line means. A habit with a plain equal is translated, and the others get a tip.

#[cfg(test)]
mod tests;
mod tips;

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgMatches, Error, FromArgMatches};

use super::args::Cli;
use super::help::parser;
use crate::rights;

/// `nvidia-smi -l` without a number waits this long.
const DEFAULT_LOOP: &str = "5";

/// `words` begin with the program's name. `has_terminal` says whether a live view could be shown.
pub fn parse(words: Vec<OsString>, has_terminal: bool) -> Result<Cli, Error> {
    Cli::from_arg_matches(&matches_of(words, has_terminal)?)
}

fn matches_of(mut words: Vec<OsString>, has_terminal: bool) -> Result<ArgMatches, Error> {
    // Each turn uses up a word that the parser does not know, or adds the command. So this ends.
    loop {
        let error = match parse_strictly(&words) {
            Ok(matches) => return Ok(matches),
            Err(error) => error,
        };
        if hand_to_gpus(&mut words) {
            continue;
        }
        let Some(place) = place_of_unknown_word(&words, &error) else {
            return Err(tips::add_to(error, &words, None));
        };
        if translate(&mut words, place, has_terminal) {
            continue;
        }
        let Some(command) = implied_command(&words, place, has_terminal) else {
            return Err(tips::add_to(error, &words, words[place].to_str()));
        };
        words.insert(1, command.into());
    }
}

fn parse_strictly(words: &[OsString]) -> Result<ArgMatches, Error> {
    parser().try_get_matches_from(words)
}

/// `otop gpus` takes nvidia-smi's queries as they are. This names that command if it is missing, and
/// mends the one flag that clap cannot spell. Returns whether it has changed anything.
fn hand_to_gpus(words: &mut Vec<OsString>) -> bool {
    let is_query = |word: &OsString| {
        word.to_str()
            .is_some_and(|word| word.starts_with("--query") || word.starts_with("--help-query"))
    };
    match command_in(words) {
        None if words.iter().any(is_query) => words.insert(1, "gpus".into()),
        Some("gpus") => {
            let Some(word) = words.iter_mut().find(|word| *word == "-lms") else { return false };
            *word = "--loop-ms".into();
        }
        _ => return false,
    }
    true
}

/// Finds the word at which the parser gave up, if that is a word which it does not know.
fn place_of_unknown_word(words: &[OsString], error: &Error) -> Option<usize> {
    if !is_about_unknown_word(error) {
        return None;
    }
    // The error has only a part of a word such as `-lms`, and the same text may come earlier as a
    // value. So this asks the parser for the shortest start of the line that it refuses.
    (1..words.len()).find(|&place| {
        parse_strictly(&words[..=place]).is_err_and(|error| is_about_unknown_word(&error))
    })
}

fn is_about_unknown_word(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)
}

/// The name of the command that the words run, or `None` for `otop` alone.
fn command_in(words: &[OsString]) -> Option<&str> {
    words[place_of_command(words)?].to_str()
}

fn place_of_command(words: &[OsString]) -> Option<usize> {
    let parser = parser();
    for (place, word) in words.iter().enumerate().skip(1) {
        // A command's name can also be the value of an option, as in `--user list`.
        let lacks_value = |error: Error| context_of(&error, ContextKind::InvalidValue) == Some("");
        if parser.find_subcommand(word).is_some()
            && !parse_strictly(&words[..place]).is_err_and(lacks_value)
        {
            return Some(place);
        }
    }
    None
}

fn takes_option(command: &str, long_name: &str) -> bool {
    let parser = parser();
    let Some(command) = parser.find_subcommand(command) else { return false };
    command.get_arguments().any(|option| option.get_long() == Some(long_name))
}

/// Replaces another tool's flag by otop's. Returns false if it has no equal in this command.
fn translate(words: &mut Vec<OsString>, place: usize, has_terminal: bool) -> bool {
    let command = command_in(words).map(str::to_owned);
    let takes = |option| command.as_deref().is_none_or(|command| takes_option(command, option));
    let word = words[place].to_string_lossy().into_owned();
    let (flag, value) = match word.split_once('=') {
        Some((flag, value)) => (flag, Some(value)),
        None => (word.as_str(), None),
    };
    let equal = match (flag, value) {
        ("--json", None) if takes("format") => vec!["--format=json".to_owned()],
        ("--csv", None) if takes("format") => vec!["--format=csv".to_owned()],
        ("-ov" | "--only-visible", None) => vec!["--visible".to_owned()],
        ("-1" | "--once", None) if takes("count") => vec!["--count=1".to_owned()],
        ("-l" | "--loop" | "-lms" | "--loop-ms", _) if takes("count") => {
            let number = value.map(str::to_owned).or_else(|| take_number_after(words, place));
            let interval = match number {
                Some(number) if flag.ends_with("ms") => format!("{number}ms"),
                Some(number) => number,
                None if flag.ends_with("ms") => return false,
                None => DEFAULT_LOOP.to_owned(),
            };
            let mut equal = vec![format!("--interval={interval}")];
            // The live view goes on by itself.
            let is_live_view = command.is_none() && has_terminal && is_valid_without(words, place);
            if !is_live_view && !has_count(words) {
                equal.push("--count=0".to_owned());
            }
            equal
        }
        _ => return false,
    };
    words.remove(place);
    // A command's own options must come after its name.
    let place = place_of_command(words).map_or(place, |command| place.max(command + 1));
    words.splice(place..place, equal.into_iter().map(OsString::from));
    true
}

fn take_number_after(words: &mut Vec<OsString>, place: usize) -> Option<String> {
    let number = words.get(place + 1)?.to_str()?.to_owned();
    super::args::duration(&number).ok()?;
    words.remove(place + 1);
    Some(number)
}

fn has_count(words: &[OsString]) -> bool {
    let mut words = words.iter().filter_map(|word| word.to_str());
    words.any(|word| word.starts_with("-n") || word.starts_with("--count"))
}

fn is_valid_without(words: &[OsString], place: usize) -> bool {
    let mut rest = words.to_vec();
    rest.remove(place);
    parse_strictly(&rest).is_ok()
}

/// The command that is meant by a line without one, such as `otop night.otop` or `otop -n 3`.
fn implied_command(words: &[OsString], place: usize, has_terminal: bool) -> Option<&'static str> {
    if command_in(words).is_some() {
        return None;
    }
    let word = &words[place];
    let is_option = word.len() > 1 && word.as_encoded_bytes().starts_with(b"-");
    if !is_option && !is_meant_as_file(Path::new(word)) {
        return None;
    }
    let with = |command: &str, words: &[OsString]| {
        let mut words = words.to_vec();
        words.insert(1, command.into());
        parse_strictly(&words)
    };
    // A file is shown as the machine is: in the live view, or else as one table.
    if has_terminal && with("replay", words).is_ok() {
        return Some("replay");
    }
    let is_unknown_to_list =
        with("list", &words[..=place]).is_err_and(|error| is_about_unknown_word(&error));
    if is_unknown_to_list { None } else { Some("list") }
}

/// Any other word is more likely a mistyped command.
fn is_meant_as_file(word: &Path) -> bool {
    let looks_like_path = word.to_string_lossy().contains(['.', '/']);
    looks_like_path || word == Path::new("-") || rights::as_user(|| word.metadata()).is_ok()
}

/// The value of one piece of an error, as text.
fn context_of(error: &Error, kind: ContextKind) -> Option<&str> {
    match error.get(kind)? {
        ContextValue::String(text) => Some(text),
        _ => None,
    }
}
