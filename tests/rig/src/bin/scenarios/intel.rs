//! The last totals of Intel's clients. The probes are on the real modules' functions,
//! and are run on clients that are laid out by those modules' BTF.

use crate::real::{CARD, watch};
use crate::support::arena::Arena;
use crate::support::*;

/// Returns a DRM device whose structure has these other fields, and its minor.
fn minor(arena: &mut Arena, driver: &str, fields: &[(&str, &[u8])]) -> Result<(u64, u64)> {
    let device = arena.device(CARD)?.to_ne_bytes();
    let name = arena.text(driver)?.to_ne_bytes();
    let driver = arena.object(&[("drm_driver.name", &name)])?.to_ne_bytes();
    let own: [(&str, &[u8]); 2] = [("drm_device.dev", &device), ("drm_device.driver", &driver)];
    let drm = arena.object(&[&own[..], fields].concat())?;
    Ok((drm, arena.object(&[("drm_minor.dev", &drm.to_ne_bytes())])?))
}

fn file(arena: &mut Arena, minor: u64, private: u64, id: u64) -> Result<u64> {
    let [minor, private, id] = [minor, private, id].map(u64::to_ne_bytes);
    let mut fields: Vec<(&str, &[u8])> =
        vec![("drm_file.minor", &minor), ("drm_file.driver_priv", &private)];
    if arena.offset("drm_file.client_id").is_some() {
        fields.push(("drm_file.client_id", &id));
    }
    arena.object(&fields)
}

fn bytes(totals: &[u64]) -> Vec<u8> {
    totals.iter().flat_map(|total| total.to_ne_bytes()).collect()
}

fn expect(reports: &[Report], name: &str, times_ms: &[(&str, u64)]) -> Result<()> {
    for report in reports {
        for (engine, time_ms) in times_ms {
            let found_ns = report.sum(name, &format!("/engines/{engine}/busy_ns"));
            ensure!(found_ns == time_ms * 1_000_000, "{name} has {found_ns} ns of {engine}");
        }
        ensure!(report.rows(name).all(|row| row["device"] == CARD), "{name} is elsewhere");
    }
    Ok(())
}

/// Each process lives between two ticks. As on a real card, a client is freed by another
/// task than the one that closes it, and the second only after its process is gone.
pub fn i915_totals() -> Result<()> {
    let mut arena = Arena::new("i915")?;
    let (_, minor) = minor(&mut arena, "i915", &[])?;
    let references = arena.offset("i915_drm_client.kref").context("no count")?;
    let mut clients = Vec::new();
    for (id, name, delay_ms) in [(7u32, "encoder", 0), (8, "late", 1_500)] {
        let totals = bytes(&[3_000_000, 0, 12_000_000, 0, u64::from(id) * 1_000_000]);
        let own_id = id.to_ne_bytes();
        let mut fields: Vec<(&str, &[u8])> = vec![("i915_drm_client.past_runtime", &totals)];
        if arena.offset("i915_drm_client.id").is_some() {
            fields.push(("i915_drm_client.id", &own_id));
        }
        let client = arena.object(&fields)?;
        let private = arena.object(&[("drm_i915_file_private.client", &client.to_ne_bytes())])?;
        clients.push((name, delay_ms, client, file(&mut arena, minor, private, id.into())?));
    }
    let reports = watch("i915", || {
        for (name, delay_ms, client, file) in clients {
            let work = || {
                arena.enter("drm_file_alloc", [minor, 0])?;
                arena.enter("i915_gem_context_close", [file, 0])
            };
            spawn(name, work)?.wait()?;
            sleep(ms(delay_ms));
            arena.enter("__i915_drm_client_free", [client + references, 0])?;
        }
        Ok(())
    })?;
    expect(&reports, "encoder", &[("render", 3), ("video", 12), ("compute", 7)])?;
    expect(&reports, "late", &[("render", 3), ("video", 12), ("compute", 8)])
}

/// Two queues outlive the file, and each adds its cycles when it goes.
pub fn xe_totals() -> Result<()> {
    const CYCLES_A_MS: u64 = 19_200;
    let mut arena = Arena::new("xe")?;
    let rate = (CYCLES_A_MS as u32 * 1_000).to_ne_bytes();
    let gt = arena.object(&[("xe_gt.info.reference_clock", &rate)])?;
    let mut first_tile = vec![0; arena.offset("xe_tile.primary_gt").context("no GT")? as usize];
    first_tile.extend(gt.to_ne_bytes());
    let (drm, minor) = minor(&mut arena, "xe", &[("xe_device.tiles", &first_tile)])?;
    let client = arena.object(&[])?;
    let file = file(&mut arena, minor, client, 9)?;
    let set = |arena: &Arena, references: u32, times_ms: [u64; 6]| {
        let totals = bytes(&times_ms.map(|time_ms| time_ms * CYCLES_A_MS));
        let references = references.to_ne_bytes();
        arena.change(client, &[("xe_file.run_ticks", &totals), ("xe_file.refcount", &references)])
    };
    let reports = watch("xe", || {
        set(&arena, 3, [1, 0, 0, 0, 0, 0])?;
        let work = || {
            arena.enter("drm_file_alloc", [minor, 0])?;
            arena.enter("xe_file_open", [drm, file])?;
            arena.enter("xe_file_close", [drm, file])
        };
        spawn("encoder", work)?.wait()?;
        set(&arena, 3, [5, 0, 0, 2, 0, 0])?;
        arena.enter("xe_file_put", [client, 0])?;
        sleep(ms(1_500));
        set(&arena, 2, [5, 9, 0, 2, 0, 4])?;
        arena.enter("xe_file_put", [client, 0])?;
        // The last reference goes unseen, and a new client gets the address.
        set(&arena, 2, [700, 0, 0, 0, 0, 0])?;
        arena.enter("xe_file_get", [client, 0])?;
        arena.enter("xe_file_put", [client, 0])
    })?;
    expect(&reports, "encoder", &[("rcs", 5), ("vcs", 9), ("bcs", 2), ("ccs", 4)])
}
