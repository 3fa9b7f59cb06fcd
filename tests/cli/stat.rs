//! `otop stat` on a made-up machine, whose counters the command itself moves.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::nvidia;
use crate::tree::{CARD, Tree, assert_has};

/// `put FILE TEXT` writes in one step, and `rest` outlasts a sensor's update period.
const HELPERS: &str = r#"put() { echo "$2" >new; mv new "$1"; }; rest() { sleep 0.7; }; "#;
const PACKAGE: &str = "sys/class/powercap/intel-rapl:0";

fn run(tree: &Tree, arguments: &str, script: &str) -> Output {
    let mut otop = tree.command(&format!("stat {arguments}"));
    otop.current_dir(tree.path("")).args(["--", "sh", "-c", &format!("{HELPERS}{script}")]);
    let mut otop =
        otop.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = otop.stdin.take().unwrap().write_all(b"typed\n");
    otop.wait_with_output().unwrap()
}

fn report(tree: &Tree, arguments: &str, script: &str) -> Value {
    let output = run(tree, &format!("--format json {arguments}"), script);
    serde_json::from_slice(&output.stderr).unwrap_or_else(|_| panic!("{output:?}"))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!(
        found.as_f64().is_some_and(|found| (found - expected).abs() <= 0.01 * expected.max(0.1)),
        "{found}, and not {expected}"
    );
}

#[test]
fn the_command_keeps_its_input_output_and_exit_code() {
    let tree = Tree::desktop();
    let Output { status, stdout, stderr } =
        run(&tree, "-o report", r"cat; printf '__A__\n\377'; echo trouble >&2; exit 7");
    assert_eq!(
        (status.code(), &stdout[..], &stderr[..]),
        (Some(7), &b"typed\n__A__\n\xff"[..], &b"trouble\n"[..])
    );
    assert!(std::fs::read_to_string(tree.path("report")).unwrap().contains("Phase A"));

    assert_eq!(run(&tree, "-o report", "touch ran").status.code(), Some(1));
    assert!(!tree.path("ran").exists(), "it ran although its report had nowhere to go");
    assert_eq!(
        run(&tree, "", "trap 'exit 9' TERM; kill $PPID; while :; do sleep 0.1; done").status.code(),
        Some(9)
    );
    assert_eq!(run(&tree, "", "kill -KILL $$").status.code(), Some(137));
    assert_eq!(
        tree.command("stat").args(["--", "/no/such"]).output().unwrap().status.code(),
        Some(127)
    );
}

#[test]
fn counters_give_each_phase_its_energy_across_a_wrap() {
    let tree = nvidia::machine();
    nvidia::script(&tree, "0/energy=5000000");
    for (zone, name) in [("", "package-0"), (":0", "core"), (":1", "dram")] {
        tree.write(&format!("{PACKAGE}{zone}/name"), name);
        tree.write(&format!("{PACKAGE}{zone}/energy_uj"), "262100000000");
        tree.write(&format!("{PACKAGE}{zone}/max_energy_range_uj"), "262143328850");
    }
    let script = format!(
        "echo __load__; rest; put nvml/0/energy 5020000; put {PACKAGE}/energy_uj 262130000000; put {PACKAGE}:1/energy_uj 262104000000; rest
         echo 'step __RUN__ of __init__.py'; rest; put nvml/0/energy 5100000; put {PACKAGE}/energy_uj 36671150; rest; echo made 1,600 tokens
         echo __RESET__; rest; put nvml/0/energy 7; rest"
    );
    let report = report(&tree, r"--units made.([\d,]+)", &script);
    let rail = |window: &Value, name: &str| {
        window["energy"]
            .as_array()
            .unwrap()
            .iter()
            .find(|rail| rail["rail"] == name)
            .unwrap()
            .clone()
    };
    let (phases, gpu) = (report["phases"].as_array().unwrap(), "0000:0a:00.0");
    let [.., load, run, reset] = &phases[..] else { panic!("{phases:?}") };
    assert_eq!([&load["name"], &run["name"], &reset["name"]], ["load", "RUN", "RESET"]);
    for (window, name, joules) in [
        (load, gpu, 20.0),
        (run, gpu, 80.0),
        (load, "package-0", 30.0),
        (run, "package-0", 50.0),
        (&report, "package-0", 80.0),
        (&report, "package-0/dram", 4.0),
    ] {
        assert_near(&rail(window, name)["joules"], joules);
    }
    assert_near(&rail(run, gpu)["joules_per_unit"], 0.05);
    for window in [reset, &report] {
        assert_has(
            &rail(window, gpu),
            json!({"joules": null, "not_measured": "its counter was reset"}),
        );
    }
    assert_has(
        &rail(&report, "package-0/core"),
        json!({"joules": null, "not_measured": "its counter stands still"}),
    );
}

#[test]
fn power_is_integrated_and_the_baseline_is_taken_off() {
    let tree = Tree::desktop();
    let steady = report(&tree, "--baseline 200ms --units 50", "sleep 0.3");
    let (energy, seconds) = (&steady["energy"][0], steady["duration_ns"].as_f64().unwrap() / 1e9);
    assert_has(energy, json!({"rail": CARD, "method": "integrated", "net_unreliable": null}));
    assert_near(&energy["joules"], 182.0 * seconds);
    assert_near(&energy["joules_per_unit"], 182.0 * seconds / 50.0);
    assert_near(&energy["net_joules"], 0.0);

    let warm = "put sys/class/drm/card0/device/hwmon/hwmon3/power1_average 183000000; rest";
    assert_eq!(
        report(&tree, "--baseline 200ms", warm)["energy"][0]["net_unreliable"],
        "the two baselines differ"
    );
    let stranger = "sed s/1000.ns/90000000/ proc/42/fdinfo/5 | sed '/gfx/s/$/ ns/' >new; mv new proc/42/fdinfo/5; rest";
    let shared = report(&tree, "--baseline 200ms", stranger);
    assert_eq!(shared["energy"][0]["net_unreliable"], "others used the GPU");
    assert_has(&shared["others"][0], json!({"name": "game", "busy_ns": 89_999_000}));
}

#[test]
fn repeats_have_a_mean_and_a_spread_and_names_stay_text() {
    let tree = Tree::desktop();
    let counting = "echo >>runs; echo made $((10 * $(wc -l <runs)))";
    let report = report(&tree, r"--repeat 3 --units made.(\d+)", counting);
    let units = report["summary"]
        .as_array()
        .unwrap()
        .iter()
        .find(|spread| spread["figure"] == "units")
        .unwrap();
    assert_has(
        units,
        json!({"count": 3, "mean": 20.0, "standard_deviation": 10.0, "least": 10.0, "most": 30.0}),
    );

    let csv =
        String::from_utf8(run(&tree, "--format csv", r#"echo '__=cmd|"x"__'"#).stderr).unwrap();
    assert!(
        csv.starts_with("run,phase,subject,figure,value,estimate,remark\n")
            && csv.contains(r#"1,"'=cmd|""x""",command,duration_ns,"#),
        "{csv}"
    );
}
