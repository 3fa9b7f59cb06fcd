//! The running processes that `stat --pid` measures.

use std::path::Path;

use anyhow::{Result, bail};

use crate::model::stat::AttachedProcess;
use crate::sample::{ProcessId, Text};
use crate::source::Procfs;

pub struct Attached {
    procfs: Procfs,
    processes: Vec<(ProcessId, Option<Text>)>,
}

impl Attached {
    pub fn find(procfs: &Path, pids: &[u32]) -> Result<Self> {
        let procfs = Procfs::new(procfs);
        let mut processes = Vec::new();
        for &pid in pids {
            let Some(id) = procfs.pid_meant_by(pid).and_then(|pid| procfs.identify(pid)) else {
                bail!("no process has the pid {pid}: `otop list` shows those that use a GPU");
            };
            if let Some(leader) = procfs.leader_of_thread(id.pid) {
                bail!("{pid} is a thread: name its process, with --pid {leader}");
            }
            processes.push((id, procfs.name(id.pid)));
        }
        Ok(Self { procfs, processes })
    }

    /// Their pids as samples have them, which in a pid namespace may not be as the user gave them.
    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().map(|(id, _)| id.pid).collect()
    }

    pub fn have_ended(&self) -> bool {
        !self.processes.iter().any(|(id, _)| self.procfs.is_alive(*id))
    }

    /// Who they are, and whether each has ended by now.
    pub fn describe(&self) -> Vec<AttachedProcess> {
        let mut described = Vec::new();
        for (id, name) in &self.processes {
            let exited = !self.procfs.is_alive(*id);
            described.push(AttachedProcess { pid: id.pid, name: name.clone(), exited });
        }
        described
    }
}
