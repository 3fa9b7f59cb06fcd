//! Feeding the stopwatch with samples while the command runs and while baselines are measured.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::time::{sleep, timeout_at};

use super::Args;
use super::patterns::Patterns;
use super::tap::Tap;
use crate::Mine;
use crate::cli::SUCCESS;
use crate::cli::args::SharedArgs;
use crate::cli::child::{self, CannotRun, Child};
use crate::cli::live::NO_GPU;
use crate::cli::signals::Signals;
use crate::model::Model;
use crate::model::energy::LONGEST_UPDATE_NS;
use crate::model::stat::{Instant as Milestone, Plan, Stopwatch};
use crate::source::{Remote, Watch, monotonic_ns};

const DEFAULT_INTERVAL: Duration = Duration::from_millis(100);
/// How often the sensors are read while their next update is awaited.
const SENSOR_POLL: Duration = Duration::from_millis(10);
const SIGNALS: [Signal; 8] = [
    Signal::CHILD,
    Signal::WINCH,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::HUP,
    Signal::USR1,
    Signal::USR2,
];

pub struct Session {
    pub stopwatch: Stopwatch,
    /// Whether a signal has asked otop to end.
    pub is_interrupted: bool,
    watch: Watch,
    signals: Signals,
    reporter: Reporter,
    sightings: Receiver<Sighting>,
}

/// A phase or a count of units in the command's output.
struct Sighting {
    time_ns: u64,
    milestone: Milestone,
}

/// The threads that read the command's output tell the session what they find through this.
#[derive(Clone)]
struct Reporter {
    sightings: Sender<Sighting>,
    remote: Remote,
    /// While a sample is on its way, a flood of phases asks for no more.
    awaits_sample: Arc<AtomicBool>,
}

impl Reporter {
    fn scan(&self, line: &str, patterns: &Patterns) {
        if let Some(count) = patterns.units_in(line) {
            self.report(Milestone::Units(count));
        }
        if let Some(name) = patterns.phase_in(line) {
            self.report(Milestone::Phase(name.into()));
            if !self.awaits_sample.swap(true, Ordering::SeqCst) {
                self.remote.sample_now();
            }
        }
    }

    fn report(&self, milestone: Milestone) {
        let _ = self.sightings.send(Sighting { time_ns: monotonic_ns(), milestone });
    }
}

impl Session {
    pub async fn start(shared: &SharedArgs, args: &Args) -> Result<Self> {
        let signals = Signals::listen(&SIGNALS)?;
        let interval = shared.interval.unwrap_or(DEFAULT_INTERVAL);
        let plan = Plan {
            mine: Mine::this_process(),
            filter: shared.filter(),
            interval_ns: interval.as_nanos() as u64,
            units: args.given_units(),
            baseline_limit_watts: args.baseline_limit,
        };
        let mut options = shared.options();
        options.rapl = true;
        let mut watch = Watch::start(options, interval);

        let mut first = watch.next().await?.context("sampling stopped")?;
        let snapshot = Model::default().update(first.clone());
        if let Some(wanted) = plan.filter.missing_device(&snapshot) {
            bail!("no device matches --device {wanted}: `otop list` shows them");
        }
        if snapshot.devices.is_empty() {
            first.notes.push(NO_GPU.into());
        }
        let mut stopwatch = Stopwatch::new(plan);
        stopwatch.add(first);

        let (sender, sightings) = channel();
        let remote = watch.remote.clone();
        let reporter = Reporter { sightings: sender, remote, awaits_sample: Arc::default() };
        Ok(Self { stopwatch, is_interrupted: false, watch, signals, reporter, sightings })
    }

    pub async fn measure_baseline(&mut self, length: Option<Duration>) -> Result<()> {
        let Some(length) = length else { return Ok(()) };
        if self.is_interrupted {
            return Ok(());
        }
        self.begin(Milestone::BaselineBegins).await?;
        let deadline = tokio::time::Instant::now() + length;
        while !self.is_interrupted
            && let Ok(step) = timeout_at(deadline, self.step()).await
        {
            step?;
        }
        if self.is_interrupted {
            self.stopwatch.note("a baseline was cut short".into());
        }
        self.end(monotonic_ns(), SUCCESS).await
    }

    /// Returns the command's exit code, or why it did not start.
    pub async fn run_command(&mut self, args: &Args) -> Result<Result<i32, CannotRun>> {
        let mut command = child::command(&args.command);
        let mut tap = None;
        if let Some(patterns) = args.patterns() {
            let reporter = self.reporter.clone();
            let attached = Tap::attach(&mut command, move |line| reporter.scan(line, &patterns));
            tap = Some(attached.context("cannot read the command's output: try --no-phases")?);
        }
        self.begin(Milestone::RunBegins).await?;
        let child = match Child::spawn(command) {
            Ok(child) => child,
            Err(cannot_run) => return Ok(Err(cannot_run)),
        };

        let exit_code = self.wait_for(child, tap.as_ref()).await?;
        let ended_ns = monotonic_ns();
        self.watch.remote.sample_now();
        if let Some(tap) = tap {
            tap.close();
        }
        // The last lines may be read after the end, but the command wrote them before it.
        for sighting in self.sightings.try_iter() {
            self.stopwatch.at(sighting.time_ns.min(ended_ns), sighting.milestone);
        }
        self.end(ended_ns, exit_code).await?;
        Ok(Ok(exit_code))
    }

    /// Passes signals on to the command, and returns its exit code.
    async fn wait_for(&mut self, mut child: Child, tap: Option<&Tap>) -> Result<i32> {
        loop {
            let Some(signal) = self.step().await? else { continue };
            match signal {
                Signal::CHILD => {
                    if let Some(exit_code) = child.reap() {
                        return Ok(exit_code);
                    }
                }
                Signal::WINCH => {
                    if let Some(tap) = tap {
                        tap.resize();
                    }
                }
                // The terminal has sent these to the command as well.
                Signal::INT | Signal::QUIT if child::is_in_foreground() => {}
                _ => {
                    child.send(signal);
                }
            }
        }
    }

    /// Begins a run or a baseline with a fresh sample, so that nothing from before counts.
    async fn begin(&mut self, milestone: Milestone) -> Result<()> {
        let asked_ns = monotonic_ns();
        self.watch.remote.sample_now();
        while self.stopwatch.sampled_ns() < asked_ns {
            self.step().await?;
        }
        self.stopwatch.begin(monotonic_ns(), milestone);
        Ok(())
    }

    /// Ends a run or a baseline. Sensors lag, so this samples on until they have caught up.
    async fn end(&mut self, end_ns: u64, exit_code: i32) -> Result<()> {
        self.stopwatch.at(end_ns, Milestone::End { exit_code });
        let give_up_ns = end_ns + 2 * LONGEST_UPDATE_NS;
        while !self.stopwatch.reaches(end_ns) && self.stopwatch.sampled_ns() < give_up_ns {
            self.watch.remote.sample_now();
            self.step().await?;
            if !self.stopwatch.reaches(end_ns) {
                sleep(SENSOR_POLL).await;
            }
        }
        Ok(())
    }

    /// Waits for a sample, which goes to the stopwatch, or for a signal, which is returned.
    async fn step(&mut self) -> Result<Option<Signal>> {
        let next = tokio::select! {
            next = self.watch.next() => next,
            signal = self.signals.next() => {
                if matches!(signal, Signal::INT | Signal::QUIT | Signal::TERM | Signal::HUP) {
                    self.is_interrupted = true;
                }
                return Ok(Some(signal));
            }
        };
        let sample = next?.context("sampling stopped")?;
        self.reporter.awaits_sample.store(false, Ordering::SeqCst);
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
        self.stopwatch.add(sample);
        Ok(None)
    }
}
