//! The probes on each copy of CUDA's or HIP's library, and how long they stay attached.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::thread;

use aya::Ebpf;
use otop_common::api::{Cookie, effect};
use otop_common::signature::Signature;

use super::libraries::Library;
use super::links::{Linker, Moment};
use super::symbols;
use crate::sample::Runtime;
use crate::source::ebpf::programs::{Link, root_cause};
use crate::source::ebpf::syscall::{Table, UprobePoint};

const MOST_LIBRARIES: usize = 32;
/// A library that no process uses loses its probes after this long. Probes keep the library's file
/// from being freed, and that keeps a container's mount from being freed too.
const UNUSED_LIBRARY_KEPT_NS: u64 = 60_000_000_000;
/// This bit of [`Cookie::library`] is set for HIP. The bits above it count the libraries.
const HIP_BIT: u32 = 1;

/// Identifies a file, whatever path leads to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

/// How long a library keeps its probes.
#[derive(Clone, Copy)]
pub enum Retention {
    /// For a library that is installed on the system.
    Always,
    /// For a library that was found in a process.
    WhileUsed { last_used_ns: u64 },
}

pub struct Uprobes {
    linker: Linker,
    /// The signature of each probed function, by its cookie.
    signatures: Table<u64, Signature>,
    /// Whether functions may also get a probe on their return, which times them.
    times_calls: bool,
    libraries: HashMap<FileId, ProbedLibrary>,
    /// How many libraries have ever been probed, so that no two get the same number.
    ever_probed: u32,
    /// Whether a library was first probed in this interval. Its earlier calls were then not
    /// counted.
    has_new_library: bool,
    /// The latest reason why a library could not be probed.
    failure: Option<String>,
}

struct ProbedLibrary {
    /// Empty if probing failed, or if the library has none of the functions.
    links: Vec<Link>,
    /// The keys of its signatures.
    cookies: Vec<u64>,
    retention: Retention,
}

impl Uprobes {
    pub fn new(linker: Linker, signatures: Table<u64, Signature>, times_calls: bool) -> Self {
        Self {
            linker,
            signatures,
            times_calls,
            libraries: HashMap::new(),
            ever_probed: 0,
            has_new_library: false,
            failure: None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn library_count(&self) -> usize {
        self.libraries.len()
    }

    /// Probes a library, unless that has been tried before. Returns its id if it has probes.
    pub fn attach(
        &mut self,
        ebpf: &mut Ebpf,
        library: &Library,
        retention: Retention,
    ) -> Option<FileId> {
        let metadata = library.file.metadata().ok()?;
        let id = FileId { device: metadata.dev(), inode: metadata.ino() };
        if !self.libraries.contains_key(&id) {
            if self.libraries.len() >= MOST_LIBRARIES {
                self.failure = Some(format!(
                    "more than {MOST_LIBRARIES} copies of CUDA's and HIP's libraries are in use"
                ));
                return None;
            }
            let mut probed = ProbedLibrary { links: Vec::new(), cookies: Vec::new(), retention };
            self.probe_new_library(ebpf, library, &mut probed);
            self.libraries.insert(id, probed);
        }
        if self.libraries[&id].links.is_empty() { None } else { Some(id) }
    }

    fn probe_new_library(
        &mut self,
        ebpf: &mut Ebpf,
        library: &Library,
        probed: &mut ProbedLibrary,
    ) {
        self.ever_probed += 1;
        self.has_new_library = true;
        let number = library_number(self.ever_probed, library.runtime);
        if let Err(error) = self.probe_functions(ebpf, &library.file, number, probed) {
            let cause = root_cause(error.as_ref());
            self.failure = Some(format!("cannot probe a library of CUDA or HIP: {cause}"));
            probed.links.clear();
        }
    }

    fn probe_functions(
        &mut self,
        ebpf: &mut Ebpf,
        file: &File,
        library_number: u32,
        probed: &mut ProbedLibrary,
    ) -> Result<(), Box<dyn Error>> {
        let mut calls = Vec::new();
        let mut returns = Vec::new();
        for (offset, function) in symbols::find(file).unwrap_or_default() {
            // Launches are too frequent for a second probe, so `hangs` looks after them.
            let is_launch = matches!(function.effect, effect::LAUNCH | effect::GRAPH_LAUNCH);
            let is_timed = self.times_calls && !is_launch;
            let cookie = bytemuck::cast(Cookie {
                effect: function.effect,
                is_timed: is_timed.into(),
                symbol: function.name_number,
                library: library_number,
            });
            self.signatures.insert(&cookie, &function.signature)?;
            probed.cookies.push(cookie);
            calls.push(UprobePoint { offset, cookie });
            if is_timed {
                returns.push(UprobePoint { offset, cookie });
            }
        }
        // The returns are probed first, or a call in between would seem never to end.
        probed.links.extend(self.linker.attach(ebpf, Moment::Return, file, &returns)?);
        probed.links.extend(self.linker.attach(ebpf, Moment::Call, file, &calls)?);
        Ok(())
    }

    pub fn note_use(&mut self, id: FileId, now_ns: u64) {
        if let Some(library) = self.libraries.get_mut(&id)
            && let Retention::WhileUsed { last_used_ns } = &mut library.retention
        {
            *last_used_ns = now_ns;
        }
    }

    pub fn detach_unused(&mut self, now_ns: u64) {
        let is_unused = |_: &FileId, library: &mut ProbedLibrary| match library.retention {
            Retention::Always => false,
            Retention::WhileUsed { last_used_ns } => {
                last_used_ns + UNUSED_LIBRARY_KEPT_NS <= now_ns
            }
        };
        for (_, library) in self.libraries.extract_if(is_unused) {
            for cookie in &library.cookies {
                self.signatures.remove(cookie);
            }
            // Closing separate links takes seconds, for which the sampler cannot wait.
            let _ = thread::Builder::new().name("detacher".into()).spawn(|| drop(library.links));
        }
    }

    /// Returns whether every known library was probed for the whole of the interval.
    pub fn end_interval(&mut self) -> bool {
        let has_new_library = std::mem::take(&mut self.has_new_library);
        !has_new_library && self.failure.is_none()
    }
}

/// The value of [`Cookie::library`] for the `nth` library that is probed, counted from 1.
fn library_number(nth: u32, runtime: Runtime) -> u32 {
    let number = nth << 1;
    if runtime == Runtime::Hip { number | HIP_BIT } else { number }
}

/// The runtime of the library that a probe with this cookie is in.
pub fn runtime_of(cookie: Cookie) -> Runtime {
    if cookie.library & HIP_BIT == 0 { Runtime::Cuda } else { Runtime::Hip }
}
