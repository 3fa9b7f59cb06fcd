//! One recording of a scene, with what the ledger says of the same time.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use otop_rig::ledger::Flip;

use super::stage::{Compositor, Painter};
use crate::support::recorder::FILE;
use crate::support::*;

/// With `cargo xtask vm --keep`, this folder exists and comes back to the host.
const KEPT: &str = "/tmp/kept";

/// The test driver's screens, in the order of its ledger.
pub const SCREENS: [&str; 2] = ["DP-1", "DP-2"];

/// A scene, and the compositor under which it plays.
#[derive(Clone, Copy)]
pub struct Setting {
    pub compositor: Compositor,
    pub scene: &'static str,
}

/// The right answer to `otop why`.
#[derive(Debug)]
pub enum Answer {
    Healthy,
    /// All is well, and the screen stood still for this span.
    Paused(Range<u64>),
    Fault {
        cause: &'static str,
        culprit: Option<Culprit>,
    },
}

#[derive(Debug)]
pub struct Culprit {
    pub name: &'static str,
    /// A culprit that ran several times has several.
    pub pids: Vec<u64>,
}

impl Answer {
    pub fn blames(cause: &'static str, name: &'static str, pids: &[u64]) -> Self {
        Self::Fault { cause, culprit: Some(Culprit { name, pids: pids.to_vec() }) }
    }
}

/// How fast a program drew, by its own count.
#[derive(Debug)]
pub struct OwnCount {
    pub name: &'static str,
    pub pid: u64,
    pub fps: f64,
}

/// A scene's recording, which is in [`FILE`].
pub struct Take {
    pub setting: Setting,
    pub span: Range<u64>,
    pub own_counts: Vec<OwnCount>,
    /// Every flip since the compositor started.
    flips: Vec<Flip>,
}

impl Take {
    /// Records while `action` runs. The recording also has a little time before and after it.
    pub fn record(
        setting: Setting,
        painters: &[Painter],
        action: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let recorder = Recorder::start("")?;
        action()?;
        let span = recorder.stop()?.span()?;
        // A frame that was on its way at the end must have reached the ledger.
        sleep(ms(100));
        let mut own_counts = Vec::new();
        for painter in painters {
            if let Some(fps) = painter.fps(&span)? {
                own_counts.push(OwnCount { name: painter.name, pid: painter.pid(), fps });
            }
        }
        Ok(Self { setting, span, own_counts, flips: ledger::flips()? })
    }

    /// Records a scene in which nothing changes. A slow program's own count is a frame off at each
    /// edge, and over three seconds that is less than the 2 % which its rate may be off.
    pub fn steady(setting: Setting, painters: &[Painter]) -> Result<Self> {
        Self::record(setting, painters, || {
            sleep(ms(3_000));
            Ok(())
        })
    }

    pub fn flips_on(&self, screen: usize) -> Vec<&Flip> {
        let is_wanted =
            |flip: &&Flip| flip.screen == screen as u64 && self.span.contains(&flip.shown_ns);
        self.flips.iter().filter(is_wanted).collect()
    }

    /// The vblanks between the recording's flips that had no flip. Where a program wants to draw
    /// for every vblank, these are the dropped frames.
    pub fn empty_vblanks(&self, screen: usize) -> u64 {
        let flips = self.flips_on(screen);
        flips.windows(2).map(|pair| pair[1].vblank - pair[0].vblank - 1).sum()
    }

    /// How many jobs the compositor submitted. Under direct scanout it submits none.
    pub fn compositors_jobs(&self) -> Result<usize> {
        let pid = self.setting.compositor.pid()?;
        let mut jobs = ledger::read()?;
        jobs.retain(|job| job.pid == pid && job.flags == 0 && self.span.contains(&job.queued_ns));
        Ok(jobs.len())
    }

    /// Keeps the recording with the ledgers and the right answer, if the host wants them.
    pub fn keep(&self, answer: &Answer) -> Result<()> {
        if !Path::new(KEPT).exists() {
            return Ok(());
        }
        let name = format!("{}-{}", self.setting.compositor.name(), self.setting.scene);
        let mut folder = format!("{KEPT}/{name}");
        let mut number = 1;
        while Path::new(&folder).exists() {
            number += 1;
            folder = format!("{KEPT}/{name}-{number}");
        }
        // The sixth field of both ledgers is a time: when it was shown, and when it was queued.
        let in_span = format!("awk '$6 >= {} && $6 < {}'", self.span.start, self.span.end);
        guest::shell(&format!(
            "mkdir {folder}; cd {folder}; cp {FILE} recording.otop
            {in_span} /proc/testgpu_flips >flips.txt
            {in_span} /proc/testgpu_ledger >jobs.txt"
        ))?;
        Ok(std::fs::write(format!("{folder}/truth.txt"), self.describe(answer)?)?)
    }

    fn describe(&self, answer: &Answer) -> Result<String> {
        let compositor = self.setting.compositor;
        let mut text = String::new();
        writeln!(text, "scene: {}", self.setting.scene)?;
        writeln!(text, "compositor: {} ({})", compositor.process_name(), compositor.pid()?)?;
        writeln!(text, "compositor's jobs: {}", self.compositors_jobs()?)?;
        writeln!(text, "span: {:?} ns", self.span)?;
        writeln!(text, "right answer: {answer:?}")?;
        for (screen, name) in SCREENS.iter().enumerate() {
            let flips = self.flips_on(screen).len();
            let empty = self.empty_vblanks(screen);
            writeln!(text, "{name}: {flips} flips, with {empty} empty vblanks between them")?;
        }
        for count in &self.own_counts {
            writeln!(text, "{} ({}): {:.2} fps", count.name, count.pid, count.fps)?;
        }
        Ok(text)
    }
}
