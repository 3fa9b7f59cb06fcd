//! otop in a pid namespace of its own that keeps the host's /proc. There, the pid 1 is otop or its
//! shell to system calls, and the ancestor of every stranger to /proc.

use std::process::Command;

use serde_json::Value;

use crate::support::report::number;
use crate::support::*;

/// Runs a line as pid 1, and returns the JSON that it prints.
fn in_namespace(line: &str) -> Result<Value> {
    let output = Command::new("unshare").args(["--pid", "--fork", "sh", "-c", line]).output()?;
    serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))
}

/// 30 % of the first ring.
fn stranger() -> Result<Child> {
    client("stranger", 0, Load::new(Job::new(ms(3)), u64::MAX).pause(us(6_940)))
}

pub fn stat_with_the_hosts_proc() -> Result<()> {
    modprobe("testgpu")?;
    stranger()?;
    let stat = "otop stat --format json -o - -- gpu-load --job 4ms --count 100";
    // The second leaves otop a background job of the shell, which is not the command's either.
    for line in [format!("exec {stat}"), format!("gpu-load --name old --ring 1 & exec {stat}")] {
        let report = in_namespace(&line)?;
        ensure!(
            report["processes"] == 1 && report["jobs"] == 100 && report["complete"] == true,
            "{line}: {report}"
        );
        close("engine time", number(&report["engines"]["gfx"]["busy_ns"]), 400_000_000)?;
    }
    Ok(())
}

pub fn busy_with_the_hosts_proc() -> Result<()> {
    modprobe("testgpu")?;
    stranger()?;
    for flag in ["", "--no-ebpf"] {
        let answer = in_namespace(&format!(
            "gpu-load --ring 1 --job 5ms --pause 5ms & sleep 0.3
             otop busy --format json --interval 2s --exclude-pid $$ {flag}; true"
        ))?;
        let is_near = |figure: &str, percent: f64| {
            let found = answer["devices"][0][figure].as_f64();
            found.is_some_and(|found| (found - percent).abs() <= 2.0)
        };
        ensure!(is_near("others_percent", 30.0) && is_near("mine_percent", 50.0), "{answer}");
    }
    Ok(())
}
