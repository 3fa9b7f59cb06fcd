//! A command under `stat` or `record` behaves as it does without them.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::{Value, json};

use crate::tree::{OTOP, Tree, assert_has};

const STAT: &str = "stat --force -o report";
const BOTH: [&str; 2] = [STAT, "record --force -o file"];
/// A real-time signal, whose trap a shell runs after those of the ordinary ones.
const LAST_SIGNAL: &str = "40";
/// A script ends with this to wait for signals. It does not wait for ever if a test fails.
const IDLE: &str = "echo ready; i=0; while [ $((i += 1)) -lt 1200 ]; do sleep 0.1 & wait $!; done";

/// The words that put a command under otop, for a shell that is in the tree's folder.
fn under(arguments: &str) -> String {
    format!("{OTOP} {arguments} --procfs proc --sysfs sys --no-nvml --interval 20ms --")
}

/// A shell that has every signal at its default, whatever the tests were started with.
fn shell(tree: &Tree, line: &str) -> Command {
    let mut shell = Command::new("env");
    shell.args(["--default-signal", "sh", "-c", line]).current_dir(tree.path(""));
    shell
}

/// Runs a line in which `$UNDER` stands before the command. An empty `prefix` leaves otop out.
fn run(tree: &Tree, prefix: &str, line: &str) -> Output {
    shell(tree, line).env("UNDER", prefix).output().unwrap()
}

#[track_caller]
fn assert_same_as_alone(line: &str) {
    let tree = Tree::desktop();
    let alone = run(&tree, "", line);
    for arguments in BOTH {
        let watched = run(&tree, &under(arguments), line);
        let printed = String::from_utf8_lossy(&watched.stdout);
        assert_eq!(printed, String::from_utf8_lossy(&alone.stdout), "{arguments}: {line}");
        assert_eq!(watched.status, alone.status, "{arguments}: {line}");
    }
}

/// otop, as the leader of a process group, with a script that is ready for signals.
struct Job {
    otop: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Job {
    fn start(tree: &Tree, prefix: &str, traps: &str) -> Self {
        tree.write("script", format!("trap 'exit 7' {LAST_SIGNAL}; {traps}; {IDLE}"));
        let mut shell = shell(tree, &format!("exec {prefix} sh script"));
        shell.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut otop = shell.spawn().unwrap();
        let lines = BufReader::new(otop.stdout.take().unwrap()).lines();
        let mut job = Self { otop, lines };
        job.expect("ready");
        job
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.otop)
    }

    #[track_caller]
    fn expect(&mut self, line: &str) {
        assert_eq!(self.lines.next().unwrap().unwrap(), line);
    }

    /// otop passes signals on in order, so a surplus one would be printed before the end.
    #[track_caller]
    fn expect_no_more(mut self) {
        let kill = format!("kill -{LAST_SIGNAL} {}", self.otop.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let rest: Vec<String> = self.lines.map(Result::unwrap).collect();
        assert_eq!(rest, [""; 0]);
        assert_eq!(self.otop.wait().unwrap().code(), Some(7));
    }
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..2_400 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("never saw {what}");
}

fn text_of(tree: &Tree, file: &str) -> String {
    std::fs::read_to_string(tree.path(file)).unwrap_or_default()
}

fn lacks_namespaces(tree: &Tree) -> bool {
    let lacks = !run(tree, "", "unshare -Urpf --mount-proc true").status.success();
    if lacks {
        println!("SKIPPED: it needs user namespaces");
    }
    lacks
}

#[test]
fn ignored_and_blocked_signals_are_inherited() {
    for options in [
        "",
        "--ignore-signal=HUP,INT,QUIT,TERM,USR1,PIPE,CHLD,XFSZ,TSTP,41",
        "--block-signal=HUP,INT,CHLD,PIPE,WINCH,41",
    ] {
        assert_same_as_alone(&format!(
            "env {options} $UNDER env --list-signal-handling true 2>log; grep -v otop: log"
        ));
    }
}

#[test]
fn a_hangup_under_nohup_ends_neither_the_command_nor_the_repeats() {
    for arguments in BOTH {
        let tree = Tree::desktop();
        let job = Job::start(&tree, &format!("nohup {}", under(arguments)), "true");
        kill_process(job.pid(), Signal::HUP).unwrap();
        kill_process_group(job.pid(), Signal::HUP).unwrap();
        job.expect_no_more();
    }
    let prefix = under("stat --repeat 3");
    let output = run(&Tree::desktop(), &prefix, "nohup $UNDER sh -c 'kill -HUP $PPID; echo ran'");
    assert_eq!(output.stdout, b"ran\nran\nran\n");
}

#[test]
fn a_recorder_under_nohup_outlives_a_hangup_and_a_script_can_still_stop_it() {
    let tree = Tree::desktop();
    let line = "nohup $UNDER 2>said & while [ ! -s file ]; do sleep 0.05; done
        kill -HUP $!; size=$(wc -c <file)
        while [ $(wc -c <file) -lt $((size + 2000)) ] && [ ! -s said ]; do sleep 0.05; done
        cat said; kill -INT $!; wait $!";
    let output = run(&tree, &under("record -o file"), line);
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
}

#[test]
fn each_signal_reaches_the_command_once_whether_otop_or_its_group_gets_it() {
    let signals = [
        (Signal::INT, "INT"),
        (Signal::TERM, "TERM"),
        (Signal::HUP, "HUP"),
        (Signal::USR1, "USR1"),
        (Signal::USR2, "USR2"),
        (Signal::ALARM, "ALRM"),
        (Signal::PIPE, "PIPE"),
        (Signal::QUIT, "QUIT"),
    ];
    let traps = signals.map(|(_, name)| format!("trap 'echo {name}' {name}")).join("; ");
    for arguments in BOTH {
        let tree = Tree::desktop();
        let mut job = Job::start(&tree, &under(arguments), &traps);
        for (signal, name) in signals {
            kill_process(job.pid(), signal).unwrap();
            job.expect(name);
        }
        for (signal, name) in signals {
            kill_process_group(job.pid(), signal).unwrap();
            job.expect(name);
        }
        job.expect_no_more();
    }
}

#[test]
fn a_command_that_makes_its_own_group_still_gets_the_jobs_signals() {
    for arguments in BOTH {
        let tree = Tree::desktop();
        let prefix = format!("{} setsid", under(arguments));
        let mut job = Job::start(&tree, &prefix, "trap 'echo TERM' TERM");
        kill_process_group(job.pid(), Signal::TERM).unwrap();
        job.expect("TERM");
        job.expect_no_more();
    }
}

#[test]
fn a_flight_recorder_keeps_sigusr1_for_itself() {
    let tree = Tree::desktop();
    let job = Job::start(&tree, &under("record -o file --keep 5s"), "trap 'echo USR1' USR1");
    kill_process(job.pid(), Signal::USR1).unwrap();
    job.expect_no_more();
}

#[test]
fn otop_stops_and_continues_with_the_command() {
    for arguments in BOTH {
        for send in [kill_process, kill_process_group] {
            let tree = Tree::desktop();
            let mut job = Job::start(&tree, &under(arguments), "echo $$ >pid; trap 'echo on' CONT");
            send(job.pid(), Signal::TSTP).unwrap();
            let (_, status) = waitpid(Some(job.pid()), WaitOptions::UNTRACED).unwrap().unwrap();
            assert_eq!(status.stopping_signal(), Some(Signal::TSTP.as_raw()));
            let stat = format!("/proc/{}/stat", text_of(&tree, "pid").trim());
            assert!(std::fs::read_to_string(stat).unwrap().contains(") T "));
            send(job.pid(), Signal::CONT).unwrap();
            job.expect("on");
            job.expect_no_more();
        }
    }
}

#[test]
fn otop_does_not_stop_for_a_command_that_refuses_to() {
    for arguments in BOTH {
        let tree = Tree::desktop();
        let mut job = Job::start(&tree, &under(arguments), "trap 'echo refused' TSTP");
        kill_process(job.pid(), Signal::TSTP).unwrap();
        job.expect("refused");
        job.expect_no_more();
    }
}

#[test]
fn ctrl_c_reaches_the_command_once_and_ends_a_shells_loop() {
    for arguments in BOTH {
        let tree = Tree::desktop();
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut keyboard = std::fs::File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        // The first run survives Ctrl-C, and the second does not.
        let traps = "trap 'echo INT; kill -40 $PPID' INT; trap 'exit 130' 40";
        tree.write("first", format!("{traps}; {IDLE}"));
        tree.write("second", IDLE);
        let runs = "for run in first second first; do $UNDER sh $run; echo $?; done";
        let mut shell = shell(&tree, &format!("exec setsid --ctty bash -c '{runs}' >out 2>err"));
        let mut shell = shell.env("UNDER", under(arguments)).stdin(terminal).spawn().unwrap();
        for runs_begun in [1, 2] {
            wait_until("a run", || text_of(&tree, "out").matches("ready").count() == runs_begun);
            keyboard.write_all(b"\x03").unwrap();
        }
        assert_eq!(shell.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
        assert_eq!(text_of(&tree, "out"), "ready\nINT\n130\nready\n");
    }
}

#[test]
fn streams_descriptors_limits_and_exit_codes_are_as_without_otop() {
    for line in [
        "$UNDER sh -c 'ls /proc/$$/fd' 7<proc/42/comm",
        "$UNDER sh -c 'ls /proc/$$/fd' <&- 2>&-",
        "$UNDER sh -c 'echo lost; echo $? >&3' 3>&1 >&-",
        "$UNDER sh -c 'echo lost; echo $? >&3' 3>&1 1<proc/42/comm",
        "$UNDER echo hi >/dev/full",
        "$UNDER sh -c 'echo lost; echo $? >&3' 3>&1 >/dev/full",
        "$UNDER yes >/dev/full",
        "($UNDER yes; echo $? >code) | head -n 1; cat code",
        "(trap '' PIPE; $UNDER yes; echo $? >code) | head -n 1; cat code",
        "ulimit -Sn 200; umask 027; $UNDER sh -c 'cat /proc/self/limits; umask; nice; env | sort'  | grep -v UNDER",
        "$UNDER sh -c 'for i in $(seq 500); do echo $i; echo $i. >&2; done' 2>&1 | grep -v otop:",
        "ulimit -c 0; $UNDER sh -c 'kill -SEGV $$'; echo $?",
        "echo 'echo no first line' >plain; chmod +x plain; $UNDER ./plain",
        "$UNDER ./proc/42/comm",
    ] {
        assert_same_as_alone(line);
    }
}

#[test]
fn output_that_cannot_be_stored_is_a_failure() {
    let tree = Tree::desktop();
    for command in ["seq 10000", "yes"] {
        let line = format!("ulimit -f 8; $UNDER {command} >small");
        let output = run(&tree, &under("stat"), &line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("cannot write the command's output: File too large"), "{said}");
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn a_full_disk_is_a_failure_that_ends_only_an_endless_writer() {
    let tree = Tree::desktop();
    if lacks_namespaces(&tree) {
        return;
    }
    tree.write("tolerant", "head -c 200000 /dev/zero; echo more; touch finished");
    for command in ["sh tolerant", "yes"] {
        let line = format!(
            "unshare -Urm sh -c 'mount -t tmpfs -o size=4k none /mnt; $UNDER {command} >/mnt/log'"
        );
        let output = run(&tree, &under(STAT), &line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("cannot write the command's output: No space left"), "{said}");
        assert_eq!(output.status.code(), Some(1));
    }
    assert!(tree.path("finished").exists());
}

#[test]
fn a_non_blocking_pipe_loses_nothing() {
    let tree = Tree::desktop();
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let line = format!("exec {} sh -c 'head -c 100000 /dev/zero; touch done'", under(STAT));
    let mut otop = shell(&tree, &line).stdout(writer).spawn().unwrap();
    wait_until("more written than the pipe holds", || tree.path("done").exists());
    assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 100_000);
    assert!(otop.wait().unwrap().success());
}

#[test]
fn a_stalled_reader_does_not_make_otop_unkillable() {
    let tree = Tree::desktop();
    let script = "head -c 100000 /dev/zero; touch done; exec sleep 120";
    let line = format!("exec {} sh -c '{script}'", under(STAT));
    let mut otop = shell(&tree, &line).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("more written than the pipe holds", || tree.path("done").exists());
    kill_process(Pid::from_child(&otop), Signal::TERM).unwrap();
    assert_eq!(otop.wait().unwrap().code(), Some(143));
}

#[test]
fn a_daemon_outlives_otop_and_keeps_its_output() {
    let daemon = "i=0; while [ ! -e go ] && [ $((i += 1)) -lt 1200 ]; do sleep 0.1; done
        echo late; echo trouble >&2; touch survived";
    for arguments in BOTH {
        let tree = Tree::desktop();
        tree.write("daemon", daemon);
        let line = "$UNDER sh -c 'echo early; sh daemon &' >out 2>err";
        assert!(run(&tree, &under(arguments), line).status.success());
        assert_eq!(text_of(&tree, "out"), "early\n");
        tree.write("go", "");
        wait_until("the daemon's output", || {
            text_of(&tree, "out") == "early\nlate\n"
                && text_of(&tree, "err").ends_with("trouble\n")
                && tree.path("survived").exists()
        });
    }
}

#[test]
fn under_sudo_the_command_can_open_its_streams_by_name() {
    if !rustix::process::geteuid().is_root() {
        println!("SKIPPED: it needs root");
        return;
    }
    let line = "chmod -R a+rX .; SUDO_UID=65534 SUDO_GID=65534 $UNDER sh -c 'id -u >/dev/stdout'";
    assert_eq!(run(&Tree::desktop(), &under("stat"), line).stdout, b"65534\n");
}

/// A line of `/proc/PID/stat` with this parent, which may be a shell's variable.
fn stat_line(pid: u32, parent: &str) -> String {
    format!("{pid} (game) S {parent} 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 0 0")
}

fn report(tree: &Tree, line: &str) -> Value {
    let output = run(tree, &under("stat --format json -o -"), line);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn the_jobs_of_a_shell_that_became_otop_are_not_the_commands() {
    let tree = Tree::desktop();
    let line = format!(
        r#"echo "{}" >proc/42/stat; exec $UNDER sh -c 'echo "{}" >new; mv new proc/43/stat'"#,
        stat_line(42, "$$"),
        stat_line(43, "$PPID")
    );
    assert_has(&report(&tree, &line), json!({"processes": 1, "peak_memory_bytes": 2 << 20}));
}

#[test]
fn as_pid_1_of_a_namespace_otop_is_not_the_hosts_init() {
    let tree = Tree::desktop();
    if lacks_namespaces(&tree) {
        return;
    }
    tree.write("proc/42/stat", stat_line(42, "1"));
    assert_has(&report(&tree, "unshare -Urpf $UNDER sleep 0.1"), json!({"processes": 0}));
}

#[test]
fn stat_refuses_a_proc_that_would_not_show_the_command() {
    let tree = Tree::desktop();
    if lacks_namespaces(&tree) {
        return;
    }
    let line = format!(
        "unshare -Urm sh -c 'unshare -pf mount -t proc proc proc
         {OTOP} stat --procfs proc --no-nvml --no-ebpf -- touch ran'"
    );
    let output = run(&tree, "", &line);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("another pid namespace") && !tree.path("ran").exists(), "{said}");
    assert_eq!(output.status.code(), Some(1));
}
