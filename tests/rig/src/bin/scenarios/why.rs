//! `otop why`, live.

use std::io::{Read, Write};
use std::process::Command;

use serde_json::Value;

use crate::scenes::ALL_CLEAR;
use crate::support::blame::{self, list};
use crate::support::report::number;
use crate::support::*;

/// What `otop why` says of some work.
fn why(work: impl FnOnce() -> Result<()>) -> Result<Value> {
    let watcher = otop::start("why --format json --duration 100s")?;
    work()?;
    otop::answer(watcher)
}

fn blamed(work: impl FnOnce() -> Result<Vec<Child>>) -> Result<Value> {
    let answer = why(|| wait_all(work()?))?;
    blame::expect(&answer, &ledger::read()?)?;
    Ok(answer)
}

fn says(answer: &Value, words: &[&str]) -> Result<()> {
    let verdict = answer["verdict"].as_str().unwrap_or_default();
    ensure!(words.iter().all(|words| verdict.contains(words)), "no {words:?} in: {verdict}");
    Ok(())
}

/// The victim's waits have a chain with just these links. A fence is named by its driver.
fn expect_chain(answer: &Value, victim: &str, expected: &[&str]) -> Result<()> {
    let name_of = |link: &Value| match link["culprit"]["name"].as_str() {
        Some(name) => name.to_owned(),
        None => link["fence"]["driver"].as_str().unwrap_or_default().to_owned(),
    };
    for stall in list(answer, "stalls").iter().filter(|stall| stall["victim"]["name"] == victim) {
        for chain in list(stall, "chains") {
            let names: Vec<String> = list(chain, "links").iter().map(name_of).collect();
            if names == expected {
                return Ok(());
            }
        }
    }
    bail!("{victim} has no chain {expected:?}: {}", answer["stalls"])
}

fn compositor(frames: u64) -> Result<Child> {
    client("compositor", 0, Load::new(Job::new(us(400)), frames).pause(ms(7)))
}

fn hog(name: &str, card: u32, ring: u32, length_ms: u64, count: u64) -> Result<Child> {
    client(name, card, Load::new(Job::new(ms(length_ms)).ring(ring), count).depth(2))
}

/// A process for each stage, whose jobs depend on those of the stage before.
fn pipeline(stages: &[(&str, u32, Job)], frames: u64) -> Result<Vec<Child>> {
    let (mut children, mut input) = (Vec::new(), None::<std::io::PipeReader>);
    for &(name, card, job) in stages {
        let (reader, mut output) = std::io::pipe()?;
        children.push(spawn(name, || {
            let gpu = Gpu::open(card)?;
            for _ in 0..frames {
                let mut after = [0; 8];
                match &mut input {
                    Some(input) => input.read_exact(&mut after)?,
                    None => sleep(ms(30)),
                }
                let id = gpu.submit(job.after(u64::from_ne_bytes(after)))?;
                output.write_all(&id.to_ne_bytes())?;
                gpu.wait(id)?;
            }
            Ok(())
        })?);
        input = Some(reader);
    }
    Ok(children)
}

pub fn one_hog() -> Result<()> {
    modprobe("testgpu")?;
    let answer = blamed(|| Ok(vec![hog("blender", 0, 0, 38, 80)?, compositor(40)?]))?;
    says(&answer, &["compositor (", "behind blender (", "blender ran 38.0 ms jobs on gfx"])
}

pub fn two_hogs() -> Result<()> {
    modprobe("testgpu")?;
    let hog = |name, length| client(name, 0, Load::new(Job::new(ms(length)), 100));
    let answer = blamed(|| Ok(vec![hog("large", 15)?, hog("small", 5)?, compositor(90)?]))?;
    says(&answer, &["behind large ("])
}

pub fn hog_of_brief_processes() -> Result<()> {
    modprobe("testgpu")?;
    let brief = || {
        (0..100).try_for_each(|_| client("thumbnailer", 0, Load::new(Job::new(ms(25)), 1))?.wait())
    };
    let answer = blamed(|| Ok(vec![spawn("files", brief)?, compositor(80)?]))?;
    says(&answer, &["behind thumbnailer (100 brief children of files "])
}

pub fn dependency_across_rings_and_cards() -> Result<()> {
    modprobe("testgpu")?;
    let (decode, show) = (Job::new(ms(12)).ring(2), Job::new(ms(1)));
    let answer = blamed(|| {
        let near = pipeline(&[("decoder", 0, decode), ("player", 0, show)], 40)?;
        let far = pipeline(
            &[("renderer", 1, Job::new(ms(9))), ("display", 0, show.ring(1).flags(gpu::WRAPPED))],
            40,
        )?;
        Ok(near.into_iter().chain(far).collect())
    })?;
    expect_chain(&answer, "player", &["decoder"])?;
    expect_chain(&answer, "display", &["renderer"])?;
    says(&answer, &[ALL_CLEAR])
}

pub fn chain_of_three() -> Result<()> {
    modprobe("testgpu")?;
    let stages = [
        ("camera", 1, Job::new(ms(14))),
        ("filter", 0, Job::new(ms(4)).ring(1)),
        ("player", 0, Job::new(ms(1))),
    ];
    let answer = blamed(|| pipeline(&stages, 40))?;
    expect_chain(&answer, "player", &["filter", "camera"])?;
    says(&answer, &[ALL_CLEAR])
}

/// The decoder is behind one hog, and the player then behind another.
pub fn dependency_behind_a_hog() -> Result<()> {
    modprobe("testgpu")?;
    let answer = blamed(|| {
        let hogs = [hog("miner", 0, 2, 29, 100)?, hog("game", 0, 0, 3, 900)?];
        let stages = pipeline(
            &[("decoder", 0, Job::new(ms(2)).ring(2)), ("player", 0, Job::new(ms(1)))],
            25,
        )?;
        Ok(stages.into_iter().chain(hogs).collect())
    })?;
    expect_chain(&answer, "player", &["decoder", "miner"])?;
    says(&answer, &["behind miner (", "player waited for decoder (", "while miner ran 29.0 ms"])
}

pub fn foreign_fence() -> Result<()> {
    modprobe("testgpu")?;
    let stages =
        [("camera", 1, Job::new(ms(14)).flags(gpu::DIRECT)), ("player", 0, Job::new(ms(1)))];
    let answer = blamed(|| pipeline(&stages, 30))?;
    expect_chain(&answer, "player", &["testgpu"])?;
    says(&answer, &[ALL_CLEAR])
}

pub fn hang_and_reset() -> Result<()> {
    modprobe("testgpu timeout_ms=1500")?;
    let answer = blamed(|| {
        let victim = compositor(60)?;
        sleep(ms(100));
        Ok(vec![victim, client("game", 0, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?])
    })?;
    let logged = list(&answer, "events")
        .iter()
        .any(|event| event["text"].to_string().contains("ring gfx timeout"));
    ensure!(logged, "{}", answer["events"]);
    says(&answer, &["A job of game (", "and timed out; compositor (", "GPU 0 was reset"])
}

pub fn hang_from_before_the_start() -> Result<()> {
    modprobe("testgpu timeout_ms=15000")?;
    client("game", 0, Load::new(Job::new(ms(1)).flags(gpu::HANG), 1))?;
    let wait = || {
        sleep(ms(3_500));
        Ok(())
    };
    says(&why(wait)?, &["A job of game (", "seems to hang gfx", "at least 3."])?;
    let answer = why(|| compositor(1).and_then(|_| wait()))?;
    says(&answer, &["A job of game (", "still running; compositor ("])?;
    let stall = &answer["stalls"][0];
    ensure!(stall["cause"] == "hang" && number(&stall["wait_ns"]) > 3_400_000_000, "{stall}");
    ensure!(
        list(&answer, "hangs").len() == 1 && answer["blocked"][0]["still_blocked"] == true,
        "{answer}"
    );
    Ok(())
}

pub fn nobody_to_blame() -> Result<()> {
    modprobe("testgpu")?;
    let idle = why(|| Ok(()))?;
    let apart = why(|| {
        wait_all([
            hog("other-ring", 0, 1, 20, 80)?,
            hog("other-card", 1, 0, 20, 80)?,
            compositor(200)?,
        ])
    })?;
    let alone = why(|| client("alone", 0, Load::new(Job::new(ms(5)), 300).depth(8))?.wait())?;
    for (answer, words) in [(idle, "Nothing waited"), (apart, ALL_CLEAR), (alone, "is GPU-bound")] {
        ensure!(list(&answer, "stalls").is_empty(), "{}", answer["stalls"]);
        says(&answer, &[words])?;
    }
    Ok(())
}

pub fn shared_shaders() -> Result<()> {
    modprobe("testgpu sharing=60")?;
    let trainer = Load::new(Job::new(ms(40)).ring(1), 20).pause(ms(50));
    let answer = why(|| {
        wait_all([
            client("trainer", 0, trainer)?,
            client("game", 0, Load::new(Job::new(ms(5)), 200).pause(ms(4)))?,
        ])
    })?;
    let ledger = ledger::read()?;
    let extra_ns: u64 =
        ledger.iter().filter(|job| job.name == "game").map(|job| job.busy_ns - 5_000_000).sum();
    let stall = list(&answer, "stalls")
        .iter()
        .find(|stall| stall["victim"]["name"] == "game")
        .context("no stall")?;
    ensure!(
        stall["cause"] == "sharing"
            && stall["culprit"]["name"] == "trainer"
            && stall["circumstantial"] == true,
        "{stall}"
    );
    ensure!(
        number(&stall["wait_ns"]).abs_diff(extra_ns) < extra_ns / 20,
        "{stall}, and not {extra_ns}"
    );
    Ok(())
}

pub fn evictions() -> Result<()> {
    modprobe("testgpu_mark")?;
    modprobe("testgpu")?;
    let mover = Load::new(Job::new(ms(1)).ring(2).flags(gpu::EVICT), 50).pause(ms(20));
    let answer = why(|| {
        wait_all([hog("game", 0, 0, 30, 40)?, compositor(20)?, client("loader", 0, mover)?])
    })?;
    let is_it = |stall: &Value| {
        stall["cause"] == "eviction"
            && stall["victim"]["name"] == "compositor"
            && stall["culprit"]["name"] == "loader"
    };
    ensure!(list(&answer, "stalls").iter().any(is_it), "{}", answer["stalls"]);
    Ok(())
}

pub fn blocked_threads() -> Result<()> {
    modprobe("testgpu")?;
    let answer = why(|| {
        let gpu = Gpu::open(0)?;
        let [first, second] = [0, 1].map(|ring| gpu.submit(Job::new(ms(600)).ring(ring)));
        wait_all([
            spawn("on-fence", || gpu.wait(first?))?,
            spawn("on-syncobj", || gpu.wait_on_syncobj(second?))?,
        ])
    })?;
    for name in ["on-fence", "on-syncobj"] {
        let row = list(&answer, "blocked").iter().find(|row| row["process"]["name"] == name);
        let row = row.with_context(|| format!("no {name} in {}", answer["blocked"]))?;
        ensure!(
            row["culprit"]["name"] == "scenario"
                && (570_000_000..600_100_000).contains(&number(&row["wait_ns"])),
            "{row}"
        );
    }
    Ok(())
}

pub fn memory_of_a_dead_job() -> Result<()> {
    modprobe("testgpu")?;
    guest::shell("gpu-load --name train --memory 900 --count 1 --orphans 1")?;
    let answer = why(|| {
        sleep(ms(500));
        Ok(())
    })?;
    says(&answer, &["900 MiB on GPU 0 are kept by train (", "idle fork"])
}

pub fn limits_and_comparison() -> Result<()> {
    modprobe("testgpu")?;
    let load = |length: &str| {
        format!(
            "sh -c 'gpu-load --name game --job {length} --pause 3ms --count 30 & gpu-load --name kwin --job 1ms --pause 5ms --count 30; wait'"
        )
    };
    guest::shell(&format!(
        "cd /tmp; otop record --force -o a -- {}; otop record --force -o b -- {}",
        load("40ms"),
        load("2ms")
    ))?;
    for (arguments, code, words) in [
        ("--from /tmp/a --fail-over 20ms --name KWin", 3, "behind game"),
        ("--from /tmp/a --fail-over 20ms --name game", 0, "game"),
        ("--from /tmp/a --against /tmp/b --fail-over 20ms", 0, "Better: kwin lost"),
        ("--from /tmp/b --against /tmp/a --fail-over 20ms", 3, "Worse: kwin lost"),
    ] {
        let output = Command::new("otop").arg("why").args(arguments.split(' ')).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.code() == Some(code) && printed.contains(words),
            "{arguments}: {output:?}"
        );
    }
    Ok(())
}
