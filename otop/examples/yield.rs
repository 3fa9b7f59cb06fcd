//! A background job that works only while nobody else needs a GPU.

use std::time::Duration;

fn main() {
    let mut steps = 0;
    while steps < 10 {
        let shares = otop::busy(&otop::Mine::this_process(), Duration::from_secs(1));
        match shares.iter().find(|share| !share.is_below(10.0)) {
            Some(share) => {
                println!("yielding {}: {:?} % is not mine", share.id, share.busy_percent)
            }
            None => {
                steps += 1;
                println!("step {steps}");
            }
        }
    }
}
