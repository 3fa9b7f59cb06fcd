//! Who is charged for a ring's time.

use crate::support::report::{number, row, window};
use crate::support::*;

pub fn competing_clients() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("500ms")?;
    wait_all([
        client("hog", 0, Load::new(Job::new(ms(9)), 250).depth(3))?,
        client("compositor", 0, Load::new(Job::new(us(500)), 100).pause(ms(5)))?,
        client("browser", 0, Load::new(Job::new(ms(2)), 150).depth(2).pause(ms(3)))?,
        client("other-card", 1, Load::new(Job::new(ms(4)), 300).pause(ms(4)))?,
        client("other-ring", 1, Load::new(Job::new(ms(3)).ring(1), 500).depth(2))?,
        spawn("both-cards", || {
            let cards = [Gpu::open(0)?, Gpu::open(1)?];
            (0..100).try_for_each(|turn| cards[turn % 2].run(Job::new(ms(1 + turn as u64 % 2))))
        })?,
    ])?;
    let (report, ledger) = (otop.finish()?, ledger::read()?);
    report.expect(&ledger, ENGINES)?;

    let tick = &report.ticks[2];
    let ended =
        ledger.iter().filter(|job| job.name == "hog" && window(tick).contains(&job.ended_ns));
    let slowest_ns = ended.map(|job| job.ended_ns - job.queued_ns).max().context("no jobs")?;
    let p99_ns = number(&row(tick, "hog")?["latency_p99_ns"]);
    ensure!(p99_ns.abs_diff(slowest_ns) <= slowest_ns / 16, "p99 {p99_ns}, slowest {slowest_ns}");
    ensure!(tick["devices"][0]["busy_percent"].as_f64() > Some(99.0), "card 0 is full: {tick}");
    Ok(())
}

pub fn long_job() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("500ms")?;
    let long = client("long", 0, Load::new(Job::new(ms(4_000)), 1))?;
    sleep(ms(100));
    wait_all([long, client("behind", 0, Load::new(Job::new(ms(1)), 3).depth(3))?])?;
    let (report, ledger) = (otop.finish()?, ledger::read()?);
    report.expect(&ledger, ENGINES)?;

    let is_spanned =
        |tick: &&_| ledger[0].busy_within(&window(tick)) == window(tick).count() as u64;
    let spanned: Vec<_> = report.ticks.iter().filter(is_spanned).collect();
    ensure!(spanned.len() >= 7, "the job spans only {} ticks", spanned.len());
    for tick in spanned {
        ensure!(row(tick, "long")?["busy_percent"] == 100.0, "not 100 %: {tick}");
        ensure!(row(tick, "behind")?["busy_percent"] == 0.0, "not 0 %: {tick}");
    }
    Ok(())
}

/// Waiting for another ring or card is wait, and not engine time.
pub fn dependencies() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("500ms")?;
    let pipeline = spawn("pipeline", || {
        let (decoder, display) = (Gpu::open(0)?, Gpu::open(1)?);
        (0..50).try_for_each(|_| {
            let decoded = decoder.submit(Job::new(ms(12)).ring(2))?;
            let scaled = decoder.submit(Job::new(ms(3)).after(decoded))?;
            display.run(Job::new(ms(1)).after(scaled))
        })
    })?;
    wait_all([pipeline, client("stranger", 1, Load::new(Job::new(ms(2)), 200).pause(ms(2)))?])?;
    let report = otop.finish()?;
    ensure!(report.sum("pipeline", "/wait_ns") > 50 * 27_000_000, "the jobs did not wait");
    report.expect(&ledger::read()?, ENGINES)
}

pub fn cancelled_jobs() -> Result<()> {
    modprobe("testgpu")?;
    let otop = Otop::start("200ms")?;
    let executing = client("executing", 0, Load::new(Job::new(ms(300)), 3))?;
    sleep(ms(10));
    let cancelled = Load::new(Job::new(ms(50)).flags(gpu::CANCEL), 12).pause(ms(20));
    wait_all([client("cancelled", 0, cancelled)?, executing])?;
    // And on an idle ring.
    client("cancelled", 0, cancelled)?.wait()?;
    let (report, ledger) = (otop.finish()?, ledger::read()?);
    let interrupts = |job: &ledger::Entry| {
        job.outcome == "cancelled"
            && (ledger[0].started_ns..ledger[0].ended_ns).contains(&job.queued_ns)
    };
    ensure!(ledger.iter().any(interrupts), "no job was cancelled behind another");
    report.expect(&ledger, ENGINES)
}

/// It is charged until the reset, and no longer.
pub fn hung_job() -> Result<()> {
    modprobe("testgpu timeout_ms=1500")?;
    let otop = Otop::start("400ms")?;
    let hung = client("hung", 0, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?;
    sleep(ms(50));
    wait_all([hung, client("innocent", 0, Load::new(Job::new(ms(5)), 40).depth(2))?])?;
    let (report, ledger) = (otop.finish()?, ledger::read()?);
    ensure!(ledger[0].outcome == "reset", "the job did not hang: {:?}", ledger[0]);
    report.expect(&ledger, ENGINES)
}

/// The very first interval is right, and from eBPF.
pub fn start_in_mid_load() -> Result<()> {
    modprobe("testgpu")?;
    let clients = [
        client("hog", 0, Load::new(Job::new(ms(20)), 200).depth(4))?,
        client("compositor", 0, Load::new(Job::new(ms(1)), 80).pause(ms(10)))?,
    ];
    sleep(ms(300));
    let otop = Otop::start("1s")?;
    wait_all(clients)?;
    let report = otop.finish()?;
    ensure!(row(&report.ticks[0], "hog")?["busy_percent"].as_f64() > Some(90.0), "not in mid-load");
    report.expect(&ledger::read()?, ENGINES)
}

/// The most of a process's time that vanishes with its fdinfo. That is a tick of 500 ms, and the
/// moment between the next tick and otop's reading of fdinfo, because it may exit in that moment.
const LONGEST_UNREAD_NS: u64 = 502_000_000;

/// A job that began before otop is fdinfo's to name, or nobody's. It is never
/// charged to the job behind it.
pub fn start_behind_a_long_job() -> Result<()> {
    for fdinfo in [true, false] {
        modprobe(&format!("testgpu fdinfo={}", u8::from(fdinfo)))?;
        let early = client("early", 0, Load::new(Job::new(ms(6_000)), 1))?;
        let otop = Otop::start("500ms")?;
        wait_all([client("late", 0, Load::new(Job::new(ms(10)), 5))?, early])?;
        let (report, ledger) = (otop.finish()?, ledger::read()?);
        let late_ns = ledger.iter().filter(|job| job.name == "late").map(|job| job.busy_ns).sum();
        report::exact("the late process", report.sum("late", "/engines/gfx/busy_ns"), late_ns, 5)?;

        let (mut explained_ns, mut expected_ns) = (0, 0);
        // Without fdinfo the ring is unknown until the late process queues a job.
        for tick in &report.ticks[usize::from(!fdinfo)..] {
            expected_ns += ledger[0].busy_within(&window(tick));
            explained_ns += match row(tick, "early") {
                _ if !fdinfo => number(&tick["devices"][0]["engines"]["gfx"]["unattributed_ns"]),
                Ok(early) => number(&early["engines"]["gfx"]["busy_ns"]),
                Err(_) => 0,
            };
        }
        // A process takes its fdinfo with it, so its last part has no owner.
        let unowned = |tick: &serde_json::Value| {
            let gfx = &tick["devices"][0]["engines"]["gfx"];
            // Until the probes have seen the ring, the time is fdinfo's, and all of it has an owner.
            if gfx["source"] == "fdinfo" { 0 } else { number(&gfx["unattributed_ns"]) }
        };
        if fdinfo {
            let is_mostly_explained = explained_ns > expected_ns - LONGEST_UNREAD_NS;
            ensure!(is_mostly_explained, "{explained_ns} of {expected_ns}");
            explained_ns += report.ticks.iter().map(unowned).sum::<u64>();
        }
        close("the early job", explained_ns, expected_ns)?;
        guest::reset()?;
    }
    Ok(())
}

/// Two CPUs, tiny jobs, and a reader that hardly rests.
pub fn races() -> Result<()> {
    modprobe("testgpu")?;
    let mut otop = Otop::start("20ms")?;
    let racer = |index: u32| {
        let load = Load::new(Job::new(us(50)).ring(index / 2 % 2), 2_000).depth(1 + index as usize);
        client(&format!("racer-{index}"), index % 2, load)
    };
    wait_all((0..6).map(racer).collect::<Result<Vec<_>>>()?)?;
    sleep(ms(300));
    otop.next_tick()?;
    otop.expect_empty()?;
    let (report, ledger) = (otop.stop()?, ledger::read()?);
    ensure!(otop::stderr().is_empty(), "otop said: {}", otop::stderr());
    for name in (0..6).map(|index| format!("racer-{index}")) {
        let jobs =
            ledger.iter().filter(|job| job.name == name && job.outcome == "done").count() as u64;
        ensure!(jobs == 2_000, "{name} ran {jobs} jobs");
        report.expect_counts(
            &["/jobs", "/finished_jobs"].map(|count| report.sum(&name, count)),
            jobs,
        )?;
    }
    Ok(())
}
