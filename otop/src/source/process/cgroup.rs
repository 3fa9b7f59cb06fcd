//! What `/proc/PID/cgroup` says of a process's container, pod, job or unit.

use crate::sample::Identity;

const CONTAINER_ID_LENGTH: usize = 64;
/// How each runtime starts the name of a container's cgroup, or names its parent.
const RUNTIMES: [(&str, &str); 5] = [
    ("docker", "docker"),
    ("cri-containerd", "containerd"),
    ("nerdctl", "containerd"),
    ("crio", "cri-o"),
    ("libpod", "podman"),
];

pub fn parse(text: &str) -> Identity {
    let paths = text.lines().filter_map(|line| line.trim().splitn(3, ':').nth(2));
    // With cgroup v1, only some of a process's many paths tell of its workload.
    let weight = |identity: &Identity| {
        let has_workload = identity.container_id.is_some() || identity.container_name.is_some();
        (has_workload || identity.slurm_job.is_some(), identity.unit.is_some())
    };
    paths.map(from_path).max_by_key(weight).unwrap_or_default()
}

fn from_path(path: &str) -> Identity {
    let mut identity = Identity { cgroup: Some(path.to_owned()), ..Identity::default() };
    let mut parent = "";
    for part in path.split('/') {
        if let Some((prefix, id)) = container(part) {
            let is_its =
                |(start, _): &&(&str, &str)| prefix.contains(start) || parent.starts_with(start);
            identity.container_runtime =
                RUNTIMES.iter().find(is_its).map(|(_, name)| (*name).to_owned());
            identity.container_id = Some(id.to_owned());
        } else if let Some(name) = part.strip_prefix("lxc.payload.") {
            identity.container_runtime = Some("lxc".to_owned());
            identity.container_name = Some(name.to_owned());
        } else if part.ends_with(".service") || part.ends_with(".scope") {
            identity.unit = Some(part.replace("\\x2d", "-"));
        }
        if path.contains("kubepods") {
            identity.pod_uid = pod(part).or(identity.pod_uid);
        }
        if path.contains("slurm") {
            identity.slurm_job =
                part.strip_prefix("job_").and_then(|id| id.parse().ok()).or(identity.slurm_job);
        }
        parent = part;
    }
    identity
}

/// Splits `docker-ID.scope`, `...:cri-containerd:ID` or a bare `ID`.
fn container(part: &str) -> Option<(&str, &str)> {
    let name = part.strip_suffix(".scope").unwrap_or(part);
    let (prefix, id) = name.rsplit_once(['-', ':']).unwrap_or(("", name));
    let is_id = id.len() == CONTAINER_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    // conmon watches a container from outside.
    (is_id && !prefix.ends_with("conmon")).then_some((prefix, id))
}

/// Finds `podUID`, in which systemd has underscores for dashes.
fn pod(part: &str) -> Option<String> {
    let uid = part.split('.').next()?.rsplit_once("pod")?.1.replace('_', "-");
    (uid.len() >= 32 && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
        .then_some(uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "0c4e1a52-7d3b-4f60-9a11-5be2d7c8f903";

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
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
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
