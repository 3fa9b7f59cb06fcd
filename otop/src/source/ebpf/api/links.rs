//! Attaching a program to many functions of one library.
//!
//! Every link takes a descriptor, and the kernel waits for all CPUs whenever one is closed. A library
//! has about a hundred functions, so they all share one link where the kernel allows that. aya
//! cannot load a program for such a link, so otop loads a second copy of it.

use std::collections::HashSet;
use std::error::Error;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use aya::Ebpf;
use aya::maps::Map;
use aya::programs::uprobe::{UProbeAttachPoint, UProbeScope};
use aya::programs::{Program, ProgramError};
use aya_obj::Object;

use crate::source::ebpf::loader::OBJECT;
use crate::source::ebpf::programs::{self, Link};
use crate::source::ebpf::syscall::{self, UprobePoint};

/// When in a call a probe runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Call,
    Return,
}

impl Moment {
    fn program_name(self) -> &'static str {
        match self {
            Self::Call => "api_call",
            Self::Return => "api_return",
        }
    }
}

pub enum Linker {
    /// The copies of the two programs.
    Shared { call: OwnedFd, on_return: OwnedFd },
    /// Each probe gets a link of its own from aya.
    Separate,
}

impl Linker {
    /// Loads the programs. The verifier takes too long for that to wait until a process brings a
    /// library. `ebpf` must still have all its maps.
    pub fn new(ebpf: &mut Ebpf) -> Result<Self, ProgramError> {
        if let Some(shared) = Self::shared(ebpf) {
            return Ok(shared);
        }
        for moment in [Moment::Call, Moment::Return] {
            programs::load(program(ebpf, moment)?)?;
        }
        Ok(Self::Separate)
    }

    fn shared(ebpf: &Ebpf) -> Option<Self> {
        let object = relocated_object(ebpf)?;
        let on_return = load_copy(&object, Moment::Return)?;
        // Only a kernel that has shared links gets as far as to refuse a folder.
        let anywhere = [UprobePoint { offset: 0, cookie: 0 }];
        let refusal = syscall::link_uprobes(on_return.as_fd(), c"/", &anywhere, true).err()?;
        if refusal.raw_os_error() != Some(libc::EBADF) {
            return None;
        }
        Some(Self::Shared { call: load_copy(&object, Moment::Call)?, on_return })
    }

    pub fn attach(
        &self,
        ebpf: &mut Ebpf,
        moment: Moment,
        file: &File,
        points: &[UprobePoint],
    ) -> Result<Vec<Link>, Box<dyn Error>> {
        // This path leads to the file even if it has been deleted, or is in another mount
        // namespace.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut links: Vec<Link> = Vec::new();
        match self {
            Self::Shared { .. } if points.is_empty() => {}
            Self::Shared { call, on_return } => {
                let is_return = moment == Moment::Return;
                let program = if is_return { on_return } else { call };
                let path = CString::new(path)?;
                let link = syscall::link_uprobes(program.as_fd(), &path, points, is_return)?;
                links.push(Box::new(link));
            }
            Self::Separate => {
                for point in points {
                    links.push(attach_one(program(ebpf, moment)?, &path, point)?);
                }
            }
        }
        Ok(links)
    }
}

fn program(ebpf: &mut Ebpf, moment: Moment) -> Result<&mut Program, ProgramError> {
    ebpf.program_mut(moment.program_name()).ok_or(ProgramError::NotLoaded)
}

/// Prepares the programs' code as aya does, so that it uses the maps that aya has made.
fn relocated_object(ebpf: &Ebpf) -> Option<Object> {
    let mut object = Object::parse(OBJECT).ok()?;
    let definitions = std::mem::take(&mut object.maps);
    let mut maps = Vec::new();
    for (name, definition) in &definitions {
        maps.push((name.as_str(), descriptor_of(ebpf.map(name)?)?, definition));
    }
    let code_sections: HashSet<usize> =
        object.functions.keys().map(|&(section, _)| section).collect();
    object.relocate_maps(maps.into_iter(), &code_sections).ok()?;
    object.relocate_calls(&code_sections).ok()?;
    Some(object)
}

fn load_copy(object: &Object, moment: Moment) -> Option<OwnedFd> {
    let name = moment.program_name();
    let program = object.programs.get(name)?;
    let code = &object.functions.get(&program.function_key())?.instructions;
    syscall::load_for_uprobes(name, code, &program.license).ok()
}

/// `None` for a kind of map that otop does not have.
fn descriptor_of(map: &Map) -> Option<RawFd> {
    match map {
        Map::Array(map)
        | Map::PerCpuArray(map)
        | Map::HashMap(map)
        | Map::LruHashMap(map)
        | Map::RingBuf(map) => Some(map.fd().as_fd().as_raw_fd()),
        _ => None,
    }
}

fn attach_one(
    program: &mut Program,
    path: &str,
    point: &UprobePoint,
) -> Result<Link, ProgramError> {
    let Program::UProbe(program) = program else {
        return Err(ProgramError::UnexpectedProgramType);
    };
    let point = UProbeAttachPoint { location: point.offset.into(), cookie: Some(point.cookie) };
    let link = program.attach(point, path, UProbeScope::AllProcesses)?;
    Ok(Box::new(program.take_link(link)?))
}
