//! A running `otop list`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use otop_rig::ms;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::guest::hash_maps_in_use;
use super::report::Report;

pub struct Otop {
    child: Child,
    output: BufReader<File>,
    ticks: Vec<Value>,
}

impl Otop {
    /// Returns after its first snapshot, so it sees all that follows.
    pub fn start(interval: &str) -> Result<Self> {
        Self::start_with(Command::new("otop"), interval)
    }

    pub fn start_with(mut otop: Command, interval: &str) -> Result<Self> {
        // A file, because a pipe that is not read would hold otop up.
        let path = &format!("/tmp/otop-{}.json", super::now_ns());
        otop.args(["list", "--format", "json", "--count", "0", "--interval", interval]);
        let child =
            otop.stdout(File::create(path)?).stderr(File::create("/tmp/otop.err")?).spawn()?;
        let mut otop = Self { child, output: BufReader::new(File::open(path)?), ticks: Vec::new() };
        std::fs::remove_file(path)?;
        otop.read_tick()?;
        Ok(otop)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn read_tick(&mut self) -> Result<&Value> {
        let mut line = String::new();
        while self.output.read_line(&mut line)? == 0 || !line.ends_with('\n') {
            ensure!(self.child.try_wait()?.is_none(), "otop ended: {}", stderr());
            std::thread::sleep(ms(10));
        }
        self.ticks.push(serde_json::from_str(&line)?);
        self.ticks.last().context("no tick")
    }

    /// Waits for a snapshot that was taken after this call.
    pub fn next_tick(&mut self) -> Result<Value> {
        let now_ns = super::now_ns();
        loop {
            let tick = self.read_tick()?;
            if tick["monotonic_ns"].as_u64() > Some(now_ns) {
                return Ok(tick.clone());
            }
        }
    }

    /// Stops it once it has reported everything so far.
    pub fn stop(mut self) -> Result<Report> {
        self.next_tick()?;
        self.child.kill()?;
        self.child.wait()?;
        Ok(Report { ticks: self.ticks })
    }

    /// As `stop`, for when every client is gone: nothing may have been lost, and
    /// nothing may be left in the kernel's maps or in the table.
    pub fn finish(mut self) -> Result<Report> {
        self.expect_empty()?;
        let report = self.stop()?;
        ensure!(report.lost_events() == 0, "{} events were lost", report.lost_events());
        ensure!(stderr().is_empty(), "otop said: {}", stderr());
        Ok(report)
    }

    pub fn expect_empty(&mut self) -> Result<()> {
        self.next_tick()?;
        self.next_tick()?;
        let last = self.next_tick()?;
        ensure!(
            last["processes"] == Value::Array(Vec::new()),
            "still listed: {}",
            last["processes"]
        );
        let mut in_use = hash_maps_in_use()?;
        // Rings that share hardware keep their entries on purpose.
        let rings = std::fs::read_to_string("/sys/module/testgpu/parameters/rings");
        in_use.retain(|map| {
            map != "RINGS" || !rings.as_ref().is_ok_and(|rings| rings.contains("gfx_"))
        });
        // A library keeps its probes for a while after its last user.
        in_use.retain(|map| map != "SIGNATURES");
        ensure!(in_use.is_empty(), "these maps are not empty: {in_use:?}");
        Ok(())
    }
}

pub fn stderr() -> String {
    std::fs::read_to_string("/tmp/otop.err").unwrap_or_default()
}

/// Returns once its probes are attached and its first sample is taken.
pub fn start(arguments: &str) -> Result<Child> {
    start_command(Command::new("otop").args(arguments.split_whitespace()).stdout(Stdio::piped()))
}

/// Does the same as [`start`] for a command that is already put together.
pub fn start_command(otop: &mut Command) -> Result<Child> {
    let log = format!("/tmp/otop-{}.log", super::now_ns());
    let mut child = otop.env("OTOP_LOG", "otop=info").stderr(File::create(&log)?).spawn()?;
    loop {
        let said = std::fs::read_to_string(&log)?;
        if said.contains("sampling has started") {
            std::fs::remove_file(log)?;
            return Ok(child);
        }
        ensure!(child.try_wait()?.is_none(), "otop ended: {said}");
        std::thread::sleep(ms(20));
    }
}

/// Interrupts it, and returns the one object that it prints.
pub fn answer(child: Child) -> Result<Value> {
    kill_process(Pid::from_child(&child), Signal::INT)?;
    Ok(serde_json::from_slice(&child.wait_with_output()?.stdout)?)
}
