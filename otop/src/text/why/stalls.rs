//! Sentences on chains of waits, and on circumstantial stalls.

use super::names::{gpu, holder, party, short};
use crate::model::why::{Cause, Chain, Findings, Party, Stall};
use crate::text::{duration, printable};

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
pub fn circumstance(findings: &Findings, stall: &Stall) -> String {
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
        _ => format!("{} was throttled", gpu(findings, &stall.device)),
    };
    format!("Circumstantial: {victim} waited {time} on {engine} while {meanwhile}.")
}
