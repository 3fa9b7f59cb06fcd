//! What may happen to a recorder's file or folder, and to a folder that is being read.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use otop::playback::{Reader, Recording};
use otop::record::{Destination, Recorder, file_header};
use serde_json::Value;

use super::{SECOND, add_job, file_of, row, stretch, whole};
use crate::tree::{OTOP, Tree, pids};

const INTO_FOLDER: &str = "record -o out --max-size 10M";
const FIRST_SEGMENT: &str = "out/otop-000001.otop";

/// A running `otop record`. It is killed when this is dropped.
struct Running(Option<Child>);

impl Running {
    /// Returns once `file` can be read.
    fn start(tree: &Tree, arguments: &str, file: &str) -> Self {
        let mut command = tree.command(&format!("{arguments} --duration 2m"));
        command.current_dir(tree.path("")).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        while !Recording::open(&tree.path(file)).is_ok_and(|found| !found.span().is_empty()) {
            assert!(child.try_wait().unwrap().is_none(), "it ended before it recorded");
            std::thread::sleep(Duration::from_millis(10));
        }
        Self(Some(child))
    }

    fn wait(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

/// Runs otop under a limit, which is given as the options of `ulimit`.
fn under_limit(tree: &Tree, limit: &str, otop: &Command) -> Output {
    let script = format!("ulimit {limit} && exec \"$0\" \"$@\"");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, OTOP]).args(otop.get_args()).current_dir(tree.path(""));
    shell.output().unwrap()
}

fn record_briefly(tree: &Tree) -> Output {
    let mut command = tree.command(&format!("{INTO_FOLDER} --duration 50ms"));
    command.current_dir(tree.path("")).output().unwrap()
}

#[track_caller]
fn assert_fails(output: &Output, cause: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains(cause) && !said.contains("wrote"), "{said}");
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_second_recorder_is_refused_until_the_first_is_gone() {
    let tree = Tree::desktop();
    let first = Running::start(&tree, INTO_FOLDER, FIRST_SEGMENT);
    assert_fails(&record_briefly(&tree), "another otop is recording into it");
    assert_eq!(names_in(&tree.path("out")), ["otop-000001.otop"]);
    assert_eq!(pids(&whole(tree.path("out"))), [42, 43], "a reader is not kept out");

    drop(first);
    assert!(record_briefly(&tree).status.success(), "SIGKILL left a lock");
}

#[test]
fn a_command_that_outlives_its_recorder_does_not_keep_the_folder() {
    let tree = Tree::desktop();
    let mut first = tree.command(INTO_FOLDER);
    // The command kills otop, and lives on until its input is closed.
    first.args(["--", "sh", "-c", "kill -KILL $PPID; read line"]);
    let mut first = first.current_dir(tree.path("")).stdin(Stdio::piped()).spawn().unwrap();
    let _input = first.stdin.take();
    first.wait().unwrap();
    assert!(record_briefly(&tree).status.success());
}

#[test]
fn a_file_that_vanishes_is_a_failure() {
    type Harm = fn(&Tree);
    let harms: [(Harm, &str); 4] = [
        (|tree| fs::remove_file(tree.path("out")).unwrap(), "deleted or moved"),
        (|tree| fs::rename(tree.path("out"), tree.path("other")).unwrap(), "deleted or moved"),
        (|tree| tree.write("out", "another file"), "replaced"),
        (overwrite_with_more, "overwritten"),
    ];
    for (harm, cause) in harms {
        let tree = Tree::desktop();
        let recorder = Running::start(&tree, "record -o out", "out");
        harm(&tree);
        assert_fails(&recorder.wait(), &format!("out was {cause} while otop was recording"));
    }
}

fn overwrite_with_more(tree: &Tree) {
    fs::write(tree.path("out"), vec![0; 8 << 20]).unwrap();
}

#[test]
fn a_folder_that_vanishes_is_a_failure_and_is_not_made_again() {
    let tree = Tree::desktop();
    let recorder = Running::start(&tree, INTO_FOLDER, FIRST_SEGMENT);
    fs::remove_dir_all(tree.path("out")).unwrap();
    assert_fails(&recorder.wait(), "deleted or moved");
    assert!(!tree.path("out").exists());
}

fn destination(path: PathBuf) -> Destination {
    Destination { path, owner: None, replace: false, max_bytes: None, keep: None }
}

#[test]
fn a_flight_recorder_notices_the_loss_before_it_has_to_save() {
    let tree = Tree::empty();
    let keep = Some(Duration::from_secs(30));
    let mut recorder =
        Recorder::create(Destination { keep, ..destination(tree.path("out")) }).unwrap();
    let mut blocks = stretch(1_000, 1, add_job);
    recorder.add(blocks.remove(0), false).unwrap();
    fs::remove_file(tree.path("out")).unwrap();
    assert!(recorder.add(blocks.remove(0), false).is_err());
    assert!(recorder.close().is_err());
}

#[test]
fn a_file_that_is_emptied_is_a_failure() {
    let tree = Tree::empty();
    let mut recorder = Recorder::create(destination(tree.path("out"))).unwrap();
    for block in stretch(1_000, 2, add_job) {
        recorder.add(block, false).unwrap();
    }
    fs::write(tree.path("out"), "").unwrap();
    assert!(recorder.close().unwrap_err().to_string().contains("overwritten"));
}

#[test]
fn restarts_on_a_full_disk_leave_no_segment_and_cost_none() {
    let tree = Tree::desktop();
    assert!(record_briefly(&tree).status.success());
    // Letters that hardly compress make a block larger than either limit.
    let noise: String = (0..1_000u32).map(|n| format!("{:x}", n.pow(3) % 4_093)).collect();
    tree.write("proc/42/cmdline", noise);
    for limit in ["-f 0", "-f 1", "-f 0"] {
        let otop = tree.command(&format!("{INTO_FOLDER} --duration 2m"));
        assert_fails(&under_limit(&tree, limit, &otop), "File too large");
        assert_eq!(names_in(&tree.path("out")), ["otop-000001.otop"], "{limit}");
    }
}

#[test]
fn the_empty_segments_of_killed_recorders_are_cleared_away() {
    let tree = Tree::desktop();
    let one_second = file_of(1, &stretch(1_000, 1, add_job));
    let cut_short = one_second[..one_second.len() - 1].to_vec();
    let only_baseline = file_of(2, &stretch(5_000, 0, add_job));
    let damaged = [&file_header()[..], &[0; 100]].concat();
    let files = [one_second, damaged, Vec::new(), file_header(), only_baseline, cut_short];
    for (index, file) in files.iter().enumerate() {
        tree.write(&format!("out/otop-{:06}.otop", index + 1), file);
    }
    assert!(record_briefly(&tree).status.success());
    let names = ["otop-000001.otop", "otop-000002.otop", "otop-000003.otop"];
    assert_eq!(names_in(&tree.path("out")), names);
    assert_eq!(fs::read(tree.path("out/otop-000002.otop")).unwrap(), files[1]);
}

/// Writes a folder of one run, with a second and a job in each segment.
fn write_segments(tree: &Tree, count: u64) {
    for number in 1..=count {
        let file = file_of(1, &stretch(number * 1_000, 1, add_job));
        tree.write(&format!("out/otop-{number:06}.otop"), file);
    }
}

#[test]
fn three_thousand_segments_open_under_a_low_limit_of_files() {
    let tree = Tree::empty();
    write_segments(&tree, 3_000);
    let mut list = Command::new(OTOP);
    list.args(["list", "--format", "json", "--from", "out"]);
    for limit in ["-n 20", "-n 256"] {
        let output = under_limit(&tree, limit, &list);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let snapshot: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(row(&snapshot, "game")["jobs"], 3_000);
        assert_eq!(snapshot["missing_ns"], 0);
    }
}

#[test]
fn segments_may_be_rotated_away_under_a_reader() {
    let tree = Tree::empty();
    write_segments(&tree, 100);
    let recording = Recording::open(&tree.path("out")).unwrap();
    // The oldest are still open, and the other two are not. One of those gets a stranger's blocks.
    for number in [1, 2, 90] {
        fs::remove_file(tree.path(&format!("out/otop-{number:06}.otop"))).unwrap();
    }
    tree.write("out/otop-000095.otop", file_of(2, &stretch(7_000, 1, add_job)));

    let snapshot = Reader::new(recording).next(None).unwrap();
    assert_eq!(snapshot.missing_ns, 2 * SECOND);
    assert_eq!(snapshot.processes[0].jobs.jobs, Some(98));
    let note = "1.0 s are missing after 89.0 s: its file has been deleted";
    assert!(snapshot.notes.contains(&note.into()), "{:?}", snapshot.notes);
}

#[test]
fn only_plain_files_are_segments() {
    let tree = Tree::desktop();
    write_segments(&tree, 2);
    tree.write("elsewhere", file_of(1, &stretch(3_000, 5, add_job)));
    tree.write("empty", "");
    tree.link("out/otop-000003.otop", tree.path("elsewhere"));
    tree.link("out/otop-000004.otop", tree.path("empty"));
    fs::create_dir(tree.path("out/otop-000005.otop")).unwrap();
    let fifo = Command::new("mkfifo").arg(tree.path("out/otop-000006.otop")).status().unwrap();
    assert!(fifo.success());
    assert_eq!(row(&whole(tree.path("out")), "game")["jobs"], 2);

    assert!(record_briefly(&tree).status.success());
    assert_eq!(names_in(&tree.path("out")).len(), 7, "the recorder leaves them alone");
}

#[test]
fn a_segment_that_becomes_a_link_is_not_followed() {
    let tree = Tree::empty();
    write_segments(&tree, 100);
    let recording = Recording::open(&tree.path("out")).unwrap();
    fs::rename(tree.path("out/otop-000090.otop"), tree.path("elsewhere")).unwrap();
    tree.link("out/otop-000090.otop", tree.path("elsewhere"));
    assert_eq!(Reader::new(recording).next(None).unwrap().missing_ns, SECOND);
}

#[test]
fn a_link_to_a_folder_is_not_recorded_into() {
    let tree = Tree::desktop();
    fs::create_dir(tree.path("real")).unwrap();
    tree.link("out", "real");
    for name in ["out", "out/", "out/."] {
        let mut command = tree.command(&format!("record -o {name} --max-size 1M --duration 50ms"));
        assert_fails(&command.current_dir(tree.path("")).output().unwrap(), "no link");
    }
    assert!(names_in(&tree.path("real")).is_empty());
}
