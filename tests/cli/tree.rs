//! A made-up machine: a /proc and a /sys of plain files.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const OTOP: &str = env!("CARGO_BIN_EXE_otop");
pub const CARD: &str = "0000:03:00.0";

pub struct Tree {
    folder: TempDir,
    /// The folder of a stand-in for NVML. Without one, NVML is off.
    pub nvml: Option<PathBuf>,
}

impl Tree {
    pub fn empty() -> Self {
        let tree = Self { folder: TempDir::new().unwrap(), nvml: None };
        for folder in ["proc", "sys"] {
            std::fs::create_dir(tree.path(folder)).unwrap();
        }
        tree
    }

    /// One card, with `game` (42) and `player` (43) on it.
    pub fn desktop() -> Self {
        let tree = Self::empty();
        let device = "sys/class/drm/card0/device";
        tree.write(&format!("{device}/uevent"), format!("DRIVER=amdgpu\nPCI_SLOT_NAME={CARD}\n"));
        tree.write(&format!("{device}/mem_info_vram_used"), "2147483648\n");
        tree.write(&format!("{device}/hwmon/hwmon3/power1_average"), "182000000\n");
        tree.client(42, "game", "drm-memory-vram:\t1048576 KiB\ndrm-engine-gfx:\t1000 ns\n");
        tree.client(43, "player", "drm-memory-vram:\t2048 KiB\n");
        tree
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// In one step, since otop may be reading.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path("new"), content).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub fn client(&self, pid: u32, name: &str, keys: &str) {
        self.write(&format!("proc/{pid}/comm"), format!("{name}\n"));
        self.write(&format!("proc/{pid}/status"), format!("Uid:\t{pid}000\t0\t0\t0\n"));
        let head = format!("drm-driver:\tamdgpu\ndrm-pdev:\t{CARD}\ndrm-client-id:\t{pid}\n");
        self.write(&format!("proc/{pid}/fdinfo/5"), head + keys);
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(OTOP);
        command.args(arguments.split_whitespace()).env_remove("COLUMNS").env("TZ", "UTC0");
        command.arg("--procfs").arg(self.path("proc")).arg("--sysfs").arg(self.path("sys"));
        match &self.nvml {
            Some(folder) => {
                command.env("LD_LIBRARY_PATH", folder).env("NVML_SCRIPT", self.path("nvml"))
            }
            None => command.arg("--no-nvml"),
        };
        if !arguments.contains("--interval") {
            command.args(["--interval", "20ms"]);
        }
        command
    }

    /// Its stdout and stderr. It must succeed.
    pub fn run(&self, arguments: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{status}: {stderr}");
        (String::from_utf8(stdout).unwrap(), stderr)
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("list --format json {arguments}")).0).unwrap()
    }

    pub fn check(&self, name: &str) -> Value {
        let report: Value = serde_json::from_str(&self.run("doctor --format json").0).unwrap();
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == name)
            .unwrap()
            .clone()
    }

    /// Returns after the first snapshot.
    pub fn watch(&self) -> Watch {
        let mut command = self.command("list --format json --count 3000");
        let mut otop = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = Some(BufReader::new(otop.stdout.take().unwrap()).lines());
        let mut watch = Watch { otop, lines };
        watch.until(|_| true);
        watch
    }
}

pub struct Watch {
    otop: Child,
    lines: Option<Lines<BufReader<ChildStdout>>>,
}

impl Watch {
    pub fn until(&mut self, holds: impl Fn(&Value) -> bool) -> Value {
        let lines = self.lines.iter_mut().flatten();
        lines
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
            .find(holds)
            .expect("it never showed")
    }
}

/// otop must end quietly when its reader goes.
impl Drop for Watch {
    fn drop(&mut self) {
        self.lines = None;
        assert!(self.otop.wait().unwrap().success() || std::thread::panicking());
    }
}

/// Every field of `expected` is there, with that value: more may be added.
#[track_caller]
pub fn assert_has(found: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(key), Some(value), "{key} of {found}");
    }
}

pub fn pids(snapshot: &Value) -> Vec<u64> {
    let processes = snapshot["processes"].as_array().unwrap();
    processes.iter().map(|process| process["pid"].as_u64().unwrap()).collect()
}
