//! A steady stream of jobs.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;

use crate::gpu::{Gpu, Job};

#[derive(Clone, Copy)]
pub struct Load {
    pub job: Job,
    pub count: u64,
    /// How many jobs are kept in flight.
    pub depth: usize,
    /// Idle time after each job that was waited for.
    pub pause: Duration,
}

impl Load {
    pub fn new(job: Job, count: u64) -> Self {
        Self { job, count, depth: 1, pause: Duration::ZERO }
    }

    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub fn pause(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    pub fn run(self, gpu: &Gpu) -> Result<()> {
        let mut in_flight = VecDeque::new();
        for _ in 0..self.count {
            in_flight.push_back(gpu.submit(self.job)?);
            if in_flight.len() >= self.depth
                && let Some(oldest) = in_flight.pop_front()
            {
                gpu.wait(oldest)?;
                std::thread::sleep(self.pause);
            }
        }
        in_flight.into_iter().try_for_each(|job| gpu.wait(job))
    }
}
