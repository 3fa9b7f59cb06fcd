//! A process's owner, command line, container and pod. All of it comes from files, and no daemon
//! is asked.

use std::path::Path;

use super::family::INIT_PID;
use super::{Procfs, cgroup};
use crate::sample::Identity;
use crate::source::files::{entries, field, read_bytes, read_text};

const LONGEST_COMMAND: usize = 4096;

/// Returns a process's real uid and its identity. The identity lacks the command line, because
/// reading that can block.
pub fn read(procfs: &Procfs, pid: u32) -> (Option<u32>, Identity) {
    let status = read_text(&procfs.path(pid, "status")).unwrap_or_default();
    let cgroups = read_text(&procfs.path(pid, "cgroup")).unwrap_or_default();
    let real_uid = status_numbers(&status, "Uid").next();

    let mut identity = cgroup::parse(&cgroups);
    // The line has the process's pid in each nested namespace, from this /proc's to the innermost.
    // The first is skipped, so a process that is in no inner namespace gets `None`.
    identity.namespace_pid = status_numbers(&status, "NSpid").skip(1).last();

    // The names are in files of the host. Init's root folder leads to those files, even when otop
    // is in a container that was given the host's /proc.
    let host_root = procfs.path(INIT_PID, "root");
    if let Some(id) = &identity.container_id {
        identity.container_name = docker_name(&host_root, id);
    }
    if let Some(uid) = &identity.pod_uid {
        identity.pod_name = pod_name(&host_root, uid);
    }
    (real_uid, identity)
}

/// The numbers on one line of `/proc/PID/status`.
fn status_numbers<'a>(status: &'a str, key: &str) -> impl Iterator<Item = u32> + use<'a> {
    let line = field(status, key, ':').unwrap_or_default();
    line.split_whitespace().filter_map(|word| word.parse().ok())
}

/// Turns the bytes of `/proc/PID/cmdline`, in which each argument ends in a NUL, into one line.
pub fn command(mut cmdline: Vec<u8>) -> Option<String> {
    cmdline.truncate(LONGEST_COMMAND);
    let text = String::from_utf8_lossy(&cmdline).replace('\0', " ");
    let command = text.trim_end();
    if command.is_empty() { None } else { Some(command.to_owned()) }
}

/// The first argument in the bytes of `/proc/PID/cmdline`.
pub fn program(cmdline: &[u8]) -> Option<String> {
    command(cmdline.split(|&byte| byte == 0).next()?.to_vec())
}

fn docker_name(host_root: &Path, container_id: &str) -> Option<String> {
    let path = host_root.join(format!("var/lib/docker/containers/{container_id}/config.v2.json"));
    let bytes = read_bytes(&path).ok()?;
    let config: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
    Some(config["Name"].as_str()?.trim_start_matches('/').to_owned())
}

/// Returns `namespace/name`. The kubelet keeps a pod's logs in a folder named `namespace_name_uid`.
fn pod_name(host_root: &Path, pod_uid: &str) -> Option<String> {
    entries(&host_root.join("var/log/pods")).find_map(|entry| {
        let folder = entry.file_name().into_string().ok()?;
        let without_uid = folder.strip_suffix(pod_uid)?.strip_suffix('_')?;
        let (namespace, name) = without_uid.split_once('_')?;
        Some(format!("{namespace}/{name}"))
    })
}
