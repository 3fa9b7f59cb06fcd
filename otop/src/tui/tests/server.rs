//! A made-up server with any number of H100s, whose figures come from NVML.
//!
//! Each eight of its GPUs are used alike. Ada trains on the first four, of which the third is
//! nearly full and the fourth is hot. Bob and Cy share the fifth. Dee's notebook holds memory on
//! the sixth and does nothing. The last two are unused, and the very last has had ECC errors.

use std::sync::Arc;

use crate::model::tests::{Bench, id};
use crate::model::{Filter, Snapshot};
use crate::sample::{ContextReading, Coverage, DeviceReading, Identity, Sensors, Throttle};
use crate::tui::App;
use crate::tui::feed::LiveFeed;

pub const GIB: u64 = 1 << 30;
const MIB: u64 = 1 << 20;

/// A process on one GPU.
pub struct Tenant {
    pub pid: u32,
    pub gpu: u32,
    pub user: &'static str,
    pub command: &'static str,
    pub memory_bytes: u64,
    /// Its load in each second.
    pub percent: fn(u64) -> u64,
}

pub struct Server {
    pub app: App,
    pub bench: Bench,
    pub tenants: Vec<Tenant>,
    gpus: u32,
    second: u64,
}

impl Server {
    /// A server that has not been watched yet.
    pub fn new(gpus: u32) -> Self {
        let mut bench = Bench::new("nvidia");
        bench.sample.coverage = Coverage { all_processes: true, ..Coverage::default() };
        let tenants = (0..gpus).flat_map(tenants_of).collect();
        Self { app: App::default(), bench, tenants, gpus, second: 0 }
    }

    pub fn wait(mut self, seconds: u64) -> Self {
        for _ in 0..seconds {
            let snapshot = self.next_snapshot();
            self.app.update(snapshot.into());
        }
        self
    }

    /// Watches through the live feed, which also makes the findings and the timeline.
    pub fn wait_with_feed(mut self, seconds: u64) -> Self {
        let mut feed = LiveFeed::new(Filter::default());
        feed.needs.findings = true;
        feed.needs.pieces = true;
        for _ in 0..seconds {
            self.fill_sample();
            let snapshot = feed.add(self.bench.sample.clone());
            self.bench.tick();
            self.app.update(feed.update_with(vec![snapshot]));
        }
        self
    }

    pub fn next_snapshot(&mut self) -> Snapshot {
        self.fill_sample();
        self.bench.tick()
    }

    fn fill_sample(&mut self) {
        self.bench.sample.devices = (0..self.gpus).map(|gpu| self.reading(gpu)).collect();
        self.bench.sample.processes.clear();
        self.bench.sample.contexts.clear();
        for tenant in &self.tenants {
            let process = self.bench.process(tenant.pid, "python");
            process.user = Some(tenant.user.into());
            process.uid = Some(tenant.user.bytes().map(u32::from).sum());
            let command = Some(tenant.command.to_owned());
            process.identity = Arc::new(Identity { command, ..Identity::default() });
            let percent = (tenant.percent)(self.second) as f64;
            self.bench.sample.contexts.push(ContextReading {
                process: id(tenant.pid),
                device: address(tenant.gpu).into(),
                memory_bytes: Some(tenant.memory_bytes),
                sampled_percent: Some([("sm".into(), percent)].into()),
                ..ContextReading::default()
            });
        }
        self.second += 1;
    }

    fn reading(&self, gpu: u32) -> DeviceReading {
        let tenants = || self.tenants.iter().filter(|tenant| tenant.gpu == gpu);
        let load: u64 = tenants().map(|tenant| (tenant.percent)(self.second)).sum();
        let held_bytes: u64 = tenants().map(|tenant| tenant.memory_bytes).sum();
        let is_hot = gpu % 8 == 3;
        let sensors = Sensors {
            memory_used_bytes: Some(held_bytes + 4 * MIB),
            memory_total_bytes: Some(80 * GIB),
            power_watts: Some((70 + 6 * load) as f64),
            power_limit_watts: Some(700.0),
            temperature_celsius: Some(if is_hot { 88.0 } else { (30 + load / 3) as f64 }),
            core_clock_mhz: Some(if is_hot { 1_410 } else { 1_980 }),
            core_clock_max_mhz: Some(1_980),
            memory_clock_mhz: Some(2_619),
            memory_clock_max_mhz: Some(2_619),
            sm_active_percent: Some(load as f64 * 0.8),
            tensor_active_percent: Some(load as f64 * 0.4),
            pcie_generation: Some(5),
            pcie_width: Some(16),
            pcie_rx_bytes_per_second: Some(load * 40 * MIB),
            pcie_tx_bytes_per_second: Some(load * 10 * MIB),
            nvlink_rx_bytes_per_second: Some(load * GIB),
            nvlink_tx_bytes_per_second: Some(load * GIB / 2),
            throttle_reasons: Some(if is_hot { vec![Throttle::Thermal] } else { Vec::new() }),
            ecc_uncorrected_errors: Some(if gpu % 8 == 7 { 2 } else { 0 }),
            ..Sensors::default()
        };
        DeviceReading {
            id: address(gpu).into(),
            driver: Some("nvidia".into()),
            name: Some("NVIDIA H100 80GB HBM3".into()),
            from_nvml: true,
            load_percent: Some(load as f64),
            sampled_percent: [("sm".into(), load as f64)].into(),
            sensors,
            ..DeviceReading::default()
        }
    }
}

pub fn address(gpu: u32) -> String {
    format!("0000:{:02x}:00.0", 0x10 + gpu)
}

fn tenants_of(gpu: u32) -> Vec<Tenant> {
    let tenant = |number: u32, user, command, gibibytes: u64, percent| Tenant {
        pid: 1_000 + 10 * gpu + number,
        gpu,
        user,
        command,
        memory_bytes: gibibytes * GIB,
        percent,
    };
    let training: fn(u64) -> u64 = |second| if second % 25 < 3 { 10 } else { 90 + second % 7 };
    match gpu % 8 {
        0 | 1 | 3 => vec![tenant(0, "ada", "python train.py", 71, training)],
        2 => vec![tenant(0, "ada", "python train.py", 78, training)],
        4 => vec![
            tenant(0, "bob", "python -m vllm.serve", 41, |second| 20 + 2 * (second % 20)),
            tenant(1, "cy", "python eval.py", 12, |second| if second % 30 < 18 { 25 } else { 0 }),
        ],
        5 => vec![tenant(0, "dee", "python -m ipykernel", 62, |_| 0)],
        _ => Vec::new(),
    }
}
