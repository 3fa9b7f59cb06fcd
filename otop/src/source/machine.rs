//! The live machine: every source, read once a tick.

use std::path::PathBuf;
use std::time::SystemTime;

use super::clients::{Clients, Context};
use super::discovery::Polling;
use super::ebpf::{Trace, Tracer};
use super::procfs::Procfs;
use super::sysfs::Sysfs;
use super::{Check, Status, monotonic_ns};
use crate::sample::{Sample, Text};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    pub procfs: PathBuf,
    pub sysfs: PathBuf,
    pub ebpf: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { procfs: "/proc".into(), sysfs: "/sys".into(), ebpf: true }
    }
}

pub struct Machine {
    procfs: Procfs,
    sysfs: Sysfs,
    tracer: Result<Tracer, Check>,
    clients: Clients,
    polling: Polling,
}

impl Machine {
    /// Starts whichever sources work here; [`checks`](Self::checks) tells of the rest.
    pub fn open(options: &Options) -> Self {
        let procfs = Procfs::new(&options.procfs);
        let tracer = if !options.ebpf {
            Err(Check::off("ebpf", "switched off by --no-ebpf"))
        } else if !procfs.is_live {
            Err(Check::off("ebpf", "--procfs names a copy, and not this kernel's processes"))
        } else {
            Tracer::start(&procfs)
        };
        Self {
            procfs,
            sysfs: Sysfs::new(&options.sysfs),
            tracer,
            clients: Clients::default(),
            polling: Polling::default(),
        }
    }

    pub fn checks(&self) -> Vec<Check> {
        match &self.tracer {
            Ok(tracer) => tracer.checks(),
            Err(check) => vec![check.clone()],
        }
    }

    pub fn sample(&mut self) -> Sample {
        let trace = self.read_trace();
        let now_ns = trace.now_ns;
        let mut sample = Sample::empty(SystemTime::now(), now_ns);

        self.sysfs.refresh();
        let used = trace.rings.iter().map(|ring| &ring.device);
        for device in used.chain(trace.calls.iter().map(|calls| &calls.device)) {
            self.sysfs.saw_activity(device, now_ns);
        }
        sample.devices = self.sysfs.read(now_ns);

        if trace.finds_clients {
            self.polling = Polling::default();
        } else {
            for visit in self.polling.choose(&self.procfs.pids(), !self.procfs.is_live) {
                self.clients.visit(&self.procfs, visit.pid, visit.newborn);
            }
        }
        trace.processes.into_iter().for_each(|process| self.clients.update_traced(process));
        trace.files.iter().for_each(|activity| self.clients.note_activity(activity));
        let watched = trace.coverage.calls;
        let context = Context { procfs: &self.procfs, sysfs: &self.sysfs, watched };
        for device in self.clients.read(context, &mut sample) {
            self.sysfs.saw_activity(&device, now_ns);
        }

        sample.rings = trace.rings;
        sample.calls = trace.calls;
        sample.lost_events = trace.lost_events;
        sample.coverage = trace.coverage;
        sample.coverage.all_processes = !self.clients.some_hidden;
        sample.notes = self.notes();
        sample
    }

    fn read_trace(&mut self) -> Trace {
        if let Ok(tracer) = &mut self.tracer {
            match tracer.read(&self.procfs) {
                Ok(trace) => return trace,
                Err(check) => self.tracer = Err(check),
            }
        }
        Trace { now_ns: monotonic_ns(), ..Trace::default() }
    }

    fn notes(&self) -> Vec<Text> {
        let failure = match &self.tracer {
            Ok(tracer) => tracer.first_failure(),
            Err(check) => Some(check).filter(|check| check.status == Status::Failed),
        };
        match failure {
            Some(check) => vec![check.detail.as_str().into()],
            None if self.clients.some_hidden => {
                vec!["other users' processes are hidden: run otop with sudo to see them".into()]
            }
            None => Vec::new(),
        }
    }
}
