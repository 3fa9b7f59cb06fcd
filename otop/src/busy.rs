//! The library's version of `otop busy`: are other processes using the GPUs?

use std::time::Duration;

use crate::model::Model;
use crate::source::{Machine, Options};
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
    let mut machine = Machine::open(&Options { ebpf: false, ..Options::default() });
    let mut model = Model::default();
    model.update(machine.sample());
    std::thread::sleep(interval);
    let snapshot = model.update(machine.sample());
    mine.shares(&snapshot)
}
