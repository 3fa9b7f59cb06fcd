//! The last totals of i915's and xe's clients, in the form that their fdinfo had.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;

use aya::Ebpf;
use otop_common::maps::{ClosedClient, Name, ProcessKey};

use super::maps::table;
use super::syscall::Table;
use super::text;
use crate::sample::{ClientInfo, EngineCounters, Text};
use crate::source::monotonic_ns;

/// fdinfo's names, in the order of each driver's classes of engine.
const I915_ENGINES: &[&str] = &["render", "copy", "video", "video-enhance", "compute"];
const XE_ENGINES: &[&str] = &["rcs", "vcs", "vecs", "bcs", "other", "ccs"];

/// The driver frees a client a moment after its file is closed. A tick waits this long
/// for that, so that a process's last engine time comes together with its exit.
const FREED_WITHIN_NS: u64 = 100_000_000;
const POLL_EVERY: Duration = Duration::from_millis(5);
/// If a client has not been freed by then, the probes have missed that.
const GIVE_UP_AFTER_NS: u64 = 60_000_000_000;

pub struct ClosedClients {
    closing: Table<u64, ClosedClient>,
    closed: Table<[u64; 2], ClosedClient>,
    new_rates: Table<Name, u32>,
    /// By device.
    pub cycles_a_second: HashMap<Text, u64>,
}

#[derive(Default)]
pub struct Closures {
    /// The newest totals of each client that has some.
    pub reported: Vec<ClosedClient>,
    /// The processes whose clients the driver has yet to free.
    pub awaited: Vec<ProcessKey>,
}

impl ClosedClients {
    pub fn take(ebpf: &mut Ebpf) -> Option<Self> {
        Some(Self {
            closing: table(ebpf, "CLOSING")?,
            closed: table(ebpf, "CLOSED")?,
            new_rates: table(ebpf, "CYCLE_RATES")?,
            cycles_a_second: HashMap::new(),
        })
    }

    pub fn read(&mut self) -> io::Result<Closures> {
        let mut closures = Closures::default();
        for (key, client) in self.closing.entries()? {
            let age_ns = || monotonic_ns().saturating_sub(client.time_ns);
            while age_ns() < FREED_WITHIN_NS && self.closing.get(&key).is_some() {
                std::thread::sleep(POLL_EVERY);
            }
            if age_ns() < GIVE_UP_AFTER_NS {
                closures.awaited.push(client.process);
            } else {
                self.closing.remove(&key);
            }
        }
        for (key, client) in self.closed.entries()? {
            self.closed.remove(&key);
            closures.reported.push(client);
        }
        closures.reported.sort_by_key(|client| (client.device, client.id, Reverse(client.time_ns)));
        closures.reported.dedup_by_key(|client| (client.device, client.id));
        for (device, rate) in self.new_rates.entries()? {
            self.new_rates.remove(&device);
            if rate > 0 {
                self.cycles_a_second.insert(text(&device), rate.into());
            }
        }
        Ok(closures)
    }
}

/// It lists only the engines that the client used, because the totals do not say which exist.
pub fn last_fdinfo(client: &ClosedClient) -> ClientInfo {
    let is_xe = client.driver == ClosedClient::XE;
    let (driver, names) = if is_xe { ("xe", XE_ENGINES) } else { ("i915", I915_ENGINES) };
    let mut engines = BTreeMap::new();
    for (&name, total) in names.iter().zip(client.totals).filter(|&(_, total)| total > 0) {
        let mut counters = EngineCounters::default();
        if is_xe {
            counters.cycles = Some(total);
            counters.max_hertz = Some(client.cycles_a_second.into());
        } else {
            counters.busy_ns = Some(total);
        }
        engines.insert(name.into(), counters);
    }
    ClientInfo {
        read_ns: client.time_ns,
        driver: Some(driver.into()),
        address: Some(text(&client.device)),
        id: Some(client.id),
        engines,
        memory: BTreeMap::new(),
    }
}
