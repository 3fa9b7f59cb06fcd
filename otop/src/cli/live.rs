//! The live machine as a stream of snapshots, for the commands that show it.

use crate::model::{Filter, Model, Snapshot};
use futures_util::{Stream, stream};

use crate::cli::args::Shared;

pub const NO_GPU: &str = "no GPU found: load its driver (`lspci -k` shows whether one is in use), \
                          or in a container pass in /dev/dri and /sys; `otop replay --demo` needs none";

/// The first snapshot comes at once, and has no loads.
pub fn snapshots(shared: &Shared) -> impl Stream<Item = Snapshot> + use<> {
    let mut samples = crate::source::watch(shared.options(), shared.interval());
    let (mut model, filter) = (Model::default(), shared.filter());
    stream::poll_fn(move |context| {
        let describe = |sample| narrow(model.update(sample), &filter);
        samples.poll_recv(context).map(|sample| sample.map(describe))
    })
}

pub fn narrow(mut snapshot: Snapshot, filter: &Filter) -> Snapshot {
    if snapshot.devices.is_empty() {
        // Nothing else that is missing matters then.
        snapshot.notes = vec![NO_GPU.into()];
    }
    filtered(snapshot, filter)
}

pub fn filtered(mut snapshot: Snapshot, filter: &Filter) -> Snapshot {
    if let Some(wanted) = filter.missing_device(&snapshot).filter(|_| !snapshot.devices.is_empty())
    {
        let ids: Vec<&str> = snapshot.devices.iter().map(|device| &*device.id).collect();
        let note = format!("no device matches --device {wanted}: there is {}", ids.join(", "));
        snapshot.notes.insert(0, note.into());
    }
    filter.apply(&mut snapshot);
    snapshot
}
