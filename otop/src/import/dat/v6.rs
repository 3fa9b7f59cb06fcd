//! Version 6 of trace-cmd's format, whose parts come in a fixed order.
//! The manual page `trace-cmd.dat.v6(5)` describes it.

use super::{
    CpuBuffer, DatReader, TRACECMD_OPTION_BUFFER, TRACECMD_OPTION_DONE, TRACECMD_OPTION_TSC2NSEC,
};
use crate::import::cursor::Cursor;

/// trace-cmd uses this id for the number of CPUs. Old captures from gpuvis use it for a list that
/// gives the pid of each thread, and that list is what otop reads.
const TRACECMD_OPTION_CPUCOUNT: u16 = 8;

/// The size of a label such as `flyrecord`, with its padding.
const LABEL_SIZE: u64 = 10;
const SMALLEST_PAGE: usize = 4096;

impl DatReader<'_> {
    pub(super) fn read_v6(&mut self, mut file: Cursor, page_size: usize) -> Option<()> {
        self.formats.read_headers(&mut file)?;
        // These formats describe ftrace's own events, which otop skips.
        let ftrace_format_count = file.u32()?;
        for _ in 0..ftrace_format_count {
            file.sized_by_u64()?;
        }
        self.formats.read_systems(&mut file)?;
        let _kernel_symbols = file.sized_by_u32()?;
        let _printk_formats = file.sized_by_u32()?;
        self.add_thread_names(file.sized_by_u64()?);
        let cpu_count = file.u32()?;

        let mut instance_offsets = Vec::new();
        let mut label = file.take(LABEL_SIZE)?;
        if label.starts_with(b"options") {
            instance_offsets = self.read_v6_options(&mut file)?;
            label = file.take(LABEL_SIZE)?;
        }
        if !label.starts_with(b"flyrecord") {
            return None;
        }
        self.add_v6_buffers(&mut file, cpu_count, page_size)?;

        // The clocks are listed as in `local [mono] boot`, with the one in use in brackets.
        let clocks = file.sized_by_u64().unwrap_or_default();
        if let Some(clock) = clocks.split(|byte| b"[]".contains(byte)).nth(1) {
            self.check_clock(clock);
        }
        for offset in instance_offsets {
            let mut instance = self.file.at(offset)?;
            instance.take(LABEL_SIZE)?;
            self.add_v6_buffers(&mut instance, cpu_count, page_size)?;
        }
        Some(())
    }

    /// Reads the options, and returns the file offset of each further tracing instance. An instance
    /// is a separate set of trace buffers, with one for each CPU.
    fn read_v6_options(&mut self, file: &mut Cursor) -> Option<Vec<u64>> {
        let mut instance_offsets = Vec::new();
        loop {
            let id = file.u16()?;
            if id == TRACECMD_OPTION_DONE {
                return Some(instance_offsets);
            }
            let option = file.sized_by_u32()?;
            match id {
                TRACECMD_OPTION_BUFFER => instance_offsets.push(file.over(option).u64()?),
                TRACECMD_OPTION_CPUCOUNT => self.add_thread_pids(option),
                TRACECMD_OPTION_TSC2NSEC => self.has_unusable_clock = true,
                _ => {}
            }
        }
    }

    /// Reads a table that has the offset and size of each CPU's buffer.
    fn add_v6_buffers(&mut self, table: &mut Cursor, cpus: u32, page_size: usize) -> Option<()> {
        for _ in 0..cpus {
            // Many instances can point at the same table, so the file's size does not limit the
            // number of entries. Each entry therefore costs a page of the budget.
            self.spend(page_size.max(SMALLEST_PAGE))?;
            let offset = table.u64()?;
            let size = table.u64()?;
            self.buffers.push(CpuBuffer { offset, size, page_size, is_compressed: false });
        }
        Some(())
    }

    /// Reads lines of `tid pid`.
    fn add_thread_pids(&mut self, list: &[u8]) {
        for line in String::from_utf8_lossy(list).lines() {
            if let Some((tid, pid)) = line.split_once(' ')
                && let Ok(tid) = tid.parse()
                && let Ok(pid) = pid.parse()
            {
                self.trace.pids.insert(tid, pid);
            }
        }
    }
}
