//! What the tracer does at each tick, and between ticks.

use std::io;

use otop_common::maps::{FileKey, FileUse};

use super::Tracer;
use super::checks::failure;
use crate::sample::{Coverage, Event, EventKind};
use crate::source::Check;
use crate::source::ebpf::api::{ApiInterval, ThreadTotals};
use crate::source::ebpf::catalogue::Part;
use crate::source::ebpf::cleanup::Cleanup;
use crate::source::ebpf::closed::{self, Closures};
use crate::source::ebpf::observations::Observations;
use crate::source::ebpf::roster::Roster;
use crate::source::ebpf::schedulers::Scheduler;
use crate::source::ebpf::{programs, text};
use crate::source::process::Procfs;

/// Even with a full buffer on top, this many events fit into one block of a recording.
const EVENTS_PER_SAMPLE: usize = 100_000;

impl Tracer {
    /// Whether [`collect_events`](Self::collect_events) has work to do between ticks.
    pub fn needs_tending(&self) -> bool {
        self.is_tracing() || matches!(self.api, Some(Ok(_)))
    }

    /// Makes room in the kernel's buffer of events, and looks for new users of CUDA and HIP.
    /// Returns whether so many events are waiting that a sample is due.
    pub fn collect_events(&mut self, procfs: &Procfs) -> bool {
        if self.api.is_some() {
            self.find_libraries(&self.maps.files_so_far(), procfs);
        }
        match &mut self.events {
            Some(events) => events.collect(EVENTS_PER_SAMPLE) >= EVENTS_PER_SAMPLE,
            None => false,
        }
    }

    /// Returns what the probes have seen since the previous call.
    pub fn read(&mut self, procfs: &Procfs) -> Result<Observations, Check> {
        self.types.release();
        let observations = self
            .read_maps(procfs)
            .map_err(|error| failure(format!("cannot read eBPF's maps: {error}")))?;
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        Ok(observations)
    }

    fn read_maps(&mut self, procfs: &Procfs) -> io::Result<Observations> {
        let closures = self.read_closures()?;
        // The skipped runs are counted before the maps are read, so that the maps already count
        // the rescue of each.
        let skipped = self.probes.skipped(&self.ebpf);
        let threads = match &self.api {
            Some(Ok(api)) => api.read_threads()?,
            _ => ThreadTotals::default(),
        };
        let contents = self.maps.read(|fence| programs::sweep_job(&mut self.ebpf, fence))?;
        self.find_libraries(&contents.files, procfs);
        if self.probes.works(Part::Scheduler) {
            self.maps.set_last_read(contents.now_ns)?;
        }
        let loss = self.losses.advance(&skipped, contents.mishaps);

        let mut roster = Roster::new(&contents, procfs.shows_host_pids());
        let may_have_missed_exits = loss.may_include_exits || !self.probes.works(Part::Core);
        roster.find_unseen_exits(procfs, may_have_missed_exits);
        let changes = self.usage_deltas.advance(&contents);
        let cleanup = Cleanup {
            contents: &contents,
            roster: &roster,
            changes: &changes,
            awaited: &closures.awaited,
        };
        cleanup.run(&self.maps, &mut self.usage_deltas);

        let api = self.read_api(&threads, &roster, procfs);
        let xids = self.read_xids()?;
        let mut observations = Observations::new(&contents, &roster, changes);
        if self.is_tracing()
            && let Some(events) = &mut self.events
        {
            let (timeline, timeouts) = events.timeline(&contents, &roster, procfs);
            observations.timeline = timeline;
            observations.events = timeouts;
        }
        observations.events.extend(xids);
        for client in &closures.reported {
            let process = roster.id_of(&client.process);
            observations.closed_clients.push((process, closed::last_fdinfo(client)));
        }
        observations.cycles_a_second = self.closed_clients.cycles_a_second.clone();
        observations.api = api.readings;
        observations.lost_events = loss.events;
        observations.processes = roster.into_user_processes();
        observations.coverage = Coverage { api: api.is_complete, ..self.advance_coverage() };
        Ok(observations)
    }

    fn read_closures(&mut self) -> io::Result<Closures> {
        if self.probes.works(Part::I915Totals) || self.probes.works(Part::XeTotals) {
            self.closed_clients.read()
        } else {
            Ok(Closures::default())
        }
    }

    /// Probes the libraries of each process that has opened a compute driver. CUDA opens its
    /// driver well before its first launch, which leaves time for that.
    fn find_libraries(&mut self, files: &[(FileKey, FileUse)], procfs: &Procfs) {
        let Some(Ok(api)) = &mut self.api else { return };
        for (key, used) in files {
            let is_compute_driver = matches!(used.kind, FileUse::NVIDIA | FileUse::KFD);
            if is_compute_driver
                && used.calls[FileUse::OPENS] > 0
                && let Some(process) = self.maps.processes.get(&key.process)
            {
                api.search(&mut self.ebpf, procfs, process.visible_pid);
            }
        }
    }

    fn read_api(
        &mut self,
        threads: &ThreadTotals,
        roster: &Roster,
        procfs: &Procfs,
    ) -> ApiInterval {
        let Some(Ok(api)) = &mut self.api else { return ApiInterval::default() };
        let sees_opens = self.probes.works(Part::Nvidia) || self.probes.works(Part::Kfd);
        if !sees_opens {
            api.poll(&mut self.ebpf, procfs);
        }
        api.advance(threads, roster, procfs)
    }

    fn read_xids(&self) -> io::Result<Vec<Event>> {
        let mut events = Vec::new();
        if self.probes.works(Part::Xids) {
            for (_, xid) in self.maps.xids.drain()? {
                let kind = EventKind::xid(Some(xid.code));
                events.push(Event { device: text(&xid.device), kind });
            }
        }
        Ok(events)
    }

    /// Returns what was watched during the interval that has just ended, and starts the next.
    fn advance_coverage(&mut self) -> Coverage {
        let current = self.current_coverage();
        let mut ended = std::mem::replace(&mut self.coverage, current);
        // A second scheduler that has appeared was there for a part of that interval.
        ended.only_amdgpu |= current.only_amdgpu;
        ended.without_amdgpu |= current.without_amdgpu;
        ended
    }

    fn current_coverage(&self) -> Coverage {
        let mut coverage = Coverage {
            scheduler: self.probes.works(Part::Scheduler),
            marks: self.probes.works(Part::Amdgpu),
            calls: self.probes.works(Part::Drm),
            requests: self.probes.works(Part::I915),
            nvidia_calls: self.probes.works(Part::Nvidia),
            xids: self.probes.works(Part::Xids),
            jobs: self.is_tracing(),
            ..Coverage::default()
        };
        if coverage.scheduler {
            // The probes reach one scheduler. If the other is loaded too, its GPUs go unwatched.
            match self.probes.scheduler {
                Scheduler::Dkms => coverage.only_amdgpu = Scheduler::InTree.is_loaded(),
                Scheduler::InTree => coverage.without_amdgpu = Scheduler::Dkms.is_loaded(),
            }
        }
        coverage
    }
}
