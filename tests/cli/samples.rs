//! Real fdinfo and sysfs files. They are other people's, so they are read where
//! they lie. The expected values are worked out from the files by the kernel's
//! documentation.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::tree::{Tree, assert_has};

/// `None`, and a line that says so, where the samples are absent.
pub fn sample(name: &str) -> Option<PathBuf> {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples");
    let folder = std::env::var_os("OTOP_SAMPLES").map_or(default, PathBuf::from);
    if !folder.is_dir() {
        // Written directly, since the test runner hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(std::io::stderr(), "SKIPPED {test}: no samples; set OTOP_SAMPLES");
        return None;
    }
    Some(folder.join(name))
}

/// Fails if a folder has an entry that the test does not know.
fn assert_covers<'a>(folder: &Path, known: impl Iterator<Item = &'a str>) {
    let known: Vec<_> = known.collect();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
        assert!(
            known.contains(&name.unwrap().to_str().unwrap()),
            "{} is not tested",
            path.display()
        );
    }
}

/// File, device, KiB resident in its own memory, engines, and their nanoseconds in all.
type Client = (&'static str, &'static str, Option<u64>, &'static str, Option<u64>);

#[rustfmt::skip]
const CLIENTS: &[Client] = &[
    ("amdgpu-duplicate-keys-head", "0000:63:00.0", Some(186_708), "", None),
    ("amdgpu-ns-early", "0000:08:00.0", Some(2_068), "gfx", Some(107_322_799)),
    ("amdgpu-rocm-no-engines", "0000:83:00.0", Some(76), "", None),
    ("amdgpu-standard-and-legacy-memory", "0000:04:00.0", Some(44_564), "compute", Some(46_464_671)),
    ("amdxdna-idle", "0000:c5:00.1", None, "npu-amdxdna", Some(0)),
    ("i915-dgpu", "0000:0a:00.0", Some(19_848), "compute copy render video video-enhance", Some(371_387_589)),
    ("i915-igpu-driver-renamed", "0000:00:02.0", Some(317_236), "copy render video video-enhance", Some(984_029_405_632)),
    ("i915-igpu-kerneldoc", "0000:00:02.0", None, "copy render video video-enhance", Some(9_288_864_723 + 2_035_071_108)),
    ("i915-igpu-memory", "0000:00:02.0", Some(6_044), "copy render video video-enhance", Some(346_249)),
    ("msm-glmark2", "msm", None, "gpu", Some(1_734_371_319)),
    ("panfrost-downclocked-prerelease", "panfrost", Some(2_196), "fragment vertex-tiler", Some(481_941_638 + 55_546_675)),
    ("panfrost-kerneldoc", "panfrost", Some(36_496), "fragment vertex-tiler", Some(1_846_584_880 + 71_932_239)),
    ("panthor-kerneldoc", "panthor", Some(16_480), "panthor", Some(111_110_952_750)),
    ("panthor-prerelease", "panthor", Some(26_876), "panthor", Some(611_046_570_346)),
    ("v3d-compute", "v3d", None, "bin cache_clean csd render tfu", Some(1_661_076_898 + 31_469_427_170 + 5_002_964 + 188_038_329_691 + 27_736_024_038)),
    ("v3d-memory", "v3d", None, "bin cache_clean cpu csd render tfu", Some(4_916_187 + 154_563_573 + 10_574)),
    ("xe-dgpu-cycles-kerneldoc", "0000:03:00.0", Some(23_992), "bcs ccs rcs vcs vecs", None),
    ("xe-dgpu-memory-only", "0000:03:00.0", Some(407_556), "", None),
    ("xe-lunarlake-excerpt", "0000:00:02.0", None, "ccs rcs", None),
    ("xe-two-tiles-prerelease", "0000:4d:00.0", Some(20 + 20), "", None),
];
const NOT_CLIENTS: [&str; 2] = ["not-a-client-dmabuf", "not-a-client-epoll"];

#[test]
fn every_fdinfo_reads_right() {
    let Some(folder) = sample("fdinfo") else { return };
    assert_covers(&folder, CLIENTS.iter().map(|client| client.0).chain(NOT_CLIENTS));
    let read = |file: &str| {
        let tree = Tree::empty();
        tree.link("proc/7/fdinfo/3", folder.join(format!("{file}.txt")));
        tree.json("")["processes"].clone()
    };
    for &(file, device, kib, engines, total_ns) in CLIENTS {
        let row = &read(file)[0];
        let idle = (!engines.is_empty()).then_some(0.0);
        let memory = kib.map(|kib| kib * 1024);
        assert_has(
            row,
            json!({"device": device, "memory_bytes": memory, "busy_percent": idle, "total_busy_ns": total_ns}),
        );
        let names: Vec<_> =
            row["engines"].as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!(names.join(" "), engines, "{file}");
    }
    for file in NOT_CLIENTS {
        assert_eq!(read(file), json!([]));
    }
    assert_eq!(
        read("i915-dgpu")[0]["memory_regions"]["local0"],
        json!({"total_bytes": 21_896 << 10, "resident_bytes": 19_848 << 10, "shared_bytes": 4 << 20,
               "active_bytes": 0, "purgeable_bytes": 64 << 10})
    );
    assert_eq!(read("v3d-memory")[0]["memory_regions"]["memory"]["total_bytes"], 15_168 << 10);
}

/// Every figure that is not listed must be unknown.
fn assert_only(device: &Value, expected: &str, what: &str) {
    let mut expected: Value = serde_json::from_str(&format!("{{{expected}}}")).unwrap();
    let elsewhere = [
        "index",
        "id",
        "driver",
        "name",
        "state",
        "source",
        "engines",
        "instances",
        "temperatures_celsius",
    ];
    for field in
        device.as_object().unwrap().keys().filter(|field| !elsewhere.contains(&field.as_str()))
    {
        expected[field] = expected[field].take();
    }
    for (field, value) in expected.as_object().unwrap() {
        let is_same = device[field] == *value
            || value.as_f64().is_some_and(|number| device[field].as_f64() == Some(number));
        assert!(is_same, "{field} of {what} is {}, and not {value}", device[field]);
    }
}

const CARDS: &[(&str, &str)] = &[
    (
        "amd-hd7870",
        r#""id": "0000:01:00.0", "driver": "radeon", "temperature_celsius": 27, "fan_percent": 20,
      "core_clock_mhz": 300, "pcie_generation": 3, "pcie_width": 1"#,
    ),
    (
        "amd-r7-240",
        r#""memory_used_bytes": 495321088, "memory_total_bytes": 2147483648, "gtt_used_bytes": 116916224,
      "gtt_total_bytes": 4069261312, "temperature_celsius": 52, "fan_percent": 40, "core_clock_mhz": 400,
      "memory_clock_mhz": 1150, "pcie_generation": 2, "pcie_width": 4, "pcie_max_generation": 3, "pcie_max_width": 8,
      "performance_state": "auto""#,
    ),
    (
        "amd-vega56",
        r#""busy_percent": 0, "memory_used_bytes": 16613376, "memory_total_bytes": 8573157376,
      "gtt_used_bytes": 12337152, "gtt_total_bytes": 8342863872, "temperature_celsius": 38, "power_watts": 8,
      "power_limit_watts": 260, "fan_rpm": 5, "fan_percent": 0, "core_clock_mhz": 26, "core_clock_max_mhz": 1590,
      "memory_clock_mhz": 167, "memory_clock_max_mhz": 920, "pcie_generation": 3, "pcie_width": 16,
      "pcie_max_generation": 3, "pcie_max_width": 16, "performance_state": "auto""#,
    ),
    (
        "amd-rx6900xt",
        r#""id": "0000:0c:00.0", "driver": "amdgpu", "busy_percent": 3, "memory_busy_percent": 0, "video_percent": 0,
      "memory_used_bytes": 668274688, "memory_total_bytes": 17163091968, "gtt_used_bytes": 62369792,
      "gtt_total_bytes": 16786171904, "temperature_celsius": 56, "power_watts": 36, "power_limit_watts": 289,
      "temperatures_celsius": {"edge": 56.0, "junction": 59.0, "mem": 54.0}, "fan_rpm": 0, "fan_percent": 0,
      "core_clock_mhz": 500, "core_clock_max_mhz": 2660, "memory_clock_mhz": 1000, "memory_clock_max_mhz": 1000,
      "pcie_generation": 4, "pcie_width": 16, "pcie_max_generation": 4, "pcie_max_width": 16,
      "performance_state": "auto", "throttle_reasons": []"#,
    ),
    (
        "amd-rx7600s",
        r#""busy_percent": 0, "memory_busy_percent": 0, "video_percent": 0, "temperature_celsius": 53, "power_watts": 1,
      "power_limit_watts": 95, "fan_rpm": 0, "fan_percent": 30, "core_clock_mhz": 0, "core_clock_max_mhz": 1841,
      "memory_clock_mhz": 96, "memory_clock_max_mhz": 1000, "pcie_generation": 4, "pcie_width": 8,
      "performance_state": "manual", "throttle_reasons": []"#,
    ),
    (
        "amd-rx9070",
        r#""busy_percent": 25, "memory_busy_percent": 0, "video_percent": 0, "temperature_celsius": 48, "power_watts": 49,
      "power_limit_watts": 200, "fan_rpm": 1944, "fan_percent": 46, "core_clock_mhz": 900, "core_clock_max_mhz": 2070,
      "memory_clock_mhz": 1124, "memory_clock_max_mhz": 1258, "pcie_generation": 5, "pcie_width": 16,
      "performance_state": "manual", "throttle_reasons": []"#,
    ),
    (
        "amd-vangogh",
        r#""busy_percent": 0, "temperature_celsius": 56, "socket_power_watts": 3.218, "power_limit_watts": 15,
      "core_clock_mhz": 200, "core_clock_max_mhz": 1600, "memory_clock_max_mhz": 687, "pcie_generation": 3, "pcie_width": 16"#,
    ),
    (
        "amd-phoenix",
        r#""busy_percent": 0, "video_percent": 0, "memory_used_bytes": 1272893440, "memory_total_bytes": 4294967296,
      "gtt_used_bytes": 211398656, "gtt_total_bytes": 31433977856, "temperature_celsius": 25, "power_watts": 0.585,
      "socket_power_watts": 3.103, "core_clock_mhz": 800, "core_clock_max_mhz": 2700, "memory_clock_mhz": 400,
      "memory_clock_max_mhz": 800, "pcie_generation": 4, "pcie_width": 16, "pcie_max_generation": 4,
      "pcie_max_width": 16, "performance_state": "auto""#,
    ),
    (
        "amd-strixpoint",
        r#""busy_percent": 3, "video_percent": 0, "memory_used_bytes": 514580480, "memory_total_bytes": 536870912,
      "gtt_used_bytes": 3946811392, "gtt_total_bytes": 16441004032, "temperature_celsius": 38, "power_watts": 1.536,
      "socket_power_watts": 9.087, "core_clock_mhz": 848, "core_clock_max_mhz": 2900, "memory_clock_mhz": 836,
      "memory_clock_max_mhz": 1000, "pcie_generation": 4, "pcie_width": 16, "pcie_max_generation": 4,
      "pcie_max_width": 16, "performance_state": "auto", "throttle_reasons": []"#,
    ),
    (
        "intel-a380-i915",
        r#""driver": "i915", "name": "Arc A380", "temperature_celsius": 55, "power_limit_watts": 55,
      "energy_joules": 25637.161804, "fan_rpm": 0, "core_clock_mhz": 600, "core_clock_max_mhz": 2450, "throttle_reasons": []"#,
    ),
    (
        "intel-a380-xe",
        r#""driver": "xe", "temperature_celsius": 56, "temperatures_celsius": {"pkg": 56.0, "vram": 54.0},
      "power_limit_watts": 55, "energy_joules": 59540.97052, "fan_rpm": 945, "core_clock_mhz": 0,
      "core_clock_max_mhz": 2450, "throttle_reasons": []"#,
    ),
    (
        "intel-b580-6.16",
        r#""temperature_celsius": 46, "energy_joules": 29523.753173, "fan_rpm": 418, "core_clock_mhz": 400,
      "core_clock_max_mhz": 2850, "throttle_reasons": []"#,
    ),
    (
        "intel-cometlake",
        r#""id": "0000:00:02.0", "core_clock_mhz": 300, "core_clock_max_mhz": 1150"#,
    ),
    (
        "intel-tigerlake",
        r#""core_clock_mhz": 0, "core_clock_max_mhz": 1300, "throttle_reasons": []"#,
    ),
    (
        "nvidia-rtx4080",
        r#""driver": "nvidia", "name": "GeForce RTX 4080", "pcie_generation": 2, "pcie_width": 16"#,
    ),
];

#[test]
fn every_sysfs_tree_reads_right() {
    let Some(folder) = sample("sysfs") else { return };
    assert_covers(&folder, CARDS.iter().map(|card| card.0).chain(["gpu_metrics"]));
    for (card, expected) in CARDS {
        let tree = Tree::empty();
        tree.link("sys/class/drm", folder.join(card));
        assert_only(&tree.json("")["devices"][0], expected, card);
    }
}

const TABLES: &[(&str, &str)] = &[
    (
        "v1_3_rx7600",
        r#""busy_percent": 27, "memory_busy_percent": 6, "video_percent": 0, "temperature_celsius": 46,
      "power_watts": 19, "core_clock_mhz": 1480, "memory_clock_mhz": 96, "throttle_reasons": []"#,
    ),
    (
        "v1_3_rx7800xt",
        r#""busy_percent": 24, "memory_busy_percent": 0, "video_percent": 0, "temperature_celsius": 24,
      "power_watts": 32, "core_clock_mhz": 2011, "memory_clock_mhz": 456, "throttle_reasons": []"#,
    ),
    (
        "v2_1_7840hs",
        r#""busy_percent": 4.49, "video_percent": 0, "temperature_celsius": 42.75, "socket_power_watts": 6.775,
      "power_watts": 2.09, "core_clock_mhz": 800, "memory_clock_mhz": 937"#,
    ),
    (
        "v2_2_5600g",
        r#""busy_percent": 0.02, "video_percent": 0, "temperature_celsius": 36, "socket_power_watts": 22,
      "core_clock_mhz": 400, "throttle_reasons": []"#,
    ),
    (
        "v3_0_ai365",
        r#""busy_percent": 3, "video_percent": 0, "temperature_celsius": 51.88, "socket_power_watts": 8.991,
      "power_watts": 3.053, "core_clock_mhz": 845, "memory_clock_mhz": 937, "throttle_reasons": []"#,
    ),
    (
        "v3_0_aimax395",
        r#""busy_percent": 3, "video_percent": 0, "temperature_celsius": 36.38, "socket_power_watts": 12.814,
      "power_watts": 4.193, "core_clock_mhz": 874, "memory_clock_mhz": 1000, "throttle_reasons": []"#,
    ),
];

#[test]
fn every_metrics_table_reads_right() {
    let Some(folder) = sample("sysfs/gpu_metrics") else { return };
    assert_covers(&folder, TABLES.iter().map(|table| table.0));
    for (table, expected) in TABLES {
        let tree = Tree::empty();
        tree.link("sys/class/drm/card0/device/gpu_metrics", folder.join(format!("{table}.bin")));
        assert_only(&tree.json("")["devices"][0], expected, table);
    }
}
