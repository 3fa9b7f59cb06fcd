//! The probes on each copy of CUDA's or HIP's library, and how long they stay attached.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use aya::Ebpf;
use aya::programs::uprobe::{UProbeAttachPoint, UProbeScope};
use aya::programs::{Program, ProgramError};
use otop_common::api::Cookie;
use otop_common::api::effect::can_block;

use super::libraries::Library;
use super::symbols;
use crate::sample::Runtime;
use crate::source::ebpf::programs::{self, Link, root_cause};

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

#[derive(Default)]
pub struct Uprobes {
    /// Whether the functions that can block also get a probe on their return, which times them.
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
    retention: Retention,
}

impl Uprobes {
    pub fn new(times_calls: bool) -> Self {
        Self { times_calls, ..Self::default() }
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
            let links = self.probe_new_library(ebpf, library);
            self.libraries.insert(id, ProbedLibrary { links, retention });
        }
        if self.libraries[&id].links.is_empty() { None } else { Some(id) }
    }

    fn probe_new_library(&mut self, ebpf: &mut Ebpf, library: &Library) -> Vec<Link> {
        self.ever_probed += 1;
        self.has_new_library = true;
        let number = library_number(self.ever_probed, library.runtime);
        match self.probe_functions(ebpf, &library.file, number) {
            Ok(links) => links,
            Err(error) => {
                let cause = root_cause(&error);
                self.failure = Some(format!("cannot probe a library of CUDA or HIP: {cause}"));
                Vec::new()
            }
        }
    }

    fn probe_functions(
        &self,
        ebpf: &mut Ebpf,
        file: &File,
        library_number: u32,
    ) -> Result<Vec<Link>, ProgramError> {
        // This path leads to the file even if it has been deleted, or is in another mount
        // namespace.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut links = Vec::new();
        for (offset, function) in symbols::find(file).unwrap_or_default() {
            let is_timed = self.times_calls && can_block(function.effect);
            let cookie = Cookie {
                effect: function.effect,
                is_timed: is_timed.into(),
                symbol: function.name_number,
                library: library_number,
            };
            // The return is probed first, or a call in between would seem never to end.
            if is_timed {
                links.push(attach_uprobe(ebpf, "api_return", &path, offset, cookie)?);
            }
            links.push(attach_uprobe(ebpf, "api_call", &path, offset, cookie)?);
        }
        Ok(links)
    }

    pub fn note_use(&mut self, id: FileId, now_ns: u64) {
        if let Some(library) = self.libraries.get_mut(&id)
            && let Retention::WhileUsed { last_used_ns } = &mut library.retention
        {
            *last_used_ns = now_ns;
        }
    }

    pub fn detach_unused(&mut self, now_ns: u64) {
        self.libraries.retain(|_, library| match library.retention {
            Retention::Always => true,
            Retention::WhileUsed { last_used_ns } => last_used_ns + UNUSED_LIBRARY_KEPT_NS > now_ns,
        });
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

fn attach_uprobe(
    ebpf: &mut Ebpf,
    program_name: &str,
    path: &str,
    offset: u64,
    cookie: Cookie,
) -> Result<Link, ProgramError> {
    let program = ebpf.program_mut(program_name).ok_or(ProgramError::NotLoaded)?;
    programs::load(program)?;
    let Program::UProbe(program) = program else {
        return Err(ProgramError::UnexpectedProgramType);
    };
    let point = UProbeAttachPoint { location: offset.into(), cookie: Some(bytemuck::cast(cookie)) };
    let link = program.attach(point, path, UProbeScope::AllProcesses)?;
    Ok(Box::new(program.take_link(link)?))
}
