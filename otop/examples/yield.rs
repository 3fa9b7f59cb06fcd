//! A background job that works only while nobody else needs a GPU.

use std::time::Duration;

use otop::Mine;

const STEPS: u32 = 10;
/// The job yields while others keep any GPU at least this busy.
const LIMIT_PERCENT: f64 = 10.0;

fn main() {
    let mine = Mine::this_process();
    let mut steps_done = 0;
    while steps_done < STEPS {
        let shares = otop::busy(&mine, Duration::from_secs(1));
        if let Some(share) = shares.iter().find(|share| !share.is_below(LIMIT_PERCENT)) {
            println!("yielding {}: {:?} % is not mine", share.id, share.busy_percent);
        } else {
            steps_done += 1;
            println!("step {steps_done}");
        }
    }
}
