//! What the scenarios share.

pub mod arena;
pub mod blame;
pub mod flips;
pub mod guest;
pub mod otop;
pub mod recorder;
pub mod report;

pub use std::thread::sleep;

pub use anyhow::{Context, Result, bail, ensure};
pub use otop_rig::gpu::{self, Gpu, Job};
pub use otop_rig::load::Load;
pub use otop_rig::process::{Child, spawn, wait_all};
pub use otop_rig::{ledger, ms, us};

pub use self::guest::modprobe;
pub use self::otop::Otop;
pub use self::recorder::Recorder;
pub use self::report::{Report, close};

/// The test driver's rings when it is given no others.
pub const ENGINES: &[&str] = &["gfx", "compute", "copy"];

/// The same when it is loaded with `amdgpu=1`.
#[rustfmt::skip]
pub const AMDGPU_ENGINES: &[&str] = &[
    "gfx", "gfx", "compute", "compute", "compute", "compute", "dma", "dma", "dec", "dec", "enc", "enc",
];

/// Loads the test driver as one RX 6900 XT.
pub fn modprobe_amdgpu(options: &str) -> Result<()> {
    modprobe("testgpu_mark")?;
    modprobe(&format!("testgpu amdgpu=1 cards=1 {options}"))
}

/// A process that opens a card and runs a load.
pub fn client(name: &str, card: u32, load: Load) -> Result<Child> {
    spawn(name, || load.run(&Gpu::open(card)?))
}

/// A process that only holds what it inherited.
pub fn idler(name: &str, life: std::time::Duration) -> Result<Child> {
    spawn(name, || {
        sleep(life);
        Ok(())
    })
}

/// On the clock of otop and of the ledger.
pub fn now_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
