//! The library's version of `otop busy`: are other processes using the GPUs?

use std::path::Path;
use std::time::Duration;

use crate::model::Model;
use crate::source::{Machine, Options, Procfs};
use crate::{Mine, Share};

/// Watches the GPUs for an `interval`, and returns how much of each GPU's load was not `mine`.
///
/// The call blocks for the whole interval. It needs no root and loads nothing into the kernel.
/// Without root, other users' processes may be hidden. [`Share::is_below`] returns false if such
/// processes could have load that nothing measured.
///
/// ```
/// use std::time::Duration;
///
/// let shares = otop::busy(&otop::Mine::this_process(), Duration::from_millis(100));
/// if shares.iter().all(|share| share.is_below(10.0)) {
///     println!("nobody else needs a GPU");
/// }
/// ```
pub fn busy(mine: &Mine, interval: Duration) -> Vec<Share> {
    let options = Options { ebpf: false, ..Options::default() };
    let mine = mine.with_pids_of(&options.procfs);
    let mut machine = Machine::open(&options);
    let mut model = Model::default();
    model.update(machine.sample());
    std::thread::sleep(interval);
    let snapshot = model.update(machine.sample());
    mine.shares(&snapshot)
}

impl Mine {
    /// Names the calling process and its descendants.
    pub fn this_process() -> Self {
        // Snapshots have the pids of /proc, which may be those of an outer namespace.
        let own_pid = Procfs::new(&Options::default().procfs).own_pid();
        Self { pids: own_pid.into_iter().collect(), ..Self::default() }
    }

    /// Names the same processes by the pids that the tree at `procfs` has for them. A pid that
    /// could name a stranger there is left out.
    pub(crate) fn with_pids_of(&self, procfs: &Path) -> Self {
        let procfs = Procfs::new(procfs);
        let pids = self.pids.iter().filter_map(|&pid| procfs.pid_meant_by(pid)).collect();
        Self { pids, ..self.clone() }
    }
}
