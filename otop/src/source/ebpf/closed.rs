//! The last totals of i915's and xe's clients.
//!
//! A client's fdinfo goes away when its file is closed, so the engine time that it used after the
//! previous tick would be lost. The probes save that time:
//!
//! 1. A process closes the file, and a probe puts the client into the map `closing`.
//! 2. The driver frees the client a moment later. A probe copies the client's totals into the map
//!    `closed`, and removes it from `closing`. On xe, earlier totals may be copied too.
//! 3. The next tick takes the newest totals out of `closed`, and treats them as a last fdinfo.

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

/// The names that fdinfo has for each driver's engines, in the order of [`ClosedClient::totals`].
const I915_ENGINES: &[&str] = &["render", "copy", "video", "video-enhance", "compute"];
const XE_ENGINES: &[&str] = &["rcs", "vcs", "vecs", "bcs", "other", "ccs"];

/// A tick waits until this long after a close for the driver to free the client. A process's last
/// engine time then comes in the same sample as its exit.
const FREED_WITHIN_NS: u64 = 100_000_000;
const POLL_EVERY: Duration = Duration::from_millis(5);
/// If a client is still in `closing` after this long, the probes have missed that it was freed.
const GIVE_UP_AFTER_NS: u64 = 60_000_000_000;

pub struct ClosedClients {
    /// The clients that have been closed and not yet freed, by their addresses.
    closing: Table<u64, ClosedClient>,
    /// The totals that the probes have copied, by the time of the copy and the client's id. One
    /// client can be in here several times.
    closed: Table<[u64; 2], ClosedClient>,
    /// The rates that the probes have seen after the previous tick, by device.
    new_rates: Table<Name, u32>,
    /// The rate of each xe device's clock. xe counts engine time in cycles of that clock.
    pub cycles_a_second: HashMap<Text, u64>,
}

/// What one tick finds out about closed clients.
#[derive(Default)]
pub struct ClosedReport {
    /// The newest totals of each client that has some.
    pub newest_totals: Vec<ClosedClient>,
    /// The processes with a client that was closed, but not yet freed, when the tick began.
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

    pub fn read(&mut self) -> io::Result<ClosedReport> {
        let awaited = self.wait_for_closing()?;
        let newest_totals = self.take_newest_totals()?;
        self.take_new_rates()?;
        Ok(ClosedReport { newest_totals, awaited })
    }

    /// Gives the driver a moment to free the clients that have just been closed. Returns the
    /// processes that closed them.
    fn wait_for_closing(&self) -> io::Result<Vec<ProcessKey>> {
        let mut awaited = Vec::new();
        for (address, client) in self.closing.entries()? {
            let age_ns = || monotonic_ns().saturating_sub(client.time_ns);
            while age_ns() < FREED_WITHIN_NS && self.closing.get(&address).is_some() {
                std::thread::sleep(POLL_EVERY);
            }
            if age_ns() < GIVE_UP_AFTER_NS {
                awaited.push(client.process);
            } else {
                self.closing.remove(&address);
            }
        }
        Ok(awaited)
    }

    fn take_newest_totals(&self) -> io::Result<Vec<ClosedClient>> {
        let mut clients = Vec::new();
        for (key, client) in self.closed.entries()? {
            self.closed.remove(&key);
            clients.push(client);
        }
        // Each client's newest totals sort first, and `dedup_by_key` keeps the first.
        clients.sort_by_key(|client| (client.device, client.id, Reverse(client.time_ns)));
        clients.dedup_by_key(|client| (client.device, client.id));
        Ok(clients)
    }

    fn take_new_rates(&mut self) -> io::Result<()> {
        for (device, rate) in self.new_rates.entries()? {
            self.new_rates.remove(&device);
            if rate > 0 {
                self.cycles_a_second.insert(text(&device), rate.into());
            }
        }
        Ok(())
    }
}

/// What a client's fdinfo would have said last. It lists only the engines that the client used,
/// because the totals do not say which engines exist.
pub fn last_fdinfo(client: &ClosedClient) -> ClientInfo {
    let is_xe = client.driver == ClosedClient::XE;
    let driver = if is_xe { "xe" } else { "i915" };
    let engine_names = if is_xe { XE_ENGINES } else { I915_ENGINES };
    let mut engines = BTreeMap::new();
    for (&name, total) in engine_names.iter().zip(client.totals) {
        if total == 0 {
            continue;
        }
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
        ..ClientInfo::default()
    }
}
