//! `otop busy` as a function.

use std::time::Duration;

use crate::model::Model;
use crate::source::{Machine, Options};
use crate::{Mine, Share};

/// Watches for an `interval`, and says for each GPU how busy it was with work
/// that is not `mine`. It needs no root, and loads nothing into the kernel.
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
    let (mut machine, mut model) =
        (Machine::open(&Options { ebpf: false, ..Options::default() }), Model::default());
    model.update(machine.sample());
    std::thread::sleep(interval);
    mine.shares(&model.update(machine.sample()))
}
