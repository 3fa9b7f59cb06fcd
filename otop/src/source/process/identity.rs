//! A process's owner, command line and place. No daemon is asked.

use std::path::Path;

use super::{Procfs, cgroup};
use crate::sample::Identity;
use crate::source::files::{field, read_bytes, read_text};

const LONGEST_COMMAND: usize = 4096;

/// Leaves out the command line, which can block. Returns its real uid too.
pub fn read(procfs: &Procfs, pid: u32) -> (Option<u32>, Identity) {
    let text = |file| read_text(&procfs.path(pid, file)).unwrap_or_default();
    let status = text("status");
    let numbers = |key| {
        let words = field(&status, key, ':').unwrap_or_default().split_whitespace();
        words.filter_map(|word| word.parse::<u32>().ok())
    };
    let mut identity = cgroup::parse(&text("cgroup"));
    identity.namespace_pid = numbers("NSpid").skip(1).last();

    // The first process's root is the host's, also from a container that is given its /proc.
    let host = procfs.path(1, "root");
    if let Some(id) = &identity.container_id {
        identity.container_name = docker_name(&host, id);
    }
    identity.pod_name = identity.pod_uid.as_deref().and_then(|uid| pod_name(&host, uid));
    (numbers("Uid").next(), identity)
}

/// Takes the bytes of `cmdline`.
pub fn command(mut bytes: Vec<u8>) -> Option<String> {
    bytes.truncate(LONGEST_COMMAND);
    let text = String::from_utf8_lossy(&bytes).replace('\0', " ");
    Some(text.trim_end().to_owned()).filter(|command| !command.is_empty())
}

fn docker_name(host: &Path, id: &str) -> Option<String> {
    let config = read_bytes(&host.join(format!("var/lib/docker/containers/{id}/config.v2.json")));
    let config: serde_json::Value = serde_json::from_slice(&config.ok()?).ok()?;
    Some(config["Name"].as_str()?.trim_start_matches('/').to_owned())
}

/// The kubelet keeps a pod's logs in a folder named `namespace_name_uid`.
fn pod_name(host: &Path, uid: &str) -> Option<String> {
    host.join("var/log/pods").read_dir().ok()?.flatten().find_map(|entry| {
        let folder = entry.file_name().into_string().ok()?;
        let (namespace, name) = folder.strip_suffix(uid)?.strip_suffix('_')?.split_once('_')?;
        Some(format!("{namespace}/{name}"))
    })
}
