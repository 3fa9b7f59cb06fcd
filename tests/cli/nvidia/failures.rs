use serde_json::{Value, json};

use super::*;
use crate::tree::assert_has;

fn two_gpus() -> Tree {
    let tree = machine();
    script(&tree, "count=2; 0/power=50000; 1/bus_id=00000000:0B:00.0; 1/power=60000");
    tree
}

fn add_to_sysfs(tree: &Tree, address: &str, status: &str) {
    let device = format!("sys/bus/pci/drivers/nvidia/{address}");
    tree.write(&format!("{device}/uevent"), format!("DRIVER=nvidia\nPCI_SLOT_NAME={address}\n"));
    tree.write(&format!("{device}/power/runtime_status"), status);
}

fn state(snapshot: &Value, gpu: usize) -> &Value {
    &snapshot["devices"][gpu]["state"]
}

#[test]
fn a_gpu_that_supports_nothing_is_listed_and_asked_once() {
    let tree = machine();
    script(&tree, "0/mig_mode=0 0; 0/throughput0=1");
    let (text, _) = tree.run("list --format json --count 5");
    let snapshot: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    let unknown = json!({"name": "Card", "busy_percent": null, "memory_used_bytes": null, "power_watts": null});
    assert_has(&snapshot["devices"][0], unknown);
    for file in ["power", "utilization", "memory", "compute", "clock0"] {
        assert_eq!(calls(&tree, &format!("0/{file}")), 1, "{file}");
    }
    assert!(calls(&tree, "0/throughput0") < 3, "a slow call is made at every tick");
}

#[test]
fn a_passing_error_is_asked_again() {
    let tree = machine();
    script(&tree, "0/power=error 999");
    let mut otop = tree.watch();
    script(&tree, "0/power=70000");
    otop.until(|snapshot| snapshot["devices"][0]["power_watts"] == 70.0);
}

#[test]
fn a_call_that_hangs_stops_neither_the_other_gpu_nor_quitting() {
    let tree = two_gpus();
    let mut otop = tree.watch();
    script(&tree, "0/power=hang");
    let snapshot = otop.until(|snapshot| state(snapshot, 0) == "stale");
    assert_has(
        &snapshot["devices"][0],
        json!({"id": ADDRESS, "name": "Card", "power_watts": null}),
    );
    script(&tree, "1/power=61000");
    otop.until(|snapshot| {
        snapshot["devices"][1]["power_watts"] == 61.0 && state(snapshot, 0) == "stale"
    });
    script(&tree, "0/power=51000");
    otop.until(|snapshot| {
        snapshot["devices"][0]["power_watts"] == 51.0 && state(snapshot, 0) == "active"
    });
    script(&tree, "0/power=hang; shutdown=hang");
    otop.until(|snapshot| state(snapshot, 0) == "stale");
}

#[test]
fn a_start_that_hangs_leaves_the_other_vendors() {
    let mut tree = Tree::desktop();
    tree.nvml = Some(CURRENT.clone());
    script(&tree, "init=hang");
    let (table, said) = tree.run("list");
    assert!(table.contains("game") && said.contains("NVML is not answering"), "{table}{said}");
}

#[test]
fn a_lost_gpu_is_shown_with_its_xid() {
    let tree = two_gpus();
    script(&tree, "0/event_types=65535");
    let mut otop = tree.watch();
    script(&tree, "0/power=error 15; 0/xid=79");
    let snapshot = otop.until(|snapshot| snapshot["events"] != json!([]));
    assert_eq!(
        snapshot["events"],
        json!([{"device": ADDRESS, "kind": "xid", "code": 79, "meaning": "the GPU has fallen off the bus"}])
    );
    let snapshot = otop.until(|snapshot| state(snapshot, 0) == "lost");
    assert_eq!(
        (&snapshot["events"], &snapshot["devices"][1]["power_watts"]),
        (&json!([]), &json!(60.0))
    );
}

#[test]
fn a_gpu_that_is_another_jobs_is_left_out() {
    let tree = two_gpus();
    add_to_sysfs(&tree, ADDRESS, "active");
    script(&tree, "0/handle=error 4");
    let snapshot = tree.json("");
    assert_eq!(snapshot["devices"].as_array().unwrap().len(), 1);
    assert_eq!(snapshot["devices"][0]["id"], "0000:0b:00.0");
}

#[test]
fn a_version_mismatch_names_the_fix() {
    let tree = machine();
    script(&tree, "init=error 18");
    add_to_sysfs(&tree, ADDRESS, "active");
    let (table, said) = tree.run("list --count 3");
    assert!(
        table.contains(ADDRESS) && said.contains("reboot") && said.lines().count() == 1,
        "{said}"
    );
    assert_has(&tree.check("nvml"), json!({"status": "failed"}));
}

#[test]
fn a_suspended_gpu_is_not_woken_and_is_let_go_again() {
    let tree = machine();
    add_to_sysfs(&tree, ADDRESS, "suspended");
    tree.write(&format!("sys/bus/pci/drivers/nvidia/{ADDRESS}/power/control"), "auto");
    script(&tree, "0/utilization=50 0");
    let mut otop = tree.watch();
    otop.until(|snapshot| state(snapshot, 0) == "suspended");
    assert_eq!(calls(&tree, ""), 0);

    add_to_sysfs(&tree, ADDRESS, "active");
    otop.until(|snapshot| snapshot["devices"][0]["busy_percent"] == 50.0);
    assert_eq!(calls(&tree, "shutdown"), 0);
    script(&tree, "0/utilization=0 0");
    otop.until(|snapshot| state(snapshot, 0) == "dozing" && calls(&tree, "shutdown") == 1);
}

#[test]
fn only_the_gpu_that_is_awake_is_opened() {
    let tree = two_gpus();
    add_to_sysfs(&tree, ADDRESS, "suspended");
    add_to_sysfs(&tree, "0000:0b:00.0", "active");
    let snapshot = tree.json("");
    assert_eq!(
        (state(&snapshot, 0), &snapshot["devices"][1]["power_watts"]),
        (&json!("suspended"), &json!(60.0))
    );
    assert_eq!(calls(&tree, "0/handle"), 0);
}

#[test]
fn throttles_errors_energy_and_activity_come_through() {
    let tree = machine();
    script(
        &tree,
        &format!(
            "0/reasons={}; 0/ecc=12 1; 0/energy=1500; 0/gpm=0 0 81 0 0 40",
            0x1 | 0x4 | 0x40 | 1 << 20
        ),
    );
    let snapshot =
        tree.watch().until(|snapshot| snapshot["devices"][0]["sm_active_percent"] == 81.0);
    assert_has(
        &snapshot["devices"][0],
        json!({"throttle_reasons": ["power", "thermal"], "ecc_corrected_errors": 12, "ecc_uncorrected_errors": 1,
               "energy_joules": 1.5, "tensor_active_percent": 40.0}),
    );
}

#[test]
fn nvlink_traffic_is_in_bytes_unless_it_cannot_be_true() {
    let tree = machine();
    // Metric 60 is the MiB received in a second, and metric 61 is those sent.
    script(&tree, &format!("0/gpm={}3 {}", "0 ".repeat(60), u32::MAX));
    let snapshot =
        tree.watch().until(|snapshot| !snapshot["devices"][0]["sm_active_percent"].is_null());
    assert_has(
        &snapshot["devices"][0],
        json!({"nvlink_rx_bytes_per_second": 3 * MIB, "nvlink_tx_bytes_per_second": null}),
    );
}
