//! A made-up machine: a /proc and a /sys of plain files.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const OTOP: &str = env!("CARGO_BIN_EXE_otop");
pub const CARD: &str = "0000:03:00.0";

pub struct Tree(TempDir);

impl Tree {
    pub fn empty() -> Self {
        let tree = Self(TempDir::new().unwrap());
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
        self.0.path().join(name)
    }

    /// In one step, since otop may be reading.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path("new"), content).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    pub fn client(&self, pid: u32, name: &str, keys: &str) {
        self.write(&format!("proc/{pid}/comm"), format!("{name}\n"));
        self.write(&format!("proc/{pid}/status"), format!("Uid:\t{pid}000\t0\t0\t0\n"));
        let head = format!("drm-driver:\tamdgpu\ndrm-pdev:\t{CARD}\ndrm-client-id:\t{pid}\n");
        self.write(&format!("proc/{pid}/fdinfo/5"), head + keys);
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(OTOP);
        command.args(arguments.split_whitespace());
        command.arg("--procfs").arg(self.path("proc")).arg("--sysfs").arg(self.path("sys"));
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

    /// Makes a change after the first snapshot, and returns the first later one
    /// that shows it. otop must then end quietly when its reader goes.
    pub fn after(&self, change: impl FnOnce(), shows: impl Fn(&Value) -> bool) -> Value {
        let mut command = self.command("list --format json --count 500");
        let mut otop = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(otop.stdout.take().unwrap()).lines();
        let mut snapshots = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        snapshots.next().unwrap();
        change();
        let found = snapshots.find(shows).expect("the change never showed");
        drop(snapshots);
        assert!(otop.wait().unwrap().success());
        found
    }
}

pub fn pids(snapshot: &Value) -> Vec<u64> {
    let processes = snapshot["processes"].as_array().unwrap();
    processes.iter().map(|process| process["pid"].as_u64().unwrap()).collect()
}
