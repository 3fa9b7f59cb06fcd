//! What the command's processes have sent, and the threads that receive it.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::net::sockopt::socket_peercred;

use super::names::Names;
use super::protocol::{self, Device, Message, Work, text_in};
use crate::sample::{ProcessId, Text};
use crate::source::{Procfs, monotonic_ns};

/// Further work is counted as lost while this much waits to be taken.
const MOST_WAITING: usize = 1_500_000;
/// Further processes are turned away while this many are connected.
const MOST_CONNECTIONS: usize = 1_024;
const MOST_DEVICES: u32 = 64;
const READ_BYTES: usize = 256 << 10;
/// A reader passes its work on at least this often, counted in records.
const BATCH: usize = 4_096;
/// CUPTI converts the GPU's times to the CPU's clock, with a small error. A time that is further
/// out than this is from another clock.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;

/// One kernel or copy that has ended.
pub struct Operation {
    /// The key of its [`Tracee`].
    pub tracee: u64,
    pub name: Text,
    pub is_copy: bool,
    pub device: u32,
    pub stream: u32,
    pub queued_ns: Option<u64>,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// A process that has loaded the library.
#[derive(Clone, Default)]
pub struct Tracee {
    pub process: ProcessId,
    pub uid: u32,
    pub name: Option<Text>,
    pub rank: Option<u32>,
    /// The key is CUDA's number for the device.
    pub devices: BTreeMap<u32, Device>,
    pub connected_ns: u64,
    /// Its work from before this time has arrived, as far as its library can tell.
    pub sent_until_ns: u64,
    /// When its connection was closed.
    pub ended_ns: Option<u64>,
    /// Its tracing has stopped although the process runs on, or never began.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Inbox {
    /// Each connection gets the next number as its key.
    pub tracees: BTreeMap<u64, Tracee>,
    pub operations: Vec<Operation>,
    pub lost: u64,
    /// Each says that some work is missing.
    pub notes: Vec<Text>,
    pub connections_ever: u64,
    sockets: BTreeMap<u64, Arc<UnixStream>>,
}

#[derive(Clone, Default)]
pub struct SharedInbox(Arc<Mutex<Inbox>>);

impl Inbox {
    /// Tells the libraries that no one listens any more, so that they stop tracing.
    pub fn hang_up(&mut self) {
        for socket in self.sockets.values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn note(&mut self, note: String) {
        let note = Text::from(note);
        if !self.notes.contains(&note) && self.notes.len() < MOST_CONNECTIONS {
            self.notes.push(note);
        }
    }
}

impl SharedInbox {
    pub fn lock(&self) -> MutexGuard<'_, Inbox> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a thread for each process that is waiting to connect. The listener must not block.
    pub fn accept_waiting(&self, listener: &UnixListener, procfs: &Procfs) {
        // With the lock held, no one finds the listener empty before its connection is listed.
        let mut inbox = self.lock();
        while let Ok((socket, _)) = listener.accept() {
            if self.admit(&mut inbox, socket, procfs).is_none() {
                inbox.note("some processes' kernels are missing, since otop had no room".into());
            }
        }
    }

    fn admit(&self, inbox: &mut Inbox, socket: UnixStream, procfs: &Procfs) -> Option<()> {
        if inbox.sockets.len() >= MOST_CONNECTIONS {
            return None;
        }
        let peer = socket_peercred(&socket).ok()?;
        let own_pid = peer.pid.as_raw_pid().unsigned_abs();
        let pid = procfs.shown_pid(own_pid).unwrap_or(own_pid);
        let process = procfs.identify(pid).unwrap_or(ProcessId { pid, ..ProcessId::default() });
        let connected_ns = monotonic_ns();
        // `sent_until_ns` stays 0, because the socket may already hold all that the process sent.
        let tracee = Tracee { process, uid: peer.uid.as_raw(), connected_ns, ..Tracee::default() };

        let key = inbox.connections_ever;
        let socket = Arc::new(socket);
        let reader = Reader::new(self.clone(), key, tracee.clone());
        let own_socket = socket.clone();
        let thread = std::thread::Builder::new().name("otop-kernels".into());
        thread.spawn(move || reader.read_to_end(&own_socket)).ok()?;
        inbox.connections_ever += 1;
        inbox.tracees.insert(key, tracee);
        inbox.sockets.insert(key, socket);
        Some(())
    }
}

/// Reads one process's messages.
struct Reader {
    inbox: SharedInbox,
    key: u64,
    /// The inbox gets a copy of this, with the fields below, at each [`Self::pass_on`].
    tracee: Tracee,
    names: Names,
    operations: Vec<Operation>,
    /// How much work the library has dropped, by its latest message.
    dropped: u64,
    /// How much of `dropped` the inbox knows of.
    reported_drops: u64,
    impossible: u64,
    now_ns: u64,
}

impl Reader {
    fn new(inbox: SharedInbox, key: u64, tracee: Tracee) -> Self {
        Self {
            inbox,
            key,
            now_ns: tracee.connected_ns,
            tracee,
            names: Names::default(),
            operations: Vec::new(),
            dropped: 0,
            reported_drops: 0,
            impossible: 0,
        }
    }

    fn read_to_end(mut self, socket: &UnixStream) {
        let mut input = BufReader::with_capacity(READ_BYTES, socket);
        let mut bytes = Vec::new();
        loop {
            match protocol::read(&mut input, &mut bytes) {
                Ok(Message::Goodbye) => break,
                Ok(message) => self.take(message),
                Err(_) => {
                    let who = self.who();
                    self.inbox.lock().note(format!(
                        "the last kernels of {who} may be missing, since it did not end by exit()"
                    ));
                    break;
                }
            }
        }
        self.tracee.ended_ns = Some(monotonic_ns());
        self.pass_on();
        self.inbox.lock().sockets.remove(&self.key);
    }

    /// Many processes of one program usually fail alike, so a note names no pid.
    fn who(&self) -> Text {
        self.tracee.name.clone().unwrap_or_else(|| "a process".into())
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Hello(hello) => {
                self.tracee.name = Some(text_in(&hello.name).into());
                self.tracee.rank = hello.rank.try_into().ok();
                self.pass_on();
            }
            Message::Device(device) if device.number < MOST_DEVICES => {
                self.tracee.devices.insert(device.number, device);
            }
            Message::Name { slot, mangled } => self.names.set(slot, mangled),
            Message::Work(work) => self.add_work(&work),
            Message::Progress(progress) => {
                self.tracee.sent_until_ns = progress.sent_until_ns;
                self.dropped = self.dropped.max(progress.dropped);
                self.pass_on();
            }
            Message::Trouble(trouble) => {
                self.tracee.has_failed |= trouble.ends_tracing();
                let note = trouble.note(&self.who());
                self.inbox.lock().note(note);
            }
            Message::Device(_) | Message::Goodbye => {}
        }
    }

    fn add_work(&mut self, work: &Work) {
        let latest_ns = |now_ns: u64| now_ns + CLOCK_SLACK_NS;
        // Reading the clock for each record would cost more than all the rest.
        if work.end_ns > latest_ns(self.now_ns) {
            self.now_ns = monotonic_ns();
        }
        let earliest_ns = self.tracee.connected_ns.saturating_sub(CLOCK_SLACK_NS);
        let is_possible = earliest_ns <= work.start_ns
            && work.start_ns <= work.end_ns
            && work.end_ns <= latest_ns(self.now_ns);
        let Some(name) = self.names.of(work).filter(|_| is_possible) else {
            self.impossible += 1;
            return;
        };
        let is_queued =
            work.queued_ns > 0 && (earliest_ns..=work.start_ns).contains(&work.queued_ns);
        self.operations.push(Operation {
            tracee: self.key,
            name: name.clone(),
            is_copy: work.kind != 0,
            device: work.device,
            stream: work.stream,
            queued_ns: is_queued.then_some(work.queued_ns),
            start_ns: work.start_ns,
            end_ns: work.end_ns,
        });
        if self.operations.len() >= BATCH {
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        let who = self.who();
        let mut inbox = self.inbox.lock();
        let mut lost = self.dropped - std::mem::replace(&mut self.reported_drops, self.dropped);
        if inbox.operations.len() >= MOST_WAITING {
            lost = lost.saturating_add(self.operations.len() as u64);
            self.operations.clear();
        }
        if lost > 0 {
            inbox.note(format!(
                "some kernels of {who} were dropped, since a buffer was full or they had not ended"
            ));
        }
        if self.impossible > 0 {
            inbox.note(format!(
                "some kernels of {who} are left out, since their times cannot be true"
            ));
        }
        lost = lost.saturating_add(std::mem::take(&mut self.impossible));
        inbox.lost = inbox.lost.saturating_add(lost);
        inbox.operations.append(&mut self.operations);
        inbox.tracees.insert(self.key, self.tracee.clone());
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::stat::{Instant, Plan, Stopwatch};
    use crate::sample::{Sample, Timeline};
    use crate::source::kernels::backlog::Backlog;

    /// A brief command can end before otop accepts its connection.
    #[test]
    fn a_process_that_is_accepted_late_is_still_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path).unwrap();
        listener.set_nonblocking(true).unwrap();
        let _program = UnixStream::connect(&path).unwrap();
        let end_ns = monotonic_ns();
        let inbox = SharedInbox::default();
        inbox.accept_waiting(&listener, &Procfs::new(folder.path()));
        assert!(inbox.lock().tracees[&0].sent_until_ns < end_ns);
    }

    /// A message of any kind. Its words are small, huge, or times around `now_ns`.
    fn any_message(now_ns: u64) -> impl Strategy<Value = Vec<u8>> {
        let word = prop_oneof![0..3u64, Just(u64::MAX), any::<u64>(), now_ns - 500..now_ns + 500];
        let shape = prop::sample::select(vec![(1, 20), (2, 40), (3, 9), (4, 40), (5, 16), (6, 8)]);
        (shape, prop::array::uniform5(word)).prop_map(|((kind, length), words): ((u32, u32), _)| {
            let mut bytes = bytemuck::bytes_of(&[kind, length]).to_vec();
            bytes.extend(&bytemuck::bytes_of(&words)[..length as usize]);
            bytes
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..Default::default() })]

        #[test]
        fn no_message_makes_otop_panic(messages in prop::collection::vec(any_message(1_000), 0..200)) {
            let (mut program, socket) = UnixStream::pair().unwrap();
            program.write_all(&messages.concat()).unwrap();
            drop(program);
            let inbox = SharedInbox::default();
            Reader::new(inbox.clone(), 0, Tracee::default()).read_to_end(&socket);

            let mut backlog = Backlog::new(None);
            backlog.take_from(&mut inbox.lock());
            let mut stopwatch = Stopwatch::new(Plan::default());
            stopwatch.begin(0, Instant::RunBegins);
            for (start_ns, end_ns) in [(0, 1_000), (1_000, 2_000)] {
                let timeline = Timeline { start_ns, ..Timeline::default() };
                backlog.hold(Sample { monotonic_ns: end_ns, timeline, ..Sample::default() });
                stopwatch.add(backlog.next().unwrap());
            }
            let report = stopwatch.finish(Vec::new()).unwrap();
            prop_assert!(!report.last.window.complete, "it never said goodbye");
        }
    }
}
