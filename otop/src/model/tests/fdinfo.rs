//! Engine time and memory from fdinfo. Most cases are faults that other monitors have shipped.

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// One client's load in each interval between two of its readings. Each reading is a list of keys,
/// as for `Bench::client`.
fn percents(driver: &str, readings: &[&str]) -> Vec<Option<f64>> {
    let mut bench = Bench::new(driver);
    let mut tick = |keys: &&str| {
        bench.client(7, &format!("client-id: 1, {keys}"));
        row(&bench.tick(), 7).busy_percent
    };
    readings.iter().map(&mut tick).skip(1).collect()
}

fn memory(bench: &mut Bench, keys: &str) -> Option<u64> {
    bench.client(7, keys);
    row(&bench.tick(), 7).memory_bytes
}

#[test]
fn a_client_behind_two_descriptors_counts_once() {
    let mut bench = Bench::new("amdgpu");
    let mut tick = |ns: u64| {
        for _ in 0..2 {
            bench.client(7, &format!("client-id: 9, engine-gfx: {ns} ns, memory-vram: 1 MiB"));
        }
        bench.tick()
    };
    tick(0);
    let snapshot = tick(500 * MS);
    assert_eq!(
        (row(&snapshot, 7).busy_percent, row(&snapshot, 7).memory_bytes),
        (Some(50.0), Some(1 << 20))
    );
}

#[test]
fn a_shared_client_is_neither_the_brokers_nor_an_heirs() {
    let mut bench = Bench::new("amdgpu");
    for (pid, name) in [(1, "init"), (300, "systemd-logind"), (900, "gnome-shell"), (950, "sleep")]
    {
        bench.process(pid, name);
        bench.client(pid, "client-id: 9, memory-vram: 200 MiB");
    }
    assert_eq!(pids(&bench.tick()), [900]);
}

#[test]
fn a_shared_client_follows_its_use_but_not_to_a_child_with_its_own() {
    let mut bench = Bench::new("v3d");
    let memory_of_child = |bench: &mut Bench| {
        bench.client(7, "client-id: 1, resident-memory: 100");
        bench.client(8, "client-id: 1, resident-memory: 100");
        row(&bench.tick(), 8).memory_bytes
    };
    bench.client(8, "client-id: 2, resident-memory: 5");
    bench.calls(8);
    assert_eq!(memory_of_child(&mut bench), Some(5), "its calls may be into its own client");
    bench.calls(8);
    assert_eq!(memory_of_child(&mut bench), Some(100), "it calls into the shared client");
    assert_eq!(memory_of_child(&mut bench), Some(100), "it stays the owner");
}

#[test]
fn a_counter_that_dips_is_measured_from_its_peak() {
    let readings = [
        "engine-render: 1000000000 ns",
        "engine-render: 990000000 ns",
        "engine-render: 1500000000 ns",
    ];
    assert_eq!(percents("i915", &readings), [Some(0.0), Some(50.0)]);
}

#[test]
fn cycles_are_set_against_the_gpus_clock_and_the_capacity() {
    let rcs = [
        "cycles-rcs: 0, total-cycles-rcs: 1000",
        "cycles-rcs: 9600000, total-cycles-rcs: 19201000",
    ];
    assert_eq!(percents("xe", &rcs), [Some(50.0)]);
    let two = rcs.map(|keys| format!("{keys}, engine-capacity-rcs: 2"));
    assert_eq!(percents("xe", &[&two[0], &two[1]]), [Some(25.0)]);
}

#[test]
fn cycles_without_a_clock_are_set_against_the_top_frequency() {
    let readings =
        ["cycles-npu: 0, maxfreq-npu: 800 MHz", "cycles-npu: 200000000, maxfreq-npu: 800 MHz"];
    assert_eq!(percents("novel", &readings), [Some(25.0)]);
    assert_eq!(percents("novel", &["cycles-npu: 0", "cycles-npu: 5"]), [None]);
}

#[test]
fn the_one_figure_is_the_busiest_engine() {
    let readings = [
        "engine-bin: 0 ns, engine-render: 0 ns",
        "engine-bin: 450000000 ns, engine-render: 900000000 ns",
    ];
    assert_eq!(percents("v3d", &readings), [Some(90.0)]);
}

#[test]
fn an_engine_that_appears_started_from_zero_and_none_is_unknown() {
    assert_eq!(percents("amdgpu", &["memory-vram: 0", "engine-gfx: 100000000 ns"]), [Some(10.0)]);
    assert_eq!(percents("etnaviv", &["total-memory: 0", "total-memory: 0"]), [None]);
}

#[test]
fn a_clients_past_is_not_this_intervals_load() {
    for (freshness, ns, expected) in [
        (Freshness::New, 300 * MS, Some(30.0)),
        (Freshness::New, 60_000 * MS, None),
        (Freshness::Current, 300 * MS, None),
    ] {
        let mut bench = Bench::running("i915");
        bench.client(7, &format!("client-id: 1, engine-render: {ns} ns")).freshness = freshness;
        assert_eq!(row(&bench.tick(), 7).busy_percent, expected);
    }
}

#[test]
fn work_done_while_a_client_went_unread_has_no_interval() {
    let mut bench = Bench::new("xe");
    let mut tick = |ms: u64, freshness| {
        bench.client(7, &format!("client-id: 1, engine-rcs: {} ns", ms * MS)).freshness = freshness;
        row(&bench.tick(), 7).busy_percent
    };
    tick(0, Freshness::Current);
    assert_eq!(tick(0, Freshness::Stale), None);
    assert_eq!(tick(900, Freshness::Current), None);
    assert_eq!(tick(1_000, Freshness::Current), Some(10.0));
}

#[test]
fn memory_is_what_is_resident_in_the_devices_own() {
    let amdgpu = "memory-vram: 5348 KiB, memory-gtt: 25258000 KiB";
    let mut bench = Bench::new("amdgpu");
    assert_eq!(memory(&mut bench, amdgpu), Some(5_348 << 10));
    assert_eq!(
        memory(&mut bench, "total-memory: 4096 KiB, resident-memory: 3800 KiB"),
        Some(3_800 << 10)
    );
    assert_eq!(memory(&mut bench, "total-memory: 4096 KiB"), None);
    bench.sample.devices[0].integrated = true;
    assert_eq!(memory(&mut bench, amdgpu), Some(25_263_348 << 10));
}

#[test]
fn a_buffer_that_two_clients_hold_counts_once_over_both() {
    let mut bench = Bench::new("amdgpu");
    let mut tick = |clients: &[(u32, u64, u64)]| {
        for (pid, resident, shared) in clients {
            let keys =
                format!("client-id: {pid}, resident-vram: {resident}, shared-vram: {shared}");
            bench.client(*pid, &keys);
        }
        let memory = |row: &Process| (row.memory_bytes.unwrap(), row.memory_is_estimate);
        bench.tick().processes.iter().map(memory).collect::<Vec<_>>()
    };
    // Each entry is a pid, its resident bytes and its shared bytes. Pid 1 is the compositor. It has
    // 100 bytes of its own, and shares 40 with pid 2 and 20 with pid 3.
    let desktop = [(1, 160, 60), (2, 540, 40), (3, 25, 20), (4, 7, 0)];
    assert_eq!(tick(&desktop), [(130, true), (520, true), (15, true), (7, false)]);
    assert_eq!(tick(&[(1, 160, 60)]), [(160, false)], "nobody else here can hold them");
    assert_eq!(tick(&[(1, 160, 60), (2, 10, 900)]), [(155, true), (5, true)], "most is evicted");
}

#[test]
fn a_client_that_does_not_answer_has_no_time_on_engines_that_it_never_listed() {
    let mut bench = Bench::running("amdgpu");
    bench.client(7, "client-id: 1, engine-dec: 0 ns");
    bench.client(8, "client-id: 2").freshness = Freshness::Stale;
    assert_eq!(load(&bench.tick(), 8, "dec"), (None, None));
}

#[test]
fn a_load_stays_a_lower_bound_beside_a_context_and_in_a_group() {
    let mut bench = Bench::running("amdgpu");
    bench.client(7, "client-id: 1").freshness = Freshness::Stale;
    bench.sample.clients[0].info = Arc::default();
    bench.ring(7, "gfx_0.0.0", 300, 1);
    bench.ring(8, "gfx_0.0.0", 200, 1);
    let context = ContextReading { process: id(7), device: CARD.into(), ..Default::default() };
    bench.sample.contexts.push(context);

    let snapshot = bench.tick();
    assert_eq!(row(&snapshot, 7).source, Some(Source::Estimate));
    assert_eq!(row(&snapshot, 8).source, Some(Source::Ebpf));
    let group = Process::sum("group".into(), &[row(&snapshot, 7), row(&snapshot, 8)]);
    assert_eq!((group.busy_percent, group.source), (Some(50.0), Some(Source::Estimate)));
}

#[test]
fn what_a_resting_client_did_is_not_put_into_the_interval_of_its_next_reading() {
    let mut bench = Bench::new("amdgpu");
    let mut tick = |ms: u64, resting| {
        let keys = format!("client-id: 1, engine-gfx: {} ns, engine-dec: 5 ns", ms * MS);
        bench.client(7, &keys).resting = resting;
        let snapshot = bench.tick();
        [percent(&snapshot, 7, "gfx"), percent(&snapshot, 7, "dec")]
    };
    tick(0, false);
    tick(0, true);
    assert_eq!(tick(900, false), [None, Some(0.0)]);
    assert_eq!(tick(1_000, false), [Some(10.0), Some(0.0)]);
}

/// One line of a process's fdinfo.
#[derive(Clone, Debug)]
struct Line {
    pid: u32,
    key: &'static str,
    value: u64,
}

const RANDOM_PIDS: Range<u32> = 1..4;
const RANDOM_KEYS: &[&str] =
    &["engine-", "cycles-", "total-cycles-", "engine-capacity-", "maxfreq-", "resident-"];

fn any_line() -> impl Strategy<Value = Line> {
    let value = prop_oneof![0..3u64, 0..3_000 * MS, any::<u64>(), Just(u64::MAX)];
    let fields = (RANDOM_PIDS, prop::sample::select(RANDOM_KEYS), value);
    fields.prop_map(|(pid, key, value)| Line { pid, key, value })
}

/// Gives a process a client with its lines, and the first line's value as its time on a ring.
fn add_lines(bench: &mut Bench, pid: u32, lines: &[Line]) {
    let own: Vec<&Line> = lines.iter().filter(|line| line.pid == pid).collect();
    let mut keys = format!("client-id: {pid}");
    for line in &own {
        keys += &format!(", {}gfx: {}", line.key, line.value);
    }
    bench.client(pid, &keys);
    if let Some(first) = own.first() {
        bench.ring(pid, "ring", 0, first.value).busy_ns = first.value;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_counters_give_a_load_outside_0_to_100(
        driver in prop::sample::select(&["amdgpu", "xe", "novel"][..]),
        ticks in prop::collection::vec(prop::collection::vec(any_line(), 0..12), 2..5),
    ) {
        let mut bench = Bench::new(driver);
        for lines in ticks {
            for pid in RANDOM_PIDS {
                add_lines(&mut bench, pid, &lines);
            }
            let snapshot = bench.tick();
            let engines = snapshot.processes.iter().flat_map(|process| process.engines.values());
            let device = &snapshot.devices[0];
            let loads = engines.map(|engine| engine.load.busy_percent);
            for load in loads.chain([device.busy_percent, device.unattributed_percent]).flatten() {
                prop_assert!((0.0..=100.0).contains(&load), "{load}");
            }
        }
    }
}

#[test]
fn a_sensor_that_flips_between_0_and_100_does_not_raise_a_known_load() {
    let mut bench = Bench::new("amdgpu");
    let mut figures = Vec::new();
    for (second, sensor) in (0..).zip([0, 0, 100, 0, 0, 100, 0, 0, 100, 0, 0]) {
        bench.sample.devices[0].load_percent = Some(sensor.into());
        bench.client(7, &format!("client-id: 1, engine-gfx: {} ns", second * 300 * MS));
        figures.push(bench.tick().devices[0].busy_percent);
    }
    assert_eq!(figures[1..], [Some(30.0); 10]);
}
