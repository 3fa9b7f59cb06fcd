//! Finds a process's Slurm job.
//!
//! A job's cgroup is named `job_` and the job's number. Since Slurm 26.05 with cgroup v2, it is by
//! default named after the job's SLUID instead, and the number is only in the environment.

/// A SLUID is written as `s` and this many digits, in Crockford's base 32.
const SLUID_DIGITS: usize = 13;
const BASE_32: &str = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// Returns the number from the name of a job's cgroup, which is in the cgroup `parent`.
pub fn job_number(parent: &str, name: &str) -> Option<u64> {
    // With cgroup v1, each user has a cgroup that holds the jobs.
    if !is_scope(parent) && !parent.starts_with("uid_") {
        return None;
    }
    name.strip_prefix("job_")?.parse().ok()
}

/// Whether `name`, in the cgroup `parent`, is the SLUID of a job.
pub fn is_sluid(parent: &str, name: &str) -> bool {
    let Some(digits) = name.strip_prefix('s') else { return false };
    is_scope(parent)
        && digits.len() == SLUID_DIGITS
        && digits.chars().all(|digit| BASE_32.contains(digit))
}

/// The scope is `slurmstepd.scope`, with the node's name in it if one host runs several nodes.
fn is_scope(name: &str) -> bool {
    name.contains("slurm")
}

/// Finds the number of the job with this SLUID in the bytes of `/proc/PID/environ`.
pub fn number_in_environment(environment: &[u8], sluid: &str) -> Option<u64> {
    // A process that was adopted into a job may have brought another job's environment along.
    let named_sluid = variable(environment, "SLURM_JOB_SLUID=");
    if named_sluid.is_some_and(|named| named != sluid) {
        return None;
    }
    variable(environment, "SLURM_JOB_ID=")?.parse().ok()
}

fn variable<'a>(environment: &'a [u8], prefix: &str) -> Option<&'a str> {
    for entry in environment.split_inclusive(|&byte| byte == 0) {
        if let Some(rest) = entry.strip_prefix(prefix.as_bytes()) {
            // An entry without its NUL was cut short by the limit on a file's size.
            return str::from_utf8(rest.strip_suffix(b"\0")?).ok();
        }
    }
    None
}
