//! The thread that makes all calls about one GPU.
//!
//! If the thread is slow to answer, a tick gets the previous report again. If the thread is stuck,
//! the tick gets a report without figures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nvml_wrapper::error::NvmlError;

use super::gpu::Gpu;
use super::library::Library;
use super::loads::LoadQueue;
use super::report::{GpuReport, Target};
use crate::sample::State;
use crate::source::options::NvmlExtras;
use crate::source::worker::{Answer, Worker};

/// A handle on one GPU's thread. Dropping the handle ends the thread.
pub struct GpuThread {
    worker: Worker<GpuReport>,
    /// The latest report, which is repeated when an answer is late.
    last_report: GpuReport,
    loads: LoadQueue,
    /// Tells the thread to list the GPU's processes again. The thread clears it.
    must_list_processes: Arc<AtomicBool>,
}

impl GpuThread {
    pub fn spawn(
        library: Library,
        target: Target,
        extras: NvmlExtras,
        in_host_namespace: bool,
    ) -> Self {
        let last_report = GpuReport::unnamed(&target);
        let must_list_processes = Arc::new(AtomicBool::new(true));
        let must_list = Arc::clone(&must_list_processes);
        let worker = Worker::spawn("otop-nvml-gpu", move |port| {
            // The upgrade fails if NVML has been closed since this thread was spawned.
            let Some(nvml) = library.nvml.upgrade() else { return };
            let mut opened = None;
            port.serve(|| {
                let gpu = match &mut opened {
                    Some(gpu) => gpu,
                    None => match target.find(&nvml) {
                        Ok(device) => opened.insert(Gpu::open(device, &target, &library, extras)),
                        Err(error) => return report_failure(&target, &error),
                    },
                };
                gpu.read(must_list.swap(false, Ordering::SeqCst))
            });
        });
        Self { worker, last_report, loads: LoadQueue::new(in_host_namespace), must_list_processes }
    }

    /// Starts a reading, unless the previous one is still under way.
    pub fn ask(&mut self, processes_may_have_changed: bool) {
        if processes_may_have_changed {
            self.must_list_processes.store(true, Ordering::SeqCst);
        }
        self.worker.ask();
    }

    /// Waits a limited time for the report of the tick that ends at `now_ns`.
    pub fn report(&mut self, now_ns: u64) -> GpuReport {
        match self.worker.answer() {
            Answer::Fresh(report) => self.last_report = report,
            Answer::Late => {}
            Answer::Stuck => self.last_report = self.last_report.without_figures(State::Stale),
        }
        let mut report = self.last_report.clone();
        // Figures may be repeated at the next tick, but events and stretches of time may not.
        self.last_report.events.clear();
        if let Some(news) = &mut self.last_report.load_news {
            news.stretches.clear();
            news.next_due_ns = None;
        }
        self.loads.add_loads(&mut report, now_ns);
        report
    }
}

/// Makes the report for a GPU for which NVML gave no handle. The thread asks for a handle again at
/// the next tick.
fn report_failure(target: &Target, error: &NvmlError) -> GpuReport {
    let unnamed = GpuReport::unnamed(target);
    match error {
        NvmlError::NoPermission | NvmlError::NotFound | NvmlError::OperatingSystem => {
            GpuReport { is_forbidden: true, ..unnamed }
        }
        _ => unnamed.without_figures(State::Lost),
    }
}
