//! Measures a GPU's PCIe throughput, on a thread of its own.
//!
//! NVML sleeps while it measures, for up to 0.4 s. On the GPU's thread, that would make all other
//! figures late.

use nvml_wrapper::enum_wrappers::device::PcieUtilCounter;

use super::library::Library;
use super::report::Target;
use super::supported_calls::SupportedCalls;
use crate::sample::Sensors;
use crate::source::worker::{Answer, Worker};

const BYTES_PER_KIB: u64 = 1024;

pub struct ThroughputMeter {
    worker: Worker<Throughput>,
    /// `None` until the thread has answered.
    latest: Option<Throughput>,
}

/// In bytes a second.
#[derive(Clone, Copy, Default)]
struct Throughput {
    sent: Option<u64>,
    received: Option<u64>,
}

impl ThroughputMeter {
    pub fn spawn(library: Library, target: Target) -> Self {
        let worker = Worker::spawn("otop-nvml-pcie", move |port| {
            let Some(nvml) = library.nvml.upgrade() else { return };
            let Ok(device) = target.find(&nvml) else { return };
            let mut calls = SupportedCalls::default();
            port.serve(|| {
                calls.gpu_lost = false;
                let sent = calls.attempt(|| device.pcie_throughput(PcieUtilCounter::Send));
                let received = calls.attempt(|| device.pcie_throughput(PcieUtilCounter::Receive));
                Throughput { sent: sent.map(kib_to_bytes), received: received.map(kib_to_bytes) }
            });
        });
        Self { worker, latest: None }
    }

    /// Starts a measurement, unless one is under way.
    pub fn ask(&mut self) {
        self.worker.ask();
    }

    /// Fills in the latest result. It waits only for the first one.
    pub fn read(&mut self, sensors: &mut Sensors) {
        let answer = if self.latest.is_none() { self.worker.answer() } else { self.worker.poll() };
        match answer {
            Answer::Fresh(throughput) => self.latest = Some(throughput),
            Answer::Late => {}
            Answer::Stuck => self.latest = Some(Throughput::default()),
        }
        let latest = self.latest.unwrap_or_default();
        sensors.pcie_tx_bytes_per_second = latest.sent;
        sensors.pcie_rx_bytes_per_second = latest.received;
    }
}

fn kib_to_bytes(kib: u32) -> u64 {
    u64::from(kib) * BYTES_PER_KIB
}
