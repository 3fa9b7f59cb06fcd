//! `otop stat`, `otop busy` and `otop serve`.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::blame::{self, list};
use crate::support::report::number;
use crate::support::*;

fn stat(arguments: &str, script: &str) -> Result<Value> {
    let mut otop = Command::new("otop");
    otop.args(["stat", "--format", "json"]).args(arguments.split_whitespace());
    // With one CPU, otop reads a line only when the script lets it.
    let script = format!("phase() {{ echo __$1__; sleep 0.02; }}; {script}");
    let output = otop.args(["--", "sh", "-c", &script]).output()?;
    serde_json::from_slice(&output.stderr).with_context(|| format!("{output:?}"))
}

/// 30 % of the first ring of a card.
fn stranger(card: u32) -> Result<Child> {
    client("stranger", card, Load::new(Job::new(ms(3)), u64::MAX).pause(us(6_940)))
}

pub fn stat_by_phase() -> Result<()> {
    modprobe("testgpu")?;
    stranger(0)?;
    let script = "phase FIRST; for i in $(seq 60); do gpu-load --name FIRST --job 4ms --count 3; done
        phase SECOND; for i in $(seq 39); do sh -c 'gpu-load --name SECOND --job 7ms --count 2; true'; done
        ( (sleep 0.1; gpu-load --name SECOND --job 90ms --count 4 --memory 700) & ); sleep 0.8";
    let (report, ledger) = (stat("", script)?, ledger::read()?);
    ensure!(
        report["processes"] == 100
            && report["complete"] == true
            && report["peak_memory_bytes"] == 700 << 20,
        "{report}"
    );
    ensure!(
        list(&report, "phases").len() == 2 && report["others"][0]["name"] == "stranger",
        "{report}"
    );
    let mut worst = 0.0f64;
    for window in list(&report, "phases").iter().chain([&report]) {
        let jobs = || {
            ledger.iter().filter(|job| {
                job.name != "stranger"
                    && window["name"].as_str().is_none_or(|name| name == job.name)
            })
        };
        let (gfx, busy_ns) = (&window["engines"]["gfx"], jobs().map(|job| job.busy_ns).sum());
        let count = jobs().count() as u64;
        worst =
            f64::max(worst, report::exact("engine time", number(&gfx["busy_ns"]), busy_ns, count)?);
        ensure!(number(&gfx["jobs"]) == count, "{gfx}, and not {count} jobs");
        let waited_ns: u64 = jobs().map(|job| job.started_ns - job.queued_ns).sum();
        let held_up_ns = jobs().map(ledger::Entry::held_up_ns).sum();
        let error_ns = ledger::wait_error_ns(number(&gfx["wait_ns"]), waited_ns, held_up_ns);
        ensure!(error_ns < waited_ns / 100 + 2_000_000, "{gfx}, and not {waited_ns}");
    }
    println!("    worst error in a phase's engine time: {:.3} %", worst * 100.0);
    Ok(())
}

/// The job is a shell that is running before otop, and whose children use the GPU only later.
pub fn stat_of_a_running_job() -> Result<()> {
    modprobe("testgpu")?;
    stranger(0)?;
    let script = "read go; for i in 1 2 3; do gpu-load --name job --job 4ms --count 5; done";
    let mut job = Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).spawn()?;
    let arguments = format!("stat --format json -o /tmp/attached.json --force --pid {}", job.id());
    let mut otop = otop::start(&arguments)?;
    sleep(ms(300));
    drop(job.stdin.take());
    job.wait()?;
    ensure!(otop.wait()?.success(), "otop failed");

    let report: Value = serde_json::from_slice(&std::fs::read("/tmp/attached.json")?)?;
    let mut jobs = ledger::read()?;
    jobs.retain(|job| job.name == "job");
    let gfx = &report["engines"]["gfx"];
    ensure!(number(&gfx["jobs"]) == 15 && report["others"][0]["name"] == "stranger", "{report}");
    let busy_ns = jobs.iter().map(|job| job.busy_ns).sum();
    report::exact("engine time", number(&gfx["busy_ns"]), busy_ns, 15).map(drop)
}

/// The card's counter wraps after 300 J, and the CPU's, at a steady 40 W, every 100 J.
pub fn stat_energy() -> Result<()> {
    modprobe("testgpu idle_watts=20 busy_watts=150")?;
    let zone = "/tmp/sys/class/powercap/intel-rapl:0";
    guest::shell(&format!(
        "mkdir -p {zone}; ln -sf /sys/class/drm /tmp/sys/class; cd {zone}; echo package-0 >name; echo 100000000 >max_energy_range_uj"
    ))?;
    spawn("cpu", || {
        loop {
            std::fs::write("/tmp/count", (now_ns() / 25 % 100_000_000).to_string())?;
            std::fs::rename("/tmp/count", format!("{zone}/energy_uj"))?;
            sleep(ms(2));
        }
    })?;
    let script = "phase LIGHT; gpu-load --name LIGHT --job 5ms --pause 15ms --count 60
        phase HEAVY; gpu-load --name HEAVY --job 20ms --depth 2 --count 120; echo __END__";
    let (report, ledger) = (stat("--sysfs /tmp/sys --baseline 500ms", script)?, ledger::read()?);
    let (phases, mut worst) = (list(&report, "phases"), 0.0f64);
    for window in phases[..2].iter().chain([&report]) {
        let jobs =
            ledger.iter().filter(|job| window["name"].as_str().is_none_or(|name| name == job.name));
        let (seconds, net) = (
            number(&window["duration_ns"]) as f64 / 1e9,
            150.0 * jobs.map(|job| job.busy_ns).sum::<u64>() as f64 / 1e9,
        );
        for (rail, figure, joules) in [
            (0, "joules", net + 20.0 * seconds),
            (0, "net_joules", net),
            (1, "joules", 20.0 * seconds),
            (2, "joules", 40.0 * seconds),
        ] {
            let energy = &window["energy"][rail];
            worst = worst.max((energy[figure].as_f64().context("no energy")? / joules - 1.0).abs());
            ensure!(
                worst <= 0.002 && energy["method"] == "counter",
                "{figure} is not {joules} in {energy}"
            );
        }
    }
    ensure!(
        report["energy"][0]["net_unreliable"].is_null()
            && phases[2]["energy"][0]["shorter_than_update"] == true,
        "{report}"
    );
    println!("    worst error in energy: {:.3} %", worst * 100.0);
    Ok(())
}

pub fn busy_beside_a_stranger() -> Result<()> {
    modprobe("testgpu")?;
    stranger(0)?;
    let own = spawn("own", || {
        client("child", 0, Load::new(Job::new(ms(5)).ring(1), u64::MAX).pause(ms(5)))?.wait()
    })?;
    client("copier", 0, Load::new(Job::new(ms(50)).ring(2), u64::MAX))?;
    for flag in ["", "--no-ebpf"] {
        let arguments =
            format!("busy --format json --interval 2s --exclude-pid {} {flag}", own.pid());
        let answer: Value = serde_json::from_slice(
            &Command::new("otop").args(arguments.split_whitespace()).output()?.stdout,
        )?;
        let is_near = |device: usize, figure: &str, percent: f64| {
            answer["devices"][device][figure]
                .as_f64()
                .is_some_and(|found| (found - percent).abs() <= 2.0)
        };
        ensure!(
            is_near(0, "others_percent", 30.0)
                && is_near(0, "mine_percent", 50.0)
                && is_near(0, "unknown_percent", 0.0)
                && is_near(1, "busy_percent", 0.0),
            "{answer}"
        );
        println!("    a stranger at 30 % {flag}: {} %", answer["devices"][0]["others_percent"]);
    }
    guest::shell("otop busy --exclude-user root --wait-below 5 --for 1s --timeout 9s >/dev/null")?;
    // Root's load is hidden from alice, so she must not take the GPU for free.
    let waited = Command::new("su")
        .args(["alice", "-c", "otop busy --wait-below 5 --timeout 2s"])
        .output()?;
    ensure!(waited.status.code() == Some(3), "{waited:?}");
    Ok(())
}

pub fn served_metrics() -> Result<()> {
    modprobe("testgpu timeout_ms=500 idle_watts=20")?;
    guest::shell("ip link set lo up")?;
    let mut server = otop::start("serve --by name")?;
    let scrape = || -> Result<String> {
        let (mut stream, mut page) =
            (std::net::TcpStream::connect("127.0.0.1:9489")?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut page)?;
        Ok(page)
    };
    scrape()?;
    let victim = client("victim", 0, Load::new(Job::new(ms(1)), 40).pause(ms(7)))?;
    let hung = client("hung", 1, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?;
    wait_all([victim, hung, client("hog", 0, Load::new(Job::new(ms(20)), 90).depth(2))?])?;
    sleep(ms(3_100));
    let (page, ledger) = (scrape()?, ledger::read()?);
    server.kill()?;
    let sum = |name: &str, label: &str| -> f64 {
        let lines = page.lines().filter(|line| line.starts_with(name) && line.contains(label));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    };
    let stalled_ns =
        blame::from_ledger(&ledger)[&["victim", "contention", "hog"].map(String::from)];
    close("stall seconds", (1e9 * sum("otop_stall_seconds_total", "victim")) as u64, stalled_ns)?;
    close(
        "engine seconds",
        (1e9 * sum("otop_engine_seconds_total", "hog")) as u64,
        ledger.iter().filter(|job| job.name == "hog").map(|job| job.busy_ns).sum(),
    )?;
    let counts = [
        ("otop_jobs_total", "victim"),
        ("otop_job_wait_seconds_count", "03.0"),
        ("otop_device_resets_total", "04.0"),
        ("otop_device_timeouts_total", ""),
    ];
    ensure!(
        counts.map(|(name, label)| sum(name, label)) == [40.0, 130.0, 1.0, 1.0]
            && sum("otop_device_energy_joules_total", "03.0") > 60.0,
        "{page}"
    );
    Ok(())
}
