//! The end of a GPU's line in `otop gpus`: what is wrong with it, and who uses it.

use std::cmp::Reverse;

use super::{GAP, Glance};
use crate::model::numbers::combine_known;
use crate::model::trouble::Trouble;
use crate::model::vacancy::Obstacle;
use crate::model::{Device, Process};
use crate::sample::Throttle;
use crate::text::paint::{ALERT, FAINT, GOOD, Look, PLAIN, Painted, USER, WARNING};
use crate::text::{self, command, figures, printable};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// Every GPU has some memory in use that no process explains. From this part of the whole on, it is
/// that of processes that otop cannot see.
const UNSEEN_FROM_ONE_IN: u64 = 10;

/// One user's processes on one GPU.
struct Tenant {
    name: String,
    is_asker: bool,
    bytes: Option<u64>,
    is_estimate: bool,
    /// What the user's processes run, with the largest first.
    jobs: Vec<String>,
}

/// Says as much as fits into `room`. Trouble comes first, and a user who is left out is counted.
pub fn of(glance: &Glance, device: &Device, room: usize, look: Look) -> Painted {
    let tenants = tenants(glance, device);
    let states = states(glance, device);
    let line = |state_count: usize, shown: usize, with_jobs: bool| {
        let mut parts = states[..state_count].to_vec();
        parts.extend(tenants[..shown].iter().map(|tenant| tenant.painted(with_jobs)));
        if shown < tenants.len() {
            parts.push(Painted::new(FAINT, format!("+{}", tenants.len() - shown)));
        }
        Painted::join(parts, GAP)
    };

    let worst_only = states.len().min(1);
    let mut choices =
        vec![line(states.len(), tenants.len(), true), line(states.len(), tenants.len(), false)];
    choices.extend((0..=tenants.len()).rev().map(|shown| line(worst_only, shown, false)));
    // A name that is cut short says more than a bare count.
    if states.is_empty() && !tenants.is_empty() {
        choices.pop();
    }
    let shortest = choices.last().cloned().unwrap_or_default();
    choices.into_iter().find(|choice| choice.width() <= room).unwrap_or(shortest).cut(room, look)
}

/// The words for how the GPU is, with the worst first.
fn states(glance: &Glance, device: &Device) -> Vec<Painted> {
    let mut states = Vec::new();
    if device.defect() == Some(Obstacle::Prohibited) {
        states.push(Painted::new(WARNING, "no compute"));
    }
    let mut troubles = device.troubles();
    if troubles.contains(&Trouble::Throttled(Throttle::Thermal)) {
        troubles.retain(|trouble| !matches!(trouble, Trouble::Hot { .. }));
    }
    states.extend(troubles.into_iter().map(trouble));
    if !device.sensors.instances.is_empty() {
        states.push(Painted::new(FAINT, format!("split in {}", device.sensors.instances.len())));
    }
    if glance.seems_free(device) {
        states.push(match glance.pickers.get(&device.id) {
            Some(user) => Painted::new(WARNING, "picked by ").and(USER, printable(user)),
            None => Painted::new(GOOD, "free"),
        });
    }
    if device.is_resting() {
        states.extend(figures::state(device).map(|state| Painted::new(FAINT, state)));
    }
    states
}

fn trouble(trouble: Trouble) -> Painted {
    match trouble {
        Trouble::Lost => Painted::new(ALERT, "LOST"),
        Trouble::Stale => Painted::new(ALERT, "NO ANSWER"),
        Trouble::NeedsReset => Painted::new(ALERT, "NEEDS RESET"),
        Trouble::UncorrectedErrors(1) => Painted::new(ALERT, "1 ECC ERROR"),
        Trouble::UncorrectedErrors(count) => Painted::new(ALERT, format!("{count} ECC ERRORS")),
        // A GPU that works flat out is often at its limit of power, which does no harm.
        Trouble::Throttled(Throttle::Power) => Painted::new(WARNING, "power cap"),
        Trouble::Throttled(reason) => {
            Painted::new(ALERT, format!("slowed by {}", figures::throttle(&reason)))
        }
        Trouble::Hot { .. } => Painted::new(ALERT, "hot"),
        Trouble::MemoryNearlyFull { .. } => Painted::new(WARNING, "full"),
    }
}

/// The user with the most memory comes first.
fn tenants(glance: &Glance, device: &Device) -> Vec<Tenant> {
    let mut processes: Vec<&Process> = glance.snapshot.processes.iter().collect();
    processes
        .retain(|process| process.device == device.id && !process.exited && !process.is_kernel());
    processes.sort_by_key(|process| Reverse(process.memory_bytes));

    let mut tenants: Vec<Tenant> = Vec::new();
    if glance.filter.wants_process(None, None) {
        tenants.extend(unseen(device, &processes));
    }
    for process in processes {
        if !glance.filter.wants_process(Some(process.pid), process.uid) {
            continue;
        }
        let tenant = Tenant::of(process, glance.own_uid);
        match tenants.iter_mut().find(|known| known.name == tenant.name) {
            Some(known) => known.add(tenant),
            None => tenants.push(tenant),
        }
    }
    tenants.sort_by_key(|tenant| Reverse(tenant.bytes));
    tenants
}

/// The memory of processes that are hidden, as those of another container are.
fn unseen(device: &Device, processes: &[&Process]) -> Option<Tenant> {
    let mut bytes = device.sensors.memory_used_bytes?;
    for process in processes {
        bytes = bytes.saturating_sub(process.memory_bytes?);
    }
    if device.integrated || bytes < device.sensors.memory_total_bytes? / UNSEEN_FROM_ONE_IN {
        return None;
    }
    let name = "(unseen)".to_owned();
    Some(Tenant { name, is_asker: false, bytes: Some(bytes), is_estimate: true, jobs: Vec::new() })
}

impl Tenant {
    fn of(process: &Process, own_uid: u32) -> Self {
        let is_named = process.name.is_some() || process.identity.command.is_some();
        Self {
            name: match process.user_or_uid() {
                Some(user) => printable(&user).into_owned(),
                None => format!("pid {}", process.pid),
            },
            is_asker: process.uid == Some(own_uid),
            bytes: process.memory_bytes,
            is_estimate: process.memory_is_estimate,
            jobs: if is_named { vec![command::job_name(process)] } else { Vec::new() },
        }
    }

    fn add(&mut self, other: Self) {
        // A sum that lacks a process's memory is only a lower bound.
        self.is_estimate |= other.is_estimate || self.bytes.is_some() != other.bytes.is_some();
        self.bytes = combine_known(self.bytes, other.bytes, u64::saturating_add);
        self.jobs.extend(other.jobs);
    }

    fn painted(&self, with_jobs: bool) -> Painted {
        let style = if self.is_asker { USER.bold() } else { USER };
        let mut painted = Painted::new(style, &self.name);
        if self.bytes.is_some() {
            let size = text::marked(self.bytes, self.is_estimate, short_size);
            painted = painted.and(PLAIN, format!(" {size}"));
        }
        match self.jobs.as_slice() {
            [only] if with_jobs => painted.and(FAINT, format!(" {only}")),
            [largest, others @ ..] if with_jobs && others.iter().all(|job| job == largest) => {
                painted.and(FAINT, format!(" {} x {largest}", self.jobs.len()))
            }
            [largest, others @ ..] if with_jobs => {
                painted.and(FAINT, format!(" {largest} and {} more", others.len()))
            }
            _ => painted,
        }
    }
}

/// Gives `503M` or `71.2G`, as `--free-memory` takes them.
fn short_size(bytes: u64) -> String {
    if bytes < 1_000 * MIB {
        format!("{}M", bytes.div_ceil(MIB))
    } else {
        format!("{:.1}G", bytes as f64 / GIB as f64)
    }
}
