//! Hard times. Totals stay right or the loss is shown, and nothing is left behind.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::report::{exact, number};
use crate::support::*;

fn signal(otop: &Otop, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(otop.pid() as i32).context("no pid")?, signal)?)
}

fn brief(count: u32) -> Result<()> {
    (0..count).try_for_each(|_| client("brief", 0, Load::new(Job::new(us(200)), 1))?.wait())
}

/// Jobs that take no time, from all CPUs, as fast as they go.
pub fn highest_job_rate() -> Result<()> {
    const JOBS: u64 = 40_000;
    modprobe("testgpu")?;
    // The buffer holds them all, however fast this machine is.
    let recorder = Recorder::start("--buffer 16M")?;
    let otop = Otop::start("100ms")?;
    let started_ns = now_ns();
    wait_all(
        [0, 1]
            .into_iter()
            .map(|card| client("flood", card, Load::new(Job::new(us(0)), JOBS / 2).depth(64)))
            .collect::<Result<Vec<_>>>()?,
    )?;
    println!("    {} jobs a second", JOBS * 1_000_000_000 / (now_ns() - started_ns));
    for report in [otop.stop()?, recorder.stop()?] {
        let counts = ["/jobs", "/finished_jobs"].map(|count| report.sum("flood", count));
        report.expect_counts(&counts, JOBS)?;
    }
    Ok(())
}

/// A process is kept for some ticks, so a step must last longer than those for memory to level off.
fn churn(count: u32, interval: &str) -> Result<()> {
    const STEPS: u32 = 5;
    modprobe("testgpu")?;
    let otop = Otop::start(interval)?;
    let mut memory = Vec::new();
    for step in 1..=STEPS {
        brief(count / STEPS)?;
        memory.push(guest::memory(otop.pid())?);
        println!(
            "    {} KiB after {} processes",
            memory[step as usize - 1] >> 10,
            count / STEPS * step
        );
    }
    // A leak shows in every step, and the allocator's new peak in one or two.
    ensure!(
        memory.windows(2).filter(|pair| pair[1] > pair[0] + (512 << 10)).count() < 3,
        "its memory grows"
    );
    let report = otop.finish()?;
    let jobs = report.sum("brief", "/jobs");
    ensure!(jobs == u64::from(count), "{jobs} jobs");
    let true_ns = ledger::read()?.iter().map(|job| job.busy_ns).sum();
    exact("engine time", report.sum("brief", "/engines/gfx/busy_ns"), true_ns, jobs).map(drop)
}

pub fn two_thousand_processes() -> Result<()> {
    churn(2_000, "25ms")
}

pub fn fifty_thousand_processes() -> Result<()> {
    churn(50_000, "250ms")
}

/// While otop is stopped, more processes, files and rings come than its maps hold.
pub fn every_map_full() -> Result<()> {
    const PROCESSES: u32 = 9_000;
    modprobe("testgpu firmware=1 name=xe rings=rcs0 engines=rcs")?;
    let mut otop = Otop::start("500ms")?;
    signal(&otop, Signal::STOP)?;
    brief(PROCESSES)?;
    let files =
        (0..4_200).map(|_| Gpu::open(1).and_then(|gpu| gpu.run(Job::new(us(1))).map(|()| gpu)));
    guest::allow_many_files()?;
    drop(files.collect::<Result<Vec<_>>>()?);
    signal(&otop, Signal::CONT)?;
    otop.next_tick()?;
    otop.next_tick()?;
    client("after", 0, Load::new(Job::new(ms(1)), 50))?.wait()?;
    let report = otop.stop()?;
    let (jobs, lost) = (report.sum("brief", "/jobs"), report.lost_events());
    ensure!(
        jobs < PROCESSES.into() && jobs + lost >= PROCESSES.into(),
        "{jobs} jobs, and {lost} events lost"
    );
    ensure!(report.sum("after", "/jobs") == 50, "it did not recover");
    Ok(())
}

pub fn driver_reloaded() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("200ms")?;
    client("before", 0, Load::new(Job::new(ms(4)), 100))?.wait()?;
    let mut ledger = ledger::read()?;
    sleep(ms(100));
    guest::shell("echo 0000:00:04.0 >/sys/bus/pci/drivers/testgpu/unbind; rmmod testgpu")?;
    modprobe("testgpu")?;
    client("after", 1, Load::new(Job::new(ms(4)), 100))?.wait()?;
    ledger.extend(ledger::read()?);
    otop.finish()?.expect(&ledger, ENGINES)
}

/// The one is stopped for a minute, and the wall clock jumps under both.
pub fn two_otops_a_stop_and_a_clock_jump() -> Result<()> {
    modprobe("testgpu")?;
    let (stopped, steady) = (Otop::start("1s")?, Otop::start("1s")?);
    let load = client("load", 0, Load::new(Job::new(ms(30)), 640).pause(ms(70)))?;
    sleep(ms(1_500));
    signal(&stopped, Signal::STOP)?;
    (0..20).try_for_each(|_| client("brief", 0, Load::new(Job::new(ms(2)), 1))?.wait())?;
    guest::shell(
        "sleep 20; date -s @86400 >/dev/null; sleep 20; date -s @2000000000 >/dev/null; sleep 20",
    )?;
    signal(&stopped, Signal::CONT)?;
    load.wait()?;
    let (stopped, steady, ledger) = (stopped.stop()?, steady.stop()?, ledger::read()?);
    let longest_ns =
        |report: &Report| report.ticks.iter().map(|tick| number(&tick["interval_ns"])).max();
    ensure!(
        longest_ns(&stopped) > Some(60_000_000_000) && longest_ns(&steady) < Some(1_100_000_000),
        "an interval is wrong"
    );
    ensure!(
        steady.ticks.iter().any(|tick| tick["time"].to_string().contains("1970-01-02")),
        "the clock did not jump"
    );
    [stopped, steady].iter().try_for_each(|report| report.expect_among(2, &ledger, ENGINES))
}

pub fn closed_pipe() -> Result<()> {
    modprobe("testgpu")?;
    for arguments in
        ["list --count 0 --interval 50ms", "busy --follow --interval 50ms", "why --duration 100ms"]
    {
        let mut otop = Command::new("otop")
            .args(arguments.split(' '))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        drop(otop.stdout.take());
        let output = otop.wait_with_output()?;
        ensure!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
    sleep(ms(2_000));
    ensure!(aya::programs::loaded_programs().count() == 0, "programs are left in the kernel");
    Ok(())
}
