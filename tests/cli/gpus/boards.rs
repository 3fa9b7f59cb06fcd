//! Boards with a GPU on their chip, as their vendors' kernels show them.

use serde_json::json;

use super::{CONDITION_NOT_MET, add_device, ids, wait_until_free};
use crate::nvidia;
use crate::sensors::write;
use crate::staged::Staged;
use crate::tree::{Tree, assert_has};

/// Adds a platform device that has no DRM node.
fn add_outside_drm(tree: &Tree, driver: &str, name: &str, files: &str) {
    add_device(tree, name, &format!("DRIVER={driver}\n"), &[]);
    write(tree, &format!("sys/devices/{name}"), files);
    tree.link(
        &format!("sys/bus/platform/drivers/{driver}/{name}"),
        format!("../../../../devices/{name}"),
    );
}

#[test]
fn an_rk3588_has_arms_mali_and_an_npu_whose_load_file_is_stuck() {
    let tree = Tree::empty();
    add_device(&tree, "display-subsystem", "DRIVER=rockchip-drm\n", &["card0", "renderD128"]);
    add_device(&tree, "fdab0000.npu", "DRIVER=RKNPU\n", &["card1", "renderD129"]);
    write(&tree, "sys/devices/fdab0000.npu/devfreq/npu", "load=100@1000000000Hz");
    let mali = "devfreq/gpu/load=4@300000000Hz; devfreq/gpu/cur_freq=300000000";
    add_outside_drm(&tree, "mali", "fb000000.gpu", mali);
    write(&tree, "sys/class/thermal/thermal_zone5", "type=gpu-thermal; temp=41000");
    write(&tree, "sys/class/thermal/thermal_zone6", "type=npu-thermal; temp=43000");

    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), ["fb000000.gpu", "fdab0000.npu"]);
    let gpu = json!({"busy_percent": 4.0, "core_clock_mhz": 300, "temperature_celsius": 41.0});
    assert_has(&snapshot["devices"][0], gpu);
    assert_has(&snapshot["devices"][1], json!({"busy_percent": null, "temperature_celsius": 43.0}));
    assert_eq!(wait_until_free(&tree, "--timeout 60"), 0);
}

#[test]
fn an_adreno_with_qualcomms_own_driver_has_its_load_and_clock() {
    let tree = Tree::empty();
    let name = "3d00000.qcom,kgsl-3d0";
    let files = "kgsl/kgsl-3d0/gpu_busy_percentage=62 %; devfreq/gpu/cur_freq=587000000";
    add_outside_drm(&tree, "kgsl-3d", name, files);
    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), [name]);
    assert_has(&snapshot["devices"][0], json!({"busy_percent": 62.0, "core_clock_mhz": 587}));
    assert_eq!(wait_until_free(&tree, "--timeout 200ms"), CONDITION_NOT_MET);
}

#[test]
fn a_jetson_thor_has_from_sysfs_what_nvml_lacks() {
    let tree = nvidia::machine();
    nvidia::script(&tree, "0/name=NVIDIA Thor; 0/utilization=55 0");
    let gpu = "sys/bus/pci/drivers/nvidia/0000:0a:00.0";
    write(&tree, gpu, "uevent=DRIVER=nvidia\nPCI_SLOT_NAME=0000:0a:00.0");
    write(&tree, "sys/class/thermal/thermal_zone1", "type=gpu-thermal; temp=62500");
    let meter = "name=ina3221; in1_label=VDD_GPU; in1_input=20000; curr1_input=1500";
    write(&tree, "sys/class/hwmon/hwmon4", meter);
    // So far it is a card in the board's slot, which has none of the module's sensors.
    let card = json!({"busy_percent": 55.0, "power_watts": null, "temperature_celsius": null});
    assert_has(&tree.json("")["devices"][0], card);

    write(&tree, gpu, "gpu-gpc-0/devfreq/gpu-gpc-0/cur_freq=1575000000");
    write(&tree, gpu, "gpu-nvd-0/devfreq/gpu-nvd-0/cur_freq=315000000");
    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), ["0000:0a:00.0"]);
    let thor = json!({"name": "NVIDIA Thor", "busy_percent": 55.0, "core_clock_mhz": 1575,
        "power_watts": 30.0, "temperature_celsius": 62.5});
    assert_has(&snapshot["devices"][0], thor);
}

#[test]
fn a_raspberry_pi_has_the_load_of_its_busiest_queue() {
    let tree = Staged::open("raspberry-pi-5").tree;
    let set_stats = |now_ms: u64, bin_ms: u64, render_ms: u64, cpu_ms: u64| {
        let mut text = String::from("queue\ttimestamp\tjobs\truntime\n");
        for (queue, busy_ms) in [("bin", bin_ms), ("render", render_ms), ("cpu", cpu_ms)] {
            text += &format!("{queue}\t{now_ms}000000\t7\t{busy_ms}000000\n");
        }
        tree.write("sys/devices/platform/1002000000.v3d/gpu_stats", text);
    };
    set_stats(9_000, 100, 100, 100);
    let mut otop = tree.watch();
    set_stats(10_000, 550, 900, 1_100);
    let snapshot = otop.until(|snapshot| snapshot["devices"][0]["busy_percent"] != 0.0);
    assert_has(&snapshot["devices"][0], json!({"busy_percent": 80.0, "source": "sysfs"}));
}
