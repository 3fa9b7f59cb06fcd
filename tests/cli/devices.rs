//! Devices and processes of kinds that no sample shows.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::tree::{CARD, Tree, assert_has};

const DEVICE: &str = "sys/class/drm/card0/device";

fn write_all(tree: &Tree, folder: &str, files: &[(&str, &str)]) {
    for (name, text) in files {
        tree.write(&format!("{folder}/{name}"), text);
    }
}

fn rocm() -> Tree {
    let tree = Tree::desktop();
    tree.write(&format!("{DEVICE}/gpu_busy_percent"), "97\n");
    let kfd = [
        ("topology/nodes/0/gpu_id", "0\n"),
        ("topology/nodes/1/gpu_id", "4711\n"),
        ("topology/nodes/1/properties", "location_id 768\ndomain 0\ndrm_render_minor 128\n"),
        ("proc/43/vram_4711", "8000000000\n"),
        ("proc/43/queues/0/gpuid", "4711"),
        ("proc/44/vram_4711", "0\n"),
    ];
    write_all(&tree, "sys/class/kfd/kfd", &kfd);
    tree
}

#[test]
fn rocm_is_unattributed_load_beside_its_processes_and_never_zero() {
    let snapshot = rocm().json("");
    assert_has(
        &snapshot["devices"][0],
        json!({"id": CARD, "busy_percent": 97.0, "unattributed_percent": 97.0}),
    );
    assert_eq!(crate::tree::pids(&snapshot), [42, 43]);
    let row = json!({"busy_percent": null, "total_busy_ns": null, "queues": 1, "kind": "compute", "memory_bytes": 8_000_000_000u64});
    assert_has(&snapshot["processes"][1], row);
}

#[test]
fn rocm_without_a_load_sensor_is_unknown() {
    let tree = rocm();
    std::fs::remove_file(tree.path(&format!("{DEVICE}/gpu_busy_percent"))).unwrap();
    assert_has(&tree.json("")["devices"][0], json!({"busy_percent": null}));
}

#[test]
fn an_apus_process_is_given_its_system_memory_too() {
    let tree = Tree::desktop();
    tree.write(&format!("{DEVICE}/hwmon/hwmon3/in1_input"), "700\n");
    tree.client(42, "model", "drm-memory-vram:\t5348 KiB\ndrm-memory-gtt:\t25258000 KiB\n");
    let snapshot = tree.json("");
    assert_eq!(snapshot["processes"][0]["memory_bytes"], 25_263_348u64 << 10);
    assert_has(&snapshot["devices"][0], json!({"power_watts": null, "socket_power_watts": 182.0}));
}

#[test]
fn a_suspended_card_has_no_figures_from_its_hardware() {
    let tree = Tree::desktop();
    tree.write(&format!("{DEVICE}/power/runtime_status"), "suspended\n");
    let expected =
        json!({"state": "suspended", "power_watts": null, "memory_used_bytes": 2u64 << 30});
    assert_has(&tree.json("")["devices"][0], expected);
}

#[test]
fn a_platform_gpu_without_counters_is_listed_as_unknown() {
    let tree = Tree::empty();
    let files = [
        ("uevent", "DRIVER=panthor\n"),
        ("devfreq/gpu/cur_freq", "799999987\n"),
        ("profiling", "0\n"),
    ];
    write_all(&tree, "sys/devices/fb000000.gpu", &files);
    tree.link(DEVICE, "../../../devices/fb000000.gpu");
    tree.write("sys/class/drm/card1/device/uevent", "DRIVER=ast\nPCI_SLOT_NAME=0000:02:00.0\n");
    tree.write("proc/9/fdinfo/3", "drm-driver:\tpanthor\ndrm-client-id:\t1\n");
    let snapshot = tree.json("");
    assert_eq!(snapshot["devices"].as_array().unwrap().len(), 1);
    assert_has(
        &snapshot["devices"][0],
        json!({"id": "fb000000.gpu", "busy_percent": null, "core_clock_mhz": 800}),
    );
    assert_has(&snapshot["processes"][0], json!({"device": "fb000000.gpu", "busy_percent": null}));
    let check = tree.check("device fb000000.gpu");
    assert!(
        check["status"] == "failed" && check["detail"].as_str().unwrap().contains("echo 3"),
        "{check}"
    );
}

#[test]
fn the_link_of_a_card_with_a_switch_is_the_switchs() {
    let tree = Tree::empty();
    let (port, gpu) = ("sys/devices/upstream", "sys/devices/upstream/downstream/gpu");
    write_all(
        &tree,
        port,
        &[
            ("vendor", "0x8086"),
            ("downstream/vendor", "0x8086"),
            ("current_link_speed", "16.0 GT/s PCIe"),
        ],
    );
    write_all(
        &tree,
        gpu,
        &[
            ("vendor", "0x8086"),
            ("uevent", "PCI_ID=8086:56A5"),
            ("current_link_speed", "2.5 GT/s PCIe"),
        ],
    );
    tree.link(DEVICE, tree.path(gpu));
    assert_eq!(tree.json("")["devices"][0]["pcie_generation"], 4);
}

#[test]
fn a_process_is_described_in_full() {
    let (tree, id) = (Tree::desktop(), "c0ffee00".repeat(8));
    let pod = "0c4e1a52-7d3b-4f60-9a11-5be2d7c8f903";
    let stat = |ticks| {
        format!("42 (a) b (c) S 17 42 42 0 -1 0 0 0 0 0 {ticks} 5 0 0 20 0 12 0 900 1000 256 0\n")
    };
    let files = [
        ("stat", &*stat(10)),
        ("status", "Uid:\t0\t0\t0\t0\nNSpid:\t42\t7\n"),
        ("cmdline", "python\0train.py\0--fast\0"),
        ("cgroup", &format!("0::/kubepods/burstable/pod{pod}/docker-{id}.scope\n")),
    ];
    write_all(&tree, "proc/42", &files);
    let page = rustix::param::page_size();
    tree.write("proc/meminfo", format!("MemTotal:  {} kB\n", page));
    tree.write(
        &format!("proc/1/root/var/lib/docker/containers/{id}/config.v2.json"),
        r#"{"Name": "/trainer"}"#,
    );
    tree.write(&format!("proc/1/root/var/log/pods/ml_llm-0_{pod}/log"), "");

    let mut otop = tree.watch();
    tree.write("proc/42/stat", stat(13));
    let snapshot = otop.until(|snapshot| snapshot["processes"][0]["cpu_percent"] != 0.0);
    let row = &snapshot["processes"][0];
    assert_has(
        row,
        json!({"name": "a) b (c", "user": "root", "command": "python train.py --fast", "parent_pid": 17, "threads": 12,
               "host_memory_bytes": 256 * page, "host_memory_percent": 25.0, "namespace_pid": 7, "container_id": id,
               "container_runtime": "docker", "container_name": "trainer", "pod_uid": pod, "pod_name": "ml/llm-0"}),
    );
    let expected = 3e7 / snapshot["interval_ns"].as_f64().unwrap() * 100.0;
    assert!((row["cpu_percent"].as_f64().unwrap() - expected).abs() < 0.1, "{row}");
}

fn percents(value: &Value, found: &mut Vec<f64>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        found.extend(inner.as_f64().filter(|_| key.ends_with("_percent") && key != "cpu_percent"));
        percents(inner, found);
    }
    for inner in value.as_array().into_iter().flatten() {
        percents(inner, found);
    }
}

const FILES: &[&str] = &[
    "proc/42/stat",
    "proc/42/status",
    "proc/42/cgroup",
    "proc/42/cmdline",
    "proc/42/comm",
    "proc/42/fdinfo/6",
    "proc/meminfo",
    "D/uevent",
    "D/gpu_busy_percent",
    "D/mem_busy_percent",
    "D/gpu_metrics",
    "D/pp_dpm_sclk",
    "D/current_link_speed",
    "D/ras/umc_err_count",
    "D/hwmon/hwmon3/temp1_input",
    "D/hwmon/hwmon3/pwm1",
    "D/hwmon/hwmon3/energy1_input",
    "D/power/autosuspend_delay_ms",
    "K/topology/nodes/1/properties",
    "K/proc/43/vram_4711",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_file_makes_otop_fail_or_a_load_pass_100(
        files in prop::collection::vec((prop::sample::select(FILES), prop_oneof![
            prop::collection::vec(any::<u8>(), 0..200),
            "-?[0-9]{1,22}".prop_map(String::into_bytes),
            "42 \\(x\\) S( (0|1|18446744073709551615)){22}".prop_map(String::into_bytes),
            "((Uid:|MemTotal:|0::/kubepods/pod|PCI_ID=|location_id |drm-driver:|drm-engine-a:|1: )[0-9é:/._ -]{0,22}\n){1,6}".prop_map(String::into_bytes),
        ]), 1..12),
    ) {
        let tree = rocm();
        for (name, content) in files {
            tree.write(&name.replacen('D', DEVICE, 1).replacen('K', "sys/class/kfd/kfd", 1), content);
        }
        let (snapshot, mut found) = (tree.json("--interval 10ms"), Vec::new());
        percents(&snapshot, &mut found);
        prop_assert!(found.iter().all(|percent| (0.0..=100.0).contains(percent)), "{snapshot}");
        prop_assert!(snapshot["devices"][0]["state"] != "stale", "a reader panicked");
        tree.run("list --interval 10ms");
    }
}
