//! The figures of a snapshot that covers many blocks.

use std::sync::Arc;
use std::time::Duration;

use otop::sample::{
    ClientInfo, ClientReading, ContextReading, DeviceReading, EngineCounters, Freshness, Sample,
    Sensors, Throttle,
};
use serde_json::{Value, json};

use super::{MS, SECOND, add_job, add_process, file_of, id, row, stretch, whole};
use crate::record::{list, sum};
use crate::tree::{CARD, Tree, assert_has};

/// The second of the boot at which a block ends.
pub fn second_of(block: &Sample) -> u64 {
    block.monotonic_ns / SECOND
}

fn sensors(block: &mut Sample) -> &mut Sensors {
    &mut block.devices[0].sensors
}

/// Gives a process a load that NVML has sampled, and adds it to the card's.
pub fn add_context(block: &mut Sample, pid: u32, name: &str, percent: f64) {
    add_process(block, pid, name);
    let card = &mut block.devices[0];
    card.from_nvml = true;
    *card.load_percent.get_or_insert(0.0) += percent;
    *card.sampled_percent.entry("sm".into()).or_default() += percent;
    block.contexts.push(ContextReading {
        process: id(pid),
        device: CARD.into(),
        sampled_percent: Some([("sm".into(), percent)].into()),
        ..ContextReading::default()
    });
}

/// Gives a process the DRM client with the id 1, whose one engine is `gfx`.
fn add_client(block: &mut Sample, pid: u32, name: &str, counters: EngineCounters) {
    add_process(block, pid, name);
    let info = ClientInfo {
        read_ns: block.monotonic_ns,
        id: Some(1),
        engines: [("gfx".into(), counters)].into(),
        ..ClientInfo::default()
    };
    block.clients.push(ClientReading {
        process: id(pid),
        device: CARD.into(),
        info: Arc::new(info),
        ..ClientReading::default()
    });
}

fn written(files: &[Vec<u8>]) -> Tree {
    let tree = Tree::empty();
    tree.write("file", files.concat());
    tree
}

/// A figure in the last snapshot that lists a process.
fn last_figure(tree: &Tree, interval: &str, name: &str, field: &str) -> f64 {
    let slices = list(tree.path("file"), &["--interval", interval]);
    let rows = slices.iter().flat_map(|slice| slice["processes"].as_array().unwrap());
    rows.rev().find(|row| row["name"] == name).unwrap()[field].as_f64().unwrap()
}

#[test]
fn each_process_gets_its_share_of_the_power_of_its_own_time() {
    // `trainer` has the card for 41 s at 650 W, and then `viewer` for 59 s at 70 W.
    let blocks = stretch(0, 100, |block| {
        let is_training = second_of(block) <= 41;
        sensors(block).power_watts = Some(if is_training { 650.0 } else { 70.0 });
        add_context(block, 8, "viewer", if is_training { 0.0 } else { 10.0 });
        if is_training {
            add_context(block, 7, "trainer", 100.0);
        }
    });
    let tree = written(&[file_of(1, &blocks)]);
    let all = whole(tree.path("file"));
    assert_has(&all["devices"][0], json!({"power_watts": 307.8}));
    let trainer = json!({"estimated_joules": 26_650.0, "estimated_watts": 266.5});
    assert_has(row(&all, "trainer"), trainer);
    assert_has(row(&all, "viewer"), json!({"estimated_joules": 4_130.0, "estimated_watts": 41.3}));
    for interval in ["1s", "7s", "1m", "330ms"] {
        assert_eq!(last_figure(&tree, interval, "trainer", "estimated_joules"), 26_650.0);
        assert_eq!(last_figure(&tree, interval, "viewer", "estimated_joules"), 4_130.0);
    }
}

#[test]
fn loads_and_rates_are_means_and_levels_are_those_at_the_end() {
    let blocks = stretch(0, 4, |block| {
        let is_first = second_of(block) == 1;
        let percent = Some(if is_first { 80.0 } else { 0.0 });
        let bytes = Some(if is_first { 4_000 } else { 0 });
        let sensors = sensors(block);
        sensors.socket_power_watts = Some(if is_first { 50.0 } else { 10.0 });
        sensors.memory_busy_percent = percent;
        sensors.encoder_percent = percent;
        sensors.decoder_percent = percent;
        sensors.video_percent = percent;
        sensors.sm_active_percent = percent;
        sensors.tensor_active_percent = percent;
        sensors.instances.push(Default::default());
        sensors.instances[0].sm_active_percent = percent;
        sensors.pcie_tx_bytes_per_second = bytes;
        sensors.pcie_rx_bytes_per_second = bytes;
        sensors.nvlink_tx_bytes_per_second = bytes;
        sensors.nvlink_rx_bytes_per_second = bytes;
        sensors.throttle_reasons = Some(if is_first { vec![Throttle::Thermal] } else { vec![] });
        sensors.memory_used_bytes = bytes;
        sensors.temperature_celsius = Some(if is_first { 90.0 } else { 40.0 });
    });
    let all = whole(written(&[file_of(1, &blocks)]).path("file"));
    let expected = json!({
        "power_watts": null, "socket_power_watts": 20.0, "memory_busy_percent": 20.0,
        "encoder_percent": 20.0, "decoder_percent": 20.0, "video_percent": 20.0,
        "sm_active_percent": 20.0, "tensor_active_percent": 20.0,
        "pcie_tx_bytes_per_second": 1_000, "pcie_rx_bytes_per_second": 1_000,
        "nvlink_tx_bytes_per_second": 1_000, "nvlink_rx_bytes_per_second": 1_000,
        "throttle_reasons": ["thermal"], "memory_used_bytes": 0, "temperature_celsius": 40.0,
    });
    assert_has(&all["devices"][0], expected);
    assert_eq!(all["devices"][0]["instances"][0]["sm_active_percent"], 20.0);
}

#[test]
fn a_spike_that_an_older_otop_recorded_is_in_no_mean() {
    let blocks = stretch(0, 4, |block| {
        sensors(block).power_limit_watts = Some(150.0);
        sensors(block).power_watts = Some(if second_of(block) == 2 { 594.0 } else { 30.0 });
    });
    let all = whole(written(&[file_of(1, &blocks)]).path("file"));
    assert_eq!(all["devices"][0]["power_watts"], 30.0);
}

#[test]
fn an_energy_counter_gives_the_mean_power_across_a_reset_and_a_gap() {
    // The card draws 100 W. Its counter is reset at 3 s, and gains 9,000 J in the gap.
    let fill = |block: &mut Sample| {
        let offset = match second_of(block) {
            0..=2 => 5_000.0,
            3..=9 => -290.0,
            _ => 9_000.0,
        };
        sensors(block).energy_joules = Some(offset + 100.0 * second_of(block) as f64);
    };
    let blocks = [stretch(0, 5, fill), stretch(20_000, 2, fill)].concat();
    let all = whole(written(&[file_of(1, &blocks)]).path("file"));
    assert_eq!(all["devices"][0]["power_watts"], 100.0);
}

#[test]
fn what_only_earlier_blocks_have_is_not_forgotten() {
    let blocks = stretch(0, 4, |block| {
        add_job(block);
        let is_early = second_of(block) <= 2;
        let queues = Some(u32::from(is_early));
        let device = CARD.into();
        block.contexts.push(ContextReading {
            process: id(7),
            device,
            queues,
            ..Default::default()
        });
        if is_early {
            let mut unplugged = DeviceReading { id: "egpu".into(), ..DeviceReading::default() };
            unplugged.sensors.power_watts = Some(30.0);
            unplugged.sensors.temperature_celsius = Some(50.0);
            block.devices.push(unplugged);
            block.notes.push("a source failed".into());
        }
    });
    let all = whole(written(&[file_of(1, &blocks)]).path("file"));
    let unplugged = json!({"id": "egpu", "power_watts": 30.0, "temperature_celsius": null});
    assert_has(&all["devices"][1], unplugged);
    assert_has(row(&all, "game"), json!({"busy_percent": 10.0, "source": "estimate"}));
    assert_eq!(all["notes"], json!(["a source failed"]));
}

/// `game` has a quarter of the card and half a CPU, all the time.
fn add_steady_client(block: &mut Sample) {
    let busy_ns = Some(block.monotonic_ns / 4);
    add_client(block, 7, "game", EngineCounters { busy_ns, ..EngineCounters::default() });
    block.processes[0].cpu_ns = Some(block.monotonic_ns / 2);
}

fn gfx(snapshot: &Value, name: &str) -> Value {
    row(snapshot, name)["engines"]["gfx"].clone()
}

#[test]
fn what_a_counter_gains_in_a_gap_is_left_out() {
    let add_cycles = |block: &mut Sample| {
        let cycles = Some(second_of(block) * 250);
        let total_cycles = Some(second_of(block) * 1_000);
        add_client(block, 7, "game", EngineCounters { cycles, total_cycles, ..Default::default() });
        block.processes[0].cpu_ns = Some(block.monotonic_ns / 2);
    };
    let fills: [&dyn Fn(&mut Sample); 2] = [&add_steady_client, &add_cycles];
    for fill in fills {
        let blocks = [stretch(10_000, 3, fill), stretch(20_000, 5, fill)].concat();
        let tree = written(&[file_of(1, &blocks)]);
        let all = whole(tree.path("file"));
        let load = json!({"busy_ns": 2 * SECOND, "busy_percent": 25.0, "source": "fdinfo"});
        assert_has(&gfx(&all, "game"), load);
        assert_eq!(row(&all, "game")["cpu_percent"], 50.0);
        assert_eq!(all["devices"][0]["busy_percent"], 25.0);
        let slices = list(tree.path("file"), &["--interval", "1s"]);
        assert_eq!(sum(&slices, "game", "/engines/gfx/busy_ns"), 2 * SECOND);
    }
}

#[test]
fn a_client_id_of_one_boot_is_not_that_of_the_next() {
    for (pid, name) in [(7, "game"), (9, "editor")] {
        let mut after_reboot = stretch(2_000, 4, |block| {
            let busy_ns = Some(block.monotonic_ns / 2);
            add_client(block, pid, name, EngineCounters { busy_ns, ..EngineCounters::default() });
        });
        for block in &mut after_reboot {
            block.time = block.time.map(|time| time + Duration::from_secs(500));
        }
        let before = file_of(1, &stretch(100_000, 4, add_steady_client));
        let all = whole(written(&[before, file_of(2, &after_reboot)]).path("file"));
        assert_eq!(all["devices"][0]["engines"]["gfx"]["busy_ns"], 3 * SECOND);
        let own_seconds = if name == "game" { 3 } else { 2 };
        assert_eq!(gfx(&all, name)["busy_ns"], own_seconds * SECOND);
    }
}

#[test]
fn a_sum_that_lacks_a_block_is_an_estimate() {
    let mut blocks =
        [stretch(10_000, 4, add_steady_client), stretch(20_000, 4, add_steady_client)].concat();
    blocks[4].clients[0].freshness = Freshness::Stale;
    let all = whole(written(&[file_of(1, &blocks)]).path("file"));
    assert_has(&gfx(&all, "game"), json!({"busy_ns": 7 * 250 * MS, "source": "estimate"}));
    assert_eq!(row(&all, "game")["source"], "estimate");
    assert_eq!(all["devices"][0]["source"], "estimate");
}

#[test]
fn the_work_of_a_damaged_block_is_in_no_slice() {
    let blocks = stretch(10_000, 9, add_steady_client);
    let mut bytes = file_of(1, &blocks);
    // This is the last byte of the fifth second, which lies in the middle of the second slice.
    let at = file_of(1, &blocks[..=5]).len() - 1;
    bytes[at] ^= 1;
    let slices = list(written(&[bytes]).path("file"), &["--interval", "3s"]);
    assert_has(&gfx(&slices[0], "game"), json!({"busy_percent": 25.0, "source": "fdinfo"}));
    // The sixth second lacks its starting values, so only the fourth is known.
    assert_has(&gfx(&slices[1], "game"), json!({"busy_ns": 250 * MS, "source": "estimate"}));
    assert_has(&gfx(&slices[2], "game"), json!({"busy_percent": 25.0, "source": "fdinfo"}));
}
