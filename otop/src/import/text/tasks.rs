//! The printed events that tell of threads. A thread's name may hold spaces and capitals, so these
//! are read in another way than a GPU's events.

use crate::import::event::Fields;
use crate::import::threads::Threads;

/// Learns from one of the kernel's `sched` and `task` events. `tid` is the running thread.
pub fn learn_from_event(threads: &mut Threads, tid: u32, fields: &str) {
    if fields.contains("comm=") {
        threads.learn(tid, &TaskFields { text: fields });
        return;
    }
    // trace-cmd and perf shorten switches to `game:42 [120] S ==> other:7 [120]`, and wake-ups to
    // one half of that.
    for half in fields.split(" ==> ") {
        if let Some((thread, _priority)) = half.rsplit_once(" [")
            && let Some((name, tid)) = thread.trim_start().rsplit_once(':')
            && let Ok(tid) = tid.parse()
        {
            threads.add_name(tid, name);
        }
    }
}

/// Learns from the records that `perf script --show-task-events` prints:
/// `PERF_RECORD_COMM exec: name:pid/tid` and `PERF_RECORD_FORK(pid:tid):(pid:tid)`.
pub fn learn_from_perf(threads: &mut Threads, record: &str, fields: &str) -> Option<()> {
    match record {
        "PERF_RECORD_COMM" => {
            let (name, ids) = fields.split_once(": ")?.1.rsplit_once(':')?;
            let (pid, tid) = ids.split_once('/')?;
            let tid = tid.parse().ok()?;
            threads.set_name(tid, name);
            threads.set_pid(tid, pid.parse().ok()?);
        }
        "PERF_RECORD_FORK" | "PERF_RECORD_EXIT" => {
            let (pid, tid) = fields.strip_prefix('(')?.split_once(')')?.0.split_once(':')?;
            threads.set_pid(tid.parse().ok()?, pid.parse().ok()?);
        }
        _ => {}
    }
    Some(())
}

/// Pairs of `key=value`, in which a value lasts until the word that has the next `=`.
struct TaskFields<'a> {
    text: &'a str,
}

impl Fields for TaskFields<'_> {
    fn number(&self, name: &str) -> Option<u64> {
        let value = self.text(name)?.split(' ').next()?;
        if name == "clone_flags" { u64::from_str_radix(value, 16).ok() } else { value.parse().ok() }
    }

    fn text(&self, name: &str) -> Option<&str> {
        for (start, _) in self.text.match_indices(name) {
            let begins_word = start == 0 || self.text[..start].ends_with([' ', '\t']);
            if begins_word && let Some(rest) = self.text[start + name.len()..].strip_prefix('=') {
                let Some((up_to_next_key, _)) = rest.split_once('=') else { return Some(rest) };
                return Some(up_to_next_key.rsplit_once(' ')?.0);
            }
        }
        None
    }
}
