//! The containers, jobs and virtual machines that processes run in.
//!
//! The paths are those that Slurm's cgroup plugins, LXC's `cgfsng_payload_create`, Proxmox's
//! `update_lxc_config` and libvirt make.

use std::fs::{Permissions, set_permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::staged::Staged;
use crate::tree::{Tree, assert_has};

const SLUID: &str = "s7B2MQXAYG4C00";

/// A machine whose only process has this `cgroup` file.
fn machine(cgroups: &str) -> Tree {
    let tree = Tree::empty();
    tree.client(10, "trainer", "drm-memory-vram:\t1024 KiB\n");
    tree.write("proc/10/cgroup", cgroups);
    tree
}

fn process(tree: &Tree) -> Value {
    tree.json("")["processes"][0].clone()
}

#[test]
fn a_slurm_job_is_found_in_every_layout() {
    for cgroups in [
        "4:freezer:/slurm/uid_1000/job_812/step_0\n1:name=systemd:/system.slice/slurmd.service",
        "4:cpuacct:/slurm_node3/uid_0/job_812/step_extern/task_0\n0::/system.slice/slurmd.service",
        "0::/system.slice/slurmstepd.scope/job_812/step_batch/user/task_special",
        "0::/system.slice/node3_slurmstepd.scope/job_812/step_0/slurm",
        "0::/system.slice/slurmstepd.scope/job_812/step_0/user/task_0/job_3",
        "0::/lxc.payload.node3/system.slice/slurmstepd.scope/job_812/step_0/user/task_0",
    ] {
        assert_has(&process(&machine(cgroups)), json!({"slurm_job": 812, "slurm_sluid": null}));
    }
}

#[test]
fn slurms_own_processes_and_lookalikes_are_in_no_job() {
    for cgroups in [
        "0::/system.slice/slurmstepd.scope/system",
        "0::/system.slice/slurmstepd.scope/shortlivedtask",
        "0::/system.slice/slurmd.service",
        "0::/batch/s7B2MQXAYG4C00",
    ] {
        let tree = machine(cgroups);
        tree.write("proc/10/environ", "SLURM_JOB_ID=812\0");
        assert_has(&process(&tree), json!({"slurm_job": null, "slurm_sluid": null}));
    }
}

#[test]
fn a_job_with_a_sluid_has_its_number_from_the_environment() {
    let tree = Staged::open("slurm-sluid").tree;
    assert_has(&process(&tree), json!({"slurm_job": 812, "slurm_sluid": SLUID}));
    assert!(tree.run("list").0.contains("job 812"));

    for unusable in [
        "",
        "SLURM_JOB_ID=81",
        "OLD_SLURM_JOB_ID=812\0",
        "SLURM_JOB_ID=811\0SLURM_JOB_SLUID=s7B2MQXAYG4B00\0",
    ] {
        tree.write("proc/10/environ", unusable);
        assert_has(&process(&tree), json!({"slurm_job": null, "slurm_sluid": SLUID}));
    }
    assert!(tree.run("list").0.contains("job s7B2"));
}

#[test]
fn an_lxc_container_is_found_in_every_layout() {
    let proxmox = Staged::open("lxc-folder").tree;
    assert_has(&process(&proxmox), json!({"container_runtime": "lxc", "container_name": "105"}));
    assert!(!proxmox.run("list").0.contains("media.service"));

    for (cgroups, name) in [
        ("0::/lxc/105/ns/.lxc", "105"),
        ("5:memory:/lxc/105/ns\n1:name=systemd:/lxc/105/ns/init.scope\n0::/", "105"),
        ("3:cpu:/lxc/web", "web"),
        ("0::/lxc/web/payload/init.scope", "web"),
        ("0::/lxc.payload/web/init.scope", "web"),
        ("0::/lxc.payload.shop_web/system.slice/nginx.service", "shop_web"),
        ("0::/lxc/lxc.payload.web", "web"),
        ("0::/user.slice/user@1000.service/app.slice/run-r1.scope/lxc.payload.web", "web"),
        ("0::/lxc.payload.web (deleted)", "web"),
        ("0::/../../lxc/105/ns/init.scope", "105"),
        ("0::/machine.slice/machine-lxc\\x2d4711\\x2dweb.scope/libvirt/init.scope", "web"),
    ] {
        let expected =
            json!({"container_runtime": "lxc", "container_name": name, "outer_container": null});
        assert_has(&process(&machine(cgroups)), expected);
    }
}

#[test]
fn a_service_in_a_container_of_nspawn_is_not_the_hosts() {
    for unit in ["systemd-nspawn@my-box.service", "machine-my\\x2dbox.scope"] {
        let tree = machine(&format!("0::/machine.slice/{unit}/payload/system.slice/media.service"));
        let expected = json!({"container_runtime": "systemd-nspawn", "container_name": "my-box"});
        assert_has(&process(&tree), expected);
    }
}

#[test]
fn what_watches_a_container_is_not_in_it() {
    for cgroups in [
        "0::/lxc.monitor/105",
        "0::/lxc.monitor.web",
        "0::/lxc/lxc.monitor.web",
        "0::/lxc.pivot",
        "0::/lxc",
        "0::/machine.slice/systemd-nspawn@web.service/supervisor",
        "0::/system.slice/incus.service",
        "0::/system.slice/system-pve\\x2dcontainer.slice/pve-container@105.service",
    ] {
        let expected = json!({"container_runtime": null, "container_name": null});
        assert_has(&process(&machine(cgroups)), expected);
    }
}

#[test]
fn nested_containers_keep_their_own_names_and_ids() {
    let id = "ab".repeat(32);
    let docker_in_lxc =
        format!("2:cpu:/lxc/105/ns/docker/{id}\n1:name=systemd:/lxc/105/ns/init.scope");
    assert_has(
        &process(&machine(&docker_in_lxc)),
        json!({"container_runtime": "docker", "container_id": id, "container_name": null, "outer_container": "105"}),
    );
    assert_has(
        &process(&machine(&format!("0::/system.slice/docker-{id}.scope/lxc.payload.web"))),
        json!({"container_runtime": "lxc", "container_id": null, "container_name": "web", "outer_container": id}),
    );
    assert_has(
        &process(&machine("0::/lxc/105/ns/lxc.payload.middle/lxc.payload.web/init.scope")),
        json!({"container_name": "web", "outer_container": "105"}),
    );
    assert_has(
        &process(&machine("0::/lxc.payload.host/lxc.monitor.web")),
        json!({"container_name": "host", "outer_container": null}),
    );
}

#[test]
fn a_virtual_machine_is_no_container() {
    for (cgroups, name) in [
        ("0::/qemu.slice/100.scope", "100"),
        ("0::/machine.slice/machine-qemu\\x2d3\\x2dwin\\x2d11.scope/libvirt/emulator", "win-11"),
    ] {
        let tree = machine(cgroups);
        assert_has(&process(&tree), json!({"virtual_machine": name, "container_name": null}));
        assert!(tree.run("list").0.contains(&format!("vm {name}")));
    }
}

#[test]
fn a_process_that_was_hidden_for_a_while_leaves_no_lasting_doubt() {
    let tree = Tree::desktop();
    let set_mode = |path, mode| set_permissions(tree.path(path), Permissions::from_mode(mode));
    set_mode("", 0o755).unwrap();
    set_mode("proc/43/fdinfo", 0o000).unwrap();
    let mut otop = tree.command("list --format json --count 3000");
    // Nothing is hidden from root, but under sudo a copied tree is read with the user's rights.
    otop.env("SUDO_UID", "65534").stdout(Stdio::piped()).stderr(Stdio::null());
    let mut otop = otop.spawn().unwrap();
    let mut snapshots = BufReader::new(otop.stdout.take().unwrap()).lines().map(Result::unwrap);
    let has_doubt = |snapshot: &str| snapshot.contains("processes are hidden");

    assert!(has_doubt(&snapshots.next().unwrap()));
    set_mode("proc/43/fdinfo", 0o755).unwrap();
    assert!(snapshots.find(|snapshot| !has_doubt(snapshot)).unwrap().contains("player"));
    drop(snapshots);
    otop.wait().unwrap();
}
