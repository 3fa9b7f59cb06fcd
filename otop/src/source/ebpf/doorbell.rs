//! Spares the search for screens on a machine whose screens are all dark or unplugged.
//!
//! No screen comes on without a commit. So while none is on, a probe notes the time of each commit,
//! and otop looks at the connectors again only after one.

use aya::Ebpf;
use aya::maps::{Array, MapData};

use super::catalogue::{COMMIT_FUNCTION, Targets};
use super::programs::{self, Link};
use crate::source::monotonic_ns;

/// The probe sees a commit begin, and sysfs shows the screen as on only when the commit is done.
const LONGEST_COMMIT_NS: u64 = 1_000_000_000;

pub struct Doorbell {
    rung_ns: Array<MapData, u64>,
    state: State,
    /// When the connectors were last looked at.
    searched_ns: u64,
}

enum State {
    Detached,
    /// The kernel would not take the probe, so the connectors are looked at in every tick.
    Refused,
    Attached {
        since_ns: u64,
        _links: Vec<Link>,
    },
}

impl Doorbell {
    pub fn take(ebpf: &mut Ebpf) -> Option<Self> {
        let rung_ns = ebpf.take_map("DOORBELL")?.try_into().ok()?;
        Some(Self { rung_ns, state: State::Detached, searched_ns: 0 })
    }

    /// Whether no screen can have come on since the latest search.
    pub fn is_silent(&self) -> bool {
        let State::Attached { since_ns, .. } = self.state else { return false };
        let Ok(rung_ns) = self.rung_ns.get(&0, 0) else { return false };
        // A commit may have been under way when the probe was attached.
        rung_ns.max(since_ns) + LONGEST_COMMIT_NS < self.searched_ns
    }

    /// Call this after a search that found only dark screens.
    pub fn listen(&mut self, ebpf: &mut Ebpf) {
        self.searched_ns = monotonic_ns();
        if !matches!(self.state, State::Detached) {
            return;
        }
        let Some(program) = ebpf.program_mut("doorbell") else { return };
        let mut links = Vec::new();
        self.state = match programs::attach(program, Targets::FirstOf(COMMIT_FUNCTION), &mut links)
        {
            Ok(_) => State::Attached { since_ns: monotonic_ns(), _links: links },
            Err(_) => State::Refused,
        };
    }

    pub fn detach(&mut self) {
        self.state = State::Detached;
    }
}
