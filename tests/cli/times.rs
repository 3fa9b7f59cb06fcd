//! Times for people are local. The zones are written as rules, which need no files of zones.

use std::process::{Command, Output};

use serde_json::Value;

use crate::tree::OTOP;

/// Each zone, and the end of a time in it. The demo is from December.
const ZONES: [(&str, &str); 4] = [
    ("UTC0", "Z"),
    ("NPT-5:45", "+05:45"),
    ("PST8PDT,M3.2.0,M11.1.0", "-08:00"),
    ("NZST-12NZDT,M9.5.0,M4.1.0/3", "+13:00"),
];

fn run(zone: &str, arguments: &str) -> Output {
    Command::new(OTOP).env("TZ", zone).args(arguments.split(' ')).output().unwrap()
}

fn printed(zone: &str, arguments: &str) -> String {
    let output = run(zone, arguments);
    assert!(output.status.success(), "{arguments}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// What GNU date makes of a time in UTC.
fn by_date(zone: &str, time: &str, format: &str) -> String {
    let output = Command::new("date").env("TZ", zone).args(["-d", time, format]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn tables_are_local_and_at_takes_their_times_back_in_any_zone() {
    let around = |zone: &str, time: &str, format: &str| {
        printed(zone, &format!("why --demo --duration 200ms --at {time} --format {format}"))
    };
    let json = around("UTC0", "2s", "json");
    let start_of = |json: &str| {
        let findings: Value = serde_json::from_str(json).unwrap();
        findings["start"]["time"].as_str().unwrap().to_owned()
    };
    let start = start_of(&json);
    let in_utc = start_of(&around("UTC0", &start, "json"));
    for (zone, ending) in ZONES {
        let date_and_time = by_date(zone, &start, "+%FT%T.%3N") + ending;
        let table = around(zone, "2s", "table");
        assert!(table.contains(&format!(" from {date_and_time}.")), "{date_and_time}: {table}");

        let (_, time_of_day) = date_and_time.split_once('T').unwrap();
        let bare = by_date("UTC0", &start, "+%T.%3N");
        for time in [&date_and_time, time_of_day, &bare] {
            assert_eq!(start_of(&around(zone, time, "json")), in_utc, "{time} in {zone}");
        }
    }
}

#[test]
fn the_tables_of_list_and_frames_are_local_and_their_csv_is_not() {
    for command in ["list --demo --interval 1s --count 1", "frames --demo --duration 1s"] {
        let table = printed("NPT-5:45", command);
        assert!(table.lines().next().unwrap().contains("+05:45, over"), "{table}");
        let csv = format!("{command} --format csv");
        assert_eq!(printed("NPT-5:45", &csv), printed("UTC0", &csv));
    }
}

#[test]
fn a_time_outside_the_recording_is_told_of_zones() {
    let output = run("NPT-5:45", "why --demo --at 2001-01-01T00:00");
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("+05:45, and a time without a zone is UTC"), "{said}");
}
