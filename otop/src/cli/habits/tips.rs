//! Tips for the flags and commands of nvidia-smi, gpustat and nvitop that otop spells differently.

use std::ffi::OsString;

use clap::Error;
use clap::error::{ContextKind, ContextValue};

use super::{command_in, context_of};

const DETAILS: &str = "`otop list` shows each process's user, pid and command, and every sensor";
const ONLY_OBSERVES: &str = "otop only observes: change a GPU's settings with its vendor's tool";

/// Adds a tip to the parser's error, if there is one for it. `unknown` is the word that the parser
/// does not know.
pub fn add_to(mut error: Error, words: &[OsString], unknown: Option<&str>) -> Error {
    let command = command_in(words);
    // clap would offer to pass an unknown flag as the FILE of these commands.
    if matches!(command, Some("list" | "why" | "frames")) {
        error.remove(ContextKind::Suggested);
    }
    let tip = match unknown {
        Some(word) => for_unknown(word, command),
        None => for_bad_value(&error),
    };
    if let Some(tip) = tip {
        // clap's own guesses go by spelling, and would lead away.
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn for_unknown(word: &str, command: Option<&str>) -> Option<&'static str> {
    let flag = word.split('=').next()?;
    match (command, flag) {
        (Some("busy"), "-l" | "--loop") => Some("--follow prints at every --interval"),
        (Some("gpus"), "-d" | "--delay" | "--watch") => Some("--loop 1 prints every second"),
        (_, "-l" | "--loop" | "-lms" | "--loop-ms" | "-d" | "--delay" | "--watch") => {
            Some("--interval 500ms sets the time between two readings")
        }
        (_, "--json" | "-J" | "-x" | "--xml-format") => {
            Some("`otop list --format json` has every figure")
        }
        (_, "--gpu" | "--gpus" | "--only") | (None, "-o") => Some("--device 0,1 picks GPUs"),
        // Under the other commands, a wrong word is more likely a slip than another tool's.
        (None | Some("list" | "gpus"), _) => for_monitors(flag),
        _ => None,
    }
}

fn for_monitors(flag: &str) -> Option<&'static str> {
    let tip = match flag {
        "-L" | "--list-gpus" => "`otop gpus --query index,name,uuid` lists the GPUs",
        "-q" | "--display" => "`otop list --format json` has every figure",
        "dmon" => "`otop gpus --loop 1` prints each GPU's figures every second",
        "pmon" | "ps" => "`otop list --count 0` prints each process's figures every second",
        "top" | "watch" | "monitor" | "-m" | "--monitor" => "`otop` alone opens the live view",
        "-f" | "--filename" => "redirect the output with >, or record with `otop record -o FILE`",
        "-r" | "--gpu-reset" | "--power-limit" | "--persistence-mode" | "-lgc" | "-rgc" | "mig" => {
            ONLY_OBSERVES
        }
        "--force-color" => "`otop gpus --color` has colour even in a pipe",
        "--no-header" => {
            "`otop gpus --query index,name --format csv,noheader` leaves out the header"
        }
        "--compute" | "--graphics" | "-G" => "the column KIND of `otop list` tells them apart",
        _ if flag.starts_with("--show-") || is_run_of_gpustat_letters(flag) => DETAILS,
        _ => return None,
    };
    Some(tip)
}

/// Such as `-a` or `-cup`.
fn is_run_of_gpustat_letters(flag: &str) -> bool {
    let Some(letters) = flag.strip_prefix('-') else { return false };
    !letters.is_empty() && letters.chars().all(|letter| "acupFeP".contains(letter))
}

/// Some letters are flags in otop too, and there take a value.
fn for_bad_value(error: &Error) -> Option<&'static str> {
    let option = context_of(error, ContextKind::InvalidArg)?.split(' ').next()?;
    match (option, context_of(error, ContextKind::InvalidValue)?) {
        // These are nvidia-smi's `-pl` and `-pm`.
        ("--pid", "l" | "m") => Some(ONLY_OBSERVES),
        ("--pid", "") => Some("-p 4242 picks a process; `otop list` shows their pids"),
        ("--user", "") => {
            Some("-u $USER keeps to your processes; `otop list` shows each one's user")
        }
        ("--device", "") => Some("-i 0,1 picks GPUs; --interval sets the time between readings"),
        _ => None,
    }
}
