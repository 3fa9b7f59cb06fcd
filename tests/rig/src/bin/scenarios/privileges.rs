//! otop as other users and in other namespaces.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Uid;
use rustix::thread::{self, CapabilitySet as Set, CapabilitySets};

use crate::fallback::{
    expect_forty_percent, expect_forty_percent_from_fdinfo, expect_one_line, forty_percent,
};
use crate::support::report::{number, row, rows};
use crate::support::*;

const ALICE: u32 = 1000;

pub fn without_root() -> Result<()> {
    modprobe("testgpu")?;
    let _roots = client("roots", 1, forty_percent())?;
    let mut as_alice = Command::new("otop");
    as_alice.uid(ALICE);
    let mut otop = Otop::start_with(as_alice, "1s")?;
    let options = ["--name", "hers", "--job", "4ms", "--pause", "5930us"];
    let mut hers = Command::new("gpu-load").args(options).uid(ALICE).spawn()?;
    expect_forty_percent_from_fdinfo(&mut otop, "hers")?;

    let tick = otop.next_tick()?;
    hers.kill()?;
    ensure!(rows(&tick).count() == 1 && row(&tick, "hers")?["user"] == "alice", "{tick}");
    ensure!(tick["devices"][0]["source"] == "estimate", "others may use her card: {tick}");
    ensure!(tick["devices"][1]["busy_percent"].is_null(), "a hidden load is not 0: {tick}");
    expect_one_line("sudo")
}

fn as_alice_with(set: Set) -> Command {
    let mut otop = Command::new("otop");
    let switch = move || {
        thread::set_keep_capabilities(true)?;
        thread::set_thread_uid(Uid::from_raw(ALICE))?;
        thread::set_capabilities(
            None,
            CapabilitySets { effective: set, permitted: set, inheritable: set },
        )?;
        Ok(set.iter().try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?)
    };
    // SAFETY: the closure only makes system calls.
    unsafe { otop.pre_exec(switch) };
    otop
}

/// Two give the probes, and two more other users' descriptors.
pub fn capabilities() -> Result<()> {
    modprobe("testgpu")?;
    let probes = Set::BPF | Set::PERFMON;
    Otop::start_with(as_alice_with(probes), "100ms")?.stop()?;
    expect_one_line("perf_event_paranoid")?;
    std::fs::write("/proc/sys/kernel/perf_event_paranoid", "2")?;

    for (set, sees_memory) in
        [(probes | Set::SYS_PTRACE | Set::DAC_READ_SEARCH, true), (probes, false)]
    {
        let mut otop = Otop::start_with(as_alice_with(set), "500ms")?;
        let roots = client("roots", 0, forty_percent())?;
        otop.next_tick()?;
        let tick = otop.next_tick()?;
        let listed = row(&tick, "roots")?;
        ensure!(
            listed["source"] == "ebpf" && listed["memory_bytes"].is_u64() == sees_memory,
            "{listed}"
        );
        expect_forty_percent(&tick, "roots")?;
        ensure!(otop::stderr().is_empty() == sees_memory, "otop said: {}", otop::stderr());
        roots.kill()?;
        otop.stop()?;
    }
    Ok(())
}

/// Under sudo, a procfs that root mounted keeps the probes, and a copy of sysfs costs them.
pub fn trees_under_sudo() -> Result<()> {
    modprobe("testgpu")?;
    guest::shell("mkdir -p -m 755 /host /host/proc /tmp/copy; mount -t proc proc /host/proc")?;
    let _roots = client("roots", 0, forty_percent())?;
    let tick_with = |options: [&str; 2]| {
        let mut sudo = Command::new("otop");
        sudo.envs([("SUDO_UID", "1000"), ("SUDO_GID", "1000")]).args(options);
        let mut otop = Otop::start_with(sudo, "200ms")?;
        let tick = otop.next_tick();
        otop.stop()?;
        tick
    };
    let mounted = tick_with(["--procfs", "/host/proc"])?;
    let copied = tick_with(["--sysfs", "/tmp/copy"])?;
    guest::shell("umount /host/proc")?;
    let listed = row(&mounted, "roots")?;
    ensure!(listed["source"] == "ebpf" && listed["memory_bytes"].is_u64(), "{mounted}");
    ensure!(rows(&copied).count() == 0, "root's process is not alice's to see: {copied}");
    Ok(())
}

/// A process inside has its pid there. One outside keeps the host's, and does
/// not take the name of whatever has that number inside.
pub fn inside_a_container() -> Result<()> {
    modprobe("testgpu")?;
    let outside = client("outside", 0, forty_percent())?;
    let script = format!(
        "echo {} >/proc/sys/kernel/ns_last_pid; sleep 100 &
         echo 4999 >/proc/sys/kernel/ns_last_pid; gpu-load --name inside --card 1 --memory 3 &
         exec otop \"$@\"",
        outside.pid() - 1
    );
    let mut container = Command::new("unshare");
    container.args(["--pid", "--fork", "--mount-proc", "sh", "-c", &script, "sh"]);
    let tick = Otop::start_with(container, "1s")?.next_tick()?;

    let (inner, outer) = (row(&tick, "inside")?, row(&tick, "outside")?);
    ensure!(rows(&tick).count() == 2, "{tick}");
    ensure!(
        inner["pid"] == 5000 && inner["host_pid"] == false && inner["memory_bytes"] == 3 << 20,
        "{inner}"
    );
    ensure!(
        outer["pid"] == outside.pid() && outer["host_pid"] == true && outer["command"].is_null(),
        "{outer}"
    );
    ensure!(inner["source"] == "ebpf" && outer["source"] == "ebpf", "{tick}");
    expect_one_line("--pid=host")
}

/// From the real /proc, for a process in a namespace and a cgroup of its own.
pub fn process_details() -> Result<()> {
    modprobe("testgpu")?;
    let mut otop = Otop::start("1s")?;
    let id = "5e".repeat(32);
    let script = format!(
        "cd /sys/fs/cgroup; mkdir -p docker-{id}.scope; echo $$ >docker-{id}.scope/cgroup.procs
         exec unshare --pid --fork gpu-load --job 2ms --count 1000"
    );
    let mut launcher = Command::new("sh").args(["-c", &script]).spawn()?;
    spawn("spinner", || {
        let (_gpu, start) = (Gpu::open(1)?, std::time::Instant::now());
        while start.elapsed() < ms(1_200) {}
        sleep(ms(5_000));
        Ok(())
    })?;
    let tick = otop.next_tick()?;
    launcher.wait()?;

    let listed = row(&tick, "gpu-load")?;
    let expected = serde_json::json!({"command": "gpu-load --job 2ms --count 1000", "namespace_pid": 1, "threads": 1,
        "parent_pid": launcher.id(), "container_id": id, "container_runtime": "docker"});
    for (field, value) in expected.as_object().into_iter().flatten() {
        ensure!(listed[field] == *value, "{field} of {listed}");
    }
    ensure!((900_000_000..1_020_000_000).contains(&number(&listed["age_ns"])), "{listed}");
    close(
        "total_busy_ns",
        number(&listed["total_busy_ns"]),
        number(&listed["engines"]["gfx"]["busy_ns"]),
    )?;
    let spinner = row(&tick, "spinner")?;
    ensure!(
        (85.0..=100.0).contains(&spinner["cpu_percent"].as_f64().context("no CPU load")?),
        "{spinner}"
    );
    Ok(())
}

/// It cannot be undone, so this is its machine's last scenario.
pub fn lockdown() -> Result<()> {
    modprobe("testgpu")?;
    guest::shell(
        "mount -t securityfs none /sys/kernel/security; echo confidentiality >/sys/kernel/security/lockdown",
    )?;
    let _steady = client("steady", 0, forty_percent())?;
    let tick = Otop::start("500ms")?.next_tick()?;
    ensure!(row(&tick, "steady")?["source"] == "fdinfo", "{tick}");
    expect_one_line("lockdown")
}
