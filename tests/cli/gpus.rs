//! What is a GPU, and which one a process is on.

mod boards;
pub mod rocm;

use serde_json::{Value, json};

use crate::nvidia;
use crate::staged::Staged;
use crate::tree::{CARD, Tree, assert_has, pids};

const CONDITION_NOT_MET: i32 = 3;

fn ids(snapshot: &Value) -> Vec<&str> {
    let devices = snapshot["devices"].as_array().unwrap();
    devices.iter().map(|device| device["id"].as_str().unwrap()).collect()
}

/// Adds the device `sys/devices/FOLDER`, and links each of its DRM nodes to it.
fn add_device(tree: &Tree, folder: &str, uevent: &str, nodes: &[&str]) {
    tree.write(&format!("sys/devices/{folder}/uevent"), uevent);
    for node in nodes {
        let class = if node.starts_with("accel") { "accel" } else { "drm" };
        tree.link(
            &format!("sys/class/{class}/{node}/device"),
            format!("../../../devices/{folder}"),
        );
    }
}

fn add_client(tree: &Tree, pid: u32, node: Option<&str>, fdinfo: &str) {
    tree.write(&format!("proc/{pid}/comm"), "client\n");
    tree.write(&format!("proc/{pid}/fdinfo/4"), fdinfo);
    if let Some(node) = node {
        tree.link(&format!("proc/{pid}/fd/4"), format!("/dev/dri/{node}"));
    }
}

fn with_mali() -> Tree {
    let tree = Tree::empty();
    add_device(&tree, "platform/ff9a0000.gpu", "DRIVER=panfrost\n", &["card0", "renderD128"]);
    tree
}

fn wait_until_free(tree: &Tree, options: &str) -> i32 {
    let output = tree.command(&format!("busy --wait-below 10 {options}")).output().unwrap();
    output.status.code().unwrap()
}

#[test]
fn a_raspberry_pi_5_has_one_gpu_and_becomes_free() {
    let tree = Staged::open("raspberry-pi-5").tree;
    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), ["1002000000.v3d"]);
    assert_eq!(pids(&snapshot), [10]);
    assert_eq!(wait_until_free(&tree, "--timeout 60"), 0);
}

#[test]
fn the_gpu_of_a_raspberry_pi_3_is_its_vc4() {
    let tree = Tree::empty();
    add_device(&tree, "platform/soc:gpu", "DRIVER=vc4-drm\n", &["card0", "renderD128"]);
    tree.write("sys/class/drm/card0/card0-HDMI-A-1/enabled", "enabled\n");
    assert_eq!(ids(&tree.json("")), ["soc:gpu"]);
}

#[test]
fn cards_that_take_no_work_are_no_gpus_and_their_clients_do_not_bring_them_back() {
    struct Card {
        folder: &'static str,
        uevent: &'static str,
        has_render_node: bool,
        fdinfo: &'static str,
    }
    let card =
        |folder, uevent, has_render_node, fdinfo| Card { folder, uevent, has_render_node, fdinfo };
    let pci_display = "drm-driver:\tsmifb\ndrm-pdev:\t0000:02:00.0\n";
    let cards = [
        card("platform/display-engine", "DRIVER=sun4i-drm\n", false, "drm-driver:\tsun4i-drm\n"),
        card("platform/mediatek-drm.1", "DRIVER=mediatek-drm\n", false, "drm-driver:\tmediatek\n"),
        card("platform/axi:gpu", "DRIVER=vc4-drm\n", false, "drm-driver:\tvc4\n"),
        card("0000:02:00.0", "DRIVER=smifb\nPCI_SLOT_NAME=0000:02:00.0\n", false, pci_display),
        card("platform/fb.0", "DRIVER=simple-framebuffer\n", false, "drm-driver:\tsimpledrm\n"),
        card("platform/vgem", "MODALIAS=platform:vgem\n", true, "drm-driver:\tvgem\n"),
        card("platform/amdgpu_xcp.0", "", true, "drm-driver:\tamdgpu_xcp.0\n"),
        card("faux/other", "DRIVER=faux_driver\n", true, "drm-driver:\tother\n"),
        card("platform/evdi.0", "DRIVER=evdi\n", true, "drm-driver:\tevdi\n"),
    ];
    for card in cards {
        let tree = with_mali();
        let nodes = if card.has_render_node { &["card1", "renderD129"][..] } else { &["card1"] };
        add_device(&tree, card.folder, card.uevent, nodes);
        add_client(&tree, 7, Some("card1"), &format!("{}drm-client-id:\t1\n", card.fdinfo));
        add_client(&tree, 8, None, &format!("{}drm-client-id:\t2\n", card.fdinfo));
        let snapshot = tree.json("");
        assert_eq!(ids(&snapshot), ["ff9a0000.gpu"], "{}", card.folder);
        assert_eq!(snapshot["processes"], json!([]), "{}", card.folder);
    }
}

#[test]
fn a_display_controller_with_a_render_node_is_known_by_its_connectors() {
    let tree = with_mali();
    add_device(&tree, "platform/29400000.dc", "DRIVER=vs-drm\n", &["card1", "renderD129"]);
    tree.write("sys/class/drm/card1/card1-HDMI-A-1/enabled", "enabled\n");
    assert_eq!(ids(&tree.json("")), ["ff9a0000.gpu"]);
}

#[test]
fn a_device_that_takes_work_is_a_gpu_whatever_its_driver() {
    let tree = Tree::empty();
    let on_pci = "DRIVER=newgpu\nPCI_SLOT_NAME=0000:04:00.0\n";
    add_device(&tree, "0000:04:00.0", on_pci, &["card0", "renderD128"]);
    tree.write("sys/class/drm/card0/card0-DP-1/enabled", "enabled\n");
    let etnaviv = "DRIVER=etnaviv\nMODALIAS=platform:etnaviv\n";
    add_device(&tree, "platform/etnaviv", etnaviv, &["card1", "renderD129"]);
    // Rockchip's NPU has its node on a device without a driver.
    add_device(&tree, "platform/rknn", "MODALIAS=platform:rknn\n", &["accel0"]);
    assert_eq!(ids(&tree.json("")), ["0000:04:00.0", "etnaviv", "rknn"]);
}

#[test]
fn a_copy_with_only_card_folders_keeps_its_gpus() {
    let tree = Tree::desktop();
    tree.write("sys/class/drm/card1/device/uevent", "DRIVER=lima\n");
    tree.write("sys/class/drm/card2/device/uevent", "DRIVER=meson-drm\n");
    tree.write("sys/class/drm/card2/device/drm/card2/dev", "226:2\n");
    assert_eq!(ids(&tree.json("")), [CARD, "card1"]);
}

#[test]
fn a_machine_that_only_shows_a_picture_has_no_gpu() {
    let tree = Tree::empty();
    add_device(&tree, "platform/display-subsystem", "DRIVER=imx-drm\n", &["card0"]);
    assert_eq!(tree.json("")["devices"], json!([]));
}

#[test]
fn a_virtio_card_is_a_gpu_only_with_3d() {
    let tree = Tree::empty();
    let uevent = "DRIVER=virtio-pci\nPCI_SLOT_NAME=0000:00:01.0\n";
    add_device(&tree, "0000:00:01.0", uevent, &["card0", "renderD128"]);
    tree.write("sys/devices/0000:00:01.0/virtio0/features", "1100000000000000\n");
    assert_eq!(ids(&tree.json("")), ["0000:00:01.0"]);
    tree.write("sys/devices/0000:00:01.0/virtio0/features", "0100000000000000\n");
    assert_eq!(tree.json("")["devices"], json!([]));
}

#[test]
fn each_process_is_on_its_own_virtual_function() {
    let tree = Tree::empty();
    for function in 0..3 {
        let address = format!("0000:00:02.{function}");
        let render_node = format!("renderD{}", 128 + function);
        let uevent = format!("DRIVER=i915\nPCI_SLOT_NAME={address}\n");
        add_device(&tree, &address, &uevent, &[&format!("card{function}"), &render_node]);
        let fdinfo = format!("drm-driver:\ti915\ndrm-pdev:\t{address}\ndrm-client-id:\t1\n");
        add_client(&tree, 10 + function, Some(&render_node), &fdinfo);
    }
    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), ["0000:00:02.0", "0000:00:02.1", "0000:00:02.2"]);
    assert_eq!(pids(&snapshot), [10, 11, 12]);
    assert_eq!(snapshot["processes"][2]["device"], "0000:00:02.2");
}

#[test]
fn a_jetson_orin_is_one_gpu_with_nvmls_name() {
    let tree = Staged::open("jetson").tree;
    add_client(&tree, 7, Some("renderD129"), "drm-driver:\tnvidia-drm\ndrm-client-id:\t1\n");
    add_client(&tree, 8, None, "drm-driver:\tnvidia-drm\ndrm-client-id:\t2\n");
    for answers in ["0/name=Orin (nvgpu)", "0/bus_id=error 3; 0/name=Orin"] {
        nvidia::script(&tree, answers);
        let snapshot = tree.json("");
        assert_eq!(ids(&snapshot), ["17000000.gpu"]);
        assert_eq!(snapshot["devices"][0]["name"], answers.rsplit('=').next().unwrap());
    }
}

#[test]
fn older_jetsons_are_found_and_are_not_free_without_their_sensor() {
    for name in ["57000000.gpu", "17000000.gp10b", "17000000.gv11b", "17000000.ga10b"] {
        let tree = Tree::empty();
        add_device(&tree, name, "DRIVER=gk20a\n", &[]);
        tree.link(
            &format!("sys/bus/platform/drivers/gk20a/{name}"),
            format!("../../../../devices/{name}"),
        );
        // The video engines have a devfreq too.
        tree.write("sys/class/devfreq/15340000.vic/device/uevent", "DRIVER=tegra-vic\n");
        assert_eq!(ids(&tree.json("")), [name]);
        assert_eq!(tree.run("busy").0, format!("{name} -\n"));
    }
}

#[test]
fn an_adreno_is_one_gpu_whose_power_state_is_not_the_displays() {
    let tree = Staged::open("adreno-clock").tree;
    let display = "ae01000.display-controller";
    tree.write(&format!("sys/devices/platform/{display}/power/runtime_status"), "suspended\n");
    add_client(&tree, 7, None, "drm-driver:\tmsm\ndrm-client-id:\t1\n");
    let snapshot = tree.json("");
    assert_eq!(ids(&snapshot), [display]);
    assert_has(&snapshot["devices"][0], json!({"state": "active", "core_clock_mhz": 550}));
    assert_eq!(snapshot["processes"][0]["device"], display);
}

#[test]
fn an_adreno_is_found_whichever_display_driver_has_its_card() {
    for driver in ["msm", "msm-mdss", "msm_mdp", "mdp4"] {
        let tree = Staged::open("adreno-clock").tree;
        let uevent = "sys/devices/platform/ae01000.display-controller/uevent";
        tree.write(uevent, format!("DRIVER={driver}\n"));
        tree.write("sys/class/drm/card0/card0-eDP-1/enabled", "enabled\n");
        assert_eq!(tree.json("")["devices"][0]["core_clock_mhz"], 550, "{driver}");
    }
}

#[test]
fn an_adreno_with_a_card_of_its_own_is_apart_from_the_display() {
    let tree = Tree::empty();
    add_device(&tree, "ae01000.display-controller", "DRIVER=msm_dpu\n", &["card0"]);
    add_device(&tree, "3d00000.gpu", "DRIVER=adreno\n", &["card1", "renderD128"]);
    add_client(&tree, 7, None, "drm-driver:\tmsm-kms\ndrm-client-id:\t1\n");
    assert_eq!(ids(&tree.json("")), ["3d00000.gpu"]);
}

const OWN: &str = "0000:0a:00.0";
const STRANGERS: &str = "0000:0b:00.0";

/// Two of NVIDIA's GPUs that may sleep. NVML offers only the first, which is always busy.
fn container(own_status: &str, strangers_status: &str) -> Tree {
    let tree = nvidia::machine();
    nvidia::script(&tree, "0/utilization=50 0");
    for (address, status) in [(OWN, own_status), (STRANGERS, strangers_status)] {
        let folder = format!("sys/bus/pci/drivers/nvidia/{address}");
        tree.write(
            &format!("{folder}/uevent"),
            format!("DRIVER=nvidia\nPCI_SLOT_NAME={address}\n"),
        );
        tree.write(&format!("{folder}/power/control"), "auto\n");
        tree.write(&format!("{folder}/power/runtime_status"), status);
    }
    tree
}

fn assert_lists_only_own_gpu(tree: &Tree) {
    let (lines, _) = tree.run("list --format json --count 6");
    for line in lines.lines() {
        assert_eq!(ids(&serde_json::from_str(line).unwrap()), [OWN]);
    }
}

#[test]
fn a_gpu_that_nvml_refuses_is_never_listed() {
    assert_lists_only_own_gpu(&container("active", "active"));
    assert_lists_only_own_gpu(&container("active", "suspended"));
    // These are NVML's codes for no permission, and for a cgroup that blocks the device.
    for code in [4, 17] {
        let tree = container("active", "active");
        nvidia::script(
            &tree,
            &format!("count=2; 1/bus_id=00000000:0B:00.0; 1/handle=error {code}"),
        );
        assert_lists_only_own_gpu(&tree);
    }
}

#[test]
fn proc_tells_whose_a_sleeping_gpu_is() {
    let tree = container("suspended", "suspended");
    assert_eq!(ids(&tree.json("")), [OWN, STRANGERS]);
    tree.write(&format!("proc/driver/nvidia/gpus/{OWN}/power"), "Runtime D3 status: Enabled\n");
    assert_lists_only_own_gpu(&tree);
}

#[test]
fn a_dozing_gpu_that_nothing_measures_is_not_free() {
    let mut tree = container("active", "active");
    tree.nvml = None;
    tree.watch().until(|snapshot| snapshot["devices"][0]["state"] == "dozing");
    assert_eq!(wait_until_free(&tree, "--timeout 500ms"), CONDITION_NOT_MET);
}

#[test]
fn an_idle_gpu_that_never_suspends_becomes_free_for_long_enough() {
    let tree = container("active", "suspended");
    nvidia::script(&tree, "0/utilization=0 0");
    assert_eq!(wait_until_free(&tree, "--for 300ms --timeout 60"), 0);
}

#[test]
fn nvidias_virtual_functions_on_a_host_are_no_gpus() {
    let tree = Tree::empty();
    let driver = "sys/bus/pci/drivers/nvidia";
    for address in ["0000:41:00.0", "0000:41:00.4"] {
        let uevent = format!("DRIVER=nvidia\nPCI_SLOT_NAME={address}\n");
        tree.write(&format!("{driver}/{address}/uevent"), uevent);
    }
    tree.link(&format!("{driver}/0000:41:00.4/physfn"), "../0000:41:00.0");
    assert_eq!(ids(&tree.json("")), ["0000:41:00.0"]);
}
