//! AMD's partitions, and what KFD and amdgpu say of each process.

use serde_json::json;

use super::{add_client, add_device, ids};
use crate::staged::Staged;
use crate::tree::{Tree, assert_has, pids};

const KFD: &str = "sys/class/kfd/kfd";
const MI300: &str = "0000:05:00.0";
const GIB: u64 = 1 << 30;

/// Adds a processor with 38 compute units. Its `gpu_id` is 999 more than its number.
fn add_processor(tree: &Tree, number: u32, location: u32, render_minor: u32) {
    let folder = format!("{KFD}/topology/nodes/{number}");
    tree.write(&format!("{folder}/gpu_id"), (999 + number).to_string());
    let sizes = "simd_count 152\nsimd_per_cu 4\nnum_sdma_engines 2\n";
    let place = format!("location_id {location}\ndomain 0\ndrm_render_minor {render_minor}\n");
    tree.write(&format!("{folder}/properties"), place + sizes);
}

fn write_process(tree: &Tree, pid: u32, files: &[(&str, u64)]) {
    tree.write(&format!("proc/{pid}/comm"), "trainer\n");
    for (name, value) in files {
        tree.write(&format!("{KFD}/proc/{pid}/{name}"), format!("{value}\n"));
    }
}

/// Three GPUs, which ROCm counts in another order than their addresses: 2, 0, 1.
pub fn server_out_of_order() -> Tree {
    let tree = Tree::empty();
    for (number, bus) in [(1, 0x85), (2, 0x05), (3, 0x45)] {
        let address = format!("0000:{bus:02x}:00.0");
        let uevent = format!("DRIVER=amdgpu\nPCI_SLOT_NAME={address}\n");
        add_device(&tree, &address, &uevent, &[&format!("renderD{}", 127 + number)]);
        add_processor(&tree, number, bus << 8, 127 + number);
    }
    tree
}

#[test]
fn visible_goes_by_rocms_own_numbers() {
    let tree = server_out_of_order();
    let properties = format!("{KFD}/topology/nodes/3/properties");
    let text = std::fs::read_to_string(tree.path(&properties)).unwrap();
    tree.write(&properties, text + "unique_id 255\n");
    let shown = |variables: &[(&str, &str)]| {
        let mut command = tree.command("list --visible --format json");
        let output = command.env_clear().envs(variables.iter().copied()).output().unwrap();
        ids(&serde_json::from_slice(&output.stdout).unwrap()).join(" ")
    };
    assert_eq!(shown(&[("ROCR_VISIBLE_DEVICES", "0")]), "0000:85:00.0");
    assert_eq!(shown(&[("CUDA_VISIBLE_DEVICES", "1")]), "0000:05:00.0");
    assert_eq!(shown(&[("ROCR_VISIBLE_DEVICES", "GPU-00000000000000ff")]), "0000:45:00.0");
    let narrowed_twice = [("ROCR_VISIBLE_DEVICES", "2,0"), ("HIP_VISIBLE_DEVICES", "1")];
    assert_eq!(shown(&narrowed_twice), "0000:85:00.0");
}

#[test]
fn the_spare_nodes_of_an_mi300_are_no_devices() {
    let snapshot = Staged::open("mi300-spare-nodes").tree.json("");
    assert_eq!(ids(&snapshot), [MI300]);
    assert_eq!(snapshot["devices"][0]["instances"], json!([]));
}

#[test]
fn a_process_on_a_partition_has_one_row() {
    let snapshot = Staged::open("mi300-partition").tree.json("");
    assert_eq!(ids(&snapshot), [MI300]);
    assert_eq!(pids(&snapshot), [70]);
    let row = json!({"device": MI300, "gpu_instance": 1, "partitions": [1], "memory_bytes": 8 * GIB, "queues": 1});
    assert_has(&snapshot["processes"][0], row);
    let instances = snapshot["devices"][0]["instances"].as_array().unwrap();
    let numbers: Vec<_> = instances.iter().map(|instance| &instance["gpu_instance"]).collect();
    assert_eq!(numbers, [0, 1]);
}

#[test]
fn partitions_are_told_apart_and_a_process_on_two_is_added_up() {
    let tree = Staged::open("mi300-partition").tree;
    write_process(&tree, 71, &[("vram_1001", GIB), ("vram_1002", 0)]);
    let on_both = [
        ("vram_1001", GIB),
        ("vram_1002", 2 * GIB),
        ("queues/0/gpuid", 1001),
        ("queues/1/gpuid", 1002),
    ];
    write_process(&tree, 72, &on_both);
    let decoder = format!("drm-driver:\tamdgpu\ndrm-pdev:\t{MI300}\ndrm-client-id:\t9\n");
    add_client(&tree, 73, Some("renderD129"), &decoder);

    let snapshot = tree.json("");
    assert_eq!(pids(&snapshot), [70, 71, 72, 73]);
    assert_has(&snapshot["processes"][1], json!({"gpu_instance": 0, "memory_bytes": GIB}));
    let both =
        json!({"gpu_instance": null, "partitions": [0, 1], "memory_bytes": 3 * GIB, "queues": 2});
    assert_has(&snapshot["processes"][2], both);
    assert_has(&snapshot["processes"][3], json!({"device": MI300, "gpu_instance": 1}));
}

#[test]
fn a_container_may_have_only_a_later_partition() {
    let tree = Staged::open("mi300-partition").tree;
    std::fs::remove_file(tree.path(&format!("{KFD}/topology/nodes/2/properties"))).unwrap();
    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), [MI300]);
    assert_has(&snapshot["processes"][0], json!({"gpu_instance": 1, "queues": 1}));
}

#[test]
fn a_partition_is_not_taken_for_the_virtual_function_at_its_address() {
    let tree = Tree::empty();
    for function in 0..2 {
        let address = format!("0000:05:00.{function}");
        let uevent = format!("DRIVER=amdgpu\nPCI_SLOT_NAME={address}\n");
        let minor = 128 + 8 * function;
        add_device(&tree, &address, &uevent, &[&format!("renderD{minor}")]);
        let spare = format!("amdgpu_xcp_{function}");
        let spare_node = format!("renderD{}", minor + 1);
        add_device(&tree, &spare, &format!("MODALIAS=platform:{spare}\n"), &[&spare_node]);
        add_processor(&tree, 2 + 2 * function, 0x500 | function, minor);
        add_processor(&tree, 3 + 2 * function, 0x500 | function | 1, minor + 1);
    }
    for gpu_id in 1001..=1004 {
        write_process(&tree, gpu_id, &[(&format!("vram_{gpu_id}"), GIB)]);
    }
    let snapshot = tree.json("");
    assert_eq!(pids(&snapshot), [1001, 1002, 1003, 1004]);
    for (row, (function, partition)) in [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().enumerate() {
        let place = json!({"device": format!("0000:05:00.{function}"), "gpu_instance": partition});
        assert_has(&snapshot["processes"][row], place);
    }
}

#[test]
fn a_gpu_that_is_split_while_otop_runs_gets_its_partitions() {
    let tree = Staged::open("mi300-spare-nodes").tree;
    let mut otop = tree.watch();
    add_processor(&tree, 3, 0x501, 129);
    tree.write(&format!("{KFD}/topology/generation_id"), "2\n");
    write_process(&tree, 70, &[("vram_1002", GIB)]);
    otop.until(|snapshot| snapshot["processes"][0]["gpu_instance"] == 1);
}

#[test]
fn occupancy_and_stopped_time_come_from_kfd_and_are_no_load() {
    let tree = Staged::open("mi300-spare-nodes").tree;
    add_processor(&tree, 2, 0x500, 128);
    let queue = ("queues/0/gpuid", 1001);
    write_process(
        &tree,
        70,
        &[queue, ("stats_1001/cu_occupancy", 19), ("stats_1001/evicted_ms", 25)],
    );
    write_process(&tree, 71, &[queue, ("stats_1001/cu_occupancy", 39)]);
    write_process(&tree, 72, &[queue]);
    let snapshot = tree.json("");
    let half = json!({"occupied_compute_units": 19, "occupancy_percent": 50.0, "total_evicted_ns": 25_000_000, "busy_percent": null});
    assert_has(&snapshot["processes"][0], half);
    for row in [1, 2] {
        let unknown = json!({"occupied_compute_units": null, "occupancy_percent": null});
        assert_has(&snapshot["processes"][row], unknown);
    }
}

#[test]
fn copy_time_is_counted_in_microseconds() {
    let tree = Staged::open("mi300-partition").tree;
    let mut counter_us = 5_000;
    write_process(&tree, 70, &[("sdma_1002", counter_us)]);
    let mut otop = tree.watch();
    // A reading that comes late loses its interval, so the counter rises until one is seen.
    let engine = loop {
        counter_us += 1_000;
        write_process(&tree, 70, &[("sdma_1002", counter_us)]);
        let engine = otop.until(|_| true)["processes"][0]["engines"]["sdma"].take();
        if engine["busy_ns"].as_u64().is_some_and(|busy_ns| busy_ns > 0) {
            break engine;
        }
    };
    let busy_ns = engine["busy_ns"].as_u64().unwrap();
    assert!(
        busy_ns.is_multiple_of(1_000_000) && busy_ns <= (counter_us - 5_000) * 1_000,
        "{engine}"
    );
    assert_eq!(engine["source"], "kfd");
}

#[test]
fn evicted_vram_is_added_up_over_a_processs_clients() {
    let tree = Tree::desktop();
    let keys = "drm-memory-vram:\t1024 KiB\namd-evicted-visible-vram:\t8 KiB\namd-evicted-vram:\t2048 KiB\n";
    tree.client(42, "game", keys);
    add_client(&tree, 42, None, &format!("drm-driver:\tamdgpu\ndrm-client-id:\t9\n{keys}"));
    let snapshot = tree.json("");
    assert_has(
        &snapshot["processes"][0],
        json!({"evicted_vram_bytes": 4 << 20, "memory_bytes": 2 << 20}),
    );
    assert_has(&snapshot["processes"][1], json!({"evicted_vram_bytes": null}));
}
