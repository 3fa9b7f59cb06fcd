//! Several processes of one device as one row.

use super::clients::add;
use super::engines::busiest;
use super::{Jobs, Process};
use crate::sample::Text;

fn add_real(total: &mut Option<f64>, more: Option<f64>) {
    *total = total.iter().copied().chain(more).reduce(|a, b| a + b);
}

/// Percentiles do not add up, and stay unknown.
fn add_jobs(total: &mut Jobs, more: &Jobs) {
    add(&mut total.jobs, more.jobs);
    add(&mut total.finished_jobs, more.finished_jobs);
    add(&mut total.wait_ns, more.wait_ns);
}

impl Process {
    pub fn sum(name: Text, members: &[&Process]) -> Self {
        let mut sum = Self {
            name: Some(name),
            exited: members.iter().all(|member| member.exited),
            ..Self::default()
        };
        for member in members {
            sum.device = member.device.clone();
            add(&mut sum.memory_bytes, member.memory_bytes);
            add(&mut sum.total_busy_ns, member.total_busy_ns);
            add_real(&mut sum.cpu_percent, member.cpu_percent);
            add_real(&mut sum.estimated_watts, member.estimated_watts);
            add_real(&mut sum.estimated_joules, member.estimated_joules);
            add_jobs(&mut sum.jobs, &member.jobs);
            sum.jobs_source = sum.jobs_source.max(member.jobs_source);
            sum.memory_is_estimate |= member.memory_is_estimate;
            sum.total_is_estimate |= member.total_is_estimate;
            for (name, engine) in &member.engines {
                let load = &mut sum.engines.entry(name.clone()).or_default().load;
                add(&mut load.busy_ns, engine.load.busy_ns);
                add_real(&mut load.busy_percent, engine.load.busy_percent);
                load.busy_percent = load.busy_percent.map(|percent| percent.min(100.0));
                (load.source, load.sampled) =
                    (load.source.max(engine.load.source), load.sampled | engine.load.sampled);
            }
        }
        if let [first, rest @ ..] = members
            && rest.iter().all(|other| other.uid == first.uid)
        {
            (sum.uid, sum.user) = (first.uid, first.user.clone());
        }
        let load = busiest(sum.engines.values().map(|engine| engine.load));
        if let [only] = members {
            return Self {
                busy_percent: only.busy_percent,
                source: only.source,
                sampled: only.sampled,
                ..sum
            };
        }
        Self { busy_percent: load.busy_percent, source: load.source, sampled: load.sampled, ..sum }
    }
}
