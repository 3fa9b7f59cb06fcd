use super::*;

const TERMINAL: bool = true;
const PIPE: bool = false;

fn words(line: &str) -> Vec<OsString> {
    ["otop"].into_iter().chain(line.split_whitespace()).map(OsString::from).collect()
}

#[track_caller]
fn assert_means(line: &str, has_terminal: bool, plain: &str) {
    let found = matches_of(words(line), has_terminal).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(values(&found), values(&parser().get_matches_from(words(plain))), "{line}");
}

/// The command, and the value of each option, in an order that does not depend on the line's.
fn values(matches: &ArgMatches) -> Vec<String> {
    let (command, matches) = matches.subcommand().unwrap_or(("", matches));
    let mut values = vec![command.to_owned()];
    for id in matches.ids() {
        let mut raw: Vec<_> = matches.get_raw(id.as_str()).into_iter().flatten().collect();
        raw.sort();
        values.push(format!("{id}={raw:?}"));
    }
    values.sort();
    values
}

#[test]
fn a_file_alone_is_played_or_listed() {
    assert_means("night.otop", TERMINAL, "replay night.otop");
    assert_means("-u alice /var/lib/otop", TERMINAL, "replay /var/lib/otop -u alice");
    assert_means("--demo", TERMINAL, "replay --demo");
    assert_means("night.otop", PIPE, "list night.otop");
    assert_means("-", PIPE, "list -");
    assert_means("night.otop --json", TERMINAL, "list night.otop --format json");
    // The tests run in the crate's folder, where this exists.
    assert_means("src", TERMINAL, "replay src");
}

#[test]
fn the_flags_of_other_tools_are_translated() {
    for (line, plain) in [
        ("--json", "list --format json"),
        ("--json why", "why --format json"),
        ("why --json", "why --format json"),
        ("frames --csv --demo", "frames --format csv --demo"),
        ("-i 0", "--device 0"),
        ("list --id=0,1", "list --device 0,1"),
        ("-l 1", "--interval 1"),
        ("-l", "--interval 5"),
        ("-l 2 --json -i 3", "list --interval 2 --count 0 --format json --device 3"),
        ("list --loop=2", "list --interval 2 --count 0"),
        ("list -l 2 -n 3", "list --interval 2 --count 3"),
        ("list -lms 250", "list --interval 250ms --count 0"),
        ("list -l night.otop", "list night.otop --interval 5 --count 0"),
        ("-1 -ov", "list --count 1 --visible"),
        ("-i 0 -l 1 --query-gpu=name --csv", "gpus -i 0 -l 1 --query-gpu=name --format csv"),
        ("--query-gpu=name -lms 500", "gpus --query-gpu=name --loop-ms 500"),
        ("gpus --json", "gpus --format json"),
        ("-n 3", "list --count 3"),
    ] {
        assert_means(line, TERMINAL, plain);
    }
    assert_means("-l 1", PIPE, "list --interval 1 --count 0");
}

#[test]
fn values_and_the_words_of_a_command_are_left_alone() {
    assert_means("stat --json ls -l --json", PIPE, "stat --format json -- ls -l --json");
    assert_means("stat --json -- ls --json", PIPE, "stat --format json -- ls --json");
    assert_means("record -ov", PIPE, "record --output v");
    assert_means("-u list --json", PIPE, "list --user list --format json");
}

#[test]
fn other_habits_get_a_tip_and_slips_keep_theirs() {
    for (line, tip) in [
        ("-L", "otop gpus --query index,name,uuid"),
        ("-q -d MEMORY", "otop list --format json"),
        ("dmon", "otop gpus --loop 1"),
        ("pmon", "otop list --count 0"),
        ("top", "`otop` alone"),
        ("-cup", "each process's user"),
        ("--show-power", "every sensor"),
        ("-p", "-p 4242"),
        ("-u", "-u $USER"),
        ("-i", "--interval"),
        ("-o 0 1", "--device 0,1"),
        ("-d 10", "--interval 500ms"),
        ("-pl 250", "only observes"),
        ("busy -l 1", "--follow"),
        ("serve --json", "otop list --format json"),
        ("lsit", "a similar subcommand exists: 'list'"),
        ("list --cuont 1", "a similar argument exists: '--count'"),
        ("--format xml", "table, json, csv"),
    ] {
        let error = matches_of(words(line), TERMINAL).unwrap_err();
        assert!(error.exit_code() == 2 && error.to_string().contains(tip), "{line}: {error}");
    }
}

#[test]
fn the_commands_that_tips_name_are_valid() {
    let source = include_str!("tips.rs");
    let quoted: Vec<&str> = source.split("`otop").skip(1).collect();
    assert!(quoted.len() > 5);
    for text in quoted {
        let line = text.split('`').next().unwrap();
        assert!(parser().try_get_matches_from(words(line)).is_ok(), "otop{line}");
    }
}
