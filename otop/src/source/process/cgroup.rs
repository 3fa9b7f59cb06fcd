//! Finds a process's container, virtual machine, pod, Slurm job or systemd unit in
//! `/proc/PID/cgroup`.

use super::slurm;
use crate::sample::Identity;

const CONTAINER_ID_DIGITS: usize = 64;
/// A pod's uid has this many hexadecimal digits, and usually dashes too.
const POD_UID_DIGITS: usize = 32;

/// A container runtime.
struct Runtime {
    /// The text that gives the runtime away. It is either in the name of the container's cgroup, or
    /// at the start of the name of the parent cgroup.
    sign: &'static str,
    name: &'static str,
}

const RUNTIMES: [Runtime; 5] = [
    Runtime { sign: "docker", name: "docker" },
    Runtime { sign: "cri-containerd", name: "containerd" },
    Runtime { sign: "nerdctl", name: "containerd" },
    Runtime { sign: "crio", name: "cri-o" },
    Runtime { sign: "libpod", name: "podman" },
];

/// Parses the file, each of whose lines reads `hierarchy:controllers:path`.
pub fn parse(text: &str) -> Identity {
    let paths = text.lines().filter_map(|line| line.trim().splitn(3, ':').nth(2));
    // With cgroup v1, a process has many paths, and only some of them name its workload.
    paths.map(parse_path).max_by_key(informativeness).unwrap_or_default()
}

/// Ranks the paths of one process. A path that names a container within a container ranks highest,
/// and then one that names any workload. Among paths that tie, one that names a systemd unit wins.
fn informativeness(identity: &Identity) -> (bool, bool, bool) {
    let has_workload = identity.container_id.is_some()
        || identity.container_name.is_some()
        || identity.virtual_machine.is_some()
        || identity.slurm_job.is_some()
        || identity.slurm_sluid.is_some();
    (identity.outer_container.is_some(), has_workload, identity.unit.is_some())
}

/// Parses one cgroup path. If the path names several containers, or several units, the innermost
/// one counts.
fn parse_path(path: &str) -> Identity {
    // The kernel adds this for an exiting process whose cgroup has been removed.
    let path = path.strip_suffix(" (deleted)").unwrap_or(path);
    let mut identity = Identity { cgroup: Some(path.to_owned()), ..Identity::default() };
    let is_kubernetes = path.contains("kubepods");
    let is_slurm = path.contains("slurm");
    let mut parent = "";
    for name in path.split('/') {
        if let Some((prefix, id)) = split_container_id(name) {
            leave_container(&mut identity, id);
            identity.container_runtime = runtime_name(prefix, parent);
            identity.container_id = Some(id.to_owned());
        } else if let Some(container) = lxc_container(parent, name) {
            enter_named_container(&mut identity, "lxc", container);
        } else if let Some(container) = libvirt_guest(&unescape(name), "machine-lxc-") {
            enter_named_container(&mut identity, "lxc", container);
        } else if let Some(container) = nspawn_container(parent, name) {
            enter_named_container(&mut identity, "systemd-nspawn", &unescape(container));
        } else if is_unit(name) {
            let unit = unescape(name);
            if let Some(machine) = virtual_machine(parent, &unit) {
                identity.virtual_machine = Some(machine.to_owned());
            }
            identity.unit = Some(unit);
        }
        if is_kubernetes && let Some(uid) = pod_uid(name) {
            identity.pod_uid = Some(uid);
        }
        if is_slurm && let Some(job) = slurm::job_number(parent, name) {
            identity.slurm_job = Some(job);
        }
        if slurm::is_sluid(parent, name) {
            identity.slurm_sluid = Some(name.to_owned());
        }
        parent = name;
    }
    identity
}

fn is_unit(name: &str) -> bool {
    name.ends_with(".service") || name.ends_with(".scope")
}

/// systemd escapes the dashes inside the parts of a unit's name.
fn unescape(unit: &str) -> String {
    unit.replace("\\x2d", "-")
}

fn enter_named_container(identity: &mut Identity, runtime: &str, name: &str) {
    leave_container(identity, name);
    identity.container_runtime = Some(runtime.to_owned());
    identity.container_name = Some(name.to_owned());
}

/// Makes way for the container `inner`, so that it gets no field of a container around it.
fn leave_container(identity: &mut Identity, inner: &str) {
    let name = identity.container_name.take();
    let id = identity.container_id.take();
    // With cgroup v1, a runtime inside a container repeats that container's own path.
    if let Some(outer) = name.or(id)
        && outer != inner
    {
        identity.outer_container.get_or_insert(outer);
    }
}

/// Returns the name of the LXC container that has this cgroup. LXD, Incus and Proxmox all use LXC.
///
/// The cgroup is `lxc.payload.NAME` since LXC 4.0, and was `lxc.payload/NAME` and `lxc/NAME`
/// before. Proxmox keeps the oldest form. The process that watches a container is outside it, in a
/// cgroup that begins with `lxc.monitor`.
fn lxc_container<'a>(parent: &str, name: &'a str) -> Option<&'a str> {
    let container = match name.strip_prefix("lxc.payload.") {
        Some(container) => container,
        None if name.starts_with("lxc.monitor") || name == "lxc.pivot" => return None,
        None if parent == "lxc" || parent == "lxc.payload" => name,
        None => return None,
    };
    if container.is_empty() { None } else { Some(container) }
}

/// systemd-nspawn puts a container into the cgroup `payload`, below `systemd-nspawn@NAME.service`
/// or `machine-NAME.scope`.
fn nspawn_container<'a>(parent: &'a str, name: &str) -> Option<&'a str> {
    if name != "payload" {
        return None;
    }
    match parent.strip_prefix("systemd-nspawn@") {
        Some(rest) => rest.strip_suffix(".service"),
        None => parent.strip_prefix("machine-")?.strip_suffix(".scope"),
    }
}

/// Returns Proxmox's number from `qemu.slice/NUMBER.scope`, or the name of libvirt's machine.
fn virtual_machine<'a>(parent: &str, unit: &'a str) -> Option<&'a str> {
    let stem = unit.strip_suffix(".scope")?;
    if parent == "qemu.slice" && is_number(stem) {
        return Some(stem);
    }
    libvirt_guest(unit, "machine-qemu-")
}

/// Returns the name from a unit of libvirt's, which is `prefix` and then `NUMBER-NAME.scope`.
fn libvirt_guest<'a>(unit: &'a str, prefix: &str) -> Option<&'a str> {
    let (number, name) = unit.strip_prefix(prefix)?.strip_suffix(".scope")?.split_once('-')?;
    if is_number(number) { Some(name) } else { None }
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

/// Splits `docker-ID.scope`, `...:cri-containerd:ID` or a bare `ID` into a prefix and the id.
fn split_container_id(name: &str) -> Option<(&str, &str)> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (prefix, id) = name.rsplit_once(['-', ':']).unwrap_or(("", name));
    let is_id = id.len() == CONTAINER_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    // conmon is the process that watches a container for Podman and CRI-O. Its cgroup is named
    // after the container's id too, but conmon runs outside the container.
    if !is_id || prefix.ends_with("conmon") {
        return None;
    }
    Some((prefix, id))
}

fn runtime_name(prefix: &str, parent: &str) -> Option<String> {
    let runtime = RUNTIMES
        .iter()
        .find(|runtime| prefix.contains(runtime.sign) || parent.starts_with(runtime.sign))?;
    Some(runtime.name.to_owned())
}

/// Finds the uid in `podUID` or `kubepods-podUID.slice`. In a slice's name, the uid has underscores
/// in place of its dashes.
fn pod_uid(name: &str) -> Option<String> {
    let stem = name.split('.').next()?;
    let (_, uid) = stem.rsplit_once("pod")?;
    let uid = uid.replace('_', "-");
    let is_uid = uid.len() >= POD_UID_DIGITS
        && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_uid.then_some(uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "0c4e1a52-7d3b-4f60-9a11-5be2d7c8f903";

    /// Parses a file in which `ID` stands for a container's id, and `POD` or `POD_` for a pod's
    /// uid with dashes or underscores. Returns what was found, in short.
    fn workload(text: &str) -> String {
        let text = text
            .replace("ID", &"ab".repeat(32))
            .replace("POD_", &POD.replace('-', "_"))
            .replace("POD", POD);
        let found = parse(&text);
        let parts = [
            found.container_runtime,
            found.container_id.map(|id| id[..4].to_owned()),
            found.container_name,
            found.pod_uid.map(|uid| uid.replace(POD, "POD")),
            found.slurm_job.map(|job| job.to_string()),
            found.unit,
        ];
        let present: Vec<String> = parts.into_iter().flatten().collect();
        present.join(" ")
    }

    #[test]
    fn each_runtimes_path_is_understood() {
        for (text, expected) in [
            ("0::/system.slice/docker-ID.scope", "docker abab"),
            ("5:cpuset:/docker/ID\n1:name=systemd:/init.scope\n0::/", "docker abab"),
            ("0::/machine.slice/libpod-ID.scope/container", "podman abab"),
            (
                "0::/machine.slice/crio-conmon-ID.scope",
                &format!("crio-conmon-{}.scope", "ab".repeat(32)),
            ),
            (
                "0::/kubepods.slice/kubepods-podPOD_.slice/cri-containerd-ID.scope",
                "containerd abab POD",
            ),
            ("0::/kubepods/burstable/podPOD/ID", "abab POD"),
            ("0::/kubepods-besteffort-podPOD_.slice:cri-containerd:ID", "containerd abab POD"),
            ("0::/lxc.payload.web/system.slice/nginx.service", "lxc web nginx.service"),
            (
                "0::/system.slice/slurmstepd.scope/job_4411/step_0/user/task_0",
                "4411 slurmstepd.scope",
            ),
            (
                "3:devices:/slurm/uid_1000/job_7/step_batch\n1:name=systemd:/system.slice/slurmd.service",
                "7",
            ),
            ("0::/user.slice/user@1000.service/app.slice/app-a\\x2db.scope", "app-a-b.scope"),
            ("0::/job_12", ""),
        ] {
            assert_eq!(workload(text), expected, "{text}");
        }
    }
}
