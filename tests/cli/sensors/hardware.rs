//! The sensors of cards with many channels, of systems on a chip, and of Intel's NPU.

use std::time::Duration;

use otop::source::monotonic_ns;
use serde_json::json;

use super::*;
use crate::staged::Staged;
use crate::tree::assert_has;

#[test]
fn all_sixteen_thermometers_of_an_arc_are_read() {
    let tree = Staged::open("sixteen-sensors").tree;
    let arc = device(&tree);
    assert_eq!(arc["temperatures_celsius"].as_object().unwrap().len(), 16);
    assert_eq!(arc["temperatures_celsius"]["vram_ch_9"], 96.0);
    assert_eq!(arc["temperature_celsius"], 60.0);
}

#[test]
fn channels_and_folders_count_by_number_and_none_hides_another() {
    let tree = card(
        "i915",
        "hwmon/hwmon9/power1_max=55000000; hwmon/hwmon9/fan12_input=800; \
         hwmon/hwmon9/temp2_input=41000; hwmon/hwmon9/temp2_label=vram; \
         hwmon/hwmon9/temp130_input=42000; hwmon/hwmon9/temp130_label=vram; \
         hwmon/hwmon10/temp1_input=43000; hwmon/hwmon10/energy1_input=1000000",
    );
    let expected = json!({"power_limit_watts": 55.0, "fan_rpm": 800, "energy_joules": null,
        "temperature_celsius": 41.0,
        "temperatures_celsius": {"vram": 41.0, "vram (2)": 42.0, "temp1": 43.0}});
    assert_has(&device(&tree), expected);
}

#[test]
fn nouveaus_fan_is_in_percent_and_the_others_in_255ths() {
    assert_eq!(device(&card("nouveau", "H/pwm1=51"))["fan_percent"], 51.0);
    assert_eq!(device(&card("radeon", "H/pwm1=51"))["fan_percent"], 20.0);
}

const ZONES: &str = "thermal_zone0/type=cpu-thermal; thermal_zone0/temp=70000; \
                     thermal_zone1/type=gpu-thermal; thermal_zone1/temp=48500";

#[test]
fn a_jetson_has_its_load_clock_temperature_and_power() {
    let tree = Staged::open("jetson").tree;
    assert_has(&device(&tree), json!({"busy_percent": 73.4, "core_clock_mhz": 918}));

    write(&tree, "sys/class/thermal", ZONES);
    let meter = "sys/class/hwmon/hwmon1";
    write(&tree, meter, "name=ina3221; in1_label=VDD_GPU_SOC; in1_input=20000; curr1_input=600");
    write(&tree, meter, "in2_label=VDD_CPU_CV; in2_input=20000; curr2_input=100");
    let expected = json!({"temperatures_celsius": {"gpu-thermal": 48.5}, "power_watts": 12.0});
    assert_has(&device(&tree), expected);

    write(&tree, meter, "in1_label=VDD_CPU_GPU_CV");
    assert_has(&device(&tree), json!({"power_watts": null, "socket_power_watts": 12.0}));
}

#[test]
fn an_older_jetson_has_its_meter_in_iio_and_any_has_its_modules_fan() {
    let tree = Staged::open("jetson").tree;
    let rails = "rail_name_0=POM_5V_IN; in_power0_input=5000; \
                 rail_name_1=POM_5V_GPU; in_power1_input=1250";
    write(&tree, "sys/bus/iio/devices/iio:device0", rails);
    write(&tree, "sys/class/hwmon/hwmon0", "name=pwmfan; pwm1=102");
    write(&tree, "sys/class/hwmon/hwmon2", "name=pwm_tach; rpm=1780");
    assert_has(&device(&tree), json!({"power_watts": 1.25, "fan_percent": 40.0, "fan_rpm": 1780}));
}

#[test]
fn an_adreno_has_the_clock_of_its_own_device() {
    let tree = Staged::open("adreno-clock").tree;
    let devfreq = "sys/devices/platform/3d00000.gpu/devfreq/3d00000.gpu";
    write(&tree, devfreq, "available_frequencies=300000000 550000000 1250000000");
    write(&tree, "sys/class/thermal/thermal_zone20", "type=gpuss-0-thermal; temp=39100");
    let expected =
        json!({"core_clock_mhz": 550, "core_clock_max_mhz": 1250, "temperature_celsius": 39.1});
    assert_has(&device(&tree), expected);
}

#[test]
fn devfreqs_limit_is_followed_and_rockchips_load_is_read() {
    let tree = card("panthor", "devfreq/gpu/max_freq=400000000; devfreq/gpu/load=37@400000000Hz");
    let mut otop = Stepper::new(&tree);
    assert_has(&otop.tick(), json!({"core_clock_max_mhz": 400, "busy_percent": 37.0}));
    write(&tree, DEVICE, "devfreq/gpu/max_freq=1000000000");
    assert_eq!(otop.tick()["core_clock_max_mhz"], 1000);
}

#[test]
fn a_card_in_a_slot_does_not_borrow_the_chips_thermometer() {
    let tree = card("amdgpu", "gpu_busy_percent=1");
    write(&tree, "sys/class/thermal", ZONES);
    assert_has(&device(&tree), json!({"temperature_celsius": null}));
}

const NPU: &str = "sys/devices/pci0000:00/0000:00:0b.0";

#[test]
fn intels_npu_has_its_load_memory_and_clock() {
    let mut staged = Staged::open("intel-npu");
    let mut otop = Stepper::new(&staged.tree);
    let start_ns = monotonic_ns();
    let first = otop.tick();
    assert_has(&first, json!({"memory_used_bytes": 64 << 20, "core_clock_mhz": 1400}));

    // The 600 ms of work are divided by the time between two readings. That time is at least the
    // pause, and at most all that has passed.
    std::thread::sleep(Duration::from_secs(1));
    staged.step();
    let load = otop.machine.sample().devices[0].load_percent.unwrap();
    let least = 600e6 / (monotonic_ns() - start_ns) as f64 * 100.0;
    assert!((least - 0.05..=60.0).contains(&load), "{load}");
}

#[test]
fn an_npu_that_is_asleep_again_at_the_tick_still_shows_its_work() {
    let tree = Staged::open("intel-npu").tree;
    write(&tree, NPU, "power/runtime_status=suspended");
    let asleep = json!({"state": "suspended", "core_clock_mhz": null, "busy_percent": 0.0});
    assert_has(&device(&tree), asleep);

    let mut otop = tree.watch();
    write(&tree, NPU, "npu_busy_time_us=16000");
    let snapshot = otop.until(|snapshot| snapshot["devices"][0]["state"] == "active");
    assert!(snapshot["devices"][0]["busy_percent"].as_f64().unwrap() > 0.0);
}
