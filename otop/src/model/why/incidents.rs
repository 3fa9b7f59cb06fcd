//! The timeouts, resets and other reports of trouble in the time asked about.

use super::{Incident, Moment, Question};
use crate::model::Snapshot;
use crate::sample::{Event, Sample, Topic, UNKNOWN_DEVICE};

const MOST_INCIDENTS: usize = 200;
/// Faults and details come in floods. They stop here, to leave room for the reset that may follow.
const MOST_WITH_MINOR_ONES: usize = 150;

#[derive(Default)]
pub struct Incidents {
    found: Vec<Incident>,
}

impl Incidents {
    pub fn add(&mut self, sample: &Sample, snapshot: &Snapshot, question: &Question) {
        // The first sample of a live run covers no time. Its events are those that the kernel had
        // logged before otop started.
        let earlier = sample.span().start == sample.span().end;
        for event in &sample.events {
            let moment = Moment::new(sample, event.monotonic_ns().unwrap_or(sample.monotonic_ns));
            let is_minor = matches!(event.topic(), Topic::Fault | Topic::Detail);
            let room = if is_minor { MOST_WITH_MINOR_ONES } else { MOST_INCIDENTS };
            if self.found.len() < room
                && question.span.contains(&moment.monotonic_ns)
                && may_concern_wanted_device(event, snapshot, question)
            {
                let event = event.clone();
                self.found.push(Incident { time: moment.time, event, earlier, moment });
            }
        }
    }

    pub fn finish(self) -> Vec<Incident> {
        self.found
    }
}

fn may_concern_wanted_device(event: &Event, snapshot: &Snapshot, question: &Question) -> bool {
    // An event can be on a device that is not listed, such as a display controller.
    if &*event.device == UNKNOWN_DEVICE || question.filter.wants_device(&event.device, None, None) {
        return true;
    }
    snapshot.devices.iter().any(|device| device.id == event.device && question.filter.shows(device))
}
