//! Loading one eBPF program, and attaching it or running it directly.

use std::any::Any;
use std::error::Error;
use std::os::fd::AsFd;

use aya::Ebpf;
use aya::programs::{Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun};

use super::catalogue::Targets;
use super::precedence::Precedence;
use super::syscall;

/// A link of any kind of program. Dropping it detaches the program.
pub type Link = Box<dyn Any + Send>;

/// Loads a program and attaches it. Returns the names of the targets that it was attached to.
///
/// Each link that is made is added to `links`, even if a further target then fails.
pub fn attach(
    program: &mut Program,
    targets: Targets,
    links: &mut Vec<Link>,
) -> Result<String, String> {
    if let Err(error) = load(program) {
        log::error!("{error}");
        let cause = root_cause(&error);
        return Err(format!("the kernel refused the program ({cause}; OTOP_LOG=error shows why)"));
    }
    let (Targets::FirstOf(names) | Targets::AllOf(names)) = targets;
    let mut first_failure = None;
    for &name in names {
        match link(program, name) {
            Ok(link) => {
                links.push(link);
                if matches!(targets, Targets::FirstOf(_)) {
                    return Ok(name.into());
                }
            }
            Err(error) => {
                let cause = root_cause(&error);
                first_failure.get_or_insert(format!("cannot attach to {name}: {cause}"));
            }
        }
    }
    match first_failure {
        Some(failure) => Err(failure),
        None => Ok(names.join(", ")),
    }
}

/// Loads a program into the kernel, unless it is loaded already.
pub fn load(program: &mut Program) -> Result<(), ProgramError> {
    if program.fd().is_ok() {
        return Ok(());
    }
    match program {
        Program::RawTracePoint(program) => program.load(),
        Program::TracePoint(program) => program.load(),
        Program::KProbe(program) => program.load(),
        Program::UProbe(program) => program.load(),
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

/// Attaches a loaded program to one target in the kernel. A tracepoint that is not raw is
/// written as `category/name`.
pub fn link(program: &mut Program, target: &str) -> Result<Link, ProgramError> {
    match program {
        Program::RawTracePoint(program) => {
            let link = program.attach(target)?;
            Ok(Box::new(program.take_link(link)?))
        }
        Program::TracePoint(program) => {
            let (category, name) = target.split_once('/').unwrap_or_default();
            let link = program.attach(category, name)?;
            Ok(Box::new(program.take_link(link)?))
        }
        Program::KProbe(program) => {
            let offset_in_function = 0;
            let link = program.attach(target, offset_in_function)?;
            Ok(Box::new(program.take_link(link)?))
        }
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

/// How often the kernel has skipped a program because the same CPU was already running it. `None`
/// if the program is not loaded.
pub fn skipped_runs(ebpf: &Ebpf, name: &str) -> Option<u64> {
    let descriptor = ebpf.program(name)?.fd().ok()?;
    syscall::recursion_misses(descriptor.as_fd()).ok()
}

/// Asks the kernel whether the job with this fence has ended without an event. If so, the job's
/// time is added to its usage, its record is removed, and the result is true.
pub fn sweep_job(ebpf: &mut Ebpf, fence: u64, precedence: Precedence) -> bool {
    // Each program returns 1 for yes. `job_sweep` takes far longer to load and is seldom needed, so
    // `job_is_over` is asked first.
    run(ebpf, "job_is_over", &[fence]) == Some(1)
        && precedence.apart_from(|| run(ebpf, "job_sweep", &[fence])) == Some(1)
}

/// Runs a program that is not attached to anything, and returns its result.
pub fn run(ebpf: &mut Ebpf, name: &str, arguments: &[u64]) -> Option<u32> {
    let program: &mut RawTracePoint = ebpf.program_mut(name)?.try_into().ok()?;
    if program.fd().is_err()
        && let Err(error) = program.load()
    {
        log::error!("{error}");
        return None;
    }
    let mut options = RawTracePointRunOptions::default();
    options.args[..arguments.len()].copy_from_slice(arguments);
    Some(program.test_run(options).ok()?.return_value)
}

/// The innermost source of an error, which is usually what the kernel answered.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    match error.source() {
        Some(source) => root_cause(source),
        None => error,
    }
}
