//! A running compositor, and the programs that a scene puts on its screens.

use std::ops::Range;
use std::process::{Child as Process, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use crate::support::*;

pub const LOG: &str = "/tmp/desktop/log";

#[derive(Clone, Copy, PartialEq)]
pub enum Compositor {
    Weston,
    Sway,
    Kwin,
}

impl Compositor {
    /// Its name for the `desktop` script.
    pub fn name(self) -> &'static str {
        match self {
            Self::Weston => "weston",
            Self::Sway => "sway",
            Self::Kwin => "kwin",
        }
    }

    pub fn process_name(self) -> &'static str {
        if self == Self::Kwin { "kwin_wayland" } else { self.name() }
    }

    pub fn pid(self) -> Result<u64> {
        let output = Command::new("pidof").arg(self.process_name()).output()?;
        String::from_utf8(output.stdout)?.trim().parse().context("the compositor is gone")
    }

    pub fn signal(self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.pid()? as i32).context("no pid")?;
        Ok(kill_process(pid, signal)?)
    }

    /// Sets it for the main thread, and takes away any real-time priority.
    pub fn set_nice(self, nice: i32) -> Result<()> {
        let pid = self.pid()? as i32;
        let parameters = libc::sched_param { sched_priority: 0 };
        // SAFETY: the call only reads the parameters.
        let status = unsafe { libc::sched_setscheduler(pid, libc::SCHED_OTHER, &parameters) };
        ensure!(status == 0, std::io::Error::last_os_error());
        Ok(rustix::process::setpriority_process(Pid::from_raw(pid), nice)?)
    }

    /// Starts a program in a window on each screen. Only sway can be told where a window goes, so
    /// the others get one program, on their first screen.
    pub fn fill_screens(self) -> Result<Vec<Painter>> {
        let mut painters = vec![Painter::windowed("browser", ms(2))?];
        if self == Self::Sway {
            let editor = Painter::windowed("editor", ms(1))?;
            editor.move_to_second_screen(Refresh::Fixed)?;
            painters.push(editor);
        }
        Ok(painters)
    }
}

/// How the second screen refreshes.
#[derive(PartialEq)]
pub enum Refresh {
    Fixed,
    Variable,
}

/// weston-simple-egl under another name, which counts its own frames. It ends when it is dropped.
pub struct Painter {
    pub name: &'static str,
    process: Process,
}

impl Painter {
    /// Returns once it draws. Each of its frames is one job of this length.
    pub fn windowed(name: &'static str, job: Duration) -> Result<Self> {
        Self::start(name, job, &[])
    }

    pub fn fullscreen(name: &'static str, job: Duration) -> Result<Self> {
        Self::start(name, job, &["-f"])
    }

    fn start(name: &'static str, job: Duration, options: &[&str]) -> Result<Self> {
        guest::shell(&format!("rm -f /tmp/desktop/{name}.pace; : >/tmp/desktop/{name}.frames"))?;
        let mut command = Command::new("desktop");
        command.args(["paint", name, &job.as_micros().to_string()]).args(options);
        command.stdout(Stdio::null()).stderr(std::fs::File::options().append(true).open(LOG)?);
        let painter = Self { name, process: command.spawn()? };
        for _ in 0..300 {
            sleep(ms(100));
            if painter.frame_times()?.len() >= 15 {
                return Ok(painter);
            }
        }
        bail!("{name} does not draw:\n{}", std::fs::read_to_string(LOG)?)
    }

    pub fn pid(&self) -> u64 {
        u64::from(self.process.id())
    }

    pub fn set_job(&self, length: Duration) -> Result<()> {
        let limit = Some(length.as_micros() as u64);
        let limit = Rlimit { current: limit, maximum: limit };
        prlimit(Some(Pid::from_child(&self.process)), Resource::Locks, limit)?;
        Ok(())
    }

    /// It then sleeps between its frames.
    pub fn cap(&self, fps: u64) -> Result<()> {
        guest::shell(&format!("desktop pace {} {} 0", self.name, 1_000_000 / fps))
    }

    /// It then keeps the CPU busy for this long in each frame.
    pub fn compute(&self, length: Duration) -> Result<()> {
        guest::shell(&format!("desktop pace {} 0 {}", self.name, length.as_micros()))
    }

    /// This works only under sway.
    pub fn move_to_second_screen(&self, refresh: Refresh) -> Result<()> {
        let adaptive_sync = if refresh == Refresh::Variable { "on" } else { "off" };
        let set_refresh = format!("output DP-2 adaptive_sync {adaptive_sync}");
        let move_window = format!("[pid={}] move to workspace second", self.pid());
        guest::shell(&format!("desktop tell_sway '{set_refresh}; {move_window}'"))
    }

    fn frame_times(&self) -> Result<Vec<u64>> {
        let text = std::fs::read_to_string(format!("/tmp/desktop/{}.frames", self.name))?;
        Ok(text.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    /// Its frames a second, by its own count. It is `None` if it drew fewer than two.
    pub fn fps(&self, span: &Range<u64>) -> Result<Option<f64>> {
        let mut times = self.frame_times()?;
        times.retain(|time_ns| span.contains(time_ns));
        let [first_ns, .., last_ns] = times[..] else { return Ok(None) };
        Ok(Some((times.len() - 1) as f64 * 1e9 / (last_ns - first_ns) as f64))
    }
}

impl Drop for Painter {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
