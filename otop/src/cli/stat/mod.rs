//! `otop stat`: GPU time, memory and energy of one command.

mod args;
mod tap;

use std::io::{Write, stderr, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::Mine;
use crate::model::energy::LONGEST_UPDATE_NS;
use crate::model::stat::{Instant, Plan, Stopwatch};
use crate::sample::Sample;
use crate::source::{Remote, monotonic_ns, watch_steered};
use anyhow::{Context, Result, bail};
pub use args::Args;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use tap::Tap;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::cli::args::Shared;
use crate::cli::{live, say, sudo_user};

const INTERVAL: Duration = Duration::from_millis(100);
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

type Timed = (u64, Instant);

struct Session {
    stopwatch: Stopwatch,
    samples: Receiver<Sample>,
    remote: Remote,
    /// A sample has been asked for and has not come, so a flood of phases asks for no more.
    has_asked: Arc<AtomicBool>,
    instants: (UnboundedSender<Timed>, UnboundedReceiver<Timed>),
    signals: Vec<(Signal, unix::Signal)>,
    is_interrupted: bool,
}

/// Returns the exit code.
pub async fn run(shared: &Shared, args: &Args) -> Result<i32> {
    // Orphans stay its descendants.
    set_child_subreaper(Some(getpid()))?;
    let mut session = Session::start(shared, args).await?;
    let mut out: Box<dyn Write> = match &args.output {
        None => Box::new(stderr()),
        Some(path) if path.as_os_str() == "-" => Box::new(stdout()),
        Some(path) => Box::new(
            crate::record::create(path, sudo_user::sudo_user(), args.force)
                .with_context(|| format!("cannot create {}", path.display()))?,
        ),
    };

    session.baseline(args.baseline).await?;
    let mut status = 128 + Signal::INT.as_raw();
    for _ in 0..args.repeat {
        if session.is_interrupted {
            break;
        }
        status = match session.run(args).await? {
            Ok(status) => status,
            Err((message, status)) => {
                say(&message);
                return Ok(status);
            }
        };
        if status != 0 {
            break;
        }
    }
    session.baseline(args.baseline).await?;

    if args.units.is_some() && !session.stopwatch.has_units() {
        session.stopwatch.note("the pattern of --units found no number in the output".into());
    }
    let command = args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let Some(report) = session.stopwatch.finish(command) else { return Ok(status) };
    let mut text = Vec::new();
    crate::export::stat::write(&mut text, &report, args.format.into())?;
    let written = out.write_all(&text).and_then(|()| out.flush());
    sudo_user::share_an_interrupt(status);
    match written {
        Err(error) if status == 0 => Err(error).context("cannot write the report"),
        _ => Ok(status),
    }
}

impl Session {
    async fn start(shared: &Shared, args: &Args) -> Result<Self> {
        let listen =
            |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        let signals = SIGNALS.into_iter().map(listen).collect::<Result<_>>()?;
        let (mut options, mut plan, interval) =
            (shared.options(), Plan::default(), shared.interval.unwrap_or(INTERVAL));
        options.rapl = true;
        (plan.mine, plan.filter, plan.interval_ns) =
            (Mine::this_process(), shared.filter(), interval.as_nanos() as u64);
        (plan.units, plan.baseline_limit_watts) = (args.given_units(), args.baseline_limit);
        let (mut samples, remote) = watch_steered(options, interval);

        let mut first = samples.recv().await.context("sampling stopped")?;
        let snapshot = crate::model::Model::default().update(first.clone());
        if let Some(wanted) = plan.filter.missing_device(&snapshot) {
            bail!("no device matches --device {wanted}: `otop list` shows them");
        }
        first.notes.extend(snapshot.devices.is_empty().then(|| live::NO_GPU.into()));
        let mut stopwatch = Stopwatch::new(plan);
        stopwatch.add(first);
        Ok(Self {
            stopwatch,
            samples,
            remote,
            has_asked: Arc::default(),
            instants: unbounded_channel(),
            signals,
            is_interrupted: false,
        })
    }

    /// Takes in one sample, or returns a signal.
    async fn step(&mut self) -> Result<Option<Signal>> {
        let signals = std::future::poll_fn(|context| {
            let came = self.signals.iter_mut().find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            came.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        tokio::select! {
            signal = signals => {
                self.is_interrupted |= [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP].contains(&signal);
                Ok(Some(signal))
            }
            sample = self.samples.recv() => {
                let sample = sample.context("sampling stopped")?;
                self.has_asked.store(false, Ordering::SeqCst);
                if self.take_instants() > sample.monotonic_ns {
                    self.remote.sample_now();
                }
                self.stopwatch.add(sample);
                Ok(None)
            }
        }
    }

    /// Returns the time of the last phase among them.
    fn take_instants(&mut self) -> u64 {
        let mut latest_ns = 0;
        while let Ok((ns, instant)) = self.instants.1.try_recv() {
            latest_ns = latest_ns.max(if matches!(instant, Instant::Phase(_)) { ns } else { 0 });
            self.stopwatch.at(ns, instant);
        }
        latest_ns
    }

    /// Begins with a fresh sample, so that nothing from before counts.
    async fn begin(&mut self, instant: Instant) -> Result<()> {
        let asked_ns = monotonic_ns();
        self.remote.sample_now();
        while self.stopwatch.sampled_ns() < asked_ns {
            self.step().await?;
        }
        self.stopwatch.begin(monotonic_ns(), instant);
        Ok(())
    }

    /// Waits for the sensors' next update too.
    async fn end(&mut self, ns: u64, exit_code: i32) -> Result<()> {
        self.stopwatch.at(ns, Instant::End { exit_code });
        while !self.stopwatch.reaches(ns)
            && self.stopwatch.sampled_ns() < ns + 2 * LONGEST_UPDATE_NS
        {
            self.remote.sample_now();
            self.step().await?;
            if !self.stopwatch.reaches(ns) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(())
    }

    async fn baseline(&mut self, length: Option<Duration>) -> Result<()> {
        let Some(length) = length.filter(|_| !self.is_interrupted) else { return Ok(()) };
        self.begin(Instant::BaselineBegins).await?;
        let end = tokio::time::Instant::now() + length;
        while !self.is_interrupted
            && let Ok(step) = tokio::time::timeout_at(end, self.step()).await
        {
            step?;
        }
        if self.is_interrupted {
            self.stopwatch.note("a baseline was cut short".into());
        }
        self.end(monotonic_ns(), 0).await
    }

    /// Returns the command's exit code, or why it did not start.
    async fn run(&mut self, args: &Args) -> Result<Result<i32, (String, i32)>> {
        let mut command = sudo_user::command(&args.command);
        let (instants, remote, has_asked) =
            (self.instants.0.clone(), self.remote.clone(), self.has_asked.clone());
        let on_line = |patterns: args::Patterns| {
            move |line: &str| {
                for instant in patterns.find(line) {
                    let is_phase = matches!(instant, Instant::Phase(_));
                    let _ = instants.send((monotonic_ns(), instant));
                    if is_phase && !has_asked.swap(true, Ordering::SeqCst) {
                        remote.sample_now();
                    }
                }
            }
        };
        let tap = args.patterns().map(on_line).map(|on_line| Tap::new(&mut command, on_line));
        let tap = tap.transpose().context("cannot read the command's output: try --no-phases")?;
        self.begin(Instant::RunBegins).await?;
        let child = match command.spawn() {
            Ok(child) => Pid::from_child(&child),
            Err(error) => return Ok(Err(sudo_user::cannot_run(&args.command, &error))),
        };
        drop(command);

        let status = loop {
            match self.step().await? {
                Some(Signal::CHILD) => {
                    let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
                    if let Some((_, status)) = ended.filter(|(pid, _)| *pid == child).last() {
                        break status
                            .exit_status()
                            .or(status.terminating_signal().map(|signal| 128 + signal))
                            .unwrap_or(1);
                    }
                }
                Some(Signal::WINCH) => tap.iter().for_each(Tap::resize),
                // The terminal has sent these to the command as well.
                Some(Signal::INT | Signal::QUIT) if sudo_user::is_in_foreground() => {}
                Some(signal) => _ = kill_process(child, signal),
                None => {}
            }
        };
        let ended_ns = monotonic_ns();
        self.remote.sample_now();
        tap.into_iter().for_each(Tap::close);
        while let Ok((ns, instant)) = self.instants.1.try_recv() {
            self.stopwatch.at(ns.min(ended_ns), instant);
        }
        self.end(ended_ns, status).await?;
        Ok(Ok(status))
    }
}
