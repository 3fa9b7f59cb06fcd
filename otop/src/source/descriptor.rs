//! One descriptor of a DRM client, and its fdinfo from tick to tick.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::fdinfo;
use super::files::{field, text_of};
use super::process::{Candidate, Procfs};
use super::reader::Contents;
use super::sysfs::{Access, Sysfs};
use crate::drivers::Driver;
use crate::sample::{ClientInfo, ClientReading, EngineCounters, Freshness, ProcessId, Text};

/// Where reading fdinfo holds up the client, and eBPF has its time, it is read this seldom.
/// It is also how long a client is read at every tick first, while it sets up its memory,
/// and how long the memory of a client that does not answer stays believable.
const REST_NS: u64 = 5_000_000_000;
/// An fdinfo that is blocked for less than this may only mean that the machine is busy.
const STUCK_AFTER_NS: u64 = 1_000_000_000;

pub struct Descriptor {
    candidate: Candidate,
    device: Text,
    driver: &'static Driver,
    /// The node's inode, to notice when the number is reused for another file.
    inode: Option<u64>,
    info: Arc<ClientInfo>,
    freshness: Freshness,
    found_ns: u64,
    /// All the work that its last reading showed was on engines that eBPF times.
    is_timed: bool,
    is_resting: bool,
    /// Since when its fdinfo has not answered.
    blocked_ns: Option<u64>,
}

/// Where to read, and what is known of the devices.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub procfs: &'a Procfs,
    pub sysfs: &'a Sysfs,
    pub now_ns: u64,
    /// The probes would have seen any use of an idle device.
    pub watched: bool,
    pub timed: &'a TimedEngines,
    /// By device, where the probes have seen the rate of its cycles.
    pub cycles_a_second: &'a HashMap<Text, u64>,
}

/// What the probes know of amdgpu, the one driver whose fdinfo is worth sparing.
#[derive(Default)]
pub struct TimedEngines {
    pub are_watched: bool,
    /// By device, the engines whose rings they have seen at work.
    pub engines: HashMap<Text, BTreeSet<&'static str>>,
    /// The devices that ran jobs of unknown owners in this interval, for which fdinfo stands in.
    pub with_strangers: HashSet<Text>,
}

impl TimedEngines {
    fn has(&self, device: &Text, engine: &str) -> bool {
        self.engines.get(device).is_some_and(|engines| engines.contains(engine))
    }
}

impl Descriptor {
    /// Whether reading a new descriptor's fdinfo would wake its device.
    pub fn would_wake(context: Context, candidate: &Candidate) -> bool {
        let device = candidate.node.as_deref().and_then(|node| context.sysfs.device_of_node(node));
        device.is_some_and(|device| {
            Driver::named(device.driver.as_deref()).fdinfo_wakes_device
                && context.sysfs.access(&device.id) == Access::Suspended
        })
    }

    /// Stands for a client of which nothing is known but its device.
    pub fn unread(context: Context, candidate: Candidate) -> Option<Self> {
        let device = context.sysfs.device_of_node(candidate.node.as_deref()?)?;
        let driver = Driver::named(device.driver.as_deref());
        Some(Self::new(context, candidate, device.id.clone(), driver))
    }

    fn new(context: Context, candidate: Candidate, device: Text, driver: &'static Driver) -> Self {
        Self {
            candidate,
            device,
            driver,
            inode: None,
            info: Arc::default(),
            freshness: Freshness::Stale,
            found_ns: context.now_ns,
            is_timed: false,
            is_resting: false,
            blocked_ns: None,
        }
    }

    /// `None` if it is no DRM client.
    pub fn open(
        context: Context,
        candidate: Candidate,
        contents: Contents,
        freshness: Freshness,
    ) -> Option<Self> {
        let (inode, info) = match contents {
            Contents::Read { bytes, read_ns } => parse(&bytes, read_ns),
            Contents::Failed => return None,
            Contents::Blocked => {
                let unread = Self::unread(context, candidate)?;
                return Some(Self { blocked_ns: Some(context.now_ns), ..unread });
            }
        };
        let by_node = candidate.node.as_deref().and_then(|node| context.sysfs.device_of_node(node));
        let by_driver = || context.sysfs.only_device_of_driver(info.driver.as_deref()?);
        let device = match (&info.address, by_node.or_else(by_driver)) {
            (Some(address), _) if info.driver.is_some() => address.clone(),
            (_, Some(device)) => device.id.clone(),
            _ => info.driver.clone()?,
        };
        let driver = Driver::named(info.driver.as_deref());
        let mut descriptor =
            Self { inode, freshness, ..Self::new(context, candidate, device, driver) };
        descriptor.store(context, info);
        Some(descriptor)
    }

    fn store(&mut self, context: Context, mut info: ClientInfo) {
        // A new client has no earlier reading of the GPU's clock to set its cycles against.
        if let Some(&rate) = context.cycles_a_second.get(&self.device) {
            for engine in info.engines.values_mut() {
                engine.max_hertz = Some(rate);
            }
        }
        self.info = Arc::new(info);
    }

    pub fn number(&self) -> u32 {
        self.candidate.descriptor
    }

    pub fn path(&self, context: Context, pid: u32) -> PathBuf {
        context.procfs.fdinfo_path(pid, self.number())
    }

    /// The same for all descriptors of one open file, where the driver says so.
    pub fn client(&self) -> Option<(Text, u64)> {
        Some((self.device.clone(), self.info.id?))
    }

    pub fn reports_its_end(&self) -> bool {
        self.driver.reports_closed_clients
    }

    pub fn is_stuck(&self, now_ns: u64) -> bool {
        self.blocked_ns.is_some_and(|since_ns| now_ns.saturating_sub(since_ns) >= STUCK_AFTER_NS)
    }

    pub fn reading(&self, process: ProcessId) -> ClientReading {
        ClientReading {
            process,
            descriptor: self.number(),
            device: self.device.clone(),
            info: self.info.clone(),
            freshness: self.freshness,
            resting: self.is_resting,
            closed: false,
        }
    }

    /// Decides whether its fdinfo is read at this tick. `may_have_changed`: its process
    /// has opened a file, which may have taken this number.
    pub fn is_due(&mut self, context: Context, may_have_changed: bool) -> bool {
        let access = context.sysfs.access(&self.device);
        let would_wake = self.driver.fdinfo_wakes_device && access != Access::Allowed;
        self.is_resting = !may_have_changed && self.can_rest(context);
        if would_wake && access == Access::Dozing && !context.watched {
            self.freshness = Freshness::Stale;
        } else if (would_wake || self.is_resting) && self.freshness == Freshness::New {
            self.freshness = Freshness::Current;
        }
        !would_wake && !self.is_resting
    }

    fn can_rest(&self, context: Context) -> bool {
        let age_ns = |since_ns| context.now_ns.saturating_sub(since_ns);
        self.driver.fdinfo_holds_up_submissions
            && context.timed.are_watched
            && !context.timed.with_strangers.contains(&self.device)
            && self.is_timed
            && age_ns(self.found_ns) >= REST_NS
            && age_ns(self.info.read_ns) < REST_NS
    }

    /// Returns whether the descriptor is still the same client. `active` gets its device
    /// if its counters have moved.
    pub fn update(
        &mut self,
        context: Context,
        contents: Contents,
        active: &mut HashSet<Text>,
    ) -> bool {
        let (inode, info) = match contents {
            Contents::Read { bytes, read_ns } => parse(&bytes, read_ns),
            Contents::Failed => return false,
            Contents::Blocked => {
                self.note_blocked(context);
                return true;
            }
        };
        // Without its keys, only a device that is still there makes it a client.
        let node = self.candidate.node.as_deref();
        let is_client = info.driver.is_some()
            || node.is_some_and(|node| context.sysfs.device_of_node(node).is_some());
        if !is_client || inode != self.inode || info.id != self.info.id {
            return false;
        }
        let work = |engine: &EngineCounters| (engine.busy_ns, engine.cycles);
        self.is_timed = true;
        for (name, engine) in &info.engines {
            if self.info.engines.get(name).map(work) != Some(work(engine)) {
                active.insert(self.device.clone());
                self.is_timed &= context.timed.has(&self.device, name);
            }
        }
        self.store(context, info);
        self.freshness = Freshness::Current;
        self.blocked_ns = None;
        true
    }

    fn note_blocked(&mut self, context: Context) {
        self.freshness = Freshness::Stale;
        self.is_timed = false;
        let since_ns = *self.blocked_ns.get_or_insert(context.now_ns);
        if context.now_ns.saturating_sub(since_ns) >= REST_NS && !self.info.memory.is_empty() {
            Arc::make_mut(&mut self.info).memory.clear();
        }
    }
}

/// Returns the inode of the descriptor's node too.
fn parse(bytes: &[u8], read_ns: u64) -> (Option<u64>, ClientInfo) {
    let text = text_of(bytes);
    let inode = field(&text, "ino", ':').and_then(|inode| inode.parse().ok());
    (inode, fdinfo::parse(&text, read_ns))
}
