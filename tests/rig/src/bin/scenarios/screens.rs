//! The commits and waits that a healthy desktop seldom makes, from a compositor of the rig's own.
//!
//! This drives otop's library and not its command, so that it can take a sample after each step.

use std::os::fd::AsFd;

use otop_library::sample::{Flip, Pacing, Sample, Wait};
use otop_library::source::{Machine, Options};
use otop_rig::display::{Display, NONBLOCK, WITH_EVENT};
use otop_rig::gpu::ask_if_readable;
use otop_rig::ledger::Entry;

use crate::support::arena::without_programs;
use crate::support::flips::pid_of;
use crate::support::*;

/// otop's times and the ledger's are taken a few thousand instructions apart.
const CLOSE_NS: u64 = 50_000;

struct Desk {
    machine: Machine,
    display: Display,
    gpu: Gpu,
}

pub fn commits_and_polls() -> Result<()> {
    modprobe_amdgpu("screens=2")?;
    let mut options = Options::default();
    options.frames = true;
    let mut desk =
        Desk { machine: Machine::open(&options), display: Display::open()?, gpu: Gpu::open(0)? };
    desk.first_screen_comes_late()?;
    desk.commits_of_every_kind()?;
    desk.frame_behind_a_long_job()?;
    desk.eventfds()?;
    desk.skipped_flip()?;
    desk.screens_go_dark()
}

fn names(sample: &Sample) -> Vec<&str> {
    sample.timeline.screens.iter().filter_map(|screen| screen.name.as_deref()).collect()
}

/// How many system calls for reading this thread has made.
fn reads_so_far() -> Result<u64> {
    let counts = std::fs::read_to_string("/proc/thread-self/io")?;
    let count = counts.lines().find_map(|line| line.strip_prefix("syscr: "));
    Ok(count.context("the kernel counts no reads")?.parse()?)
}

fn latest_job() -> Result<Entry> {
    ledger::read()?.pop().context("no job")
}

/// The waits of this process. The kernel's worker for a commit waits for its fences too.
fn own_waits<'a>(sample: &Sample, waits: &'a [Wait]) -> Vec<&'a Wait> {
    let own_pid = Some(std::process::id().into());
    let is_own = |wait: &&Wait| pid_of(&sample.timeline.owners[wait.owner as usize]) == own_pid;
    waits.iter().filter(is_own).collect()
}

/// The sample has one wait of this process, from about `start_ns` to the end of the latest job.
fn expect_wait_for_latest_job(sample: &Sample, start_ns: u64) -> Result<()> {
    let job = latest_job()?;
    let waits = own_waits(sample, &sample.timeline.waits);
    let is_right = |wait: &Wait| {
        wait.fence.to_string() == job.fence
            && wait.start_ns.abs_diff(start_ns) < CLOSE_NS
            && wait.end_ns.abs_diff(job.ended_ns) < CLOSE_NS
    };
    ensure!(waits.len() == 1 && is_right(waits[0]), "{waits:?} from {start_ns} for {job:?}");
    Ok(())
}

impl Desk {
    /// Takes a sample, whose shown frames must be exactly the ledger's.
    fn sample(&mut self) -> Result<Sample> {
        let sample = self.machine.sample();
        ensure!(sample.notes.is_empty(), "{:?}", sample.notes);
        ensure!(sample.coverage.frames, "frames were not followed");
        ensure!(sample.lost_events == 0, "{} events were lost", sample.lost_events);
        let timeline = &sample.timeline;
        let span = timeline.start_ns..sample.monotonic_ns;
        let mut found = Vec::new();
        for flip in timeline.flips.iter().filter(|flip| flip.pacing == Pacing::Fixed) {
            let crtc = u64::from(timeline.screens[flip.screen as usize].crtc);
            found.extend(flip.shown_ns.map(|shown_ns| (crtc, shown_ns)));
        }
        let truths = ledger::flips()?.into_iter().filter(|flip| span.contains(&flip.shown_ns));
        let truths: Vec<_> = truths.map(|flip| (flip.screen, flip.shown_ns)).collect();
        ensure!(found == truths, "{found:?} are not {truths:?}");
        Ok(sample)
    }

    fn reads_in_a_sample(&mut self) -> Result<u64> {
        let before = reads_so_far()?;
        self.machine.sample();
        Ok(reads_so_far()? - before)
    }

    fn first_screen_comes_late(&mut self) -> Result<()> {
        self.machine.sample();
        let while_searching = self.reads_in_a_sample()?;
        // After this long otop stops looking at the connectors, until there is a commit.
        sleep(ms(1_500));
        self.machine.sample();
        let at_rest = self.reads_in_a_sample()?;
        ensure!(at_rest < while_searching, "it still makes {at_rest} reads");
        let dark = self.machine.sample();
        ensure!(!dark.coverage.jobs && !dark.coverage.frames, "it traces without a screen");
        ensure!(!aya::programs::loaded_programs().flatten().any(is_on_frames), "it has probes");

        self.display.switch_on(0)?;
        // One sample notices the screen, and the next attaches the probes.
        for _ in 0..2 {
            ensure!(!self.machine.sample().coverage.frames, "it claims to have seen every frame");
        }
        ensure!(names(&self.sample()?) == ["DP-1"], "the screen at rest is missing");

        self.display.switch_on(1)?;
        let sample = self.sample()?;
        let flips = &sample.timeline.flips;
        let is_modeset = |flip: &Flip| flip.pacing == Pacing::Modeset && flip.shown_ns.is_some();
        ensure!(flips.len() == 1 && is_modeset(&flips[0]), "{flips:?}");
        ensure!(names(&sample) == ["DP-1", "DP-2"], "{:?}", sample.timeline.screens);
        Ok(())
    }

    fn commits_of_every_kind(&mut self) -> Result<()> {
        for flags in [NONBLOCK | WITH_EVENT, NONBLOCK, 0] {
            self.display.commit(&[0, 1], None, flags)?;
            sleep(ms(40));
            if flags & WITH_EVENT != 0 {
                self.display.wait_for_event()?;
                self.display.wait_for_event()?;
            }
            let flips = self.sample()?.timeline.flips;
            ensure!(flips.len() == 2, "with the flags {flags:#x}: {flips:?}");
        }
        Ok(())
    }

    /// The job bypasses the scheduler, as those of i915 and NVIDIA do.
    fn frame_behind_a_long_job(&mut self) -> Result<()> {
        let job = self.gpu.submit(Job::new(ms(600)).flags(gpu::DIRECT))?;
        let fence = self.gpu.sync_file(job)?;
        self.display.commit(&[0], Some(fence.as_fd()), NONBLOCK | WITH_EVENT)?;
        let polled_ns = now_ns();
        for _ in 0..2 {
            ask_if_readable(fence.as_fd())?;
            sleep(ms(110));
            // Another program's vblank must not pass for the flip.
            self.display.wait_for_vblank()?;
            let sample = self.sample()?;
            let flips = &sample.timeline.flips;
            ensure!(flips.len() == 1 && flips[0].ready_ns.is_none(), "{flips:?}");
            let waits = own_waits(&sample, &sample.timeline.open_waits);
            ensure!(waits.len() == 1, "the open waits are {waits:?}");
        }
        self.display.wait_for_event()?;
        let sample = self.sample()?;
        let job = latest_job()?;
        let flip = sample.timeline.flips.first().context("no flip")?;
        let is_right = flip.fences.len() == 1
            && flip.fences[0].to_string() == job.fence
            && flip.ready_ns.is_some_and(|ready_ns| ready_ns.abs_diff(job.ended_ns) < CLOSE_NS);
        ensure!(is_right, "{flip:?} waited for {job:?}");
        expect_wait_for_latest_job(&sample, polled_ns)
    }

    fn eventfds(&mut self) -> Result<()> {
        let timeline = self.gpu.new_timeline()?;
        let asked_ns = now_ns();
        let Ok(_early) = self.gpu.eventfd(timeline, 1) else {
            println!("    SKIPPED eventfds: this kernel's syncobjs have none");
            return Ok(());
        };
        // This point's work is submitted only after the request.
        sleep(ms(5));
        self.gpu.add_point(timeline, 1, self.gpu.submit(Job::new(ms(10)))?)?;
        sleep(ms(20));
        expect_wait_for_latest_job(&self.sample()?, asked_ns)?;

        // A later point on the timeline has nothing to do with the wait.
        let slow = self.gpu.submit(Job::new(ms(20)).ring(gpu::COPY))?;
        self.gpu.add_point(timeline, 2, self.gpu.submit(Job::new(ms(10)))?)?;
        self.gpu.add_point(timeline, 3, slow)?;
        let asked_ns = now_ns();
        let _late = self.gpu.eventfd(timeline, 2)?;
        sleep(ms(30));
        expect_wait_for_latest_job(&self.sample()?, asked_ns)
    }

    fn skipped_flip(&mut self) -> Result<()> {
        without_programs(&["frame_flip"], || self.display.commit(&[0], None, 0))?;
        self.display.commit(&[0], None, 0)?;
        let sample = self.machine.sample();
        let flips = &sample.timeline.flips;
        let truth = ledger::flips()?.pop().context("no flip")?;
        ensure!(sample.lost_events == 1, "{} events were lost", sample.lost_events);
        ensure!(flips.len() == 1 && flips[0].shown_ns == Some(truth.shown_ns), "{flips:?}");
        ensure!(flips[0].committed_ns >= truth.committed_ns, "{flips:?} is not {truth:?}");
        Ok(())
    }

    fn screens_go_dark(&mut self) -> Result<()> {
        self.display.switch_off(0)?;
        ensure!(names(&self.sample()?) == ["DP-2"], "a dark screen is listed");
        self.display.switch_off(1)?;
        ensure!(names(&self.sample()?).is_empty(), "a dark screen is listed");
        let dark = self.machine.sample();
        ensure!(!dark.coverage.jobs && !dark.coverage.frames, "it traces without a screen");
        Ok(())
    }
}

fn is_on_frames(program: aya::programs::ProgramInfo) -> bool {
    program
        .name_as_str()
        .is_some_and(|name| name.starts_with("frame_") || name == "submitter_times")
}
