//! The panels of a process's details that come from single jobs: how long they run and wait,
//! and who stalls whom.

use otop_common::histogram::Histogram;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::widgets::Widget;

use crate::model::Process;
use crate::model::why::{Findings, Party, Stall, Waits};
use crate::text::grid::{Heading, align};
use crate::text::why::{holder, party};
use crate::text::{duration, marked};
use crate::tui::App;
use crate::tui::view::graphs::one_colour;
use crate::tui::view::meters::Meter;
use crate::tui::view::theme::Palette;
use crate::tui::view::widgets::{figure_line, take_top};

/// A narrower panel has no room for the percentiles beside its title.
const WIDTH_FOR_PERCENTILES: u16 = 36;

/// One line of a drawn histogram. It counts the times from `least_ns` up to the next bin.
struct Bin {
    least_ns: u64,
    count: u64,
}

pub fn draw_run_times(buffer: &mut Buffer, area: Rect, process: &Process, app: &App) {
    let histogram = sum_histograms(process, app, |times| &times.runs);
    draw_histogram(buffer, area, &histogram, process, app);
}

pub fn draw_waits(buffer: &mut Buffer, area: Rect, process: &Process, app: &App) {
    let histogram = sum_histograms(process, app, |times| &times.waits);
    draw_histogram(buffer, area, &histogram, process, app);
}

/// Whether otop can time the process's jobs, now or as soon as tracing has started.
pub fn can_be_timed(process: &Process, app: &App) -> bool {
    let mut devices = app.data.snapshot.iter().flat_map(|snapshot| &snapshot.devices);
    let findings = app.data.findings.as_deref();
    devices.any(|device| device.id == process.device && device.oldest_job_ns.is_some())
        || findings.is_some_and(|findings| sees_jobs_of(process, findings))
        || sum_histograms(process, app, |times| &times.runs).percentile_ns(50).is_some()
}

pub fn may_have_culprits(process: &Process, app: &App) -> bool {
    can_be_timed(process, app) || stalls(app).any(|stall| stands_for(&stall.victim, process))
}

pub fn may_have_victims(process: &Process, app: &App) -> bool {
    can_be_timed(process, app) || stalls(app).any(|stall| is_fault_of(process, stall))
}

fn is_fault_of(process: &Process, stall: &Stall) -> bool {
    stall.holder.culprit.as_ref().is_some_and(|culprit| stands_for(culprit, process))
}

/// Lists those who have delayed the process.
pub fn draw_culprits(buffer: &mut Buffer, area: Rect, process: &Process, app: &App) {
    let rows = stalls(app)
        .filter(|stall| stands_for(&stall.victim, process))
        .map(|stall| stall_row(stall, holder(&stall.holder)));
    draw_stall_rows(buffer, area, rows, process, app);
}

/// Lists those whom the process has delayed.
pub fn draw_victims(buffer: &mut Buffer, area: Rect, process: &Process, app: &App) {
    let rows = stalls(app)
        .filter(|stall| is_fault_of(process, stall))
        .map(|stall| stall_row(stall, party(&stall.victim)));
    draw_stall_rows(buffer, area, rows, process, app);
}

/// Whether a party in the findings is this process. The findings merge short-lived processes of one
/// name into a family, which has no single pid. An ended process therefore also matches by name.
fn stands_for(party: &Party, process: &Process) -> bool {
    let is_its_family = party.family.is_some() && process.exited && party.name == process.name;
    party.pid == Some(process.pid) || is_its_family
}

/// Adds up the histogram that `pick` chooses, over all entries for the process and its device. The
/// findings can have several such entries.
fn sum_histograms(process: &Process, app: &App, pick: fn(&Waits) -> &Histogram) -> Histogram {
    let mut sum = Histogram::default();
    for times in app.data.findings.iter().flat_map(|findings| &findings.processes) {
        if stands_for(&times.party, process) && times.device == process.device {
            sum.add(pick(times));
        }
    }
    sum
}

fn draw_histogram(
    buffer: &mut Buffer,
    mut area: Rect,
    histogram: &Histogram,
    process: &Process,
    app: &App,
) {
    // Only an empty histogram has no median.
    if histogram.percentile_ns(50).is_none() {
        " No job of it has been timed.".dim().render(area, buffer);
        return;
    }
    if area.width >= WIDTH_FOR_PERCENTILES {
        let top_border = Rect { y: area.y.saturating_sub(1), height: 1, ..area };
        draw_percentiles(buffer, top_border, histogram);
    }
    let slot = app.data.history.colours.slot_of_process(process);
    let bins = bins(histogram, area.height.max(1).into());
    let highest = bins.iter().map(|bin| bin.count).max().unwrap_or(1);
    for Bin { least_ns, count } in bins {
        let label = format!("{:>7}+", duration(least_ns));
        let bar = one_colour(slot, 100.0 * count as f32 / highest as f32);
        let meter = Meter::load(&label, Some(bar), count.to_string());
        meter.draw(buffer, take_top(&mut area, 1), Palette::new(&app.settings));
    }
}

fn draw_percentiles(buffer: &mut Buffer, border: Rect, histogram: &Histogram) {
    // A histogram knows each time only to within its bucket.
    let is_estimate = true;
    let percentile = |percent| marked(histogram.percentile_ns(percent), is_estimate, duration);
    let figures = vec![("p50", percentile(50)), ("p99", percentile(99))];
    if let Some(line) = figure_line(figures, border.width) {
        let width = (line.width() as u16).min(border.width);
        line.not_dim().render(Rect { x: border.right() - width, width, ..border }, buffer);
    }
}

/// Drops the empty buckets at both ends, and merges neighbouring buckets into at most `most_bins`.
fn bins(histogram: &Histogram, most_bins: usize) -> Vec<Bin> {
    let buckets = histogram.buckets().map(|(least_ns, count)| Bin { least_ns, count });
    let mut buckets: Vec<Bin> = buckets.skip_while(|bucket| bucket.count == 0).collect();
    while buckets.last().is_some_and(|bucket| bucket.count == 0) {
        buckets.pop();
    }
    let buckets_per_bin = buckets.len().div_ceil(most_bins).max(1);
    let merge = |group: &[Bin]| Bin {
        least_ns: group[0].least_ns,
        count: group.iter().map(|bucket| bucket.count).sum(),
    };
    buckets.chunks(buckets_per_bin).map(merge).collect()
}

fn stalls(app: &App) -> impl Iterator<Item = &Stall> {
    app.data.findings.iter().flat_map(|findings| &findings.stalls)
}

fn stall_row(stall: &Stall, other_party: String) -> Vec<String> {
    let wait = marked(Some(stall.wait_ns), stall.circumstantial, duration);
    vec![wait, stall.cause.name().into(), other_party]
}

fn draw_stall_rows(
    buffer: &mut Buffer,
    area: Rect,
    rows: impl Iterator<Item = Vec<String>>,
    process: &Process,
    app: &App,
) {
    // `align` always makes a line of titles, which is not wanted here.
    let untitled = [Heading::right(""), Heading::left(""), Heading::left("")];
    let lines = align(&untitled, rows.take(area.height.into()));
    let below_titles = &lines[1..];
    if below_titles.is_empty() {
        let findings = app.data.findings.as_deref();
        let would_know = findings.is_some_and(|findings| sees_jobs_of(process, findings));
        let answer = if would_know { " Nobody." } else { " Not known." };
        answer.dim().render(area, buffer);
    }
    for (line, row) in below_titles.iter().zip(area.rows()) {
        format!(" {line}").render(row, buffer);
    }
}

/// Whether the findings cover the jobs on the process's device.
fn sees_jobs_of(process: &Process, findings: &Findings) -> bool {
    let device = findings.devices.iter().find(|device| device.id == process.device);
    device.is_some_and(|device| device.blind_spot.is_none())
}
