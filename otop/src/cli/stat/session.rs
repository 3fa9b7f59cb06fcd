//! Feeding the stopwatch with samples while the command runs and while baselines are measured.

use std::pin::pin;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Args;
use super::attached::Attached;
use super::log::Log;
use super::reporter::{Reporter, Sighting};
use super::tap::Tap;
use crate::cli::args::{FormatArg, SharedArgs};
use crate::cli::child::{self, CannotRun, Child, Ending, Witness, inherited};
use crate::cli::live::NO_GPU;
use crate::cli::signals::{Received, Signals, restore_default};
use crate::cli::{FAILURE, SUCCESS};
use crate::model::Model;
use crate::model::energy::LONGEST_UPDATE_NS;
use crate::model::stat::{Instant as Milestone, Plan, Stopwatch};
use crate::source::kernels::{self, KernelTracer};
use crate::source::{Procfs, Watch, monotonic_ns};

const DEFAULT_INTERVAL: Duration = Duration::from_millis(100);
/// How often the sensors are read while their next update is awaited.
const SENSOR_POLL: Duration = Duration::from_millis(10);
/// How often otop looks whether a job that it attached to has ended, or has added to its log.
const JOB_POLL: Duration = Duration::from_millis(20);
/// After one of these, otop starts no further run or baseline.
const INTERRUPTIONS: [Signal; 4] = [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP];
/// How long an otop that is being killed waits for a reader that takes no more output.
const PATIENCE_WITH_READER: Duration = Duration::from_secs(2);
const CANNOT_READ_LOG: &str = "cannot read the file of --log";

pub struct Session {
    stopwatch: Stopwatch,
    /// The signal that has asked otop to end.
    pub interrupted_by: Option<Signal>,
    watch: Watch,
    kernels: Option<KernelTracer>,
    signals: Signals,
    reporter: Reporter,
    sightings: Receiver<Sighting>,
}

/// What came of trying to run the command.
pub enum Attempt {
    Ran(Ending),
    Failed(CannotRun),
    /// A signal came before the command had started.
    Interrupted,
}

/// Says whose work counts, and on which devices.
fn plan(shared: &SharedArgs, args: &Args, attached: Option<&Attached>) -> Result<Plan> {
    let mut plan = Plan {
        filter: shared.filter(),
        units: args.given_units(),
        baseline_limit_watts: args.baseline_limit,
        ..Plan::default()
    };
    // Scripts count on finding every device in JSON and CSV, where `used` tells them apart.
    plan.leaves_out_unused =
        matches!(args.format, FormatArg::Table) && plan.filter.devices.is_empty();
    if let Some(attached) = attached {
        plan.mine.pids = attached.pids();
        // As a filter, the pids would hide the job's descendants and its neighbours.
        plan.filter.pids.clear();
        return Ok(plan);
    }
    let procfs = Procfs::new(&shared.options().procfs);
    let Some(own_pid) = procfs.own_pid() else {
        bail!(
            "{} is that of another pid namespace, and would not show the command: \
             enter that namespace too, or mount otop's own",
            procfs.root.display()
        );
    };
    plan.mine.pids = vec![own_pid];
    // A shell that replaces itself with otop leaves it the shell's background jobs.
    plan.strangers.pids = procfs.children(own_pid);
    Ok(plan)
}

impl Session {
    /// Measures `attached`, or else the commands that otop will run.
    pub async fn start(
        shared: &SharedArgs,
        args: &Args,
        attached: Option<&Attached>,
    ) -> Result<Self> {
        let wanted = if attached.is_some() { INTERRUPTIONS.to_vec() } else { child::signals() };
        let signals = Signals::listen(&wanted)?;
        let mut options = shared.options();
        let mut interval = shared.interval.unwrap_or(DEFAULT_INTERVAL);
        let mut kernels = None;
        if args.kernels {
            kernels = Some(KernelTracer::start(Procfs::new(&options.procfs))?);
            interval = interval.min(kernels::LONGEST_INTERVAL);
        }
        let mut plan = plan(shared, args, attached)?;
        plan.interval_ns = interval.as_nanos() as u64;
        options.rapl = true;
        let mut watch = Watch::start(options, interval);

        let mut first = watch.next().await?.context("sampling stopped")?;
        let snapshot = Model::default().update(first.clone());
        if let Some(cause) = crate::text::devices::mismatch(&plan.filter, &snapshot.devices) {
            bail!("{cause}");
        }
        if snapshot.devices.is_empty() {
            first.notes.push(NO_GPU.into());
        }
        let mut stopwatch = Stopwatch::new(plan);
        stopwatch.add(first);

        let (sender, sightings) = channel();
        let reporter = Reporter::new(sender, watch.remote.clone());
        Ok(Self { stopwatch, interrupted_by: None, watch, kernels, signals, reporter, sightings })
    }

    /// Ends the session. A signal then ends otop, which may be stuck writing its report.
    pub fn finish(self) -> Stopwatch {
        for signal in INTERRUPTIONS {
            if !inherited().disregards(signal) {
                restore_default(signal);
            }
        }
        self.stopwatch
    }

    pub async fn measure_baseline(&mut self, length: Option<Duration>) -> Result<()> {
        let Some(length) = length else { return Ok(()) };
        if !self.begin(Milestone::BaselineBegins).await? {
            return Ok(());
        }
        let deadline = Instant::now() + length;
        while self.interrupted_by.is_none()
            && let Ok(step) = timeout_at(deadline, self.step_without_command()).await
        {
            step?;
        }
        if self.interrupted_by.is_some() {
            self.stopwatch.note("a baseline was cut short".into());
        }
        self.end(monotonic_ns(), SUCCESS).await
    }

    pub async fn run_command(&mut self, args: &Args) -> Result<Attempt> {
        let witness = Witness::start();
        let mut command = child::command(&args.command);
        let mut tap = None;
        if let Some(patterns) = args.patterns() {
            let reporter = self.reporter.clone();
            let attached = Tap::attach(&mut command, move |line| reporter.scan(line, &patterns));
            tap = Some(attached.context("cannot read the command's output: try --no-phases")?);
        }
        if tap.as_ref().is_some_and(|tap| tap.skips_a_stream) {
            self.stopwatch.note("output that cannot be written has no phases or units".into());
        }
        if !self.begin(Milestone::RunBegins).await? {
            return Ok(Attempt::Interrupted);
        }
        if let Some(kernels) = &mut self.kernels {
            kernels.prepare(&mut command);
        }
        let mut child = match Child::spawn(command, witness) {
            Ok(child) => child,
            Err(cannot_run) => return Ok(Attempt::Failed(cannot_run)),
        };

        let mut ending = self.wait_for(&mut child, tap.as_ref()).await;
        let ended_ns = monotonic_ns();
        self.watch.remote.sample_now();
        if let Some(tap) = tap
            && self.close(tap, ending).await
            // The command was never told of the error, or was told by a closed pipe.
            && matches!(ending, Ending::Exited(SUCCESS) | Ending::Killed(libc::SIGPIPE))
        {
            ending = Ending::Exited(FAILURE);
        }
        self.take_last_sightings(ended_ns);
        if let Some(kernels) = &mut self.kernels {
            kernels.settle();
        }
        self.end(ended_ns, ending.exit_code()).await?;
        Ok(Attempt::Ran(ending))
    }

    /// Measures a running job until it ends, the time is up, or otop is interrupted.
    pub async fn follow(
        &mut self,
        job: &Attached,
        mut log: Option<Log>,
        args: &Args,
    ) -> Result<()> {
        if !self.begin(Milestone::RunBegins).await? {
            return Ok(());
        }
        if let Some(log) = &mut log {
            log.skip_to_end().context(CANNOT_READ_LOG)?;
        }
        let patterns = args.patterns().unwrap_or_default();
        let deadline = args.duration.map(|length| Instant::now() + length);
        loop {
            let now = Instant::now();
            let is_over = self.interrupted_by.is_some()
                || deadline.is_some_and(|deadline| now >= deadline)
                || job.have_ended();
            // The log is read after that check, so that a job's last lines are in it.
            if let Some(log) = &mut log {
                log.read_new_lines(|line| self.reporter.scan(line, &patterns))
                    .context(CANNOT_READ_LOG)?;
            }
            if is_over {
                break;
            }
            let next_look = now + JOB_POLL;
            let wake_up = deadline.map_or(next_look, |deadline| deadline.min(next_look));
            if let Ok(step) = timeout_at(wake_up, self.step()).await {
                step?;
            }
        }
        let ended_ns = monotonic_ns();
        self.stopwatch.set_attached(job.describe());
        self.take_last_sightings(ended_ns);
        self.end(ended_ns, SUCCESS).await
    }

    /// The last lines may be read after the end, but they were written before it.
    fn take_last_sightings(&mut self, ended_ns: u64) {
        for sighting in self.sightings.try_iter() {
            self.stopwatch.at(sighting.time_ns.min(ended_ns), sighting.milestone);
        }
    }

    /// Passes signals on to the command until it has ended.
    async fn wait_for(&mut self, child: &mut Child, tap: Option<&Tap>) -> Ending {
        loop {
            let received = match self.step().await {
                Ok(Some(received)) => received,
                Ok(None) => {
                    child.tend();
                    continue;
                }
                // The command goes on without samples. The error comes up again after its end.
                Err(_) => self.signals.next().await,
            };
            child.obey(received);
            // The terminal has told the command before the command's stand-in had the new size.
            if received.signal == Signal::WINCH && tap.is_some_and(Tap::resize) {
                child.send(Signal::WINCH);
            }
            if let Some(ending) = child.ending() {
                return ending;
            }
        }
    }

    /// Passes the command's last output on, and returns whether any was lost. A reader that has
    /// stalled holds otop up only until otop is told to end.
    async fn close(&mut self, tap: Tap, ending: Ending) -> bool {
        let mut closing = pin!(tap.close());
        let mut is_being_killed =
            self.interrupted_by.is_some() && !matches!(ending, Ending::Exited(SUCCESS));
        while !is_being_killed {
            tokio::select! {
                has_lost_output = &mut closing => return has_lost_output,
                received = self.signals.next() => {
                    child::stop_if_asked(received.signal);
                    is_being_killed = self.note_interruption(received.signal);
                }
            }
        }
        timeout(PATIENCE_WITH_READER, closing).await.unwrap_or(true)
    }

    /// Begins a run or a baseline with a fresh sample, so that nothing from before counts. Returns
    /// false, and begins nothing, if otop has been interrupted.
    async fn begin(&mut self, milestone: Milestone) -> Result<bool> {
        let asked_ns = monotonic_ns();
        self.watch.remote.sample_now();
        while self.interrupted_by.is_none() && self.stopwatch.sampled_ns() < asked_ns {
            self.step_without_command().await?;
        }
        if self.interrupted_by.is_some() {
            return Ok(false);
        }
        self.stopwatch.begin(monotonic_ns(), milestone);
        Ok(true)
    }

    /// Ends a run or a baseline. Sensors lag, so this samples on until they have caught up.
    async fn end(&mut self, end_ns: u64, exit_code: i32) -> Result<()> {
        self.stopwatch.at(end_ns, Milestone::End { exit_code });
        let give_up_ns = end_ns + 2 * LONGEST_UPDATE_NS;
        while !self.stopwatch.reaches(end_ns) && self.stopwatch.sampled_ns() < give_up_ns {
            self.watch.remote.sample_now();
            self.step_without_command().await?;
            if !self.stopwatch.reaches(end_ns) {
                sleep(SENSOR_POLL).await;
            }
        }
        Ok(())
    }

    /// Returns whether the signal asks otop to end.
    fn note_interruption(&mut self, signal: Signal) -> bool {
        let is_interruption = INTERRUPTIONS.contains(&signal) && !inherited().disregards(signal);
        if is_interruption {
            self.interrupted_by = Some(signal);
        }
        is_interruption
    }

    async fn step_without_command(&mut self) -> Result<()> {
        if let Some(received) = self.step().await? {
            child::stop_if_asked(received.signal);
        }
        Ok(())
    }

    /// Waits for a sample, which goes to the stopwatch, or for a signal, which is returned.
    async fn step(&mut self) -> Result<Option<Received>> {
        let next = tokio::select! {
            next = self.watch.next() => next,
            received = self.signals.next() => {
                self.note_interruption(received.signal);
                return Ok(Some(received));
            }
        };
        let sample = next?.context("sampling stopped")?;
        self.reporter.note_sample();
        let mut has_later_phase = false;
        for Sighting { time_ns, milestone } in self.sightings.try_iter() {
            if matches!(milestone, Milestone::Phase(_)) && time_ns > sample.monotonic_ns {
                has_later_phase = true;
            }
            self.stopwatch.at(time_ns, milestone);
        }
        // Such a phase began while this sample was on its way, and has not asked for its own.
        if has_later_phase {
            self.watch.remote.sample_now();
        }
        match &mut self.kernels {
            Some(kernels) => {
                kernels.add(sample);
                while let Some(sample) = kernels.next_sample() {
                    self.stopwatch.add(sample);
                }
            }
            None => self.stopwatch.add(sample),
        }
        Ok(None)
    }
}
