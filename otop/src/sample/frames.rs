//! What the kernel reports of screens, and of the threads that draw for them.
//!
//! A compositor "commits" a frame to a screen. The kernel waits for the frame's fences, and the
//! screen then shows it at a vblank. That is a "flip". `model::frames` works out what flips mean.

use serde::{Deserialize, Serialize};

use super::{FenceId, Text};

/// A display controller that is on, with the monitor that it drives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Screen {
    pub device: Text,
    /// The index of the display controller on its device.
    pub crtc: u32,
    /// The name of its connector, such as `DP-1`.
    pub name: Option<Text>,
    /// The time between two vblanks in its mode. With variable refresh this is the shortest time.
    pub period_ns: Option<u64>,
}

impl Screen {
    /// Its connector's name, or else `crtc-N`.
    pub fn label(&self) -> Text {
        self.name.clone().unwrap_or_else(|| format!("crtc-{}", self.crtc).into())
    }
}

/// One frame on its way to a screen. A commit that only moves the mouse pointer is no frame.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flip {
    /// An index into the timeline's screens.
    pub screen: u32,
    /// Who committed it, as an index into the timeline's owners.
    pub owner: u32,
    pub committed_ns: u64,
    /// The plain fences of the buffers that it shows, whether they were signalled already or not.
    /// The one that was signalled last comes first.
    pub fences: Vec<FenceId>,
    /// When the last of its fences was signalled, or `committed_ns` if all had been by then. It is
    /// `None` if that has not happened yet, or was not seen.
    pub ready_ns: Option<u64>,
    /// When the screen began to show it. It is `None` if the frame is still on its way. The
    /// kernel reports a flip a little late, so this can be just before the timeline's start.
    pub shown_ns: Option<u64>,
    /// The screen's running count of vblanks at `shown_ns`. It is always 0 if the driver keeps no
    /// count, as NVIDIA's does not.
    pub vblank: u32,
    pub pacing: Pacing,
}

/// What decides when a frame is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pacing {
    /// It waits for the next vblank, and those come at a fixed rate.
    #[default]
    Fixed,
    /// The screen has variable refresh, and waits for the frame.
    Variable,
    /// It is shown at once, in the middle of a refresh.
    Tearing,
    /// It turns the screen on or changes its mode. The time since the frame before means nothing.
    Modeset,
}

/// The CPU scheduler's totals for one thread, since the thread began.
///
/// They are read when a process submits a job or commits a frame, for the thread that does so and
/// for the process's main thread. Only a machine with a screen has such readings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuReading {
    pub time_ns: u64,
    /// The thread's process, as an index into the timeline's owners.
    pub owner: u32,
    pub tid: u32,
    /// For how long the thread has run. For a thread that is running, the kernel may not have added
    /// the time since its latest timer tick, which is up to 4 ms at the usual rate.
    pub ran_ns: u64,
    /// For how long it has waited for a CPU. It is `None` if the kernel does not count that. A wait
    /// is added when it ends.
    pub waited_ns: Option<u64>,
}
