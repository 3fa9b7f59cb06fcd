//! Finds the threads that are still in a call whose return is not probed, such as a launch.
//!
//! The probe keeps the stack pointer at the start of the call, and the top of the caller's stack. A
//! thread is still in the call if its stack pointer is now deeper, and those words are unchanged. A
//! thread that returned can be deeper only through a new call, which writes over them.
//!
//! That needs the return address to be on the stack, so it is done only on x86-64.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use aya::Ebpf;
use otop_common::api::{STACK_WORDS, UntimedCall};

use crate::source::ebpf::programs;
use crate::source::process::Procfs;
use crate::source::worker::{Answer, Worker};

/// A call is looked into once it began this long ago. A thread that works has made another by then.
const SUSPECT_AFTER_NS: u64 = 100_000_000;

/// A thread's latest call.
pub struct Call<'a> {
    /// The thread's key in the kernel's map.
    pub key: u64,
    pub pid: u32,
    pub start: &'a UntimedCall,
}

#[derive(Default)]
pub struct Hangs {
    /// For each thread, the start of the latest call that it is known to have left.
    left_ns: HashMap<u64, u64>,
    suspects: HashMap<u64, Suspect>,
}

/// A call that may not have returned.
struct Suspect {
    began_ns: u64,
    /// Says whether the stack is unchanged. Reading it takes a lock that a hung driver may hold.
    comparer: Worker<bool>,
    /// The comparer's latest answer.
    is_unchanged: Option<bool>,
}

impl Hangs {
    /// How long the thread has been in this call. `None` if it has left it, or if that is unknown.
    pub fn time_in(
        &mut self,
        call: &Call,
        now_ns: u64,
        ebpf: &mut Ebpf,
        procfs: &Procfs,
    ) -> Option<u64> {
        let began_ns = call.start.began_ns;
        let age_ns = now_ns.saturating_sub(began_ns);
        let is_suspect = cfg!(target_arch = "x86_64")
            && began_ns != 0
            && age_ns >= SUSPECT_AFTER_NS
            && self.left_ns.get(&call.key) != Some(&began_ns);
        if !is_suspect {
            self.suspects.remove(&call.key);
            return None;
        }
        // The second look rules out a later call from the same place, made during the comparison.
        let is_inside = is_deeper(ebpf, call)
            && self.stack_is_unchanged(call, procfs)?
            && is_deeper(ebpf, call);
        if is_inside {
            return Some(age_ns);
        }
        self.suspects.remove(&call.key);
        self.left_ns.insert(call.key, began_ns);
        None
    }

    pub fn forget(&mut self, key: u64) {
        self.left_ns.remove(&key);
        self.suspects.remove(&key);
    }

    /// `None` while the stack has never been read.
    fn stack_is_unchanged(&mut self, call: &Call, procfs: &Procfs) -> Option<bool> {
        let new_suspect = || {
            let memory = procfs.path(call.pid, "mem");
            let start = *call.start;
            let compare = move || read_stack(&memory, start.stack_pointer) == Some(start.stack);
            let comparer = Worker::spawn("stack", move |port| port.serve(compare));
            Suspect { began_ns: start.began_ns, comparer, is_unchanged: None }
        };
        let suspect = self.suspects.entry(call.key).or_insert_with(new_suspect);
        if suspect.began_ns != call.start.began_ns {
            *suspect = new_suspect();
        }
        suspect.comparer.ask();
        if let Answer::Fresh(is_unchanged) = suspect.comparer.answer() {
            suspect.is_unchanged = Some(is_unchanged);
        }
        suspect.is_unchanged
    }
}

/// Whether the thread has begun no other call, and is deeper in its stack than when this one began.
fn is_deeper(ebpf: &mut Ebpf, call: &Call) -> bool {
    programs::run(ebpf, "api_is_deeper", &[call.key, call.start.began_ns]) == Some(1)
}

fn read_stack(memory: &Path, address: u64) -> Option<[u64; STACK_WORDS]> {
    let mut words = [0; STACK_WORDS];
    File::open(memory).ok()?.read_exact_at(bytemuck::bytes_of_mut(&mut words), address).ok()?;
    Some(words)
}
