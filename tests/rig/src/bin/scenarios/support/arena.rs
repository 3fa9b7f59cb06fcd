//! A real driver's structures, laid out by its BTF, and its tracepoints fired on them.

#[path = "../../../../../../otop/src/source/ebpf/btf.rs"]
#[allow(dead_code)]
mod btf;

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use btf::Btf;

/// Room for the largest structure's first fields.
const OBJECT_BYTES: u64 = 32 << 10;
/// The ioctls of `testgpu_fire.c`.
const FIRE_TRACEPOINT: u64 = 0x1000;
const FIRE_KPROBES: u64 = 0x1001;
const HOLD_PROGRAM: u64 = 0x1002;

fn open() -> Result<File> {
    super::modprobe("testgpu_fire")?;
    Ok(File::options().read(true).write(true).open("/dev/testgpu_fire")?)
}

fn command(file: &File, number: u64, words: [u64; 4]) -> Result<()> {
    // SAFETY: the module reads four words.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), number, &words) };
    ensure!(status == 0, std::io::Error::last_os_error());
    Ok(())
}

/// During `work` the kernel skips the eBPF programs whose names begin in these ways,
/// as it does those in which a task has been preempted.
pub fn without_programs(starts: &[&str], work: impl FnOnce() -> Result<()>) -> Result<()> {
    let file = open()?;
    let mut programs = Vec::new();
    for start in starts {
        programs.extend(super::guest::programs_named(start)?);
    }
    let change = |step: i64| {
        programs.iter().try_for_each(|program| {
            command(&file, HOLD_PROGRAM, [program.as_fd().as_raw_fd() as u64, step as u64, 0, 0])
        })
    };
    change(1)?;
    work()?;
    change(-1)
}

pub struct Arena {
    file: File,
    start: u64,
    next: u64,
    types: Btf<'static>,
    symbols: String,
}

impl Arena {
    pub fn new(module: &str) -> Result<Self> {
        let file = open()?;
        let mut start = [0; 8];
        file.read_exact_at(&mut start, 0)?;
        let types = |name, base| {
            Btf::parse(std::fs::read(format!("/sys/kernel/btf/{name}")).ok()?.leak(), base)
        };
        let base = types("vmlinux", None).context("no BTF")?;
        let types =
            types(module, Some(Box::leak(Box::new(base)))).context("no BTF for the module")?;
        let symbols = std::fs::read_to_string("/proc/kallsyms")?
            .lines()
            .filter(|line| line.contains(" __tracepoint_") || line.contains(" dma_fence_"))
            .flat_map(|line| [line, "\t\n"])
            .collect();
        let start = u64::from_ne_bytes(start);
        Ok(Self { file, start, next: start, types, symbols })
    }

    /// Returns the address of a new object with these fields.
    pub fn object(&mut self, fields: &[(&str, &[u8])]) -> Result<u64> {
        let address = self.next;
        self.next += OBJECT_BYTES;
        self.file.write_all_at(&[0; OBJECT_BYTES as usize], address - self.start)?;
        self.change(address, fields)?;
        Ok(address)
    }

    pub fn change(&self, address: u64, fields: &[(&str, &[u8])]) -> Result<()> {
        for (path, bytes) in fields {
            let offset = if path.is_empty() {
                0
            } else {
                self.types.offset(path).with_context(|| format!("no {path}"))?
            };
            self.file.write_all_at(bytes, address - self.start + u64::from(offset))?;
        }
        Ok(())
    }

    pub fn text(&mut self, text: &str) -> Result<u64> {
        self.object(&[("", text.as_bytes())])
    }

    pub fn device(&mut self, name: &str) -> Result<u64> {
        let name = self.text(name)?;
        self.object(&[("device.kobj.name", &name.to_ne_bytes())])
    }

    pub fn has(&self, tracepoint: &str) -> bool {
        self.address(tracepoint).is_some()
    }

    /// The kernel's own half of a fence's tracepoint asks the fence for its names.
    pub fn fence_operations(&self) -> Result<u64> {
        self.symbol("dma_fence_array_ops").context("no fence to pose as")
    }

    fn address(&self, tracepoint: &str) -> Option<u64> {
        self.symbol(&format!("__tracepoint_{tracepoint}"))
    }

    fn symbol(&self, name: &str) -> Option<u64> {
        let at = self.symbols.find(&format!(" {name}\t"))?;
        u64::from_str_radix(self.symbols[..at].rsplit('\n').next()?.split(' ').next()?, 16).ok()
    }

    /// Fires the first of some names that the kernel has.
    pub fn fire(&self, names: &[&str], [first, second, third]: [u64; 3]) -> Result<()> {
        let words = [
            names
                .iter()
                .find_map(|name| self.address(name))
                .with_context(|| format!("no {names:?}"))?,
            first,
            second,
            third,
        ];
        command(&self.file, FIRE_TRACEPOINT, words)
            .with_context(|| format!("cannot fire {names:?}"))
    }

    /// Runs the kprobes that are on a function.
    pub fn enter(&mut self, function: &str, [first, second]: [u64; 2]) -> Result<()> {
        let name = self.text(function)?;
        command(&self.file, FIRE_KPROBES, [name, first, second, 0])
            .with_context(|| format!("no probe on {function}"))
    }

    pub fn offset(&self, path: &str) -> Option<u64> {
        self.types.offset(path).map(u64::from)
    }
}
