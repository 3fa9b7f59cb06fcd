//! `otop busy --pick` on made-up servers.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::gpus::rocm;
use crate::nvidia::{self, MIB, WHOLE, script, uuid};
use crate::tree::{Tree, assert_has};

const GIB: u64 = 1 << 30;

fn otop(tree: &Tree, arguments: &str) -> Command {
    fs::create_dir_all(tree.path("claims")).unwrap();
    let mut command = tree.command(arguments);
    command.env("OTOP_CLAIMS", tree.path("claims")).env_remove("ROCR_VISIBLE_DEVICES");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// What it printed if it succeeded, and otherwise its exit code and what it said.
fn outcome(otop: Child) -> Result<String, (i32, String)> {
    let output = otop.wait_with_output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    if output.status.success() {
        return Ok(printed.trim_end().into());
    }
    assert_eq!(printed, "", "a script would take this for its GPUs");
    Err((output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap()))
}

fn pick(tree: &Tree, arguments: &str) -> Result<String, (i32, String)> {
    outcome(otop(tree, &format!("busy --pick {arguments}")).spawn().unwrap())
}

#[track_caller]
fn assert_refused(tree: &Tree, arguments: &str, code: i32, causes: &[&str]) {
    let (found, said) = pick(tree, arguments).unwrap_err();
    assert!(found == code && causes.iter().all(|cause| said.contains(cause)), "{found}: {said}");
}

/// Gives a GPU an idle process, whose pid is 70 more than the GPU's index.
fn hold_memory(tree: &Tree, gpu: u32, bytes: u64) {
    let pid = 70 + gpu;
    tree.write(&format!("proc/{pid}/comm"), "notebook\n");
    script(
        tree,
        &format!("{gpu}/compute={pid} {bytes} {WHOLE}; {gpu}/memory={} 0 {bytes}", 80 * GIB),
    );
}

fn claim_files(tree: &Tree) -> Vec<std::path::PathBuf> {
    tree.path("claims").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn only_a_gpu_that_is_idle_empty_and_sound_is_free() {
    let tree = nvidia::server(12);
    hold_memory(&tree, 0, 62 * GIB);
    hold_memory(&tree, 1, 400 * MIB);
    script(&tree, "2/utilization=55 0; 3/power=error 15; 4/ecc=0 1; 5/remapped_rows=0 1 1 0");
    script(&tree, "6/field230=1; 7/compute_mode=2; 8/utilization=error 3; 8/graphics=error 999");
    script(
        &tree,
        "9/mig_mode=1 1; 9/mig_slots=7; 9/mig0/gpu_instance=1; 10/event_types=8; 10/xid=119",
    );
    let causes = [
        "too few GPUs are free: 1 of the 2",
        "GPU 0 has only 18.0 GiB free",
        "GPU 1 is in use by pid 71",
        "GPU 2 is 55 % busy",
        "GPU 3 is lost",
        "GPU 4 has uncorrected ECC errors",
        "GPU 5 needs a reset",
        "GPU 6 needs a reset",
        "GPU 7 is set to allow no computing",
        "GPU 8 may have load that otop cannot see",
        "GPU 9 is split",
        "GPU 10 needs a reset",
    ];
    assert_refused(&tree, "2", 3, &causes);
    assert!(claim_files(&tree).is_empty());
    assert_eq!(pick(&tree, "1 --device 0,1,2,3,4,5,6,7,8,9,11"), Ok(uuid(11)));
}

#[test]
fn with_an_amount_of_memory_idle_processes_may_stay_and_the_best_comes_first() {
    let tree = nvidia::server(5);
    hold_memory(&tree, 0, 62 * GIB);
    hold_memory(&tree, 1, 30 * GIB);
    hold_memory(&tree, 2, 10 * GIB);
    script(&tree, "3/temperature0=88");
    let best_first = [4, 2, 1, 3].map(uuid).join(",");
    assert_eq!(pick(&tree, "4 --free-memory 40G --hold 0"), Ok(best_first));
    assert_refused(&tree, "5 --free-memory 40G", 3, &["GPU 0 has only 18.0 GiB free"]);

    script(&tree, "2/compute_mode=3");
    assert_refused(&tree, "4 --free-memory 40G", 3, &["GPU 2 is in use by pid 72"]);

    let answer: Value = serde_json::from_str(&pick(&tree, "1 --format json").unwrap()).unwrap();
    assert_eq!(answer["visible_devices"], uuid(4));
    assert_has(&answer["devices"][0], json!({"index": 4, "memory_free_bytes": 80 * GIB - 4 * MIB}));
}

#[test]
fn scripts_that_pick_at_the_same_moment_get_different_gpus() {
    let tree = nvidia::server(8);
    let scripts: Vec<Child> =
        (0..5).map(|_| otop(&tree, "busy --pick 2 --hold 1h").spawn().unwrap()).collect();
    let (lucky, unlucky): (Vec<_>, Vec<_>) =
        scripts.into_iter().map(outcome).partition(Result::is_ok);
    let picked: BTreeSet<&str> =
        lucky.iter().flat_map(|list| list.as_ref().unwrap().split(',')).collect();
    assert_eq!((lucky.len(), picked.len()), (4, 8));
    assert!(matches!(&unlucky[..], [Err((3, said))] if said.contains("GPU 7 was just picked by")));
    assert!(outcome(otop(&tree, "gpus").spawn().unwrap()).unwrap().contains("31 C  picked by "));
}

#[test]
fn a_pick_does_not_look_at_the_claims_until_it_has_the_lock() {
    let tree = nvidia::server(2);
    assert_eq!(pick(&tree, "1 --hold 1h"), Ok(uuid(0)));
    let claim = claim_files(&tree).remove(0);
    fs::rename(&claim, tree.path("aside")).unwrap();

    let folder = File::open(tree.path("claims")).unwrap();
    folder.lock().unwrap();
    let mut second = otop(&tree, "busy --pick 1").spawn().unwrap();
    let has_folder_open = |pid: u32| {
        let mut links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        links.any(|link| link.path().read_link().is_ok_and(|target| target.ends_with("claims")))
    };
    while second.try_wait().unwrap().is_none() && !has_folder_open(second.id()) {
        std::thread::sleep(Duration::from_millis(5));
    }
    fs::rename(tree.path("aside"), claim).unwrap();
    folder.unlock().unwrap();
    assert_eq!(outcome(second), Ok(uuid(1)));
}

#[test]
fn a_claim_ends_and_is_cleared_away() {
    let tree = nvidia::server(1);
    let next_year = SystemTime::now() + Duration::from_secs(365 * 86_400);
    assert_eq!(pick(&tree, "1 --hold 1h"), Ok(uuid(0)));
    assert_refused(&tree, "1 --hold 0", 3, &["was just picked"]);
    for end in [SystemTime::UNIX_EPOCH, next_year] {
        File::open(claim_files(&tree).remove(0)).unwrap().set_modified(end).unwrap();
        assert_eq!(pick(&tree, "1"), Ok(uuid(0)));
        assert_eq!(claim_files(&tree).len(), 1);
    }
}

#[test]
fn users_respect_each_others_claims_and_root_makes_its_users() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("SKIPPED: acting as other users needs root");
    }
    let tree = rocm::server_out_of_order();
    let own_otop = tree.path("otop");
    fs::copy(crate::tree::OTOP, &own_otop).unwrap();
    let mut under_sudo = otop(&tree, "busy --pick 1 --hold 1h");
    fs::set_permissions(tree.path(""), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(tree.path("claims"), Permissions::from_mode(0o1777)).unwrap();

    under_sudo.env("SUDO_UID", "4321").env("SUDO_GID", "4321");
    assert_eq!(outcome(under_sudo.spawn().unwrap()), Ok("1".into()));
    let claim = claim_files(&tree).remove(0);
    assert_eq!(claim.metadata().unwrap().uid(), 4321);

    // A link that is named like a claim is not one, and what it leads to is left alone.
    tree.write("precious", "");
    let link = claim.with_extension("link");
    std::os::unix::fs::symlink(tree.path("precious"), &link).unwrap();

    let mut stranger = Command::new(own_otop);
    stranger.args(under_sudo.get_args()).env_clear().env("OTOP_CLAIMS", tree.path("claims"));
    stranger.uid(4322).gid(4322).stdout(Stdio::piped());
    assert_eq!(outcome(stranger.spawn().unwrap()), Ok("2".into()));
    assert_eq!(pick(&tree, "1"), Ok("0".into()));
    assert!(link.is_symlink() && tree.path("precious").exists());
}

#[test]
fn amds_gpus_are_named_as_rocm_counts_them() {
    let tree = rocm::server_out_of_order();
    assert_eq!(pick(&tree, "3 --hold 0"), Ok("1,2,0".into()));
    let mut in_job = otop(&tree, "busy --pick 2");
    in_job.env("ROCR_VISIBLE_DEVICES", "2,0");
    assert_eq!(outcome(in_job.spawn().unwrap()), Ok("0,1".into()));
}

#[test]
fn it_waits_until_a_gpu_is_free() {
    let tree = nvidia::server(2);
    hold_memory(&tree, 0, 62 * GIB);
    hold_memory(&tree, 1, 62 * GIB);
    assert_refused(&tree, "1 --timeout 100ms", 3, &[]);

    let mut waiter = otop(&tree, "busy --pick 1 --wait --for 60ms").spawn().unwrap();
    let first_line = BufReader::new(waiter.stderr.as_mut().unwrap()).lines().next();
    assert!(first_line.unwrap().unwrap().ends_with("; waiting"));
    script(&tree, &format!("1/compute=; 1/memory={} 0 0", 80 * GIB));
    assert_eq!(outcome(waiter), Ok(uuid(1)));
}

#[test]
fn a_broken_nvml_is_named_as_the_cause() {
    let tree = nvidia::server(1);
    tree.write("sys/class/drm/card0/device/uevent", "DRIVER=nvidia\nPCI_SLOT_NAME=0000:10:00.0\n");
    script(&tree, "init=error 18");
    assert_refused(&tree, "1", 3, &["GPU 0 may have load", "reboot to finish the upgrade"]);
    let (row, said) = tree.run("gpus --query-gpu=index,memory.used --format=csv,noheader");
    assert!(row == "0, [N/A]\n" && said.contains("reboot to finish the upgrade"), "{row}{said}");
}

#[test]
fn bad_input_gets_its_cause_and_a_fix() {
    let tree = nvidia::server(2);
    assert_refused(&tree, "3 --wait", 3, &["asks for 3 of only 2"]);
    assert_refused(&tree, "1 --wait --free-memory 81G", 3, &["GPU 0 has only 80.0 GiB in all"]);
    assert_refused(&tree, "0", 2, &["from 1 up"]);
    assert_refused(&tree, "1 --free-memory 40", 2, &["as in 40G"]);
    assert_refused(&tree, "1 --hold 2h", 2, &["1h or less"]);
    assert_refused(&tree, "1 --device 2", 1, &["there are GPUs 0 ("]);
    let mut nowhere = otop(&tree, "busy --pick 1");
    let (code, said) =
        outcome(nowhere.env("OTOP_CLAIMS", tree.path("none")).spawn().unwrap()).unwrap_err();
    assert!(code == 1 && said.contains("--hold 0"), "{said}");
}

#[test]
fn a_gpu_that_refuses_calls_or_fails_to_list_its_processes_is_not_free() {
    let tree = nvidia::server(2);
    script(&tree, "0/power=error 16; 1/compute=error 999");
    let causes = ["GPU 0 needs a reset", "GPU 1 does not say which processes use it"];
    assert_refused(&tree, "1 --visible-only", 3, &causes);
    let listed = otop(&tree, "list --interval 50ms").output().unwrap();
    assert!(String::from_utf8(listed.stdout).unwrap().contains("needs a reset"));
}

#[test]
fn no_pick_waits_for_the_memory_that_the_driver_keeps() {
    let tree = nvidia::server(1);
    script(&tree, &format!("0/memory={} {GIB} {GIB}", 80 * GIB));
    assert_refused(&tree, "1 --free-memory 80G --wait", 3, &["has only 79.0 GiB in all"]);
}
