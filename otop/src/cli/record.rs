//! `otop record`.

use std::ffi::OsString;
use std::io::{IsTerminal, Write, stderr};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::playback::triggers::Triggers;
use crate::record::{Destination, Recorder, Written};
use crate::sample::{Mark, Sample, Text};
use crate::source::{COLLECT_EVERY, Machine};
use crate::text;
use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{Receiver, channel};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use crate::cli::args::{Shared, duration, size_between, user};
use crate::cli::sudo_user::{self, sudo_user};
use crate::cli::{mark, say};

/// A block is what a crash can cost.
const LONGEST_BLOCK: Duration = Duration::from_secs(1);
/// How many blocks may wait for a slow disk.
const BACKLOG: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; with --max-size, a folder
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Stop after this long
    #[arg(long, value_parser = duration)]
    duration: Option<Duration>,
    /// Hold this much in memory, and write it only on SIGUSR1, a mark, a GPU
    /// timeout or Xid, a trigger below, or at the end
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    keep: Option<Duration>,
    /// With --keep: write when a job waits for longer than this
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "keep")]
    on_wait: Option<Duration>,
    /// With --keep: write when a job runs for longer than this
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "keep")]
    on_run: Option<Duration>,
    /// Keep the newest part, of this size, in a folder: 500M, 2G
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| size_between(text, 64 << 10, u64::MAX))]
    max_size: Option<u64>,
    /// The kernel's buffer for events, from 4K to 16M
    #[arg(long, value_name = "SIZE", default_value = "4M", value_parser = |text: &str| size_between(text, 4096, 16 << 20))]
    buffer: u64,
    /// Take marks from these users too
    #[arg(long, value_name = "USER", value_delimiter = ',', value_parser = user)]
    marks_from: Vec<u32>,
    /// Record while this command runs
    #[arg(last = true)]
    command: Vec<OsString>,
}

struct Session {
    machine: Machine,
    triggers: Option<Triggers>,
    marks: Receiver<Mark>,
    /// Came after the latest sample's end.
    late_marks: Vec<Mark>,
    disk: SyncSender<(Sample, bool)>,
    said: Vec<Text>,
}

/// Returns the exit code.
pub async fn run(shared: &Shared, args: &Args) -> Result<i32> {
    let path = args.output.display();
    // Before anything slow, so that an early signal still closes the file.
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::user_defined1(),
    ];
    let [interrupt, terminate, hang_up, save] = kinds.map(signal);
    let (mut interrupt, mut terminate, mut hang_up, mut save) =
        (interrupt?, terminate?, hang_up?, save?);
    // A limit on the file's size is then an error like a full disk.
    let _too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;

    let (disk, writer) = start_writer(args).with_context(|| format!("cannot create {path}"))?;
    let mut session = Session::start(shared, args, disk);
    session.tick(None);
    let mut child = match spawn(&args.command) {
        Ok(child) => child,
        Err((message, status)) => {
            say(&message);
            session.tick(None);
            drop(session);
            return finish(writer, args).map(|()| status);
        }
    };

    let period = shared.interval().min(LONGEST_BLOCK);
    let [mut ticks, mut collections] =
        [period, COLLECT_EVERY].map(|every| interval_at(Instant::now() + every, every));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    collections.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut deadline = std::pin::pin!(sleep(args.duration.unwrap_or(Duration::MAX)));
    let mut writing = true;
    while writing {
        writing = tokio::select! {
            biased;
            () = &mut deadline => false,
            _ = ticks.tick() => session.tick(None),
            _ = collections.tick() => !session.machine.collect_events() || session.tick(None),
            _ = save.recv() => session.tick(Some("SIGUSR1")),
            Some(_) = async { Some(child.as_mut()?.wait().await) } => false,
            // The terminal sends this one to the command as well, which decides.
            _ = interrupt.recv() => child.is_some(),
            _ = terminate.recv() => pass_on(child.as_ref(), Signal::TERM),
            _ = hang_up.recv() => pass_on(child.as_ref(), Signal::HUP),
        };
    }
    session.tick(None);
    drop(session);
    let written = finish(writer, args);
    let Some(child) = &mut child else { return written.map(|()| 0) };
    // The command goes on whatever became of the recording.
    let failed = written.inspect_err(|error| say(&format!("{error:#}"))).is_err();
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            _ = terminate.recv() => { pass_on(Some(child), Signal::TERM); }
        }
    };
    let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
    Ok(if code == 0 { failed.into() } else { code })
}

/// Returns whether there is a command to go on recording.
fn pass_on(child: Option<&Child>, signal: Signal) -> bool {
    let pid = child.and_then(Child::id).and_then(|id| Pid::from_raw(id as i32));
    pid.is_some_and(|pid| kill_process(pid, signal).is_ok())
}

/// An error has a shell's exit code with it.
fn spawn(words: &[OsString]) -> Result<Option<Child>, (String, i32)> {
    let start = || Command::from(sudo_user::command(words)).spawn();
    (!words.is_empty())
        .then(start)
        .transpose()
        .map_err(|error| sudo_user::cannot_run(words, &error))
}

type Writer = JoinHandle<(Written, std::io::Result<()>)>;

/// The disk has a thread of its own, so that the kernel's buffer is emptied meanwhile.
fn start_writer(args: &Args) -> Result<(SyncSender<(Sample, bool)>, Writer)> {
    let (path, replace, max_bytes, keep) =
        (args.output.clone(), args.force, args.max_size, args.keep);
    let mut recorder =
        Recorder::create(Destination { path, owner: sudo_user(), replace, max_bytes, keep })?;
    let shows_progress = args.command.is_empty() && stderr().is_terminal();
    let progress =
        move |line: &str| _ = shows_progress && write!(stderr(), "\r\x1b[K{line}").is_ok();
    let (sender, samples) = sync_channel(BACKLOG);
    let writer = std::thread::spawn(move || {
        let result = samples.into_iter().try_for_each(|(sample, save)| {
            let added = recorder.add(sample, save);
            progress(&format!("recording, Ctrl-C stops: {}\r", summary(recorder.written)));
            added
        });
        let result = result.and_then(|()| recorder.close());
        progress("");
        (recorder.written, result)
    });
    Ok((sender, writer))
}

fn summary(written: Written) -> String {
    let Written { bytes, duration_ns, jobs, lost_events } = written;
    format!(
        "{}, {jobs} jobs, {lost_events} events lost, {}",
        text::duration(duration_ns),
        text::bytes(bytes)
    )
}

fn finish(writer: Writer, args: &Args) -> Result<()> {
    let (written, result) = writer.join().map_err(|_| anyhow!("the writer stopped"))?;
    let path = args.output.display();
    say(&format!("wrote {path}: {}", summary(written)));
    if written.lost_events > 0 {
        say("if the buffer ran full, a larger --buffer loses fewer events");
    }
    result.with_context(|| format!("cannot write more to {path}, which holds all up to here"))
}

impl Session {
    fn start(shared: &Shared, args: &Args, disk: SyncSender<(Sample, bool)>) -> Self {
        let (sender, marks) = channel(256);
        let own = [
            Some(0),
            Some(rustix::process::geteuid().as_raw()),
            sudo_user().map(|sudo_user| sudo_user.uid),
        ];
        if let Err(error) =
            mark::listen(own.into_iter().flatten().chain(args.marks_from.clone()).collect(), sender)
        {
            say(&format!("this recording takes no marks: {error}"));
        }
        let mut options = shared.options();
        options.event_buffer_bytes = Some(args.buffer as u32);
        let triggers = args.keep.map(|_| Triggers { wait: args.on_wait, run: args.on_run });
        Self {
            machine: Machine::open(&options),
            triggers,
            marks,
            late_marks: Vec::new(),
            disk,
            said: Vec::new(),
        }
    }

    /// Ends a block. Returns whether the disk still takes them.
    fn tick(&mut self, reason_to_save: Option<&str>) -> bool {
        let mut sample = self.machine.sample();
        // A recording's engine time is worked out from its jobs.
        sample.rings.clear();
        self.late_marks.extend(std::iter::from_fn(|| self.marks.try_recv().ok()));
        let is_due = |mark: &mut Mark| {
            mark.monotonic_ns < sample.monotonic_ns
                && sample.timeline.start_ns < sample.monotonic_ns
        };
        sample.timeline.marks = self.late_marks.extract_if(.., is_due).collect();

        let notes = if sample.devices.is_empty() && sample.clients.is_empty() {
            vec![crate::cli::live::NO_GPU.into()]
        } else {
            sample.notes.clone()
        };
        notes.iter().filter(|note| !self.said.contains(note)).for_each(|note| say(note));
        self.said = notes;
        let reason = self.triggers.and_then(|triggers| {
            reason_to_save.map(String::from).or_else(|| triggers.reason(&sample))
        });
        reason.iter().for_each(|reason| say(&format!("saving: {reason}")));
        self.disk.send((sample, reason.is_some())).is_ok()
    }
}
