//! The figures of one screen in a span of time.

use serde::Serialize;

use crate::sample::Text;

/// What one screen showed in a span of time.
///
/// A frame time is the time from one frame to the next. The time in which a screen rests, because
/// nobody has anything new to show, is no frame time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScreenFrames {
    /// The id of the device that drives it.
    pub device: Text,
    /// That device's index. `None` for a display controller that is no GPU.
    pub device_index: Option<u32>,
    /// The name of its connector, such as `DP-1`. `None` if that could not be read.
    pub name: Option<Text>,
    /// The index of its display controller on the device.
    pub crtc: u32,
    /// The refresh rate of its latest mode. With variable refresh this is the highest rate.
    pub refresh_hz: Option<f64>,
    /// Whether it showed a frame with variable refresh.
    pub variable_refresh: bool,
    /// How many frames it showed.
    pub flips: u64,
    /// How many refreshes repeated an old frame although a new one was wanted. `None` if that is
    /// known of none of its frames.
    pub dropped_frames: Option<u64>,
    /// The frames that it showed in a second, with its rests included. `None` for a span of under 50 ms.
    pub fps: Option<f64>,
    /// The frames a second that the slowest 1 % of its frame times amount to. This and the next
    /// three are `None` if it has no frame time.
    pub low_1_percent_fps: Option<f64>,
    /// The median frame time.
    pub frame_time_p50_ns: Option<u64>,
    /// The frame time that 99 % of the frames did not exceed.
    pub frame_time_p99_ns: Option<u64>,
    /// The longest frame time.
    pub frame_time_max_ns: Option<u64>,
    /// The median time from a frame's commit until the screen began to show it. This and the next
    /// two are `None` if it showed no frame.
    pub latency_p50_ns: Option<u64>,
    /// The latency that 99 % of the frames did not exceed.
    pub latency_p99_ns: Option<u64>,
    /// The longest latency.
    pub latency_max_ns: Option<u64>,
}

impl ScreenFrames {
    /// Its connector's name, or else a name such as `crtc-0`.
    pub fn label(&self) -> String {
        match &self.name {
            Some(name) => name.to_string(),
            None => format!("crtc-{}", self.crtc),
        }
    }
}
