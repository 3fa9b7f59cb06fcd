//! Which spans of time count as fully known.

use std::ops::Range;

use super::sample;
use crate::model::timeline::{Evidence, Quality, Stretch};
use crate::sample::Sample;

fn complete() -> Sample {
    sample("amdgpu", &[])
}

fn lossy(lost_events: u64) -> Sample {
    Sample { lost_events, ..complete() }
}

fn stretch(span: Range<u64>, quality: Quality) -> Stretch {
    Stretch { span, quality }
}

#[test]
fn samples_of_one_quality_are_joined_and_their_losses_add_up() {
    let mut evidence = Evidence::default();
    evidence.add_sample(&complete(), 10..20);
    evidence.add_sample(&complete(), 20..30);
    evidence.add_sample(&lossy(3), 30..40);
    evidence.add_sample(&lossy(4), 40..50);
    evidence.add_sample(&complete(), 50..60);

    let expected = [
        stretch(10..30, Quality::Complete),
        stretch(30..50, Quality::Lossy),
        stretch(50..60, Quality::Complete),
    ];
    assert_eq!(evidence.stretches(), expected);
    assert_eq!(evidence.lost_events(), 7);
    assert!(evidence.holes().is_empty(), "something is known of a lossy stretch");
}

#[test]
fn only_a_span_that_is_complete_throughout_is_covered() {
    let mut evidence = Evidence::default();
    assert!(!evidence.covers(&(10..20)));

    evidence.add_sample(&complete(), 10..20);
    evidence.add_sample(&complete(), 20..30);
    evidence.add_sample(&lossy(1), 30..40);
    evidence.add_sample(&complete(), 40..50);
    evidence.add_sample(&complete(), 60..70);
    assert!(evidence.covers(&(10..30)));
    assert!(evidence.covers(&(15..25)));
    assert!(!evidence.covers(&(9..20)), "it begins before the first sample");
    assert!(!evidence.covers(&(20..31)), "it reaches into the loss");
    assert!(!evidence.covers(&(45..65)), "it spans the gap");
    assert!(!evidence.covers(&(60..71)), "it ends after the last sample");
}

#[test]
fn time_without_jobs_or_without_their_ends_is_untraced() {
    let mut without_jobs = complete();
    without_jobs.coverage.scheduler = false;
    let mut without_ends = lossy(2);
    without_ends.coverage.untimed = true;

    let mut evidence = Evidence::default();
    evidence.add_sample(&without_jobs, 0..10);
    evidence.add_sample(&without_ends, 10..20);
    assert_eq!(evidence.stretches(), [stretch(0..20, Quality::Untraced)]);
    assert_eq!(evidence.lost_events(), 2);
}

#[test]
fn gaps_and_damaged_blocks_are_told_apart_and_make_one_hole_together() {
    let mut evidence = Evidence::starting_at(0);
    evidence.add_sample(&complete(), 10..20);
    evidence.add(30..40, Quality::Damaged);
    evidence.add(40..50, Quality::Damaged);
    evidence.add_sample(&complete(), 50..60);
    evidence.add_sample(&complete(), 70..80);

    let expected = [
        stretch(0..10, Quality::Gap),
        stretch(10..20, Quality::Complete),
        stretch(20..30, Quality::Gap),
        stretch(30..40, Quality::Damaged),
        stretch(40..50, Quality::Damaged),
        stretch(50..60, Quality::Complete),
        stretch(60..70, Quality::Gap),
        stretch(70..80, Quality::Complete),
    ];
    assert_eq!(evidence.stretches(), expected);
    assert_eq!(evidence.holes(), [20..50, 60..70]);
}

#[test]
fn a_loss_at_an_unknown_time_leaves_nothing_covered() {
    let mut evidence = Evidence::default();
    evidence.add_sample(&complete(), 0..10);
    evidence.add(10..20, Quality::Damaged);
    evidence.doubt_everything();

    let expected = [stretch(0..10, Quality::Lossy), stretch(10..20, Quality::Damaged)];
    assert_eq!(evidence.stretches(), expected);
    assert!(!evidence.covers(&(0..10)));
}
