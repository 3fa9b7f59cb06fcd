//! The test driver's ioctls: see `tests/driver/uapi.h`.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub const HANG: u32 = 1;
pub const CANCEL: u32 = 2;
pub const INTERNAL: u32 = 4;
pub const DIRECT: u32 = 8;
pub const WRAPPED: u32 = 16;
pub const EVICT: u32 = 32;
pub const BLOCKING: u32 = 64;
pub const STALL_BEFORE: u32 = 128;
pub const STALL_AFTER: u32 = 256;

/// With `amdgpu=1`: the second gfx ring, and the first of each other engine's rings.
pub const GFX_HIGH: u32 = 1;
pub const COMPUTE: u32 = 2;
pub const COPY: u32 = 6;
pub const DECODE: u32 = 8;
pub const ENCODE: u32 = 10;

const WAIT: u64 = 0x50;
const SET_MEMORY: u64 = 0x51;
const EXPORT: u64 = 0x52;
/// The numbers above are counted from this one, and those below are DRM's own.
const COMMAND_BASE: u64 = 0x40;
const SYNCOBJ_CREATE: u64 = 0xbf;
const SYNCOBJ_HANDLE_TO_FD: u64 = 0xc1;
const SYNCOBJ_WAIT: u64 = 0xc3;
const SYNCOBJ_TRANSFER: u64 = 0xcc;
const SYNCOBJ_EVENTFD: u64 = 0xcf;
const EXPORT_SYNC_FILE: u32 = 1;

/// Where QEMU puts the two cards.
pub const ADDRESSES: [&str; 2] = ["0000:00:03.0", "0000:00:04.0"];

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Job {
    duration_ns: u64,
    after: u64,
    ring: u32,
    flags: u32,
    id: u64,
}

impl Job {
    pub fn new(duration: Duration) -> Self {
        Self { duration_ns: duration.as_nanos() as u64, ..Self::default() }
    }

    pub fn ring(self, ring: u32) -> Self {
        Self { ring, ..self }
    }

    pub fn after(self, job: u64) -> Self {
        Self { after: job, ..self }
    }

    pub fn flags(self, flags: u32) -> Self {
        Self { flags, ..self }
    }
}

/// One DRM client.
pub struct Gpu {
    file: File,
    submit: u64,
}

impl Gpu {
    pub fn open(card: u32) -> Result<Self> {
        let path = format!("/dev/dri/renderD{}", 128 + card);
        let file =
            File::open(&path).with_context(|| format!("cannot open {path}: is testgpu loaded?"))?;
        let submit = std::fs::read_to_string("/sys/module/testgpu/parameters/submit_nr")?;
        Ok(Self { file, submit: submit.trim().parse()? })
    }

    /// Returns the job's id.
    pub fn submit(&self, job: Job) -> Result<u64> {
        Ok(self.ioctl(self.submit, job)?.id)
    }

    pub fn wait(&self, job: u64) -> Result<()> {
        self.ioctl(WAIT, job).map(drop)
    }

    /// As Vulkan drivers wait.
    pub fn wait_on_syncobj(&self, job: u64) -> Result<()> {
        let handle = self.ioctl(EXPORT, job)? as u32;
        // The handles, a deadline, and their number with no flags.
        let wait = [&raw const handle as u64, i64::MAX as u64, 1, 0];
        drm_ioctl(&self.file, SYNCOBJ_WAIT, wait).map(drop)
    }

    /// A file that holds a job's fence.
    pub fn sync_file(&self, job: u64) -> Result<OwnedFd> {
        let handle = self.ioctl(EXPORT, job)? as u32;
        let [_, _, descriptor] =
            drm_ioctl(&self.file, SYNCOBJ_HANDLE_TO_FD, [handle, EXPORT_SYNC_FILE, 0])?;
        // SAFETY: the kernel has just opened it.
        Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
    }

    /// Returns the handle of an empty syncobj.
    pub fn new_timeline(&self) -> Result<u32> {
        drm_ioctl(&self.file, SYNCOBJ_CREATE, 0)
    }

    pub fn add_point(&self, timeline: u32, point: u32, job: u64) -> Result<()> {
        let source = self.ioctl(EXPORT, job)? as u32;
        // The two handles, and then their points, which take two words each.
        drm_ioctl(&self.file, SYNCOBJ_TRANSFER, [source, timeline, 0, 0, point, 0]).map(drop)
    }

    /// Returns an eventfd that the kernel will write when a point is signalled.
    pub fn eventfd(&self, timeline: u32, point: u32) -> Result<OwnedFd> {
        // SAFETY: the call has no preconditions.
        let descriptor = unsafe { libc::eventfd(0, 0) };
        ensure!(descriptor >= 0, "no eventfd");
        // SAFETY: the kernel has just opened it.
        let eventfd = unsafe { OwnedFd::from_raw_fd(descriptor) };
        // The handle, no flags, the point in two words, and the descriptor.
        drm_ioctl(&self.file, SYNCOBJ_EVENTFD, [timeline, 0, point, 0, descriptor as u32])?;
        Ok(eventfd)
    }

    pub fn run(&self, job: Job) -> Result<()> {
        self.wait(self.submit(job)?)
    }

    pub fn set_memory(&self, bytes: u64) -> Result<()> {
        self.ioctl(SET_MEMORY, bytes).map(drop)
    }

    fn ioctl<T>(&self, number: u64, argument: T) -> Result<T> {
        drm_ioctl(&self.file, COMMAND_BASE + number, argument)
    }
}

/// Returns the argument as the kernel has left it.
pub(crate) fn drm_ioctl<T>(file: &File, number: u64, mut argument: T) -> Result<T> {
    let request = 3 << 30 | (size_of::<T>() as u64) << 16 | u64::from(b'd') << 8 | number;
    // SAFETY: the request carries the argument's size, and DRM copies no more.
    if unsafe { libc::ioctl(file.as_raw_fd(), request, &raw mut argument) } < 0 {
        return Err(std::io::Error::last_os_error()).context("the test GPU refused");
    }
    Ok(argument)
}

/// Polls a file without waiting, as an event loop does.
pub fn ask_if_readable(file: BorrowedFd) -> Result<()> {
    let mut request = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one request.
    ensure!(unsafe { libc::poll(&raw mut request, 1, 0) } >= 0, "cannot poll");
    Ok(())
}
