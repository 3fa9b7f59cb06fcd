//! A made-up desktop with one card and a screen at 60 Hz, as a recording of it would be.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use otop::record::{Encoded, file_header};
use otop::sample::{
    Coverage, CpuReading, DeviceReading, EvictedBuffer, Eviction, FenceId, Flip, Job, Outcome,
    Owner, ProcessId, ProcessReading, Ring, Sample, Screen, Submitter, Timeline, Wait,
};

use crate::tree::{CARD, Tree};

pub const MS: u64 = 1_000_000;
const SECOND: u64 = 1_000 * MS;
pub const PERIOD_NS: u64 = 16_666_667;
/// The recording begins here on the monotonic clock, and lasts for 180 refreshes.
const START_NS: u64 = 100 * SECOND;
const SECONDS: u64 = 3;
pub const REFRESHES: u64 = 180;
/// The compositor begins a frame this long before the vblank at which it is to be shown.
pub const LEAD_NS: u64 = 7 * MS;

/// The processes, as indexes into the timeline's owners. Their pids are 10, 20 and 30.
pub const COMPOSITOR: u32 = 0;
pub const GAME: u32 = 1;
pub const HOG: u32 = 2;
/// The owner of the jobs that the driver adds to the hog's calls.
const DRIVER_FOR_HOG: u32 = 3;

/// The rings, as indexes into the timeline's. The second takes the hardware away from the first.
pub const GFX: u32 = 0;
pub const GFX_HIGH: u32 = 1;
pub const COMPUTE: u32 = 2;
const RINGS: [&str; 3] = ["gfx_0.0.0", "gfx_0.1.0", "comp_1.0.0"];

pub struct Desktop {
    pub names: [&'static str; 3],
    pub screens: Vec<Screen>,
    pub follows_frames: bool,
    /// The process, if any, that is always running on a CPU.
    pub computing: Option<u32>,
    /// The process, if any, that waits for the end of each of its jobs.
    pub waiting: Option<u32>,
    pub jobs: Vec<Job>,
    pub flips: Vec<Flip>,
    /// When a buffer of the game was evicted to make room for the hog.
    evictions_ns: Vec<u64>,
    /// When each ring's latest job ends.
    free_ns: [u64; RINGS.len()],
}

/// The time of a vblank of the first screen.
pub fn vblank_ns(number: u64) -> u64 {
    START_NS + 10 * MS + number * PERIOD_NS
}

pub fn screen(crtc: u32, name: &str, period_ns: u64) -> Screen {
    Screen { device: CARD.into(), crtc, name: Some(name.into()), period_ns: Some(period_ns) }
}

impl Desktop {
    pub fn at_rest() -> Self {
        Self {
            names: ["weston", "game", "hog"],
            screens: vec![screen(0, "DP-1", PERIOD_NS)],
            follows_frames: true,
            computing: None,
            waiting: None,
            jobs: Vec::new(),
            flips: Vec::new(),
            evictions_ns: Vec::new(),
            free_ns: [0; RINGS.len()],
        }
    }

    /// The compositor and a windowed game draw for each of these vblanks.
    pub fn drawing_for(vblanks: impl IntoIterator<Item = u64>) -> Self {
        let mut desktop = Self::at_rest();
        for vblank in vblanks {
            desktop.composite(vblank);
        }
        desktop
    }

    /// A job of 55 ms gets ahead of the compositor's frame for vblank 90, which is shown at 93.
    pub fn with_stutter() -> Self {
        let mut desktop = Self::drawing_for(0..90);
        desktop.run(HOG, vblank_ns(90) - LEAD_NS - MS, 55 * MS);
        desktop.composite(90);
        for vblank in 94..REFRESHES {
            desktop.composite(vblank);
        }
        desktop
    }

    /// The compositor draws for 1 ms, and then lets the game draw for 2 ms.
    pub fn composite(&mut self, vblank: u64) {
        let begin_ns = vblank_ns(vblank) - LEAD_NS;
        let fence = self.run(COMPOSITOR, begin_ns, MS);
        self.commit(fence, begin_ns + MS / 10);
        self.run(GAME, begin_ns + MS / 2, 2 * MS);
    }

    /// The driver moves a buffer of the game out of the card, in a call of the hog.
    pub fn evict(&mut self, time_ns: u64, length_ns: u64) {
        self.evictions_ns.push(time_ns);
        self.run(DRIVER_FOR_HOG, time_ns, length_ns);
    }

    pub fn run(&mut self, owner: u32, queued_ns: u64, length_ns: u64) -> FenceId {
        self.run_on(GFX, owner, queued_ns, length_ns)
    }

    /// Queues a job, which starts when its ring is free. A ring's jobs must come in the order of time.
    pub fn run_on(&mut self, ring: u32, owner: u32, queued_ns: u64, length_ns: u64) -> FenceId {
        let started_ns = queued_ns.max(self.free_ns[ring as usize]);
        let done_ns = started_ns + length_ns;
        self.free_ns[ring as usize] = done_ns;
        let context = u64::from(2 * (owner * RINGS.len() as u32 + ring) + 3);
        let earlier = self.jobs.iter().filter(|job| job.id.context == context).count();
        let id = FenceId { context, seqno: earlier as u64 + 1 };
        self.jobs.push(Job {
            ring,
            owner,
            id,
            outcome: Outcome::Done,
            queued_ns: Some(queued_ns),
            ready_ns: Some(queued_ns),
            run_ns: Some(queued_ns),
            started_ns: Some(started_ns),
            done_ns: Some(done_ns),
            ..Job::default()
        });
        id
    }

    /// The compositor commits a job's buffer, which is shown at the first vblank after the job.
    pub fn commit(&mut self, fence: FenceId, committed_ns: u64) {
        let done_ns = self.jobs.iter().find(|job| job.id == fence).unwrap().done_ns.unwrap();
        let ready_ns = done_ns.max(committed_ns);
        let vblank = (0..).find(|&number| vblank_ns(number) > ready_ns).unwrap();
        self.flips.push(Flip {
            owner: COMPOSITOR,
            committed_ns,
            fences: vec![fence],
            ready_ns: Some(ready_ns),
            shown_ns: Some(vblank_ns(vblank)),
            vblank: vblank as u32,
            ..Flip::default()
        });
    }

    /// Adds a screen that shows a frame at each of its vblanks, with no job behind it.
    pub fn add_screen(&mut self, name: &str, period_ns: u64) {
        let crtc = self.screens.len() as u32;
        self.screens.push(screen(crtc, name, period_ns));
        for vblank in 0..SECONDS * SECOND / period_ns {
            let shown_ns = START_NS + 3 * MS + vblank * period_ns;
            self.flips.push(Flip {
                screen: crtc,
                owner: COMPOSITOR,
                committed_ns: shown_ns - 2 * MS,
                ready_ns: Some(shown_ns - 2 * MS),
                shown_ns: Some(shown_ns),
                vblank: vblank as u32,
                ..Flip::default()
            });
        }
        self.flips.sort_by_key(|flip| flip.shown_ns);
    }

    /// A baseline, and then a sample for each second.
    pub fn samples(&self) -> Vec<Sample> {
        let mut samples = vec![self.sample(START_NS, START_NS)];
        for second in 0..SECONDS {
            let start_ns = START_NS + second * SECOND;
            samples.push(self.sample(start_ns, start_ns + SECOND));
        }
        samples
    }

    pub fn record(&self, tree: &Tree) -> PathBuf {
        let samples = self.samples();
        let mut bytes = file_header();
        for (index, sample) in samples.iter().enumerate() {
            bytes.extend(Encoded::new(sample, 1).unwrap().to_bytes(index + 1 == samples.len()));
        }
        tree.write("desktop.otop", bytes);
        tree.path("desktop.otop")
    }

    fn add_events(&self, timeline: &mut Timeline, end_ns: u64) {
        let span = timeline.start_ns..end_ns;
        for &time_ns in self.evictions_ns.iter().filter(|time_ns| span.contains(time_ns)) {
            timeline.evictions.push(Eviction { time_ns, owner: HOG, device: None, bytes: None });
            timeline.evicted_buffers.push(EvictedBuffer { time_ns, owner: GAME });
        }
        for job in self.jobs.iter().filter(|job| Some(job.owner) == self.waiting) {
            if let Some(done_ns) = job.done_ns.filter(|done_ns| span.contains(done_ns)) {
                timeline.waits.push(Wait {
                    owner: job.owner,
                    fence: job.id,
                    start_ns: job.started_ns.unwrap(),
                    end_ns: done_ns,
                });
            }
        }
        for job in self.jobs.iter().filter(|job| Some(job.owner) == self.computing) {
            if let Some(time_ns) = job.queued_ns.filter(|time_ns| span.contains(time_ns)) {
                let ran_ns = time_ns - START_NS;
                let owner = job.owner;
                let reading = CpuReading { time_ns, owner, tid: 1, ran_ns, waited_ns: Some(0) };
                timeline.cpu_readings.push(reading);
            }
        }
    }

    fn sample(&self, start_ns: u64, end_ns: u64) -> Sample {
        let mut timeline =
            Timeline { start_ns, screens: self.screens.clone(), ..Timeline::default() };
        for (id, name) in (1..).zip(RINGS) {
            timeline.rings.push(Ring { device: CARD.into(), name: name.into(), id });
        }
        let mut processes = Vec::new();
        for (pid, name) in [10, 20, 30].into_iter().zip(self.names) {
            let id = ProcessId { pid, ..ProcessId::default() };
            let name = Some(name.into());
            processes.push(ProcessReading { id, name, uid: Some(pid), ..Default::default() });
            let submitter = Submitter::Process { id, marked: true };
            timeline.owners.push(Owner { submitter, tid: None, thread: None });
        }
        let submitter = Submitter::Process { id: processes[HOG as usize].id, marked: false };
        timeline.owners.push(Owner { submitter, tid: None, thread: None });
        self.add_events(&mut timeline, end_ns);

        let so_far = |time_ns: Option<u64>| time_ns.filter(|&ns| ns < end_ns);
        for job in &self.jobs {
            if so_far(job.queued_ns).is_some() && job.done_ns >= Some(start_ns) {
                let done_ns = so_far(job.done_ns);
                timeline.jobs.push(Job {
                    outcome: if done_ns.is_some() { Outcome::Done } else { Outcome::InFlight },
                    carried: job.queued_ns < Some(start_ns),
                    started_ns: so_far(job.started_ns),
                    done_ns,
                    ..job.clone()
                });
            }
        }
        for flip in &self.flips {
            if flip.committed_ns < end_ns && flip.shown_ns >= Some(start_ns) {
                let ready_ns = so_far(flip.ready_ns);
                timeline.flips.push(Flip {
                    ready_ns,
                    shown_ns: so_far(flip.shown_ns),
                    ..flip.clone()
                });
            }
        }

        let driver = Some("amdgpu".into());
        Sample {
            time: Some(UNIX_EPOCH + Duration::from_nanos(end_ns)),
            monotonic_ns: end_ns,
            devices: vec![DeviceReading { id: CARD.into(), driver, ..DeviceReading::default() }],
            processes,
            timeline,
            coverage: Coverage {
                scheduler: true,
                marks: true,
                jobs: true,
                frames: self.follows_frames,
                ..Coverage::default()
            },
            ..Sample::default()
        }
    }
}
