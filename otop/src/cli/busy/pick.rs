//! `otop busy --pick`: the best free GPUs, as `CUDA_VISIBLE_DEVICES` takes them.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{Args, FOREVER, print};
use crate::Mine;
use crate::cli::args::{SharedArgs, TableOrJson};
use crate::cli::claims::{Claim, Claims, FOLDER_VARIABLE};
use crate::cli::live::{Snapshots, ensure_a_device};
use crate::cli::{CONDITION_NOT_MET, SUCCESS, say, users, visible};
use crate::export::write_json;
use crate::model::picking::{Candidate, Picker};
use crate::model::vacancy::{Needs, Obstacle};
use crate::model::{SCHEMA, Snapshot};
use crate::rights;
use crate::text::{self, printable};

/// Most jobs have taken memory on their GPU by then.
const USUAL_HOLD: Duration = Duration::from_secs(60);
const NO_TIME: &str = "--timeout ran out before the first --interval had ended";

/// Returns the exit code.
pub async fn run(shared: &SharedArgs, args: &Args, mine: Mine, count: usize) -> Result<i32> {
    let needs = Needs {
        mine,
        free_bytes: args.free_memory,
        below_percent: args.wait_below,
        trusts_visible_load: args.visible_only,
    };
    let filter = shared.filter();
    let free_for = args.free_for.unwrap_or_default();
    let least_free_ns = u64::try_from(free_for.as_nanos()).unwrap_or(u64::MAX);
    let environment = visible::in_environment().unwrap_or_default();
    let mut picker = Picker::new(needs, filter.clone(), environment, least_free_ns);
    let claims = Claims::new(&shared.options().sysfs);
    let hold = args.hold.unwrap_or(USUAL_HOLD);

    let mut options = shared.options();
    options.nvml_suffices = true;
    options.nvml_extras.awaits_start = true;
    options.nvml_extras.throughput = false;
    let mut snapshots = Snapshots::unfiltered(options, shared.interval());
    snapshots.measure_every_load();

    let deadline = Instant::now() + args.timeout.unwrap_or(FOREVER);
    // Nothing is picked from the first sample, but it may tell of an Xid.
    let Ok(baseline) = timeout_at(deadline, snapshots.soonest(|_| true)).await else {
        say(NO_TIME);
        return Ok(CONDITION_NOT_MET);
    };
    let baseline = baseline?;
    ensure_a_device(&baseline, &filter)?;
    picker.update(&baseline);

    let mut refusal = vec![NO_TIME.to_owned()];
    let mut is_first = true;
    while let Ok(snapshot) = timeout_at(deadline, snapshots.next()).await {
        let snapshot = snapshot?;
        let mut candidates = picker.update(&snapshot);
        let picked = rights::as_user(|| take(&claims, &snapshot, &mut candidates, count, hold));
        let was_picked = picked.with_context(|| {
            let folder = claims.folder.display();
            format!("cannot claim a GPU in {folder} (name another folder in {FOLDER_VARIABLE}, or do without with --hold 0)")
        })?;
        if was_picked {
            print(&render(&snapshot, &best(&candidates, count), args.format)?)?;
            return Ok(SUCCESS);
        }

        refusal = explain(&candidates, count, &snapshot);
        if candidates.iter().filter(|candidate| is_worth_watching(candidate, args)).count() < count
        {
            break;
        }
        if is_first && args.waits() {
            say(&format!("{}; waiting", refusal[0]));
        }
        is_first = false;
    }
    for line in refusal {
        say(&line);
    }
    Ok(CONDITION_NOT_MET)
}

fn is_worth_watching(candidate: &Candidate, args: &Args) -> bool {
    match candidate.obstacle {
        None | Some(Obstacle::NotForLongEnough) => true,
        Some(Obstacle::TooSmall { .. }) => false,
        Some(_) => args.waits(),
    }
}

/// Marks the candidates that others have claimed, and claims the best of the rest if there are
/// enough. Returns whether there were.
fn take(
    claims: &Claims,
    snapshot: &Snapshot,
    candidates: &mut [Candidate],
    count: usize,
    hold: Duration,
) -> io::Result<bool> {
    let lock = if hold.is_zero() { None } else { Some(claims.lock()?) };
    let held = match claims.on(snapshot) {
        Ok(held) => held,
        Err(_) if lock.is_none() => Default::default(),
        Err(error) => return Err(error),
    };
    for candidate in candidates.iter_mut() {
        if let Some(&Claim { uid, remaining }) = held.get(&candidate.device.id) {
            candidate.obstacle.get_or_insert(Obstacle::Claimed { uid, remaining });
        }
    }
    let devices: Vec<_> =
        best(candidates, count).iter().map(|candidate| candidate.device).collect();
    if devices.len() < count {
        return Ok(false);
    }
    if let Some(lock) = lock {
        claims.make(&lock, &devices, hold)?;
    }
    Ok(true)
}

fn best<'a>(candidates: &'a [Candidate<'a>], count: usize) -> Vec<&'a Candidate<'a>> {
    candidates.iter().filter(|candidate| candidate.obstacle.is_none()).take(count).collect()
}

/// Says how many GPUs are free, and then in a line for each other one why it is not.
fn explain(candidates: &[Candidate], count: usize, snapshot: &Snapshot) -> Vec<String> {
    if candidates.len() < count {
        return vec![format!("too few GPUs: --pick asks for {count} of only {}", candidates.len())];
    }
    let free = best(candidates, count).len();
    let mut lines =
        vec![format!("too few GPUs are free: {free} of the {count} that --pick asks for")];
    let mut in_order: Vec<&Candidate> = candidates.iter().collect();
    in_order.sort_by_key(|candidate| candidate.device.index);
    for candidate in in_order {
        if let Some(obstacle) = candidate.obstacle {
            let reason = text::devices::obstacle(obstacle, users::name_of);
            lines.push(format!("GPU {} {reason}", candidate.device.index));
        }
    }
    let is_unknown = |candidate: &Candidate| {
        matches!(candidate.obstacle, Some(Obstacle::UnknownLoad | Obstacle::UnknownMemory))
    };
    if candidates.iter().any(is_unknown) {
        lines.extend(snapshot.notes.iter().map(ToString::to_string));
    }
    lines
}

fn render(snapshot: &Snapshot, picked: &[&Candidate], format: TableOrJson) -> Result<Vec<u8>> {
    let names: Vec<&str> = picked.iter().map(|candidate| &*candidate.name).collect();
    let list = names.join(",");
    if format == TableOrJson::Table {
        return Ok(format!("{}\n", printable(&list)).into());
    }
    let mut devices = Vec::new();
    for Candidate { device, .. } in picked {
        devices.push(json!({
            "index": device.index,
            "id": device.id,
            "uuid": device.sensors.uuid,
            "memory_free_bytes": device.memory_free_bytes(),
        }));
    }
    let report = json!({
        "schema": SCHEMA,
        "time": snapshot.rfc3339_time(),
        "visible_devices": list,
        "devices": devices,
    });
    let mut out = Vec::new();
    write_json(&mut out, &report)?;
    Ok(out)
}
