//! Reports which sources work. The checks are the full list, which `otop doctor` prints. The notes
//! are a few lines in each sample that explain why figures are missing.

use super::Machine;
use crate::sample::Text;
use crate::source::nvml::Nvidia;
use crate::source::{Check, Status};

impl Machine {
    /// Says of each source, probe and device whether it works, and if not, why.
    ///
    /// Some sources start at the first [`sample`](Self::sample), so the list is complete only
    /// after that.
    pub fn checks(&self) -> Vec<Check> {
        let mut checks = match &self.tracer {
            Ok(tracer) => tracer.checks(),
            Err(check) => vec![check.clone()],
        };
        checks.push(self.nvml_check());
        checks.push(self.kfd.check());
        checks.push(self.fdinfo_check());
        if let Some(log) = &self.kernel_log {
            checks.push(log.check());
        }
        checks.push(self.sysfs.check());
        for device in self.sysfs.gpus() {
            checks.push(device.check());
        }
        checks
    }

    fn nvml_check(&self) -> Check {
        match &self.nvidia {
            Some(nvidia) => nvidia.check().clone(),
            None => Check::off("nvml", "switched off by --no-nvml"),
        }
    }

    pub(super) fn nvml_lacks_processes(&self) -> bool {
        self.nvidia.as_ref().is_some_and(Nvidia::lacks_processes)
    }

    /// Whether otop can see the descriptors of every process.
    pub(super) fn fdinfo_check(&self) -> Check {
        if self.clients.some_are_hidden() || self.hides_processes {
            let detail = "other users' processes are hidden: run otop with sudo to see them";
            Check::failed("fdinfo", detail)
        } else if !self.procfs.shows_host_pids() {
            let detail = "processes outside this container are hidden: run it with --pid=host";
            Check::failed("fdinfo", detail)
        } else {
            Check::working("fdinfo", "every process's GPU memory and engine time")
        }
    }

    /// Explains why figures are missing, in at most three lines:
    ///
    /// 1. A failure of eBPF, or else that some processes are hidden.
    /// 2. A failure of NVML.
    /// 3. An fdinfo file that does not answer.
    pub(super) fn notes(&self, now_ns: u64) -> Vec<Text> {
        let mut notes = Vec::new();
        if let Some(failure) = self.tracer_failure().or_else(|| if_failed(&self.fdinfo_check())) {
            notes.push(failure.detail.into());
        }
        if let Some(nvidia) = &self.nvidia
            && let Some(failure) = if_failed(nvidia.check())
        {
            notes.push(failure.detail.into());
        } else if self.nvml_lacks_processes() {
            notes.push("NVML fails to list a GPU's processes, so some may be missing".into());
        }
        if let Some(process) = self.clients.first_stuck(now_ns) {
            let note = format!(
                "the driver does not answer for the fdinfo of pid {}, as when a submission hangs; \
                 what only fdinfo knows is missing meanwhile",
                process.pid
            );
            notes.push(note.into());
        }
        notes
    }

    fn tracer_failure(&self) -> Option<Check> {
        match &self.tracer {
            Ok(tracer) => if_failed(&tracer.first_failure()?),
            Err(check) => if_failed(check),
        }
    }
}

fn if_failed(check: &Check) -> Option<Check> {
    (check.status == Status::Failed).then(|| check.clone())
}
