//! Which functions `--cuda` probes in the real libraries of CUDA and HIP, and where.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use otop::model::{Api, Bound};
use otop::sample::ApiUse;
use regex_lite::Regex;

const LIBRARIES: [(&str, &str); 7] = [
    ("cuda-535", "libcuda.so.1"),
    ("cuda-550", "libcuda.so.1"),
    ("cuda-575", "libcuda.so.1"),
    ("cuda-595", "libcuda.so.1"),
    ("hip-5", "libamdhip64.so.5"),
    ("hip-6", "libamdhip64.so.6"),
    ("hip-7", "libamdhip64.so.7"),
];

/// The names that sound like a launch, a copy, an allocation, a free or a sync.
const OF_INTEREST: &str = "Launch|Memcpy|Copy|Alloc|Malloc|Free|Synchronize|Wait|Mem(Create|Release)|Array.*(Create|Destroy)";

/// Patterns for the functions that are not probed, each with the reason.
const LEFT_OUT: [(&str, &str); 9] = [
    ("(cu|hip|hipDrv)Graph.*Node.*", "it builds a graph, whose launch is counted"),
    ("(cu|hip)LaunchHostFunc(_v2)?", "the function runs on the CPU"),
    (
        "(cu|hip)(Stream|Ctx|GreenCtx)Wait(Event|Value32|Value64)(_v2)?\
         |(cu|hip)WaitExternalSemaphoresAsync",
        "the GPU waits, and the caller does not",
    ),
    (
        "cuMem(AllocHost|AllocHost_v2|HostAlloc|FreeHost)\
         |hip(HostAlloc|HostMalloc|MallocHost|MemAllocHost|HostFree|FreeHost)",
        "the memory is the host's",
    ),
    (
        "(cu|hip)(Array|Array3D|MipmappedArray)(Create|Destroy)(_v2)?\
         |hip(Malloc|Free)(3D|Mipmapped)?Array",
        "only the driver knows how many bytes a texture takes",
    ),
    ("(cu|hip)MemAddressFree", "it frees addresses, and no memory"),
    (
        "(cu|hip)Mem(GetAllocation(Granularity|PropertiesFromHandle)|RetainAllocationHandle)\
         |(cu|hip)StreamCopyAttributes",
        "it only reads or copies properties",
    ),
    (
        "cuMem(Alloc|AllocPitch|Free)|cuMemcpy([ADH]to[ADH]|2D|3D)(Async|Unaligned)?",
        "it has 32-bit sizes, and programs have called its `_v2` since CUDA 3.2",
    ),
    ("cudbgEnableLaunchBlocking", "it is a variable for debuggers"),
];

fn libraries() -> Vec<(&'static str, PathBuf)> {
    let mut libraries = Vec::new();
    for (package, name) in LIBRARIES {
        if let Some(folder) = crate::vendor::package(package) {
            libraries.push((package, folder.join(name)));
        }
    }
    libraries
}

fn probed(library: &Path) -> BTreeMap<String, u64> {
    otop::source::probed_offsets(&File::open(library).unwrap()).unwrap()
}

/// The library's symbols and their addresses, as `nm` lists them.
fn exports(library: &Path) -> BTreeMap<String, u64> {
    let mut nm = Command::new("nm");
    let output = nm.args(["--dynamic", "--defined-only"]).arg(library).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut exports = BTreeMap::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let words: Vec<&str> = line.split([' ', '@']).collect();
        exports.insert(words[2].to_owned(), u64::from_str_radix(words[0], 16).unwrap());
    }
    exports
}

#[test]
fn every_function_is_probed_or_left_out_for_a_reason() {
    let of_interest = Regex::new(OF_INTEREST).unwrap();
    let left_out = LEFT_OUT.map(|(pattern, reason)| {
        (Regex::new(&format!("^({pattern})(_ptsz|_ptds|_spt)?$")).unwrap(), reason)
    });
    for (package, library) in libraries() {
        let probed = probed(&library);
        assert!(probed.len() > 50, "{package}: {probed:?}");
        for name in exports(&library).keys().filter(|name| of_interest.is_match(name)) {
            match left_out.iter().find(|(pattern, _)| pattern.is_match(name)) {
                Some((_, reason)) => {
                    assert!(
                        !probed.contains_key(name),
                        "{package}: {name} is probed, but {reason}"
                    );
                }
                None => assert!(probed.contains_key(name), "{package}: {name} is not probed"),
            }
        }
    }
}

/// The expected places are from `objdump`. In these libraries a function's address is also its offset
/// in the file.
#[test]
fn a_launch_is_probed_on_an_instruction_that_the_kernel_emulates() {
    const JE: &[u8] = &[0x74];
    const PUSH_RBP: &[u8] = &[0x55];
    const PUSH_R13: &[u8] = &[0x41, 0x55];
    for (package, library) in libraries() {
        let (name, distance, instruction) = match package {
            "cuda-575" => ("cuLaunchKernel", 0, PUSH_RBP),
            "hip-5" => ("hipLaunchKernel", 0, PUSH_RBP),
            "hip-6" => ("hipLaunchKernel", 0, PUSH_R13),
            "hip-7" => ("hipLaunchKernel", 4, PUSH_RBP),
            _ => ("cuLaunchKernel", 10, JE),
        };
        let offset = probed(&library)[name];
        assert_eq!(offset, exports(&library)[name] + distance, "{package}");
        let mut found = vec![0; instruction.len()];
        File::open(&library).unwrap().read_exact_at(&mut found, offset).unwrap();
        assert_eq!(found, instruction, "{package}");
    }
}

#[test]
fn a_process_in_a_long_call_is_never_idle() {
    const SECOND_NS: u64 = 1_000_000_000;
    let verdict = |in_call_seconds: u64| {
        let mut usage = ApiUse::default();
        usage.idle_ns = 40 * SECOND_NS;
        usage.blocked_ns = Some(0);
        usage.in_call_ns = Some(in_call_seconds * SECOND_NS);
        Api::judge(usage, SECOND_NS, Some(0.0), Some(1 << 30), 30 * SECOND_NS).verdict
    };
    assert_eq!([0, 5, 35].map(verdict), [Some(Bound::Idle), None, Some(Bound::Stuck)]);
}
