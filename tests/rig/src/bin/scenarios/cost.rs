//! What otop's work does not depend on.

use std::fs::File;

use crate::support::*;

const TICKS: usize = 5;

/// The lines of the kernel's trace for some events of otop's, over some ticks.
fn count_events(otop: &mut Otop, events: &[&str]) -> Result<Vec<usize>> {
    let (pid, list) = (otop.pid(), events.join(" "));
    guest::shell(&format!(
        "cd /sys/kernel/tracing; echo 0 >tracing_on; echo >trace
         ls /proc/{pid}/task >set_event_pid; echo {list} >set_event"
    ))?;
    otop.next_tick()?;
    std::fs::write("/sys/kernel/tracing/tracing_on", "1")?;
    (0..TICKS).try_for_each(|_| otop.next_tick().map(drop))?;
    std::fs::write("/sys/kernel/tracing/tracing_on", "0")?;
    let trace = std::fs::read_to_string("/sys/kernel/tracing/trace")?;
    guest::shell("cd /sys/kernel/tracing; echo >set_event; echo >set_event_pid")?;
    let count = |event: &&str| {
        let call = format!(" {}(", event.replace("enter_", ""));
        trace.lines().filter(|line| line.contains(&call)).count()
    };
    Ok(events.iter().map(count).collect())
}

pub fn unrelated_descriptors() -> Result<()> {
    const CALLS: [&str; 5] = [
        "sys_enter_open",
        "sys_enter_openat",
        "sys_enter_getdents64",
        "sys_enter_readlink",
        "sys_enter_statx",
    ];
    modprobe("testgpu")?;
    for card in [0, 0, 1, 1] {
        client("steady", card, Load::new(Job::new(ms(5)), u64::MAX).pause(ms(45)))?;
    }
    let mut otop = Otop::start("500ms")?;
    let with_none = count_events(&mut otop, &CALLS)?;

    let files: Vec<File> = (0..1_000).map(|_| File::open("/dev/null")).collect::<Result<_, _>>()?;
    for _ in 0..100 {
        idler("unrelated", ms(100_000))?;
    }
    drop(files);
    let with_many = count_events(&mut otop, &CALLS)?;
    let opened = with_none[0] + with_none[1];
    println!("    files opened per tick, for 4 clients on 2 cards: {}", opened / TICKS);
    ensure!(opened >= 4 * TICKS, "the trace missed the clients' fdinfo: {with_none:?}");
    ensure!(with_many == with_none, "{CALLS:?}: {with_many:?}, against {with_none:?} before");
    Ok(())
}

/// otop wakes for ticks, and not for jobs.
pub fn wakeups() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("1s")?;
    let sleeps = || {
        let mut sleeps = 0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", otop.pid()))? {
            let status = std::fs::read_to_string(thread?.path().join("status"))?;
            let line =
                status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            sleeps += line.context("no count")?.trim().parse::<u64>()?;
        }
        anyhow::Ok(sleeps)
    };
    let before = sleeps()?;
    client("busy", 0, Load::new(Job::new(ms(1)), 3_000).depth(2))?.wait()?;
    let wakeups = sleeps()? - before;
    println!("    wakeups in 3 ticks and 3,000 jobs: {wakeups}");
    ensure!((1..=20).contains(&wakeups), "{wakeups} wakeups");
    Ok(())
}

pub fn nothing_left_in_the_kernel() -> Result<()> {
    let loaded = || (aya::programs::loaded_programs().count(), aya::maps::loaded_maps().count());
    modprobe("testgpu")?;
    let otop = Otop::start("100ms")?;
    ensure!(loaded().0 > 0, "otop loaded no program");
    // This is SIGKILL.
    otop.stop()?;
    sleep(ms(2_000));
    ensure!(loaded() == (0, 0), "programs and maps: {:?}", loaded());
    Ok(())
}
