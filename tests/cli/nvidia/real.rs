//! NVIDIA's real NVML, on the stand-in for its kernel driver in `tests/nvml/driver.c`.

use std::process::Child;
use std::thread;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::*;
use crate::trace_processor::query;
use crate::tree::{OTOP, assert_has};

const SECOND_US: u64 = 1_000_000;

static DRIVER: LazyLock<PathBuf> =
    LazyLock::new(|| compile("driver.c", "driver", "driver.so", &["-ldl"]).join("driver.so"));

struct Machine {
    tree: Tree,
    library: PathBuf,
}

/// A process that only exists, so that the driver has a pid to name.
struct Sleeper(Child);

impl Machine {
    fn new(library: &Path, gpus: u32) -> Self {
        let tree = Tree::empty();
        script(&tree, &format!("count={gpus}"));
        Self { tree, library: library.to_owned() }
    }

    /// It reads the real /proc, in which it finds the test's own processes.
    fn otop(&self, arguments: &str) -> Command {
        let mut otop = Command::new(OTOP);
        otop.args(arguments.split_whitespace());
        otop.arg("--no-ebpf").arg("--sysfs").arg(self.tree.path("sys"));
        otop.env("LD_LIBRARY_PATH", &self.library).env("LD_PRELOAD", &*DRIVER);
        otop.env("NVML_SCRIPT", self.tree.path("nvml")).current_dir(self.tree.path("nvml"));
        otop
    }

    /// Gives each process a context on the GPU, and a load that began long ago and does not end.
    fn keep_busy(&self, gpu: u32, loads: &[(&Sleeper, u64)]) {
        let mut processes = String::new();
        let mut work = String::new();
        for (process, percent) in loads {
            processes += &format!("{} {MIB}\n", process.pid());
            work += &format!("{} 0 {} {percent}\n", process.pid(), u64::MAX);
        }
        script(&self.tree, &format!("{gpu}/processes={processes}; {gpu}/work={work}"));
    }

    /// A shell script that works for some seconds, and is `percent` busy for the first `busy_us` of
    /// each. It gives the driver that plan half a second ahead, and its context ends with it.
    fn workload(&self, seconds: u64, percent: u64, busy_us: u64) -> String {
        script(&self.tree, "0/processes=");
        format!(
            "echo $$ {MIB} >new; mv new 0/processes; first=$(($(date +%s%6N) + 500000))
            for second in $(seq {seconds}); do
                start=$((first + (second - 1) * {SECOND_US}))
                echo $$ $start $((start + {busy_us})) {percent}
            done >new; mv new 0/work; sleep {seconds}.5; : >0/processes"
        )
    }

    /// The report on a workload of 10 s.
    fn stat(&self, interval: &str, percent: u64, busy_us: u64) -> Value {
        let mut otop = self.otop(&format!("stat --format json -o - --interval {interval}"));
        otop.args(["--", "sh", "-c", &self.workload(10, percent, busy_us)]);
        lines(otop).remove(0)
    }
}

impl Sleeper {
    fn new() -> Self {
        Self(Command::new("sleep").arg("600").spawn().unwrap())
    }

    fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The JSON values that a command prints.
fn lines(mut otop: Command) -> Vec<Value> {
    let output = otop.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn row<'a>(snapshot: &'a Value, process: &Sleeper) -> &'a Value {
    let rows = snapshot["processes"].as_array().unwrap();
    rows.iter().find(|row| row["pid"] == process.pid()).unwrap_or_else(|| panic!("{snapshot}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_commands_time_does_not_depend_on_the_interval() {
    let Some(library) = crate::vendor::package("nvml-550") else { return };
    let library = &library;
    thread::scope(|scope| {
        for interval in ["50ms", "100ms", "250ms", "1s", "2s"] {
            for (percent, busy_us) in [(90, SECOND_US), (100, SECOND_US / 6)] {
                scope.spawn(move || {
                    let report = Machine::new(library, 1).stat(interval, percent, busy_us);
                    let found = number(&report["engines"]["sm"]["busy_ns"]) / 1e9;
                    let truth = 10.0 * busy_us as f64 / 1e6 * percent as f64 / 100.0;
                    println!("at {interval}: {found:.3} s of {truth:.3} s");
                    assert!((found / truth - 1.0).abs() < 0.05, "{found} s at {interval}");
                });
            }
        }
    });
}

#[test]
fn a_process_at_full_load_is_in_every_tick_and_its_load_is_its_own() {
    let Some(library) = crate::vendor::package("nvml-550") else { return };
    let machine = Machine::new(&library, 1);
    let trainer = Sleeper::new();
    let holder = Sleeper::new();
    machine.keep_busy(0, &[(&trainer, 100), (&holder, 0)]);

    for arguments in ["--interval 50ms --count 30", "--interval 500ms --count 4"] {
        for snapshot in lines(machine.otop(&format!("list --format json {arguments}"))) {
            assert_has(
                row(&snapshot, &trainer),
                json!({"busy_percent": 100.0, "memory_bytes": MIB}),
            );
            assert_has(row(&snapshot, &holder), json!({"busy_percent": 0.0, "kind": "compute"}));
            let device = json!({"id": ADDRESS, "name": "NVIDIA H100", "busy_percent": 100.0, "unattributed_percent": 0.0});
            assert_has(&snapshot["devices"][0], device);
        }
    }
    let busy = format!("busy --format json --interval 500ms --exclude-pid {}", trainer.pid());
    assert_has(
        &lines(machine.otop(&busy))[0]["devices"][0],
        json!({"mine_percent": 100.0, "others_percent": 0.0, "busy_percent": 0.0}),
    );
}

#[test]
fn processes_add_up_to_their_device_whose_load_covers_the_interval() {
    let Some(library) = crate::vendor::package("nvml-550") else { return };
    let machine = Machine::new(&library, 2);
    let [large, small, bursty] = [Sleeper::new(), Sleeper::new(), Sleeper::new()];
    machine.keep_busy(0, &[(&large, 60), (&small, 20)]);
    machine.keep_busy(1, &[(&bursty, 0)]);
    let now_s = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut bursts = String::new();
    for start_us in (now_s - 5..now_s + 150).map(|second| second * SECOND_US) {
        bursts += &format!("{} {start_us} {} 90\n", bursty.pid(), start_us + SECOND_US / 6);
    }
    script(&machine.tree, &format!("1/work={bursts}"));

    // The first interval is left out, because a guess fills in for the time in which NVML starts.
    let snapshots = lines(machine.otop("list --format json --interval 3s --count 2"));
    let snapshot = &snapshots[1];
    let load = |process| number(&row(snapshot, process)["busy_percent"]);
    assert_eq!(snapshot["devices"][0]["busy_percent"], 80.0);
    assert!((79.9..=80.0).contains(&(load(&large) + load(&small))), "{snapshot}");
    // Each of the 18 samples names only one of the two.
    assert!((load(&large) - 60.0).abs() < 10.0, "{snapshot}");
    // A tick that is late on a loaded machine may hold one burst more or less.
    assert!((load(&bursty) - 15.0).abs() <= 5.5, "{snapshot}");
    assert_eq!(snapshot["devices"][1]["busy_percent"], load(&bursty));
}

/// The driver takes the last sample of a process's work after that process has ended.
#[test]
fn a_recording_has_all_the_work_of_a_process_that_ends() {
    let Some(library) = crate::vendor::package("nvml-550") else { return };
    let machine = Machine::new(&library, 1);
    let mut record = machine.otop("record --interval 50ms -o run.otop");
    let workload = machine.workload(2, 100, SECOND_US);
    record.args(["--", "sh", "-c", r#"sh -c "$0"; sleep 1"#, &workload]);
    lines(record);

    let ticks =
        lines(machine.otop("list --from run.otop --format json --interval 50ms --count 999"));
    let rows = ticks.iter().flat_map(|tick| tick["processes"].as_array().unwrap());
    let rows: Vec<&Value> = rows.collect();
    // The last row may only say that the process has ended.
    let (last, earlier) = rows.split_last().unwrap();
    for row in earlier {
        assert!(row["busy_percent"].is_number(), "{row}");
    }
    let last_total = &last["total_busy_ns"];
    assert!((number(last_total) / 2e9 - 1.0).abs() < 0.03, "{last_total}");

    lines(machine.otop("export run.otop -o trace"));
    let sql = "select sum(value * dur) / 100, sum(value * (dur is null)) from (
        select value, lead(ts) over (order by ts) - ts as dur from counter
        join track on track.id = track_id where name like 'sh (%) sm, sampled')";
    let Some(rows) = query(&machine.tree.path("nvml/trace"), sql) else { return };
    assert!((number(&rows[0][0]) / 2e9 - 1.0).abs() < 0.03, "the area under its counter: {rows:?}");
    assert_eq!(rows[0][1], 0.0, "its last value");
}

/// The report of `stat --kernels` on a CUDA program that plays some steps. The driver sees it at
/// full load from its start of CUDA. Its parent lives on, so that the driver's last sample counts.
fn stat_with_kernels(steps: &str) -> Option<Value> {
    let machine = Machine::new(&crate::vendor::package("nvml-550")?, 1);
    let load = crate::kernels::programs("cupti-13")?.join("load");
    script(&machine.tree, "0/processes=");
    let workload = format!(
        "mkfifo said; {} say started {steps} >said &
        exec 3<said; read started <&3; start=$(date +%s%6N)
        echo $! {MIB} >new; mv new 0/processes; echo $! $start {} 100 >new; mv new 0/work
        wait; echo $! $start $(date +%s%6N) 100 >new; mv new 0/work; : >0/processes; sleep 1",
        load.display(),
        u64::MAX
    );
    let mut otop = machine.otop("stat --kernels --format json -o - --interval 50ms");
    otop.args(["--", "sh", "-c", &workload]);
    Some(lines(otop).remove(0))
}

#[test]
fn the_drivers_samples_add_nothing_to_the_time_of_kernels() {
    let Some(report) = stat_with_kernels("kernel gemm 7 0 1000000") else { return };
    let busy_ns = number(&report["engines"]["sm"]["busy_ns"]);
    assert!((busy_ns - 1e9).abs() < 1e3, "{report}");
}

#[test]
fn a_load_for_which_cupti_gives_no_kernels_is_noted() {
    let Some(report) = stat_with_kernels("wait 5000000") else { return };
    assert!(report["notes"].to_string().contains("CUPTI gave no kernels"), "{report}");
}
