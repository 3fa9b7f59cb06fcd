//! Made-up series of jobs, each with a known number of jobs in a frame.

use super::{Rhythm, Submission, Surroundings};

const US: u64 = 1_000;
const NO_SCREEN: Surroundings = Surroundings { periods_ns: &[], is_scanned_out: false };

/// 240 jobs. The gaps after them and their lengths repeat, and are in microseconds.
fn jobs(gaps_us: &[u64], runs_us: &[u64]) -> Vec<Submission> {
    let mut jobs = Vec::new();
    let mut queued_ns = 0;
    let mut done_ns = 0;
    for (gap_us, run_us) in gaps_us.iter().cycle().zip(runs_us.iter().cycle()).take(240) {
        done_ns = done_ns.max(queued_ns) + run_us * US;
        jobs.push(Submission {
            queued_ns,
            done_ns,
            run_ns: Some(run_us * US),
            is_consumed: false,
            is_awaited: false,
            is_prompted: false,
        });
        queued_ns += gap_us * US;
    }
    jobs
}

/// Jobs of which each is queued 100 us after the end of the one before.
fn gpu_bound(runs_us: &[u64]) -> Vec<Submission> {
    jobs(&runs_us.iter().map(|us| us + 100).collect::<Vec<_>>(), runs_us)
}

/// Marks jobs as consumed, at distances that repeat.
fn consumed(mut jobs: Vec<Submission>, distances: &[usize]) -> Vec<Submission> {
    let mut index = 0;
    for distance in distances.iter().cycle() {
        let Some(job) = jobs.get_mut(index) else { break };
        job.is_consumed = true;
        index += distance;
    }
    jobs
}

/// How many jobs make a frame, to one decimal.
fn jobs_a_frame(jobs: &[Submission], surroundings: &Surroundings) -> Option<f64> {
    let rhythm = Rhythm::of(jobs, surroundings)?;
    let bursts = jobs.chunk_by(|a, b| b.queued_ns - a.queued_ns < rhythm.burst_gap_ns).count();
    Some((jobs.len() as f64 / bursts as f64 * rhythm.bursts_a_frame * 10.0).round() / 10.0)
}

#[test]
fn a_burst_is_one_frame() {
    assert_eq!(jobs_a_frame(&jobs(&[16_667], &[2_000]), &NO_SCREEN), Some(1.0));
    assert_eq!(jobs_a_frame(&jobs(&[70, 16_597], &[500]), &NO_SCREEN), Some(2.0));
    let two_or_three = jobs(&[300, 16_367, 300, 900, 15_467], &[400, 2_000]);
    assert_eq!(jobs_a_frame(&two_or_three, &NO_SCREEN), Some(2.5));
}

#[test]
fn jobs_that_are_spread_over_each_frame_in_one_way_are_one_frame() {
    let spread = jobs(&[7_000, 9_500, 16_833], &[1_000, 3_000, 500]);
    assert_eq!(jobs_a_frame(&spread, &NO_SCREEN), Some(3.0));
}

#[test]
fn uneven_frames_on_a_screens_grid_are_not_joined() {
    let film_at_60_hz = jobs(&[33_333, 50_000], &[2_000]);
    assert_eq!(jobs_a_frame(&film_at_60_hz, &NO_SCREEN), Some(1.0));
    let sixty_at_90_hz = jobs(&[11_111, 22_222], &[2_000]);
    assert_eq!(jobs_a_frame(&sixty_at_90_hz, &NO_SCREEN), Some(1.0));
}

#[test]
fn a_frame_that_catches_up_is_a_frame() {
    let mut gaps_us = vec![16_667; 10];
    gaps_us.extend([33_000, 334]);
    assert_eq!(jobs_a_frame(&jobs(&gaps_us, &[2_000]), &NO_SCREEN), Some(1.0));
}

#[test]
fn rare_or_irregular_jobs_are_no_frames() {
    assert_eq!(jobs_a_frame(&jobs(&[500_000], &[2_000]), &NO_SCREEN), None);
    let irregular = jobs(&[7_000, 90_000, 20_000, 110_000, 8_000, 40_000, 300_000], &[100, 900]);
    assert_eq!(jobs_a_frame(&irregular, &NO_SCREEN), None);
    assert_eq!(jobs_a_frame(&jobs(&[16_667], &[2_000])[..3], &NO_SCREEN), None);
}

#[test]
fn a_process_that_follows_the_gpu_needs_a_consumer_a_screen_or_a_compositor() {
    let hog = gpu_bound(&[16_567]);
    assert_eq!(jobs_a_frame(&hog, &NO_SCREEN), None);
    assert_eq!(jobs_a_frame(&consumed(hog.clone(), &[1]), &NO_SCREEN), Some(1.0));

    let at = |periods_ns| Surroundings { periods_ns, is_scanned_out: false };
    assert_eq!(jobs_a_frame(&hog, &at(&[16_666_667])), Some(1.0));
    assert_eq!(jobs_a_frame(&hog, &at(&[11_111_111])), None);

    let prompted: Vec<_> = hog.iter().map(|&job| Submission { is_prompted: true, ..job }).collect();
    assert_eq!(jobs_a_frame(&prompted, &NO_SCREEN), Some(1.0));
}

#[test]
fn consumers_divide_a_gpu_bound_games_jobs_into_frames() {
    let found =
        |runs_us, distances| jobs_a_frame(&consumed(gpu_bound(runs_us), distances), &NO_SCREEN);
    assert_eq!(found(&[2_000], &[12]), Some(12.0));
    assert_eq!(found(&[5_000], &[3, 3, 4]), Some(1.0), "the screen skips frames");
    assert_eq!(found(&[2_500], &[6, 6, 8]), Some(2.0), "and each has two jobs");
    assert_eq!(found(&[4_000, 9_000, 6_000], &[4, 5]), Some(4.5), "the number of jobs varies");
}

#[test]
fn a_game_that_waits_for_each_of_its_like_jobs_has_one_in_a_frame() {
    let mut game = consumed(gpu_bound(&[30_000]), &[2]);
    for job in &mut game {
        job.is_awaited = true;
    }
    assert_eq!(jobs_a_frame(&game, &NO_SCREEN), Some(1.0));
}

#[test]
fn every_answer_to_a_compositor_is_a_frame_however_uneven() {
    let mut held_up = jobs(&[3_900, 48_100, 11_000, 41_000], &[1_000]);
    for job in &mut held_up {
        job.is_prompted = true;
    }
    assert_eq!(jobs_a_frame(&held_up, &NO_SCREEN), Some(1.0));
}

#[test]
fn jobs_that_come_in_pairs_are_two_frames_if_the_client_waits_for_each() {
    let mut pairs = consumed(jobs(&[48_000, 4_000], &[1_000]), &[2]);
    assert_eq!(jobs_a_frame(&pairs, &NO_SCREEN), Some(2.0));
    for job in &mut pairs {
        job.is_awaited = true;
    }
    assert_eq!(jobs_a_frame(&pairs, &NO_SCREEN), Some(1.0));
}

#[test]
fn beside_a_screen_a_process_that_waits_for_each_result_and_pauses_is_computing() {
    let screen = Surroundings { periods_ns: &[16_666_667], is_scanned_out: false };
    let mut steady = jobs(&[4_300], &[1_200]);
    assert_eq!(jobs_a_frame(&steady, &screen), Some(1.0));
    for job in &mut steady {
        job.is_awaited = true;
    }
    assert_eq!(jobs_a_frame(&steady, &screen), None);
}

#[test]
fn frames_that_a_recorder_disturbs_in_a_pattern_are_not_joined() {
    let disturbed = jobs(&[9_000, 13_200, 11_133], &[4_000]);
    assert_eq!(jobs_a_frame(&disturbed, &NO_SCREEN), Some(1.0));
    let all_shown = consumed(jobs(&[6_500, 17_700, 9_133], &[4_000]), &[1]);
    assert_eq!(jobs_a_frame(&all_shown, &NO_SCREEN), Some(1.0));
}
