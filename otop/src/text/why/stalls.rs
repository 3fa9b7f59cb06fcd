//! Sentences on who held up whom.

use std::collections::HashMap;

use super::names::{holder, party, short};
use crate::model::why::{Cause, Chain, Fence, Findings, Party, Stall, Waits};
use crate::text::{duration, printable};

/// A chain of dependencies is mentioned only if it has at least a fifth of its stall's time.
const NOTABLE_CHAIN_DIVISOR: u64 = 5;

/// Says how much time one process lost, and who cost it the most.
pub fn story(findings: &Findings, victim: &Waits) -> Vec<String> {
    let Some(program) = costliest_program(findings, victim) else { return Vec::new() };
    let stall = program.longest;
    let mut sentences = vec![headline(findings, victim, &program)];

    // A chain of one link says no more than the headline.
    let least_ns = stall.wait_ns / NOTABLE_CHAIN_DIVISOR;
    let mut chains = stall.chains.iter();
    if let Some(deep) = chains.find(|chain| chain.links.len() > 1 && chain.wait_ns >= least_ns) {
        let percent = percent_of_stalls(deep.wait_ns, victim);
        sentences.push(format!("For {percent} % of it, {}.", chain(&victim.party, deep)));
    }

    sentences.push(details(victim, stall));
    sentences
}

/// For example, `player waits for decoder (7), which is stuck behind miner (9)`.
pub fn chain(victim: &Party, chain: &Chain) -> String {
    let mut links = Vec::new();
    for link in &chain.links {
        let is_victim = link.culprit.as_ref() == Some(victim);
        links.push(if is_victim { "its own job".into() } else { holder(link) });
    }
    format!("{} waits for {}", short(victim), links.join(", which is stuck behind "))
}

/// Tells of a circumstantial stall.
pub fn circumstance(stall: &Stall) -> String {
    let victim = party(&stall.victim);
    let time = duration(stall.wait_ns);
    let engine = printable(&stall.engine);
    if stall.cause == Cause::Sharing {
        let company = holder(&stall.holder);
        return format!(
            "Circumstantial: {victim}'s jobs on {engine} ran about {time} longer in all \
             while {company} had another ring."
        );
    }
    let meanwhile = match (stall.cause, &stall.holder.culprit) {
        (Cause::Eviction, Some(mover)) => {
            format!("memory was evicted to make room for {}", party(mover))
        }
        (Cause::Eviction, None) => "memory was evicted".to_owned(),
        _ => format!("{} was throttled", printable(&stall.device)),
    };
    format!("Circumstantial: {victim} waited {time} on {engine} while {meanwhile}.")
}

/// The stalls of one victim that have the same cause, and culprits of the same name. Grouping by
/// name lets several processes of one program be reported as one culprit.
struct ProgramStalls<'a> {
    longest: &'a Stall,
    count: usize,
    total_ns: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct ProgramKey<'a> {
    cause: Cause,
    name: Option<&'a str>,
    fence: Option<&'a Fence>,
}

impl<'a> ProgramKey<'a> {
    fn of(stall: &'a Stall) -> Self {
        let name = stall.holder.culprit.as_ref().and_then(|culprit| culprit.name.as_deref());
        Self { cause: stall.cause, name, fence: stall.holder.fence.as_ref() }
    }
}

/// Groups the victim's proven stalls by program, and returns the group with the most time.
fn costliest_program<'a>(findings: &'a Findings, victim: &Waits) -> Option<ProgramStalls<'a>> {
    let mut programs = HashMap::new();
    for stall in &findings.stalls {
        if stall.circumstantial || !victim.suffered(stall) {
            continue;
        }
        // The findings list the longest stalls first, so a group's first stall is its longest.
        let first = ProgramStalls { longest: stall, count: 0, total_ns: 0 };
        let program = programs.entry(ProgramKey::of(stall)).or_insert(first);
        program.count += 1;
        program.total_ns = program.total_ns.saturating_add(stall.wait_ns);
    }
    // The name and the cause break a tie, so the result does not depend on the map's order.
    programs.into_values().max_by_key(|program| {
        (program.total_ns, holder(&program.longest.holder), program.longest.cause)
    })
}

fn headline(findings: &Findings, victim: &Waits, program: &ProgramStalls) -> String {
    let stall = program.longest;
    let how = if stall.cause == Cause::Dependency { "waiting for" } else { "behind" };
    let namesakes = match program.count - 1 {
        0 => String::new(),
        others => format!(" and {others} more of that name"),
    };
    format!(
        "{} lost {} of {} on {}, {} % of it {how} {}{namesakes}.",
        party(&victim.party),
        duration(victim.lost_ns),
        duration(findings.traced_ns()),
        printable(&victim.engine),
        percent_of_stalls(program.total_ns, victim),
        holder(&stall.holder),
    )
}

/// Puts up to three short sentences on one line: how long the culprit's and the victim's jobs run,
/// the worst stall, and the missed vblanks.
fn details(victim: &Waits, stall: &Stall) -> String {
    let mut sentences = Vec::new();
    if stall.cause == Cause::Contention
        && let Some(rival) = &stall.holder.culprit
        && let Some(rival_run_ns) = stall.culprit_run_max_ns
        && let Some(own_run_ns) = victim.run_p50_ns
    {
        sentences.push(format!(
            "{}'s jobs run for up to {}; {}'s need about {}.",
            short(rival),
            duration(rival_run_ns),
            short(&victim.party),
            duration(own_run_ns),
        ));
    }
    if let Some(worst) = victim.worst_stall {
        let length = duration(worst.length_ns);
        sentences.push(format!("Worst stall: {length} at {}.", worst.start.clock()));
    }
    if let Some(count) = victim.missed_vblanks
        && count > 0
    {
        sentences.push(format!("Vblanks missed for it: {count}."));
    }
    sentences.join(" ")
}

/// Gives `time_ns` as a whole percentage of all the time for which the victim's jobs were stalled.
fn percent_of_stalls(time_ns: u64, victim: &Waits) -> f64 {
    (100.0 * time_ns as f64 / victim.stalled_ns.max(1) as f64).round()
}
