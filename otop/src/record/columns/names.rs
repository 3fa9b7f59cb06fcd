//! The names of a block's jobs. Each name is stored once, and a job has its number from 1 on.

use foldhash::HashMap;

use super::{MOST_ROWS, Payload};
use crate::sample::{Job, Text};

/// This ends each name.
const END: char = '\0';

pub fn encode(jobs: &[Job], payload: &mut Payload) {
    let mut numbers: HashMap<&str, u32> = HashMap::default();
    for (row, job) in jobs.iter().enumerate() {
        let Some(name) = &job.name else { continue };
        let next_number = numbers.len() as u32 + 1;
        let number = *numbers.entry(name).or_insert_with(|| {
            payload.names.push_str(&name.replace(END, " "));
            payload.names.push(END);
            next_number
        });
        payload.name.resize(row, 0);
        payload.name.push(number);
    }
}

/// Returns `None` if a job's number is not that of a name.
pub fn decode(payload: &Payload, jobs: &mut [Job]) -> Option<()> {
    let names: Vec<Text> =
        payload.names.split_terminator(END).take(MOST_ROWS).map(Text::from).collect();
    for (job, number) in jobs.iter_mut().zip(&payload.name) {
        if let Some(index) = number.checked_sub(1) {
            job.name = Some(names.get(index as usize)?.clone());
        }
    }
    Some(())
}
