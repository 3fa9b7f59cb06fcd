//! Adds up the rows of several processes into a single row.

use std::collections::{BTreeMap, HashMap};

use super::numbers::{add_known, combine_known};
use super::{Jobs, Load, Process, Source};
use crate::sample::Text;

impl Process {
    /// Adds up rows of one device, such as those of a container, into a row called `name`.
    ///
    /// Each figure is the sum over the members for which it is known. What cannot be added up,
    /// such as the pid or a percentile, is left at 0 or `None`.
    pub fn sum(name: Text, members: &[&Process]) -> Self {
        let mut sum = Self {
            name: Some(name),
            exited: members.iter().all(|member| member.exited),
            ..Self::default()
        };
        for member in members {
            sum.add_member(member);
        }
        if let [first, rest @ ..] = members
            && rest.iter().all(|other| other.uid == first.uid)
        {
            sum.uid = first.uid;
            sum.user = first.user.clone();
        }
        if let [only] = members {
            // The process's load may be marked as a lower bound. Working it out again from the
            // engines would lose that mark.
            sum.busy_percent = only.busy_percent;
            sum.source = only.source;
            sum.sampled = only.sampled;
        } else {
            sum.show_busiest_engine();
            // A member's load may be a lower bound although its engines are exact.
            let has_estimate = members.iter().any(|member| member.source == Some(Source::Estimate));
            if has_estimate && sum.busy_percent.is_some() {
                sum.source = Some(Source::Estimate);
            }
        }
        sum
    }

    /// Like [`sum`](Self::sum), for rows of any devices. The devices' loads add up, so 100 stands
    /// for one whole device. The result has no `device` if the rows are of several.
    pub(crate) fn sum_over_devices(name: Text, members: &[&Process]) -> Self {
        let mut by_device: BTreeMap<&Text, Vec<&Process>> = BTreeMap::new();
        for &member in members {
            by_device.entry(&member.device).or_default().push(member);
        }
        let mut total = Self::sum(name.clone(), members);
        if by_device.len() <= 1 {
            return total;
        }

        total.device = Text::default();
        total.busy_percent = None;
        for engine in total.engines.values_mut() {
            engine.load.busy_percent = None;
        }
        for of_one_device in by_device.values() {
            let part = Self::sum(name.clone(), of_one_device);
            add_known_float(&mut total.busy_percent, part.busy_percent);
            total.source = Source::less_exact(total.source, part.source);
            total.sampled |= part.sampled;
            for (engine, usage) in part.engines {
                let load = &mut total.engines.entry(engine).or_default().load;
                add_known_float(&mut load.busy_percent, usage.load.busy_percent);
            }
        }
        // Each of a process's rows has its whole CPU load.
        let cpu_loads: HashMap<_, _> =
            members.iter().filter_map(|member| Some((member.id, member.cpu_percent?))).collect();
        total.cpu_percent = cpu_loads.into_values().reduce(|sum, percent| sum + percent);
        total
    }

    fn add_member(&mut self, member: &Process) {
        self.device = member.device.clone();
        add_known(&mut self.memory_bytes, member.memory_bytes);
        add_known(&mut self.evicted_vram_bytes, member.evicted_vram_bytes);
        add_known(&mut self.total_busy_ns, member.total_busy_ns);
        add_known_float(&mut self.cpu_percent, member.cpu_percent);
        add_known_float(&mut self.estimated_watts, member.estimated_watts);
        add_known_float(&mut self.estimated_joules, member.estimated_joules);
        add_jobs(&mut self.jobs, &member.jobs);
        self.jobs_source = Source::less_exact(self.jobs_source, member.jobs_source);
        self.memory_is_estimate |= member.memory_is_estimate;
        self.total_is_estimate |= member.total_is_estimate;
        for (name, engine) in &member.engines {
            add_load(&mut self.engines.entry(name.clone()).or_default().load, &engine.load);
        }
    }
}

fn add_known_float(total: &mut Option<f64>, more: Option<f64>) {
    *total = combine_known(*total, more, |total, more| total + more);
}

/// Percentiles do not add up, so they stay unknown.
fn add_jobs(total: &mut Jobs, more: &Jobs) {
    add_known(&mut total.jobs, more.jobs);
    add_known(&mut total.finished_jobs, more.finished_jobs);
    add_known(&mut total.wait_ns, more.wait_ns);
}

fn add_load(total: &mut Load, more: &Load) {
    add_known(&mut total.busy_ns, more.busy_ns);
    add_known_float(&mut total.busy_percent, more.busy_percent);
    total.busy_percent = total.busy_percent.map(|percent| percent.min(100.0));
    total.source = Source::less_exact(total.source, more.source);
    total.sampled |= more.sampled;
}
