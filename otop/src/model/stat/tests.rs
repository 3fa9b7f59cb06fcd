//! Made-up seconds on one card or on several, and what the report must say of them.

use super::totals::LapTotals;
use super::*;
use crate::model::tests::{Bench, MS, id};
use crate::sample::{ContextReading, DeviceReading, Kind};

const OWN: u32 = 7;
const STRANGER: u32 = 8;
const CARDS: [&str; 3] = ["0000:03:00.0", "0000:04:00.0", "0000:05:00.0"];

fn plan() -> Plan {
    let mut plan = Plan::default();
    plan.mine.pids.push(OWN);
    plan
}

/// Three cards that draw 100, 200 and 400 W.
fn server() -> Bench {
    let mut bench = Bench::new("amdgpu");
    let card = bench.sample.devices.remove(0);
    for (id, watts) in CARDS.into_iter().zip([100.0, 200.0, 400.0]) {
        let device = bench.sample.devices.push_mut(DeviceReading { id: id.into(), ..card.clone() });
        device.sensors.power_watts = Some(watts);
    }
    bench.process(OWN, "trainer");
    bench.process(STRANGER, "stranger");
    bench
}

fn work(bench: &mut Bench, pid: u32, card: usize, busy_ms: u64) {
    let usage = bench.ring(pid, "gfx_0.0.0", busy_ms, 1);
    usage.device = CARDS[card].into();
    usage.ring_id += card as u64;
}

/// Reports on a run of two seconds, each of which is a phase that `fill` fills.
fn measure(mut bench: Bench, plan: Plan, fill: impl Fn(&mut Bench, u64)) -> Report {
    let mut stopwatch = Stopwatch::new(plan);
    let take_sample = |bench: &mut Bench, stopwatch: &mut Stopwatch| {
        for device in &mut bench.sample.devices {
            device.read_ns = bench.sample.monotonic_ns;
        }
        stopwatch.add(bench.sample.clone());
        bench.tick();
    };
    take_sample(&mut bench, &mut stopwatch);
    stopwatch.begin(0, Instant::RunBegins);
    for second in 0..2 {
        stopwatch.at(second * 1_000 * MS, Instant::Phase(format!("second {second}")));
        fill(&mut bench, second);
        take_sample(&mut bench, &mut stopwatch);
    }
    stopwatch.at(2_000 * MS, Instant::End { exit_code: 0 });
    stopwatch.finish(vec!["trainer".into()]).unwrap()
}

/// The command has the first card throughout, and the second for a second. The third is another's.
fn train(bench: &mut Bench, second: u64) {
    work(bench, OWN, 0, 800);
    work(bench, OWN, 1, 400 * second);
    work(bench, STRANGER, 2, 1_000);
}

fn used(window: &Window) -> Vec<bool> {
    window.devices.iter().map(|device| device.used).collect()
}

#[test]
fn the_total_is_of_the_gpus_that_the_run_used_in_every_phase() {
    let run = measure(server(), Plan { units: Some(50.0), ..plan() }, train).last;
    assert_eq!(used(&run.window), [true, true, false]);
    assert_eq!(run.window.units_per_second, Some(25.0));
    let total = run.window.total.as_ref().unwrap();
    assert_eq!((total.gpus, total.mean_load_percent), (2, Some(50.0)));
    assert_eq!(total.energy.joules, Some(600.0));
    assert_eq!(total.energy.mean_watts, Some(300.0));
    assert_eq!(total.energy.joules_per_unit, Some(12.0));
    for phase in &run.phases {
        assert_eq!(phase.window.total.as_ref().unwrap().energy.joules, Some(300.0));
    }
}

#[test]
fn an_engines_load_is_a_share_of_all_the_gpus_used() {
    let one_card_each = |bench: &mut Bench, second| work(bench, OWN, second as usize, 1_000);
    let run = measure(server(), plan(), one_card_each).last;
    assert_eq!(run.phases[0].window.engines["gfx"].busy_percent, Some(50.0));
    let gfx = &run.window.engines["gfx"];
    assert_eq!((gfx.busy_ns, gfx.busy_percent), (Some(2_000 * MS), Some(50.0)));
}

#[test]
fn a_gpu_without_a_sensor_makes_the_total_unknown() {
    let mut bench = server();
    bench.sample.devices[1].sensors.power_watts = None;
    let energy = measure(bench, plan(), train).last.window.total.unwrap().energy;
    assert_eq!((energy.joules, energy.not_measured), (None, Some("a GPU was not measured")));
}

#[test]
fn opening_a_gpu_is_not_using_it_but_filling_its_memory_is() {
    let report = measure(server(), plan(), |bench, _| {
        bench.client(OWN, "client-id: 1, memory-vram: 12 KiB");
        bench.client(OWN, "client-id: 2, memory-vram: 512 MiB").device = CARDS[1].into();
        bench.sample.contexts = vec![ContextReading {
            process: id(OWN),
            device: CARDS[2].into(),
            kind: Kind::Compute,
            queues: Some(0),
            ..ContextReading::default()
        }];
    });
    assert_eq!(used(&report.last.window), [false, true, false]);
}

#[test]
fn the_table_leaves_out_unused_gpus_and_their_users() {
    let plan = Plan { units: Some(50.0), leaves_out_unused: true, ..plan() };
    let table = crate::text::stat::table(&measure(server(), plan, train));
    insta::assert_snapshot!("two_of_three_gpus", table.join("\n"));
}

#[test]
fn a_command_that_used_no_gpu_keeps_them_all_and_has_no_total() {
    let plan = Plan { leaves_out_unused: true, ..plan() };
    let window = measure(server(), plan, |_, _| {}).last.window;
    assert_eq!(used(&window), [false; 3]);
    assert!(window.total.is_none());
}

#[test]
fn an_engine_with_several_units_has_the_load_that_a_snapshot_gives_it() {
    let mut bench = Bench::running("amdgpu");
    bench.sample.devices[0].engine_units.insert("dma".into(), 4);
    bench.process(OWN, "copier");
    bench.ring(OWN, "sdma0", 800, 1);
    let mut totals = LapTotals::default();
    totals.add(&bench.tick(), &plan());

    let window = totals.window(1_000 * MS, &totals.used_devices());
    assert_eq!(window.engines["dma"].busy_percent, Some(20.0));
    assert_eq!(window.devices[0].engines["dma"].busy_percent, Some(20.0));
}
