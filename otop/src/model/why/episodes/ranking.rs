//! Joining the episodes that tell of the same thing, and putting the worst first.

use super::draft::{Draft, MOST_EPISODES, sort_worst_first};
use crate::model::why::parties::{Parties, PartyId};
use crate::model::why::spans::{length, overlap};
use crate::model::why::{BlamedEpisode, Cause, Hang};

pub fn rank(mut drafts: Vec<Draft>, parties: &Parties, hangs: &[Hang]) -> Vec<BlamedEpisode> {
    for draft in &mut drafts {
        draft.victim = parties.current(draft.victim);
        draft.reason.culprit = parties.current(draft.reason.culprit);
    }
    // A wait for a member of the same family is a wait for one's own work.
    drafts.retain(|draft| draft.screen.is_some() || draft.victim != draft.reason.culprit);

    let mut drafts = join_victims(join_neighbours(drafts));
    sort_worst_first(&mut drafts);
    drafts.truncate(MOST_EPISODES);
    let described = drafts.into_iter().filter_map(|draft| draft.describe(parties));
    with_hangs(described.collect(), hangs)
}

/// Joins one victim's episodes that follow each other for the same reason.
fn join_neighbours(mut drafts: Vec<Draft>) -> Vec<Draft> {
    drafts.sort_by_key(|draft| draft.start.monotonic_ns);
    let mut joined: Vec<Draft> = Vec::new();
    for draft in drafts {
        match joined.iter_mut().rev().find(|earlier| earlier.is_continued_by(&draft)) {
            Some(earlier) => earlier.extend(draft),
            None => joined.push(draft),
        }
    }
    joined
}

/// One culprit often holds up several processes at once. That is one episode, and its victim is the
/// one that feels it most: a screen, or else the process with the shortest jobs.
fn join_victims(mut drafts: Vec<Draft>) -> Vec<Draft> {
    drafts.sort_by_key(|draft| (draft.screen.is_none(), draft.usual_run_ns));
    let mut kept: Vec<Draft> = Vec::new();
    for draft in drafts {
        let is_same_trouble = |main: &Draft| {
            draft.screen.is_none()
                && main.reason.culprit == draft.reason.culprit
                && main.reason.culprit != PartyId::UNKNOWN
                && overlap(&main.span(), &draft.span())
        };
        let mut covered_ns = 0u64;
        for main in kept.iter().filter(|main| is_same_trouble(main)) {
            let shared = main.span().start.max(draft.span().start)..main.end_ns.min(draft.end_ns);
            covered_ns = covered_ns.saturating_add(length(&shared));
        }
        // A long loss is not explained by a moment in which another process suffered too.
        if covered_ns <= length(&draft.span()) / 3 {
            kept.push(draft);
            continue;
        }
        for main in kept.iter_mut().filter(|main| is_same_trouble(main)) {
            if main.victim != draft.victim && !main.others.contains(&draft.victim) {
                main.others.push(draft.victim);
            }
        }
    }
    kept
}

/// Makes the episodes agree with the hangs, which are found from more than single jobs. Every
/// proven hang is an episode, even if no one else waited for it.
fn with_hangs(mut episodes: Vec<BlamedEpisode>, hangs: &[Hang]) -> Vec<BlamedEpisode> {
    let mut is_told = vec![false; hangs.len()];
    for episode in &mut episodes {
        match hangs.iter().position(|hang| is_behind(episode, hang)) {
            Some(index) => {
                is_told[index] = true;
                episode.cause = Cause::Hang;
                episode.culprit = hangs[index].owner.clone();
            }
            // The user allows longer jobs than the default does.
            None if episode.cause == Cause::Hang => episode.cause = Cause::Contention,
            None => {}
        }
    }
    for (hang, is_told) in hangs.iter().zip(is_told) {
        if hang.is_proven && !is_told {
            episodes.push(episode_of(hang));
        }
    }
    episodes.sort_by_key(|episode| episode.cause != Cause::Hang);
    episodes
}

fn is_behind(episode: &BlamedEpisode, hang: &Hang) -> bool {
    let span_of = |start_ns: u64, length_ns: u64| start_ns..start_ns.saturating_add(length_ns);
    let hung = span_of(hang.run.start.monotonic_ns, hang.run.length_ns);
    let worst = span_of(episode.worst_start.monotonic_ns, episode.worst_ns);
    // If a job hung before otop started, only fdinfo can tell whose it is.
    let is_nameless = episode.culprit.is_none() && hang.waiters.contains(&episode.victim);
    (episode.culprit == hang.owner || is_nameless) && overlap(&worst, &hung)
}

fn episode_of(hang: &Hang) -> BlamedEpisode {
    let victim = hang.waiters.first().or(hang.owner.as_ref());
    BlamedEpisode {
        start: hang.run.start,
        length_ns: hang.run.length_ns,
        victim: victim.cloned().unwrap_or_default(),
        culprit: hang.owner.clone(),
        cause: Cause::Hang,
        dropped_frames: None,
        screen: None,
        held_up: victim.cloned(),
        evicted: None,
        other_victims: hang.waiters.iter().skip(1).cloned().collect(),
        device: hang.device.clone(),
        engine: Some(hang.engine.clone()),
        lost_ns: hang.run.length_ns,
        worst_start: hang.run.start,
        worst_ns: hang.run.length_ns,
        culprit_run_ns: Some(hang.run.length_ns),
    }
}
