//! Finding NVML where the dynamic linker does not look. Each run has a `/usr/local` of its own.

use std::io::Write;

use super::*;

/// Whether otop lists the GPU, with NVML in `/usr/local/nvidia/lib64` and `change` done to it.
fn finds_gpu(change: &str) -> bool {
    let tree = machine();
    let otop = tree.command("list");
    let script = format!(
        r#"mount -t tmpfs -o mode=755 none /usr/local; cd /usr/local; umask 22
        mkdir -p nvidia/lib64; cp "$LD_LIBRARY_PATH/libnvidia-ml.so.1" nvidia/lib64; {change}
        unset LD_LIBRARY_PATH; exec "$@""#
    );
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-ec", &script, "sh"]);
    unshare.arg(otop.get_program()).args(otop.get_args());
    let output = unshare.envs(otop.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = output.output().unwrap();
    let is_listed = String::from_utf8_lossy(&output.stdout).contains(ADDRESS);
    assert!(is_listed || String::from_utf8_lossy(&output.stderr).contains("no GPU"), "{output:?}");
    is_listed
}

#[test]
fn a_containers_nvml_is_loaded_only_if_it_is_roots_alone() {
    let mount = ["--mount", "mount", "-t", "tmpfs", "none", "/usr/local"];
    let can_mount =
        Command::new("unshare").args(mount).output().is_ok_and(|output| output.status.success());
    let has_own_nvml = Command::new("nvidia-smi").arg("--help").output().is_ok();
    if !can_mount || has_own_nvml {
        let reason = "it needs root, and a machine without NVIDIA's driver";
        let _ = writeln!(std::io::stderr(), "SKIPPED the search for NVML: {reason}");
        return;
    }
    let file = "nvidia/lib64/libnvidia-ml.so.1";
    assert!(finds_gpu(":"));
    assert!(finds_gpu(&format!("mv {file} {file}.2; ln -s libnvidia-ml.so.1.2 {file}")));
    assert!(!finds_gpu(&format!("chown 65534 {file}")));
    assert!(!finds_gpu("chmod o+w nvidia"));
    assert!(!finds_gpu(&format!(
        "mkdir -m 777 open; mv {file} open/it; ln -s $PWD/open/it {file}"
    )));
}
