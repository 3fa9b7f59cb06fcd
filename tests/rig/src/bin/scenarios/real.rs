//! The real modules of amdgpu, i915 and xe. They load without hardware, which proves
//! the probes' names and offsets; their events are then fired on made-up jobs.

use std::process::Command;

use serde_json::Value;

use crate::intel;
use crate::support::arena::Arena;
use crate::support::blame::list;
use crate::support::report::{number, row};
use crate::support::*;

pub const CARD: &str = "0000:07:00.0";
const JOBS: u64 = 10;

pub fn real_drivers() -> Result<()> {
    let has_xe = std::path::Path::new(&guest::module_file("xe")?).exists();
    let mut otop = Otop::start("200ms")?;
    for module in
        ["vgem", "amdgpu", "i915", "xe"].into_iter().filter(|&module| module != "xe" || has_xe)
    {
        modprobe(module)?;
        println!("    loaded {module}");
    }
    let doctor: Value = serde_json::from_slice(
        &Command::new("otop").args(["doctor", "--format", "json"]).output()?.stdout,
    )?;
    let status = |name: &str| {
        list(&doctor, "checks")
            .iter()
            .find(|check| check["name"] == name)
            .and_then(|check| check["status"].as_str())
    };
    let probes = [
        "process-exec",
        "process-exit",
        "drm-open",
        "drm-ioctl",
        "job-queue",
        "job-run",
        "job-signal",
        "job-done",
        "amdgpu-submit",
        "kfd-open",
        "kfd-ioctl",
        "i915-submit",
        "i915-wait",
    ];
    ensure!(
        probes
            .into_iter()
            .chain(has_xe.then_some("xe-submit"))
            .all(|probe| status(probe) == Some("working")),
        "{doctor}"
    );
    ensure!(list(&doctor, "checks").iter().all(|check| check["status"] != "failed"), "{doctor}");

    // vgem has a render node and real clients, but no hardware. So it is no GPU.
    otop.next_tick()?;
    let client = std::fs::File::open("/dev/dri/renderD128")?;
    spawn("rocm", || std::fs::File::open("/dev/kfd").map_or(Ok(()), |_| Ok(())))?.wait()?;
    let tick = otop.next_tick()?;
    ensure!(list(&tick, "devices").iter().all(|device| device["id"] != "vgem"), "{tick}");
    ensure!(row(&tick, "scenario").is_err(), "{tick}");
    ensure!(otop.stop()?.rows("rocm").count() > 0, "a process that opened /dev/kfd is missing");
    drop(client);

    i915()?;
    intel::i915_totals()?;
    if has_xe {
        xe()?;
        intel::xe_totals()?;
    } else {
        println!("    SKIPPED xe: this kernel has none");
    }
    evicted_buffer()?;
    user_queues()
}

/// The rows of this process, live and from a recording, while it plays a driver.
pub fn watch(driver: &str, play: impl FnOnce() -> Result<()>) -> Result<[Report; 2]> {
    guest::shell(&format!(
        "mkdir -p /tmp/sys/class/drm/card0/device; printf 'DRIVER={driver}\nPCI_SLOT_NAME={CARD}\n' >/tmp/sys/class/drm/card0/device/uevent"
    ))?;
    let recorder = otop::start("record --sysfs /tmp/sys --force -o /tmp/recording")?;
    let mut live = Command::new("otop");
    live.args(["--sysfs", "/tmp/sys"]);
    let live = Otop::start_with(live, "5s")?;
    play()?;
    let live = live.stop()?;
    otop::answer(recorder).ok();
    ensure!(otop::stderr().is_empty(), "{}", otop::stderr());
    let recorded = Command::new("otop")
        .args(["list", "--format", "json", "--from", "/tmp/recording"])
        .output()?;
    Ok([live, Report { ticks: vec![serde_json::from_slice(&recorded.stdout)?] }])
}

/// Each job took a little over 40 ms.
fn expect_jobs(report: &Report, engine: &str) -> Result<()> {
    let counts = ["jobs", "finished_jobs"]
        .map(|figure| report.sum("scenario", &format!("/engines/{engine}/{figure}")));
    let rows: Vec<_> =
        report.rows("scenario").filter(|row| number(&row["finished_jobs"]) > 0).collect();
    let is_right = |row: &&Value| {
        row["device"] == CARD
            && row["jobs_source"] == "ebpf"
            && row["busy_percent"].is_null()
            && (37_000_000..80_000_000).contains(&number(&row["latency_p50_ns"]))
    };
    ensure!(counts == [JOBS; 2] && rows.iter().all(is_right), "{counts:?} on {engine}: {rows:?}");
    Ok(())
}

fn i915() -> Result<()> {
    let mut arena = Arena::new("i915")?;
    let device = arena.device(CARD)?;
    let card = arena.object(&[("drm_i915_private.drm.dev", &device.to_ne_bytes())])?;
    let engine = arena.object(&[
        ("intel_engine_cs.i915", &card.to_ne_bytes()),
        ("intel_engine_cs.name", b"vcs0"),
    ])?;
    let (mut least_ns, mut most_ns) = (0, 0);
    let reports = watch("i915", || {
        (1..=JOBS).try_for_each(|seqno| {
            let fields = [
                ("i915_request.engine", engine),
                ("i915_request.fence.ops", arena.fence_operations()?),
                ("i915_request.fence.context", 77),
                ("i915_request.fence.seqno", seqno),
            ]
            .map(|(path, value)| (path, value.to_ne_bytes()));
            let request =
                [arena.object(&fields.each_ref().map(|(path, bytes)| (*path, &bytes[..])))?, 0, 0];
            arena.fire(&["i915_request_add"], request)?;
            let outer_ns = now_ns();
            arena.fire(&["i915_request_wait_begin"], request)?;
            sleep(ms(40));
            // Every other signal is missed, and retiring must make up for it.
            if seqno % 2 == 0 {
                arena.fire(&["dma_fence_signaled"], request)?;
            }
            arena.fire(&["i915_request_wait_end"], request)?;
            (least_ns, most_ns) = (least_ns + 40_000_000, most_ns + now_ns() - outer_ns);
            if seqno % 2 == 0 { Ok(()) } else { arena.fire(&["i915_request_retire"], request) }
        })
    })?;
    for report in &reports {
        expect_jobs(report, "video")?;
        let waited_ns = report.sum("scenario", "/cpu_wait_ns");
        ensure!((least_ns..=most_ns).contains(&waited_ns), "{waited_ns} in waits");
        ensure!(
            report
                .rows("scenario")
                .all(|row| number(&row["finished_jobs"]) == 0 || row["wait_ns"].is_null()),
            "a wait is made up"
        );
    }
    Ok(())
}

fn xe() -> Result<()> {
    let mut arena = Arena::new("xe")?;
    let (device, name) = (arena.device(CARD)?, arena.text("some-queue")?);
    let scheduler = arena
        .object(&[
            ("drm_gpu_scheduler.dev", &device.to_ne_bytes()),
            ("drm_gpu_scheduler.name", &name.to_ne_bytes()),
        ])?
        .to_ne_bytes();
    let queue = arena.object(&[("xe_exec_queue.class", &5u32.to_ne_bytes())])?.to_ne_bytes();
    let operations = arena.fence_operations()?.to_ne_bytes();
    let finished = arena.offset("drm_sched_fence.finished").context("no second fence")?;
    let reports = watch("xe", || {
        (1..=JOBS).try_for_each(|seqno| {
            let fence = arena.object(&[
                ("drm_sched_fence.sched", &scheduler),
                ("drm_sched_fence.parent", &queue),
                ("drm_sched_fence.scheduled.ops", &operations),
                ("drm_sched_fence.finished.ops", &operations),
                ("drm_sched_fence.finished.seqno", &seqno.to_ne_bytes()),
            ])?;
            let job = arena.object(&[
                ("xe_sched_job.q", &queue),
                ("xe_sched_job.drm.sched", &scheduler),
                ("xe_sched_job.drm.s_fence", &fence.to_ne_bytes()),
            ])?;
            for names in [
                &["xe_sched_job_exec"][..],
                &["drm_sched_job_queue", "drm_sched_job"],
                &["drm_sched_job_run", "drm_run_job"],
            ] {
                arena.fire(names, [job, 0, 0])?;
            }
            arena.fire(&["dma_fence_signaled"], [fence, 0, 0])?;
            sleep(ms(40));
            if seqno == JOBS {
                arena.fire(&["xe_sched_job_timedout"], [job, 0, 0])?;
            }
            arena.fire(&["drm_sched_job_done", "drm_sched_process_job"], [fence, 0, 0])?;
            arena.fire(&["dma_fence_signaled"], [fence + finished, 0, 0])
        })
    })?;
    ensure!(
        reports[1].ticks[0]["events"][0]["ring"] == "ccs",
        "no timeout: {}",
        reports[1].ticks[0]["events"]
    );
    reports.iter().try_for_each(|report| expect_jobs(report, "ccs"))
}

/// This process evicts a buffer that another has made, and that this one has mapped since.
fn evicted_buffer() -> Result<()> {
    const TTM_PL_TT: u64 = 1;
    const TTM_PL_VRAM: u64 = 2;
    let mut arena = Arena::new("amdgpu")?;
    let mut maker_pid = 0;
    watch("amdgpu", || {
        let maker = spawn("maker", || {
            let _client = std::fs::File::open("/dev/dri/renderD128")?;
            sleep(ms(9_999_999));
            Ok(())
        })?;
        maker_pid = maker.0.as_raw_pid() as u32;
        sleep(ms(500));
        let mut mapping = 0u64;
        for pid in [maker_pid, std::process::id()] {
            let space = address_space(&mut arena, pid)?;
            mapping = arena.object(&[
                ("amdgpu_vm_bo_base.vm", &space.to_ne_bytes()),
                ("amdgpu_vm_bo_base.next", &mapping.to_ne_bytes()),
            ])?;
        }
        let buffer = arena.object(&[("amdgpu_bo.vm_bo", &mapping.to_ne_bytes())])?;
        let unmapped = arena.object(&[])?;
        arena.fire(&["amdgpu_bo_move"], [buffer, TTM_PL_TT, TTM_PL_VRAM])?;
        arena.fire(&["amdgpu_bo_move"], [unmapped, TTM_PL_TT, TTM_PL_VRAM])?;
        maker.kill()
    })?;
    let mut found = Vec::new();
    for block in flips::recorded_blocks()? {
        let timeline = &block.timeline;
        let pid_of = |owner: u32| flips::pid_of(&timeline.owners[owner as usize]);
        for eviction in &timeline.evictions {
            let mut buffers = timeline.evicted_buffers.iter();
            let buffer = buffers.find(|buffer| buffer.time_ns == eviction.time_ns);
            found.push([pid_of(eviction.owner), buffer.and_then(|buffer| pid_of(buffer.owner))]);
        }
    }
    let mover = Some(std::process::id().into());
    ensure!(found == [[mover, Some(maker_pid.into())], [mover, None]], "evicted: {found:?}");
    Ok(())
}

/// An `amdgpu_vm` in which this process has submitted a job.
fn address_space(arena: &mut Arena, pid: u32) -> Result<u64> {
    if arena.offset("amdgpu_vm.task_info.tgid").is_some() {
        return arena.object(&[("amdgpu_vm.task_info.tgid", &pid.to_ne_bytes())]);
    }
    let task = arena.object(&[("amdgpu_task_info.tgid", &pid.to_ne_bytes())])?;
    arena.object(&[("amdgpu_vm.task_info", &task.to_ne_bytes())])
}

fn user_queues() -> Result<()> {
    let mut arena = Arena::new("amdgpu")?;
    if !arena.has("amdgpu_userq_emit_fence") {
        println!("    SKIPPED user queues: this kernel has no event for them");
        return Ok(());
    }
    let (device, queue) = (
        arena.device(CARD)?,
        arena.object(&[("amdgpu_usermode_queue.queue_type", &1u32.to_ne_bytes())])?,
    );
    let operations = arena.fence_operations()?.to_ne_bytes();
    let reports = watch("amdgpu", || {
        (1..=JOBS).try_for_each(|seqno| {
            let fence = arena.object(&[
                ("amdgpu_userq_fence.base.ops", &operations),
                ("amdgpu_userq_fence.base.seqno", &seqno.to_ne_bytes()),
            ])?;
            arena.fire(&["amdgpu_userq_emit_fence"], [device, queue, fence])?;
            sleep(ms(40));
            arena.fire(&["dma_fence_signaled"], [fence, 0, 0])
        })
    })?;
    reports.iter().try_for_each(|report| expect_jobs(report, "compute"))
}
