//! A recording as one row a job: JSON Lines or CSV.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::Serialize;

use super::csv::inert;
use super::write_json;
use crate::drivers::{Driver, Scheduling};
use crate::model::Filter;
use crate::sample::{Job, Outcome, Owner, ProcessId, ProcessReading, Ring, Sample};

/// Says whose a block's jobs are and where they ran, as the model would.
pub struct Names<'a> {
    block: &'a Sample,
    filter: &'a Filter,
    processes: HashMap<ProcessId, &'a ProcessReading>,
    drivers: Vec<(&'static Driver, bool)>,
}

pub struct Who<'a> {
    /// `None` if the owner is not known.
    pub pid: Option<u32>,
    pub name: Option<&'a str>,
    pub owner: &'a Owner,
}

impl<'a> Names<'a> {
    pub fn new(block: &'a Sample, filter: &'a Filter) -> Self {
        let driver = |ring: &Ring| {
            let device = block.devices.iter().find(|device| device.id == ring.device);
            let name =
                device.and_then(|device| device.driver.as_deref().or(device.resembles.as_deref()));
            (
                Driver::named(name),
                filter.wants_device(
                    &ring.device,
                    name,
                    device.and_then(|device| device.sensors.uuid.as_deref()),
                ),
            )
        };
        let processes = block.processes.iter().map(|process| (process.id, process)).collect();
        Self {
            block,
            filter,
            processes,
            drivers: block.timeline.rings.iter().map(driver).collect(),
        }
    }

    pub fn ring(&self, job: &Job) -> (&'a Ring, &'static Driver) {
        (&self.block.timeline.rings[job.ring as usize], self.drivers[job.ring as usize].0)
    }

    /// `None` if the filter leaves it out.
    pub fn of_job(&self, job: &Job) -> Option<Who<'a>> {
        let (driver, wanted) = self.drivers[job.ring as usize];
        self.of_owner(job.owner, driver).filter(|_| wanted)
    }

    pub fn of_owner(&self, owner: u32, driver: &Driver) -> Option<Who<'a>> {
        let owner = &self.block.timeline.owners[owner as usize];
        let id = owner.submitter.account(driver.marks_jobs && self.block.coverage.marks);
        let process = id.and_then(|id| self.processes.get(&id));
        let name = if id == Some(ProcessId::KERNEL) {
            Some("[kernel]")
        } else {
            process.and_then(|process| process.name.as_deref())
        };
        let pid = id.map(|id| id.pid);
        self.filter.wants_process(pid, process.and_then(|process| process.uid)).then_some(Who {
            pid,
            name,
            owner,
        })
    }
}

/// The fields are the columns. New ones go at the end.
#[derive(Default, Serialize)]
struct Row {
    device: String,
    ring: String,
    engine: Option<String>,
    pid: Option<u32>,
    name: Option<String>,
    tid: Option<u32>,
    thread: Option<String>,
    id: String,
    outcome: Outcome,
    queued_ns: Option<u64>,
    ready_ns: Option<u64>,
    run_ns: Option<u64>,
    started_ns: Option<u64>,
    done_ns: Option<u64>,
    busy_ns: Option<u64>,
    /// Ids, with spaces between them.
    dependencies: String,
    /// The part of `busy_ns` that is an estimate.
    guessed_ns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobWriter {
    Json,
    Csv,
}

impl JobWriter {
    /// CSV's first line.
    pub fn header(out: &mut impl Write) -> io::Result<()> {
        super::csv::write_header::<Row>(out)
    }

    /// `with_in_flight`: no later block will have these jobs.
    pub fn write(
        self,
        out: &mut impl Write,
        block: &Sample,
        filter: &Filter,
        with_in_flight: bool,
    ) -> io::Result<()> {
        let names = Names::new(block, filter);
        let text = if self == Self::Csv { inert } else { str::to_owned };
        let jobs = block.timeline.jobs.iter().filter(|job| with_in_flight || job.done_ns.is_some());
        let mut rows = jobs.filter_map(|job| row(job, &names, text));
        if self == Self::Json {
            return rows.try_for_each(|row| write_json(out, &row));
        }
        // Through memory, so that an error of `out` keeps its kind.
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        rows.try_for_each(|row| writer.serialize(row))?;
        out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }
}

fn row(job: &Job, names: &Names, text: fn(&str) -> String) -> Option<Row> {
    let (who, (ring, driver)) = (names.of_job(job)?, names.ring(job));
    // Where firmware schedules, the time on a ring says nothing of when a job executed.
    let in_order = driver.scheduling == Scheduling::InOrder;
    let started_ns = job.started_ns.filter(|_| in_order);
    let busy_ns =
        job.done_ns.zip(started_ns).map(|(done_ns, started_ns)| done_ns.saturating_sub(started_ns));
    Some(Row {
        device: text(&ring.device),
        ring: text(&ring.name),
        engine: in_order.then(|| text(driver.engine_of(&ring.name).unwrap_or(&ring.name))),
        pid: who.pid,
        name: who.name.map(text),
        tid: who.owner.tid,
        thread: who.owner.thread.as_deref().map(text),
        id: job.id.to_string(),
        outcome: job.outcome,
        queued_ns: job.queued_ns,
        ready_ns: job.ready_ns,
        run_ns: job.run_ns,
        started_ns,
        done_ns: job.done_ns,
        busy_ns: busy_ns.or((job.outcome == Outcome::Cancelled).then_some(0)),
        dependencies: Vec::from_iter(job.dependencies.iter().map(ToString::to_string)).join(" "),
        guessed_ns: busy_ns.map(|_| job.guessed_ns),
    })
}
