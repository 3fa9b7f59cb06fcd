//! A reading that cannot be true is unknown, and one that can is kept.

use otop::model::Model;
use otop::source::{Machine, Options};
use serde_json::{Value, json};

use super::*;
use crate::nvidia;
use crate::staged::Staged;
use crate::tree::{assert_has, pids};

#[test]
fn the_second_die_of_an_mi250_has_no_power_of_its_own() {
    let snapshot = Staged::open("mi250-second-die").tree.json("");
    assert_has(&snapshot["devices"][0], json!({"busy_percent": 100.0, "power_watts": 480.0}));
    let second = json!({"busy_percent": 100.0, "power_watts": null, "power_limit_watts": null});
    assert_has(&snapshot["devices"][1], second);
}

#[test]
fn a_top_clock_of_0_is_unknown_until_the_card_lists_its_own() {
    let mut staged = Staged::open("top-clock-0");
    let mut otop = Stepper::new(&staged.tree);
    assert_has(&otop.tick(), json!({"core_clock_mhz": 0, "core_clock_max_mhz": null}));
    staged.step();
    assert_has(&otop.tick(), json!({"core_clock_mhz": 2100, "core_clock_max_mhz": 2600}));
}

#[test]
fn a_top_clock_that_was_listed_too_low_is_read_again_and_then_kept() {
    let idle = "pp_dpm_sclk=0: 500Mhz *\n; H/freq1_input=500000000";
    let tree = card("amdgpu", idle);
    let mut otop = Stepper::new(&tree);
    otop.tick();
    write(&tree, DEVICE, "pp_dpm_sclk=0: 500Mhz\n1: 2600Mhz\n; H/freq1_input=2100000000");
    assert_eq!(otop.tick()["core_clock_max_mhz"], 2600);
    write(&tree, DEVICE, idle);
    assert_eq!(otop.tick()["core_clock_max_mhz"], 2600);
}

#[test]
fn a_spike_of_power_is_unknown_and_the_next_reading_is_shown() {
    let mut staged = Staged::open("power-spike");
    assert_has(&device(&staged.tree), json!({"power_watts": null, "power_limit_watts": 150.0}));
    let mut otop = staged.tree.watch();
    staged.step();
    let snapshot = otop.until(|snapshot| !snapshot["devices"][0]["power_watts"].is_null());
    assert_eq!(snapshot["devices"][0]["power_watts"], 30.0);
}

#[test]
fn junk_pids_are_no_processes() {
    let staged = Staged::open("nvml-junk-pids");
    assert_eq!(pids(&staged.tree.json("")), [10]);
    // The kernel's highest possible pid is 2^22 - 1.
    nvidia::script(&staged.tree, "0/graphics=4194303 1 4294967295 4194304 1 4294967295");
    assert_eq!(pids(&staged.tree.json("")), [10, 4_194_303]);
}

#[test]
fn a_sensor_that_flips_leaves_the_load_at_the_engines() {
    const INTERVAL_NS: u64 = 300_000_000;
    let mut staged = Staged::open("flipping-load-sensor");
    let mut options = Options::default();
    options.procfs = staged.tree.path("proc");
    options.sysfs = staged.tree.path("sys");
    options.nvml = false;
    let mut model = Model::default();
    let mut loads = Vec::new();
    let mut glances = Vec::new();
    for tick in 1.. {
        // Each sample is given the time that the fixture was made for.
        let mut sample = Machine::open(&options).sample();
        sample.monotonic_ns = tick * INTERVAL_NS;
        for client in &mut sample.clients {
            client.freshness = otop::sample::Freshness::Current;
            std::sync::Arc::make_mut(&mut client.info).read_ns = sample.monotonic_ns;
        }
        glances.extend(sample.devices[0].load_percent);
        loads.push(model.update(sample).devices[0].busy_percent);
        if !staged.step() {
            break;
        }
    }
    assert_eq!(glances.iter().sum::<f64>(), 300.0);
    assert_eq!(loads[1..], [Some(30.0); 10]);
}

/// Checks cards of amdgpu's, each given as its files and the figures that they should give.
#[track_caller]
fn assert_cards<const COUNT: usize>(cases: [(&str, Value); COUNT]) {
    for (files, expected) in cases {
        assert_has(&device(&card("amdgpu", files)), expected);
    }
}

#[test]
fn power_is_kept_over_its_limit_but_not_far_over_it() {
    assert_cards([
        ("H/power1_input=290000000; H/power1_cap=150000000", json!({"power_watts": 290.0})),
        ("H/power1_input=351000000; H/power1_cap=150000000", json!({"power_watts": null})),
        (
            "H/power1_input=290000000; H/power1_cap=150000000; gpu_busy_percent=0",
            json!({"power_watts": null}),
        ),
        (
            "H/power1_input=190000000; H/power1_cap=150000000; gpu_busy_percent=0",
            json!({"power_watts": 190.0}),
        ),
        ("H/power1_input=45000000; H/power1_cap=10000000", json!({"power_watts": 45.0})),
        (
            "H/power1_input=200000000; H/power1_cap=30000000; H/power1_cap_default=220000000",
            json!({"power_watts": 200.0}),
        ),
        (
            "H/power1_input=370000000; H/power1_max=99000000; H/power1_crit=380000000",
            json!({"power_watts": 370.0}),
        ),
        ("H/power1_input=1400000000", json!({"power_watts": 1400.0})),
        ("H/power1_input=4294967295", json!({"power_watts": null})),
        ("H/power1_input=0; gpu_busy_percent=0", json!({"power_watts": null})),
        ("H/power1_cap=4294967295", json!({"power_limit_watts": null})),
        ("H/energy1_input=18446744073709551615", json!({"energy_joules": null})),
        (
            "H/in1_input=700; H/power1_input=900000000; H/power1_cap=15000000",
            json!({"socket_power_watts": null}),
        ),
    ]);
}

#[test]
fn junk_in_one_file_does_not_hide_the_reading_in_another() {
    assert_cards([
        ("H/power1_average=0; H/power1_input=61000000", json!({"power_watts": 61.0})),
        ("H/power1_max=0; H/power2_max=55000000", json!({"power_limit_watts": 55.0})),
        ("H/fan1_input=65535; H/fan2_input=900", json!({"fan_rpm": 900})),
        ("H/temp1_input=511000; H/temp2_input=61000", json!({"temperature_celsius": 61.0})),
        (
            "H/temp1_input=0; H/temp2_input=61000; H/temp2_label=junction",
            json!({"temperature_celsius": 61.0, "temperatures_celsius": {"junction": 61.0}}),
        ),
    ]);
}

#[test]
fn a_cold_card_is_believed_and_an_absent_thermometer_is_not() {
    let temperatures = |all: Value| json!({"temperatures_celsius": all});
    assert_cards([
        ("H/temp1_input=-25000", json!({"temperature_celsius": -25.0})),
        ("H/temp1_input=0; H/temp2_input=4000", temperatures(json!({"temp1": 0.0, "temp2": 4.0}))),
        ("H/temp1_input=52000; H/temp3_input=0", temperatures(json!({"temp1": 52.0}))),
        ("H/temp1_input=0; H/temp2_input=0", temperatures(json!({}))),
        // nouveau's EINVAL, and a Jetson's thermometer that is switched off.
        ("H/temp1_input=-22", json!({"temperature_celsius": null})),
        ("H/temp1_input=-256000", json!({"temperature_celsius": null})),
    ]);
}

#[test]
fn a_stopped_fan_and_an_idle_clock_are_0_and_markers_are_unknown() {
    assert_cards([
        ("H/fan1_input=0; H/pwm1=0", json!({"fan_rpm": 0, "fan_percent": 0.0})),
        ("H/fan1_input=65535", json!({"fan_rpm": null})),
        ("H/freq1_input=0; gpu_busy_percent=20", json!({"core_clock_mhz": 0})),
        ("H/freq1_input=0; gpu_busy_percent=100", json!({"core_clock_mhz": null})),
        ("H/freq1_input=65535000000", json!({"core_clock_mhz": null})),
        ("H/freq2_input=0", json!({"memory_clock_mhz": null})),
        (
            "H/freq1_input=2900000000; pp_dpm_sclk=0: 500Mhz\n1: 2070Mhz",
            json!({"core_clock_mhz": 2900, "core_clock_max_mhz": null}),
        ),
        ("gpu_busy_percent=655", json!({"busy_percent": null})),
        (
            "current_link_width=16; max_link_width=1",
            json!({"pcie_width": 16, "pcie_max_width": null}),
        ),
        ("current_link_width=63", json!({"pcie_width": null})),
    ]);
}

#[test]
fn no_more_memory_is_in_use_than_there_is() {
    let memory =
        |used: Value, total: Value| json!({"memory_used_bytes": used, "memory_total_bytes": total});
    assert_cards([
        ("mem_info_vram_used=0; mem_info_vram_total=4096", memory(json!(0), json!(4096))),
        ("mem_info_vram_used=4096; mem_info_vram_total=4096", memory(json!(4096), json!(4096))),
        ("mem_info_vram_used=8192; mem_info_vram_total=4096", memory(json!(null), json!(4096))),
        ("mem_info_vram_used=0; mem_info_vram_total=0", memory(json!(null), json!(null))),
        ("mem_info_gtt_used=18446744073709547520", json!({"gtt_used_bytes": null})),
    ]);
}

#[test]
fn the_same_rule_holds_for_nvml() {
    let cases = [
        ("0/power=230000; 0/power_limit=150000", json!({"power_watts": 230.0})),
        ("0/power=0; 0/power_limit=0", json!({"power_watts": null, "power_limit_watts": null})),
        ("0/power=752000; 0/utilization=0 0", json!({"power_watts": null})),
        ("0/power=752000; 0/utilization=90 0", json!({"power_watts": 752.0})),
        ("0/power=4294967295", json!({"power_watts": null})),
        ("0/temperature0=511; 0/memory_temperature=0", json!({"temperatures_celsius": {}})),
        ("0/fan0=0", json!({"fan_percent": 0.0})),
        ("0/fan0=4294967295", json!({"fan_percent": null})),
        ("0/clock0=0; 0/max_clock0=2100; 0/utilization=0 0", json!({"core_clock_mhz": 0})),
        ("0/clock0=0; 0/max_clock0=0", json!({"core_clock_mhz": null, "core_clock_max_mhz": null})),
        (
            "0/clock0=4294967295; 0/clock2=0",
            json!({"core_clock_mhz": null, "memory_clock_mhz": null}),
        ),
        ("0/link_gen=0; 0/link_width=255", json!({"pcie_generation": null, "pcie_width": null})),
        ("0/throughput0=4294967295", json!({"pcie_tx_bytes_per_second": null})),
        ("0/memory=4096 0 18446744073709547520", json!({"memory_used_bytes": null})),
    ];
    for (answers, expected) in cases {
        let tree = nvidia::machine();
        nvidia::script(&tree, answers);
        assert_has(&device(&tree), expected);
    }
}

#[test]
fn nvml_is_asked_again_for_a_top_clock_that_it_gave_as_0() {
    let tree = nvidia::machine();
    nvidia::script(&tree, "0/max_clock0=0");
    let mut otop = tree.watch();
    nvidia::script(&tree, "0/max_clock0=2100");
    let snapshot = otop.until(|snapshot| !snapshot["devices"][0]["core_clock_max_mhz"].is_null());
    assert_eq!(snapshot["devices"][0]["core_clock_max_mhz"], 2100);
}

#[test]
fn a_clients_count_of_memory_that_fell_below_0_is_unknown() {
    let tree = card("amdgpu", "");
    // This is -4096 bytes, as an unsigned number of kibibytes.
    let below_0 = "18014398509481980 KiB";
    tree.client(7, "game", &format!("drm-memory-vram:\t{below_0}\namd-evicted-vram:\t{below_0}\n"));
    let unknown = json!({"memory_bytes": null, "evicted_vram_bytes": null});
    assert_has(&tree.json("")["processes"][0], unknown);
}

#[test]
fn a_process_holds_no_more_memory_than_nvidias_gpu_has() {
    let tree = nvidia::machine();
    tree.write("proc/10/comm", "trainer\n");
    nvidia::script(&tree, "0/memory=8192 0 4096; 0/compute=10 8192 4294967295");
    assert_has(&tree.json("")["processes"][0], json!({"memory_bytes": 8192}));
    nvidia::script(&tree, "0/compute=10 4398046511104 4294967295");
    assert_has(&tree.json("")["processes"][0], json!({"memory_bytes": null}));
}
