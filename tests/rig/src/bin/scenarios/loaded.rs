//! Short jobs on a machine whose CPU is short too. The scheduler's workers and the
//! probes are then preempted at any point.

use std::time::{Duration, Instant};

use crate::support::arena::without_programs;
use crate::support::recorder::{self, FILE, expect_jobs};
use crate::support::report::{exact, number};
use crate::support::*;

const SUBMITTERS: u64 = 14;
const JOBS: u64 = 8_000;
const HOGS: usize = 3;

/// A seeded generator, so that every run has the same lengths.
struct Dice(u64);

impl Dice {
    fn between(&mut self, least: u64, most: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        least + (self.0 >> 33) % (most - least + 1)
    }
}

fn spin(length: Duration) {
    let start = Instant::now();
    while start.elapsed() < length {
        for step in 0..1_000 {
            std::hint::black_box(step);
        }
    }
}

/// It wakes thousands of times a second, and preempts whatever runs.
fn real_time_task(seed: u64) -> Result<Child> {
    spawn("real-time", || {
        let priority = libc::sched_param { sched_priority: 50 };
        // SAFETY: the call only reads the priority.
        let status = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) };
        ensure!(status == 0, "cannot become a real-time task");
        let gpu = Gpu::open(0)?;
        let mut dice = Dice(seed);
        loop {
            gpu.run(Job::new(us(dice.between(20, 50))).ring(seed as u32))?;
            // Now and then it keeps the CPU for as long as an audio thread would.
            let is_long = dice.between(0, 7) == 0;
            spin(us(if is_long { dice.between(200, 1_000) } else { dice.between(5, 30) }));
            sleep(us(dice.between(50, 600)));
        }
    })
}

/// Every other job depends on the one before, which is on another ring.
fn submitter(index: u64, seed: u64) -> Result<Child> {
    spawn(&format!("submitter-{index}"), || {
        let gpu = Gpu::open(0)?;
        let mut dice = Dice(seed * SUBMITTERS + index);
        for _ in (index..JOBS / 2).step_by(SUBMITTERS as usize) {
            let ring = dice.between(0, 2) as u32;
            let first = gpu.submit(Job::new(us(dice.between(20, 50))).ring(ring))?;
            let second = Job::new(us(dice.between(20, 50))).ring((ring + 1) % 3);
            gpu.run(second.after(first))?;
        }
        Ok(())
    })
}

fn run_load(seed: u64) -> Result<()> {
    let mut others = vec![real_time_task(0)?, real_time_task(1)?];
    for _ in 0..HOGS {
        others.push(spawn("hog", || {
            loop {
                spin(ms(1_000));
            }
        })?);
    }
    let submitters = (0..SUBMITTERS).map(|index| submitter(index, seed));
    wait_all(submitters.collect::<Result<Vec<_>>>()?)?;
    others.into_iter().try_for_each(Child::kill)
}

/// Runs `work` on a kernel that preempts anywhere, as most desktops' do. Debian's
/// Linux 6 does not by default.
fn with_full_preemption(work: impl FnOnce() -> Result<()>) -> Result<()> {
    const SWITCH: &str = "/sys/kernel/debug/sched/preempt";
    guest::shell("[ -d /sys/kernel/debug/sched ] || mount -t debugfs none /sys/kernel/debug")?;
    let modes = std::fs::read_to_string(SWITCH)?;
    let before = modes.split(['(', ')']).nth(1).context("no mode is chosen")?;
    std::fs::write(SWITCH, "full")?;
    let result = work();
    std::fs::write(SWITCH, before)?;
    result
}

/// Live and recorded, every process is within 5 us a job, and nothing is lost.
fn one_run(seed: u64) -> Result<()> {
    modprobe("testgpu")?;
    let recorder = Recorder::start("--interval 200ms")?;
    let live = Otop::start("200ms")?;
    run_load(seed)?;
    let (live, recorded, ledger) = (live.finish()?, recorder.stop()?, ledger::read()?);
    let submitted = ledger.iter().filter(|job| job.name.starts_with("submitter")).count();
    ensure!(submitted as u64 == JOBS, "{submitted} jobs were submitted");
    for report in [&live, &recorded] {
        report.expect_totals(&ledger, ENGINES)?;
    }
    let dependencies = expect_jobs(&recorded, &ledger)?;
    ensure!(dependencies > 0, "no job had to wait for another");
    guest::shell(&format!("otop why --from {FILE} --fail-over 10s >/dev/null"))?;
    guest::reset()
}

pub fn short_jobs_under_load() -> Result<()> {
    with_full_preemption(|| one_run(0))
}

pub fn ten_runs_under_load() -> Result<()> {
    (1..=5).try_for_each(one_run)?;
    with_full_preemption(|| (6..=10).try_for_each(one_run))
}

/// otop takes a hand-over that is shorter than this to have ended with the job's start.
const LONGEST_HAND_OVER_NS: u64 = 50_000;
/// The kernel's timer tick lands between the job's start and the end of its hand-over for one job
/// in 4,000. Among 400 jobs, more than this many would be a chance of under one in 100,000.
const MOST_INTERRUPTED: usize = 3;

/// Every fourth job's worker loses its CPU for far longer than the job takes, either just
/// before the hand-over or just after it. Nothing tells otop which, so it must say that.
pub fn held_up_worker() -> Result<()> {
    modprobe("testgpu")?;
    let recorder = Recorder::start("")?;
    let live = Otop::start("1s")?;
    let stalls = [("before", gpu::STALL_BEFORE), ("after", gpu::STALL_AFTER)];
    for (name, stall) in stalls {
        let work = || {
            let gpu = Gpu::open(0)?;
            let flags = [0, 0, 0, stall].into_iter().cycle().take(200);
            flags.into_iter().try_for_each(|flags| gpu.run(Job::new(us(200)).flags(flags)))
        };
        spawn(name, work)?.wait()?;
    }
    let (live, recorded, ledger) = (live.finish()?, recorder.stop()?, ledger::read()?);
    for report in [&live, &recorded] {
        report.expect_totals(&ledger, ENGINES)?;
        let is_marked = |name| report.rows(name).any(|row| row["source"] == "estimate");
        ensure!(is_marked("after"), "a guess is called exact");
    }
    let jobs = recorder::jobs()?;
    ensure!(jobs.len() == ledger.len(), "{} jobs of {}", jobs.len(), ledger.len());
    let mut interrupted = Vec::new();
    for (job, truth) in jobs.iter().zip(&ledger) {
        let busy_ns = number(&job["busy_ns"]);
        let allowed_ns = truth.busy_ns - LONGEST_HAND_OVER_NS..=truth.busy_ns + 5_000;
        ensure!(allowed_ns.contains(&busy_ns), "not {} ns: {job}", truth.busy_ns);
        let guessed_ns = number(&job["guessed_ns"]);
        ensure!(guessed_ns > 0 || truth.flags != gpu::STALL_AFTER, "no guess: {job}");
        let is_needless_guess = guessed_ns > 0 && truth.flags == 0;
        if is_needless_guess || exact("a job", busy_ns, truth.busy_ns, 1).is_err() {
            interrupted.push(job);
        }
    }
    ensure!(interrupted.len() <= MOST_INTERRUPTED, "too many jobs are off: {interrupted:?}");
    Ok(())
}

/// The kernel skips every program on a job's way that can be preempted, spares and all.
/// Linux 7 is the kernel that does that by itself, and there nothing may be lost.
/// On the others otop must own up to the loss.
pub fn skipped_probes() -> Result<()> {
    modprobe_amdgpu("")?;
    let recorder = Recorder::start("")?;
    let mut live = Otop::start("200ms")?;
    let can_happen = guest::programs_named("job_queue_2").is_ok();
    let work = |name| {
        spawn(name, || {
            let gpu = Gpu::open(0)?;
            (0..20).try_for_each(|_| {
                let copy = gpu.submit(Job::new(us(300)).ring(gpu::COPY).flags(gpu::INTERNAL))?;
                gpu.run(Job::new(us(500)).after(copy))
            })
        })?
        .wait()
    };
    without_programs(&["job_queue", "job_mark", "job_dependenc", "job_done"], || work("unqueued"))?;
    without_programs(&["job_run"], || work("not-run"))?;
    live.next_tick()?;
    live.next_tick()?;
    let (live, recorded, ledger) = (live.stop()?, recorder.stop()?, ledger::read()?);
    if !can_happen {
        ensure!(live.lost_events() >= 40, "only {} events are lost", live.lost_events());
        return Ok(());
    }
    for report in [&live, &recorded] {
        report.expect_totals(&ledger, AMDGPU_ENGINES)?;
    }
    ensure!(expect_jobs(&recorded, &ledger)? == 40, "dependencies are missing");
    Ok(())
}

/// No probe sees the end of a process's last job, and no later job on its ring shows that it is
/// over. It must not be charged for ever.
pub fn last_job_ends_unseen() -> Result<()> {
    modprobe("testgpu")?;
    let mut live = Otop::start("200ms")?;
    live.next_tick()?;
    let client = client("quiet", 0, Load::new(Job::new(ms(50)), 2).pause(ms(60_000)))?;
    sleep(ms(20));
    without_programs(&["job_done", "job_signal"], || {
        sleep(ms(50));
        Ok(())
    })?;
    for _ in 0..6 {
        live.next_tick()?;
    }
    let report = live.stop()?;
    client.kill()?;
    ensure!(report.lost_events() > 0, "no probe was skipped");
    let busy_ns = report.sum("quiet", "/engines/gfx/busy_ns");
    ensure!(busy_ns <= 250_000_000, "a job of 50 ms was charged {busy_ns} ns");
    Ok(())
}
